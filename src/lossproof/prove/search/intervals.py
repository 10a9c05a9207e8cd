"""Where a formula that is not convex throughout is convex."""

import contextlib
import math
from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from lossproof.algebra import sampling
from lossproof.algebra.box import Box, Undecided, is_finite
from lossproof.algebra.sampling import Values
from lossproof.formula.domain import Bound, Domain
from lossproof.prove import checker
from lossproof.prove.evidence import Region, Witness
from lossproof.prove.search import refute, samples
from lossproof.prove.search.certify import Certifier

DECIMALS = 4
UNIT = Fraction(1, 10**DECIMALS)
STEPS = 600  # for each interval
MAX_INTERVALS = 8


def convex_regions(expr: sp.Expr, box: Box, values: Values) -> Iterator[Region]:
    """Proved intervals at `values`, for each label if there are few. Ends are rounded inwards."""
    labels = box[box.label].values[::-1] if box.label in box else ()
    settings = [*filter(box.holds, (values | {box.label: y} for y in labels))] or [values]
    for curve in refute.curves(expr, box, settings):
        with contextlib.suppress(Undecided):
            yield from _regions(curve)


def _regions(curve: refute.Curve) -> Iterator[Region]:
    z = curve.score
    cells = _cells(curve)[: 3 * MAX_INTERVALS]
    hopeful = [not curve.bent(sampling.values_in(cell)) for cell in cells]
    start, tries = 0, 0
    while start < len(cells) and tries < MAX_INTERVALS:
        stop = next((i for i in range(start, len(cells)) if not hopeful[i]), len(cells))
        while stop > start and tries < MAX_INTERVALS:
            tries += 1
            first, last = cells[start], cells[stop - 1]
            box = Box({z: Domain(first.low, last.high, first.low_closed, last.high_closed)})
            if proof := Certifier(STEPS).run(curve.expr, box):
                with contextlib.suppress(checker.Rejected):
                    checker.check_proof(proof, curve.expr, box)
                    yield Region(curve.values, box[z], proof, tuple(_beyond(curve, box[z])))
                    break
            stop -= 1
        start = max(stop, start + 1)


def _beyond(curve: refute.Curve, domain: Domain) -> Iterator[Witness]:
    for end, side in ((domain.low, -1), (domain.high, 1)):
        if is_finite(end) and end % Fraction(1, 10):
            yield from filter(None, [curve.bent([Fraction(end) + side * UNIT])])


def _cells(curve: refute.Curve) -> list[Domain]:
    """The intervals between marks and changes of sign of the second derivative."""
    marks = curve.marks
    near = [m + side * h for m in marks for h in curve.distances()[:40] for side in (1, -1)]
    points = [z for z in (*curve.plain_points, *near) if z in curve.domain]
    found = [(m, m) for m in marks]
    for second in curve.seconds.values():
        found += samples.crossings(second, curve.score, points, 3 * DECIMALS)
    cuts = {
        (a, b)
        if a == b and a.denominator < 10**DECIMALS * 10
        else (a // UNIT * UNIT, math.ceil(b / UNIT) * UNIT)
        for a, b in found
    }
    cells = []
    low: Bound = curve.domain.low
    for before, after in [*sorted(cuts), (curve.domain.high, curve.domain.high)]:
        cells += [Domain(low, before)] if low < before <= curve.domain.high else []
        low = max(low, after)
    return cells
