"""Measured and proved error, and checks of users' functions."""
