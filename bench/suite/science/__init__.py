"""Simulation, sampling and inference, in float32 and float64."""
