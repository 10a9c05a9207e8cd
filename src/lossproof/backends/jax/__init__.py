"""A stand-alone JAX module."""
