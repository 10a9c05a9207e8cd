"""The truth for a loss over classes, on rows of three single classes and any number of equal ones.

So one written-out formula serves every K. The first class is the labelled one, if there is any.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping

import sympy as sp
from flint import arb

from lossproof.formula.classes import entries
from lossproof.formula.functions import elementary
from lossproof.formula.pieces import Pieces, Split, split
from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K, at_class, opened, total
from lossproof.guard import working_precision
from lossproof.oracle.balls import NAN, Tape, enclose, holds
from lossproof.oracle.points import Point
from lossproof.oracle.reference import ALLOWED, Balls

Errors = tuple[float, float, float]  # by each allowance, from the usual one to the widest
SINGLES = 3  # classes: enough for an entry of the Hessian in any place relative to the label
Entry = tuple[str, tuple[int, ...]]  # a kernel, and the classes that pick one of its numbers

_PRECISIONS = (128, 1280, 2560, 5120)
_ACCURATE = 62  # bits
_NEGLIGIBLE = arb(2) ** -1090
_MORE = K - (SINGLES + 1)  # classes that are equal to the last


class ClassOracle:
    def __init__(self, formula: Formula, prediction: sp.Expr | None = None) -> None:
        self.formula, self.prediction = formula, prediction
        self.classes = entries(formula, SINGLES + 1)
        self.scores = [each[formula.score] for each in self.classes]
        rows = formula.has_label and not formula.takes_class_numbers
        self.labels = [each[formula.label] for each in self.classes if rows]
        parameters = (s for s in formula.parameters if not formula.domains[s].values)
        self.continuous = [*self.scores, *parameters, *self.labels]
        self._tape, self._written = Tape(), functools.cache(self._write_out)
        self._line, self._program = functools.cache(self._record), functools.cache(self._compile)
        logs = [x.args[0] for x in elementary(formula.expr).atoms(sp.log)]
        at_ends = ((end, at_class(x, {formula.label: sp.S(end)})) for end in (0, 1) for x in logs)
        self._ends = {end for end, x in at_ends if x == 0}  # at which 0 log 0 occurs
        self.rates = {x: _rates(formula, x) for x in (formula.score, formula.label)}

    def at(self, point: Point) -> "ClassTruth":
        """`point` has K, the parameters, and each of `scores` and `labels`."""
        return ClassTruth(self, {name: arb(float(x)) for name, x in point.items()})

    def written(self, point: Balls) -> list[sp.Expr]:
        """The loss for that row, then each single class's prediction."""
        ends = ((y, end) for y in self.labels for end in self._ends if point[y.name] == end)
        distinct = min(int(float(point[K.name])), len(self.classes))
        return self._written(distinct, tuple(ends))

    def evaluate(self, lines: tuple[tuple, ...], point: Balls, precision: int) -> list[arb]:
        """Each of `lines` is a piece, and then the symbols to differentiate it in."""
        with working_precision(precision):
            return self._program(lines)(point)

    def _compile(self, lines: tuple[tuple, ...]) -> Callable[[Balls], list[arb]]:
        return self._tape.program([self._line(*line) for line in lines])

    def _record(self, piece: sp.Expr, *variables: sp.Symbol) -> int:
        return functools.reduce(self._tape.slope, variables, self._tape.record(_resolvable(piece)))

    def _write_out(self, distinct: int, ends: tuple[tuple[sp.Symbol, int], ...]) -> list[sp.Expr]:
        known = {y: sp.Integer(end) for y, end in ends}
        classes = [{s: x.xreplace(known) for s, x in each.items()} for each in self.classes]

        def added(term: sp.Expr) -> sp.Expr:
            terms = [at_class(term, each) for each in classes[:distinct]]
            return sp.Add(*terms, *(_MORE * last for last in terms[SINGLES:]))

        found = [opened(self.formula.expr).replace(total, added)]
        if self.prediction is not None:
            entry = opened(self.prediction).replace(total, added)
            found += [at_class(entry, each) for each in classes[: min(distinct, SINGLES)]]
        return found


