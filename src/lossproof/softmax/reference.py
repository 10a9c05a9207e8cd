"""The true results for a row of scores in Arb's ball arithmetic, and the error each is allowed.

It evaluates the textbook forms, and knows nothing of the stable ones.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import sympy as sp
from flint import arb
from sympy.printing.pycode import PythonCodePrinter

from lossproof.guard import working_precision
from lossproof.oracle.reference import ALLOWED, EPSILON, FORGIVEN
from lossproof.program.formats import Array
from lossproof.softmax import slopes
from lossproof.softmax.indexed import at_label
from lossproof.softmax.notation import c, definition, ell, j, k, p, u
from lossproof.softmax.slopes import result

_PRECISIONS = (192, 2560)  # the second resolves 1 − p to below the least float, times any score

Number = TypeVar("Number", arb, Array)


@dataclass(frozen=True)
class ResultEntry:
    """One number in the result of a kernel."""

    kernel: str
    index: tuple[int, ...]
    true: arb
    scale: arb  # a lower bound of |f| + sum of |z df/dz|

    @property
    def tolerance(self) -> arb:
        return (ALLOWED * EPSILON * self.scale).max(FORGIVEN)

    @property
    def resolved(self) -> bool:
        return bool(self.true.rad() < self.tolerance / 1024)

    def error(self, computed: float) -> float:
        """In units of ε times the scale, so the promise is at most 8. Unresolved is infinite."""
        if not (self.resolved and math.isfinite(computed)):
            return 0.0 if self.resolved and computed == float(self.true) else math.inf
        return float(ALLOWED * (self.true - computed).abs_upper() / self.tolerance)


def entries(scores: Sequence[float], label: int, classes: Sequence[int]) -> list[ResultEntry]:
    """Each kernel's results at `classes`, which hold the label."""
    for precision in _PRECISIONS:
        with working_precision(precision):
            found = list(_entries(scores, label, classes))
        if all(entry.resolved for entry in found):
            break
    return found


def _entries(scores: Sequence[float], label: int, classes: Sequence[int]) -> Iterator[ResultEntry]:
    # All other classes count only through their scores, so equal ones are taken together.
    rest = Counter(score for place, score in enumerate(scores) if place not in classes)
    groups = [(scores[place], 1) for place in classes] + list(rest.items())
    terms = [arb(score).exp() for score, _ in groups]
    whole = sum(term * count for term, (_, count) in zip(terms, groups, strict=True))
    shares = [term / whole for term in terms]
    weights = [abs(arb(score)) * count for score, count in groups]
    for kernel, (axes, *both) in formulas().items():
        formula, slope = (function(expr, arb.log) for expr in both)
        for index in itertools.product(range(len(classes)), repeat=axes):
            at = (classes.index(label), *index, 0, 0)[:3]
            true = formula(shares, *at, 0)
            moves = (weight * slope(shares, *at, group) for group, weight in enumerate(weights))
            scale = sum((move.abs_lower() for move in moves), true.abs_lower())
            yield ResultEntry(kernel, tuple(classes[group] for group in index), true, scale.lower())


@cache
def formulas() -> dict[str, tuple[int, sp.Expr, sp.Expr]]:
    """For each kernel: how many class indices it has, its formula, and that one's slope in z[u]."""
    gradient, hessian = at_label(result(slopes.gradient())), result(slopes.hessian())
    return {
        "value": (0, at_label(definition(ell)), gradient.subs(j, u)),
        "gradient": (1, gradient, hessian.subs(k, u)),
        "hessian": (2, hessian, slopes.third_derivative()),
        "prediction": (1, p[j], result(slopes.softmax_slope()).subs(j, u).subs(k, j)),
    }


class _DecimalPrinter(PythonCodePrinter):
    """Prints what works on any kind of number: only `log` must be supplied."""

    def _print_KroneckerDelta(self, delta: sp.KroneckerDelta) -> str:
        return "({} == {})".format(*delta.args)

    def _print_log(self, expr: sp.log) -> str:
        return f"log({self._print(expr.args[0])})"


def python(expr: sp.Expr) -> str:
    """`expr` as Python, in the list p and the classes c, j, k and u."""
    return str(_DecimalPrinter().doprint(expr))


@cache
def function(expr: sp.Expr, log: Callable[[Number], Number]) -> Callable[..., Number]:
    """`expr` as a function of p, c, j, k and u."""
    return sp.lambdify((p, c, j, k, u), expr, [{"log": log}], printer=_DecimalPrinter)
