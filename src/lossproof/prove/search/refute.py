"""The search for a counterexample: negative curvature at a point, or a chord below the graph."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction

import sympy as sp
from flint import arb

from lossproof.algebra import normal, ranges, sampling, symbolic
from lossproof.algebra.box import Box, Signs, Undecided, fraction, is_finite
from lossproof.algebra.ranges import evaluate
from lossproof.algebra.sampling import Values
from lossproof.formula.pieces import KINKS, leaves
from lossproof.guard import working_precision
from lossproof.prove import partition, pointwise
from lossproof.prove.evidence import Obstacle, Witness
from lossproof.prove.search import roots, samples

STEPS = 1_500_000  # a step is one part of an expression at one point
MAX_MARKS = 12  # each is searched from both sides, at every distance
_LOOKS = 3  # that share the steps: at plain points, at hard ones, and along chords
_ALGEBRA_STEPS, _POINT_STEPS = 100, 10  # for each part in exact work, and to set up one point
_JET_STEPS = 4  # for each part, with its two derivatives
_BITS_A_DIGIT = 24  # of the formula's longest number: enough for its seventh power to cancel
_LARGEST_PART = 100  # whose zeros are sought
_MARK_DIGITS = 30  # of a zero that has no closed form
_MOST_DECADES = 40  # searched on each side of 1
_EIGHTHS = [Fraction(n, 8) for n in range(-80, 81)]  # where most formulas bend
_ENCLOSURE = 1e-5  # the relative width of a witness's bounds, which are printed with six digits
_GLANCED, _EARLY, _STRAIGHT, _HUNTED = 2, 12, 24, 120  # settings tried in each kind of look
_PLAINEST = 8  # values of a symbol that are tried before the odd ones
_DESCENTS = 3  # from the likeliest sample points
_CHORDS = ((-1, 0, 1), (0, 1, 2), (-2, -1, 0), (-1, 1, 3), (-3, -1, 1))
_EXACT = 10**40  # a mark with a longer denominator only approximates its place
_FAR = [Fraction(10) ** n for n in (2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 30, 50, 100, 300)]
_EXTREMES = [Fraction(10) ** n for n in (3, 8, 20)]  # for a label or a parameter


class Curve:
    """A formula with its label and parameters fixed."""

    def __init__(self, expr: sp.Expr, values: Values, box: Box) -> None:
        self.score = z = box.score
        self.values, self.domain, self.box = values, box[z], Box({z: box[z]})
        self.expr = pointwise.fix(expr, values, box)
        numbers = (max(abs(n.p), n.q) for n in self.expr.atoms(sp.Rational))
        self.digits = math.ceil(max(numbers, default=1).bit_length() / 3)
        self.precision = samples.PRECISION + _BITS_A_DIGIT * self.digits
        paths = list(leaves(partition.tree_of(self.expr)))
        self.gaps = list(dict.fromkeys(c.lhs - c.rhs for tests, _ in paths for c in tests))
        self.leaves = list(dict.fromkeys(leaf for _, leaf in paths))
        self.plain_points, self.steps = sampling.values_in(self.domain), 0

    @functools.cached_property
    def seconds(self) -> dict[sp.Expr, sp.Expr]:
        """The second derivative of each piece, factored, in which form it cancels less far out."""
        found = {}
        for leaf in self.leaves:
            with contextlib.suppress(Undecided):
                found[leaf] = symbolic.derivative(symbolic.derivative(leaf, self.score), self.score)
                self.steps += _ALGEBRA_STEPS * symbolic.size(found[leaf])
                factored = normal.factor(normal.unfold(found[leaf]), self.box)
                if not factored.has(*KINKS):
                    found[leaf] = factored
        return found

    def curvature(self, z: Fraction) -> arb:
        leaf = pointwise.smooth_piece(self.expr, self.score, z, self.precision)
        self.steps += _POINT_STEPS + _JET_STEPS * symbolic.size(leaf)
        value = pointwise.curvature(leaf, self.score, z, self.precision)
        if pointwise.is_sharp(value) or leaf not in self.seconds:
            return value
        self.steps += symbolic.size(self.seconds[leaf])
        return evaluate(self.seconds[leaf], {self.score: z}, self.precision)

    @functools.cached_property
    def marks(self) -> list[Fraction]:
        """Ends, and places where a part of the formula or of its second derivative is 0."""
        z = self.score
        parts = [p for p in sp.preorder_traversal(self.expr) if isinstance(p, sp.Expr)]
        parts = [*self.gaps, *(p for p in parts if not p.has(*KINKS))]
        parts += [f.as_base_exp()[0] for s in self.seconds.values() for f in sp.Mul.make_args(s)]
        found = [Fraction(x) for x in (self.domain.low, self.domain.high) if is_finite(x)]
        short = (p for p in parts if p.has(z) and symbolic.size(p) < _LARGEST_PART)
        for part in dict.fromkeys(short):
            exact = roots.zeros(part, z, self.box)
            found += [mark for zero in exact for mark in _mark(zero)]
            balls = [] if exact else roots.real_roots(part, z) or []
            found += [Fraction(x) for x, _ in map(ranges.ends, balls) if is_finite(x)]
        edges = (part for leaf in self.leaves for part, _ in symbolic.conditions(leaf))
        for part in (p for p in (*self.gaps, *edges) if not roots.zeros(p, z, self.box)):
            found += [x for x, _ in samples.crossings(part, z, self.plain_points, _MARK_DIGITS)]
        inside = (x for x in found if self.domain.low <= x <= self.domain.high)
        return list(dict.fromkeys(inside))[:MAX_MARKS]

    def distances(self) -> list[Fraction]:
        """From 1, both down and up, as far as the numbers in the formula make likely."""
        reach = 2 * self.digits + 10
        powers = sorted(range(-reach, reach + 1, 1 + reach // _MOST_DECADES), key=abs)
        return [m * Fraction(10) ** n for n in powers for m in (1, 2, 5)]

    def hard_points(self) -> Iterator[Fraction]:
        """Far out, close to each mark, and at each dip of the second derivative."""
        points = [*self.plain_points, *(side * x for x in _FAR for side in (1, -1))]
        yield from points
        for mark in dict.fromkeys([*self.marks, Fraction(0)]):
            near = [_round(mark, h) + side * h for h in self.distances() for side in (1, -1)]
            yield from [mark, *near] if mark.denominator < _EXACT else near
            points += near[::5]
        points += _EIGHTHS
        for second in self.seconds.values():
            self.steps += 2 * len(points) * symbolic.size(second)
            inside = [p for p in points if p in self.domain]
            third = symbolic.derivative(second, self.score)
            for digits in (3, 2 * self.digits + 20):
                yield from (x for x, _ in samples.crossings(third, self.score, inside, digits))

    def bent(self, points: Iterable[Fraction]) -> Witness | None:
        """The first of `points` at which the second derivative is negative."""
        for z in (z for z in points if self.domain.low < z < self.domain.high):
            with contextlib.suppress(Undecided):
                if found := self._witness((z,), self.curvature(z)):
                    return found
        return None

    def flat(self) -> Witness | None:
        """A point round which the formula is a straight line."""
        if 0 not in self.seconds.values():
            return None
        near = (_round(m, h) + s * h for m in self.marks for h in self.distances() for s in (1, -1))
        for z in itertools.chain(self.plain_points, near):
            with contextlib.suppress(Undecided):
                piece = pointwise.smooth_piece(self.expr, self.score, z, self.precision)
                if self.domain.low < z < self.domain.high and self.seconds.get(piece) == 0:
                    return Witness(self.values, (z,), ("0", "0"))
        return None

    def broken_chord(self) -> Witness | None:
        """Three points with the middle one too high. Only a kink, jump or gap can hide them."""
        if not self.gaps and not any(symbolic.open_conditions(self.expr, self.box)):
            return None

        @functools.cache
        def height(z: Fraction) -> arb:
            self.steps += _POINT_STEPS + symbolic.size(self.expr)
            with contextlib.suppress(Undecided):
                if z in self.domain:
                    if z not in self.marks:  # at a mark alone is a value worth exact work
                        pointwise.smooth_piece(self.expr, self.score, z, self.precision)
                    return pointwise.value(self.expr, self.score, z, self.precision)
            return arb.nan()

        plain = sorted(z for z in self.plain_points if height(z).is_finite())
        with working_precision(self.precision):
            neighbours = zip(plain, plain[1:], plain[2:], strict=False)
            for a, b, c in itertools.chain(self._chords(), neighbours):
                chord = height(a) + (height(c) - height(a)) * ranges.ball((b - a) / (c - a))
                if found := self._witness((a, b, c), chord - height(b)):
                    return found
        return None

    def _chords(self) -> Iterator[tuple[Fraction, ...]]:
        """Evenly spaced points, ever closer round each mark."""
        widths = [h for h in self.distances()[::3] if h <= 1]
        for h, mark, offsets in itertools.product(widths, self.marks, _CHORDS):
            centre = mark if mark.denominator < _EXACT else _round(mark, h)
            yield tuple(centre + n * h for n in offsets)

    def _witness(self, points: tuple[Fraction, ...], value: arb) -> Witness | None:
        if not (pointwise.is_sharp(value) and value < 0):
            return None
        low, high = ((value * (1 + side * _ENCLOSURE)).str(6, radius=False) for side in (1, -1))
        return Witness(self.values, points, (low, high))


def _mark(number: sp.Expr) -> list[Fraction]:
    """A rational at or very near `number`, if that is real."""
    low = fraction(number) if number.is_Rational else ranges.ends(evaluate(number, {}))[0]
    return [Fraction(low)] if is_finite(low) else []


def _round(mark: Fraction, distance: Fraction) -> Fraction:
    """A short number that is much nearer to `mark` than `distance`."""
    return samples.simplest(mark - distance / 10, mark + distance / 10)


def choices(symbol: sp.Symbol, expr: sp.Expr, box: Box) -> list[Fraction]:
    """Values for a label or parameter: one that a textbook might take, then ends and extremes."""
    if (domain := box[symbol]).values:
        return list(sampling.values_in(domain))
    marks = [mark for zero in roots.part_zeros(expr, symbol, box) for mark in _mark(zero)]
    plain, ends = sampling.values_in(domain), [x for x in (domain.low, domain.high) if is_finite(x)]
    centres = (*ends, *domain.holes, *marks, 0)
    near = [m + side / x for m in centres for x in _EXTREMES for side in (1, -1)]
    far = [side * x for x in _EXTREMES for side in (1, -1)]
    first = [0, 1] if symbol == box.label else [2, 1]
    found = (*first, *ends, *plain[:_PLAINEST], *marks, *near, *far, *plain[_PLAINEST:])
    return [Fraction(x) for x in dict.fromkeys(found) if x in domain]


def settings(expr: sp.Expr, box: Box) -> Iterator[Values]:
    """Values for all symbols but z, the plainest first."""
    symbols = [s for s in box if s != box.score]
    options = [choices(s, expr, box) for s in symbols]

    def with_total(total: int, i: int) -> Iterator[Values]:
        if i == len(symbols):
            yield from [{}] if total == 0 else []
        elif total <= sum(len(c) - 1 for c in options[i:]):
            for n, value in enumerate(options[i][: total + 1]):
                yield from ({symbols[i]: value} | rest for rest in with_total(total - n, i + 1))

    plain = (v for total in range(sum(map(len, options)) + 1) for v in with_total(total, 0))
    return _inside(plain, box)


def _others(box: Box) -> Box:
    return Box({s: d for s, d in box.items() if s != box.score}, relations=box.relations)


def _inside(points: Iterable[Values], box: Box) -> Iterator[Values]:
    """Each setting once, moved inside where it breaks an assumption."""
    seen = set()
    for point in points:
        moved = point if box.holds(point) else sampling.moved_inside(_others(box), point)
        if moved is not None and (key := tuple(moved.items())) not in seen:
            seen.add(key)
            yield moved


def curves(expr: sp.Expr, box: Box, values: Iterable[Values]) -> Iterator[Curve]:
    for setting in values:
        with contextlib.suppress(Undecided):
            yield Curve(expr, setting, box)


def _look(
    look: Callable[[Curve], Witness | None], expr: sp.Expr, box: Box, values: Iterable[Values]
) -> Iterator[Witness]:
    steps = 0
    for curve in curves(expr, box, values):
        with contextlib.suppress(Undecided):
            yield from filter(None, [look(curve)])
        steps += curve.steps + _ALGEBRA_STEPS * symbolic.size(curve.expr)
        if steps > STEPS // _LOOKS:
            break


def glance(expr: sp.Expr, box: Box) -> Iterator[Witness]:
    """A quick look at plain values."""
    plain = itertools.islice(settings(expr, box), _GLANCED)
    return _look(lambda curve: curve.bent(curve.plain_points), expr, box, plain)


def early_chord(expr: sp.Expr, box: Box) -> Iterator[Witness]:
    """A look round the kinks and poles, at plain values."""
    return _look(Curve.broken_chord, expr, box, itertools.islice(settings(expr, box), _EARLY))


def hunt(expr: sp.Expr, box: Box, obstacle: Obstacle | None) -> Iterator[Witness]:
    """A long look, first at the labels and parameters for which a proof broke down."""
    hints = _violations(obstacle.expr, obstacle.signs, obstacle.box) if obstacle else ()
    plain = list(itertools.islice(settings(expr, box), _HUNTED))
    hinted = [{s: hint.get(s, x) for s, x in plain[0].items()} for hint in hints]
    values = list(_inside([*hinted, *plain, *sampling.points_in(_others(box))], box))
    yield from _look(Curve.broken_chord, expr, box, values[:_EARLY])
    yield from _look(lambda curve: curve.bent(curve.plain_points), expr, box, values)
    yield from _look(lambda curve: curve.bent(curve.hard_points()), expr, box, values)
    yield from _look(Curve.broken_chord, expr, box, values[_EARLY:])


def straight(expr: sp.Expr, box: Box) -> Iterator[Witness]:
    """Evidence that a formula is not strictly convex."""
    return _look(Curve.flat, expr, box, itertools.islice(settings(expr, box), _STRAIGHT))


def _violations(expr: sp.Expr, allowed: Signs, box: Box) -> Iterator[Values]:
    """Points of `box` at which `expr` has a sign that is not allowed, by trial and then descent."""
    options = {s: choices(s, expr, box) for s in box}

    def score(point: Values) -> arb:
        value = evaluate(expr, point, samples.PRECISION)
        return (value if 1 in allowed else -abs(value)) if value.is_finite() else arb.pos_inf()

    for point in sorted(sampling.points_in(box), key=lambda p: score(p).mid())[:_DESCENTS]:
        for s in [*box, *box]:
            if not score(point) < 0:
                moves = filter(box.holds, (point | {s: x} for x in options[s]))
                point = min(moves, key=lambda p: score(p).mid(), default=point)
        yield point
