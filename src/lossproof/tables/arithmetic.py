"""Arithmetic on columns, such as `log(x_0/x_1)`. It is read as a loss is, and never executed."""

import functools
import re
from collections.abc import Callable, Sequence

import numpy as np
import sympy as sp
from scipy import special

from lossproof.errors import FormulaError
from lossproof.formula import functions
from lossproof.formula.lexicon import CALLABLE, SHORTHANDS, SYNONYMS, symbol
from lossproof.formula.parse import as_written, plain
from lossproof.formula.vocabulary import Vocabulary
from lossproof.program.arrays import Array

_AS_IN_R = {"I": "", "as.numeric": "", "ifelse": "where", "pmin": "min", "pmax": "max"}
_FOLDS: dict[type, Callable] = {
    sp.Add: np.add,
    sp.Mul: np.multiply,
    sp.Pow: np.power,
    sp.Max: np.maximum,
    sp.Min: np.minimum,
    sp.And: np.logical_and,
    sp.Or: np.logical_or,
    sp.Eq: np.equal,
    sp.Ne: np.not_equal,
    sp.Lt: np.less,
    sp.Le: np.less_equal,
    sp.Gt: np.greater,
    sp.Ge: np.greater_equal,
}
_PRIMITIVES: dict[type, Callable] = {
    sp.exp: np.exp,
    sp.log: np.log,
    sp.Abs: np.abs,
    sp.sin: np.sin,
    sp.cos: np.cos,
    sp.atan: np.arctan,
    sp.erf: special.erf,
    sp.erfc: special.erfc,
    functions.lgamma: special.gammaln,
}


def function_named(name: str) -> str:
    """The reader's name for a function of R or NumPy."""
    name = _AS_IN_R.get(name, re.sub(r"^(np|numpy|math)\.", "", name))
    if name and name not in (*CALLABLE, *SYNONYMS, *SHORTHANDS):
        raise FormulaError(
            f"{name} is no known function. There are log, exp, sqrt, abs, ifelse and the others "
            "of a loss, and I, C, offset, poly, scale and center."
        )
    return name


def spelled(text: str) -> str:
    """In the spelling that is stored. In brackets, a condition is 1 or 0."""
    text = f"({text.replace('&', ' and ').replace('|', ' or ')})"
    found = plain(text, Vocabulary([text]))
    return found[1:-1] if found.startswith("(") else found


def evaluate(formula: str, inputs: Sequence[Array]) -> Array:
    """Of a `spelled` formula in x_0, x_1 and so on. It is NaN where it has no value."""
    named = {symbol(f"x_{i}"): values for i, values in enumerate(inputs)}
    with np.errstate(all="ignore"):
        return _value(as_written(formula), named) + np.zeros(len(inputs[0]))


def _value(expr: sp.Basic, named: dict[sp.Symbol, Array]) -> Array:
    if expr in named:
        return named[expr]
    if expr in (sp.true, sp.false):
        return np.array(bool(expr))
    if expr.is_number:
        return np.array(float(expr) if expr.is_real else np.nan)
    if isinstance(expr, sp.Piecewise):
        values, tests = ([_value(case[i], named) for case in expr.args] for i in (0, 1))
        return np.select([test.astype(bool) for test in tests], values, np.nan)
    if expr.func in _FOLDS:
        return functools.reduce(_FOLDS[expr.func], (_value(each, named) for each in expr.args))
    if expr.func in _PRIMITIVES:
        return _PRIMITIVES[expr.func](_value(expr.args[0], named))
    if expr.func in functions.FUNCTIONS and functions.FUNCTIONS[expr.func].definition:
        return _value(functions.opened(expr.func, *expr.args), named)
    raise FormulaError(f"{expr} cannot be worked out from columns.")
