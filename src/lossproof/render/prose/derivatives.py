"""The calculus as sections of a document."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import sympy as sp

from lossproof.calculus.kinks import assemble
from lossproof.calculus.layout import length
from lossproof.calculus.lettering import spelled
from lossproof.calculus.smooth import ATOMS, MAX_LINE
from lossproof.calculus.steps import Calculus, Case, at_label
from lossproof.calculus.witness import DIGITS, POINTS
from lossproof.document import ELL, Block, Chain, Section, Step, Text
from lossproof.formula.domain import Domain
from lossproof.render.prose.joins import Joins
from lossproof.render.prose.likelihood import from_density
from lossproof.render.prose.notation import definitions
from lossproof.render.prose.wording import equal, listed, say, within

_NAMES = "gradient", "Hessian"
_MARKS = {"proved": "", "checked": " (checked numerically)", "unchecked": " (not checked)"}
_MAX_REPEATED = 14  # the length of a result that is given again without the user's names
_MAX_GROWTH = 4  # and how much longer it may be for that: two letters may become functions


def slope(z: sp.Symbol, order: int) -> sp.Expr:
    """The name of the loss's derivative."""
    return ELL(z).diff(z, order)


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
    sentences = [*roles, ", with ", *domains, ".", *definitions(calculus.atoms, z)]
    return Section("The formula", (*blocks, Text(*sentences)))


def results(calculus: Calculus, joins: Joins) -> Iterator[Block]:
    for order, name in enumerate(_NAMES, 1):
        whole = _whole(calculus, joins, order)
        yield from equation(slope(calculus.formula.score, order), whole, name)


def _whole(calculus: Calculus, joins: Joins, order: int) -> sp.Expr:
    """A derivative, with no value where its pieces meet unless it is shown to have one."""
    whole = calculus.slopes[order - 1]
    if joins.is_smooth(order) or not isinstance(whole, sp.Piecewise):
        return whole
    inside = [(calculus.inside(case), case.slope(order - 1)) for case in calculus.cases]
    return assemble(inside, otherwise=False)


def section(calculus: Calculus, joins: Joins, order: int, chosen: Collection[str]) -> Section:
    """The gradient (`order` 1) or the Hessian, which derives its own parts if it stands alone."""
    parts = calculus.parts(order - 1)
    if order > 1 and "gradient" not in chosen:
        parts = calculus.parts(0) + parts
    blocks = [*_derivative(calculus, parts, order - 1), *joins.explained(order)]
    if order > 1 or "hessian" not in chosen:
        blocks.append(_standing(calculus))
    return Section("Hessian" if order > 1 else "Gradient", tuple(blocks))


def _standing(calculus: Calculus) -> Text:
    points = f"to {DIGITS} digits in ball arithmetic, at up to {POINTS} points of the domain"
    statuses = [step.status for _, chain in calculus.chains() for step in chain.steps]
    if (proved := statuses.count("proved")) == len(statuses):
        return Text(f"Each step is proved exactly, and was also checked numerically, {points}.")
    words = f"Of the {len(statuses)} steps to the two derivatives, {proved} are proved exactly."
    if checked := statuses.count("checked"):
        words += f" Another {checked} were only checked numerically, {points}."
    if calculus.unchecked:
        words += f" For {calculus.unchecked}, no point was found at which they are real."
    return Text(words)


def _shortened(chain: Chain) -> Chain:
    """`chain` without the lines that are too long to print, and with a mark on any not proved."""
    kept = (step for step in chain.steps if length(step.result) <= 2 * MAX_LINE)
    return Chain(chain.start, tuple(replace(s, rule=s.rule + _MARKS[s.status]) for s in kept))


def _printable(chains: Iterable[Chain]) -> Iterator[Block]:
    for chain in chains:
        if (short := _shortened(chain)).steps:
            yield short
        if length(chain.steps[-1].result) > 2 * MAX_LINE:
            yield Text("The rules of differentiation give a long result:")
            yield from equation(chain.start, chain.steps[-1].result)


def _case(calculus: Calculus, case: Case, order: int) -> Iterator[Block]:
    z, y = calculus.formula.score, calculus.formula.label
    whole, in_z = calculus.slopes[order], calculus.in_z[order]
    *chains, last = case.work[order]
    if len(calculus.cases) > 1:
        yield Text("Where ", calculus.inside(case), ":")
    elif (names := [n for n in calculus.names if whole.has(n)]) and _is_repeated(calculus, order):
        again = Chain(last.start, (Step(f"definition of {spelled(*names)}", in_z),))
        proved = [s for s in calculus.justified(again, sp.true).steps if s.status == "proved"]
        last = Chain(last.start, (*last.steps, *proved))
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


def _derivative(calculus: Calculus, parts: list[Chain], order: int) -> Iterator[Block]:
    whole = calculus.slopes[order]
    if parts:
        yield Text("First the parts, from the inside out:" if parts[1:] else "First one part:")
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
