"""The table's rows for sine, cosine, tangent and the inverses that rest on atan."""

import math
from fractions import Fraction

import sympy as sp

from lossproof.formula.domain import Domain
from lossproof.formula.rows import EVEN, ODD, Function, Taylor

_0, _1 = Fraction(0), Fraction(1)
_WAVE = Domain(-_1, _1, True, True)


def _wave(name: str, first: int) -> Taylor:
    def coefficient(j: int) -> Fraction:
        return (-_1) ** j / math.factorial(2 * j + first)

    return Taylor(name, f"{name}(x)", coefficient, first, 2, (1, 2))


def _arcsine(x: sp.Expr) -> sp.Expr:
    """By the half angle, so that it has a value at both ends."""
    return 2 * sp.atan(x / (1 + sp.sqrt(1 - x**2)))


CIRCULAR_ROWS: dict[type[sp.Function], Function] = {
    sp.sin: Function(
        slope=sp.cos, values=_WAVE, direction=0, exact=(0, _0), mirror=ODD, series=_wave("sin", 1)
    ),
    sp.cos: Function(
        slope=lambda x: -sp.sin(x),
        values=_WAVE,
        direction=0,
        exact=(0, _1),
        mirror=EVEN,
        series=_wave("cos", 0),
    ),
    sp.tan: Function(
        slope=lambda x: 1 + sp.tan(x) ** 2,
        definition=lambda x: sp.sin(x) / sp.cos(x),
        is_partial=True,
        direction=0,
        mirror=ODD,
    ),
    sp.cot: Function(
        slope=lambda x: -1 - sp.cot(x) ** 2,
        definition=lambda x: sp.cos(x) / sp.sin(x),
        is_partial=True,
        direction=0,
        mirror=ODD,
    ),
    sp.asin: Function(
        slope=lambda x: 1 / sp.sqrt(1 - x**2),
        definition=_arcsine,
        is_partial=True,
        mirror=ODD,
        printed="arcsin",
    ),
    sp.acos: Function(
        slope=lambda x: -1 / sp.sqrt(1 - x**2),
        definition=lambda x: sp.pi / 2 - _arcsine(x),
        is_partial=True,
        direction=-1,
        printed="arccos",
    ),
}
