"""From a loss over classes to its graphs: each part's derivatives, joined by the chain rule."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import sympy as sp

from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K
from lossproof.program import graph
from lossproof.program.classes import in_any_class
from lossproof.program.conditions import beyond, some
from lossproof.program.graph import ONE, ZERO, Node, neg, node, product, sub
from lossproof.program.kernelset import Result
from lossproof.program.nodes import variable
from lossproof.stabilize.classes import jets, parts
from lossproof.stabilize.classes.forms import Forms, Partials, Plan, Probability
from lossproof.stabilize.classes.jets import Jet
from lossproof.stabilize.classes.reduction import Chart, OutsideTheMethod, Reduction
from lossproof.stabilize.classes.shares import Shares, total

Chain = Callable[..., Jet]  # from the derivatives in a variable to those in the scores


def graphs_of(
    formula: Formula, link: sp.Expr | None, plan: Plan, is_careful: bool, is_convex: bool | None
) -> dict[Result, Node]:
    """Those of a program over classes, with `link` as its prediction."""
    assembly = _Assembly(formula, plan, is_careful)
    value, jet = assembly.loss()
    pairs, diagonal = jet.factors(), jet.diagonal
    if is_convex and not graph.is_nonnegative(diagonal):
        diagonal = node("max", diagonal, ZERO)
    graphs: dict[Result, Node] = {"value": value, "gradient": jet.gradient, "diagonal": diagonal}
    graphs["hessian"] = node("with_diagonal", jet.matrix(), assembly.for_each_class(diagonal))
    for side, name in enumerate(("left", "right")):
        graphs |= {f"{name}_{rank}": pair[side] for rank, pair in enumerate(pairs)}
    alarms: dict[Result, Node] = {"far": assembly.alarm()}
    may_overflow = bool(assembly.reduction.sums)
    if link is not None:
        unlabelled = {s: domain for s, domain in formula.domains.items() if s != formula.label}
        assembly = _Assembly(replace(formula, expr=link, domains=unlabelled), plan)
        graphs["prediction"], alarms["remote"] = assembly.entries(), assembly.alarm()
    return graphs | alarms if may_overflow or {*alarms.values()} != {ZERO} else graphs


class _Assembly:
    """With `is_careful` more is planned: polynomials in the label's p, and a value of two parts."""

    def __init__(self, formula: Formula, plan: Plan, is_careful: bool = False) -> None:
        self.formula, self.is_careful = formula, is_careful
        # A factor up to its square leaves what underflow does to a probability too small to count.
        self._moderate = 2.0 ** (formula.format.digits // 2 - 3)
        self.reduction = r = Reduction(formula)
        z = variable(r.z.name, True, True)
        y = variable(r.y.name, True, not r.is_one_hot)
        inputs = {s: variable(s.name, False) for s in (*formula.parameters, K)} | {r.z: z, r.y: y}
        self.label = node("label", y, z) if r.is_one_hot else None
        self.forms = Forms(formula, plan, inputs)
        self.of_row: dict[sp.Symbol, Jet] = {}  # each variable that is one number a row
        self.of_class: dict[sp.Symbol, Chain] = {r.z: lambda first, second: Jet(first, second)}
        self.of_odds: dict[sp.Symbol, Chain] = {}  # each probability again, for planned parts
        self.of_mean: dict[sp.Symbol, Chain] = {}  # and for terms that are linear in it
        if self.label:
            inputs[r.y] = unit = node("with_label", ZERO, self.label, ONE)
            inputs[r.label_score] = node("at_label", z, self.label)
            inputs[r.gap] = sub(z, inputs[r.label_score])
            self.of_row[r.label_score], self.of_class[r.gap] = Jet(unit), self._of_gaps

    def loss(self) -> tuple[Node, Jet]:
        gathered = self.reduction.gathered(reduced := self.reduction.of(self.formula.expr))
        self._add_symbols()
        jet, variables = self._joined(reduced, is_summed=False)[1], self._variables(gathered)
        if self.is_careful and len(variables) == 2 and not self.forms.is_plain(gathered, variables):
            return self.forms.planned_value(gathered, variables), jet
        return self._joined(gathered, is_summed=False)[0], jet

    def entries(self) -> Node:
        """Of a formula with an entry for each class, such as a prediction."""
        reduced = self.reduction.of(self.formula.expr)
        self._add_symbols()
        return self.forms.stable(reduced, self._variables(reduced))[()]

    def alarm(self) -> Node:
        """A test that holds in any row where plain arithmetic may fail unnoticed, or else 0."""
        expr, inputs = self.formula.expr, self.forms.inputs
        moderate, least = self._moderate, self.formula.format.epsilon**2
        divisors = sp.Tuple(*(x.base for x in expr.atoms(sp.Pow) if x.exp.is_negative))
        of_parameters = [
            beyond(inputs[s], (-moderate, moderate, 1 / moderate if divisors.has(s) else least))
            for s in filter(expr.has, self.formula.parameters)
        ]
        tests = dict.fromkeys(map(in_any_class, (*of_parameters, *self.forms.alarms)))
        return some(tests) if tests else ZERO

    def _add_symbols(self) -> None:
        """Give graphs to those that the reduction has made."""
        r = self.reduction
        for made in r.made:
            if isinstance(made, Chart):
                self._add_chart(made)
                continue
            self.forms.inputs[made], jet = self._joined(r.sums[made], is_summed=True)
            if self._variables(r.sums[made]):
                self.of_row[made] = jet

    def _add_chart(self, chart: Chart) -> None:
        r, forms = self.reduction, self.forms
        s, in_scores = self._softmax(chart.argument)
        forms.shares[chart.p] = Probability(s.p, s.q, s.log_p, s.log_odds)
        forms.inputs[chart.log_sum] = s.log_sum
        if self.label:
            own = s.label_p, s.label_q, s.label_log_p, s.label_log_odds
            forms.shares[chart.label_p] = Probability(*own)
        if not chart.argument.has(r.z):
            return

        def chain(rule: Chain, *given: object) -> Chain:
            return lambda *derivatives: in_scores(rule(*given, *derivatives))

        self.of_row[chart.log_sum] = chain(jets.of_logsumexp, s)()
        self.of_class[chart.p] = chain(jets.of_sum_in_log_p, s)
        self.of_odds[chart.p] = chain(jets.of_sum_in_odds, s)
        self.of_mean[chart.p] = chain(jets.of_mean, s)
        if self.label:
            self.of_row[chart.label_p] = chain(jets.of_label_log_p, s)()
            self.of_odds[chart.label_p] = chain(jets.of_odds, s.without_label, forms.inputs[r.y])

    def _softmax(self, argument: sp.Expr) -> tuple[Shares, Callable[[Jet], Jet]]:
        """Its shares, and the way from derivatives in its argument to those in the scores."""
        r, forms = self.reduction, self.forms
        x = r.z if argument.has(r.z) else r.y
        if shared := [s for s in self.of_row if argument.has(s)]:
            f = forms.written(argument, [r.z, *shared])
            shares = Shares(f[()], label=self.label)
            return shares, functools.partial(self._through_the_row, shares, f, shared)
        offset, linear = argument.as_independent(x, as_Add=True)
        if (rate := sp.factor_terms(linear) / x).has(r.z, r.y):
            found = forms.stable(argument, [x])
            return Shares(found[()], label=self.label), lambda j: j.in_scores(
                found[x,], found[x, x]
            )
        above, below, shift = (forms.written(part)[()] for part in (*sp.fraction(rate), offset))
        positive = (s for s, d in self.formula.domains.items() if d.low >= 0 and 0 not in d)
        is_rising = rate.xreplace({s: sp.Dummy(positive=True) for s in positive}).is_positive
        keeps_order = bool(is_rising) and offset == 0
        shares = Shares(forms.inputs[x], (above, below), shift, keeps_order, self.label)
        return shares, lambda jet: jet.in_scores(product([above], [below]), ZERO)

    def _through_the_row(self, s: Shares, f: Partials, shared: list[sp.Symbol], jet: Jet) -> Jet:
        """Where an argument, with the derivatives f, holds numbers of the row, such as a norm."""
        z = self.reduction.z
        weighed = {by: product([jet.gradient, x]) for by, x in f.items()}
        own = replace(jet, gradient=ZERO).in_scores(f[z,], ZERO)
        found = [self._chained(weighed, [z, *shared]), own]
        for a in shared:
            bent, toward = jet.applied(f[a,], s), self.of_row[a].gradient
            found.append(jets.crossed(ONE, product([f[z,], bent]), toward))
            for b in shared:
                half = product([total(product([f[b,], bent]))], [graph.const(2)])
                found.append(jets.crossed(half, toward, self.of_row[b].gradient))
        return jets.added(found)

    def _of_gaps(self, first: Node, second: Node) -> Jet:
        assert self.label
        unit = self.forms.inputs[self.reduction.y]
        gradient = node("with_label", first, self.label, neg(total(first)))
        diagonal = (
            second if second is ZERO else node("with_label", second, self.label, total(second))
        )
        return Jet(gradient, diagonal, jets.crossed(neg(ONE), second, unit).outers)

    def _variables(self, expr: sp.Expr) -> list[sp.Symbol]:
        return [s for s in (*self.of_class, *self.of_row) if expr.has(s)]

    def _parts(self, expr: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr, bool]]:
        """Each weight, its part, and whether that is planned. The others are put together."""
        plain: dict[tuple[sp.Symbol, ...], sp.Expr] = {}
        for weight, part in parts.weighted(expr, [*self.of_class, *self.of_row], self.reduction.y):
            if self._needs_a_plan(part, variables := tuple(self._variables(part))):
                yield weight, part, True
            else:
                plain[variables] = plain.get(variables, 0) + weight * part
        yield from ((sp.S.One, part, False) for part in plain.values())

    def _needs_a_plan(self, part: sp.Expr, variables: Sequence[sp.Symbol]) -> bool:
        if not variables or any(s in self.reduction.sums for s in variables):
            return False
        if variables[1:] and self.of_odds.keys() & {*variables}:
            return False
        is_careful = self.is_careful and variables[0] in self.of_row
        return is_careful or not self.forms.is_plain(part, variables)

    def _joined(self, expr: sp.Expr, is_summed: bool) -> tuple[Node, Jet]:
        """Of `expr`, or of its sum over the classes."""
        values, found = [], []
        for weight, part, is_planned in self._parts(expr):
            variables = self._variables(part)
            f = (self.forms.planned if is_planned else self.forms.written)(part, variables)
            weigh = functools.partial(self._weighed, self.forms.written(weight)[()], is_summed)
            f = {by: weigh(x) for by, x in f.items()}
            values.append(f[()])
            match variables:
                case [p] if is_planned and p in self.of_odds:
                    both = weigh(self.forms.both_derivatives(part, p))
                    found.append(self.of_odds[p](f[p,], f[p, p], both))
                case [p] if p in self.of_mean and f[p,] is f[p, p]:
                    found.append(self.of_mean[p](weigh(self.forms.slope(part, p))))
                case _:
                    found.append(self._chained(f, variables))
                    self._watch(part, f)
        value = graph.total(values)
        value = (self._as_divergence(expr, value) if is_summed else None) or value
        return total(value) if value.classwise else value, jets.added(found)

    def _as_divergence(self, term: sp.Expr, value: Node) -> Node | None:
        """Where two softmaxes nearly agree, the terms of their divergence cancel in the sum.

        So each gives up its multiple of p - q, since those add up to 0.
        """
        shares, gap = self.forms.shares, sp.Dummy("gap", real=True)
        if self.label or len(both := [s for s in shares if term.has(s)]) != 2:
            return None
        p, q = sorted(both, key=lambda s: s not in self.of_class)
        if term.has(self.reduction.y) or (g := parts.divergence(term, p, q, gap)) is None:
            return None
        self.forms.inputs[gap] = sub(shares[p].log_p, shares[q].log_p)
        rate = g.diff(gap).xreplace({gap: 0})
        near = self.forms.stable(g - rate * (sp.exp(gap) - 1), [gap])[()]
        difference = product([self.forms.written(rate)[()], sub(shares[p].p, shares[q].p)])
        is_near = graph.less(graph.call("abs", self.forms.inputs[gap]), ONE)
        return node("where", is_near, product([shares[q].p, near]), sub(value, difference))

    def _weighed(self, weight: Node, is_summed: bool, x: Node) -> Node:
        """In a sum it has an entry for each class, which is 0 for any class that is left out."""
        if (x := product([weight, x])) is ZERO or not is_summed:
            return x
        return node("with_label", x, self.label, ZERO) if self.label else self.for_each_class(x)

    def for_each_class(self, x: Node) -> Node:
        z = self.forms.inputs[self.reduction.z]
        return x if x.classwise else node("where", graph.less(z, z), ZERO, x)

    def _chained(self, f: Partials, variables: Sequence[sp.Symbol]) -> Jet:
        def added_up(x: Node) -> Node:
            return total(x) if x.classwise else x

        own = [s for s in variables if s in self.of_class]
        if own[1:]:
            raise OutsideTheMethod("a term that holds two different softmaxes of the scores")
        shared = {s: self.of_row[s] for s in variables if s in self.of_row}
        found = [self.of_class[x](f[x,], f[x, x]) for x in own]
        found += [jet.through(added_up(f[s,]), added_up(f[s, s])) for s, jet in shared.items()]
        for x, (s, jet) in itertools.product(own, shared.items()):
            if f[x, s] is not ZERO:
                found.append(
                    jets.crossed(ONE, self.of_class[x](f[x, s], ZERO).gradient, jet.gradient)
                )
        for a, b in itertools.combinations(shared, 2):
            found.append(jets.crossed(added_up(f[a, b]), shared[a].gradient, shared[b].gradient))
        return jets.added(found)

    def _watch(self, part: sp.Expr, f: Partials) -> None:
        """A large derivative would magnify what underflow did to the probabilities."""
        variables = self._variables(part)
        is_bounded = self.forms.shares.keys() >= {*variables} and part.is_polynomial(*variables)
        for by, x in f.items() if self.reduction.charts and not is_bounded else ():
            if by and x.rowwise and not x.classwise:
                limit = graph.const(int(self._moderate) ** 2)
                self.forms.alarms.append(graph.less(limit, graph.call("abs", x)))
