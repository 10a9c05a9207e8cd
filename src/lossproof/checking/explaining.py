"""Names the slip in a wrong claim. Points pick out a usual one, and a proof confirms it."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import sympy as sp

from lossproof.algebra import normal, ranges
from lossproof.algebra.box import Undecided
from lossproof.algebra.cells import Cell
from lossproof.calculus.identities import equal_on
from lossproof.calculus.layout import length
from lossproof.calculus.tidy import Tidier
from lossproof.calculus.witness import PRECISION, Point, Points, close
from lossproof.checking import slips
from lossproof.checking.answers import Answers, by_pieces, show
from lossproof.checking.findings import Diagnosis, Example, Slip
from lossproof.checking.judging import Judgement, Place
from lossproof.checking.slips import Guess
from lossproof.formula.pieces import KINKS, leaves, split, substitute

_POINTS_A_CELL = 2
_SHORT = 12  # the length of a term or a factor that a reader takes in at once, such as p(1 - p)
_PARTLY = Slip.BRANCH, "It is right in one part of the domain and wrong in another."
_CLAMPED = Slip.CLIPPING, "It is right without its max or min, which cuts it short."
_UNDEFINED = (
    Slip.UNDEFINED,
    "It has no value where the truth has one. Look for a division by 0, or the logarithm or root "
    "of a negative number.",
)


class Explanation:
    def __init__(self, judgement: Judgement, answers: Answers) -> None:
        self.judgement, self.answers = judgement, answers
        self.claim, self.formula, self.entry = judgement.claim, judgement.formula, judgement.entry
        rights = slips.rights(self.formula).items()
        self._names = self.claim.meanings | {x: by_pieces(self.formula.expr, e) for x, e in rights}
        self._right = slips.right(self.entry)
        self._points = functools.cache(self._find_points)

    def diagnoses(self, example: Example) -> list[Diagnosis]:
        """What explains the whole claim, or else what explains it where it is wrong."""
        judged = self.judgement.cells
        with_value = (
            c for c in self.judgement.doubtful if (v := judged[c]) and v.yours is not None
        )
        wrong, right = self._wide(with_value), self._wide(self.judgement.equal)
        undefined = [_UNDEFINED] * math.isnan(example.returned)
        if not wrong:
            return undefined or [slips.AT_POINTS] * (not self._wide(self.judgement.doubtful))
        return self._where_it_has_a_value(wrong, right) + undefined

    def _where_it_has_a_value(self, wrong: list[Cell], right: list[Cell]) -> list[Diagnosis]:
        if right and (clamp := self._clamp(wrong + right)):
            return [clamp]
        found = self._first(wrong + right)
        for x in self.formula.domains if not found or found[0] is not Slip.LABELS else ():
            value, *others = {cell.place[x] for cell in wrong}
            if value.is_number and not others and any(cell.place[x] != value for cell in right):
                found = found or self._first(wrong, {x: value})
                return [*filter(None, [found]), slips.only_for(x, show(value))]
        if found:
            return [found]
        pieces = [Guess(slips.OTHER_PIECE, p) for p in slips.other_pieces(self.formula, self.entry)]
        if pieces and all(any(self._fitting([cell], pieces)) for cell in wrong):
            return [slips.OTHER_PIECE]
        if not right:
            return self._by_label(wrong)
        found = self._first(wrong)
        return [_PARTLY, slips.after("Where it is wrong,", found)] if found else [_PARTLY]

    def _clamp(self, cells: list[Cell]) -> Diagnosis | None:
        """It would be right without the bounds that its max and min put on something."""
        free = self.claim.expr
        while bounds := [x for x in free.atoms(sp.Max, sp.Min) if any(a.is_number for a in x.args)]:
            unbounded = {x: x.func(*(a for a in x.args if not a.is_number)) for x in bounds}
            free = substitute(free, unbounded)
        is_clamped = free != self.claim.expr and self._equal(free, self._right, cells)
        return _CLAMPED if is_clamped else None

    def _wide(self, cells: Iterable[Cell]) -> list[Cell]:
        """Those in which each score still ranges over an interval."""
        return [cell for cell in cells if cell.box.keys() >= {*self.formula.scores}]

    def _by_label(self, wrong: list[Cell]) -> list[Diagnosis]:
        y, found = self.formula.label, []
        for label in self.formula.label_values:
            mine = [cell for cell in wrong if cell.place[y] == label]
            if not mine or not (first := self._first(mine, {y: label})):
                return []
            found.append(slips.after(f"For {y} = {label}:", first))
        return found

    def _first(self, cells: list[Cell], fixed: Place | None = None) -> Diagnosis | None:
        return next(self._slips(cells, fixed or {}), None)

    def _slips(self, cells: list[Cell], fixed: Place) -> Iterator[Diagnosis]:
        formula, entry, claim = self.formula, self.entry, self.claim
        yield from self._fitting(cells, self._multiples(cells[0]))
        yield from self._fitting(cells, slips.in_the_calculus(formula, entry))
        for diagnosis, arguments, _ in slips.miscalls(formula, entry) if not fixed else ():
            with contextlib.suppress(TypeError):  # SymPy's word for comparing what is not real
                if self._equal(substitute(claim.expr, arguments), self._right, cells):
                    yield diagnosis
        yield from self._fitting(cells, slips.scalings(formula, entry))
        named = (substitute(form, fixed) for form in self.answers.pieces(entry))
        yield from self._fitting(cells, slips.mutants(named))
        own = [leaf for _, leaf in leaves(split(claim.written))]
        for piece in (substitute(form, fixed) for form in dict.fromkeys([claim.written, *own])):
            if self._equal(piece, claim.expr, cells):
                mended = slips.repairs(piece)
                yield from (d for d, form in mended if self._equal(form, self._right, cells))
        yield from self._fitting(cells, self._remainders(cells[0], fixed))
        opened = (substitute(form, fixed) for form in self.answers.forms(entry))
        yield from self._fitting(cells, slips.mutants(opened))

    def _multiples(self, cell: Cell) -> Iterator[Guess]:
        yield Guess(slips.minus(self.formula, self.entry), -self._right)
        if (ratio := self._number(cell, sp.Mul)) not in (None, 0):
            yield Guess(slips.multiple(show(ratio)), ratio * self._right)

    def _number(self, cell: Cell, join: type[sp.Expr]) -> sp.Expr | None:
        """The claim over the truth, or less the truth, if that is one number on `cell`."""
        values = self.judgement.cells[cell]
        if values and values.yours is not None and values.right is not None:
            rest = values.yours / values.right if join is sp.Mul else values.yours - values.right
            with contextlib.suppress(Undecided):
                if (number := normal.factor(normal.unfold(rest), cell.box)).is_number:
                    return number
        return None

    def _remainders(self, cell: Cell, fixed: Place) -> Iterator[Guess]:
        """What would mend the claim, where that is short."""
        if (number := self._number(cell, sp.Add)) is not None:
            yield Guess((Slip.TERM, f"It lacks the term {show(-number)}."), self._right + number)
        if (yours := substitute(self.claim.written, fixed)).has(*KINKS):
            return
        tidy = Tidier(Points(self.judgement.box, self.claim.meanings))
        found = []
        for right in (substitute(piece, fixed) for piece in self.answers.pieces(self.entry)):
            term = tidy(right - yours)
            found.append((term, Slip.TERM, "term", self._right - term))
            if yours != 0 and (factor := tidy(right / yours)) != 0:
                found.append((factor, Slip.INNER, "factor", self._right / factor))
        for part, slip, kind, result in sorted(found, key=lambda row: length(row[0])):
            if length(part) <= _SHORT:
                yield Guess((slip, f"It lacks the {kind} {show(part)}."), result)

    def _fitting(self, cells: Sequence[Cell], guesses: Iterable[Guess]) -> Iterator[Diagnosis]:
        return (found for found, guess in guesses if self._equal(self.claim.expr, guess, cells))

    def _equal(self, a: sp.Expr, b: sp.Expr, cells: Sequence[Cell]) -> bool:
        points = (point for cell in cells for point in self._points(cell))
        seen, again = itertools.tee(close(point(a), point(b)) for point in points)
        return False not in seen and True in again and equal_on(a, b, cells, self._names)

    def _find_points(self, cell: Cell) -> list[Point]:
        places = list(self.judgement.places(cell))[-_POINTS_A_CELL:]  # the generic ones
        balls = ({x: ranges.evaluate(v, {}, PRECISION) for x, v in p.items()} for p in places)
        return [Point(values, self._names) for values in balls]
