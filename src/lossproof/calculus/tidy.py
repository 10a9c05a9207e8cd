"""Bounded simplification: write an expression in a few exact bases and keep the shortest."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping

import sympy as sp

from lossproof.algebra.box import Undecided
from lossproof.algebra.ratio import rational
from lossproof.calculus.bases import in_terms_of, multiple, parts, rewritings
from lossproof.calculus.kinks import join_signs, sign
from lossproof.calculus.layout import Layout, length, times
from lossproof.calculus.rational import WrittenRing, primitive, roots
from lossproof.calculus.witness import Points
from lossproof.formula.domain import REALS
from lossproof.formula.functions import Phi, phi, sigmoid, softplus
from lossproof.formula.pieces import substitute
from lossproof.formula.reading import put_in

MAX_LENGTH = 1500  # of what is tidied at all
_MAX_REWRITTEN = 200  # length of what is tried in other bases
_MAX_OPENED = 40  # and of that with its names opened, where many entries share the time
_MAX_ATOM = 50  # length of what may be σ or Φ in another spelling
_SLACK = 1.5  # a view this much larger than the least, multiplied out, may yet be the shortest
_UNFAMILIAR = 1.6  # how much longer a form seems if it leaves the user's notation


class Tidier:
    """Simplifies in the names of `points`, where they make an expression shorter."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self.opened: dict[sp.Symbol, sp.Expr] = {}  # each name that moves, in the scores
        self._written: dict[sp.Symbol, sp.Expr] = {}  # and in the names before it
        self._layouts: dict[sp.Expr, sp.Expr] = {}
        self._recognised: dict[sp.Expr, sp.Expr] = {}
        for name, value in points.names.items():
            if value.has(*points.scores, *self.opened):
                self.opened[name] = self.recognise(substitute(value, self.opened))
                self._written[name] = self.recognise(value)

    def __call__(self, expr: sp.Expr) -> sp.Expr:
        if expr.is_Atom or length(expr) > MAX_LENGTH:
            return expr
        best = min(self._candidates(join_signs(expr)), key=lambda form: self._cost(form, expr))
        if best.has(sign) or any(not p.exp.is_Integer for p in best.atoms(sp.Pow)):
            best = min(best, self._laid_out(best), key=length)  # squares of roots and signs go
        return best if self.points.agree(expr, best) is not False else expr

    def _cost(self, form: sp.Expr, given: sp.Expr) -> float:
        """A form must be far shorter to write e^z beside its name or for σ, or Φ(w) for Φ(-w)."""
        linked = [x.args[0] for x in self.opened.values() if isinstance(x, sigmoid)]
        linked += [x.exp for n, x in self.opened.items() if isinstance(x, sp.exp) and form.has(n)]
        is_foreign = any(multiple(power.exp, z) for power in form.atoms(sp.exp) for z in linked)
        is_foreign |= given.has(sigmoid) and form.has(sp.tanh) and not given.has(sp.tanh)
        is_turned = any(given.has(Phi(-f.args[0])) for f in form.atoms(Phi) - given.atoms(Phi))
        return length(form) * (_UNFAMILIAR if is_foreign or is_turned else 1)

    def _candidates(self, expr: sp.Expr) -> Iterator[sp.Expr]:
        views = [folded := self._folded(expr), expr]
        if length(expr) <= _MAX_REWRITTEN:
            opened = _outside_functions(expr, self._meanings)
            if len(self.points.scores) > 1 and length(opened) > _MAX_OPENED:
                opened = folded
            views += [self.named(view) for view in (opened, *rewritings(opened))] + [opened]
            starts = dict.fromkeys((min(views, key=_size), opened))
            views += [view for start in starts for view in self._descent(start)]
        least = min(map(_size, views))
        promising = (v for v in dict.fromkeys(views) if v == folded or _size(v) <= _SLACK * least)
        for layout in map(self._laid_out, promising):
            yield from (self._folded(layout), layout)
        if folded.is_Add:
            yield sp.Add(*map(self._laid_out, folded.args))
        yield from (folded, expr)

    def _descent(self, expr: sp.Expr) -> Iterator[sp.Expr]:
        """Trade one name at a time for its definition or the reverse, while that shortens it."""
        for _ in self._written:
            opening = (_outside_functions(expr, {n: x}) for n, x in self._written.items())
            best = min(expr, *opening, *self._solved(expr), key=_size)
            if best == expr:
                return
            yield (expr := best)

    def _solved(self, expr: sp.Expr) -> Iterator[sp.Expr]:
        """With each inverse put in. z = (η - b)/w has no value at w = 0, so it may only cancel."""
        for part, value in self._inverses:
            below = sp.Mul.make_args(sp.denom(value)) if part.is_Symbol else ()
            if all(factor.is_number or factor.has(*self.opened) for factor in below):
                yield in_terms_of(expr, part, value)
            elif all(_divides(factor, expr) for factor in sp.Mul.make_args(sp.numer(value))):
                yield expr * part / value

    @functools.cached_property
    def _meanings(self) -> dict[sp.Symbol, sp.Expr]:
        """Each name in functions of the others: p = odds/(1 + odds) may mean σ(η)."""
        found: dict[sp.Symbol, sp.Expr] = {}
        for name, value in self._written.items():
            found[name] = self.recognise(_outside_functions(value, found))
        return found

    @functools.cached_property
    def _inverses(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """What a definition says of its one moving part: p = 1 - exp(u) gives exp(u) = 1 - p."""
        found = []
        for name in self._written:
            for value in dict.fromkeys((self._written[name], self._meanings[name])):
                moving = sp.ordered(value.free_symbols & {*self.points.scores, *self.opened})
                found += [root for x in moving for root in roots(value - name, x)]
        return list(dict.fromkeys(found))

    def _folded(self, expr: sp.Expr) -> sp.Expr:
        """`expr` with each name where its definition stands, at whatever depth it is opened."""
        for values in (self.opened, self._meanings, self._written):
            expr = substitute(expr, {x: name for name, x in values.items() if not x.is_Atom})
        for name, root in self._written.items():  # with s = √u, u^(3/2) is s³
            if root.is_Pow and not root.exp.is_Integer:
                same = {p: p.exp / root.exp for p in expr.atoms(sp.Pow) if p.base == root.base}
                expr = substitute(expr, {p: name**n for p, n in same.items() if n.is_Integer})
        return expr

    def named(self, expr: sp.Expr) -> sp.Expr:
        """`expr` with the user's names for the functions that they stand for."""
        expr = self._folded(expr)
        for part, value in self._inverses:
            expr = expr if part.is_Symbol else in_terms_of(expr, part, value)
        return expr

    def on_labels(self, expr: sp.Expr) -> Iterator[sp.Expr]:
        """Forms that equal `expr` only at a label's few values, such as 1 for y² with y = ±1."""
        for y in self.points.labels:
            yield from self._on_label(expr, y)

    def _on_label(self, expr: sp.Expr, y: sp.Symbol) -> Iterator[sp.Expr]:
        labels = [sp.Rational(v) for v in self.points.box.get(y, REALS).values]
        fixed = {n: x for n, x in put_in(self.points.names).items() if x.free_symbols == {y}}

        def constant(power: sp.Expr) -> sp.Expr:
            values = {power.xreplace(fixed).xreplace({y: label}) for label in labels}
            return values.pop() if len(values) == 1 else power

        powers = [
            p for p in expr.atoms(sp.Pow) if p.free_symbols <= {y, *fixed} and not p.is_number
        ]
        yield times(expr.xreplace({power: constant(power) for power in powers}))
        if len(labels) != 2 or length(expr) > _MAX_REWRITTEN:
            return
        for part, value in self._inverses:  # p = y p_t + (1 - y)(1 - p_t) holds only for these
            if value.has(y) and (view := in_terms_of(expr, part, value)) != expr:
                ends = {label: view.xreplace({y: label}) for label in labels}
                if not any(end.has(sp.zoo, sp.nan) for end in ends.values()):
                    line = across_labels(y, {k: self._laid_out(x) for k, x in ends.items()})
                    if line is not None and self.points.agree(expr, line):
                        yield line

    def _laid_out(self, expr: sp.Expr) -> sp.Expr:
        if expr not in self._layouts:
            found, totals = [], expr.atoms(sp.Add)
            seals = (self._is_sealed, self._is_residual, lambda _: False)
            for sealed in {frozenset(filter(seal, totals)): seal for seal in seals}.values():
                with contextlib.suppress(Undecided):
                    ring = WrittenRing(expr, sealed)
                    found.append(_flat(join_signs(Layout(ring, self.points).best(ring.whole))))
            self._layouts[expr] = min(found, key=length, default=expr)
        return self._layouts[expr]

    def _is_residual(self, total: sp.Expr) -> bool:
        """As `_is_sealed`, with p - y as one thing too."""
        letters = [term.as_coeff_Mul()[1] for term in total.args]
        is_gap = all(x.is_Symbol for x in letters) and not {*letters}.isdisjoint(self.points.labels)
        return is_gap or self._is_sealed(total)

    def _is_sealed(self, total: sp.Expr) -> bool:
        """Whether a sum reads as one thing, as z - y and 1 - τ do."""
        scores = {*self.points.scores}
        moving = [term for term in total.args if term.has(*scores, *self.opened)]
        if len(moving) == 1:
            return not scores.isdisjoint(sp.Mul.make_args(moving[0]))
        return all(term.as_coeff_Mul()[1] in scores for term in moving)

    def recognise(self, expr: sp.Expr) -> sp.Expr:
        """`expr` with sigmoid, softplus and Φ for the parts that equal them, however spelled."""
        if not expr.has(sp.exp, sp.tanh, sp.erf, sp.erfc, sp.cosh):
            return expr
        if expr not in self._recognised:
            args = [self.recognise(arg) for arg in expr.args]
            rebuilt = expr if args == list(expr.args) else expr.func(*args)
            self._recognised[expr] = self._as_atom(rebuilt)
        return self._recognised[expr]

    def _as_atom(self, expr: sp.Expr) -> sp.Expr:
        if isinstance(expr, sp.log):
            odds = sp.powsimp(expr.args[0] - 1, combine="exp")
            return softplus(odds.exp) if isinstance(odds, sp.exp) else expr
        if not (expr.is_Add or expr.is_Mul or expr.is_Pow) or length(expr) > _MAX_ATOM:
            return expr
        spelled = (sp.exp, sp.tanh, sp.erf, sp.erfc, sp.cosh, Phi)
        if not any(isinstance(part, spelled) for part in parts(expr)):
            return expr
        views = (view for view in rewritings(expr) if view.has(sigmoid, Phi, phi, sp.tanh))
        forms = [form for form in map(self._laid_out, views) if _atoms_on_top(form)]
        best = min((expr, *forms), key=length)
        return best if best == expr or self.points.agree(expr, best) else expr


def across_labels(y: sp.Symbol, values: dict[sp.Rational, sp.Expr]) -> sp.Expr | None:
    """One line that takes these values at two labels, if they differ only by a number's factor."""
    (a, first), (b, second) = values.items()
    try:
        ratio = WrittenRing(first / second).whole if second != 0 else None
    except Undecided:
        return None
    if ratio is None or (found := ratio.factors())[1]:
        return None
    weight = sp.expand((rational(found[0]) * (b - y) + y - a) / (b - a))
    number, weight = primitive(weight)
    return times(number, weight, second)


def _flat(expr: sp.Expr) -> sp.Expr:
    """a - b - c for a - (b + c). But 1 - p stays whole."""

    def opened(term: sp.Expr) -> sp.Expr:
        number, rest = term.as_coeff_Mul()
        return -rest if number == -1 and rest.is_Add and rest.args[0] != 1 else term

    if expr.is_Add:
        return sp.Add(*(opened(_flat(term)) for term in expr.args))
    return times(*map(_flat, expr.args)) if expr.is_Mul else expr


def _outside_functions(expr: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """`expr` with these names opened, but not in log p or p^γ."""
    whole = [p for p in expr.atoms(sp.Function, sp.Pow) if not (p.is_Pow and p.exp.is_Integer)]
    return expr.xreplace({**values, **{part: part for part in whole}}) if values else expr


@functools.lru_cache(maxsize=1024)
def _size(expr: sp.Expr) -> float:
    """The length of its factors multiplied out, which is far quicker to find than a layout."""
    try:
        ring = WrittenRing(expr)
    except Undecided:
        return math.inf
    lengths = list(map(length, ring.generators))
    return sum(
        1 + sum(size for size, n in zip(lengths, powers, strict=False) if n)
        for factor, _ in ring.whole.factors()[1]
        for powers in factor.monoms()
    )


def _divides(factor: sp.Expr, expr: sp.Expr) -> bool:
    shares_symbols = factor.free_symbols <= expr.free_symbols
    return bool(factor.is_number or (shares_symbols and _size(expr / factor) < _size(expr)))


def _atoms_on_top(expr: sp.Expr) -> bool:
    """1 + exp(-z) is 1/σ(z), but nobody would call it that."""
    below = (power.base for power in expr.atoms(sp.Pow) if power.exp.is_negative)
    return not any(isinstance(p, sigmoid | Phi | phi | sp.tanh) for b in below for p in parts(b))
