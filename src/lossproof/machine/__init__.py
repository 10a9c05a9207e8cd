"""Graphs as vector machine code, through LLVM. Nothing here imports SymPy."""
