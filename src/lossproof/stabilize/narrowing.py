"""Where a formula cannot be served on its whole domain, the part of it that is."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import sympy as sp

from lossproof.formats import FLOAT32, FLOAT64
from lossproof.formula.functions import Polygamma, elementary
from lossproof.formula.reading import Formula
from lossproof.oracle.points import Point, columns_of, is_within, lines
from lossproof.program.arrays import Array, Mask
from lossproof.program.kernelset import Reach

# The limits that may be set, from the mildest to the last that is allowed.
_OF_AN_EXPONENT = {FLOAT64: (1e6, 100.0), FLOAT32: (1e4, 100.0)}
_OF_A_SIZE = {FLOAT64: (1e100, 1e30, 1e15), FLOAT32: (1e15, 1e6)}
_MARGIN = 1e3  # between a limit and the nearest failure, since a sample meets few of them
_MOST_SCORES = 2  # for which the whole domain is tried; gamma functions count as one
_MOST_SYMBOLS = 4  # likewise, of those without bounds; nested exponentials count as one
_NESTED = 0.25  # further suspicion for each exponential around a symbol
_SIGNED = 0.5  # less suspicion for the small sizes of what may change sign
_EXPONENTIAL = (sp.exp, sp.erf, sp.erfc, sp.tanh, sp.cosh, sp.sinh)
_WHOLE = (-math.inf, math.inf, 0.0)


@dataclasses.dataclass(frozen=True)
class _Ladder:
    """The limits on how large one symbol is, or on how small."""

    name: str
    rungs: tuple[float, ...]
    is_least: bool = False
    is_exponent: bool = False
    is_spared: bool = False  # data hold such numbers as 1e-17 where 0 was meant
    suspicion: float = 1.0  # how likely it is to be at fault, where several would explain a failure

    def sizes(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(x == 0, 0, 1 / abs(x)) if self.is_least else abs(x)

    def limited(self, reach: Reach, rung: float) -> Reach:
        low, high, least = reach
        if self.is_least:
            least, rung = max(least, 10.0 ** -round(math.log10(rung))), self.rungs[0]
        return max(low, -rung), min(high, rung), least


def is_usual(formula: Formula, points: list[Point]) -> Mask:
    """Which points lie in the least ranges that are allowed, where narrowing is no help."""
    least = _ranges((ladder, ladder.rungs[-1]) for ladder in _ladders(formula))
    return is_within(least, columns_of(points)) if points else np.zeros(0, dtype=bool)


def at_first(formula: Formula) -> Formula:
    """With many inputs, or two scores in exponents, far corners take long and some always fail."""
    ladders = [x for x in _ladders(formula) if not x.is_spared]
    exponents = sum(ladder.is_exponent for ladder in ladders)
    scores, symbols = len(formula.scores) + formula.expr.has(Polygamma), {x.name for x in ladders}
    is_nested = any((_depth(elementary(formula.expr), z) or 0) > 1 for z in formula.scores)
    if exponents > 1 or scores > _MOST_SCORES or len(symbols) + is_nested > _MOST_SYMBOLS:
        return altogether(formula)
    # Beyond 1e15, the rounding of a sum decides its cosine.
    angles = [x.args[0] for x in formula.expr.atoms(sp.sin, sp.cos) if x.args[0].is_Add]
    names = {z.name for z in formula.scores if any(angle.has(z) for angle in angles)}
    return dataclasses.replace(
        formula, ranges=_ranges((x, x.rungs[-1]) for x in ladders if x.name in names)
    )


def altogether(formula: Formula) -> Formula:
    """With every symbol limited."""
    ladders = (x for x in _ladders(formula) if not x.is_spared)
    ranges = _ranges(((x, x.rungs[-2 if x.is_least else -1]) for x in ladders), formula.ranges)
    return formula if ranges == formula.ranges else dataclasses.replace(formula, ranges=ranges)


def _ranges(
    limits: Iterable[tuple[_Ladder, float]], earlier: Mapping[str, Reach] | None = None
) -> dict[str, Reach]:
    ranges = dict(earlier or {})
    for ladder, rung in limits:
        ranges[ladder.name] = ladder.limited(ranges.get(ladder.name, _WHOLE), rung)
    return ranges


def narrowed(formula: Formula, failures: list[Point], boldly: bool = False) -> Formula:
    """With few symbols limited, so that all `failures` are left out but the usual ones.

    Each limit is the mildest that stays clear of them. `boldly`, it is the last.
    """
    if not failures:
        return formula
    ranges, ladders, columns = dict(formula.ranges), list(_ladders(formula)), columns_of(failures)
    sizes = {ladder: ladder.sizes(columns[ladder.name]) for ladder in ladders}
    beyond = {ladder: size > ladder.rungs[-1] for ladder, size in sizes.items()}
    left = np.ones(len(failures), dtype=bool)
    while ladders := [ladder for ladder in ladders if (left & beyond[ladder]).any()]:
        best = max(ladders, key=lambda ladder: (left & beyond[ladder]).sum() * ladder.suspicion)
        nearest = sizes[best][left & beyond[best]].min()
        rungs = best.rungs[-1:] if boldly and not best.is_spared else best.rungs
        rung = next((rung for rung in rungs if rung * _MARGIN < nearest), rungs[-1])
        ranges[best.name] = best.limited(ranges.get(best.name, _WHOLE), rung)
        left &= ~beyond[best]
    return formula if ranges == formula.ranges else dataclasses.replace(formula, ranges=ranges)


def _ladders(formula: Formula) -> Iterator[_Ladder]:
    expr = elementary(formula.expr)
    for s, domain in formula.domains.items():
        if domain.values:
            continue
        is_score, depth = s in formula.scores, _depth(expr, s) or 0
        is_exponent = is_score and depth > 0 and not _is_compared(formula, s)
        rungs = (_OF_AN_EXPONENT if is_exponent else _OF_A_SIZE)[formula.format]
        low, high = domain.float_limits(formula.format)
        if max(low, -high) < rungs[-1] / 2:  # or else little of the domain would be left
            yield _Ladder(s.name, rungs, is_exponent=is_exponent, suspicion=1 + _NESTED * depth)
        if not is_score and max(-low, high) > 2 / rungs[-1]:
            is_signed = low < 0 < high
            yield _Ladder(
                s.name, rungs, True, is_spared=is_signed, suspicion=1 - _SIGNED * is_signed
            )


@functools.lru_cache(maxsize=4096)
def _depth(expr: sp.Basic, x: sp.Symbol) -> int | None:
    """How many exponentials enclose `x` at most, if it occurs."""
    inner = [_depth(arg, x) for arg in expr.args]
    depths = [
        depth + (isinstance(expr, _EXPONENTIAL) or (expr.is_Pow and place == 1))
        for place, depth in enumerate(inner)
        if depth is not None
    ]
    return max(depths, default=0 if expr == x else None)


def _is_compared(formula: Formula, z: sp.Symbol) -> bool:
    """Whether the score is on the scale of a label, as in z - y but not in z - log(y)."""
    labels = [s for s in formula.labels if not formula.domains[s].values]
    roots = [root for root, _ in lines(formula.expr, z)]
    if formula.expr.has(sp.exp(z)):  # a log rate, which a parameter times a label only adds to
        roots = [root for root in roots if not root.has(*formula.signature.parameters)]
    return any(root.has(y) and root.is_rational_function(y) for root in roots for y in labels)
