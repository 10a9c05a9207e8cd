"""The search for a point and a direction in which a formula of several scores bends down."""

import contextlib
import dataclasses
import functools
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from fractions import Fraction

import sympy as sp
from flint import arb, arb_mat

from lossproof.algebra import ranges, sampling
from lossproof.algebra.box import Box, Undecided, is_finite
from lossproof.algebra.sampling import Values
from lossproof.formula.domain import Domain
from lossproof.formula.pieces import Split
from lossproof.guard import working_precision
from lossproof.oracle.balls import holds
from lossproof.prove import checker, lines, partition, pointwise
from lossproof.prove.evidence import Witness
from lossproof.prove.search import refute, samples

_PLAIN = 11  # points that are tried first, since they make the most readable witnesses
_GLANCED = 20  # points tried for a quick look
_NEARBY = Fraction(1, 1024)  # a step along a line that may be straight
_DESCENTS, _SWEEPS = 3, 2  # from the likeliest points, and how often each symbol is moved
_CHOICES = 40  # values that a symbol may be moved to
_PLAINEST = 6  # values of a symbol that count as plain
_PACES = (1, -1, 2, -2, Fraction(1, 2), Fraction(-1, 2))  # of one score against another
_MOST_TRIES = 6  # of points at which the Hessian is indefinite, to put one into exact numbers
_DIGITS = (0, 1, 2, 4, 8, 20, 60)  # of a direction: the fewest that serve read best
_WHOLE = 1000  # a direction is scaled to whole numbers if they stay below this
_FOR_ZERO = 2.0**-20  # stands in for a pivot of 0, relative to its row


class Surface:
    """A formula's Hessian at points, by automatic differentiation. It only steers the search."""

    def __init__(self, expr: sp.Expr, box: Box) -> None:
        self.expr, self.box = expr, box

    def hessian(self, point: Values) -> arb_mat:
        balls, n = {s.name: ranges.ball(x) for s, x in point.items()}, len(self.box.scores)
        tree = partition.tree_of(self.expr)
        while isinstance(tree, Split):
            gap = partition.gap(tree)
            if gap.has(*self.box.scores) and not ranges.sign_of(ranges.evaluate(gap, point)):
                raise Undecided  # on a kink
            tree = tree.then if holds(tree.condition, balls) else tree.otherwise
        _, *entries = results = pointwise.hessian(tree, self.box.scores)(balls)
        if not all(x.is_finite() for x in results):
            raise Undecided
        return arb_mat(n, n, entries)

    def weakest(self, point: Values) -> tuple[float, list[arb]]:
        """The least pivot of LDLᵀ, as a share of its diagonal entry, and the direction that has it.

        The share is below 0 only if the curvature in that direction certainly is.
        """
        found: list[tuple[float, list[arb]]] = [(math.inf, [])]
        with contextlib.suppress(Undecided), working_precision(samples.PRECISION):
            hessian = self.hessian(point)
            earlier: list[tuple[arb_mat, arb_mat]] = []  # directions, and what measures each in v
            for i in range(n := hessian.nrows()):
                v = arb_mat(n, 1, [int(i == j) for j in range(n)])
                for u, image in earlier:
                    v = (v - u * (image * v)[0, 0]).mid()
                image = v.transpose() * hessian
                pivot = (image * v)[0, 0]
                if pivot < 0:
                    return -1.0, v.entries()
                found.append((float(pivot / hessian[i, i]) if pivot > 0 else 0.0, v.entries()))
                tiny = sum(x.abs_upper() for x in image.entries()) * _FOR_ZERO
                if (divisor := pivot if pivot > 0 else tiny) > 0:
                    earlier.append((v, image / divisor))
        return min(found, key=lambda pair: pair[0])

    def margin(self, point: Values) -> float:
        return self.weakest(point)[0]

    def directions(self, point: Values) -> Iterator[Values]:
        """One score, all alike, two, and then ever finer roundings of the weakest."""
        scores, (_, weakest) = self.box.scores, self.weakest(point)
        plain: list[dict[sp.Symbol, int | Fraction]] = [{s: 1} for s in scores]
        plain.append(dict.fromkeys(scores, 1))
        plain += [{a: 1, b: n} for n in _PACES for a, b in itertools.combinations(scores, 2)]
        yield from ({s: Fraction(each.get(s, 0)) for s in scores} for each in plain)
        steps = [Fraction(x) for x, _ in map(ranges.ends, weakest) if is_finite(x)]
        for digits in _DIGITS if len(steps) == len(scores) else ():
            rounded = [(x / max(steps, key=abs)).limit_denominator(10**digits) for x in steps]
            scale = math.lcm(*(x.denominator for x in rounded))
            scale = scale if scale < _WHOLE else 1
            yield {s: x * scale for s, x in zip(scores, rounded, strict=True)}

    def curvature(self, point: Values, direction: Values) -> arb:
        with working_precision(samples.PRECISION):
            v = arb_mat([[ranges.ball(x) for x in direction.values()]])
            return (v * self.hessian(point) * v.transpose())[0, 0]

    def simplified(self, point: Values) -> Values:
        """With each value as plain as it can be while the Hessian stays indefinite."""
        for s, domain in [*self.box.items()] * _SWEEPS:
            moves = (point | {s: x} for x in _plain(domain))
            point = next((p for p in moves if self.box.holds(p) and self.margin(p) < 0), point)
        return point

    def witness(self, point: Values) -> Witness | None:
        for direction in self.directions(point):
            with contextlib.suppress(Undecided):
                if self.curvature(point, direction) < 0:
                    line, box = lines.along(self.expr, point, direction, self.box)
                    if found := refute.Curve(line, {}, box).bent([Fraction(0)]):
                        return dataclasses.replace(found, values=point, direction=direction)
        return None

    def bent(self, points: Iterable[Values]) -> Iterator[Witness]:
        indefinite = (point for point in points if self.margin(point) < 0)
        for point in itertools.islice(indefinite, _MOST_TRIES):
            for found in filter(None, map(self.witness, (self.simplified(point), point))):
                yield found if self.box.further else _in_one_score(found, self.box.score)

    def descended(self, point: Values) -> Values:
        """One symbol at a time is moved to where the Hessian is nearest to indefinite."""
        for s in [*self.box] * _SWEEPS:
            if self.margin(point) >= 0:
                values = refute.choices(s, self.expr, self.box)[:_CHOICES]
                moves = filter(self.box.holds, (point | {s: x} for x in values))
                point = min((point, *moves), key=self.margin)
        return point


