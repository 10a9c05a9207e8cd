"""Maximum likelihood for logistic regression: from Bernoulli's law to reweighted least squares."""

import numpy as np

import lossproof as lp
from lossproof.document import Section, Table, Text
from lossproof.render.script import publish

d = lp.derive("p^y * (1-p)^(1-y)", let={"p": "sigmoid(z)"}, assume="y in {0, 1}", density=True)

SIZES = np.array([2, 4, 5, 7, 8, 10, 11, 12, 13, 15.0])
LABELS = np.array([0, 0, 0, 0, 0, 1, 0, 1, 1, 1])
X, kernels = np.column_stack([np.ones(len(SIZES)), SIZES]), d.compile()
w, rows = np.zeros(2), []
for step in range(8):
    z = X @ w
    loss, slope, weights = kernels.all(z, LABELS)
    rows.append((str(step), *(f"{x:.6f}".replace("-", "−") for x in (*w, -loss.sum()))))
    information = X.T * weights @ X
    w = np.linalg.solve(information, X.T * weights @ (z - slope / weights))
errors = np.sqrt(np.diag(np.linalg.inv(information)))

example = (
    Text(
        f"Ten made-up tumours have the sizes {', '.join(f'{s:g}' for s in SIZES)} mm and the "
        f"labels {', '.join(map(str, LABELS))}. From zero, the reweighted fits give:"
    ),
    Table(("step", "intercept", "weight of the size", "log-likelihood"), tuple(rows)),
    Text(
        "The standard errors are the roots of the diagonal of the inverse information: "
        f"{errors[0]:.3f} for the intercept and {errors[1]:.3f} for the size."
    ),
)
sections = [section for section in d.calculus() if section.title != "Prediction"]
title = "Maximum likelihood for logistic regression"
publish(__file__, title, [*sections, Section("An example", example)])
