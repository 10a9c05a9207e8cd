"""The softmax derivation as sections of a document. Each formula in them is a computed result."""

import sympy as sp

from lossproof.document import Block, Chain, Nabla, Section, Text
from lossproof.render.prose.wording import display, equal, say
from lossproof.softmax import convexity, matrices, slopes, stable
from lossproof.softmax.binary import two_classes
from lossproof.softmax.matrices import SCORE, D, J, P, W, X, Y, m, n, penalty
from lossproof.softmax.notation import K, M, S, T, c, definition, ell, j, k, mu, p, q, r, t, v, y, z


def _defined(name: sp.Expr) -> sp.Basic:
    return equal(name, definition(name))


def _as_vectors() -> list[Chain]:
    return [display(Nabla(ell, order), form) for order, form in enumerate(matrices.row_forms(), 1)]


def formula() -> Section:
    words = (
        "There are {} classes, numbered from 0, and class {} has the score {}. The label {} is 1 "
        "for the true class and 0 for the others. The calculus uses only that it adds up to 1."
    )
    defined = (display(name, definition(name)) for name in (ell, p[k], S))
    return Section("The formula", (say(words, K, k, z[k], y[k]), *defined))


def results(has_proof: bool) -> Section:
    words = f"It is convex in the scores{', as proved below' * has_proof}. The prediction is {{}}."
    return Section("Results", (*_as_vectors(), say(words, p.label)))


def softmax() -> Section:
    blocks = (
        say("The {} are positive, and they add up to 1:", p[k]),
        slopes.sum_of_probabilities(),
        Text("In the scores, the loss is"),
        slopes.log_sum_exp(),
    )
    return Section("The softmax", blocks)


def _softmax_slope() -> tuple[Block, ...]:
    delta = "The Kronecker delta {} is 1 if {} and 0 otherwise, so it picks one term out of a sum."
    words = say(delta, sp.KroneckerDelta(j, k), sp.Eq(j, k))
    return words, slopes.denominator_slope(), slopes.softmax_slope()


def gradient() -> Section:
    vector = Text("As a column vector, it is"), _as_vectors()[0]
    return Section("Gradient", (*_softmax_slope(), slopes.gradient(), *vector))


def hessian(follows_gradient: bool) -> Section:
    checks = "Each step is proved for a symbolic {}, and was checked again for 2 and 3 classes."
    parts = () if follows_gradient else _softmax_slope()
    matrix = Text("As a matrix, it is"), _as_vectors()[1]
    return Section("Hessian", (*parts, slopes.hessian(), *matrix, say(checks, K)))


def prediction() -> Section:
    words = "The gradient {} vanishes at {}, which is therefore the prediction."
    root = sp.Eq(y[j], slopes.prediction())
    return Section("Prediction", (say(words, slopes.result(slopes.gradient()), root),))


def convex() -> Section:
    evidence = convexity.decide()
    conclusion = (
        "So the loss is convex, for every {} and every label. The sum of squares is 0 only if all "
        "{} are equal, and the Hessian times such a direction does vanish:"
    )
    blocks = (
        say("Take any direction {}, and let {}. The curvature along it is", v.label, _defined(mu)),
        evidence.proof,
        say(conclusion, K, v[k]),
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
    penalised = sp.Symbol(f"{J}_{penalty}")
    shrunk = "The cost {} with an L2 penalty adds {} times the sum of the squared weights:"
    remarks = (
        "These forms were checked against explicit small matrices. The scores are linear in the "
        "weights, so the cost is convex as the loss is. Adding one number to every intercept "
        "changes no probability, so a minimum is never unique. One vector added to every column of "
        "{} changes none either, but with a penalty the best columns add up to 0."
    )
    blocks = (
        say(rows, n, X, equal(z[k], SCORE), P, Y, J, m),
        forms.weight_entry,
        forms.intercept_entry,
        say(columns, column[j], j, W, D, n, forms.curvature),
        display(by_matrix, forms.gradient),
        display(by_columns, forms.hessian_block),
        say(shrunk, penalised, penalty / (2 * m)),
        display(by_matrix.xreplace({J: penalised}), forms.penalised_gradient),
        display(by_columns.xreplace({J: penalised}), forms.penalised_block),
        say(remarks, W),
    )
    return Section("The cost over a data set", blocks)


def logistic() -> Section:
    names = sp.Eq(K, 2), sp.Eq(z.label, z[1] - z[0]), sp.Eq(y.label, y[1])
    blocks = say("Let {}, and write {} and {}.", *names), *two_classes()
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
        say(names, sp.exp(z[k]), 1 - p[k], _defined(t[k]), _defined(T), M, r[k], q[k]),
        forms["probability"],
        say("If the true class is {}, the loss is", c),
        forms["value"],
        say("or, where {} is about to underflow,", t[c]),
        forms["value_far"],
        Text("The gradient at the true class and at any other is"),
        forms["gradient_at_label"],
        forms["gradient_off_label"],
        say(hessian, forms["hessian_off_diagonal"].start),
        forms["hessian_diagonal"],
        Text("The Hessian times a direction needs no matrix:"),
        forms["hessian_product"],
    )
    return Section("Stable forms", blocks)
