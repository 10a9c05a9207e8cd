"""Whether the cost falls for ever along some direction, so that no optimum exists.

Along such a direction d no row's loss rises, and some row's falls. Each row gives a few
inequalities aᵀd ≥ 0, its margins, so this is a linear programme. The programme holds only the
inequalities that an earlier answer broke, and a pass over the rows finds those.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from lossproof.program.arrays import Mask
from lossproof.runtime import Array
from lossproof.train.errors import ConvergenceError, Remedy, SeparationError
from lossproof.train.losses import KnownLoss
from lossproof.train.rows import Block, Data, Frame, recentre
from lossproof.train.solvers.columns import uncentred
from lossproof.train.solvers.curvature import by_matrix, cholesky
from lossproof.train.solvers.descent import Descent
from lossproof.train.solvers.far_rows import tamed
from lossproof.train.solvers.problem import Problem
from lossproof.train.solvers.runaway import extreme_scores
from lossproof.train.sums import AnyLoss

_TIE = 1e-9  # a margin smaller than this is zero, for a direction of unit size
_CLEAR = 1e-6  # and one above this is positive, far beyond the programme's tolerance
_SOLVER_TOLERANCE = _TIE / 10  # so that an inequality in the programme never counts as broken
_ROUNDS = 200  # of adding inequalities, after which the question is left undecided
_FEWEST_CUTS = 64  # inequalities that a round may add, since each round costs a pass
_INFEASIBLE = 2  # the only status of `linprog` that means there is no such direction
_INTERCEPT_PRICE = 1e-3  # nearly free, since the aim is to name few columns
_NAMED = 48  # coefficients; more names would tell little, and each takes a programme
_SHORT_LISTS = (1, 2, 3, 4, 8, 16)  # how many of a direction's largest columns to try alone
# These only raise a suspicion, which the programme decides. So they err on the side of raising it.
_FLAT, _VERY_FLAT = 1e-3, 1e-9  # of the curvature that a direction has if all rows share the usual
_STILL_MOVING = 1e-3  # a score's change in Newton's next step
_FLAT_SLOPE = 1e-5  # of a row's loss


def suggests_separation(
    problem: Problem, result: Descent, gram: Array | None, usual: float
) -> bool:
    """Whether the cost has gone flat in some direction, along which steps still move the scores.

    `gram` is the design's Gram matrix, and `usual` the intercept's curvature at the start.
    """
    point = result.last
    if not result.converged:
        return True
    if gram is None:  # too wide for a Hessian
        return problem.rows.sum(partial(_count_flat, problem.loss, point.theta))[0] > 0
    hessian = problem.hessian_at(point)
    typical, width = max(usual, hessian[0, 0]) / gram[0, 0], problem.loss.width

    def flatter_than(share: float) -> bool:
        rest = (np.kron(np.eye(width), gram) if width > 1 else gram) * (-share * typical)
        rest += hessian
        return cholesky(problem.completed(rest)) is None

    if not flatter_than(_FLAT):
        return False
    if flatter_than(_VERY_FLAT):
        return True
    step = by_matrix(hessian)(point.gradient).reshape(-1, problem.stride)
    return bool(np.abs(extreme_scores(problem.rows, step)).max() > _STILL_MOVING)


def _count_flat(loss: AnyLoss, theta: Array, block: Block) -> tuple[int]:
    _, slopes = loss.at("value_gradient", theta, block)
    return (int(np.count_nonzero(np.abs(slopes) < _FLAT_SLOPE)),)


def refuse_separation(problem: Problem, loss: KnownLoss, frame: Frame, theta: Array) -> None:
    """Raise SeparationError if the rows are separated. `theta` is where the fit has got to."""
    rows, theta = problem.rows, theta.reshape(-1, problem.stride).copy()
    rows, kept = uncentred(rows, frame)
    recentre(theta, kept.centre - frame.centre)
    if rows.is_sparse and not frame.distant:
        alone = _separate_alone(rows, loss)
        if alone.any():
            raise SeparationError(np.flatnonzero(alone).tolist())
    programme = _Programme(Problem(rows, loss, problem.penalty, problem.pinned), loss)
    hint: Array | None = theta * programme.scale
    while (direction := programme.direction(hint)) is not None:
        programme.settle(direction)
        hint = None
        if programme.blamed.sum() * problem.loss.width > _NAMED:
            break
    if programme.settled:
        raise SeparationError(np.flatnonzero(programme.blamed[1:]).tolist())


def _separate_alone(rows: Data, loss: KnownLoss) -> Mask:
    """Which sparse columns have margins of one sign. Rare words do, by the thousand."""
    signed, counted = rows.sum(partial(_count_signs, loss))
    return ((np.abs(signed) == counted) & (counted > 0)).any(axis=1)


def _count_signs(loss: KnownLoss, block: Block) -> tuple[Array, Array]:
    entries = block.design.take(slice(None))[:, 1:].sign().T
    signs = np.einsum("cki,ks->cis", loss.margins(block), loss.basis, optimize=True).round()
    signs *= np.sign(block.weights())[:, None]
    return entries @ signs.sum(axis=0), abs(entries) @ np.abs(signs).sum(axis=0)


class _Programme:
    """Directions are in units of each column's usual size."""

    def __init__(self, problem: Problem, loss: KnownLoss) -> None:
        (self.rows, self.scale), self.loss = tamed(problem.rows), loss
        self.free = np.ones((self.loss.width, problem.stride), bool)
        self.free.ravel()[problem.pinned] = False
        self.blamed = np.arange(problem.stride) == 0  # the intercept comes free
        self.settled: list[Array] = []
        self.cuts = sparse.csr_array((0, problem.size))

    def settle(self, direction: Array) -> None:
        """Set aside the margins that `direction` makes positive, to look for other causes."""
        self.blamed |= np.abs(direction).max(axis=0) > _TIE * np.abs(direction).max()
        self.settled.append(self._in_units(direction))
        self.cuts = self.cuts[self.cuts @ direction.ravel() <= _CLEAR * np.abs(direction).sum()]

    def direction(self, hint: Array | None) -> Array | None:
        """A separating direction in few columns, or None."""
        (gain,) = self.rows.sum(partial(_gain, self.loss, self.settled))
        gain = gain / self.scale * self.free
        if not np.abs(gain).max() > _CLEAR:
            return None
        gain /= np.abs(gain).max()
        if self.settled and (again := self._solve(gain, self.free & self.blamed)) is not None:
            return again
        proved = hint is not None and hint.any() and self._separates(hint)
        found = hint if proved else self._solve(gain, self.free)
        if found is None:
            return None
        size = np.abs(found[:, 1:]).max(axis=0)
        for count in _SHORT_LISTS:
            if count >= np.count_nonzero(size) or count * self.loss.width > _NAMED:
                break
            allowed = np.isin(np.arange(-1, len(size)), [-1, *np.argsort(-size)[:count]])
            if (shorter := self._solve(gain, self.free & allowed)) is not None:
                return shorter
        return found

    def _solve(self, gain: Array, free: Mask) -> Array | None:
        """The direction of least L1 norm whose margins are all ≥ 0 and add up to something."""
        used = np.flatnonzero(free)
        price = np.where(used % len(self.scale), 1.0, _INTERCEPT_PRICE)
        for _ in range(_ROUNDS):
            A = sparse.vstack([sparse.csr_array(gain.reshape(1, -1)), self.cuts], "csr")[:, used]
            result = linprog(
                np.tile(price, 2),
                sparse.hstack([-A, A]),
                -np.eye(1, A.shape[0])[0],
                options={"primal_feasibility_tolerance": _SOLVER_TOLERANCE, "presolve": False},
            )
            if result.status == _INFEASIBLE:
                return None
            if not result.success:
                break
            direction = np.zeros(free.shape)
            direction.ravel()[used] = np.subtract(*result.x.reshape(2, -1))
            greatest, broken = self._check(direction)
            if not broken:
                return direction if greatest > _CLEAR else None
            self._add_cuts(broken)
        raise ConvergenceError(
            "Could not decide whether an optimum exists.",
            Remedy("Use a finite C.", "Add a penalty, such as --C 1."),
        )

    def _separates(self, direction: Array) -> bool:
        greatest, broken = self._check(direction)
        return not broken and greatest > _CLEAR

    def _check(self, direction: Array) -> tuple[float, list[tuple[Array, sparse.csr_array]]]:
        check = partial(_check, self.loss, self.settled, self._in_units(direction), self._batch)
        greatest, broken = self.rows.sum(check)
        return max(greatest), broken

    def _add_cuts(self, broken: list[tuple[Array, sparse.csr_array]]) -> None:
        margins, cuts = zip(*broken, strict=True)
        worst = sparse.vstack(cuts, "csr")[np.argsort(np.concatenate(margins))[: self._batch]]
        units = sparse.diags_array(np.tile(1 / self.scale, self.loss.width))
        self.cuts = sparse.vstack([self.cuts, worst @ units], "csr")

    @property
    def _batch(self) -> int:
        return max(_FEWEST_CUTS, self.free.size)

    def _in_units(self, direction: Array) -> Array:
        return direction / np.abs(direction).sum() / self.scale


