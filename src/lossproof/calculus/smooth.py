"""The steps that differentiate a smooth expression in the user's names."""

import functools
from collections.abc import Iterable, Iterator

import sympy as sp

from lossproof.algebra import ranges
from lossproof.algebra.box import NONNEGATIVE, Box
from lossproof.algebra.logarithms import expand_logs
from lossproof.calculus.identities import justified
from lossproof.calculus.layout import length, times
from lossproof.calculus.lettering import in_unicode, spelled
from lossproof.calculus.rules import Rules
from lossproof.calculus.tidy import Tidier
from lossproof.calculus.witness import Points
from lossproof.document import Chain, Step
from lossproof.formula.domain import REALS
from lossproof.formula.functions import FUNCTIONS, Atom, Phi, opened, printed
from lossproof.formula.reading import put_in

ATOMS = {head: printed(head) for head in FUNCTIONS if issubclass(head, Atom)}
# The slope of Φ is φ by definition, and the others are as basic as what defines them here.
_BASIC = (Phi, sp.erfc, sp.gamma, sp.factorial, sp.asin, sp.acos)
DERIVED: list[sp.FunctionClass] = [
    h for h, row in FUNCTIONS.items() if row.definition and h not in _BASIC
]
MAX_LINE = 160  # the length of a line that is still worth reading


class Smooth:
    """Differentiates under the names of `points`, in which no kink moves with a score."""

    def __init__(self, points: Points, shared: "Smooth | None" = None) -> None:
        self._shared = shared  # works out the slopes that must hold on every piece
        self.points, self.tidy = points, Tidier(points)
        self.definitions = {name: self.tidy.recognise(x) for name, x in points.names.items()}
        self.rules = {
            z: Rules(z, [name for name, value in self.tidy.opened.items() if value.has(z)])
            for z in points.scores
        }
        self._name_chains: dict[sp.Derivative, Chain] = {}

    @property
    def name_chains(self) -> dict[sp.Derivative, Chain]:
        """Each derivative of a name that has been needed, from the innermost name outwards."""
        slopes = (rules.pending(n) for n in self.definitions for rules in self.rules.values())
        return {slope: self._name_chains[slope] for slope in slopes if slope in self._name_chains}

    def differentiate(
        self, expr: sp.Expr, z: sp.Symbol, why: str, own: sp.Symbol | None = None
    ) -> list[Step]:
        """From d/dz of `expr` to its shortest form. That of the name `own` is best in that name."""
        pending, rewritten = self.rules[z].pending, self.expansion(expr)
        steps = [Step(why, pending(expr)), *(Step(s.rule, pending(s.result)) for s in rewritten)]
        steps += _readable(self.rules[z], rewritten[-1].result if rewritten else expr)
        line = steps[-1].result
        if used := [name for name in [*self.definitions] if line.has(pending(name))]:
            line = _joined_powers(line.xreplace({pending(n): self._slope(n, z) for n in used}))
            d = "∂" if len(self.rules) > 1 else "d"
            slopes = spelled(*used, form=f"{d}{{}}/{d}{spelled(z)}")
            steps.append(Step(f"substitute {slopes}", line))
        return [*steps, *self._simplified(line, z, own)]

    def _simplified(self, line: sp.Expr, z: sp.Symbol, own: sp.Symbol | None) -> Iterator[Step]:
        """What follows once no derivative in `z` is left."""
        if _cost(short := self.tidy(line), own) < _cost(line, own):
            yield Step(simplification(line, short, self.definitions), line := short)
        if (short := min((line, *self.tidy.on_labels(line)), key=lambda x: _cost(x, own))) != line:
            yield Step("the same for every label", short)

    def moves(self, expr: sp.Expr) -> bool:
        return any(rules.moves(expr) for rules in self.rules.values())

    def expansion(self, expr: sp.Expr) -> list[Step]:
        """The steps that take apart each logarithm of a product or a power, even a named one."""
        steps = []
        while names := self._logged_products(expr):
            values = {name: self.definitions[name] for name in names}
            steps.append(Step(f"definition of {spelled(*names)}", expr := expr.xreplace(values)))
        expanded = expand_logs(expr, self.moves, self._is_nonnegative)
        if expanded == expr:
            return []
        return [*steps, Step("logarithms of products and powers", expanded)]

    def _logged_products(self, expr: sp.Expr) -> list[sp.Symbol]:
        """The names, such as a likelihood's, that occur only as factors under logarithms."""
        factors = [f for log in expr.atoms(sp.log) for f in sp.Mul.make_args(log.args[0])]
        return [
            name
            for name in self.tidy.opened
            if isinstance(self.definitions[name], sp.Mul | sp.Pow)
            and 0 < factors.count(name) == expr.count(name)
        ]

    def _is_nonnegative(self, expr: sp.Expr) -> bool:
        meaning = expr.xreplace(self.tidy.opened).xreplace(put_in(self.definitions))
        known = meaning.free_symbols <= self.points.box.keys()
        return known and ranges.signs(meaning, self.points.box) <= NONNEGATIVE

    def _slope(self, name: sp.Symbol, z: sp.Symbol) -> sp.Expr:
        slope = self.rules[z].pending(name)
        if self._shared and name in self._shared.definitions:
            return self._shared._slope(name, z)
        if slope not in self._name_chains:
            why = f"definition of {spelled(name)}"
            steps = self.differentiate(self.definitions[name], z, why, name)
            self._name_chains[slope] = Chain(slope, tuple(steps))
        return self._name_chains[slope].steps[-1].result


