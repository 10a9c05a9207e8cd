"""The calculus of a loss over classes, as sections of a document."""

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence

import sympy as sp

from lossproof.calculus.classes.binary import TwoClasses
from lossproof.calculus.classes.lift import ClassBlocks
from lossproof.calculus.classes.notation import Indicator, Notation, rebuilt
from lossproof.calculus.classes.steps import ClassCalculus
from lossproof.calculus.kinks import bends_in
from lossproof.document import LOSS, Block, Chain, Nabla, Section, Step, Text
from lossproof.formula.classes import COUNTS
from lossproof.formula.domain import REALS
from lossproof.formula.vectors import K, OverClasses, logsumexp, opened, softmax, total
from lossproof.render.prose import blocks, cost, derivatives, proofs
from lossproof.render.prose.notation import definitions, maths, rewritten
from lossproof.render.prose.wording import (
    Parts,
    display,
    equal,
    listed,
    paragraph,
    phrase,
    predicted,
    say,
)

_NAMES = "gradient", "Hessian"


def formula_section(calculus: ClassCalculus) -> Section:
    formula, n = calculus.formula, calculus.notation
    z, y = map(n.shown, (n.z, n.y))
    words = "There are {} classes, numbered from 0, and class {} has the score {}."
    opening = phrase(words, K, n.k, z)
    if n.is_one_hot:
        opening += phrase(" The label {} is 1 for the true class {} and 0 for the others.", y, n.c)
    elif formula.has_label:
        opening += phrase(" The label has an entry {} for each class.", y)
    named = reversed(calculus.definitions.items())
    defined = [display(*n.shown(sp.Tuple(name, value))) for name, value in named]
    found: list[Block] = [Text(*opening), display(LOSS, n.shown(calculus.loss))]
    found += [Text("where"), *defined] if defined else []
    usual = {n.z: REALS, K: COUNTS} | ({n.y: formula.domains[n.y]} if n.is_one_hot else {})
    stated = {n.shown(x): d for x, d in formula.domains.items() if usual.get(x) != d}
    parts = (
        phrase(" Here {}.", derivatives.memberships(stated, formula.relations)) if stated else []
    )
    parts += definitions(calculus.atoms, calculus.argument)
    return Section("The formula", (*found, *paragraph(parts)))


def results(calculus: ClassCalculus, prediction: sp.Expr | None) -> Iterator[Block]:
    for order, name in enumerate(_NAMES, 1):
        yield Chain(Nabla(LOSS, order), (Step(name, calculus.matrix(order)),))
    if prediction is not None:
        yield _predicted(calculus, prediction, "prediction")


def softmax_sections(calculus: ClassCalculus) -> Iterator[Section]:
    found: list[Block] = []
    for one in calculus.softmaxes.values():
        entry = calculus.notation.shown(one.share)
        found += [say("The {} are positive, and they add up to 1:", entry)]
        found += derivatives.printable([calculus.sum_of(one)])
    if found and (chain := calculus.loss_in_scores()):
        found += [Text("In the scores, the loss is"), *derivatives.printable([chain])]
    yield from [Section("The softmax", tuple(found))] if found else ()


def section(calculus: ClassCalculus, order: int, chosen: Collection[str]) -> Section:
    """The gradient (`order` 1) or the Hessian, which derives its own parts if it stands alone."""
    found = list(_derivative(calculus, order, order == 1 or "gradient" not in chosen))
    if order > 1 or "hessian" not in chosen:
        found.append(derivatives.standing(calculus))
    return Section(_NAMES[order - 1].capitalize(), tuple(found))


def _derivative(calculus: ClassCalculus, order: int, is_first: bool) -> Iterator[Block]:
    n, parts = calculus.notation, calculus.parts(order)
    if is_first:
        words = "The Kronecker delta {} is 1 if {} and 0 otherwise. It is the slope of {} in {}, "
        words += "and it picks one term out of a sum."
        scores = n.shown(n.z), n.shown(n.z, n.j)
        yield say(words, n.shown(n.delta), equal(n.j, n.k), *scores)
        parts = calculus.parts(1) + parts if order > 1 else parts
    if parts:
        yield Text("First the parts, from the inside out:" if parts[1:] else "First one part:")
        yield from derivatives.printable(parts)
        yield Text("Then the whole:")
    first = [calculus.expansion] if calculus.expansion and order == 1 else []
    yield from derivatives.printable([*first, calculus.work[order - 1]])
    yield Text(f"As {'a matrix' if order > 1 else 'a column vector'}, it is")
    yield display(Nabla(LOSS, order), calculus.matrix(order))
    if calculus.results[order].has(total(n.y)):
        yield Text("Where the label's entries add up to 1, as probabilities do, that is")
        yield display(Nabla(LOSS, order), calculus.at_unit_sum(order))
    if bends_in(calculus.formula):
        yield Text("This holds inside each piece of the formula, and need not where two meet.")


