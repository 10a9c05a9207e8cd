"""The floats nearest to a multiple root, where the promised bound all but vanishes."""

import math
import struct
from collections.abc import Iterator

import numpy as np

from lossproof.oracle.points import Point
from lossproof.oracle.reference import Oracle

_STARTS = 60  # points from which a root is sought, along the score
_MOST_ROOTS = 24
_PATIENCE = 6  # simple roots in a row, after which no multiple one is expected
_NEARBY = np.arange(-2048, 2049)  # ulps by which a label or parameter is moved
_CLOSEST = 3  # points kept of those
_VANISHING = 0.42  # of the digits: a Newton step within them means a root at the same place
_APART = 100  # times larger there than at a root, which is within an ulp
_FASTER = 2.5  # for twice the step: a simple root gives 2, and a double one 4
_STEEPEST = 2.0**200  # for twice the step: more than any power, so an exponential and no root


def root_points(oracle: Oracle, points: list[Point]) -> list[Point]:
    """Beside each root of a derivative at which some result vanishes faster than a line does."""
    found: list[Point] = []
    for order, index in enumerate(oracle.indices):
        if len(scores := set(oracle.signature.variables(index))) != 1:
            continue
        name, multiple, simple = scores.pop().name, 0, 0
        for start in _brackets(oracle, order, name, points):
            root = _bisect(oracle, order, name, *start)
            if _is_multiple(oracle, name, root):
                found += [root, *_closer(oracle, name, root)]
                multiple += 1
            else:
                simple += 1
            if multiple == _MOST_ROOTS or (simple == _PATIENCE and not multiple):
                break
    return [point for point in found if oracle.covers(point)]


def _brackets(
    oracle: Oracle, order: int, name: str, points: list[Point]
) -> Iterator[tuple[Point, float]]:
    """A point, and another score at which the derivative has the other sign."""
    scores = sorted(point[name] for point in points)
    ladder = [scores[0], scores[-1], *scores[len(scores) // 32 :: len(scores) // 8 + 1]]
    starts = {tuple(x for n, x in point.items() if n != name): point for point in points}
    for point in list(starts.values())[: _STARTS // len(oracle.signature.scores)]:
        sides = {_sign(oracle, order, point | {name: score}): score for score in ladder}
        if -1 in sides and 1 in sides:
            yield point | {name: sides[-1]}, sides[1]


def _sign(oracle: Oracle, order: int, point: Point) -> int:
    ball = oracle.at(point).balls[order]
    return (ball > 0) - (ball < 0)


def _bisect(oracle: Oracle, order: int, name: str, negative: Point, positive: float) -> Point:
    low, high = _rank(negative[name]), _rank(positive)
    while abs(high - low) > 1:
        middle = (low + high) // 2
        is_below = _sign(oracle, order, negative | {name: _unrank(middle)}) < 0
        low, high = (middle, high) if is_below else (low, middle)
    return negative | {name: oracle.format.nearest(_unrank(high))}


def _rank(x: float) -> int:
    """The place of `x` among all floats."""
    return struct.unpack("q", struct.pack("d", abs(x)))[0] * (-1 if x < 0 else 1)


def _unrank(rank: int) -> float:
    return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)


def _is_multiple(oracle: Oracle, name: str, root: Point) -> bool:
    """Whether a result vanishes here, and more than doubles with twice the distance."""
    ulps = 2 ** int(_VANISHING * oracle.format.digits)
    beside, further = _moved(oracle, root, name, ulps), _moved(oracle, root, name, 2 * ulps)
    if not (root[name] and oracle.covers(further)):
        return False
    here, there, beyond = (oracle.at(point).balls for point in (root, beside, further))
    return any(
        _APART * abs(a) < abs(b) and _FASTER * abs(b) < abs(c) < _STEEPEST * abs(b)
        for a, b, c in zip(here, there, beyond, strict=True)
    )


def _closer(oracle: Oracle, name: str, root: Point) -> Iterator[Point]:
    """Another input is moved by some ulps, until the root lies within a sliver of a float."""
    names = [[z.name for z in oracle.signature.variables(index)] for index in oracle.indices]
    first, second = names.index([name]), names.index([name, name])

    def step(point: Point) -> float:
        """Newton's, which is linear in each input beside a root of any multiplicity."""
        balls = oracle.at(point).balls
        return 0.0 if balls[first].is_zero() else float(balls[first] / balls[second])

    yield from (_moved(oracle, root, name, ulps) for ulps in (-2, -1, 1, 3, -6, 12))
    for other in (x.name for x in oracle.movable if x.name != name):
        here, along, across = map(
            step, (root, _moved(oracle, root, name, 1), _moved(oracle, root, other, 1))
        )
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
