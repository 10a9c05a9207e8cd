"""Values from domains, the same on every machine. They steer, test and refute, but never prove."""

import functools
import itertools
import math
import random
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction

import sympy as sp

from lossproof.algebra.box import Box, is_finite
from lossproof.errors import LossproofError
from lossproof.formula import relations as ties
from lossproof.formula.domain import Bound, Domain

Values = dict[sp.Symbol, Fraction]

_POINTS_IN_A_BOX = 60
_SIMPLE_FIRST = 1.5  # the power of a uniform share that picks a value, so early ones come oftener
_FALLBACKS = 4  # values tried for a symbol, before the one before it is changed
_SIZES = "1 2 1/2 3 4 3/2 1/4 3/4 5/2 6 8 1/8 5 12 16 1/64 32 64 1/1024 256 1/1048576 4096"
_STEPS = [Fraction(size) for size in _SIZES.split()]
_SHARES = [Fraction(n, 16) for n in (8, 4, 12, 2, 14, 6, 10, 1, 15)]
_LABELS = (0.0, 1.0, 3.0, 0.3, -2.0, 25.0)
_PARAMETERS = (2.0, 1.0, 0.3, 0.75, 5.0, -1.5)
_GRAIN = 2**20  # generic values are multiples of one over this, so no coincidence is likely
_ORDINARY = 16  # generic points of ordinary size, before they start to spread


@functools.lru_cache(maxsize=1024)
def values_in(domain: Domain) -> tuple[Fraction, ...]:
    """Points spread over `domain`, the simplest first."""
    if domain.values:
        return domain.values[::-1]
    low, high = domain.low, domain.high
    found: list[Bound] = [0, *(sign * step for step in _STEPS for sign in (1, -1))]
    found[3:3] = [low, high]
    if is_finite(low) and is_finite(high):
        near = [step for step in _STEPS if step < min(_SHARES)]
        found += [low + (high - low) * t for t in (*_SHARES, *near, *(1 - t for t in near))]
    else:
        found += [end + s * step for end, s in ((low, 1), (high, -1)) for step in _STEPS]
    found += [hole + side * step for step in _STEPS for hole in domain.holes for side in (1, -1)]
    if domain.is_whole:
        found = [math.ceil(x) for x in found if is_finite(x)]
    return tuple(dict.fromkeys(Fraction(x) for x in found if is_finite(x) and x in domain))


def moved_inside(box: Box, point: Mapping[sp.Symbol, Fraction]) -> Values | None:
    """`point`, with a simple value in place of each that the values before it leave no room for."""
    return box.point(lambda s, room: _starting_with(point[s], room))


def _starting_with(first: Fraction, domain: Domain) -> Iterator[Fraction]:
    yield from [first] * (first in domain)
    yield from values_in(domain)[:_FALLBACKS]


def points_in(box: Box) -> Iterator[Values]:
    """Mostly simple points."""
    choices = {s: values_in(domain) for s, domain in box.items()}
    if len(box) < 2:
        yield from ({s: x} for s in box for x in choices[s]) if box else [{}]
        return
    generator = random.Random(0)

    def offer(s: sp.Symbol, room: Domain) -> list[Fraction]:
        xs = choices[s] if room is box[s] else values_in(room)
        return [xs[int(len(xs) * generator.random() ** _SIMPLE_FIRST)]]

    yield from filter(None, (box.point(offer) for _ in range(_POINTS_IN_A_BOX)))


def generic_point(box: Box, index: int) -> Values:
    """Early points are of ordinary size. Later ones spread, to find where a formula is real."""
    roles = {box.score: "z", box.label: "y"}  # so that their names change nothing

    def offer(s: sp.Symbol, room: Domain) -> Iterator[Fraction]:
        value = _generic(room, roles.get(s, s.name), index, s == box.score)
        return _starting_with(Fraction(math.floor(value)) if room.is_whole else value, room)

    # Only an empty case of a proof has no point, and there any point will do.
    return box.point(offer) or {s: next(offer(s, domain)) for s, domain in box.items()}


