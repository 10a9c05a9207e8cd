"""The calculus as sections of a document."""

from collections.abc import Iterable, Iterator

import sympy as sp

from lossproof.calculus.layout import length
from lossproof.calculus.rules import spelled
from lossproof.calculus.smooth import ATOMS, MAX_LINE
from lossproof.calculus.steps import Calculus, Case, at_label
from lossproof.calculus.witness import DIGITS, POINTS
from lossproof.document import ELL, Block, Chain, Section, Step, Text
from lossproof.facts import Predicted
from lossproof.formula.domain import Domain
from lossproof.formula.functions import Phi, phi
from lossproof.formula.reading import Formula
from lossproof.render.prose.likelihood import from_density
from lossproof.render.prose.wording import equal, listed, say, within

_MAX_REPEATED = 14  # the length of a result that is given again without the user's names
_MAX_GROWTH = 4  # and how much longer it may be for that: two letters may become functions


def slope(z: sp.Symbol, order: int) -> sp.Expr:
    """The name of the loss's derivative."""
    return ELL(z).diff(z, order)


def _predicted(formula: Formula) -> sp.Symbol:
    name = formula.label.name
    return sp.Symbol("ŷ" if name == "y" else f"{name}_pred")


def equation(left: sp.Basic, right: sp.Basic, note: str = "") -> Iterator[Block]:
    """left = right. One that is too long to read gets names for its repeated parts."""
    if isinstance(right, sp.Piecewise) and length(right) > MAX_LINE:
        for number, (value, condition) in enumerate(right.args):
            opening = "Otherwise, where " if number else "Where "
            yield Text("Otherwise:") if condition == sp.true else Text(opening, condition, ":")
            yield from equation(left, value, note)
        return
    if length(right) <= 2 * MAX_LINE:
        yield Chain(left, (Step(note, right),))
        return
    shared, (short,) = sp.cse(right, symbols=sp.numbered_symbols("τ_", start=1), order="none")
    yield Chain(left, (Step(note, short),))
    if shared:
        yield Text("where")
        yield from (Chain(name, (Step("", value),)) for name, value in shared)


def _membership(x: sp.Symbol, domain: Domain) -> sp.Basic:
    if domain.values:
        return sp.Contains(x, sp.FiniteSet(*map(sp.Rational, domain.values)), evaluate=False)
    low, high = sp.sympify(domain.low), sp.sympify(domain.high)
    if low.is_finite == high.is_finite:
        span = sp.Interval(low, high, not domain.low_closed, not domain.high_closed)
        return sp.Contains(x, span if low.is_finite else sp.Reals, evaluate=False)
    if low.is_finite:
        return sp.Rel(x, low, ">=" if domain.low_closed else ">", evaluate=False)
    return sp.Rel(x, high, "<=" if domain.high_closed else "<", evaluate=False)


def formula_section(calculus: Calculus) -> Section:
    """The formula as it was understood."""
    formula, z = calculus.formula, calculus.formula.score

    def understood(left: sp.Basic, written: sp.Expr, recognised: sp.Expr) -> Chain:
        new = [name for atom, name in ATOMS.items() if recognised.has(atom) > written.has(atom)]
        again = [Step(f"definition of {' and '.join(new)}", recognised)] if new else []
        return Chain(left, (Step("", written), *again))

    blocks: list[Block] = [understood(ELL(z), formula.written, calculus.loss)]
    if formula.density is not None:
        blocks[:0] = from_density(calculus)
    if formula.definitions:
        blocks.append(Text("where"))
    for name, value in reversed(formula.definitions.items()):
        blocks.append(understood(name, value, calculus.definitions[name]))
    memberships = (
        within(x, domain) if domain.holes or domain.is_whole else [_membership(x, domain)]
        for x, domain in formula.domains.items()
    )
    domains = listed([*memberships, *([tie] for tie in formula.relations)])
    roles = [
        "The score is ",
        z,
        *([" and the label is ", formula.label] if formula.has_label else []),
    ]
    atoms = [sp.Eq(a(z), a.definition(z), evaluate=False) for a in calculus.atoms if a is not Phi]
    sentences = [*roles, ", with ", *domains, "."]
    sentences += [" As usual, ", *listed([atom] for atom in atoms), "."] if atoms else []
    if Phi in calculus.atoms:
        sentences += [" The standard normal distribution function is ", Phi(z), ", with slope "]
        sentences += [phi(z), "."]
    return Section("The formula", (*blocks, Text(*sentences)))


def results(calculus: Calculus, prediction: sp.Expr | None) -> Iterator[Block]:
    yield from equation(slope(calculus.formula.score, 1), calculus.slopes[0], "gradient")
    yield from equation(slope(calculus.formula.score, 2), calculus.slopes[1], "Hessian")
    if prediction is not None:
        yield from equation(_predicted(calculus.formula), calculus.named(prediction), "prediction")


