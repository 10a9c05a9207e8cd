"""Stable graphs for a loss over classes, from stable forms of its parts."""
