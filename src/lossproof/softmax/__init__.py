"""Multi-class cross-entropy for a symbolic number of classes, from its formula to its kernels."""