class ClassTruth:
    """`balls` has each entry's true value, or NaN where that is undefined or unresolved."""

    def __init__(self, oracle: ClassOracle, point: Balls, loss: sp.Expr | None = None) -> None:
        self.oracle, self.point = oracle, point
        own, *predictions = (_piece(x, point) for x in oracle.written(point))
        self._loss = loss = own if loss is None else loss
        singles = range(min(SINGLES, int(float(point[K.name]))))
        self._lines: dict[Entry, tuple] = {
            (kernel, classes): (loss, *(oracle.scores[k] for k in classes))
            for order, kernel in enumerate(("value", "gradient", "hessian"))
            for classes in itertools.combinations_with_replacement(singles, order)
        }
        self._lines |= {("prediction", (k,)): (predictions[k],) for k in singles if predictions}
        for self._precision in _PRECISIONS:
            balls = oracle.evaluate(tuple(self._lines.values()), point, self._precision)
            if all(map(_is_resolved, balls)):
                break
        resolved = (ball if _is_resolved(ball) else NAN for ball in balls)
        self.balls = dict(zip(self._lines, resolved, strict=True))

    def errors(self, entry: Entry, computed: float, enough: float = 0.0) -> Errors:
        """In units of ε (|f| + Σ |x ∂f/∂x|). Then also allowing for each exponential's rounding,
        and then for that of the row's derivatives as a whole.

        Each may be an upper bound, if it is below `enough`. Within rounding of a join, the piece
        on either side is right.
        """
        found = [self._errors(entry, computed, enough)]
        for side in self._neighbours if found[0][1] > ALLOWED else ():
            found.append(side._errors(entry, computed, enough))
        return min(found, key=lambda errors: errors[1])

    def tolerance(self, entry: Entry, allowance: int) -> float:
        """The error that `errors` would put at ALLOWED, in that place. NaN on a join."""
        true = float(self.balls[entry])
        error = self._errors(entry, true + (gap := 1 + abs(true)), 0.0)[allowance]
        return ALLOWED * gap / error if 0 < error < math.inf and not self._neighbours else math.nan

    def _errors(self, entry: Entry, computed: float, enough: float) -> Errors:
        true, format = self.balls[entry], self.oracle.formula.format
        if not (true.is_finite() and math.isfinite(computed)):
            is_right = not true.is_nan() and computed == format.nearest(float(true))
            return (0.0, 0.0, 0.0) if is_right else (math.inf, math.inf, math.inf)
        gap, least = abs(true - computed) / format.epsilon, format.smallest_normal / format.epsilon
        scale, eased = true.abs_lower().max(arb(least / ALLOWED)), arb(0)
        own = [self.oracle.scores[k] for k in entry[1]]
        for x in dict.fromkeys((*own, *self.oracle.continuous)):
            if gap < enough * scale:
                break
            slope = self._slope(entry, x, scale)
            scale, eased = scale + slope * abs(self.point[x.name]), eased + slope * self._unit(x)
        if entry[0] == "value" and gap > ALLOWED * (scale + eased):  # beside a double root
            for x in self.oracle.scores:
                shift = ALLOWED * (abs(self.point[x.name]) + self._unit(x))
                eased += format.epsilon * shift**2 * self._slope(entry, x, scale, order=2)
        of_the_row = self._of_the_row(entry) if gap > enough * (scale + eased) else 0
        scales = (scale, scale + eased, scale + eased + of_the_row)
        usual, wider, widest = (float((gap / x).upper()) for x in scales)
        return usual, wider, widest

    def _of_the_row(self, entry: Entry) -> arb:
        """The size of the whole gradient, or of the Hessian's largest entry, in `entry`'s units."""
        if entry[0] == "prediction":
            return arb(0)
        unit, order = self._unit(self.oracle.scores[0]), len(entry[1])
        hessian = (x.abs_lower() for (kernel, _), x in self.balls.items() if kernel == "hessian")
        sizes = [self._steepness * unit ** (1 - order), *(x * unit ** (2 - order) for x in hessian)]
        return functools.reduce(arb.max, (x for x in sizes if x.is_finite()), arb(0))

    @functools.cached_property
    def _steepness(self) -> arb:
        slopes = self.oracle.evaluate(
            tuple((self._loss, z) for z in self.oracle.scores), self.point, self._precision
        )
        return sum((x.abs_lower() for x in slopes), arb(0))

    def _slope(self, entry: Entry, x: sp.Symbol, scale: arb, order: int = 1) -> arb:
        """A lower bound of the size of the entry's derivative, close to it if that matters."""
        for precision in _PRECISIONS[_PRECISIONS.index(self._precision) :]:
            line = (*self._lines[entry], *[x] * order)
            (slope,) = self.oracle.evaluate((line,), self.point, precision)
            size = abs(self.point[x.name]) + self._unit(x)
            if slope.rel_accuracy_bits() > ALLOWED or slope.rad() * size < scale / 100:
                break
        return slope.abs_lower() if slope.is_finite() else arb(0)

    def _unit(self, x: sp.Symbol) -> arb:
        """The change in x that changes an exponent by 1, or 0 if x is in none."""
        oracle, formula = self.oracle, self.oracle.formula
        vector = formula.score if x in oracle.scores else x in oracle.labels and formula.label
        given = {s: self.point[s.name] for s in (*formula.parameters, K)}
        units = [1 / abs(enclose(rate, given)) for rate in oracle.rates.get(vector, ())]
        return functools.reduce(arb.max, (u for u in units if u.is_finite()), arb(0))

    @functools.cached_property
    def _neighbours(self) -> list["ClassTruth"]:
        """By each other piece that may hold within rounding of the inputs."""
        rounded, share = dict(self.point), 4 * self.oracle.formula.format.epsilon
        for x in self.oracle.continuous:
            rounded[x.name] += arb(0, (share * abs(rounded[x.name]).max(self._unit(x))).upper())
        with working_precision(_PRECISIONS[0]):
            pieces = dict.fromkeys(_possible(split(self.oracle.written(self.point)[0]), rounded))
        return [ClassTruth(self.oracle, self.point, x) for x in pieces if x != self._loss]


