"""The softmax derivation as sections of a document. Each formula in them is a computed result."""

import sympy as sp

from lossproof.document import Chain, Section, Step, Text
from lossproof.softmax import convexity, derivatives, matrices, stable
from lossproof.softmax.binary import two_classes
from lossproof.softmax.matrices import SCORE, D, J, P, W, X, Y, m, n, penalty
from lossproof.softmax.notation import K, M, S, T, c, definition, ell, j, k, mu, p, q, r, t, v, y, z

_H, _GRADIENT = sp.Symbol("H"), sp.Symbol("g")


def _equation(left: sp.Basic, right: sp.Basic, rule: str = "") -> Chain:
    return Chain(left, (Step(rule, right),))


def _defined(name: sp.Expr) -> sp.Basic:
    return sp.Eq(name, definition(name), evaluate=False)


def formula() -> Section:
    return Section(
        "The formula",
        (
            Text(
                *("There are ", K, " classes, numbered from 0, and class ", k, " has the score "),
                *(z[k], ". The label ", y[k], " is 1 for the true class and 0 for the others. "),
                "The calculus uses only that the label adds up to 1.",
            ),
            *(_equation(name, definition(name)) for name in (ell, p[k], S)),
        ),
    )


def calculus() -> list[Section]:
    gradient, hessian = matrices.row_forms()
    softmax = (
        Text("The ", p[k], " are positive, and they add up to 1:"),
        derivatives.sum_of_probabilities(),
        Text(
            *("The Kronecker delta ", sp.KroneckerDelta(j, k), " is 1 if ", sp.Eq(j, k)),
            " and 0 otherwise, so it picks one term out of a sum.",
        ),
        derivatives.denominator_slope(),
        derivatives.softmax_slope(),
        Text("In the scores, the loss is"),
        derivatives.log_sum_exp(),
    )
    slopes = (
        derivatives.gradient(),
        Text(
            *("This vanishes at ", sp.Eq(y[j], derivatives.prediction())),
            ", which is therefore the prediction. Differentiating again,",
        ),
        derivatives.hessian(),
        Text("With the classes in columns, the gradient and the Hessian are"),
        _equation(_GRADIENT, gradient),
        _equation(_H, hessian),
        Text(
            *("Each step was checked for a symbolic ", K),
            ", and again with every sum written out for two and for three classes.",
        ),
    )
    return [Section("The softmax", softmax), Section("Gradient and Hessian", slopes)]


def convex() -> Section:
    proof = convexity.prove()
    return Section(
        "Convexity",
        (
            Text("Take any direction ", v.label, ", and write ", _defined(mu), ". Then vᵀHv is"),
            proof.curvature,
            Text(
                *(
                    "So the loss is convex, for every ",
                    K,
                    " and every label. The sum of squares is",
                ),
                *(" 0 only if all ", v[k], " are equal, and along that direction it is:"),
            ),
            proof.along_ones,
            Text("The loss is convex but not strictly so: only differences of scores matter."),
        ),
    )


def cost() -> Section:
    forms = matrices.cost_forms()
    columns = sp.IndexedBase("W")
    by_matrix = sp.Derivative(J, sp.Symbol("W"))
    by_columns = sp.Derivative(J, columns[j], columns[k])
    return Section(
        "The cost over m rows",
        (
            Text(
                *("Row ", n, " of ", X, " has the scores ", sp.Eq(z[k], SCORE, evaluate=False)),
                *(". Its probabilities and its label are row ", n, " of ", P, " and of ", Y),
                *(". The cost ", J, " is the mean loss of the ", m, " rows."),
            ),
            forms.weight_entry,
            forms.intercept_entry,
            Text(
                *("Let ", columns[j], " be column ", j, " of ", W, ", and ", D),
                *(" the diagonal matrix whose entry ", n, " is ", forms.curvature, ". Then"),
            ),
            _equation(by_matrix, forms.gradient),
            _equation(by_columns, forms.hessian_block),
            Text("With the L2 penalty ", penalty / (2 * m), " ‖W‖² added to the cost,"),
            _equation(by_matrix, forms.penalised_gradient),
            _equation(by_columns, forms.penalised_block),
            Text(
                "These forms were checked against explicit small matrices. The scores are linear "
                "in the weights, so the cost is convex as the loss is. Without a penalty, adding "
                "one vector to every column of ",
                *(W, " changes no probability, so a minimum is never unique."),
            ),
        ),
    )


def logistic() -> Section:
    score, label = sp.Eq(z.label, z[1] - z[0]), sp.Eq(y.label, y[1])
    intro = Text("Let ", sp.Eq(K, 2), ", and write ", score, " and ", label, ".")
    return Section("Two classes give the logistic loss", (intro, *two_classes()))


def stable_forms() -> Section:
    forms = stable.forms()
    return Section(
        "Stable forms",
        (
            Text(
                *("As written, ", sp.exp(z[k]), " overflows, and ", 1 - p[k], " cancels when one "),
                *("class is nearly certain. Let ", _defined(t[k]), " and ", _defined(T), ". The "),
                *("shift ", M, " is the row's largest score, or 0 if the row is in range without "),
                *("it. The other classes' terms add up to ", r[k], " and their probabilities to "),
                *(q[k], "; both are computed as sums, never as differences."),
            ),
            forms["probability"],
            Text("If the true class is ", c, ", the loss is"),
            forms["value"],
            Text("or, where ", t[c], " is about to underflow,"),
            forms["value_far"],
            Text("The gradient at the true class and at any other is"),
            forms["gradient_at_label"],
            forms["gradient_off_label"],
            Text(
                *("Off its diagonal the Hessian is ", forms["hessian_off_diagonal"].start),
                ", which needs no change. On the diagonal it is",
            ),
            forms["hessian_diagonal"],
            Text("The Hessian times a direction needs no matrix:"),
            forms["hessian_product"],
        ),
    )
