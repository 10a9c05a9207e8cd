"""Squared error on a sigmoid is not convex: on four rows its cost has two local minima."""

import matplotlib.figure
import numpy as np
import sympy as sp

import lossproof as lp
from lossproof.document import Figure, Section, Table, Text
from lossproof.prove.minima import extrema
from lossproof.render.plots import png
from lossproof.render.script import publish

X, Y = (1, 1, 1, 20), (0, 0, 1, 1)
SEARCHED, SHOWN = (-3, 3), (-2, 1.5)
squared = lp.derive("(p-y)^2", let={"p": "sigmoid(z)"}, assume="y in {0, 1}")
losses = {"squared error": squared, "cross-entropy": lp.derive("logistic")}
found = {name: extrema(d.understood, X, Y, SEARCHED) for name, d in losses.items()}


def enclosure(ball):
    """Six decimals below and above."""
    low, high = (ball.lower() * 10**6).floor(), (ball.upper() * 10**6).ceil()
    return f"[{float(low) / 10**6:.6f}, {float(high) / 10**6:.6f}]".replace("-", "−")


figure = matplotlib.figure.Figure(figsize=(8.4, 3.2), layout="constrained")
w = np.linspace(*SHOWN, 600)
for axes, (name, d) in zip(figure.subplots(1, 2), losses.items(), strict=True):
    loss = sp.lambdify(list(d.understood.domains), d.formula)  # accurate enough to draw
    cost = loss(np.outer(w, X), np.array(Y)).mean(axis=1)
    minima = np.array([(float(e.w), float(e.cost)) for e in found[name] if e.is_minimum])
    axes.plot(w, cost)
    axes.plot(*minima.T, "o", label="local minimum")
    axes.set(title=name, xlabel="w", ylabel="cost J")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)

weight, x, z = sp.symbols("w x z")
rows = tuple(
    (name, "minimum" if e.is_minimum else "maximum", enclosure(e.w), enclosure(e.cost))
    for name, points in found.items()
    for e in points
)
example = (
    Text(
        f"Take the rows (x, y) = {', '.join(map(str, zip(X, Y, strict=True)))} and the score ",
        *(sp.Eq(z, weight * x), ", with no intercept. The cost J is the mean loss. "),
        *("Ball arithmetic encloses every stationary point with ", abs(weight) <= SEARCHED[1]),
        ", and shows that there is no other:",
    ),
    Table(("loss", "kind", "w lies in", "J lies in"), rows),
    Text(
        "With squared error, descent from the left ends in the worse minimum. The row with x = 20 "
        "is badly wrong there, but the sigmoid is flat, so that row hardly pulls."
    ),
    Figure("squared_sigmoid.png", "The cost on the four rows, for both losses."),
)
sections = squared.sections("formula, gradient, hessian, convexity")
publish(
    __file__,
    "Why squared error on a sigmoid is not convex",
    [*sections, Section("Two local minima", example)],
    {"squared_sigmoid.png": png(figure)},
)
