"""How good a form is at each sample point.

The rounding error is estimated from the sizes of the intermediate results, not observed. That keeps
lucky roundings, and the last bit of this processor's exp, out of the choice of forms.
"""

from collections.abc import Mapping

import numpy as np

from lossproof import effort
from lossproof.program.evaluating import Evaluator, Wide
from lossproof.program.formats import FLOAT64, Array, Format, Mask
from lossproof.program.graph import Node, walk
from lossproof.program.primitives import _polynomial

_NODE_COST, _ROWS_A_STEP = 200, 8  # in steps of effort: a node's values and their errors
_SPREAD = 2.0  # the worst of many roundings is about this many times the root of their squares
_LIBRARY = 1.5  # the error of exp, log and the like, in units
_CONSTANT = 0.7  # the error of a rounded constant, in units: a little over the mean
_REPEATED = 1.7  # a factor's second use errs the same way, so counts about sqrt(3) times
_SERIES = 1.2  # Horner's rule errs by about this times the sum of its terms' sizes
_HOPELESS = 1e150  # errors stop here, so that their squares stay finite
# An error seen beyond this many times the estimate, plus the slack, is no rounding: the form is
# wrong there. Anything less is taken as luck, and left out of the score.
_UNLUCKY, _SLACK = 1.5, 0.3
_FEW_BITS = 3  # a result with no more that are right is noise
_NOISY_SHARE = 0.03  # of the points: a few always lie on a sum's root
_NEARLY, _FAR_BELOW = 2.0**-5, 2.0**-13  # of the size from which whole numbers are rounded
_NEAR_ONE = 1e-3  # a base this close to 1 needs a huge exponent to underflow
_NEAR_POLE = 0.1  # of the way to log1p's pole: an error that reaches so far is not linear


def _exponents_cancel(a: Wide, b: Wide, result: Wide, format: Format) -> Mask:
    """A huge exponent is rounded, so a quotient of two such numbers is right only by luck."""
    smaller, rounded = np.minimum(abs(a.e), abs(b.e)), 2.0**format.digits
    return (smaller > _NEARLY * rounded) & (abs(result.e) < _FAR_BELOW * rounded)


