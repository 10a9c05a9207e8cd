"""Differentiation in named steps, and the lift to matrix form."""
