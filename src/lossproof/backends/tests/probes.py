"""Readable inputs at which to test a formula, and what is true at each."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import sympy as sp
from hypothesis import strategies as st

from lossproof.algebra.box import Box
from lossproof.algebra.sampling import typical
from lossproof.backends.tests.properties import between, everyday
from lossproof.formula.pieces import Split, leaves, split
from lossproof.formula.reading import Formula
from lossproof.oracle.reference import Truth

Row = dict[str, float]  # a value for each symbol, by name, the score first

_MAX_KINKS = 16  # each adds rows to the table of references
_OFFSETS = np.concatenate([[0], np.geomspace(1e-9, 1e12, 400)])  # about twenty to a decade
_ROUNDS, _CUTS = 12, 32  # narrow a bracket by 2^60, which leaves neighbouring floats
_ASIDE = 1e-300  # from a score of 0, which no relative step moves


def values_of(symbol: sp.Symbol, box: Box) -> st.SearchStrategy[float]:
    """A strategy for a label or a parameter."""
    values = typical(symbol, box)
    return between(*values) if box[symbol].is_interval else st.sampled_from(values)


def landmarks(formula: Formula, setting: Row) -> list[float]:
    """The scores where things happen: zero, a continuous label, kinks and the domain's ends."""
    label = [setting[formula.label.name]] if formula.has_label and not formula.label_values else []
    domain = formula.domains[formula.score]
    ends = [float(end) for end in (domain.low, domain.high) if math.isfinite(end)]
    return list(dict.fromkeys([0.0, *label, *kinks(formula, setting), *ends]))


def kinks(formula: Formula, setting: Row) -> list[float]:
    """The scores at which the formula passes from one piece to another, found numerically."""
    gaps = _gaps(formula.expr, tuple(formula.domains))
    low, high = formula.domains[formula.score].float_limits()
    others = [np.float64(setting[s.name]) for s in formula.domains if s != formula.score]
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


def span(truth: Truth, row: Row, order: int) -> tuple[float, float]:
    """The least and the greatest right answer. They differ on a kink, and are NaN on a cusp."""
    if order and truth.is_singular():
        return math.nan, math.nan
    values = [side.values[order] for side in _sides(truth, row)]
    return float(np.min(values)), float(np.max(values))


def _sides(truth: Truth, row: Row) -> Iterator[Truth]:
    yield truth
    yield from truth.neighbours()
    score = next(iter(row))
    if row[score] == 0 and isinstance(truth.oracle.tree, Split):
        beside = (truth.oracle.at({**row, score: z}) for z in (-_ASIDE, _ASIDE))
        yield from (side for side in beside if side.piece is not truth.piece)
