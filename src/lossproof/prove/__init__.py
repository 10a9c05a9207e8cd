"""Proofs of signs and convexity: the search, its evidence, and the checker."""
