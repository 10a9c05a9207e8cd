"""The cost of a linear model with several scores, in block matrices."""

from collections.abc import Callable, Iterable, Iterator

import sympy as sp

from lossproof.calculus.lift import Blocks, Diagonal, is_short
from lossproof.calculus.steps import Entry
from lossproof.document import Block, Nabla, Text
from lossproof.render.prose.wording import display, listed, phrase, say

_MAX_SIDE = 4  # blocks in a row of a matrix that still fits a line


def model(lift: Blocks) -> Iterator[Block]:
    words = (
        "A linear model gives each score weights of its own. Row {} has the features {}, of which "
        "the first is 1, so that the first weight of each score is its intercept."
    )
    yield say(words, lift.i, lift.features)
    yield from (display(lift.in_row(z), lift.score(z)) for (z,) in lift.calculus.entries(1))


def cost(lift: Blocks, whole: Iterable[Block] = ()) -> Iterator[Block]:
    """`whole` follows the gradient's parts."""
    calculus, m = lift.calculus, lift.m
    if calculus.formula.density is None:  # else the likelihood has led to the cost already
        yield from model(lift)
        yield say("The cost is the mean loss over the {} rows:", m)
        yield display(lift.J, lift.cost)
    words = (
        "Let row {} of the matrix {} be {}. In a matrix product, whatever varies by row stands for "
        "a vector with one entry a row, worked on entry by entry."
    )
    parts = phrase(words, lift.i, lift.X, lift.features.T)
    for entry in calculus.entries(1):
        if not is_short(calculus.slopes[entry]):
            parts += phrase(" The vector {} holds {}.", lift.part(lift.g, entry), lift.shown(entry))
    smooth = ", where no row lies on a kink," * lift.has_kinks
    yield Text(*parts, f" Weights move only their own score, so the gradient{smooth} is")
    yield from map(lift.through_scores, calculus.entries(1))
    yield from whole
    yield from _hessian(lift)
    yield from _penalty(lift)


def as_matrix(lift: Blocks, block: Callable[[Entry], sp.MatrixExpr]) -> sp.Basic | None:
    """All the blocks of a symmetric matrix, unless they are too many to show."""
    scores = lift.calculus.scores
    if not 1 < len(scores) <= _MAX_SIDE:
        return None
    pairs = [[tuple(sorted((a, b), key=scores.index)) for b in scores] for a in scores]
    return sp.BlockMatrix([list(map(block, row)) for row in pairs]).blocks


def _hessian(lift: Blocks) -> Iterator[Block]:
    calculus, entries = lift.calculus, lift.calculus.entries(2)
    present = [entry for entry in entries if calculus.slopes[entry] != 0]
    if not present:
        yield Text("The Hessian is 0 wherever it exists.")
        return
    yield Text("The Hessian has a block for each pair of scores, of the form")
    yield lift.through_scores(max(present, key=lambda entry: len({*entry})))
    if (whole := as_matrix(lift, lambda entry: lift.block(entry, sp.S.One))) is not None:
        yield say("With the weights in the order of the scores, the whole is")
        yield display(lift.m * Nabla(lift.J, 2), whole)
    others = " Any other block is 0." * (whole is None and present != entries)
    yield Text(f"Each row's second derivatives stand on the diagonals.{others}")
    yield from (display(lift.part(lift.D, e), Diagonal(lift.shown(e), lift.m)) for e in present)


def _penalty(lift: Blocks) -> Iterator[Block]:
    calculus, penalised = lift.calculus, sp.Symbol(f"{lift.J}_{lift.strength}")
    words = (
        "The cost {} with an L2 penalty adds {} times the sum of the squared weights, and leaves "
        "the intercepts alone. So let {} be the identity matrix with a 0 in the intercept's place. "
        "Then"
    )
    yield say(words, penalised, lift.strength / (2 * lift.m), lift.penalised)
    first, own = calculus.entries(1)[0], calculus.entries(2)[0]
    yield from (
        display(lift.by_weights(penalised, e), lift.penalised_block(e)) for e in (first, own)
    )
    if others := [[z] for z in calculus.scores[1:]]:
        yield say("and likewise for {}. The mixed blocks do not change.", listed(others))
