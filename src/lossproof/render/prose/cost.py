"""The cost of a linear model over a data set, and the normal equations."""

from collections.abc import Iterator

import sympy as sp

from lossproof.calculus.lift import (
    Blocks,
    Column,
    Diagonal,
    Lift,
    Squares,
    is_short,
    matrix_product,
)
from lossproof.calculus.steps import Calculus
from lossproof.document import Block, Chain, Nabla, Section, Step, Text
from lossproof.render.prose import blocks
from lossproof.render.prose.wording import display, equal, listed, phrase, say

TITLE = "The cost over the rows of a data set"


def sections(calculus: Calculus) -> list[Section]:
    if calculus.has_blocks:
        return [Section(TITLE, tuple(blocks.cost(Blocks(calculus))))]
    lift = Lift(calculus)
    found = [Section(TITLE, tuple(_cost(lift)))]
    if squares := lift.squares():
        found.append(Section("The normal equations", tuple(_normal_equations(lift, squares))))
    return found


def model(lift: Lift) -> Iterator[Block]:
    words = (
        "A linear model gives row {} the score {} from its {} features. One more feature, {}, "
        "makes the weight {} the intercept {}."
    )
    yield say(words, lift.i, lift.z, lift.n, equal(lift.x[lift.i, 0], 1), lift.w[0], lift.b)
    yield display(lift.z, lift.linear)


def _cost(lift: Lift) -> Iterator[Block]:
    w, j, k, m, J = lift.w, lift.j, lift.k, lift.m, lift.J
    if lift.calculus.formula.density is None:  # else the likelihood has led to the cost already
        yield from model(lift)
        yield say("The cost is the mean loss over the {} rows:", m)
        yield display(J, lift.cost)
    smooth = ", where no row lies on a kink," * lift.has_kinks
    yield Text(f"The derivatives of the cost in the weights{smooth} are")
    yield lift.chain(w[j])
    yield Chain(sp.Derivative(J, lift.b), (Step("the feature is 1", lift.mean(lift.slope(1))),))
    yield lift.chain(w[j], w[k])
    yield from _matrix_forms(lift)
    penalised = sp.Symbol(f"{J}_{lift.strength}")
    words = (
        "An L2 penalty leaves the intercept alone. So let {} be the identity matrix with a 0 in "
        "the intercept's place. Then"
    )
    yield say(words, lift.penalised)
    yield display(penalised, sp.Add(lift.cost, lift.penalty))
    for order, form in enumerate(lift.with_penalty(), 1):
        yield display(Nabla(penalised, order), form)


def _matrix_forms(lift: Lift) -> Iterator[Block]:
    gradient, hessian = lift.gradient(1 / lift.m), lift.hessian(1 / lift.m)
    words = "Collect the {} in the matrix {}, whose first column is all ones."
    parts = phrase(words, lift.x[lift.i, lift.j], lift.X)
    curvature = lift.calculus.result(2)
    diagonal = Diagonal(curvature if is_short(curvature) else lift.slope(2), lift.m)
    shown = sp.Tuple(gradient, *[diagonal] * (hessian.has(lift.D) and is_short(curvature)))
    if names := [[name] for name in lift.by_row if shown.has(name)]:
        verb = "stand for vectors" if len(names) > 1 else "stands for a vector"
        words = " From here on {} {} with one entry a row, worked on entry by entry."
        parts += phrase(words, listed(names), verb)
    if gradient.has(lift.g):
        parts += phrase(" The vector {} holds the {}.", lift.g, lift.slope(1))
    yield Text(*parts, " Each sum above is an entry of a matrix product, whatever the sizes:")
    yield display(Nabla(lift.J, 1), gradient)
    yield display(Nabla(lift.J, 2), hessian)
    if hessian.has(lift.D):
        yield display(lift.D, diagonal)


def _normal_equations(lift: Lift, squares: Squares) -> Iterator[Block]:
    X, w, target = lift.X, lift.weights, Column(squares.target, lift.m)
    gram, moment = sp.MatMul(X.T, X), sp.MatMul(X.T, target)
    ridged = sp.MatAdd(gram, matrix_product(lift.strength / squares.scale, lift.penalised))
    residuals = sp.MatAdd(sp.MatMul(X, w), sp.MatMul(-1, target))
    yield say("The scores are {}, so the gradient is linear in the weights:", X * w)
    yield display(Nabla(lift.J, 1), matrix_product(squares.scale / lift.m, X.T, residuals))
    yield Text("The cost is convex, so it is least exactly where this is 0:")
    yield display(sp.MatMul(X.T, X, w), moment)
    yield say("If the columns of {} are independent, {} has an inverse, and", X, gram)
    yield display(w, sp.MatMul(sp.Inverse(gram), X.T, target))
    yield Text("With the L2 penalty, which is ridge regression, the gradient is 0 where")
    yield display(sp.MatMul(ridged, w), moment)
    words = (
        "For {} this matrix is positive definite whatever the columns, since the one weight "
        "without a penalty moves every score. So"
    )
    yield say(words, sp.Gt(lift.strength, 0, evaluate=False))
    yield display(w, sp.MatMul(sp.Inverse(ridged), X.T, target))
