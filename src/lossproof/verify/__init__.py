"""Measured and proved error."""
