"""The calculus as sections of a document."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import sympy as sp

from lossproof.calculus.kinks import assemble
from lossproof.calculus.layout import length
from lossproof.calculus.lettering import spelled
from lossproof.calculus.rules import CONSTANT
from lossproof.calculus.smooth import ATOMS, MAX_LINE
from lossproof.calculus.steps import Calculus, Case, Entry, at_label
from lossproof.calculus.witness import DIGITS, POINTS
from lossproof.document import LOSS, Block, Chain, Nabla, Section, Step, Text
from lossproof.formula.domain import Domain
from lossproof.formula.vectors import K
from lossproof.render.prose.joins import Joins
from lossproof.render.prose.likelihood import from_density
from lossproof.render.prose.notation import definitions
from lossproof.render.prose.wording import Parts, equal, fits, listed, phrase, say, within

_NAMES = "gradient", "Hessian"
_MARKS = {"proved": "", "checked": " (checked numerically)", "unchecked": " (not checked)"}
_MAX_REPEATED = 14  # the length of a result that is given again without the user's names
_MAX_GROWTH = 4  # and how much longer it may be for that: two letters may become functions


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


def memberships(domains: Mapping[sp.Expr, Domain], relations: Iterable[sp.Rel]) -> Parts:
    found = (
        within(x, domain) if domain.holes or domain.is_whole else [_membership(x, domain)]
        for x, domain in domains.items()
    )
    return listed([*found, *([tie] for tie in relations)])


def formula_section(calculus: Calculus) -> Section:
    """The formula as it was understood."""
    formula = calculus.formula

    def understood(left: sp.Basic, written: sp.Expr, recognised: sp.Expr) -> Chain:
        new = [name for atom, name in ATOMS.items() if recognised.has(atom) > written.has(atom)]
        again = [Step(f"definition of {' and '.join(new)}", recognised)] if new else []
        return Chain(left, (Step("", written), *again))

    blocks: list[Block] = [understood(calculus.name_of(), formula.written, calculus.loss)]
    if formula.density is not None:
        blocks[:0] = from_density(calculus)
    if formula.definitions:
        blocks.append(Text("where"))
    for name, value in reversed(formula.definitions.items()):
        blocks.append(understood(name, value, calculus.definitions[name]))
    domains = memberships(formula.domains, formula.relations)
    joint = ", and" if formula.scores[1:] else " and"
    roles = _role("The score", formula.scores) + _role(f"{joint} the label", formula.labels)
    sentences = [*roles, ", with ", *domains, ".", *definitions(calculus.atoms, calculus.argument)]
    return Section("The formula", (*blocks, Text(*sentences)))


def _role(noun: str, symbols: tuple[sp.Symbol, ...]) -> Parts:
    verb = "s are " if symbols[1:] else " is "
    return [noun + verb, *listed([s] for s in symbols)] if symbols else []


def results(calculus: Calculus, joins: Joins) -> Iterator[Block]:
    for order, name in enumerate(_NAMES, 1):
        if matrix := _as_matrix(calculus, order, name):
            yield matrix
            continue
        entries = calculus.entries(order)
        zeros = [e for e in entries if calculus.slopes[e] == 0 and entries[1:]]
        for place, entry in enumerate(e for e in entries if e not in zeros):
            note = "" if place else name
            yield from equation(calculus.name_of(entry), _whole(calculus, joins, entry), note)
        if zeros:
            yield say(f"The {name}'s other entries are 0.")


def _as_matrix(calculus: Calculus, order: int, note: str = "") -> Chain | None:
    """For several scores, if it fits on the page."""
    matrix = calculus.result(order)
    is_shown = calculus.scores[1:] and fits(matrix)
    return Chain(Nabla(LOSS, order), (Step(note, matrix),)) if is_shown else None


def _whole(calculus: Calculus, joins: Joins, entry: Entry) -> sp.Expr:
    """A derivative, with no value where its pieces meet unless it is shown to have one."""
    whole = calculus.slopes[entry]
    if joins.is_smooth(len(entry)) or not isinstance(whole, sp.Piecewise):
        return whole
    inside = [(calculus.inside(case), case.slope(entry)) for case in calculus.cases]
    return assemble(inside, otherwise=False)


def section(calculus: Calculus, joins: Joins, order: int, chosen: Collection[str]) -> Section:
    """The gradient (`order` 1) or the Hessian, which derives its own parts if it stands alone."""
    parts = calculus.parts(order)
    if order > 1 and "gradient" not in chosen:
        parts = calculus.parts(1) + parts
    blocks = [*_derivative(calculus, parts, order), *joins.explained(order)]
    if order > 1 or "hessian" not in chosen:
        blocks.append(standing(calculus))
    return Section("Hessian" if order > 1 else "Gradient", tuple(blocks))


def standing(calculus: Calculus) -> Text:
    points = f"to {DIGITS} digits in ball arithmetic, at up to {POINTS} points of the domain"
    statuses = [step.status for _, chain in calculus.chains() for step in chain.steps]
    if (proved := statuses.count("proved")) == len(statuses):
        every = f" for every {K}" * calculus.formula.over_classes
        return Text(
            f"Each step is proved exactly{every}, and was also checked numerically, {points}."
        )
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


def printable(chains: Iterable[Chain]) -> Iterator[Block]:
    for chain in chains:
        if (short := _shortened(chain)).steps:
            yield short
        if length(chain.steps[-1].result) > 2 * MAX_LINE:
            yield Text("The rules of differentiation give a long result:")
            yield from equation(chain.start, chain.steps[-1].result)


def _case(calculus: Calculus, case: Case, order: int) -> Iterator[Block]:
    if len(calculus.cases) > 1:
        yield Text("Where ", calculus.inside(case), ":")
    if order == 1:
        yield from printable(calculus.own_parts(case))
    if case.expansion and order == 1:
        yield Text("Expand the logarithm first, so that no product has to be differentiated:")
        yield from printable([case.expansion])
    if (y := case.flag) and order == 1:
        one, zero = (calculus.name_of((), at_label(n)) for n in (1, 0))
        what = phrase("value of {}", y) if calculus.formula.labels[1:] else "label"
        split = equal(calculus.name_of(), y * one + (1 - y) * zero)
        yield say("The loss has the form {}, so take one {} at a time.", split, what)
    zeros = []
    for entry in calculus.entries(order):
        *chains, last = case.work[entry]
        for chain in (*chains, _in_scores(calculus, entry, last)):
            if calculus.scores[1:] and _is_plainly_zero(chain):
                zeros.append([equal(chain.start, 0)])
            else:
                yield from printable([chain])
    if zeros:
        yield say("What does not depend on a score has the slope 0 in it, so {}.", listed(zeros))


def _is_plainly_zero(chain: Chain) -> bool:
    return chain.steps[-1].result == 0 and chain.steps[-1].rule.startswith(CONSTANT)


def _in_scores(calculus: Calculus, entry: Entry, chain: Chain) -> Chain:
    """With its result given again without the user's names, if it stays about as short."""
    names = [name for name in calculus.names if calculus.slopes[entry].has(name)]
    if calculus.cases[1:] or calculus.scores[1:] or not names:
        return chain
    named, plain = calculus.slopes[entry], calculus.in_scores[entry]
    if length(plain) > min(_MAX_REPEATED, length(named) + _MAX_GROWTH):
        return chain
    again = Chain(chain.start, (Step(f"definition of {spelled(*names)}", plain),))
    proved = [s for s in calculus.justified(again, sp.true).steps if s.status == "proved"]
    return Chain(chain.start, (*chain.steps, *proved))


def _is_direct(calculus: Calculus) -> bool:
    return not any(case.expansion or case.flag for case in calculus.cases)


def _derivative(calculus: Calculus, parts: list[Chain], order: int) -> Iterator[Block]:
    if calculus.scores[1:] and order > 1:
        yield Text("The order of two derivatives does not matter, so each mixed one is taken once.")
    if parts:
        yield Text("First the parts, from the inside out:" if parts[1:] else "First one part:")
        yield from printable(parts)
        yield from [Text("Then the whole:")] * (len(calculus.cases) == 1 and _is_direct(calculus))
    if len(calculus.cases) > 1 and order == 1:
        yield Text("The formula is differentiated inside each of its pieces.")
    for case in calculus.cases:
        yield from _case(calculus, case, order)
    shared = [e for e in calculus.entries(order) if not calculus.slopes[e].has(sp.Piecewise)]
    if matrix := _as_matrix(calculus, order):
        yield say("In the order {}, these make", sp.Tuple(*calculus.scores))
        yield matrix
    elif len(calculus.cases) > 1 and shared:
        results = ([equal(calculus.name_of(e), calculus.slopes[e])] for e in shared)
        yield say("So every piece gives {}.", listed(results))