def derivative_sections(calculus: Calculus) -> list[Section]:
    gradient, hessian = (tuple(_derivative(calculus, order)) for order in (0, 1))
    checked = (
        f"Each step was checked against the one before, to {DIGITS} digits in ball arithmetic, at "
        f"up to {POINTS} points of the domain."
    )
    if calculus.unchecked:
        checked += f" For {calculus.unchecked} of them no point was found at which they are real."
    return [Section("Gradient", gradient), Section("Hessian", (*hessian, Text(checked)))]


def _shortened(chain: Chain) -> Chain:
    """`chain` without the lines that are too long to print."""
    kept = [step for step in chain.steps if length(step.result) <= 2 * MAX_LINE]
    return Chain(chain.start, tuple(kept))


def _printable(chains: Iterable[Chain]) -> Iterator[Block]:
    for chain in chains:
        if (short := _shortened(chain)).steps:
            yield short
        if short.steps[-1:] != chain.steps[-1:]:
            yield Text("The rules of differentiation give a long result:")
            yield from equation(chain.start, chain.steps[-1].result)


def _case(calculus: Calculus, case: Case, order: int) -> Iterator[Block]:
    z, y = calculus.formula.score, calculus.formula.label
    whole, in_z = calculus.slopes[order], calculus.in_z[order]
    *chains, last = case.work[order]
    if len(calculus.cases) > 1:
        yield Text("Where ", case.condition, ":")
    elif (names := [n for n in calculus.names if whole.has(n)]) and _is_repeated(calculus, order):
        last = Chain(last.start, (*last.steps, Step(f"definition of {spelled(*names)}", in_z)))
    if not order:
        yield from _printable(calculus.own_parts(case))
    if case.expansion and not order:
        yield Text("Expand the logarithm first, so that no product has to be differentiated:")
        yield from _printable([case.expansion])
    if chains and not order:
        split = equal(ELL(z), y * at_label(1)(z) + (1 - y) * at_label(0)(z))
        yield say("The loss has the form {}, so take one label at a time.", split)
    yield from _printable([*chains, last])


def _is_direct(calculus: Calculus) -> bool:
    return not any(case.expansion or len(case.work[0]) > 1 for case in calculus.cases)


def _is_repeated(calculus: Calculus, order: int) -> bool:
    """Whether a result is given again without the user's names: only if it stays about as short."""
    named, plain = length(calculus.slopes[order]), length(calculus.in_z[order])
    return plain <= min(_MAX_REPEATED, named + _MAX_GROWTH)


def _derivative(calculus: Calculus, order: int) -> Iterator[Block]:
    whole = calculus.slopes[order]
    if parts := calculus.parts(order):
        yield Text("One more derivative is needed:" if order else "First the parts, inside out:")
        yield from _printable(parts)
        yield from [Text("Then the whole:")] * (len(calculus.cases) == 1 and _is_direct(calculus))
    if len(calculus.cases) > 1 and not order:
        yield Text("The formula is differentiated inside each of its pieces.")
    for case in calculus.cases:
        yield from _case(calculus, case, order)
    if len(calculus.cases) > 1 and not whole.has(sp.Piecewise):
        yield Text(
            "So every piece gives ",
            sp.Eq(slope(calculus.formula.score, order + 1), whole, evaluate=False),
            ".",
        )
    if not order and (len(calculus.cases) > 1 or calculus.loss.has(sp.Abs)):
        yield Text(
            "Should two pieces meet in a kink or a jump, there is no derivative at that point, "
            "and the generated code follows a convention."
        )


_WHY = {
    "mean": "The gradient is linear in the label, so the expected loss is least where the loss at "
    "the mean label is. The score {} is proved to minimise that when the mean is",
    "best label": "The score {} is proved to minimise the loss at this label, which need not be "
    "the mean:",
    "given": "This prediction for the score {} was given, not derived:",
}


def prediction_section(calculus: Calculus, prediction: sp.Expr, kind: Predicted) -> Section:
    formula, prediction = calculus.formula, calculus.named(prediction)
    z, predicted = formula.score, _predicted(formula)
    if kind != "probability":
        return Section("Prediction", (say(_WHY[kind], z), *equation(predicted, prediction)))
    low, high = (at_label(label)(z).diff(z) for label in formula.label_values)
    template = (
        "Let {} have probability {}, and let a subscript give the label. The expected loss is "
        "stationary at the score {} when {}, so that score predicts"
    )
    balance = equal((1 - predicted) * low + predicted * high, 0)
    why = say(template, equal(formula.label, formula.label_values[1]), predicted, z, balance)
    steps = Step("solve", low / (low - high)), Step("the gradient at each label", prediction)
    proved = Text(
        "The two labels' losses move in opposite directions, so this lies between 0 and 1, and "
        "the score is proved to minimise the expected loss there."
    )
    return Section("Prediction", (why, _shortened(Chain(predicted, steps)), proved))
