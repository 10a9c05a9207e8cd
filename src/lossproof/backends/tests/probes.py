"""Readable inputs at which to test a formula, and what is true at each."""

import functools
import itertools
import math
import random
from collections.abc import Iterator, Mapping

import numpy as np
import sympy as sp
from hypothesis import strategies as st

from lossproof.backends.tests.properties import between, everyday
from lossproof.formula.domain import Domain
from lossproof.formula.pieces import Split, leaves, split
from lossproof.formula.reading import Formula, Y, Z
from lossproof.oracle.reference import Truth

Row = dict[str, float]  # a value for each symbol, by name

_LABELS = (0.0, 1.0, 3.0, 0.3, -2.0, 25.0)
_PARAMETERS = (2.0, 1.0, 0.3, 0.75, 5.0, -1.5)
_MAX_KINKS = 16


def typical(symbol: sp.Symbol, domain: Domain) -> tuple[float, ...]:
    """A few values of a label or a parameter, simplest first, with any closed ends."""
    if domain.values:
        return tuple(map(float, domain.values))
    low, high = domain.float_limits()
    values = [x for x in (_LABELS if symbol == Y else _PARAMETERS) if low <= x <= high]
    if len(values) < 3:
        near, far = everyday((low, high))
        values += [float(f"{near + (far - near) * share:.15g}") for share in (0.5, 0.1, 0.9)]
    values += [low] * domain.low_closed + [high] * domain.high_closed
    return tuple(dict.fromkeys(min(max(x, low), high) for x in values))


def values_of(symbol: sp.Symbol, domain: Domain) -> st.SearchStrategy[float]:
    """A strategy for a label or a parameter."""
    values = typical(symbol, domain)
    return st.sampled_from(values) if domain.values else between(*values)


def settings(domains: Mapping[sp.Symbol, Domain], count: int) -> list[Row]:
    """About `count` choices of all but z. Every typical value of each symbol is among them."""
    values = {s.name: typical(s, domain) for s, domain in domains.items() if s != Z}
    if math.prod(map(len, values.values())) <= count:
        chosen = list(itertools.product(*values.values()))
    else:
        shuffle, longest = random.Random(0).sample, max(map(len, values.values()))
        rounds = range(max(count, longest))
        columns = [[*v, *(x for _ in rounds for x in shuffle(v, len(v)))] for v in values.values()]
        chosen = list(dict.fromkeys(tuple(column[i] for column in columns) for i in rounds))
    return [dict(zip(values, choice, strict=True)) for choice in chosen]


def landmarks(formula: Formula, setting: Row) -> list[float]:
    """The scores where things happen: zero, a continuous label, kinks and the domain's ends."""
    label = [setting["y"]] if formula.has_label and not formula.label_values else []
    domain = formula.domains[Z]
    ends = [float(end) for end in (domain.low, domain.high) if math.isfinite(end)]
    return list(dict.fromkeys([0.0, *label, *kinks(formula, setting), *ends]))


def kinks(formula: Formula, setting: Row) -> list[float]:
    """The scores at which the formula passes from one piece to another, found numerically."""
    gaps = _gaps(formula.expr, tuple(formula.domains))
    low, high = formula.domains[Z].float_limits()
    others = [np.float64(setting[s.name]) for s in formula.domains if s != Z]
    offsets = np.concatenate([[0], np.geomspace(1e-9, 1e12, 400)])
    centres = (0.0, setting.get("y", 0.0), *everyday((low, high)))
    grid = np.unique(np.clip([c + side * offsets for c in centres for side in (1, -1)], low, high))
    found = set()
    with np.errstate(all="ignore"):
        for gap in gaps:
            signs = np.sign(gap(grid, *others))
            changes = np.abs(np.diff(signs)) > 0
            for i in np.flatnonzero(changes)[:_MAX_KINKS]:
                ends = grid[i : i + 2]
                for _ in range(12):  # each round narrows the bracket 32 times
                    points = np.linspace(ends[0], ends[1], 33)
                    first = max(1, int(np.argmax(np.sign(gap(points, *others)) != signs[i])))
                    ends = points[first - 1 : first + 1]
                short = np.float64(round(float(f"{ends[0]:.14g}"), 20) + 0.0)
                found.add(float(min(short, *ends, key=lambda z: abs(gap(z, *others)))))
    return sorted((z for z in found if low <= z <= high), key=abs)[:_MAX_KINKS]


@functools.lru_cache(maxsize=64)
def _gaps(expr: sp.Expr, symbols: tuple[sp.Symbol, ...]) -> list:
    """For each condition on z, a NumPy function that changes sign where the condition does."""
    conditions = {c for path, _ in leaves(split(expr)) for c in path if c.has(Z)}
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
    if row["z"] == 0 and isinstance(truth.oracle.tree, Split):
        beside = (truth.oracle.at({**row, "z": z}) for z in (-1e-300, 1e-300))
        yield from (side for side in beside if side.piece is not truth.piece)
