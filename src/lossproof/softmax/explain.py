"""The softmax derivation as sections of a document. Each formula in them is a computed result."""

import sympy as sp

from lossproof.document import Block, Chain, Figure, Nabla, Section, Step, Text
from lossproof.softmax import convexity, derivatives, matrices, stable
from lossproof.softmax.binary import two_classes
from lossproof.softmax.matrices import SCORE, D, J, P, W, X, Y, m, n, penalty
from lossproof.softmax.notation import K, M, S, T, c, definition, ell, j, k, mu, p, q, r, t, v, y, z


def _text(words: str, *maths: sp.Basic) -> Text:
    """A paragraph with one of `maths` in place of each {}."""
    first, *rest = words.split("{}")
    return Text(first, *(part for pair in zip(maths, rest, strict=True) for part in pair))


def _equation(left: sp.Basic, right: sp.Basic) -> Chain:
    return Chain(left, (Step("", right),))


def _defined(name: sp.Expr) -> sp.Basic:
    return sp.Eq(name, definition(name), evaluate=False)


def _as_vectors() -> list[Chain]:
    return [
        _equation(Nabla(ell, order), form) for order, form in enumerate(matrices.row_forms(), 1)
    ]


def formula() -> Section:
    words = (
        "There are {} classes, numbered from 0, and class {} has the score {}. The label {} is 1 "
        "for the true class and 0 for the others. The calculus uses only that it adds up to 1."
    )
    defined = (_equation(name, definition(name)) for name in (ell, p[k], S))
    return Section("The formula", (_text(words, K, k, z[k], y[k]), *defined))


def results(plot: str) -> Section:
    verdict = _text("It is convex in the scores, as proved below. The prediction is {}.", p.label)
    caption = "The loss of the scores (z, 0, 0) when class y is true, and its derivatives in z."
    return Section("Results", (*_as_vectors(), verdict, Figure(plot, caption)))


def softmax() -> Section:
    delta = "The Kronecker delta {} is 1 if {} and 0 otherwise, so it picks one term out of a sum."
    blocks = (
        _text("The {} are positive, and they add up to 1:", p[k]),
        derivatives.sum_of_probabilities(),
        _text(delta, sp.KroneckerDelta(j, k), sp.Eq(j, k)),
        derivatives.denominator_slope(),
        derivatives.softmax_slope(),
        Text("In the scores, the loss is"),
        derivatives.log_sum_exp(),
    )
    return Section("The softmax", blocks)


def slopes() -> Section:
    root = sp.Eq(y[j], derivatives.prediction())
    checks = "Each step was checked for a symbolic {}, and again written out for 2 and 3 classes."
    blocks: tuple[Block, ...] = (
        derivatives.gradient(),
        _text("This vanishes at {}, which is therefore the prediction. Differentiate again:", root),
        derivatives.hessian(),
        Text("As a column vector and a matrix, they are"),
        *_as_vectors(),
        _text(checks, K),
    )
    return Section("Gradient and Hessian", blocks)


def convex() -> Section:
    evidence = convexity.decide()
    conclusion = (
        "So the loss is convex, for every {} and every label. The sum of squares is 0 only if all "
        "{} are equal, and the Hessian times such a direction does vanish:"
    )
    blocks = (
        _text(
            "Take any direction {}, and let {}. The curvature along it is", v.label, _defined(mu)
        ),
        evidence.proof,
        _text(conclusion, K, v[k]),
        evidence.flat,
        Text("The loss is convex but not strictly so: only differences of scores matter."),
    )
    return Section("Convexity", blocks)


def cost() -> Section:
    forms, column = matrices.cost_forms(), sp.IndexedBase("W")
    by_matrix, by_columns = sp.Derivative(J, column.label), sp.Derivative(J, column[j], column[k])
    rows = (
        "Row {} of {} has the scores {}. Its probabilities and its label are that row of {} and "
        "of {}. The cost {} is the mean loss of the {} rows."
    )
    columns = "Let {} be column {} of {}, and {} the diagonal matrix whose entry {} is {}. Then"
    remarks = (
        "These forms were checked against explicit small matrices. The scores are linear in the "
        "weights, so the cost is convex as the loss is. Without a penalty, adding one vector to "
        "every column of {} changes no probability, so a minimum is never unique."
    )
    blocks = (
        _text(rows, n, X, sp.Eq(z[k], SCORE, evaluate=False), P, Y, J, m),
        forms.weight_entry,
        forms.intercept_entry,
        _text(columns, column[j], j, W, D, n, forms.curvature),
        _equation(by_matrix, forms.gradient),
        _equation(by_columns, forms.hessian_block),
        _text("An L2 penalty adds {} times the sum of the squared weights:", penalty / (2 * m)),
        _equation(by_matrix, forms.penalised_gradient),
        _equation(by_columns, forms.penalised_block),
        _text(remarks, W),
    )
    return Section("The cost over a data set", blocks)


def logistic() -> Section:
    names = sp.Eq(K, 2), sp.Eq(z.label, z[1] - z[0]), sp.Eq(y.label, y[1])
    blocks = _text("Let {}, and write {} and {}.", *names), *two_classes()
    return Section("Two classes give the logistic loss", blocks)


def stable_forms() -> Section:
    forms = stable.forms()
    names = (
        "As written, {} overflows, and {} cancels when one class is nearly certain. Let {} and {}. "
        "The shift {} is the row's largest score, or 0 if the row is in range without it. The "
        "other classes' terms add up to {} and their probabilities to {}; neither is computed by a "
        "subtraction that could cancel."
    )
    hessian = "Off its diagonal the Hessian is {}, which needs no change. On the diagonal it is"
    blocks = (
        _text(names, sp.exp(z[k]), 1 - p[k], _defined(t[k]), _defined(T), M, r[k], q[k]),
        forms["probability"],
        _text("If the true class is {}, the loss is", c),
        forms["value"],
        _text("or, where {} is about to underflow,", t[c]),
        forms["value_far"],
        Text("The gradient at the true class and at any other is"),
        forms["gradient_at_label"],
        forms["gradient_off_label"],
        _text(hessian, forms["hessian_off_diagonal"].start),
        forms["hessian_diagonal"],
        Text("The Hessian times a direction needs no matrix:"),
        forms["hessian_product"],
    )
    return Section("Stable forms", blocks)
