"""Passes over data, solvers, inference, estimators and boosting."""
