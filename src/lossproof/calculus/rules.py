"""The rules of differentiation, applied one layer at a time."""

from collections.abc import Callable, Collection, Iterator

import sympy as sp

from lossproof.calculus.kinks import sign
from lossproof.calculus.lettering import in_unicode, in_words, spelled
from lossproof.document import Step
from lossproof.formula.functions import FUNCTIONS, phi, printed

Slope = Callable[[sp.Expr], sp.Expr]
CONSTANT = "it does not depend on"


def partial(expr: sp.Expr, *variables: sp.Expr) -> sp.Derivative:
    """A derivative that SymPy leaves as it is written."""
    counts = (sp.Tuple(x, variables.count(x)) for x in dict.fromkeys(variables))
    return sp.Expr.__new__(sp.Derivative, expr, *counts)


class Rules:
    """Differentiates in `score`. The `names` vary with it, and their slopes are left open."""

    def __init__(self, score: sp.Symbol, names: Collection[sp.Symbol] = ()) -> None:
        self.score, self.moving = score, {score, *names}
        self._moves: dict[sp.Expr, bool] = {}
        self._slopes: dict[sp.Expr, sp.Expr] = {}

    def pending(self, expr: sp.Expr) -> sp.Derivative:
        """The derivative of `expr`, not yet carried out."""
        return partial(expr, self.score)

    def moves(self, expr: sp.Expr) -> bool:
        if expr not in self._moves:
            self._moves[expr] = expr in self.moving or any(map(self.moves, expr.args))
        return self._moves[expr]

    def steps(self, expr: sp.Expr) -> Iterator[Step]:
        """From d/dz of `expr` until only the names' slopes are left."""
        line = self._linear(expr, self.pending)
        finished = all(d.expr.is_Symbol for d in line.atoms(sp.Derivative))
        if line != self.pending(expr) and (finished or (line.is_Add and expr.is_Add)):
            constant = f"{CONSTANT} {spelled(self.score)}"
            yield Step("linearity" if self.moves(expr) else constant, line)
        while waiting := [d for d in line.atoms(sp.Derivative) if not d.expr.is_Symbol]:
            applied = {
                d: self._rule(d.expr, lambda e: self._linear(e, self.pending)) for d in waiting
            }
            line = line.xreplace({d: result for d, (_, result) in applied.items()})
            yield Step(_listed({rule for rule, _ in applied.values()}), line)

    def slope(self, expr: sp.Expr) -> sp.Expr:
        """The last line of `steps`, without the others."""

        def whole(part: sp.Expr) -> sp.Expr:
            return self.pending(part) if part.is_Symbol else self._rule(part, self.slope)[1]

        if expr not in self._slopes:
            self._slopes[expr] = self._linear(expr, whole)
        return self._slopes[expr]

    def _linear(self, expr: sp.Expr, slope: Slope) -> sp.Expr:
        """Sums and constant factors are too plain to take a line of their own."""
        if expr == self.score or not self.moves(expr):
            return sp.S.One if expr == self.score else sp.S.Zero
        if expr.is_Add:
            return sp.Add(*(self._linear(term, slope) for term in expr.args))
        factors = sp.Mul.make_args(expr)
        constant = [factor for factor in factors if not self.moves(factor)]
        if constant:
            return sp.Mul(*constant, self._linear(sp.Mul(*filter(self.moves, factors)), slope))
        return slope(expr)

    def _rule(self, expr: sp.Expr, slope: Slope) -> tuple[str, sp.Expr]:
        if expr.is_Mul:
            below = [f for f in expr.args if f.is_Pow and f.exp.is_Integer and f.exp < 0]
            if below and len(below) < len(expr.args):
                u, v = sp.Mul(*(f for f in expr.args if f not in below)), 1 / sp.Mul(*below)
                return "quotient rule", (slope(u) * v - u * slope(v)) / v**2
            terms = (
                sp.Mul(*expr.args[:i], slope(factor), *expr.args[i + 1 :])
                for i, factor in enumerate(expr.args)
            )
            return "product rule", sp.Add(*terms)
        if expr.is_Pow:
            base, n = expr.args
            if self.moves(n):
                return "chain rule", expr * slope(n * sp.log(base))
            return "power rule", sp.Mul(n, base ** (n - 1), slope(base))
        (u,) = expr.args
        if isinstance(expr, sp.Abs):
            return "the slope of an absolute value is a sign", sign(u) * slope(u)
        if isinstance(expr, sp.sign):
            return "sign is piecewise constant", sp.S.Zero
        row = FUNCTIONS[expr.func]
        plain = row.rule or f"derivative of {in_unicode(printed(expr.func))}"
        outer = row.slope(u).replace(phi, lambda x: phi(-x if x.as_coeff_Mul()[0] < 0 else x))
        return plain if u == self.score else "chain rule", outer * slope(u)


def _listed(rules: set[str]) -> str:
    general = sorted(rule.removesuffix(" rule") for rule in rules if rule.endswith(" rule"))
    joined = [f"{in_words(general)} rule{'s' * (len(general) > 1)}"] if general else []
    return ", ".join(joined + sorted(rule for rule in rules if not rule.endswith(" rule")))
