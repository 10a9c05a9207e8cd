"""Bounded simplification: write an expression in a few exact bases and keep the shortest."""

import contextlib
import functools
import math
from collections.abc import Iterator

import sympy as sp

from lossproof.algebra.box import Undecided
from lossproof.calculus.bases import in_terms_of, parts, rewritings
from lossproof.calculus.kinks import join_signs, sign
from lossproof.calculus.layout import Layout, length
from lossproof.calculus.rational import WrittenRing, roots
from lossproof.calculus.witness import Points
from lossproof.formula.functions import Phi, phi, sigmoid, softplus

MAX_LENGTH = 1500  # of what is tidied at all
_MAX_REWRITTEN = 200  # length of what is tried in other bases


class Tidier:
    """Simplifies in the names of `points`, where they make an expression shorter."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self.opened: dict[sp.Symbol, sp.Expr] = {}  # each name that varies with z, in z
        self._layouts: dict[sp.Expr, sp.Expr] = {}
        self._recognised: dict[sp.Expr, sp.Expr] = {}
        for name, value in points.names.items():
            if value.has(points.score, *self.opened):
                self.opened[name] = self.recognise(value.xreplace(self.opened))

    def __call__(self, expr: sp.Expr) -> sp.Expr:
        if expr.is_Atom or length(expr) > MAX_LENGTH:
            return expr
        best = min(self._candidates(join_signs(expr)), key=length)
        if best.has(sign) or any(not p.exp.is_Integer for p in best.atoms(sp.Pow)):
            best = min(
                best, self._laid_out(best), key=length
            )  # squares of roots and signs are gone
        return best if self.points.agree(expr, best) is not False else expr

    def _candidates(self, expr: sp.Expr) -> Iterator[sp.Expr]:
        views = [expr]
        if length(expr) <= _MAX_REWRITTEN:
            opened = self._outside_functions(expr) if self.opened else expr
            views += [self.named(view) for view in (opened, *rewritings(opened))] + [opened]
        sizes = {view: _size(view) for view in dict.fromkeys(views)}
        promising = (
            v for v, size in sizes.items() if v == expr or size <= 1.5 * min(sizes.values())
        )
        yield from map(self._laid_out, promising)
        if expr.is_Add:
            yield sp.Add(*map(self._laid_out, expr.args))
        yield expr

    def _outside_functions(self, expr: sp.Expr) -> sp.Expr:
        """`expr` with its names opened, but not in log p or p^γ."""
        whole = [p for p in expr.atoms(sp.Function, sp.Pow) if not (p.is_Pow and p.exp.is_Integer)]
        return expr.xreplace(self.opened | {part: part for part in whole})

    @functools.cached_property
    def _inverses(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """What a definition says of its one moving part: p = 1 - exp(u) gives exp(u) = 1 - p."""
        return [
            root
            for name, v in self.opened.items()
            for root in roots(v - name, self.points.score)
            if root[0] != self.points.score
        ]

    def named(self, expr: sp.Expr) -> sp.Expr:
        """`expr` with the user's names for what they stand for."""
        expr = expr.xreplace({v: name for name, v in self.opened.items() if not v.is_Atom})
        for part, value in self._inverses:
            expr = in_terms_of(expr, part, value)
        return expr

    def _laid_out(self, expr: sp.Expr) -> sp.Expr:
        if expr not in self._layouts:
            found = []
            has_sealed = any(self._is_sealed(total) for total in expr.atoms(sp.Add))
            for sealed in [self._is_sealed] * has_sealed + [lambda _: False]:
                with contextlib.suppress(Undecided):
                    ring = WrittenRing(expr, sealed)
                    found.append(join_signs(Layout(ring, self.points).best(ring.whole)))
            self._layouts[expr] = min(found, key=length, default=expr)
        return self._layouts[expr]

    def _is_sealed(self, total: sp.Expr) -> bool:
        """Whether a sum reads as one thing, as z - y and 1 - τ do."""
        moving = [term for term in total.args if term.has(self.points.score, *self.opened)]
        return not moving or (len(moving) == 1 and self.points.score in sp.Mul.make_args(moving[0]))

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
        if not (expr.is_Add or expr.is_Mul or expr.is_Pow) or length(expr) > _MAX_REWRITTEN / 4:
            return expr
        spelled = (sp.exp, sp.tanh, sp.erf, sp.erfc, sp.cosh, Phi)
        if not any(isinstance(part, spelled) for part in parts(expr)):
            return expr
        views = (view for view in rewritings(expr) if view.has(sigmoid, Phi, phi, sp.tanh))
        forms = [form for form in map(self._laid_out, views) if _atoms_on_top(form)]
        best = min((expr, *forms), key=length)
        return best if best == expr or self.points.agree(expr, best) else expr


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


def _atoms_on_top(expr: sp.Expr) -> bool:
    """1 + exp(-z) is 1/σ(z), but nobody would call it that."""
    below = (power.base for power in expr.atoms(sp.Pow) if power.exp.is_negative)
    return not any(isinstance(p, sigmoid | Phi | phi | sp.tanh) for b in below for p in parts(b))
