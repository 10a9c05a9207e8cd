"""A stand-alone NumPy module."""
