"""Signs, limits, bounds and convexity."""
