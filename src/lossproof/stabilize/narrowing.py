"""Where a formula cannot be served on its whole domain, the part of it that is."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
import sympy as sp

from lossproof.formats import FLOAT32, FLOAT64
from lossproof.formula.functions import elementary
from lossproof.formula.reading import Formula
from lossproof.oracle.points import Point, columns_of, is_within, lines
from lossproof.program.formats import Array, Mask
from lossproof.program.kernelset import Reach

# The limits that may be set, from the mildest to the last that is allowed.
_OF_AN_EXPONENT = {FLOAT64: (1e6, 100.0), FLOAT32: (1e4, 100.0)}
_OF_A_SIZE = {FLOAT64: (1e100, 1e30, 1e15), FLOAT32: (1e15, 1e6)}
_MARGIN = 1e3  # between a limit and the nearest failure, since a sample meets few of them
_SATURATING = (sp.exp, sp.erf, sp.erfc, sp.tanh, sp.cosh, sp.sinh)
_WHOLE = (-math.inf, math.inf, 0.0)


@dataclasses.dataclass(frozen=True)
class _Ladder:
    """The limits on how large one symbol is, or on how small."""

    name: str
    rungs: tuple[float, ...]
    is_least: bool = False

    def sizes(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(x == 0, 0, 1 / abs(x)) if self.is_least else abs(x)

    def limited(self, reach: Reach, rung: float) -> Reach:
        low, high, least = reach
        if self.is_least:
            least, rung = max(least, 10.0 ** -round(math.log10(rung))), self.rungs[0]
        return max(low, -rung), min(high, rung), least


def is_usual(formula: Formula, points: list[Point]) -> Mask:
    """Which points lie in the least range that may be served, where narrowing is no help."""
    ranges: dict[str, Reach] = {}
    for ladder in _ladders(formula):
        ranges[ladder.name] = ladder.limited(ranges.get(ladder.name, _WHOLE), ladder.rungs[-1])
    return is_within(ranges, columns_of(points)) if points else np.zeros(0, dtype=bool)


def narrowed(formula: Formula, failures: list[Point], fully: bool = False) -> Formula:
    """With few symbols limited, so that all `failures` are left out but the usual ones.

    Each limit is the mildest that will do, or `fully` the last that is allowed.
    """
    ranges, ladders = dict(formula.ranges), list(_ladders(formula))
    columns = columns_of(failures) if failures else {x.name: np.zeros(0) for x in ladders}
    sizes = {ladder: ladder.sizes(columns[ladder.name]) for ladder in ladders}
    beyond = {ladder: size > ladder.rungs[-1] for ladder, size in sizes.items()}
    left = np.ones(len(failures), dtype=bool)
    while (left & beyond[best := max(ladders, key=lambda x: (left & beyond[x]).sum())]).any():
        nearest = sizes[best][left & beyond[best]].min()
        mild = (rung for rung in best.rungs if not fully and rung * _MARGIN < nearest)
        rung = next(mild, best.rungs[-1])
        ranges[best.name] = best.limited(ranges.get(best.name, _WHOLE), rung)
        left &= ~beyond[best]
    return formula if ranges == formula.ranges else dataclasses.replace(formula, ranges=ranges)


def _ladders(formula: Formula) -> Iterator[_Ladder]:
    for s, domain in formula.domains.items():
        if domain.values:
            continue
        is_score, (low, high) = s in formula.scores, domain.float_limits(formula.format)
        rungs = _OF_AN_EXPONENT if is_score and _is_exponent(formula, s) else _OF_A_SIZE
        nearest = 0.0 if low <= 0 <= high else min(abs(low), abs(high))
        ladder = _Ladder(s.name, rungs[formula.format])
        yield ladder if nearest < ladder.rungs[-1] / 2 else _Ladder(s.name, (math.inf,))
        if not is_score and max(abs(low), abs(high)) * ladder.rungs[-1] > 2:
            yield _Ladder(s.name, ladder.rungs, is_least=True)


def _is_exponent(formula: Formula, z: sp.Symbol) -> bool:
    """Whether the score stands in an exponential, and is not compared with a label."""
    labels = [s for s in formula.labels if not formula.domains[s].values]
    roots = [root for root, _ in lines(formula.expr, z)]
    if any(root.has(y) and root.is_rational_function(y) for root in roots for y in labels):
        return False
    expr = elementary(formula.expr)
    powers = (power.exp for power in expr.atoms(sp.Pow))
    return any(part.has(z) for part in (*expr.atoms(*_SATURATING), *powers))
