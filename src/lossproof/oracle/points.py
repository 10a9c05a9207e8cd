"""Points that probe a formula: every binade, the overflow thresholds, joins and roots."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import sympy as sp
from flint import arb
from sympy.core.relational import Relational

from lossproof.errors import FormulaError
from lossproof.formula import relations
from lossproof.formula.assumptions import Assumed
from lossproof.formula.pieces import KINKS
from lossproof.formula.reading import Formula
from lossproof.guard import working_precision
from lossproof.oracle.balls import Tape
from lossproof.oracle.dice import Array, Dice, Mask

Point = dict[str, float]
Columns = dict[str, Array]
Line = tuple[sp.Expr, sp.Expr]  # a root, and the slope there

_MOST_BATCHES = 200  # rounding spoils a few points that lie on an edge, or all of them
_ORDERS = 6  # batches, each with its own order of the symbols, where the order matters
_PROPOSALS = 12  # for one value, before the middle of its room is taken
_TAME = 0.45  # the share of the points whose labels and parameters are all of ordinary size
_BY_AN_END, _BY_AN_EDGE = 0.15, 0.3  # shares of the draws: formulas cancel by holes and relations
_HUGGING = 0.4  # of the points by an edge, the share whose distance is a fraction of its size
_AT_THE_LIMIT = 0.3  # of the proposals beyond a narrowed range, the share that goes to its limit
_ORDINARY = 0.4  # the share of plain values for a score that others follow: not all may be wild
_LINE_PRECISION = 128  # bits
_CHARACTERS_A_BINADE = 4  # in how plain a number looks
_UNLIMITED = (-math.inf, math.inf, 0.0)


def draw(formula: Formula, count: int, seed: int) -> list[Point]:
    """`count` points of the formula's domain and ranges, the same on every machine."""
    sampler, found = _Sampler(formula, np.random.default_rng(seed)), list[Point]()
    size = -(-count // _ORDERS) if formula.relations or formula.scores[1:] else count
    for batch in range(_MOST_BATCHES):
        with np.errstate(all="ignore"):
            found += admitted(formula, sampler.columns(size, sampler.order(batch)))
        if len(found) >= count:  # mixed, so that any part of them is a fair sample
            return [found[i] for i in np.argsort(sampler.rng.random(len(found)))[:count]]
    said = ", ".join(formula.assumed.described())
    raise FormulaError(f"No {formula.format.name} values were found that meet all of {said}.")


@np.errstate(all="ignore")
def scattered(formula: Formula, points: list[Point], count: int, seed: int) -> list[Point]:
    """Up to `count` points around these, each with some of its values scaled."""
    dice = Dice(np.random.default_rng(seed), count, formula.format)
    rows, found = dice.place(len(points)), columns_of(points)
    for s, domain in formula.domains.items():
        x, factor = found[s.name][rows], dice.one_of(1, 1, dice.binade(-4, 4), dice.beside(1.0))
        moved = x if domain.values else np.rint(x * factor) if domain.is_whole else x * factor
        found[s.name] = moved.astype(formula.format.name).astype(float)
    return admitted(formula, found)


def columns_of(points: Sequence[Point]) -> Columns:
    return {name: np.array([point[name] for point in points]) for name in points[0]}


def points_of(columns: Columns, rows: Mask) -> list[Point]:
    values = zip(*(x[rows].tolist() for x in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]


def oddness(point: Point) -> float:
    """How far it is from what a person would pick as an example."""
    return sum(abs(math.frexp(x)[1]) + len(repr(x)) / _CHARACTERS_A_BINADE for x in point.values())


def admitted(formula: Formula, columns: Columns) -> list[Point]:
    """The points that generated code accepts, and that meet each relation exactly."""
    rounded = [tie for tie in formula.relations if not all(side.is_Symbol for side in tie.args)]
    points = points_of(columns, is_accepted(formula, columns))
    return [p for p in points if relations.admit(tuple(rounded), p)] if rounded else points


def is_accepted(formula: Formula, columns: Columns) -> Mask:
    return is_assumed(formula.assumed, columns) & is_within(formula.ranges, columns)


@np.errstate(all="ignore")
def is_assumed(assumed: Assumed, columns: Columns) -> Mask:
    inside = [domain.holds(columns[s.name]) for s, domain in assumed.domains.items()]
    related = (np.asarray(relations.passes(tie, columns)) for tie in assumed.relations)
    return np.all([*inside, *related], axis=0)


def is_within(ranges: Mapping[str, tuple[float, float, float]], columns: Columns) -> Mask:
    return np.all([_fits(x, *ranges.get(name, _UNLIMITED)) for name, x in columns.items()], axis=0)


def _fits(x: Array, low: float, high: float, least: float) -> Mask:
    return (low <= x) & (x <= high) & ((x == 0) | (abs(x) >= least))


class _Sampler:
    def __init__(self, formula: Formula, rng: np.random.Generator) -> None:
        self.formula, self.rng, self.format = formula, rng, formula.format
        gaps = (x for x in formula.gaps if x.free_symbols <= formula.domains.keys())
        self.parts = sp.Tuple(formula.expr, *gaps)
        self.numbers = sorted({abs(float(n)) for n in self.parts.atoms(sp.Rational) if n} | {1.0})
        exponents = [power.exp.free_symbols for power in self.parts.atoms(sp.exp)]
        self.logarithms = [z.name for z in formula.scores if {z} in exponents]  # as of a scale
        self.counted = {s.name for s, domain in formula.domains.items() if domain.values}
        odd = (domain.holes or domain.is_whole for domain in formula.domains.values())
        self.has_edges = bool(formula.relations) or any(odd)

    def order(self, batch: int) -> list[sp.Symbol]:
        """A symbol is placed by those before it. Most often the first score comes last."""
        scores = list(reversed(self.formula.scores))
        others = [s for s in self.formula.domains if s not in scores]
        if self.formula.relations:  # so that each is by turns the one that meets the edge
            others.sort(key=lambda _: self.rng.random())
        turn = (1 + batch // 3) % len(scores) if batch % 3 == 2 else 0
        return [*others, *scores[turn:], *scores[:turn]]

    def columns(self, count: int, order: list[sp.Symbol]) -> Columns:
        tame, found = self.rng.random(count) < _TAME, Columns()
        for s in order:
            propose = functools.partial(self.score, s) if s in self.formula.scores else self.other
            found[s.name] = self.inside(s, found, tame, propose)
        return {s.name: found[s.name] for s in self.formula.domains}

    def inside(
        self,
        s: sp.Symbol,
        earlier: Columns,
        tame: Mask,
        propose: Callable[[Dice, Columns, Mask], Array],
    ) -> Array:
        """A proposal, or that distance from an end or a hole, once one falls inside the room."""
        domain, format = self.formula.domains[s], self.format
        if domain.values:
            values = map(float, domain.values)
            return self.rounded(Dice(self.rng, len(tame), format).one_of(*values))
        low, high, holes = self.room(s, earlier, len(tame))
        limits = self.formula.ranges.get(s.name, _UNLIMITED)
        found = np.clip(low / 2 + high / 2, *limits[:2])
        rows = np.arange(len(tame))
        for _ in range(_PROPOSALS):
            dice = Dice(self.rng, len(rows), format)
            x = propose(dice, {name: x[rows] for name, x in earlier.items()}, tame[rows])
            x = self.by_an_end(dice, x, low[rows], high[rows], [hole[rows] for hole in holes])
            if s.name in self.formula.ranges:
                x = _by_a_limit(dice, x, *limits)
            x = self.rounded(np.rint(x) if domain.is_whole else x)
            fits = (low[rows] <= x) & (x <= high[rows]) & domain.holds(x) & _fits(x, *limits)
            found[rows[fits]] = x[fits]
            if not len(rows := rows[~fits]):
                break
        return self.rounded(np.rint(found) if domain.is_whole else found)

    def room(self, s: sp.Symbol, earlier: Columns, count: int) -> tuple[Array, Array, list[Array]]:
        """The least and the greatest value that the earlier symbols leave, and the holes."""
        domains, ties = self.formula.domains, self.formula.relations
        low, high = (np.full(count, end) for end in domains[s].float_limits(self.format))
        holes = [np.full(count, float(hole)) for hole in domains[s].holes]
        known = [x for x in domains if x == s or x.name in earlier]
        implied = relations.projected(domains, ties, known) if ties else None
        for tie in (tie for tie in implied[1] if tie.has(s)) if implied else ():
            terms = {name: c for c, name in relations.summands(relations.gap(tie))}
            slope = terms.pop(s.name)
            edge = -sum(c * (earlier[name] if name else 1) for name, c in terms.items()) / slope
            if tie.rel_op == "!=":
                holes.append(np.asarray(edge))
                continue
            edge = self.next_to(edge, slope) if tie.rel_op == "<" else edge
            low, high = (np.fmax(low, edge), high) if slope > 0 else (low, np.fmin(high, edge))
        return low, high, holes

    def rounded(self, x: Array) -> Array:
        return x.astype(self.format.name).astype(float)

    def next_to(self, x: Array | float, side: float) -> Array:
        narrow = np.asarray(x).astype(self.format.name)
        return np.nextafter(narrow, narrow.dtype.type(side * math.inf)).astype(float)

    def by_an_end(self, dice: Dice, x: Array, low: Array, high: Array, holes: list[Array]) -> Array:
        ends = [(low, 1), (high, -1), *((self.next_to(h, k), k) for h in holes for k in (1, -1))]
        if not (ends := [each for each in ends if (abs(each[0]) < self.format.largest).any()]):
            return x
        chosen = dice.place(len(ends))
        end, side = (np.choose(chosen, options) for options in zip(*ends, strict=True))
        moved = dice.chance(_BY_AN_EDGE if self.has_edges else _BY_AN_END) | (x < low) | (x > high)
        hugs = dice.chance(_HUGGING * self.has_edges) & (end != 0)
        distance = np.where(hugs, end * dice.binade(-self.format.digits - 7, 0), x)
        return np.where(moved, end + side * abs(distance), x)

    def other(self, dice: Dice, earlier: Columns, tame: Mask) -> Array:
        """A label or a parameter."""
        plain = dice.mixed((0.85, dice.binade(-4, 4)), otherwise=dice.binade(-12, 12))
        near = dice.beside(dice.one_of(*self.numbers, *earlier.values()))
        wild = dice.mixed((0.22, dice.binade(-4, 4)), (0.11, near), otherwise=dice.extreme())
        written = dice.one_of(0.0, 2.0, *self.numbers)
        return dice.signed(dice.mixed((0.1, written), otherwise=np.where(tame, plain, wild)))

    def score(self, z: sp.Symbol, dice: Dice, earlier: Columns, tame: Mask) -> Array:
        """An offset from a place where something happens, in a unit that the formula might use."""
        known = [
            _each(math.exp, np.clip(x, -700, 700)) if name in self.logarithms else abs(x)
            for name, x in earlier.items()
            if name not in self.counted
        ]
        size, second = (
            np.where(x > 0, x, dice.one_of(*self.numbers))
            for x in (dice.one_of(*known) if known else np.zeros(dice.count) for _ in range(2))
        )
        unit = dice.one_of(1.0, 1.0, size, size, 1 / size, np.sqrt(size))
        log = _each(math.log, size) + dice.one_of(0, 0, 1, -1) * _each(math.log, second)
        is_log = dice.chance(0.6)
        anchor = dice.signed(np.where(is_log, log, dice.one_of(0.0, 0.0, size, size, 1 / size)))
        steps = np.where(is_log & dice.chance(0.75), 1.0, unit)
        is_free = dice.chance(0.3 if known else 0.75)
        found = [line for line in lines(self.parts, z) if earlier.keys() >= _names(line)]
        chosen = dice.place(2 * len(found))
        for place, line in enumerate(found):
            rows = (chosen == place) & ~is_free
            anchor[rows], slope = _at(line, earlier, rows)
            steps[rows] = np.where(dice.chance(0.5)[rows], unit[rows], 1 / slope)
        offset = dice.offset()
        placed = dice.mixed((0.25, dice.beside(anchor)), otherwise=anchor + offset * steps)
        x = np.where(is_free, offset, placed)
        if len(earlier) + 1 == len(self.formula.domains):
            return x
        return np.where(tame | dice.chance(_ORDINARY), dice.signed(dice.binade(-3, 3)), x)


def _by_a_limit(dice: Dice, x: Array, low: float, high: float, least: float) -> Array:
    """Some of what lies beyond a narrowed range is moved to its limit, or just inside."""
    share = dice.mixed((0.2, 1.0), otherwise=dice.just_below(1.0))
    limit = np.where(abs(x) < least, np.copysign(least, x) / share, np.clip(x, low, high) * share)
    return np.where(~_fits(x, low, high, least) & dice.chance(_AT_THE_LIMIT), limit, x)


def _each(function: Callable[[float], float], x: Array) -> Array:
    """NumPy's own functions differ in the last bit from one processor to another."""
    return np.fromiter(map(function, x.tolist()), float, len(x))


def _names(line: Line) -> set[str]:
    return {s.name for part in line for s in part.free_symbols}


def _at(line: Line, columns: Columns, rows: Mask) -> Array:
    """The root and the slope, in these rows."""
    tape, inputs = Tape(), {name: columns[name][rows].tolist() for name in _names(line)}
    points = [{name: arb(x[i]) for name, x in inputs.items()} for i in range(rows.sum())]
    with working_precision(_LINE_PRECISION):
        found = tape.table(list(map(tape.record, line)))(points)
    return np.reshape([(float(root), float(slope)) for root, slope in found], (-1, 2)).T


@functools.lru_cache(maxsize=64)
def lines(expr: sp.Basic, z: sp.Symbol) -> list[Line]:
    """Each part that is linear in z, with either sign for each abs."""
    found = {line for part in {*sp.preorder_traversal(expr)} for line in _lines_of(part, z)}
    return sorted((x for x in found if not sp.Tuple(*x).has(*KINKS)), key=sp.default_sort_key)


def _lines_of(part: sp.Basic, z: sp.Symbol) -> Iterator[Line]:
    if isinstance(part, Relational):
        gaps = [part.lhs - part.rhs]
    elif isinstance(part, sp.Max | sp.Min):
        gaps = [a - b for a, b in zip(part.args, part.args[1:], strict=False)]
    else:
        gaps = [part, *_exponents(part)] if part.is_Add or part.is_Mul else []
    for gap in (gap for gap in gaps if gap.has(z)):
        for line in {gap.replace(sp.Abs, lambda x, side=side: side * x) for side in (1, -1)}:
            if line.is_polynomial(z) and not (slope := line.diff(z)).has(z) and slope != 0:
                yield -line.xreplace({z: sp.S.Zero}) / slope, slope


def _exponents(part: sp.Basic) -> Iterator[sp.Expr]:
    """What is 0 where the exponentials of a product cancel, or those of two terms are equal."""

    def of(term: sp.Expr) -> list[sp.Expr]:
        powers = (factor.as_base_exp() for factor in sp.Mul.make_args(term))
        return [exponent * sp.log(base) for base, exponent in powers if not exponent.is_number]

    if part.is_Mul and len(found := of(part)) > 1:
        yield sp.Add(*found)
    for first, second in itertools.pairwise(
        filter(None, map(of, part.args)) if part.is_Add else ()
    ):
        yield sp.Add(*first) - sp.Add(*second)
