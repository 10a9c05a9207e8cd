"""What the modules for PyTorch and JAX have in common."""
