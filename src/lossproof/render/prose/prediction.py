"""What a score predicts, and why."""

from collections.abc import Iterator

import sympy as sp

from lossproof.calculus.classes.steps import ClassCalculus
from lossproof.calculus.layout import length
from lossproof.calculus.lettering import spelled
from lossproof.calculus.smooth import MAX_LINE
from lossproof.calculus.steps import Calculus, at_label
from lossproof.document import Block, Chain, Step, Text
from lossproof.formula import vectors
from lossproof.formula.reading import put_in
from lossproof.prove.facts.prediction import derived
from lossproof.render.prose.derivatives import equation
from lossproof.render.prose.wording import equal, listed, predicted, say

_MAX_QUOTED = 30  # the length of a gradient that is still read easily inside a sentence
_WHY = {
    "mean": "The gradient is linear in the label, so the expected loss is least where the loss at "
    "the mean label is. The score {} is proved to minimise that when the mean is",
    "best label": "The prediction is the label for which the score {} is proved to be best. It "
    "need not be the mean:",
}


def stated(calculus: Calculus, prediction: sp.Expr, note: str = "") -> Iterator[Block]:
    name, value = predicted(calculus.formula), calculus.named(prediction)
    if isinstance(calculus, ClassCalculus):
        n = calculus.notation
        name = sp.IndexedBase(name.name)[n.k] if n.is_per_class(value) else name
        value = n.shown(vectors.opened(value))
    return equation(name, value, note)


def explained(calculus: Calculus, prediction: sp.Expr) -> Iterator[Block]:
    formula, named = calculus.formula, calculus.named(prediction)
    if formula.prediction is not None:
        yield Text("This prediction was given, not derived:")
    elif isinstance(calculus, ClassCalculus):
        yield _of_a_softmax(calculus, named)
    elif found := derived(formula):
        if others := formula.scores[1:]:
            yield say("Hold {} fixed, at any value.", listed(others))
        if found.kind == "probability":
            yield from _probability(calculus, named)
            return
        yield say(_WHY[found.kind], formula.scores[0])
    yield from stated(calculus, prediction)


def _of_a_softmax(calculus: ClassCalculus, share: sp.Expr) -> Text:
    n = calculus.notation
    if share in n.shares and (target := calculus.target_of(share)):
        words = "The gradient is linear in {}, and vanishes where each {}. So {} predicts its mean:"
        return say(words, target, equal(*n.shown(sp.Tuple(share, target))), share)
    return Text(
        "The prediction is the softmax that the loss is written in. It is not shown to give the "
        "classes' true probabilities where the expected loss is least."
    )


def _probability(calculus: Calculus, named: sp.Expr) -> Iterator[Block]:
    formula = calculus.formula
    z, y, share = formula.scores[0], formula.label, predicted(formula)
    slopes = {label: calculus.name_of((z,), at_label(label)) for label in formula.label_values}
    low, high = slopes.values()
    template = (
        "Let {} have probability {}, and let a subscript give the label. The expected loss is "
        "stationary at the score {} when {}."
    )
    balance = equal((1 - share) * low + share * high, 0)
    yield say(template, equal(y, formula.label_values[1]), share, z, balance)
    gradient, opened = calculus.slopes[z,], put_in(calculus.definitions)
    plain = not any(opened[name].has(y) for name in gradient.free_symbols & opened.keys())
    if plain and length(gradient) < _MAX_QUOTED and not gradient.has(sp.Piecewise):
        tidy = calculus.cases[0].smooth.tidy
        values = (equal(name, tidy(gradient.xreplace({y: k}))) for k, name in slopes.items())
        yield say("Here {}.", listed(values))
    steps = [Step("solve", low / (low - high))]
    steps += [Step("the gradient at each label", named)] * (length(named) <= 2 * MAX_LINE)
    if named in opened and opened[named].is_Function and opened[named].args == (z,):
        steps.append(Step(f"definition of {spelled(named)}", opened[named]))
    yield Chain(share, tuple(steps))
    yield Text(
        "The two labels' losses move in opposite directions, so this lies between 0 and 1, and "
        "the score is proved to minimise the expected loss there."
    )
