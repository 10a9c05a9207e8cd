"""A smooth piece at many points. Each is evaluated at ever more bits, until its balls are tight."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import sympy as sp
from flint import arb

from lossproof.formula.signature import Index, Signature
from lossproof.guard import working_precision
from lossproof.oracle.balls import NAN, Row, Tape
from lossproof.oracle.rearrange import rearrange, without_huge_exponentials

Balls = Mapping[str, arb]
Table = Callable[[Sequence[Balls]], list[Row]]

_PRECISIONS = (128, 1280, 2560, 5120, 16384)
_RESOLVED, _TIGHT = 62, 7  # bits: of a result, and of a sensitivity, which needs only a percent
_NEGLIGIBLE = arb(2) ** -1090
_OVERFLOW = arb(2) ** 1024
_ZERO = arb(0)


class Spelling:
    """One spelling of a smooth piece, with its derivatives."""

    def __init__(self, expr: sp.Expr, piece: "Smooth") -> None:
        self.tape, self.piece = Tape(), piece
        self._root = self.tape.record(expr)
        self.lines = list(map(self._line, piece.derivatives))
        self.values = self.tape.table(self.lines)

    def _line(self, variables: Iterable[sp.Symbol]) -> int:
        """Always in one order, so that equal mixed derivatives are one line."""
        ordered = sorted(variables, key=self.piece.continuous.index)
        return functools.reduce(self.tape.slope, ordered, self._root)

    @functools.cached_property
    def _partials(self) -> tuple[Table, list[tuple[list[str], slice]]]:
        """Each result's slopes that are not 0, with their variables and their place in a row."""
        lines, layout = [self.tape.zero], []
        for variables in self.piece.derivatives:
            slopes = {x.name: self._line((*variables, x)) for x in self.piece.continuous}
            names = [name for name, line in slopes.items() if line != self.tape.zero]
            layout.append((names, slice(len(lines), len(lines) + len(names))))
            lines += map(slopes.__getitem__, names)
        return self.tape.table(lines), layout

    def scales(
        self, points: Sequence[Balls], sizes: Sequence[Balls], values: Sequence[Row], bits: int
    ) -> list[list[arb]]:
        """Lower bounds of |f| + sum of |x df/dx|, tight to a percent wherever Arb resolves them.

        `sizes` stand for some |x|. The values needed `bits`, so fewer will not do for their slopes.
        """
        (table, layout), waiting = self._partials, list(range(len(points)))
        found = [[_ZERO] * len(self.lines) for _ in points]
        for precision in (p for p in _PRECISIONS[:-1] if p >= min(bits, _PRECISIONS[-2])):
            with working_precision(precision):
                rows = table([points[i] for i in waiting])
            loose = set()
            for i, slopes in zip(waiting, rows, strict=True):
                point, scales = {**points[i], **sizes[i]}, found[i]
                for order, (names, place) in enumerate(layout):
                    inputs = [point[name] for name in names]
                    scale, is_tight = _scale(values[i][order], inputs, slopes[place])
                    scales[order] = scale if is_tight else scale.max(scales[order])
                    if not is_tight:
                        loose.add(i)
            if not (waiting := sorted(loose)):
                break
        return found


Way = tuple[Spelling, int]  # with a precision


def _scale(value: arb, inputs: list[arb], slopes: Row) -> tuple[arb, bool]:
    """A lower bound, and whether it is tight enough."""
    total = sum(map(abs, map(operator.mul, inputs, slopes)), abs(value))
    if total.is_finite() and total.rel_accuracy_bits() >= _TIGHT:
        return total.lower(), True
    size = value.abs_lower() if value.is_finite() else _ZERO
    terms = [x * slope for x, slope in zip(inputs, slopes, strict=True) if not x.is_zero()]
    low = sum((term.abs_lower() for term in terms if term.is_finite()), size)
    slack = low / 2**_TIGHT + _NEGLIGIBLE
    return low, not size < _OVERFLOW * 2 or all(term.rad() < slack for term in terms)


