"""What a score predicts: the y for which that score is the best one."""

import itertools
from collections.abc import Iterator
from fractions import Fraction

import sympy as sp
from flint import arb

from lossproof.calculus.field import roots
from lossproof.calculus.kinks import assemble, branches, ordinary
from lossproof.calculus.layout import length
from lossproof.calculus.points import POINTS, Point, Points
from lossproof.calculus.rules import Rules
from lossproof.calculus.tidy import MAX_LENGTH, Tidier
from lossproof.errors import FormulaError
from lossproof.formula.atoms import sigmoid, softplus
from lossproof.formula.cases import at_value
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.pieces import KINKS
from lossproof.formula.reading import Formula, Y, Z

_MAX_CANDIDATES = 12
_NUDGE = 2.0**-60
_PROBABILITIES = Domain(Fraction(0), Fraction(1), True, True)
_INVERSES = {
    sp.log: sp.exp,
    sp.exp: sp.log,
    sp.tanh: lambda v: sp.log((1 + v) / (1 - v)) / 2,
    sigmoid: lambda v: sp.log(v / (1 - v)),
    softplus: lambda v: sp.log(sp.exp(v) - 1),
}


def prediction(formula: Formula) -> sp.Expr | None:
    """In z and the parameters, or None if there is none.

    With two labels it is the probability of the greater at which z minimises the expected loss.
    Otherwise it is the y at which z minimises the loss.
    """
    if formula.prediction is not None or not formula.has_label:
        return formula.prediction
    tidy = Tidier(Points(formula.domains))
    found = _probability(formula, tidy) if len(formula.label_values) == 2 else _root(formula, tidy)
    return ordinary(found) if found is not None and found.has(Z) else None


def _probability(formula: Formula, tidy: Tidier) -> sp.Expr | None:
    """The q with (1 - q) l0' + q l1' = 0, unless that is where the expected loss is greatest."""
    losses = sp.Tuple(*(at_value(formula.expr, Y, label) for label in formula.label_values))
    if losses.has(sp.nan, sp.zoo):
        return None
    try:
        pieces = branches(losses, formula.domains, keep_abs=False)
    except FormulaError:  # the two labels together have too many pieces
        return None
    found = []
    for condition, pair in pieces:
        low, high = (tidy(Rules().slope(tidy.recognise(loss))) for loss in pair)
        if tidy.points.agree(low, high) is not False:
            return None
        found.append((condition, tidy(low / (low - high))))
    if not found or sum(length(value) for _, value in found) > MAX_LENGTH:
        return None
    probability = assemble(found)
    weight = sp.Dummy(real=True)
    expected = (1 - weight) * losses[0] + weight * losses[1]
    is_minimum = _is_best_throughout(expected, tidy.points, weight, probability, _PROBABILITIES)
    return probability if is_minimum else None


def _root(formula: Formula, tidy: Tidier) -> sp.Expr | None:
    equations = [total for total in formula.expr.atoms(sp.Add) if total.has(Y) and total.has(Z)]
    equations += [test.lhs - test.rhs for test in formula.expr.atoms(sp.Rel)]
    equations += [log.args[0] - 1 for log in formula.expr.atoms(sp.log)]
    for _, piece in branches(formula.expr, formula.domains, keep_abs=False)[:_MAX_CANDIDATES]:
        equations.append(Rules().slope(piece))
    ordered = sorted(equations, key=_simplest)
    solutions = {y for e in ordered if length(e) < MAX_LENGTH for y in _solve(e) if y.has(Z)}
    candidates = sorted(solutions, key=_simplest)[:_MAX_CANDIDATES]
    if not formula.expr.has(*KINKS):  # so that it cannot be best for lying on a plateau
        candidates.append(Z)
    labels = formula.domains[Y]
    for domain, y in itertools.product((labels, REALS), candidates):  # the pool may miss `labels`
        if _is_best_throughout(formula.expr, tidy.points, Y, y, domain):
            return tidy(y)
    return None


def _simplest(expr: sp.Expr) -> tuple:
    return length(expr), sp.default_sort_key(expr)


def _solve(equation: sp.Expr) -> Iterator[sp.Expr]:
    """Values of y that may make `equation` 0, by undoing one function at a time."""
    for part, value in roots(equation, Y):
        if part == Y:
            yield value
        elif part.func in _INVERSES:
            yield from _solve(part.args[0] - _INVERSES[part.func](value))
        elif part.is_Pow and not part.exp.has(Y):
            for side in (1, -1) if part.exp.is_even else (1,):
                yield from _solve(part.base - side * value ** (1 / part.exp))


def _is_best_throughout(
    loss: sp.Expr, points: Points, x: sp.Symbol, value: sp.Expr, domain: Domain
) -> bool:
    """Whether z is best with `value` for `x`, at the first points where that lies in `domain`."""
    inside = (p for p in points if float(domain.low) <= p(value) <= float(domain.high))
    verdicts = (_is_best(loss, p.moved({x: p(value)})) for p in inside)
    seen = list(itertools.islice((v for v in verdicts if v is not None), POINTS))
    return bool(seen) and all(seen)


def _is_best(loss: sp.Expr, point: Point) -> bool | None:
    """Whether no score just beside z has a smaller loss. None where the loss is undefined."""
    nudged = (point.moved({Z: point(Z + sp.Rational(side * _NUDGE))}) for side in (-1, 1))
    balls: list[arb] = [point(loss), *(near(loss) for near in nudged)]
    if not all(ball.is_finite() for ball in balls):
        return None
    return not any(near < balls[0] for near in balls[1:])
