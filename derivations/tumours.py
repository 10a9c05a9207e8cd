"""From a tumour's size, and then its size and the patient's age, to a probability and a class."""

import matplotlib.figure
import numpy as np
import sympy as sp

import lossproof as lp
from lossproof.document import Figure, Section, Table, Text
from lossproof.render.plots import png
from lossproof.render.script import publish

sigmoid, k = lp.derive("sigmoid"), lp.derive("logistic").compile()
z, size, age = sp.symbols("z size age")
SCORES = [-10, -8, -6, -3, 0, 2, 3, 4, 10]
SIZES = [[5], [10], [15], [20], [25]]
PATIENTS = [[15, 40], [20, 40], [20, 50], [20, 70], [25, 50]]
ONE, TWO = ([0.5], -10), ([0.5, 0.1], -15)  # w and b


def signed(number):
    return f"{number:g}".replace("-", "−")


def predictions(names, X, w, b):
    results = zip(X, np.dot(X, w) + b, k.predict(X, w, b), k.classify(X, w, b), strict=True)
    rows = ((*map(str, x), signed(z), f"{p:.4f}", f"{c:g}") for x, z, p, c in results)
    return Table((*names, "z", "probability", "class"), tuple(rows))


def score(w, b, *features):
    return sp.Eq(z, sum(sp.nsimplify(wi) * x for wi, x in zip(w, features, strict=True)) + b)


figure = matplotlib.figure.Figure(figsize=(8.4, 3.3), layout="constrained")
left, right = figure.subplots(1, 2)
grid = np.linspace(0, 35, 200)
left.plot(grid, k.predict(grid[:, None], *ONE), linewidth=2)
left.plot(SIZES, k.predict(SIZES, *ONE), "o", color="black")
left.axhline(0.5, color="0.6", linewidth=0.8)
left.set(title="one feature", xlabel="size (mm)", ylabel="probability of malignancy")
left.spines[["top", "right"]].set_visible(False)
across, up = np.meshgrid(np.linspace(8, 32, 100), np.linspace(20, 85, 100))
p = k.predict(np.column_stack([across.ravel(), up.ravel()]), *TWO).reshape(across.shape)
shades = right.contourf(across, up, p, np.linspace(0, 1, 11), cmap="coolwarm")
right.contour(across, up, p, [0.5], colors="black")
right.plot(*np.transpose(PATIENTS), "o", color="black")
right.set(title="two features", xlabel="size (mm)", ylabel="age (years)")
figure.colorbar(shades, label="probability")

first_one = next(n for n in range(100) if k.prediction(n) == 1)
assert float(sigmoid.formula.subs(sigmoid.symbols["z"], first_one).evalf(30)) < 1
values = (
    Text("A score z becomes a probability through the sigmoid, ", sigmoid.formula, "."),
    Table(("z", "σ(z)"), tuple((signed(n), f"{k.prediction(n):.12f}") for n in SCORES)),
    Text(
        "Over the reals, σ stays between 0 and 1 and is at least 1/2 exactly when z is at least 0. "
        f"Neither holds of the values computed in float64. From z = {first_one} on the computed "
        f"value is 1, since 1 + exp(−z) rounds to 1. (σ({first_one}) itself, correctly rounded, is "
        f"still below 1.) At z = −1e−17 it is {k.prediction(-1e-17)}. So the class comes from the "
        f"sign of z: for z = −1e−17 it is {k.classify([[-1e-17]], [1], 0)[0]:g}."
    ),
)
one = (
    Text("Say that a fit has given ", score(*ONE, size), ", for a size in millimetres."),
    predictions(["size"], SIZES, *ONE),
    Text(
        "The probability is 1/2 where z = 0, at 20 mm. Each millimetre more multiplies the odds "
        f"by exp(0.5) = {np.exp(0.5):.4f}."
    ),
)
two = (
    Text("With the patient's age too, say that ", score(*TWO, size, age), "."),
    predictions(["size", "age"], PATIENTS, *TWO),
    Text(
        "A tumour of 20 mm at the age of 50 lies exactly on the boundary, and a tie goes to class "
        "1. Five more years count as much as one more millimetre."
    ),
    Figure("tumours.png", "Both models, with the rows of their tables."),
)
publish(
    __file__,
    "From a tumour's size to a probability",
    [Section("The sigmoid", values), Section("One feature", one), Section("Two features", two)],
    {"tumours.png": png(figure)},
)