class Judge:
    def __init__(self, columns: Mapping[str, Array], format: Format = FLOAT64) -> None:
        self.count, self.format = len(next(iter(columns.values()))), format
        self.wide = Evaluator(columns, Wide, format)
        self.plain = Evaluator(columns, np.asarray, format)
        self._noise = 2.0 ** (format.digits - _FEW_BITS)
        self._errors: dict[Node, Array] = {}

    def floats(self, x: Node) -> Array:
        with np.errstate(all="ignore"):
            return np.broadcast_to(Wide.of(self.wide(x)).rounded(self.format), self.count)

    def score(self, form: Node, truth: Array, tolerance: Array) -> Array:
        """The expected worst error at each point, as a share of what is allowed there."""
        got = self.floats(form)
        with np.errstate(all="ignore"):
            self._estimate(form)
            expected = _SPREAD * self.format.unit * self._errors[form] * (abs(got) / tolerance)
            same = (got == truth) | (
                got == np.clip(truth, -self.format.largest, self.format.largest)
            )
            seen = np.where(same, 0.0, abs(got - truth) / tolerance)
            expected = np.where(got == 0, np.where(self._rests_on_luck(form), np.inf, 0), expected)
            expected = np.where(np.isinf(truth) | np.isinf(tolerance), 0.0, expected)
            score = np.where(
                seen > _UNLUCKY * expected + _SLACK, np.maximum(seen, expected), expected
            )
        return np.where(
            np.isnan(truth), 0.0, np.where(np.isnan(score) | np.isnan(seen), np.inf, score)
        )

    def leaves_format(self, form: Node, tolerance: Array) -> Array:
        """Where overflow or underflow on the way spoils the result."""
        wide, plain = self.floats(form), self.plain(form)
        with np.errstate(all="ignore"):
            agree = (wide == plain) | (abs(wide - plain) <= tolerance / 2)
        return ~agree | (self.overflows(form) & np.isfinite(wide))

    def overflows(self, form: Node) -> Mask:
        self.plain(form)
        found = np.zeros(self.count, dtype=bool)
        for x in walk([form]):
            found |= np.isinf(self.plain.values[x])
        return found

    def is_noisy(self, feature: Node, rows: Mask) -> bool:
        """Whether cancellation often leaves nothing of it, so that a test on it would be luck."""
        with np.errstate(all="ignore"):
            self._estimate(feature)
            sums = (x for x in walk([feature]) if x.op in ("add", "sub"))
            return any(np.mean(rows & (self._error(x) > self._noise)) > _NOISY_SHARE for x in sums)

    def rounding(self, x: Node) -> Array:
        """The estimated relative error of `x`, in units."""
        with np.errstate(all="ignore"):
            self._estimate(x)
        return self._errors[x]

    def _rests_on_luck(self, form: Node) -> Mask:
        """Where a huge power of a number near 1 underflows only by how that number was rounded."""
        found = np.zeros(self.count, dtype=bool)
        for x in walk([form]):
            if x.op == "power":
                base, exponent = (np.asarray(self.wide.values[arg]) for arg in x.args)
                found |= (abs(base - 1) < _NEAR_ONE) & (
                    abs(exponent) * self._errors[x.args[0]] > self._noise
                )
        return found

    def _estimate(self, root: Node) -> None:
        self.wide(root)
        for x in walk([root], stop=self._errors.__contains__):
            effort.spend(_NODE_COST + self.count // _ROWS_A_STEP)
            is_exact = x.op == "less" or self.wide.values[x].m == 0
            self._errors[x] = np.where(is_exact, 0.0, self._error(x))

    def _error(self, x: Node) -> Array | float:
        """The relative error of `x`, in units, from those of its arguments."""
        value, args = self.wide.values[x], [self.wide.values[arg] for arg in x.args]
        errors = [self._errors[arg] for arg in x.args]

        def size(number: Wide | Array) -> Array:
            return np.minimum(abs(np.asarray(number)), _HOPELESS)

        def combined(*parts: Array | float) -> Array:
            return np.minimum(np.sqrt(sum(part * part for part in parts)), _HOPELESS)

        match x.op:
            case "var" | "less":
                return 0.0
            case "where":
                return np.where(args[0], *errors[1:])
            case "const":
                return 0.0 if x.data.is_Rational and x.data.q & (x.data.q - 1) == 0 else _CONSTANT
            case "neg" | "abs":
                return errors[0]
            case "add" | "sub":
                return combined(
                    1.0, *(e * size(a / value) for a, e in zip(args, errors, strict=True))
                )
            case "mul" | "div":
                repeated = x.args[1] is x.args[0] or x.args[1] in x.args[0].args[1:]
                exact = x.args[0].op == "const" and x.op == "mul" and abs(args[0].m) == 0.5
                own = np.where(
                    _exponents_cancel(args[0], args[1], value, self.format),
                    _HOPELESS,
                    float(not exact),
                )
                return combined(own, errors[0], errors[1] * (_REPEATED if repeated else 1))
            case "sqrt":
                return combined(1.0, errors[0] / 2)
            case "power":
                return combined(
                    _LIBRARY, errors[0] * size(args[1]), errors[1] * size(np.log(value))
                )
            case "series":
                at = np.asarray(args[0])
                spread = _polynomial(abs(at), np.abs(x.data.coefficients)) / size(value)
                slope = _polynomial(at, np.polyder(x.data.coefficients)) * at / size(value)
                return np.where(
                    abs(at) <= x.data.radius, combined(_SERIES * spread, errors[0] * slope), np.inf
                )
            case "exp":
                condition = size(args[0])
            case "expm1":
                condition = size(args[0] * np.exp(args[0]) / value)
            case "log":
                condition = 1 / size(value)
            case "log1p":
                reach = (
                    errors[0] * self.format.unit * np.asarray(-args[0] / (args[0] + 1.0))
                )  # towards -1
                condition = np.where(
                    reach > _NEAR_POLE, np.inf, size(args[0] / (args[0] + 1.0) / value)
                )
            case "tanh":
                condition = np.minimum(1, size(args[0] * np.exp(abs(args[0]) * -2.0) * 4.0 / value))
            case _:
                condition = size(args[0] / (args[0] * args[0] + 1.0) / value)
        return combined(_LIBRARY, errors[0] * np.fmin(condition, _HOPELESS))