def _rates(formula: Formula, vector: sp.Symbol) -> set[sp.Expr]:
    """The slopes in `vector` of the exponents that are summed. One that varies counts as 1."""
    terms = (x.args[0] for x in opened(formula.expr).atoms(total))
    own = (term.replace(total, lambda _: sp.Dummy()) for term in terms)
    exponents = {x.args[0] for term in own for x in term.atoms(sp.exp) if x.has(vector)}
    slopes = (x.diff(vector) for x in exponents)
    return {x if x.free_symbols <= {*formula.parameters, K} else sp.S.One for x in slopes}


def _piece(expr: sp.Expr, point: Mapping[str, arb]) -> sp.Expr:
    """Two sides that agree to every precision count as equal."""
    tree = split(expr)
    while isinstance(tree, Split):
        for precision in _PRECISIONS:
            with working_precision(precision):
                if (truth := holds(tree.condition, point)) is not None:
                    break
        is_true = tree.condition.rel_op in ("<=", ">=", "==") if truth is None else truth
        tree = tree.then if is_true else tree.otherwise
    return tree


def _possible(tree: Pieces, point: Balls) -> Iterator[sp.Expr]:
    if not isinstance(tree, Split):
        yield tree
        return
    truth = holds(tree.condition, point)
    for side, needs in ((tree.then, True), (tree.otherwise, False)):
        yield from _possible(side, point) if truth in (needs, None) else ()


@functools.lru_cache(maxsize=256)
def _resolvable(expr: sp.Expr) -> sp.Expr:
    """With 1 - p over one denominator. Far out, it would be 0 to any number of bits."""

    def together(x: sp.Expr) -> sp.Expr:
        if not any(term.is_number for term in x.args):
            return x
        above, below = x.as_numer_denom()
        spread = sp.expand_mul(above, deep=False)
        return spread / below if below.has(sp.exp) and x.count(sp.log) == 0 else x

    return elementary(expr).replace(lambda x: x.is_Add and x.has(sp.exp), together)


def _is_resolved(ball: arb) -> bool:
    is_close = ball.rel_accuracy_bits() >= _ACCURATE or ball.rad() < _NEGLIGIBLE
    return bool(ball.is_finite() and is_close)
