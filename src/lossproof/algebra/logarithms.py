"""The logarithm of a product or a power, taken apart before it is differentiated."""

from collections.abc import Callable

import sympy as sp

from lossproof.formula.functions import logarithm

Test = Callable[[sp.Expr], bool]


def expand_logs(expr: sp.Expr, is_wanted: Test, is_nonnegative: Test) -> sp.Expr:
    """`expr` with log a + n log b for each wanted log(a b^n). Factors of unknown sign stay in one.

    That is valid wherever the logarithm has a value, since no factor is 0 there.
    """

    def of_product(product: sp.Expr) -> sp.Expr:
        known, rest = sp.sift(sp.Mul.make_args(product), is_plain, binary=True)
        if len(rest) == 1 and _keeps_sign(rest[0]):
            known, rest = known + rest, []
        return sp.Add(*map(of_factor, known), sp.log(sp.Mul(*rest)))

    def is_plain(factor: sp.Expr) -> bool:
        return isinstance(factor, sp.exp) or is_nonnegative(
            factor.base if factor.is_Pow else factor
        )

    def of_factor(factor: sp.Expr) -> sp.Expr:
        if isinstance(factor, sp.exp):
            return factor.exp
        if not factor.is_Pow:
            return logarithm(factor)
        return sp.Add(*(_times(factor.exp, t) for t in sp.Add.make_args(of_product(factor.base))))

    def is_compound(part: sp.Basic) -> bool:
        inner = part.args[0] if isinstance(part, sp.log) else sp.S.One
        return isinstance(inner, sp.Mul | sp.Pow | sp.exp) and is_wanted(inner)

    return expr.replace(is_compound, lambda log: of_product(log.args[0]))


def _keeps_sign(factor: sp.Expr) -> bool:
    """Whether it is a power that is positive only where its base is."""
    return bool(factor.is_Pow and factor.exp.is_Rational and not factor.exp.is_even)


def _times(exponent: sp.Expr, term: sp.Expr) -> sp.Expr:
    """With the sign in front, as in -(k + 1) log x."""
    way = -1 if all(part.could_extract_minus_sign() for part in sp.Add.make_args(exponent)) else 1
    return sp.Mul(way, way * exponent, term)
