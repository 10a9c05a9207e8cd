"""The calculus as sections of a document."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import sympy as sp

from lossproof.calculus.kinks import assemble
from lossproof.calculus.layout import length
from lossproof.calculus.lettering import spelled
from lossproof.calculus.rules import CONSTANT
from lossproof.calculus.smooth import ATOMS, MAX_LINE
from lossproof.calculus.steps import Calculus, Case, Entry, at_label
from lossproof.calculus.witness import DIGITS, POINTS
from lossproof.document import LOSS, Block, Chain, Nabla, Step, Text
from lossproof.formula.vectors import K
from lossproof.render.prose.joins import Joins
from lossproof.render.prose.likelihood import from_density
from lossproof.render.prose.notation import definitions
from lossproof.render.prose.wording import (
    Parts,
    display,
    equal,
    fits,
    listed,
    memberships,
    phrase,
    say,
)

_NAMES = "gradient", "Hessian"
_MARKS = {"proved": "", "checked": " (checked numerically)", "unchecked": " (not checked)"}
_MAX_REPEATED = 14  # the length of a result that is given again without the user's names
_MAX_GROWTH = 4  # and how much longer it may be for that: two letters may become functions
_MAX_PARTS, _MAX_PLAIN = 8, 3  # of more parts, those that take so few lines share a sentence


def equation(left: sp.Basic, right: sp.Basic, note: str = "") -> Iterator[Block]:
    """left = right. One that is too long to read gets names for its repeated parts."""
    if isinstance(right, sp.Piecewise) and length(right) > MAX_LINE:
        for number, (value, condition) in enumerate(right.args):
            opening = "Otherwise, where " if number else "Where "
            yield Text("Otherwise:") if condition == sp.true else Text(opening, condition, ":")
            yield from equation(left, value, note)
        return
    shared = []
    if length(right) > 2 * MAX_LINE:
        shared, (right,) = sp.cse(right, symbols=sp.numbered_symbols("τ_", start=1), order="none")
    yield display(left, right, note=note)
    if shared:
        yield Text("where")
        yield from (display(name, value) for name, value in shared)


def as_understood(calculus: Calculus) -> Iterator[Block]:
    formula = calculus.formula

    def understood(left: sp.Basic, written: sp.Expr, recognised: sp.Expr) -> Chain:
        new = [name for atom, name in ATOMS.items() if recognised.has(atom) > written.has(atom)]
        again = [Step(f"definition of {' and '.join(new)}", recognised)] if new else []
        return Chain(left, (Step("", written), *again))

    if formula.density is not None:
        yield from from_density(calculus)
    yield understood(calculus.name_of(), formula.written, calculus.loss)
    if formula.definitions:
        yield Text("where")
    for name, value in reversed(formula.definitions.items()):
        yield understood(name, value, calculus.definitions[name])
    joint = ", and" if formula.scores[1:] else " and"
    roles = _role("The score", formula.scores) + _role(f"{joint} the label", formula.labels)
    domains = memberships(formula.domains, formula.relations)
    yield say("{}, with {}.{}", roles, domains, definitions(calculus.atoms, calculus.argument))


def _role(noun: str, symbols: tuple[sp.Symbol, ...]) -> Parts:
    verb = "s are " if symbols[1:] else " is "
    return [noun + verb, *listed(symbols)] if symbols else []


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
    """Over classes, or for several scores if it fits on the page."""
    matrix = calculus.result(order)
    is_shown = calculus.formula.over_classes or (calculus.scores[1:] and fits(matrix))
    return display(Nabla(LOSS, order), matrix, note=note) if is_shown else None


def _whole(calculus: Calculus, joins: Joins, entry: Entry) -> sp.Expr:
    """A derivative, with no value where its pieces meet unless it is shown to have one."""
    whole = calculus.slopes[entry]
    if joins.is_smooth(len(entry)) or not isinstance(whole, sp.Piecewise):
        return whole
    inside = [(case.inside, case.slope(entry)) for case in calculus.cases]
    return assemble(inside, otherwise=False)


def steps(
    calculus: Calculus,
    joins: Joins,
    order: int,
    chosen: Collection[str],
    remarks: Iterable[Block] = (),
) -> Iterator[Block]:
    """To the gradient (`order` 1) or the Hessian, which derives its own parts if it is alone."""
    cases, parts = calculus.cases, calculus.parts(order)
    if order > 1 and "gradient" not in chosen:
        parts = calculus.parts(1) + parts
    if calculus.scores[1:] and order > 1:
        yield Text("The order of two derivatives does not matter, so each mixed one is taken once.")
    if parts:
        yield from _parts(parts)
        if not (cases[1:] or (order == 1 and (cases[0].expansion or cases[0].flag))):
            yield Text("Then the whole:")
    if cases[1:] and order == 1:
        yield Text("The formula is differentiated inside each of its pieces.")
    for case in cases:
        yield from _case(calculus, case, order)
    shared = [e for e in calculus.entries(order) if not calculus.slopes[e].has(sp.Piecewise)]
    if matrix := _as_matrix(calculus, order):
        shape = "a matrix" if order > 1 else "a column vector"
        ordered = phrase(" in the order {}", sp.Tuple(*calculus.scores)) * bool(calculus.scores[1:])
        yield from (say("As {}{}, that is", shape, ordered), matrix)
    elif cases[1:] and shared:
        results = (equal(calculus.name_of(e), calculus.slopes[e]) for e in shared)
        yield say("So every piece gives {}.", listed(results))
    yield from (*remarks, *joins.explained(order))
    if order > 1 or "hessian" not in chosen:
        yield _standing(calculus)


def _parts(parts: list[Chain]) -> Iterator[Block]:
    plain = [
        chain
        for chain in parts * (len(parts) > _MAX_PARTS)
        if not chain.steps[_MAX_PLAIN:] and all(step.status == "proved" for step in chain.steps)
    ]
    yield Text("First the parts, from the inside out:" if parts[1:] else "First one part:")
    yield from printable(chain for chain in parts if chain not in plain)
    if plain:
        slopes = (equal(chain.start, chain.steps[-1].result) for chain in plain)
        yield say("The definitions give at once {}.", listed(slopes))


def _standing(calculus: Calculus) -> Text:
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


def printable(chains: Iterable[Chain]) -> Iterator[Block]:
    """Without the lines that are too long to print, and with a mark on any that is not proved."""
    for chain in chains:
        if kept := [step for step in chain.steps if length(step.result) <= 2 * MAX_LINE]:
            yield Chain(
                chain.start, tuple(replace(s, rule=s.rule + _MARKS[s.status]) for s in kept)
            )
        if length(chain.steps[-1].result) > 2 * MAX_LINE:
            yield Text("The rules of differentiation give a long result:")
            yield from equation(chain.start, chain.steps[-1].result)


def _case(calculus: Calculus, case: Case, order: int) -> Iterator[Block]:
    if len(calculus.cases) > 1:
        yield Text("Where ", case.inside, ":")
    if order == 1:
        yield from printable(case.parts)
    if case.expansion and order == 1:
        yield Text("The loss is easier to differentiate in another form:")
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
            if (
                calculus.scores[1:]
                and (end := chain.steps[-1]).result == 0
                and CONSTANT in end.rule
            ):
                zeros.append(equal(chain.start, 0))
            else:
                yield from printable([chain])
    if zeros:
        yield say("What does not depend on a score has the slope 0 in it, so {}.", listed(zeros))


def _in_scores(calculus: Calculus, entry: Entry, chain: Chain) -> Chain:
    """With its result given again without the user's names, if it stays about as short."""
    if calculus.cases[1:] or calculus.has_blocks:
        return chain
    named, plain = calculus.slopes[entry], calculus.in_scores[entry]
    names = [name for name in calculus.names if named.has(name)]
    if not names or length(plain) > min(_MAX_REPEATED, length(named) + _MAX_GROWTH):
        return chain
    again = display(chain.start, plain, note=f"definition of {spelled(*names)}")
    proved = [s for s in calculus.justified(again, sp.true).steps if s.status == "proved"]
    return Chain(chain.start, (*chain.steps, *proved))
