"""A loss in the softmax of two classes, as a loss of one score."""

import sympy as sp

from lossproof.algebra.box import Box
from lossproof.calculus.classes.steps import ClassCalculus
from lossproof.calculus.identities import equal, justified
from lossproof.calculus.layout import length
from lossproof.calculus.lettering import spelled
from lossproof.calculus.tidy import Tidier
from lossproof.calculus.witness import Points
from lossproof.document import LOSS, Chain, Step
from lossproof.formula import vectors
from lossproof.formula.domain import REALS
from lossproof.formula.functions import sigmoid
from lossproof.formula.lexicon import symbol

_MAX_WRITTEN = 70  # the length of two classes' terms that are still worth a line
_GAIN = 0.8  # of the length, below which a shorter form is more than a moved sign


class TwoClasses:
    """The score z is z₁ - z₀, and the label y is y₁. `chains` is empty if that is not enough."""

    def __init__(self, calculus: ClassCalculus) -> None:
        formula, n = calculus.formula, calculus.notation
        self.chains, self.is_logistic = list[Chain](), False
        loss, z, y = n.without_own_names(calculus.opened(calculus.loss)), n.z, n.y
        is_a_sum = not any(x.has(vectors.total) for x in loss.atoms(sp.Pow, sp.log))
        if [*calculus.softmaxes] != [z] or loss.has(z) or not (n.is_one_hot and is_a_sum):
            return
        (p,) = n.shares
        z0, z1, p0, p1, y0, y1 = entries = [symbol(f"{x}_{i}") for x in (z, p, y) for i in (0, 1)]
        terms = vectors.added_up(loss, [{p: p0, y: y0}, {p: p1, y: y1}])
        if length(terms) > _MAX_WRITTEN or not formula.domains.keys().isdisjoint(entries):
            return
        self.names = (z, z1 - z0), (y, y1)
        share = sp.exp(z1) / (sp.exp(z0) + sp.exp(z1))
        box = Box.around(formula).where(z0, REALS)
        points = Points(box, {z1: z0 + z, p1: share, p0: 1 - p1, y1: y, y0: 1 - y, LOSS: terms})
        link = (
            Step(f"definition of {spelled(p)}", share),
            Step("divide above and below by the numerator", 1 / (1 + sp.exp(-z))),
            Step("definition of σ", sigmoid(z)),
        )
        one_class = terms.xreplace({p0: 1 - p1, y0: 1 - y, y1: y})
        steps = [
            Step("write out the sum", terms),
            Step(f"{spelled(y, p)} each add up to 1", one_class),
        ]
        logistic = -y * sp.log(p1) - (1 - y) * sp.log(1 - p1)
        self.is_logistic = equal(one_class, logistic, box, points.names)
        short = logistic if self.is_logistic else Tidier(Points(box, {p1: sigmoid(z)}))(one_class)
        if self.is_logistic or length(short) < _GAIN * length(one_class):
            why = "the logistic loss" if self.is_logistic else "simplify"
            steps.append(Step(why, short.xreplace({p1: sigmoid(z)} if self.is_logistic else {})))
        self.chains = [justified(c, points) for c in (Chain(p1, link), Chain(LOSS, tuple(steps)))]
