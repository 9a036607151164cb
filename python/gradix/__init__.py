"""Gradix as a device of JAX. Select it with `JAX_PLATFORMS=gradix`; nothing needs importing."""

PLATFORM = "gradix"
