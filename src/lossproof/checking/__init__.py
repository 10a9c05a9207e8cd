"""Checks of users' own functions."""
