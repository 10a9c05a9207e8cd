"""A stand-alone PyTorch module."""