@functools.cache
def lemma(head: sp.FunctionClass, z: sp.Symbol) -> Chain:
    """A function's derivative, from its definition."""
    definition = sp.sinh(z) / sp.cosh(z) if head is sp.tanh else opened(head, z)
    definition = definition.replace(sp.sinh, lambda x: opened(sp.sinh, x))
    definition = sp.factor_terms(definition.replace(sp.cosh, lambda x: opened(sp.cosh, x)))
    points, rules = Points(Box({z: REALS})), Rules(z)
    why, result = f"definition of {in_unicode(printed(head))}", FUNCTIONS[head].slope(z)
    steps = [Step(why, rules.pending(definition)), *rules.steps(definition)]
    spelled_out = result.xreplace({head(z): definition})
    for other in (f for f in spelled_out.atoms(sp.Function) if f.func in DERIVED):
        why = f"definition of {printed(other.func)}"
        spelled_out = spelled_out.xreplace({other: opened(other.func, z)})
    if spelled_out != steps[-1].result:
        steps.append(Step("rearrange", spelled_out))
    if result != spelled_out:
        steps.append(Step(why, result))
    return justified(Chain(rules.pending(head(z)), tuple(steps)), points)


def simplification(before: sp.Expr, after: sp.Expr, names: Iterable[sp.Symbol]) -> str:
    """The rule to cite for a tidying."""
    new = [name for atom, name in ATOMS.items() if after.has(atom) and not before.has(atom)]
    new += sorted(spelled(s) for s in (after.free_symbols - before.free_symbols) & {*names})
    if new:
        return f"definition of {' and '.join(new)}"
    return "collect terms" if after.is_Add else "factor" if before.is_Add else "simplify"


def _cost(form: sp.Expr, own: sp.Symbol | None) -> tuple[float, bool]:
    return round(length(form), 6), own not in form.free_symbols


def _readable(rules: Rules, expr: sp.Expr) -> Iterator[Step]:
    """A line for each layer of rules, until lines grow too long. Then one for all the rest."""
    for step in rules.steps(expr):
        if length(step.result) > MAX_LINE:
            yield Step("sum, product and chain rules", rules.slope(expr))
            return
        yield step


def _joined_powers(expr: sp.Expr) -> sp.Expr:
    """p p^(γ - 1) as p^γ, which SymPy leaves apart."""

    def join(product: sp.Expr) -> sp.Expr:
        exponents: dict[sp.Expr, sp.Expr] = {}
        for factor in product.args:
            base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
            exponents[base] = exponents.get(base, 0) + exponent
        return times(*(base**exponent for base, exponent in exponents.items()))

    return expr.replace(lambda e: e.is_Mul, join) if length(expr) < MAX_LINE else expr
