"""How far each input may go before overflow or underflow on the way spoils plain arithmetic.

Wide arithmetic is the judge here, since it differs from plain arithmetic in nothing else.
"""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import sympy as sp

from lossproof.formats import FLOAT32, FLOAT64, Format
from lossproof.formula import relations
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Formula
from lossproof.oracle.points import Columns, Point, admitted, columns_of, is_accepted, points_of
from lossproof.program import graph
from lossproof.program.arrays import Array, Mask, nearest
from lossproof.program.kernelset import Reach
from lossproof.program.nodes import Node
from lossproof.program.primitives import _is_extreme
from lossproof.program.tree import Switch, Tree
from lossproof.stabilize.borders import border_points
from lossproof.stabilize.estimate import Judge
from lossproof.stabilize.sample import is_everyday

# Each limit that may be chosen, with the further one up to which it must then be found safe.
_CEILINGS = {
    FLOAT64: {8.0: 8.1, 64.0: 65.0, 700.0: 705.0, 1e6: 1e8, 1e16: 1e20, 1e30: 1e40},
    FLOAT32: {4.0: 4.1, 20.0: 21.0, 80.0: 82.0, 1e3: 4e3, 1e6: 1e7, 1e12: 1e14},
}
_FLOORS = {
    FLOAT64: {1e-3: 1e-4, 1e-9: 1e-11, 1e-30: 1e-40, 0.0: 0.0},
    FLOAT32: {1e-3: 1e-4, 1e-7: 1e-8, 1e-15: 1e-17, 0.0: 0.0},
}
_NOTHING = (1.0, -1.0, 0.0)  # the reach that sends every row the wide way
_POINTS = 8000  # drawn inside each proposal
_STARTS = 400  # of them, between which the brinks of overflow are sought
_ROUNDS = 12  # proposals; most formulas need one or two
_MOVED = 0.15  # the share of them that goes to each edge


def find_reach(formula: Formula, roots: Sequence[Node], spoiled: Columns) -> dict[str, Reach]:
    """The widest limits that hold no spoiled point, of those given or of many drawn inside."""
    rng = np.random.default_rng(0)
    for _ in range(_ROUNDS):
        if not (reach := _widest(_free(formula), formula, spoiled)):
            break
        drawn, found = _tried(formula, roots, reach, rng)
        if not found.any():
            return reach
        spoiled = {name: np.append(x, drawn[name][found]) for name, x in spoiled.items()}
    return {formula.scores[0].name: _NOTHING}


def spoiled_nearby(formula: Formula, roots: Sequence[Node]) -> list[Point]:
    """Everyday points that would need wide numbers. Other forms may serve them without."""
    ceiling, floor = list(_CEILINGS[formula.format])[1], next(iter(_FLOORS[formula.format]))
    reach = dict.fromkeys(_free(formula), (-ceiling, ceiling, floor))
    drawn, found = _tried(formula, roots, reach, np.random.default_rng(0))
    points = admitted(formula, {name: x[found & is_everyday(drawn)] for name, x in drawn.items()})
    return sorted(points, key=lambda point: max(map(abs, point.values())))


def _free(formula: Formula) -> list[str]:
    return [s.name for s, domain in formula.domains.items() if not domain.values]


def _tried(
    formula: Formula, roots: Sequence[Node], reach: Mapping[str, Reach], rng: np.random.Generator
) -> tuple[Columns, Mask]:
    """Points about `reach`, and which of them lie inside it and are spoiled."""
    domains, format = {s.name: domain for s, domain in formula.domains.items()}, formula.format
    drawn = _by_the_edges(formula, _draw(domains, reach, rng, format), rng)
    inside = _is_inside(reach, drawn, format) & is_accepted(formula, drawn)
    if brinks := _brinks(formula, roots, points_of(drawn, inside & (inside.cumsum() < _STARTS))):
        drawn = {name: np.append(drawn[name], x) for name, x in columns_of(brinks).items()}
        inside = _is_inside(reach, drawn, format) & is_accepted(formula, drawn)
    return drawn, inside & np.any(list(map(Judge(drawn, format).is_spoiled, roots)), axis=0)


def _brinks(formula: Formula, roots: Sequence[Node], points: list[Point]) -> list[Point]:
    """Where an exponential has only just overflowed. A result may still be finite there."""
    brink = graph.const(sp.Rational(math.ceil(100 * math.log(formula.format.largest)), 100))
    exponents = (x.args[0] for x in graph.walk(roots) if x.op in ("exp", "expm1"))
    tests: list[Tree] = [Switch(graph.less(x, brink), x, x, "") for x in exponents]
    return border_points(tests, points, formula) if points else []


