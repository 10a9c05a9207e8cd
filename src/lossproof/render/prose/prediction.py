"""What a score predicts, and why."""

from collections.abc import Iterator

import sympy as sp

from lossproof.calculus.layout import length
from lossproof.calculus.lettering import spelled
from lossproof.calculus.smooth import MAX_LINE
from lossproof.calculus.steps import Calculus, at_label
from lossproof.document import Block, Chain, Section, Step, Text
from lossproof.formula.reading import Formula, put_in
from lossproof.prove.facts.prediction import Prediction, derived
from lossproof.render.prose.derivatives import equation
from lossproof.render.prose.wording import equal, listed, predicted, say

_MAX_QUOTED = 30  # the length of a gradient that is still read easily inside a sentence
_WHY = {
    "mean": "The gradient is linear in the label, so the expected loss is least where the loss at "
    "the mean label is. The score {} is proved to minimise that when the mean is",
    "best label": "The score {} is proved to minimise the loss at this label, which need not be "
    "the mean:",
    "given": "This prediction for the score {} was given, not derived:",
}


def result(calculus: Calculus, prediction: sp.Expr | None) -> Iterator[Block]:
    if prediction is not None:
        yield from equation(predicted(calculus.formula), calculus.named(prediction), "prediction")


def sections(calculus: Calculus, prediction: sp.Expr | None) -> list[Section]:
    if prediction is None:
        return []
    formula, named = calculus.formula, calculus.named(prediction)
    found = derived(formula) if formula.prediction is None else None
    if found and found.kind == "probability":
        return [Section("Prediction", (*_held(formula, found), *_probability(calculus, named)))]
    why = say(_WHY[found.kind if found else "given"], formula.scores[0])
    if formula.scores[1:] and not found:
        why = Text("This prediction was given, not derived:")
    return [
        Section("Prediction", (*_held(formula, found), why, *equation(predicted(formula), named)))
    ]


def _held(formula: Formula, found: Prediction | None) -> Iterator[Block]:
    if found and (others := [[z] for z in formula.scores[1:]]):
        yield say("Hold {} fixed, at any value.", listed(others))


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
        values = ([equal(name, tidy(gradient.xreplace({y: k})))] for k, name in slopes.items())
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