def _plain(domain: Domain) -> list[Fraction]:
    """A few values, the plainest first. None is an end of an interval."""
    values = sampling.values_in(domain)
    return [x for x in values if domain.values or domain.low < x < domain.high][: 2 * _PLAINEST]


@functools.lru_cache(maxsize=256)
def _points(box: Box) -> list[Values]:
    """The plainest point, some other plain ones, and then a spread. No score is on an end."""
    generator = random.Random(0)

    def any_plain(s: sp.Symbol, room: Domain) -> list[Fraction]:
        return generator.sample(values := sampling.values_in(room)[:_PLAINEST], len(values))

    plain = [box.point(lambda s, room: _plain(room)), *map(box.point, [any_plain] * _PLAIN)]
    points = (p for p in (*plain, *sampling.points_in(box)) if p and box.holds(p))
    return [p for p in points if all(box[z].low < p[z] < box[z].high for z in box.scores)]


def is_bent(expr: sp.Expr, box: Box) -> bool:
    """Whether a quick look shows that no proof is worth seeking."""
    surface = Surface(expr, box)
    return any(surface.margin(p) < 0 for p in _points(box)[:_GLANCED])


def glance(expr: sp.Expr, box: Box) -> Iterator[Witness]:
    return Surface(expr, box).bent(_points(box)[:_GLANCED])


def hunt(expr: sp.Expr, box: Box) -> Iterator[Witness]:
    """A long look."""
    surface = Surface(expr, box)
    generic = (sampling.generic_point(box, index) for index in range(_CHOICES))
    points = sorted([*_points(box), *generic], key=surface.margin)
    yield from surface.bent(points)
    for z in box.scores:  # a kink or a pole that bends down does so in some one score
        for chord in refute.early_chord(expr, box.in_score(z)):
            yield in_all_scores(chord, z, box) if box.further else chord
    regular = [point for point in points if surface.margin(point) > 0] or points
    yield from surface.bent(map(surface.descended, regular[:_DESCENTS]))


def in_all_scores(witness: Witness, score: sp.Symbol, box: Box) -> Witness:
    """A witness for `score` alone, as a point and a direction."""
    middle = witness.points[len(witness.points) // 2]
    values = {s: witness.at(middle, score)[s] for s in box}
    direction = {s: Fraction(s == score) for s in box.scores}
    return Witness(values, tuple(z - middle for z in witness.points), witness.enclosure, direction)


def _in_one_score(witness: Witness, score: sp.Symbol) -> Witness:
    others = {s: x for s, x in witness.values.items() if s != score}
    return Witness(others, (witness.values[score],), witness.enclosure)


def straight(expr: sp.Expr, box: Box) -> Iterator[Witness]:
    """Evidence that a formula is not strictly convex."""
    surface = Surface(expr, box)
    for point in (point for point in _points(box)[: 1 + _PLAIN] if surface.margin(point) == 0):
        for direction in surface.directions(point):
            flat = Witness(point, (Fraction(0),), ("0", "0"), direction)
            with contextlib.suppress(Undecided, checker.Rejected):
                nearby = (flat.at(step, box.score) for step in (Fraction(0), _NEARBY))
                if all(surface.curvature(place, direction).contains(0) for place in nearby):
                    checker.check_flat(flat, expr, box)
                    yield flat
