"""A loss over classes as one of a single class's score, which is what a claim is about.

A sum over the classes is this class's term and the others'. For a given K each of those has its own
symbols. For every K at once, what most of them add up to is an unknown number.
"""

import functools
from dataclasses import replace
from fractions import Fraction

import sympy as sp

from lossproof.algebra import ranges
from lossproof.algebra.box import NONNEGATIVE, Box, Undecided
from lossproof.algebra.logarithms import expand_logs
from lossproof.backends.tests.probes import Row
from lossproof.calculus.lettering import Namer
from lossproof.calculus.steps import Entry
from lossproof.checking.answers import Answers, value, with_formula
from lossproof.checking.claims import Claim
from lossproof.checking.findings import Finding
from lossproof.checking.subject import Subject
from lossproof.formula import classes, vectors
from lossproof.formula.cases import at_value
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.reading import Formula, put_in
from lossproof.formula.relations import relation
from lossproof.formula.signature import Signature
from lossproof.formula.vectors import K, at_class, total

_SIZE = Domain(Fraction(0), low_closed=True)


class OneClass:
    """For `count` classes, or for any number. Raises Undecided if no numbers stand for the rest."""

    def __init__(self, subject: Subject, count: int | None) -> None:
        loss = self._loss = subject.understood
        self._z, self._y, self._count = loss.score, loss.label, count
        self._domains = loss.domains | {s: subject.box[s] for s in loss.parameters}
        if count:
            del self._domains[K]
        self._adds_up = loss.takes_class_numbers or subject.takes_probabilities
        self._relations, self._fresh = loss.relations, Namer(loss)
        self._terms: dict[sp.Symbol, sp.Expr] = {}  # of each sum, in the names of earlier sums
        self._rests: dict[sp.Expr, sp.Symbol] = {}  # by the term that is added up
        self.shares: dict[sp.Symbol, sp.Expr] = {}  # the softmax that each name stands for
        self._classes = self._named_classes()
        self._written = self._in_shares(self._named(loss.expr))

    def claim(self, claim: Claim) -> Claim:
        names = claim.meanings | self.shares | ({K: K} if self._count else {})
        meanings = {name: self._opened(x) for name, x in names.items()}
        return Claim(
            self._opened(claim.written), claim.used, meanings, self._opened(claim.expr), ()
        )

    def formula(self) -> Formula:
        """With the symbols that any claim so far has needed."""
        expr = self._opened(self._loss.expr)
        others = tuple(s for s in self._domains if s not in (self._z, self._y))
        return replace(
            self._loss,
            signature=Signature((self._z,), (self._y,), others),
            written=self._written,
            definitions={name: self._opened(x) for name, x in self.shares.items()},
            expr=expr,
            domains=self._domains,
            relations=self._relations,
            prediction=None,
        )

    def _unknown(self, name: str, domain: Domain) -> sp.Symbol:
        self._domains[symbol := self._fresh(name)] = domain
        return symbol

    def _named_classes(self) -> list[dict[sp.Symbol, sp.Expr]]:
        """This class's entries, then those of the others that have symbols of their own."""
        z, y, loss = self._z, self._y, self._loss
        count = self._count or 1 + loss.takes_class_numbers
        found = [{z: z, y: y}, *({z: self._unknown(f"{z}_{k}", REALS)} for k in range(1, count))]
        for k, entries in enumerate(found[1:], 1) if loss.has_label else ():
            if self._adds_up and (loss.takes_class_numbers or k == count - 1):
                entries[y] = 1 - sp.Add(*(earlier[y] for earlier in found[:k]))
            else:
                entries[y] = self._unknown(f"{y}_{k}", loss.domains[y])
        if self._adds_up and len((last := found[-1][y]).free_symbols) > 1:
            self._relations += (relation(last, ">="),)
        return found

    def _named(self, expr: sp.Expr) -> sp.Expr:
        """With a name for each sum, so that a sum around it sees one number."""

        def name_of(term: sp.Expr) -> sp.Symbol:
            known = (name for name, other in self._terms.items() if other == term)
            name = next(known, sp.Dummy(positive=isinstance(term, sp.exp) or None))
            self._terms[name] = term
            return name

        counted = vectors.opened(expr).xreplace({K: sp.Integer(self._count)} if self._count else {})
        return counted.replace(total, name_of)

    def _opened(self, expr: sp.Expr) -> sp.Expr:
        named = self._named(expr)
        sums = {name: sp.Add(*self._parts(term)) for name, term in self._terms.items()}
        return named.xreplace(put_in(sums))

    def _in_shares(self, named: sp.Expr) -> sp.Expr:
        """A sum of exponentials is this class's over p, and also the others' over 1 - p."""
        names = {x: name for name, x in put_in(self._loss.definitions).items()}
        mine, theirs = dict[sp.Symbol, sp.Expr](), dict[sp.Symbol, sp.Expr]()
        for name, term in self._terms.items():
            own, others = self._parts(term)
            own, others = own.xreplace(mine), others.xreplace(theirs)
            mine[name] = theirs[name] = own + others
            if isinstance(term, sp.exp) and term.has(self._z) and not term.has(*self._terms):
                share = vectors.softmax(term.exp)
                self.shares[p := names.get(share) or self._fresh("p", "q")] = share
                mine[name], theirs[name] = own / p, others / (1 - p)
        loss, y = named.xreplace(mine), self._y
        if not self._loss.takes_class_numbers:
            return loss
        return y * at_value(loss, y, sp.S.One) + (1 - y) * at_value(loss, y, sp.S.Zero)

    def _parts(self, term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """This class's term, and the sum of the others'."""
        named = sp.Add(*(at_class(term, entries) for entries in self._classes[1:]))
        return term, named if self._count else named + self._rest(term)

    def _rest(self, term: sp.Expr) -> sp.Expr:
        """With the sums in it taken out as factors, it does not move with this class's score."""
        if self._loss.takes_class_numbers:
            term = at_class(term, {self._y: sp.S.Zero})
        apart = sp.expand(expand_logs(term, lambda _: True, lambda x: x.is_positive), log=False)
        parts = (x.as_independent(self._z, self._y, as_Add=False) for x in sp.Add.make_args(apart))
        return sp.Add(*(factor * self._of_the_rest(part) for factor, part in parts if factor != 0))

    def _of_the_rest(self, part: sp.Expr) -> sp.Expr:
        if part.has(*self._terms):
            raise Undecided
        if part == 1:
            return K - len(self._classes)
        if part == self._y and self._adds_up:
            return 1 - self._y
        if part not in self._rests:
            is_size = ranges.signs(part, Box(self._domains)) <= NONNEGATIVE
            self._rests[part] = self._unknown("rest", _SIZE if is_size else REALS)
        return self._rests[part]


class ClassAnswers(Answers):
    """The formulas of one class, wherever those need no symbols for the other classes."""

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject.formula)
        self._subject, self._loss = subject, subject.understood

    @functools.cached_property
    def _one(self) -> tuple[Answers, dict[sp.Symbol, sp.Expr]] | None:
        try:
            one = OneClass(self._subject, None)
            return Answers(one.formula()), one.shares
        except Undecided:
            return None

    def pieces(self, entry: Entry) -> list[sp.Expr]:
        if len({*entry}) != 1 or not self._one:
            return []
        answers, shares = self._one
        right = answers.textbook((self._loss.score,) * len(entry))
        return [right] if right.free_symbols <= {*self._loss.domains, *shares} else []

    def _forms(self, entry: Entry) -> list[sp.Expr]:
        return [*self.pieces(entry), *map(sp.expand_mul, self.pieces(entry))]

    def beside(self, found: Finding, entry: Entry) -> Finding:
        if not entry:
            return with_formula(found, self._loss.written, put_in(self._loss.definitions))
        right = self.pieces(entry)
        return with_formula(found, right[0], self._one[1]) if right and self._one else found

    def inputs(self, row: Row, entry: Entry) -> Row:
        if not self.pieces(entry) or not self._one:
            return row
        loss, count = self._loss, len(self.formula.scores)
        each = classes.entries(loss, count, int(row.get(loss.label.name, 0)))
        own = each[self.formula.scores.index(entry[0])]
        names = {K: K, **{x: x for x in own}, **self._one[1]}
        opened = {name: at_class(vectors.added_up(x, each), own) for name, x in names.items()}
        return row | {name.name: value(x, row) for name, x in opened.items()}
