"""The gradient and the Hessian of a loss over classes, as entry j and as entry j, k."""

import sympy as sp

from lossproof.algebra.box import Box
from lossproof.calculus.classes.arranging import in_matrices
from lossproof.calculus.classes.identities import ClassProver
from lossproof.calculus.classes.notation import Indicator, Notation, rebuilt
from lossproof.calculus.classes.smooth import ClassSmooth
from lossproof.calculus.classes.softmaxes import Softmax, Softmaxes
from lossproof.calculus.identities import Meanings, graded
from lossproof.calculus.kinks import ordinary
from lossproof.calculus.lettering import spelled
from lossproof.calculus.rules import partial
from lossproof.calculus.steps import Calculus, Case, Entry
from lossproof.document import ELL, LOSS, Chain, Step
from lossproof.formula import vectors
from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K, softmax, total


class ClassCalculus(Calculus):
    """`results` are in the symbols of `notation`. All else has indices, as a reader sees it."""

    def __init__(self, formula: Formula) -> None:
        self.formula, self.scores = formula, formula.scores
        self.notation = n = Notation(formula)
        named, box = Softmaxes(formula, n), Box.around(formula)
        self.loss, self.softmaxes = named.loss, named.found
        self.definitions = {name: x for name, x in n.names.items() if name != n.delta}
        n.names[LOSS] = vectors.opened(formula.expr)
        self.smooth = smooth = ClassSmooth(n, list(named.found.values()), box)
        self.points, self.tidy, self.prover = smooth.points, smooth.tidy, ClassProver(n, box)
        smooth.is_pinned = self._is_pinned()
        steps = (Step("", self.loss), *smooth.expansion(self.loss))
        expansion = self.proved(Chain(LOSS, steps)) if steps[1:] else None
        self._parts, self.results, work = {}, [steps[-1].result], list[Chain]()
        for order, why in enumerate(("definition", "differentiate again"), 1):
            scores, known = [*smooth.rules][:order], len(smooth.name_chains)
            steps = tuple(smooth.differentiate(self.results[-1], scores[-1], why))
            self._parts[order] = [*map(self.proved, [*smooth.name_chains.values()][known:])]
            start = partial(LOSS, *scores)
            rests = work and all(step.status == "proved" for step in work[0].steps)  # the gradient
            work.append(self.proved(Chain(start, steps), {start: steps[0].result} if rests else {}))
            self.results.append(steps[-1].result)
        case = Case(sp.true, sp.true, smooth, {c.start.variables: (c,) for c in work}, expansion)
        self.cases, self._moving = [case], tuple(n.moving)
        self.slopes = {entry: case.slope(entry) for entry in case.work}

    def proved(self, chain: Chain, meanings: Meanings | None = None) -> Chain:
        """With the status of each step, and with indices."""

        def proves(a: sp.Expr, b: sp.Expr, is_real: bool) -> bool:
            return is_real and self.prover.equal(a, b)

        return self.notation.shown_chain(graded(chain, self.points, proves, meanings or {}))

    def entries(self, *orders: int) -> list[Entry]:
        return [entry for entry in self.slopes if len(entry) in orders]

    def name_of(self, entry: Entry = (), function: sp.FunctionClass = ELL) -> sp.Expr:
        return partial(LOSS, *entry) if entry else function(*self.scores)

    def subscript(self, score: sp.Expr) -> sp.Expr:
        return score.indices[0]

    def same(self, a: sp.Expr, b: sp.Expr) -> sp.Expr:
        return sp.KroneckerDelta(*map(self.subscript, (a, b)))

    def result(self, order: int) -> sp.Expr:
        """The gradient as a vector, or the Hessian as a matrix."""
        return in_matrices(self.results[order], self.notation)

    def public(self, order: int) -> sp.Expr:
        """Each softmax keeps its name."""
        return self.indexed(self.opened(self.results[order]))

    def sum_of(self, one: Softmax) -> Chain:
        """That a softmax adds up to 1."""
        steps = (
            Step(f"definition of {spelled(one.share)}", total(self.notation.names[one.share])),
            Step(f"definition of {spelled(one.denominator)}", sp.S.One),
        )
        return self.proved(Chain(total(one.share), steps))

    def loss_in_scores(self) -> Chain | None:
        """If the loss is linear in the logarithms of its softmaxes."""
        logs = {
            sp.log(x.share): x.exponent - sp.log(x.denominator) for x in self.softmaxes.values()
        }
        line = rebuilt(self.loss, logs)
        if line == self.loss or line.has(*self.notation.shares):
            return None
        steps = [Step("logarithm of a quotient", line)]
        found, why = self.smooth.sums.evaluated(line)
        return self.proved(Chain(LOSS, (*steps, *[Step(why, found)] * (found != line))))

    def at_unit_sum(self, order: int) -> sp.Expr:
        """`result` for a row of labels that adds up to 1."""
        found = rebuilt(self.results[order], {total(self.notation.y): sp.S.One})
        return in_matrices(found, self.notation)

    def target_of(self, share: sp.Symbol) -> sp.Symbol | None:
        """The label, or a name for what is made of it, at which the gradient in `share` is 0.

        The gradient must be linear in it, so that it holds for the mean of many labels too.
        """
        n, slope = self.notation, self.results[1]
        if slope.has(*self.smooth.sums.named):
            slope = self.opened(slope)
        fixed = n.rid_of(slope, n.j).free_symbols & n.vectors - n.moving
        if len(fixed) != 1 or n.of_class(slope, n.c):
            return None
        (target,) = fixed
        changes = {target: share, n.entry(target, n.j): n.entry(share, n.j)}
        bent = (x for x in slope.atoms(sp.Function, sp.Pow) if not isinstance(x, total))
        if any(x.has(*changes) for x in bent):
            return None
        return target if self.prover.equal(rebuilt(slope, changes), sp.S.Zero) else None

    def is_shift_invariant(self) -> bool:
        """Whether the gradient's entries add up to 0."""
        slope = self.notation.rid_of(self.results[1], self.notation.j)
        return self.prover.equal(total(slope), sp.S.Zero)

    def named(self, expr: sp.Expr) -> sp.Expr:
        shares = {softmax(exponent): one.share for exponent, one in self.softmaxes.items()}
        return rebuilt(expr, shares)

    def opened(self, expr: sp.Expr) -> sp.Expr:
        """Without any name but those of the softmaxes."""
        n, shares = self.notation, {*self.notation.shares}
        changes = {}
        for name in expr.free_symbols & n.names.keys() - shares:
            vector, index = n.entries.get(name, (name, None))
            value = self.opened(n.names[vector]) if vector in n.names.keys() - shares else vector
            changes[name] = n.at(value, index) if index else value
        return rebuilt(expr, changes)

    def indexed(self, expr: sp.Expr) -> sp.Expr:
        """As ordinary SymPy, with indices. A vector gives its entry j."""
        n = self.notation
        shown = n.shown(n.without_own_names(vectors.opened(expr)), n.j)
        return ordinary(shown.replace(Indicator, lambda test: sp.Piecewise((1, test), (0, True))))

    @property
    def meanings(self) -> dict[sp.Expr, sp.Expr]:
        """Entry j of each softmax."""
        n = self.notation
        pairs = ((one.share, softmax(exponent)) for exponent, one in self.softmaxes.items())
        return {n.shown(share, n.j): self.indexed(meaning) for share, meaning in pairs}

    @property
    def symbols(self) -> list[sp.Basic]:
        n = self.notation
        entries = (n.z, *self.formula.labels, *n.shares)
        bases = (sp.IndexedBase(vector.name, real=True) for vector in entries)
        return [*bases, *self.formula.parameters, *n.units, K]

    def _is_pinned(self) -> bool:
        """Sums of y z and of y log p are kept: the label's adding up to 1 is all that they need."""
        n = self.notation
        plain = {n.z, *map(sp.log, n.shares)}
        terms = {
            term.as_independent(*n.moving, as_Add=False)[1] for term in sp.Add.make_args(self.loss)
        }
        sums = sp.Tuple(self.loss, *self.definitions.values()).atoms(total)
        return any(
            whole not in terms
            or whole.args[0].as_independent(*n.moving, as_Add=False)[1] not in plain
            for whole in sums
            if whole.has(*n.moving) and self.smooth.sums.is_weighted(whole.args[0])
        )
