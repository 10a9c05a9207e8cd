"""The gradient and Hessian of cross-entropy, for one score and for the cost over a data set."""

import lossproof as lp
from lossproof.render.script import publish

d = lp.derive("logistic")
publish(
    __file__,
    "The gradient of cross-entropy",
    d.sections("formula, gradient, hessian, prediction, cost"),
)
