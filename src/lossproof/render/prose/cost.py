"""The cost of a linear model over a data set, and the normal equations."""

from collections.abc import Callable, Iterable, Iterator

import sympy as sp

from lossproof.calculus.lift import Column, Diagonal, Lift, Squares, is_short, matrix_product
from lossproof.calculus.steps import Calculus, Entry
from lossproof.document import Block, Nabla, Section, Text
from lossproof.render.prose.wording import display, equal, listed, phrase, say, titled

TITLE = "The cost over the rows of a data set"
_MAX_SIDE = 4  # blocks in a row of a matrix that still fits a line


def sections(calculus: Calculus) -> list[Section]:
    squares = (lift := Lift(calculus)).squares()
    solved = _normal_equations(lift, squares) if squares else ()
    return titled(TITLE, derivatives(lift)) + titled("The normal equations", solved)


def model(lift: Lift) -> Iterator[Block]:
    if not lift.calculus.has_blocks:
        words = (
            "A linear model gives row {} the score {} from its {} features. One more feature, {}, "
            "makes the weight {} the intercept {}."
        )
        yield say(words, lift.i, lift.z, lift.n, equal(lift.x[lift.i, 0], 1), lift.w[0], lift.b)
        yield display(lift.z, lift.linear)
        return
    words = (
        "A linear model gives each score weights of its own. Row {} has the features {}, of which "
        "the first is 1, so that the first weight of each score is its intercept."
    )
    yield say(words, lift.i, lift.features)
    for (z,) in lift.calculus.entries(1):
        yield display(lift.in_row(z), sp.MatMul(lift.features.T, lift.part(lift.weights, (z,))))


def derivatives(lift: Lift, whole: Iterable[Block] = ()) -> Iterator[Block]:
    """`whole` follows the gradient's parts."""
    calculus, smooth = lift.calculus, ", where no row lies on a kink," * lift.has_kinks
    if calculus.formula.density is None:  # else the likelihood has led to the cost already
        yield from model(lift)
        yield say("The cost is the mean loss over the {} rows:", lift.m)
        yield display(lift.J, lift.cost)
    words = (
        "Let row {} of the matrix {} hold that row's features, the first of which is 1. Whatever "
        "varies by row now stands for a vector with one entry a row, worked on entry by entry."
    )
    vectors = phrase(words, lift.i, lift.X)
    for entry in (e for e in calculus.entries(1) if not is_short(calculus.slopes[e])):
        vectors += phrase(" The vector {} holds {}.", lift.part(lift.g, entry), lift.shown(entry))
    if calculus.has_blocks:
        yield Text(*vectors, f" Weights move only their own score, so the gradient{smooth} is")
        yield from (*map(lift.through_scores, calculus.entries(1)), *whole, *_hessian(lift))
    else:
        w, in_b = lift.w, lift.mean(lift.in_row(lift.shown(calculus.scores)))
        yield Text(f"The derivatives of the cost in the weights{smooth} are")
        yield lift.through_the_score(w[lift.j])
        yield display(sp.Derivative(lift.J, lift.b), in_b, note="the feature is 1")
        yield lift.through_the_score(w[lift.j], w[lift.k])
        yield Text(*vectors, " Each sum above is an entry of a matrix product:")
        for entry in calculus.entries(1, 2):
            yield display(lift.by_weights(lift.J, entry), lift.block(entry, 1 / lift.m))
    for entry in (e for e in calculus.entries(2) if lift.block(e, sp.S.One).has(lift.D)):
        yield display(lift.part(lift.D, entry), Diagonal(lift.shown(entry), lift.m))
    yield from _penalty(lift)


def as_matrix(lift: Lift, block: Callable[[Entry], sp.MatrixExpr]) -> sp.Basic | None:
    """All the blocks of a symmetric matrix, unless they are too many to show."""
    scores = lift.calculus.scores
    if not 1 < len(scores) <= _MAX_SIDE:
        return None
    pairs = [[tuple(sorted((a, b), key=scores.index)) for b in scores] for a in scores]
    return sp.BlockMatrix([list(map(block, row)) for row in pairs]).blocks


def _hessian(lift: Lift) -> Iterator[Block]:
    blocks = {entry: lift.block(entry, sp.S.One) for entry in lift.calculus.entries(2)}
    if not (present := [entry for entry, block in blocks.items() if not block.is_ZeroMatrix]):
        yield Text("The Hessian is 0 wherever it exists.")
        return
    yield Text("The Hessian has a block for each pair of scores, such as")
    yield lift.through_scores(max(present, key=lambda entry: len({*entry})))
    if (whole := as_matrix(lift, blocks.__getitem__)) is not None:
        yield Text("With the weights in the order of the scores, the whole is")
        yield display(lift.m * Nabla(lift.J, 2), whole)
    elif blocks.keys() - present:
        yield Text("A block is 0 where the loss's derivative in those two scores is.")
    if sp.Tuple(*blocks.values()).has(lift.D):
        yield Text("Each row's second derivatives stand on the diagonals.")


def _penalty(lift: Lift) -> Iterator[Block]:
    calculus, penalised = lift.calculus, sp.Symbol(f"{lift.J}_{lift.strength}")
    words = (
        "The cost {} with an L2 penalty adds {} times the sum of the squared weights, and leaves "
        "any intercept alone. So let {} be the identity matrix with a 0 in the intercept's place. "
        "Then"
    )
    yield say(words, penalised, share := lift.strength / (2 * lift.m), lift.penalised)
    if not calculus.has_blocks:
        yield display(
            penalised, lift.cost + share * sp.Sum(lift.w[lift.k] ** 2, (lift.k, 1, lift.n))
        )
    for entry in (calculus.entries(order)[0] for order in (1, 2)):
        yield display(lift.by_weights(penalised, entry), lift.penalised_block(entry))
    if others := calculus.scores[1:]:
        yield say("and likewise for {}. The mixed blocks do not change.", listed(others))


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