class Smooth:
    def __init__(
        self,
        expr: sp.Expr,
        signature: Signature,
        indices: Sequence[Index],
        continuous: list[sp.Symbol],
    ) -> None:
        self.expr, self.continuous = expr, continuous
        self.derivatives = list(map(signature.variables, indices))
        self.main = Spelling(rearrange(expr), self)
        self._alone = functools.cache(lambda order: self.main.tape.table([self.main.lines[order]]))

    @functools.cached_property
    def _spares(self) -> list[Spelling]:
        spellings = dict.fromkeys((without_huge_exponentials(self.expr), self.expr))
        return [Spelling(spelling, self) for spelling in spellings]

    def _retries(self) -> Iterator[Way]:
        *usual, highest = _PRECISIONS
        yield from ((self.main, precision) for precision in usual[1:])
        yield from ((form, precision) for form in self._spares for precision in usual[1::2])
        yield from ((form, highest) for form in (self.main, *self._spares))

    def values(self, points: Sequence[Balls]) -> list[tuple[Row, Way]]:
        """For each point the balls, and the way that resolved the last of them."""
        first = self.main, _PRECISIONS[0]
        with working_precision(_PRECISIONS[0]):
            found = [(row, first) for row in self.main.values(points)]
        waiting = [i for i, (row, _) in enumerate(found) if not all(map(_is_resolved, row))]
        for spelling, precision in self._retries() if waiting else ():
            with working_precision(precision):
                rows = spelling.values([points[i] for i in waiting])
            for i, row in zip(waiting, rows, strict=True):
                pairs = zip(found[i][0], row, strict=True)
                balls = tuple(old if _is_resolved(old) else new for old, new in pairs)
                found[i] = balls, (spelling, precision)
            if not (waiting := [i for i in waiting if not all(map(_is_resolved, found[i][0]))]):
                break
        for i in waiting:
            found[i] = tuple(x if _is_resolved(x) else NAN for x in found[i][0]), found[i][1]
        return found

    def signs(self, order: int, points: Sequence[Balls]) -> list[int | None]:
        return _signs(self._alone(order), points, _PRECISIONS[:2])

    def is_singular(self, point: Balls) -> bool:
        with working_precision(_PRECISIONS[2]):
            return any(base.is_zero() for base in self._bases(point))

    @functools.cached_property
    def _bases(self) -> Callable[[Balls], list[arb]]:
        tape = Tape()
        roots = [p.base for p in self.expr.atoms(sp.Pow) if not p.exp.is_Integer]
        return tape.program([tape.one, *map(tape.record, roots)])


def decide(relation: sp.Rel, points: Sequence[Balls]) -> list[bool]:
    """Two sides that agree to every precision count as equal."""
    gap, outcomes = _comparison(relation)
    return [outcomes[sign or 0] for sign in _signs(gap, points, _PRECISIONS)]


@functools.lru_cache(maxsize=1024)
def _comparison(relation: sp.Rel) -> tuple[Table, dict[int, bool]]:
    tape = Tape()
    outcomes = {sign: bool(relation.func(sign, 0)) for sign in (-1, 0, 1)}
    return tape.table([tape.record(relation.lhs - relation.rhs)]), outcomes


def _signs(table: Table, points: Sequence[Balls], precisions: Sequence[int]) -> list[int | None]:
    with working_precision(precisions[0]):
        rows = table(points)
    signs = [0 if x.is_zero() else 1 if x > _ZERO else -1 if x < _ZERO else None for (x,) in rows]
    if not (precisions[1:] and None in signs):
        return signs
    waiting = [point for point, sign in zip(points, signs, strict=True) if sign is None]
    later = iter(_signs(table, waiting, precisions[1:]))
    return [next(later) if sign is None else sign for sign in signs]


def _is_resolved(ball: arb) -> bool:
    if not ball.is_finite():
        return bool(ball.rad().is_finite() and not ball.is_nan())  # infinity plus a ball
    return bool(
        ball.rel_accuracy_bits() >= _RESOLVED
        or ball.rad() < _NEGLIGIBLE
        or ball.abs_lower() > _OVERFLOW
    )
