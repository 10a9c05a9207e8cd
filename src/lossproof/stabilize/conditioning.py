"""How each operation rounds, and how it magnifies the relative errors of its arguments."""

from collections.abc import Callable

import numpy as np

from lossproof.formats import Format
from lossproof.program.arrays import Array, Mask
from lossproof.program.evaluating import Wide
from lossproof.program.graph import Node
from lossproof.program.operations import gives
from lossproof.program.primitives import _polynomial
from lossproof.stabilize.compensating import is_corrected

Factor = Array | float
# A step's own rounding in units, and each argument with the condition number in it.
Step = tuple[Factor, list[tuple[Node, Factor]]]

SAME = 1.0  # the condition number of a factor
HOPELESS = 1e150  # errors stop here, so that their squares stay finite
_LIBRARY = 1.5  # the error of exp, log and the like, in units
_CONSTANT = 0.7  # the error of a rounded constant, in units: a little over the mean
_SERIES = 1.2  # Horner's rule errs by about this times the sum of its terms' sizes
_CORRECTED = 2.5  # the error of an exponential or a sum with its correction, in units
_NEARLY, _FAR_BELOW = 2.0**-5, 2.0**-13  # of the size from which whole numbers are rounded
_FARTHEST = 2000  # binades between two numbers, beyond which their ratio is 0 or hopeless
_NEAR_POLE = 0.1  # of the way to log1p's pole: an error that reaches so far is not linear

# x f'(x) / f(x), from x and f(x).
_CONDITIONS: dict[str, Callable[[Wide, Wide], Wide]] = {
    "exp": lambda x, f: x,
    "expm1": lambda x, f: x * np.exp(x) / f,
    "log": lambda x, f: 1.0 / f,
    "log1p": lambda x, f: x / (x + 1.0) / f,
    "tanh": lambda x, f: x * 4.0 / ((np.exp(x * 2.0) + np.exp(x * -2.0) + 2.0) * f),
    "arctan": lambda x, f: x / (x * x + 1.0) / f,
    "sin": lambda x, f: x * np.cos(x) / f,
    "cos": lambda x, f: -x * np.sin(x) / f,
}


def step(
    x: Node, value: Wide, args: list[Wide], format: Format, rounding: Callable[[Node], Array]
) -> Step:
    """A value of 0 counts as exact."""
    if gives(x.op) == "test" or x.op == "indicator":
        return 0.0, []
    if is_corrected(x):
        return _CORRECTED * (value.m != 0), []
    own, conditions = _step(x, value, args, format)
    if x.op == "log1p" and np.any(conditions[0] > format.unit**-0.5):
        towards = rounding(x.args[0]) * format.unit * _ratio(-args[0], args[0] + 1.0)
        own = np.where(towards > _NEAR_POLE, HOPELESS, own)
    if not (is_nonzero := value.m != 0).all():
        own, conditions = own * is_nonzero, [k * is_nonzero for k in conditions]
    return own, list(zip(x.args[len(x.args) - len(conditions) :], conditions, strict=True))


def _step(x: Node, value: Wide, args: list[Wide], format: Format) -> tuple[Factor, list[Factor]]:
    """With the condition numbers of the last arguments."""
    match x.op:
        case "const":
            return 0.0 if x.data.is_Rational and x.data.q.bit_count() == 1 else _CONSTANT, []
        case "neg" | "abs":
            return 0.0, [SAME]
        case "where":
            return 0.0, [1.0 * args[0], 1.0 - args[0]]  # type: ignore[list-item]
        case "min" | "max":
            return 0.0, [1.0 * (arg == value) for arg in args]
        case "add" | "sub":
            return 1.0, [_ratio(args[0], value), _ratio(args[1], value) * (-1) ** (x.op == "sub")]
        case "mul" | "div":
            is_exact = x.args[0].op == "const" and x.op == "mul" and abs(args[0].m) == 0.5
            is_luck = _exponents_cancel(args[0], args[1], value, format)
            own = np.where(is_luck, HOPELESS, 1.0) if is_luck.any() else float(not is_exact)
            return own, [SAME, SAME if x.op == "mul" else -1.0]
        case "sqrt":
            return 1.0, [0.5]
        case "power":
            return _LIBRARY, [_bounded(args[1]), _bounded(np.log(value))]
        case "series":
            at, terms = np.asarray(args[0]), x.data.coefficients
            spread = _bounded(_SERIES * _polynomial(abs(at), np.abs(terms)) / _bounded(value))
            slope = _polynomial(at, np.polyder(terms)) * at / _bounded(value)
            return np.where(abs(at) <= x.data.radius, spread, HOPELESS), [_bounded(slope)]
        case "chord":  # bounded by the series' own slope, with every term positive
            at = np.maximum(*(abs(np.asarray(arg)) for arg in args))
            slopes = np.abs(np.polyder(x.data.coefficients))
            spread = _SERIES * _polynomial(at, slopes) / _bounded(value)
            bend = _polynomial(at, np.polyder(slopes)) / _bounded(value) / 3
            conditions = [_bounded(bend * np.asarray(arg)) for arg in args]
            return np.where(at <= x.data.radius, _bounded(spread), HOPELESS), [*conditions]
    return _LIBRARY, [_bounded(_CONDITIONS[x.op](args[0], value))]


def _exponents_cancel(a: Wide, b: Wide, result: Wide, format: Format) -> Mask:
    """A huge exponent is rounded, so a quotient of two such numbers is right only by luck."""
    smaller, rounded = np.minimum(abs(a.e), abs(b.e)), 2.0**format.digits
    return (smaller > _NEARLY * rounded) & (abs(result.e) < _FAR_BELOW * rounded)


def _bounded(x: Wide | Array) -> Array:
    return np.fmax(np.fmin(np.asarray(x), HOPELESS), -HOPELESS)


def _ratio(a: Wide, b: Wide) -> Array:
    return _bounded(np.ldexp(a.m / b.m, np.clip(a.e - b.e, -_FARTHEST, _FARTHEST).astype(np.int32)))
