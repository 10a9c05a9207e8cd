"""Stand-alone modules for NumPy, PyTorch and JAX: written, loaded, and verified by running."""
