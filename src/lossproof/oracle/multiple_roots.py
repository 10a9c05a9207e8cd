"""The floats nearest to a multiple root, where the promised bound all but vanishes."""

import itertools
import math
import struct
from collections.abc import Iterator

import numpy as np

from lossproof.oracle.points import Point
from lossproof.oracle.reference import Oracle

_STARTS = 60  # points from which a root is sought, along the score
_MOST_ROOTS = 24
_PATIENCE = 6  # roots found at a time: if the first are all simple, no multiple one is expected
_NEARBY = np.arange(-2048, 2049)  # ulps by which a label or parameter is moved
_CLOSEST = 3  # points kept of those
_VANISHING = 0.42  # of the digits: a Newton step within them means a root at the same place
_APART = 100  # times larger there than at a root, which is within an ulp
_FASTER = 2.5  # for twice the step: a simple root gives 2, and a double one 4
_STEEPEST = 2.0**200  # for twice the step: more than any power, so an exponential and no root


def root_points(oracle: Oracle, points: list[Point]) -> list[Point]:
    """Beside each root of a derivative at which some result vanishes faster than a line does.

    A few may lie just outside the domain.
    """
    found: list[Point] = []
    for order, index in enumerate(oracle.indices):
        if len(scores := set(oracle.signature.variables(index))) != 1:
            continue
        name, multiple = scores.pop().name, list[Point]()
        brackets = _brackets(oracle, order, name, points)
        while len(multiple) < _MOST_ROOTS // len(index):
            batch = list(itertools.islice(brackets, _PATIENCE))
            roots = _bisect(oracle, order, name, batch)
            multiple += [root for root in roots if _is_multiple(oracle, name, root)]
            if not (multiple and batch):
                break
        found += [point for root in multiple for point in (root, *_closer(oracle, name, root))]
    return found


def _brackets(
    oracle: Oracle, order: int, name: str, points: list[Point]
) -> Iterator[tuple[Point, float]]:
    """A point, and another score at which the derivative has the other sign."""
    scores = sorted(point[name] for point in points)
    ladder = [scores[0], scores[-1], *scores[len(scores) // 32 :: len(scores) // 8 + 1]]
    starts = {tuple(x for n, x in p.items() if n != name): p for p in points[: 4 * _STARTS]}
    for point in list(starts.values())[: _STARTS // len(oracle.signature.scores)]:
        signs = oracle.signs(order, (point | {name: score} for score in ladder))
        sides = dict(zip(signs, ladder, strict=True))
        if -1 in sides and 1 in sides:
            yield point | {name: sides[-1]}, sides[1]


def _bisect(
    oracle: Oracle, order: int, name: str, brackets: list[tuple[Point, float]]
) -> list[Point]:
    ends = [(_rank(negative[name]), _rank(positive)) for negative, positive in brackets]

    def at(ranks: list[int]) -> list[Point]:
        scores = (oracle.format.nearest(_unrank(rank)) for rank in ranks)
        return [point | {name: x} for (point, _), x in zip(brackets, scores, strict=True)]

    while any(abs(high - low) > 1 for low, high in ends):
        middles = [(low + high) // 2 for low, high in ends]
        ends = [
            (middle, high) if sign < 0 else (low, middle)
            for (low, high), middle, sign in zip(
                ends, middles, oracle.signs(order, at(middles)), strict=True
            )
        ]
    return at([high for _, high in ends])


def _rank(x: float) -> int:
    """The place of `x` among all floats."""
    return struct.unpack("q", struct.pack("d", abs(x)))[0] * (-1 if x < 0 else 1)


def _unrank(rank: int) -> float:
    return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)


def _is_multiple(oracle: Oracle, name: str, root: Point) -> bool:
    """Whether a result vanishes here, and more than doubles with twice the distance."""
    ulps = 2 ** int(_VANISHING * oracle.format.digits)
    beside, further = _moved(oracle, root, name, ulps), _moved(oracle, root, name, 2 * ulps)
    if not (root[name] and math.isfinite(further[name])):
        return False
    here, there, beyond = (truth.balls for truth in oracle.over([root, beside, further]))
    return any(
        _APART * abs(a) < abs(b) and _FASTER * abs(b) < abs(c) < _STEEPEST * abs(b)
        for a, b, c in zip(here, there, beyond, strict=True)
    )


def _closer(oracle: Oracle, name: str, root: Point) -> Iterator[Point]:
    """Another input is moved by some ulps, until the root lies within a sliver of a float."""
    names = [[z.name for z in oracle.signature.variables(index)] for index in oracle.indices]
    first, second = names.index([name]), names.index([name, name])

    def steps(*points: Point) -> Iterator[float]:
        """Newton's, which is linear in each input beside a root of any multiplicity."""
        for balls in (truth.balls for truth in oracle.over(points)):
            yield 0.0 if balls[first].is_zero() else float(balls[first] / balls[second])

    yield from (_moved(oracle, root, name, ulps) for ulps in (-2, -1, 1, 3, -6, 12))
    for other in (x.name for x in oracle.movable if x.name != name):
        here, along, across = steps(root, *(_moved(oracle, root, x, 1) for x in (name, other)))
        with np.errstate(all="ignore"):
            ulps = (here + _NEARBY * (across - here)) / (here - along)
            misses = abs(ulps - np.rint(ulps))
        for i in np.argsort(misses, kind="stable")[:_CLOSEST]:
            if abs(ulps[i]) < 2 ** ((1 - _VANISHING) * oracle.format.digits):
                yield _moved(
                    oracle, _moved(oracle, root, other, int(_NEARBY[i])), name, round(ulps[i])
                )


def _moved(oracle: Oracle, point: Point, name: str, ulps: int) -> Point:
    format = oracle.format
    return point | {name: format.nearest(point[name] + ulps * format.ulp(point[name]))}
