"""Rows that probe a loss over classes: ties, a class far ahead, and scores of every size."""

import math
import random
from collections.abc import Iterator

import sympy as sp

from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K
from lossproof.oracle.classes import SINGLES, ClassOracle
from lossproof.oracle.points import Point, draw

ROWS = 6  # that share K and the parameters, so that one call serves them
_COUNTS = (2, 3, 4, 2, 3, 7, 3, 17, 2, 130, 4, 1000, 3, 10, 5, 2)  # of classes, in turn
_MOST, _MOST_IN = 50_000, (15, 47)  # classes, in the few calls that can afford them
# Around these gaps between scores a term leads, is lost in a sum, or leaves a format's range.
_GAPS = (math.log(2), 16.6, 36.04, 37.5, 88.0, 104.0, 346.6, 708.4, 745.1, 1500.0)


def draw_rows(oracle: ClassOracle, calls: int, seed: int) -> Iterator[list[Point]]:
    """The rows of each call. They are the same on every machine."""
    formula, rng, size = oracle.formula, random.Random(seed), ROWS * (SINGLES + 1)
    drawn, counts = draw(formula, calls * size, seed), formula.domains[K]
    for call in range(calls):
        points = drawn[call * size : (call + 1) * size]
        count = _MOST if call in _MOST_IN else _COUNTS[call % len(_COUNTS)]
        given = {s.name: points[0][s.name] for s in formula.parameters}
        given[K.name] = float(count if count in counts else counts.low)
        yield [_row(oracle, points[row::ROWS], given, rng) | given for row in range(ROWS)]


def _row(oracle: ClassOracle, points: list[Point], given: Point, rng: random.Random) -> Point:
    formula = oracle.formula
    sizes = [abs(given[s.name]) for s in formula.parameters if given[s.name]]
    unit = rng.choice([1.0, 1.0, *sizes, *(1 / x for x in sizes)])
    scores = _scores([point[formula.score.name] for point in points], unit, rng)
    columns = [(formula.score, oracle.scores, scores)]
    if oracle.labels:
        labels = [point[formula.label.name] for point in points]
        if oracle.rates[formula.label]:
            proposed = _near(scores, rng) if rng.random() < 0.4 else _scores(labels, unit, rng)
        else:
            proposed = _probabilities(scores, given[K.name], rng) if rng.random() < 0.7 else labels
        is_inside = all(map(formula.domains[formula.label].holds, proposed))
        columns.append((formula.label, oracle.labels, proposed if is_inside else labels))
    last = min(int(given[K.name]), SINGLES + 1) - 1  # a class that is absent repeats another
    return {
        s.name: _served(formula, vector, values[min(k, last)])
        for vector, symbols, values in columns
        for k, s in enumerate(symbols)
    }


def _served(formula: Formula, vector: sp.Symbol, x: float) -> float:
    """A number near x that the format holds, within any narrowed range."""
    largest = formula.format.largest
    low, high, least = formula.ranges.get(vector.name, (-largest, largest, 0.0))
    x = math.copysign(least, x) if 0 < abs(x) < least else x
    return formula.format.nearest(max(low, -largest, min(x, high, largest)))


def _scores(wild: list[float], unit: float, rng: random.Random) -> list[float]:
    """`wild` holds a number of any size for each class."""
    kind = rng.random()
    if kind < 0.15 or not math.isfinite(unit):
        return wild
    if kind < 0.45:
        spread = rng.choice([1e-9, 1e-3, 0.3, 1, 1, 3, 3, 10, 40, 300])
        return [unit * spread * rng.uniform(-2, 2) for _ in wild]
    height = rng.choice([0.0, 0.0, 0.0, rng.uniform(-40, 40), rng.uniform(-900, 900), wild[0]])
    near = rng.choice(_GAPS) * rng.uniform(0.998, 1.002)
    gaps = [0.0, near, near, near + rng.random(), rng.uniform(0, 50), abs(wild[1]), 1.0]
    found = [height, *(height - unit * rng.choice(gaps) for _ in wild[1:])]
    return found if rng.random() < 0.3 else rng.sample(found, len(found))


def _near(values: list[float], rng: random.Random) -> list[float]:
    distance = rng.choice([0.0, math.ldexp(1, -rng.randrange(52))])
    return [x * (1 + distance * rng.uniform(-1, 1)) for x in values]


def _probabilities(scores: list[float], count: float, rng: random.Random) -> list[float]:
    """One class's alone, those that the scores predict, or any."""
    if (kind := rng.random()) < 0.3:
        return [1.0, *[0.0] * SINGLES]
    scores = scores[: int(count)]
    predicted = _near([math.exp(x - max(scores)) for x in scores], rng)
    weights = predicted if kind < 0.6 else [rng.random() ** 4 for _ in scores]
    whole = sum(weights[:SINGLES]) + sum(weights[SINGLES:]) * (count - SINGLES)
    return [x / whole for x in weights] + [0.0] * (SINGLES + 1 - len(weights))
