"""Newton's method for the logistic cost: its step, its stopping rule, and a run beside descent."""

import numpy as np
import sympy as sp

import lossproof as lp
from lossproof.document import Chain, Nabla, Section, Step, Table, Text
from lossproof.render.script import publish

loss = lp.derive("logistic")
m, J = sp.Symbol("m", positive=True), sp.Symbol("J")
X, D = sp.MatrixSymbol("X", 3, 2), sp.MatrixSymbol("D", 3, 3)
H, A = (sp.MatrixSymbol(name, 2, 2) for name in "HA")
w, d, g = (sp.MatrixSymbol(name, 2, 1) for name in "wdg")
p, y = (sp.MatrixSymbol(name, 3, 1) for name in ("sigma", "y"))
half = sp.S.Half


def checked(start, *steps):
    """A chain whose lines agree exactly on a small example."""
    example = {
        X: sp.Matrix([[1, 2], [1, -1], [1, 5]]),
        D: sp.diag(3, 4, 2) / 17,
        A: sp.Matrix([[2, 7], [1, -3]]),
        w: sp.Matrix([4, -9]),
        p: sp.Matrix([1, 5, 2]) / 7,
        y: sp.Matrix([0, 1, 1]),
    }
    example[H] = example[X].T * example[D] * example[X] / 3
    example[g] = example[X].T * (example[p] - example[y]) / 3
    example[d] = -example[H].solve(example[g])
    values = {symbol: sp.ImmutableMatrix(value) for symbol, value in example.items()}
    lines = (start, *(step.result for step in steps))
    assert len({line.xreplace(values).doit().as_explicit() for line in lines}) == 1
    return Chain(start, steps)


normal = sp.Inverse(sp.MatMul(X.T, D, X))
step = (
    Text(
        *("Let the first column of ", X, " be ones, so that ", w, " includes the intercept. "),
        *("In the score, the logistic loss has the gradient ", loss.gradient, " and the Hessian "),
        *(loss.hessian, ". With the Hessians of the ", m, " rows on the diagonal of ", D),
        *(", the mean cost ", J, " has"),
    ),
    Chain(g, (Step("", Nabla(J, 1)), Step("", sp.MatMul(1 / m, X.T, p - y)))),
    Chain(H, (Step("", Nabla(J, 2)), Step("", sp.MatMul(1 / m, X.T, D, X)))),
    Text(
        *("To second order, a move ", d, " changes the cost by "),
        sp.MatAdd(g.T * d, sp.MatMul(half, d.T, H, d)),
        *(". If ", X, " has independent columns, ", H, " is positive definite, so the change is "),
        *("least where its gradient ", g + H * d, " is zero:"),
    ),
    checked(
        d,
        Step("solve", -H.I * g),
        Step("the factors 1/m cancel", sp.MatMul(normal, X.T, y - p)),
    ),
    Text("The new weights are those of a weighted least-squares fit, refitted at each step:"),
    checked(
        w + d,
        Step("the step", sp.MatAdd(w, sp.MatMul(normal, X.T, y - p))),
        Step("a common factor", sp.MatMul(normal, X.T, D, X * w + D.I * (y - p))),
    ),
)
stopping = (
    Text("The step promises to lower the cost by half the square of the Newton decrement:"),
    checked(
        sp.MatAdd(g.T * d, sp.MatMul(half, d.T, H, d)),
        Step("Hd = −g", sp.MatMul(half, g.T, d)),
        Step("the step", sp.MatMul(-half, g.T, H.I, g)),
    ),
    Text(
        *("A change of units or origins replaces ", X, " by ", X * A, " for some invertible ", A),
        *(". The gradient becomes ", A.T * g, " and the Hessian ", A.T * H * A),
        ", but the scores move as before:",
    ),
    checked(
        sp.MatMul(-1, X, A, sp.Inverse(A.T * H * A), A.T, g),
        Step("inverse of a product", -X * H.I * g),
        Step("the step", X * d),
    ),
    Text(
        "So the promised fall is the same in any units, which the length of the gradient is not. "
        "That is why the trainer stops on it. Far from the optimum the promise can fail, and the "
        "trainer shortens a step until the cost does fall."
    ),
)

SIZES = np.array([2, 4, 5, 7, 8, 10, 11, 12, 13, 15.0])
LABELS = np.array([0, 0, 0, 0, 0, 1, 0, 1, 1, 1])
design, kernels = np.column_stack([np.ones(len(SIZES)), SIZES]), loss.compile()
optimum = -lp.Classifier(C=np.inf).fit(SIZES[:, None], LABELS).log_likelihood(
    SIZES[:, None], LABELS
) / len(SIZES)
descent = lp.Classifier(C=np.inf, solver="gradient_descent", learning_rate=0.05, max_iter=1000)
slow = descent.fit(SIZES[:, None], LABELS).cost_history_ - optimum
theta, rows = np.zeros(2), []
for iteration in range(7):
    value, slope, curvature = kernels.all(design @ theta, LABELS)
    move = -np.linalg.solve(design.T * curvature @ design, slope @ design)
    gaps = value.mean() - optimum, -slope @ design @ move / 2 / len(SIZES), slow[iteration]
    rows.append((str(iteration), *(f"{gap:.1e}".replace("-", "−") for gap in gaps)))
    theta += move
example = (
    Text(
        f"Ten made-up tumours have the sizes {', '.join(f'{s:g}' for s in SIZES)} mm and the "
        f"labels {', '.join(map(str, LABELS))}. From zero, the cost is this far above its minimum:"
    ),
    Table(("step", "Newton", "promised fall", "gradient descent"), tuple(rows)),
    Text(
        "Near the optimum the promise is the gap, and each step about doubles the correct digits. "
        f"Gradient descent at the rate 0.05 is still {slow[-1]:.3f} above after 1,000 steps."
    ),
)
sections = {"The step": step, "When to stop": stopping, "An example": example}
publish(__file__, "Newton's method", [Section(*section) for section in sections.items()])