def _signs(loss: KnownLoss, settled: list[Array], block: Block) -> Array:
    """S, such that margin c of row i is Σₖ S[c, k, i] · (score k of row i)."""
    signs = loss.margins(block)
    if block.weight is not None:
        signs *= block.weight
    for direction in settled:
        signs *= (_margins(signs, direction, block) <= _CLEAR)[:, None]
    return signs


def _margins(signs: Array, direction: Array, block: Block) -> Array:
    return np.einsum("cki,ki->ci", signs, block.design.scores(direction))


def _gain(loss: KnownLoss, settled: list[Array], block: Block) -> tuple[Array]:
    """The sum of all margins, as a linear function of the direction."""
    return (block.design.pull(_signs(loss, settled, block).sum(axis=0)),)


def _check(
    loss: KnownLoss, settled: list[Array], direction: Array, count: int, block: Block
) -> tuple[list, list]:
    """The greatest margin, and the `count` most negative with their inequalities."""
    signs = _signs(loss, settled, block)
    margins = _margins(signs, direction, block)
    least = margins.min(axis=0)
    rows = np.flatnonzero(least < -_TIE)
    if not len(rows):
        return [margins.max()], []
    rows = rows[np.argsort(least[rows])[:count]]
    chosen, design = signs[margins[:, rows].argmin(axis=0), :, rows], block.design.take(rows)
    cuts = sparse.hstack([sparse.diags_array(sign) @ design for sign in chosen.T], "csr")
    return [margins.max()], [(least[rows], cuts)]
