"""Stored pickles of SymPy expressions name these here."""

from lossproof.formula.functions import Phi, phi, sigmoid, softplus

__all__ = ["Phi", "phi", "sigmoid", "softplus"]
