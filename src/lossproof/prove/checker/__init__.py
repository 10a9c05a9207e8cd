"""Re-checks evidence, step by step. It searches for nothing, and imports none of the search.

It trusts exact algebra, interval arithmetic and series, which only calculate. It takes a proof's
derivatives from SymPy and not from the prover, and tests each identity and limit numerically too.
"""

from lossproof.prove.checker.basics import Rejected
from lossproof.prove.checker.rules_of_convexity import check_proof
from lossproof.prove.checker.rules_of_signs import check_sign
from lossproof.prove.checker.witnesses import check_flat, check_witness

__all__ = ["Rejected", "check_flat", "check_proof", "check_sign", "check_witness"]
