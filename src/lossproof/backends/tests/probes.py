"""Readable inputs at which to test a formula, and what is true at each."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
import sympy as sp
from hypothesis import strategies as st

from lossproof.algebra import sampling
from lossproof.algebra.box import Box
from lossproof.backends.tests.properties import between, everyday
from lossproof.calculus.steps import Entry
from lossproof.formula import classes
from lossproof.formula.domain import Domain
from lossproof.formula.pieces import Split, leaves, split
from lossproof.formula.reading import Formula
from lossproof.oracle.reference import Truth

Row = dict[str, float]  # a value for each symbol, by name

_CLASSES = 3  # the fewest at which a wrong class differs from "the other one"
# For a score that stands still. Each further one is a tenth higher, so that no two are equal, and
# none is a typical label.
_RESTING = [Fraction(tenths, 10) for tenths in (4, -7, 13, -19)]
_MAX_KINKS = 16  # each adds rows to the table of references
_OFFSETS = np.concatenate([[0], np.geomspace(1e-9, 1e12, 400)])  # about twenty to a decade
_ROUNDS, _CUTS = 12, 32  # narrow a bracket by 2^60, which leaves neighbouring floats
_ASIDE = 1e-300  # from a score of 0, which no relative step moves


def in_few_classes(formula: Formula) -> Formula:
    """A loss over classes as one of a few scores. Any other loss is that already."""
    if not formula.over_classes:
        return formula
    counts = formula.domains[classes.K]
    count = int(min(sampling.values_in(counts), key=lambda k: (k < _CLASSES, k)))
    if not formula.takes_class_numbers:
        return classes.written_out(formula, count)
    y, (*others, last) = (
        formula.label,
        (classes.written_out(formula, count, k) for k in range(count)),
    )
    cases = [(other.expr, sp.Eq(y, k)) for k, other in enumerate(others)]
    expr = sp.Piecewise(*cases, (last.expr, True))
    numbers = {y: Domain.of(map(Fraction, range(count)))}
    domains = {s: (last.domains | numbers)[s] for s in (*last.scores, y, *last.parameters)}
    return dataclasses.replace(last, written=expr, expr=expr, domains=domains)


def entries(formula: Formula, order: int) -> list[Entry]:
    """All those of the value, the gradient or the Hessian, in the order of its array."""
    return list(itertools.product(formula.scores, repeat=order))


def position(formula: Formula, entry: Entry) -> int:
    """Among the oracle's results."""
    return formula.signature.indices.index(tuple(map(entry.count, formula.scores)))


def along(box: Box, score: sp.Symbol) -> Box:
    """The lines on which `score` moves, and the other scores rest at everyday values."""
    resting = {}
    for i, other in enumerate(box.scores):
        values = [x for x in (x + Fraction(i, 10) for x in _RESTING) if x in box[other]]
        resting[other] = Domain.of(values or map(Fraction, sampling.plain(other, box)))
    return Box({**box, **resting, score: box[score]}, score, box.label, box.relations)


def values_of(symbol: sp.Symbol, box: Box) -> st.SearchStrategy[float]:
    """A strategy for a label or a parameter."""
    values = sampling.typical(symbol, box)
    return between(*values) if box[symbol].is_interval else st.sampled_from(values)


def landmarks(formula: Formula, score: sp.Symbol, setting: Row) -> list[float]:
    """The values of `score` where things happen: zero, the label, kinks and the domain's ends."""
    is_compared = score == formula.scores[0] and formula.has_label and not formula.label_values
    label = [setting[formula.label.name]] if is_compared else []
    domain = formula.domains[score]
    ends = [float(end) for end in (domain.low, domain.high) if math.isfinite(end)]
    return list(dict.fromkeys([0.0, *label, *kinks(formula, score, setting), *ends]))


def kinks(formula: Formula, score: sp.Symbol, setting: Row) -> list[float]:
    """Those at which the formula passes from one piece to another, found numerically."""
    still = [s for s in formula.domains if s != score]
    gaps = _gaps(formula.expr, (score, *still))
    low, high = formula.domains[score].float_limits()
    others = [np.float64(setting[s.name]) for s in still]
    centres = (0.0, setting.get(formula.label.name, 0.0), *everyday((low, high)))
    grid = np.unique(np.clip([c + side * _OFFSETS for c in centres for side in (1, -1)], low, high))
    found = set()
    with np.errstate(all="ignore"):
        for gap in gaps:
            signs = np.sign(gap(grid, *others))
            changes = np.abs(np.diff(signs)) > 0
            for i in np.flatnonzero(changes)[:_MAX_KINKS]:
                ends = grid[i : i + 2]
                for _ in range(_ROUNDS):
                    points = np.linspace(ends[0], ends[1], _CUTS + 1)
                    first = max(1, int(np.argmax(np.sign(gap(points, *others)) != signs[i])))
                    ends = points[first - 1 : first + 1]
                short = np.float64(round(float(f"{ends[0]:.14g}"), 20) + 0.0)
                found.add(float(min(short, *ends, key=lambda z: abs(gap(z, *others)))))
    return sorted((z for z in found if low <= z <= high), key=abs)[:_MAX_KINKS]


@functools.lru_cache(maxsize=64)
def _gaps(expr: sp.Expr, symbols: tuple[sp.Symbol, ...]) -> list:
    """For each condition on the first symbol, a NumPy function that changes sign with it."""
    conditions = {c for path, _ in leaves(split(expr)) for c in path if c.has(symbols[0])}
    gaps = sorted({c.lhs - c.rhs for c in conditions}, key=sp.default_sort_key)
    special = any(gap.atoms(sp.Function) for gap in gaps)
    modules = ["scipy", "numpy"] if special else "numpy"
    return [sp.lambdify(symbols, gap, modules, dummify=True) for gap in gaps]


def span(truth: Truth, row: Row, position: int) -> tuple[float, float]:
    """The least and the greatest right answer. They differ on a kink, and are NaN on a cusp."""
    if position and truth.is_singular():
        return math.nan, math.nan
    values = [side.values[position] for side in _sides(truth, row)]
    return float(np.min(values)), float(np.max(values))


def _sides(truth: Truth, row: Row) -> Iterator[Truth]:
    yield truth
    yield from truth.neighbours()
    for score in truth.oracle.signature.scores if isinstance(truth.oracle.tree, Split) else ():
        if row[score.name] == 0:
            beside = (truth.oracle.at({**row, score.name: z}) for z in (-_ASIDE, _ASIDE))
            yield from (side for side in beside if side.piece is not truth.piece)
