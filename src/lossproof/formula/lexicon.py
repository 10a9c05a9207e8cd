"""The names that mean something in every formula."""

import re
from collections.abc import Callable

import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula import functions, sizes, vectors
from lossproof.formula.spelling import RESERVED, spelled

ORDERS = [head.__name__ for head in functions.POLYGAMMAS[1:6]]  # polygamma(n, x) is ORDERS[n](x)
NAMES = {  # of the table's rows
    head: "Gamma" if head is sp.gamma else head.__name__
    for head in functions.FUNCTIONS
    if head not in functions.POLYGAMMAS[1 + len(ORDERS) :]
}
FUNCTIONS: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    **{name: head for head, name in NAMES.items()},
    "log": functions.logarithm,
    "ln": functions.logarithm,
    "log1p": lambda x: sp.log(1 + x),
    "expm1": lambda x: sp.exp(x) - 1,
    "sqrt": sp.sqrt,
    "abs": lambda x: sp.Abs(x, evaluate=x.is_number),
    "sign": lambda x: sp.Piecewise((1, x > 0), (-1, x < 0), (0, True)),
    **vectors.HEADS,
}
EXTREMES = {"max": sp.Max, "min": sp.Min}
CALLABLE = (*FUNCTIONS, *EXTREMES, "binomial", "where")
CONSTANTS = {"e": sp.E, "pi": sp.pi}

_SYNONYMS = {
    "sigmoid": "sigma sigm expit logistic",
    "atan": "arctan",
    "asin": "arcsin",
    "acos": "arccos",
    "atan2": "arctan2",
    "asinh": "arcsinh arsinh",
    "acosh": "arccosh arcosh",
    "atanh": "arctanh artanh",
    "sign": "sgn",
    "max": "maximum",
    "min": "minimum",
    "lgamma": "loggamma gammaln lngamma",
    "lbeta": "betaln logbeta",
    "lchoose": "logbinomial",
    "binomial": "binom",
    "logsumexp": "lse",
    "log_softmax": "logsoftmax",
}
SYNONYMS = {other: name for name, others in _SYNONYMS.items() for other in others.split()}
SHORTHANDS = {  # each is written out as it is read
    "relu": "max({0}, 0)",
    "sech": "(1/cosh({0}))",
    "sec": "(1/cos({0}))",
    "csc": "(1/sin({0}))",
    "csch": "(1/sinh({0}))",
    "coth": "(1/tanh({0}))",
    "atan2": "where({1} > 0, atan(({0})/({1})), where({0} == 0, where({1} < 0, 4*atan(1), 0), "
    "where({0} > 0, 2, -2)*atan(1) - atan(({1})/({0}))))",
    "lbeta": "(lgamma({0}) + lgamma({1}) - lgamma({0} + ({1})))",
    "lchoose": "(lgamma({0} + 1) - lgamma({1} + 1) - lgamma({0} - ({1}) + 1))",
    "Beta": "(Gamma({0})*Gamma({1})/Gamma({0} + ({1})))",
    "logsigmoid": "log(sigmoid({0}))",
    "log_softmax": "log(softmax({0}))",
    "heaviside": "((1 + sign({0}))/2)",
    "pow": "(({0})^({1}))",
    "clip": "min(max({0}, {1}), {2})",
    "clamp": "min(max({0}, {1}), {2})",
}
INVERSES = {
    "sin": "asin",
    "cos": "acos",
    "tan": "atan",
    "sinh": "asinh",
    "cosh": "acosh",
    "tanh": "atanh",
    "sigmoid": "logit",
    "logit": "sigmoid",
}
LETTER_FUNCTIONS = ("sigma", "Phi", "phi", "Gamma")  # only before a bracket
CIRCULAR = ("sin", "cos", "tan", "cot")
BETAS = ("B", "Beta", "beta")  # the beta function, before two arguments
PSIS = {  # before a bracket, unless they are known as numbers
    **{f"psi_{n}": name for n, name in enumerate(ORDERS)},
    **{"psi" + "_prime" * n: name for n, name in enumerate(ORDERS)},
}
# Letters that name functions so often that f(z - y) is no product, unless f is known as a number.
OFTEN_FUNCTIONS = {*"fghBEFGHLP", "ell", "rho", "psi", "Psi", "Theta"}
SYMPY_FORMS = ("Piecewise", "Eq", "Ne")
# Before an operand these are surely functions, and so no factors of a product.
UNSUPPORTED = ("lg", "floor", "ceil", "mod", "not")


def function_called(name: str) -> str | None:
    """The function that `name` spells. A word may have capitals, as Max and ReLU do."""
    if name in (*CALLABLE, *SYMPY_FORMS):
        return name
    word = name if name in ("Sigma", "PHI") else name.lower()
    return SYNONYMS.get(word) or (word if word in (*CALLABLE, *SHORTHANDS, "polygamma") else None)


def is_logarithm(name: str) -> bool:
    return bool(re.fullmatch(r"ln|log(_\w+|\d*)", name))


def ends_argument(name: str, after: str) -> bool:
    """log p log q and sinh z cosh z are products, but log p σ(z) may be one logarithm."""
    return is_logarithm(after) or (not is_logarithm(name) and after in (*RESERVED, *CIRCULAR))


def symbol(name: str) -> sp.Symbol:
    """The real symbol called `name`. A Greek letter is the same symbol as its spelled name."""
    if not re.fullmatch(rf"[A-Za-z][A-Za-z0-9_]{{0,{sizes.MAX_NAME - 1}}}", spelled(name)):
        raise FormulaError(
            f"{name[:50]!r} cannot name a symbol. Use a letter, then letters, digits or "
            f"underscores, {sizes.MAX_NAME} at most."
        )
    return sp.Symbol(spelled(name), real=True)