def prediction_sections(calculus: ClassCalculus, prediction: sp.Expr | None) -> Iterator[Section]:
    if prediction is None:
        return
    n, named = calculus.notation, calculus.named(prediction)
    if calculus.formula.prediction is not None:
        why = Text("This prediction was given, not derived:")
    elif named in n.shares and (target := calculus.target_of(named)):
        words = "The gradient is linear in {}, and vanishes where each {}. So {} predicts its mean:"
        why = say(words, target, equal(*n.shown(sp.Tuple(named, target))), named)
    else:
        why = Text(
            "The prediction is the softmax that the loss is written in. It is not shown to give "
            "the classes' true probabilities where the expected loss is least."
        )
    yield Section("Prediction", (why, _predicted(calculus, prediction)))


def _predicted(calculus: ClassCalculus, prediction: sp.Expr, note: str = "") -> Chain:
    n, name = calculus.notation, sp.IndexedBase(predicted(calculus.formula).name)
    value = calculus.named(prediction)
    left = name[n.k] if n.is_per_class(value) else name.label
    return Chain(left, (Step(note, n.shown(opened(value))),))


def cost_sections(calculus: ClassCalculus) -> list[Section]:
    lift = ClassBlocks(calculus)
    rows = listed([matrix] for matrix in lift.matrices.values())
    held = listed([Nabla(LOSS, 1) if not x.is_Symbol else x] for x in lift.matrices)
    words = "Let the classes' weights be the columns of {}, and let each row of {} hold a row's {}."
    whole = (
        Text(*phrase(words, lift.W, rows, held), " Side by side, the gradients are"),
        display(sp.Derivative(lift.J, sp.Symbol(lift.W.name)), lift.whole_gradient()),
    )
    found = list(blocks.cost(lift, whole))
    if calculus.is_shift_invariant():
        words = (
            "Only differences of scores matter. So one vector added to every column of {} changes "
            "no loss, and a minimum is never unique. With the penalty, only the intercepts keep "
            "that freedom."
        )
        found.append(say(words, lift.W))
    return [Section(cost.TITLE, tuple(found))]


def binary_sections(calculus: ClassCalculus) -> Iterator[Section]:
    if (two := TwoClasses(calculus)).chains:
        names = listed([equal(*pair)] for pair in two.names)
        title = "Two classes" + " give the logistic loss" * two.is_logistic
        opening = say("Let {}, and write {}.", equal(K, 2), names)
        yield Section(title, (opening, *derivatives.printable(two.chains)))


def with_names_defined(sections: Iterable[Section], calculus: ClassCalculus) -> list[Section]:
    """Each section says what the sums' names and the unusual signs in it mean."""
    return [Section(s.title, tuple(_defining(s.blocks, calculus))) for s in sections]


def _defining(found: Sequence[Block], calculus: ClassCalculus) -> Iterator[Block]:
    n, everything = calculus.notation, sp.Tuple(*(x for block in found for x in maths(block)))
    sums = {name: n.shown(n.names[name]) for name in reversed(calculus.smooth.sums.named)}
    if everything.has(OverClasses):  # a proof of convexity, which speaks of whole vectors
        found = [rewritten(block, lambda x: _indexed(x, calculus)) for block in found]
    for block in found:
        yield block
        used, new = sp.Tuple(*maths(block)), list[Parts]()
        for name in [*sums]:  # from the last, which may use the others
            if used.has(name):
                new.insert(0, [equal(name, value := sums.pop(name))])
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
    shares = {softmax(exponent): one.share for exponent, one in calculus.softmaxes.items()}
    named = rebuilt(expr, shares)
    return n.shown(opened(named) if named.has(softmax, logsumexp) else named)


def _is_vector(shown: sp.Basic, n: Notation) -> bool:
    is_entry = isinstance(shown, sp.Indexed)
    return not is_entry and (shown in n.vectors or any(_is_vector(x, n) for x in shown.args))
