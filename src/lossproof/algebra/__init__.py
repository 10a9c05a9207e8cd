"""Rings, ranges and limits: the exact algebra that calculus, proofs and rewriting share."""
