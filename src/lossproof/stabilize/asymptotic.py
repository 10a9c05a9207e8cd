"""Far out in a tail, an exponential is nothing beside 1, and only its lowest power matters.

These forms are not identities. Like any other, they are kept only where the oracle agrees.
"""

import sympy as sp

from lossproof.algebra.ratio import Poly, Ratio, collect, generators
from lossproof.formula.rows import Taylor
from lossproof.stabilize import series
from lossproof.stabilize.field import RING, ZERO, Field

_NEGLIGIBLE = 2.0**-100
_TERMS = 4


class AsymptoticField(Field):
    def read_all(self, exprs: list[sp.Expr]) -> list[Ratio]:
        return [self._leading(x) for x in super().read_all(exprs)]

    def exp(self, x: Ratio) -> Ratio:
        return self._taylor(series.EXP, x) or super().exp(x)

    def log1p(self, x: Ratio) -> Ratio:
        return self._taylor(series.LOG1P, x) or super().log1p(x)

    def atan(self, x: Ratio) -> Ratio:
        return self._taylor(series.ARCTAN, x) or super().atan(x)

    def _tiny(self, poly: Poly) -> list[int]:
        found = ((i, self.generators[i]) for i in generators(poly))
        return [i for i, g in found if g.kind == "exp" and g.value < _NEGLIGIBLE]

    def _taylor(self, taylor: Taylor, x: Ratio) -> Ratio | None:
        if not (self._tiny(x.above) and abs(self.value(x)) < _NEGLIGIBLE):
            return None
        return sum((x ** taylor.power(j) * taylor.coefficient(j) for j in range(_TERMS)), ZERO)

    def _leading(self, x: Ratio) -> Ratio:
        def lowest(poly: Poly) -> Poly:
            for i in self._tiny(poly):
                power, coefficient = min(collect(poly, i).items())
                poly = coefficient * RING.gen(i) ** power
            return poly

        return Ratio(lowest(x.above), lowest(x.below))
