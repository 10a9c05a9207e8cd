"""Writing kernels, modules and test files."""