def _generic(domain: Domain, seed: str, index: int, alternates: bool) -> Fraction:
    if count := len(domain.values):
        turn = random.Random(f"{seed} {index // count}").randrange(count)
        return domain.values[(index + turn) % count]
    draw = random.Random(f"{seed} {index}")
    share, spread = Fraction(draw.randrange(1, _GRAIN), _GRAIN), max(0, 2 * index // _ORDINARY - 1)
    size = (share * 3 + Fraction(1, 8)) * Fraction(4) ** draw.randint(-spread, spread)
    if is_finite(domain.low) and is_finite(domain.high):
        return Fraction(domain.low + share * (domain.high - domain.low))
    if is_finite(domain.low) or is_finite(domain.high):
        return Fraction(domain.low + size if is_finite(domain.low) else domain.high - size)
    return size * ((-1) ** index if alternates else draw.choice((-1, 1)))


def typical(symbol: sp.Symbol, box: Box) -> tuple[float, ...]:
    """A few floats that a person might take for a label or a parameter, with any closed ends.

    Each of them, and any number between, meets the relations with any typical values of the rest.
    """
    return _compatible(box)[symbol] if box.is_tied(symbol) else _usual(box[symbol], symbol, box)


@functools.lru_cache(maxsize=64)
def _compatible(box: Box) -> dict[sp.Symbol, tuple[float, ...]]:
    """From one point, each tied symbol in turn spreads as far as the others' values allow."""

    def offer(s: sp.Symbol, room: Domain) -> Iterable[float]:
        usual = _usual(room, s, box)
        return sorted(usual, key=lambda x: x in (0, room.low, room.high))

    # The label comes last, so that it finds room, and then spreads first.
    order = [s for s in sorted(box, key=lambda s: s == box.label) if box.is_tied(s)]
    start = Box({s: box[s] for s in order}, relations=box.relations).point(offer)
    if start is None:
        raise LossproofError(f"No typical values were found that meet all of {box}.")
    sides = (side for tie in box.relations for side in ties.sides(tie))
    relations = tuple(side for side in sides if ties.holds(side, start))
    chosen = {s: [start[s]] for s in order}
    for s in sorted(order, key=lambda s: s != box.label):
        room = ties.room(s, box, box.relations, start) or box[s]
        for x in (*_usual(box[s], s, box), *_usual(room, s, box)):
            ends = {t.name: {x} if t == s else {min(v), max(v)} for t, v in chosen.items()}
            corners = (dict(zip(ends, c, strict=True)) for c in itertools.product(*ends.values()))
            if all(ties.admit(relations, corner) for corner in corners):
                chosen[s].append(x)
    return {s: tuple(dict.fromkeys(values)) for s, values in chosen.items()}


def _usual(domain: Domain, symbol: sp.Symbol, box: Box) -> tuple[float, ...]:
    if domain.values:
        return tuple(map(float, domain.values))
    low, high = domain.float_limits()
    usual = [*filter(domain.holds, _LABELS if symbol == box.label else _PARAMETERS)]
    inside = (float(x) for x in values_in(domain) if domain.low < x < domain.high)
    values = list(dict.fromkeys(itertools.chain(usual, inside)))[: max(3, len(usual))]
    values += [low] * domain.low_closed + [high] * domain.high_closed
    return tuple(dict.fromkeys(min(max(x, low), high) for x in values))


def plain(symbol: sp.Symbol, box: Box) -> list[float]:
    """The typical values to show in a picture: none that makes a term vanish, or lies on an end."""
    domain = box[symbol]
    values = typical(symbol, box)
    return [x for x in values if domain.values or (x and domain.low < x < domain.high)] or [*values]


def settings(box: Box, count: int) -> list[dict[str, float]]:
    """About `count` choices of all but the score. Each typical value of each symbol is in one."""
    values = {s.name: typical(s, box) for s in box if s != box.score}
    if math.prod(map(len, values.values())) <= count:
        chosen = list(itertools.product(*values.values()))
    else:
        shuffle, longest = random.Random(0).sample, max(map(len, values.values()))
        rounds = range(max(count, longest))
        columns = [[*v, *(x for _ in rounds for x in shuffle(v, len(v)))] for v in values.values()]
        chosen = list(dict.fromkeys(tuple(column[i] for column in columns) for i in rounds))
    return [dict(zip(values, choice, strict=True)) for choice in chosen]