def _with_margin(reach: Reach, format: Format) -> Reach:
    low, high, least = reach
    return -_CEILINGS[format][-low], _CEILINGS[format][high], _FLOORS[format][least]


def _is_inside(reach: Mapping[str, Reach], points: Columns, format: Format) -> Mask:
    return ~np.any(
        [_is_extreme(points[name], *_with_margin(r, format)) for name, r in reach.items()], axis=0
    )


def _widest(names: list[str], formula: Formula, spoiled: Columns) -> dict[str, Reach]:
    """Each limit is let out a step at a time, in turn, so that none takes all the room."""
    signature, format = formula.signature, formula.format
    limits = itertools.zip_longest(_CEILINGS[format], _FLOORS[format], fillvalue=0.0)
    first, second, *steps = [(-ceiling, ceiling, floor) for ceiling, floor in limits]
    reach = dict.fromkeys(names, first)
    if _is_inside(reach, spoiled, format).any():
        return {}
    labels = [s.name for s in signature.labels if s.name in names]
    turns = [  # a label in the billions is more usual than a score in the hundreds
        *itertools.product([second], names),
        *itertools.product(steps[:-1], labels),
        *itertools.product(steps, [name for name in names if name not in labels]),
        *itertools.product(steps[-1:], labels),
    ]
    for (step, name), side in itertools.product(turns, range(len(first))):
        low, high, least = (step[i] if i == side else x for i, x in enumerate(reach[name]))
        is_needless = not least and name in map(str, signature.parameters)  # it is tested only once
        wider = reach | {name: (low, high, least)}
        reach = reach if is_needless or _is_inside(wider, spoiled, format).any() else wider
    return reach


def _draw(
    domains: Mapping[str, Domain],
    reach: Mapping[str, Reach],
    rng: np.random.Generator,
    format: Format,
) -> Columns:
    """Mostly at the corners, where trouble starts, and at sizes spread over every binade."""
    drawn: Columns = {}
    for name, domain in domains.items():
        if domain.values:
            drawn[name] = rng.choice(list(map(float, domain.values)), _POINTS)
            continue
        low, high, least = _with_margin(reach[name], format)
        end, floor = rng.choice([low, high], _POINTS), least or format.smallest
        share, side = rng.random(_POINTS), np.sign(end)

        def spread(small: float, large: np.ndarray | float, share: Array = share) -> Array:
            exponents = rng.integers(np.frexp(small)[1], np.frexp(large)[1] + 1, _POINTS)
            return np.ldexp((1 + share) / 2, exponents)

        kinds = [
            end * (1 - share**3 / 2),
            side * floor * (1 + share),
            np.zeros(_POINTS),
            *[side * spread(floor, abs(end))] * 2,
            side * spread(1 / 16, np.minimum(abs(end), 1024.0)),  # where exponentials give out
            *(other * (1 + side * spread(format.epsilon, 1.0)) for other in [*drawn.values()][:1]),
        ]
        x, (first, last) = (
            np.choose(rng.integers(len(kinds), size=_POINTS), kinds),
            domain.float_limits(format),
        )
        within = max(first, low) + share * (min(last, high) - max(first, low))
        mirrored = np.where((first <= -x) & (-x <= last), -x, np.where(share < 0.5, x, within))
        drawn[name] = np.where((first <= x) & (x <= last), x, mirrored).clip(first, last)
    return drawn


@np.errstate(all="ignore")
def _by_the_edges(formula: Formula, drawn: Columns, rng: np.random.Generator) -> Columns:
    """Whole numbers made whole, and some points moved up to each hole and each relation's edge."""

    def move(name: str, edge: Array | float) -> None:
        offset = np.ldexp(
            rng.choice([-1.0, 1.0], _POINTS), -rng.integers(0, formula.format.digits, _POINTS)
        )
        drawn[name] = np.where(rng.random(_POINTS) < _MOVED, edge * (1 + offset), drawn[name])

    for s, domain in formula.domains.items():
        for hole in filter(None, domain.holes):
            move(s.name, float(hole))
    for tie in formula.relations:
        terms = relations.summands(relations.gap(tie))
        for slope, name in ((c, name) for c, name in terms if name):
            rest = sum(c * (drawn[other] if other else 1) for c, other in terms if other != name)
            move(name, -rest / slope)
    whole = (s.name for s, domain in formula.domains.items() if domain.is_whole)
    drawn |= {name: np.rint(drawn[name]) for name in whole}
    return {name: nearest(x, formula.format) for name, x in drawn.items()}
