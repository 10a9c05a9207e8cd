"""The L2 penalty shrinks every weight, and the L1 penalty sets some to exactly zero."""

import numpy as np
import sympy as sp

import lossproof as lp
from lossproof.document import Chain, Section, Step, Table, Text
from lossproof.render.script import publish

w, u, rho = sp.symbols("w u rho", real=True)
h, m, C, alpha, l1, l2 = sp.symbols("h m C alpha lambda_1 lambda_2", positive=True)
J, q, g = sp.symbols("J q g")


def checked(start, *steps):
    """A chain whose lines SymPy finds equal."""
    assert all(sp.simplify((step.result - start).doit()) == 0 for step in steps)
    return Chain(start, steps)


cost = (
    Text(
        *("Each weight ", w, " adds ", l2 * w**2 / 2 + l1 * abs(w), " to the mean loss ", J),
        *(" of ", m, " rows. The intercept adds nothing. The estimators take ", C, " and "),
        *(rho, ", which is l1_ratio, as scikit-learn does:"),
    ),
    Chain(l2, (Step("", (1 - rho) / (C * m)),)),
    Chain(l1, (Step("", rho / (C * m)),)),
    Text(
        *(
            "Hold the other weights still. Near its minimum ",
            u,
            ", the mean loss is a parabola in ",
        ),
        *(w, " with curvature ", h, ". Up to a constant, the penalised cost is then"),
    ),
    Chain(q, (Step("", (parabola := h * (w - u) ** 2 / 2) + l2 * w**2 / 2 + l1 * abs(w)),)),
)

smooth = parabola + l2 * w**2 / 2
ridge = (
    Text("With ", sp.Eq(l1, 0, evaluate=False), " the cost is smooth, and its slope is"),
    checked(sp.Derivative(smooth, w), Step("power rule", h * (w - u) + l2 * w)),
    Text("That is zero at"),
    Chain(w, (Step("", sp.solve(smooth.diff(w), w)[0]),)),
    Text(
        *("The weight shrinks by a factor, most where the data give it little curvature, and is "),
        *("zero only if ", u, " is. In gradient descent at the rate ", alpha, ", where ", g),
        " is the slope of the mean loss, the penalty is a decay before each step:",
    ),
    checked(w - alpha * (g + l2 * w), Step("collect", (1 - alpha * l2) * w - alpha * g)),
    Text(
        "The penalty grows without bound and the logistic loss is never negative, so with both "
        "classes present a minimum exists even if the rows are separated. It is unique even if "
        "columns repeat, since every weight now has some curvature."
    ),
)

sides = {sign: smooth + sign * l1 * w for sign in (1, -1)}
roots = {sign: sp.solve(side.diff(w), w)[0] for sign, side in sides.items()}
threshold = sp.Piecewise((roots[1], h * u > l1), (roots[-1], h * u < -l1), (0, True))
lasso = (
    Text(abs(w), " has a corner at zero, so take each side alone. To the right, then to the left:"),
    *(
        checked(sp.Derivative(side, w), Step(rule, h * (w - u) + l2 * w + sign * l1))
        for (sign, side), rule in zip(sides.items(), ("w > 0", "w < 0"), strict=True)
    ),
    Text(
        *("The first is zero at a positive ", w, " only if ", h * u > l1, ", and the second at a "),
        *("negative one only if ", h * u < -l1, ". Otherwise the cost rises on both sides of "),
        "zero. The minimum is the soft threshold:",
    ),
    Chain(w, (Step("", threshold),)),
    Text(
        *("At zero the slope of the mean loss is ", -h * u, ". So a weight stays at exactly zero "),
        *("for as long as that slope is no steeper than ", l1, ". This holds for any smooth "),
        "convex loss, and the trainer uses it to choose which weights may move.",
    ),
)

index = np.arange(60)
X = np.column_stack([np.sin(index), np.cos(2 * index), np.sin(5 * index)])
y = X @ [2, -1, 0] + 2 * np.sin(index**2) > 0
last = 1 / np.abs((y - y.mean()) @ X).max()
assert not lp.Classifier(C=0.999 * last, l1_ratio=1).fit(X, y).coef_.any()
assert lp.Classifier(C=1.001 * last, l1_ratio=1).fit(X, y).coef_.any()


def weights(C, l1_ratio):
    fitted = lp.Classifier(C=C, l1_ratio=l1_ratio).fit(X, y).coef_[0]
    return ", ".join(f"{weight:.3f}" if weight else "0" for weight in fitted).replace("-", "−")


example = (
    Text(
        "Sixty made-up rows have three features. The label depends on the first two, and "
        "not on the third. The logistic weights are:"
    ),
    Table(
        ("C", "L2", "L1"),
        tuple((str(C), weights(C, 0), weights(C, 1)) for C in (100, 1, 0.3, 0.15, 0.05)),
    ),
    Text(f"By the condition on the slopes, every L1 weight is zero up to C = {last:.4f}."),
)
sections = {
    "The cost": cost,
    "The L2 penalty": ridge,
    "The L1 penalty": lasso,
    "An example": example,
}
publish(__file__, "The L1 and L2 penalties", [Section(*section) for section in sections.items()])
