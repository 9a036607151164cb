"""JAX programs, written as users write them, that measure Gradix beside XLA and PyTorch."""
