"""Runs compiled programs, as machine code and on threads. Nothing here imports SymPy."""

from lossproof.program.arrays import Array
from lossproof.runtime.compiled import Kernels
from lossproof.runtime.shipping import shipped

__all__ = ["Array", "Kernels", "shipped"]
