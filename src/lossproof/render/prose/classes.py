"""The calculus of a loss over classes, as sections of a document."""

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence

import sympy as sp

from lossproof.calculus.classes.binary import TwoClasses
from lossproof.calculus.classes.lift import ClassLift
from lossproof.calculus.classes.notation import Indicator, Notation
from lossproof.calculus.classes.steps import ClassCalculus
from lossproof.document import LOSS, Block, Chain, Nabla, Section, Text
from lossproof.formula.classes import COUNTS
from lossproof.formula.domain import REALS
from lossproof.formula.vectors import K, OverClasses, logsumexp, opened, softmax, total
from lossproof.render.prose import cost, derivatives, proofs
from lossproof.render.prose.joins import Joins
from lossproof.render.prose.notation import definitions, maths, rewritten
from lossproof.render.prose.wording import (
    Parts,
    display,
    equal,
    listed,
    memberships,
    paragraph,
    phrase,
    say,
    titled,
)


def as_understood(calculus: ClassCalculus) -> Iterator[Block]:
    formula, n = calculus.formula, calculus.notation
    z, y = map(n.shown, (n.z, n.y))
    words = "There are {} classes, numbered from 0, and class {} has the score {}."
    opening = phrase(words, K, n.k, z)
    if n.is_one_hot:
        opening += phrase(" The label {} is 1 for the true class {} and 0 for the others.", y, n.c)
    elif formula.has_label:
        opening += phrase(" The label has an entry {} for each class.", y)
    yield Text(*opening)
    yield display(LOSS, n.shown(calculus.loss))
    if named := [display(*n.shown(sp.Tuple(*pair))) for pair in calculus.definitions.items()]:
        yield Text("where")
        yield from reversed(named)
    usual = {n.z: REALS, K: COUNTS} | ({n.y: formula.domains[n.y]} if n.is_one_hot else {})
    stated = {n.shown(x): d for x, d in formula.domains.items() if usual.get(x) != d}
    parts = phrase(" Here {}.", memberships(stated, formula.relations)) if stated else []
    yield from paragraph(parts + definitions(calculus.atoms, calculus.argument))


def softmaxes(calculus: ClassCalculus) -> Iterator[Block]:
    for one in calculus.softmaxes.values():
        yield say("The {} are positive, and they add up to 1:", calculus.notation.shown(one.share))
        yield from derivatives.printable([calculus.sum_of(one)])
    if chain := calculus.loss_in_scores():
        yield from (Text("In the scores, the loss is"), *derivatives.printable([chain]))


def steps(
    calculus: ClassCalculus, joins: Joins, order: int, chosen: Collection[str]
) -> Iterator[Block]:
    n, remarks = calculus.notation, list[Block]()
    if order == 1 or "gradient" not in chosen:
        words = (
            "The Kronecker delta {} is 1 if {} and 0 otherwise. It is the slope of {} in {}, and "
            "it picks one term out of a sum."
        )
        yield say(words, n.shown(n.delta), equal(n.j, n.k), n.shown(n.z), n.shown(n.z, n.j))
    if calculus.results[order].has(total(n.y)):
        remarks += [Text("Where the label's entries add up to 1, as probabilities do, it is")]
        remarks += [display(Nabla(LOSS, order), calculus.at_unit_sum(order))]
    yield from derivatives.steps(calculus, joins, order, chosen, remarks)


def cost_sections(calculus: ClassCalculus) -> list[Section]:
    lift = ClassLift(calculus)
    held = listed(x if x.is_Symbol else Nabla(LOSS, 1) for x in lift.matrices)
    words = (
        "Let the classes' weights be the columns of {}, and let each row of {} hold a row's {}. "
        "Side by side, the gradients are"
    )
    whole = display(sp.Derivative(lift.J, sp.Symbol(lift.W.name)), lift.whole_gradient())
    lead = say(words, lift.W, listed(lift.matrices.values()), held)
    found = list(cost.derivatives(lift, [lead, whole]))
    if calculus.is_shift_invariant():
        words = (
            "Only differences of scores matter. So one vector added to every column of {} changes "
            "no loss, and a minimum is never unique. With the penalty, only the intercepts keep "
            "that freedom."
        )
        found.append(say(words, lift.W))
    return titled(cost.TITLE, found)


def binary_sections(calculus: ClassCalculus) -> list[Section]:
    if not (two := TwoClasses(calculus)).chains:
        return []
    opening = say("Let {}, and write {}.", equal(K, 2), listed(equal(*pair) for pair in two.names))
    title = "Two classes" + " give the logistic loss" * two.is_logistic
    return titled(title, (opening, *derivatives.printable(two.chains)))


def with_names_defined(sections: Iterable[Section], calculus: ClassCalculus) -> list[Section]:
    """Each section says what the sums' names and the unusual signs in it mean."""
    return [Section(s.title, tuple(_defining(s.blocks, calculus))) for s in sections]


def _defining(found: Sequence[Block], calculus: ClassCalculus) -> Iterator[Block]:
    n, everything = calculus.notation, maths(*found)
    sums = {name: n.shown(n.names[name]) for name in reversed(calculus.smooth.sums.named)}
    if everything.has(OverClasses):  # a proof of convexity, which speaks of whole vectors
        found = [rewritten(block, lambda x: _indexed(x, calculus)) for block in found]
    for block in found:
        yield block
        used, new = maths(block), list[sp.Basic]()
        for name in [*sums]:  # from the last, which may use the others
            if used.has(name):
                new.insert(0, equal(name, value := sums.pop(name)))
                used += (value,)
        yield from [say("Here {}.", listed(new))] if new else ()
    notes: Parts = []
    forms = (c.steps[-1].result for c in found if isinstance(c, Chain) and c.start.has(Nabla))
    products = (x for form in forms for x in form.atoms(sp.Mul) if x.is_commutative)
    if any(sum(_is_vector(factor, n) for factor in x.args) > 1 for x in products):
        notes.append(" Vectors are multiplied entry by entry, unless one is transposed.")
    if everything.has(Indicator):
        notes.append(" A test in square brackets is 1 where it holds, and 0 elsewhere.")
    yield from paragraph(notes)


def _indexed(expr: sp.Basic, calculus: ClassCalculus) -> sp.Basic:
    """With indices and summation signs, and each softmax by its name."""
    n = copy.copy(calculus.notation)
    n.vectors = n.vectors | {proofs.DIRECTION}
    named = calculus.named(expr)
    return n.shown(opened(named) if named.has(softmax, logsumexp) else named)


def _is_vector(shown: sp.Basic, n: Notation) -> bool:
    is_entry = isinstance(shown, sp.Indexed)
    return not is_entry and (shown in n.vectors or any(_is_vector(x, n) for x in shown.args))
