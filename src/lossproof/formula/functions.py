"""The table of smooth functions. All that is known of each stands in its row.

exp, log, atan, erf, sin, cos, and lgamma with its derivatives are primitive. Any other function has
a definition in those, from which its series and its asymptotics follow. The oracle keeps a table of
its own.
"""

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import sympy as sp
from sympy.printing.printer import Printer

from lossproof.errors import FormulaError
from lossproof.formula.circular import CIRCULAR_ROWS
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.rows import EVEN, ODD, Function, Tail, Taylor
from lossproof.formula.sizes import MAX_FACTORIAL


class Atom(sp.Function):
    """A function of the table that SymPy lacks. It stays folded until `elementary` opens it."""

    nargs = 1

    @classmethod
    def definition(cls, x: sp.Expr) -> sp.Expr:
        return opened(cls, x)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return FUNCTIONS[self.func].slope(*self.args)

    def _eval_rewrite(self, rule: object, args: tuple[sp.Expr], **hints: object) -> sp.Expr:
        return self.definition(*args)

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return self.definition(*self.args)._eval_evalf(prec) if self.is_number else None

    def _eval_is_real(self) -> bool | None:
        return True if self.args[0].is_real and not FUNCTIONS[self.func].is_partial else None

    def _eval_is_extended_positive(self) -> bool | None:
        return self._eval_is_real() if FUNCTIONS[self.func].values.low >= 0 else None

    def _as_definition(self, printer: Printer) -> str:
        return f"({printer._print(self.definition(*self.args))})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        """So that a notebook shows σ."""
        name = "sigma" if isinstance(self, sigmoid) else printed(self.func).replace("log_", "log")
        name = {"φ": "varphi", "Φ": "Phi"}.get(name, name).replace("ψ", "psi")
        call = printer._print_Function(sp.Function(name)(*self.args))
        return f"{call}^{{{exp}}}" if exp else str(call)

    _numpycode = _mpmathcode = _pythoncode = _as_definition  # so that users can lambdify results


class Polygamma(Atom):
    """lgamma, whose `order` is -1, or a derivative of it. SymPy's take that as an argument."""

    order: int

    @classmethod
    def eval(cls, x: sp.Expr) -> sp.Expr | None:
        if x.is_number and x.is_extended_nonpositive:
            return sp.nan
        is_known = cls.order < 0 and (2 * x).is_Integer and x <= MAX_FACTORIAL + 1
        return sp.log(sp.gamma(x)) if is_known else None

    @classmethod
    def definition(cls, x: sp.Expr) -> sp.Expr:
        """In SymPy's functions, for numbers and for lambdify."""
        head = sp.loggamma if cls.order < 0 else functools.partial(sp.polygamma, cls.order)
        return head(x, evaluate=False)

    def _eval_rewrite(self, rule: object, args: tuple[sp.Expr], **hints: object) -> sp.Expr:
        return self.func(*args)

    def _eval_is_real(self) -> bool:
        return True  # wherever it has a value, so that SymPy reads log Γ(x) as lgamma(x)

    def _eval_is_extended_positive(self) -> None:
        return None


def polygamma(order: int) -> type[Polygamma]:
    return POLYGAMMAS[order + 1]


def _atom(name: str) -> type[Atom]:
    return type(name, (Atom,), {"__module__": __name__})


_COMPLEMENT = (1, -1)
_0, _1 = Fraction(0), Fraction(1)
_POSITIVE, _UNIT, _SIGNED_UNIT = Domain(_0), Domain(_0, _1), Domain(-_1, _1)
_HALF_PI = Fraction("1.5707963267949")  # rounded up
_PEAK = Fraction(2, 5)  # above that of the normal density
_LEAST_LGAMMA = Fraction("-0.12148629053585")  # rounded down
_HIGHEST_POLYGAMMA = 16  # expansions and proofs differentiate a Hessian several times more
_NAMED = {-1: "lgamma", 0: "digamma", 1: "trigamma"}

POLYGAMMAS: tuple[type[Polygamma], ...] = tuple(
    type(_NAMED.get(n, f"polygamma{n}"), (Polygamma,), {"__module__": __name__, "order": n})
    for n in range(-1, _HIGHEST_POLYGAMMA + 1)
)
globals().update({head.__name__: head for head in POLYGAMMAS})  # where a pickle looks for them
lgamma, digamma, trigamma = POLYGAMMAS[:3]


def _polygamma_row(order: int) -> Function:
    """From trigamma on, each keeps one sign and tends to 0, and the next has the other sign."""
    return Function(
        slope=polygamma(order + 1) if order < _HIGHEST_POLYGAMMA else _beyond_the_table,
        needs_positive=True,
        values=_POSITIVE if order % 2 else Domain(high=_0) if order else REALS,
        direction=(-1) ** order,
        printed=f"ψ_{order}" if order else "ψ",
    )


def _beyond_the_table(x: sp.Expr) -> sp.Expr:
    raise FormulaError(f"Derivatives of digamma are known up to order {_HIGHEST_POLYGAMMA}.")


def _bell(x: sp.Expr) -> sp.Expr:
    return 2 * sp.exp(-(x**2)) / sp.sqrt(sp.pi)


FUNCTIONS: dict[type[sp.Function], Function] = {
    sp.exp: Function(
        slope=sp.exp,
        values=_POSITIVE,
        exact=(0, _1),
        inverse=sp.log,
        series=Taylor("exp", "exp(x)", lambda j: _1 / math.factorial(j), 0, 1, (1, 2, 4)),
    ),
    sp.log: Function(
        slope=lambda x: 1 / x,
        needs_positive=True,
        exact=(1, _0),
        inverse=sp.exp,
        is_integral=True,
        series=Taylor("log1p", "log(1 + x)", lambda j: (-_1) ** j / (j + 1), 1, 1, (0.25, 0.5)),
    ),
    sp.atan: Function(
        slope=lambda x: 1 / (1 + x**2),
        values=Domain(-_HALF_PI, _HALF_PI),
        exact=(0, _0),
        mirror=ODD,
        is_integral=True,
        series=Taylor("arctan", "arctan(x)", lambda j: (-_1) ** j / (2 * j + 1), 1, 2, (0.5,)),
        tail=Tail(sp.pi / 2, lambda x: 1 / x, lambda k: sp.Rational(-((-1) ** k), 2 * k + 1)),
        printed="arctan",
    ),
    sp.erf: Function(
        slope=_bell,
        values=_SIGNED_UNIT,
        exact=(0, _0),
        mirror=ODD,
        is_integral=True,
        series=Taylor(
            "erf",
            "erf(x) sqrt(pi)/2",
            lambda j: (-_1) ** j / (math.factorial(j) * (2 * j + 1)),
            1,
            2,
            (1,),
        ),
        tail=Tail(
            sp.S.One,
            lambda x: sp.exp(-(x**2)) / x,
            lambda k: -sp.factorial2(2 * k - 1) / (-2) ** k / sp.sqrt(sp.pi),
        ),
    ),
    **CIRCULAR_ROWS,
    lgamma: Function(slope=digamma, needs_positive=True, values=Domain(_LEAST_LGAMMA), direction=0),
    **{head: _polygamma_row(head.order) for head in POLYGAMMAS[1:]},
    sp.gamma: Function(
        slope=lambda x: sp.gamma(x) * digamma(x),
        definition=lambda x: sp.exp(lgamma(x)),
        is_partial=True,
        values=_POSITIVE,
        direction=0,
        printed="Γ",
        rule="Γ′ = Γ ψ",
    ),
    sp.factorial: Function(
        slope=lambda x: sp.factorial(x) * digamma(x + 1),
        definition=lambda x: sp.exp(lgamma(x + 1)),
        is_partial=True,
        values=_POSITIVE,
        direction=0,
    ),
    sp.erfc: Function(
        slope=lambda x: -_bell(x),
        definition=lambda x: 1 - sp.erf(x),
        values=Domain(_0, 2 * _1),
        direction=-1,
        exact=(0, _1),
        is_integral=True,
    ),
    sp.sinh: Function(
        slope=sp.cosh,
        definition=lambda x: (sp.exp(x) - sp.exp(-x)) / 2,
        exact=(0, _0),
        mirror=ODD,
        inverse=lambda v: opened(sp.asinh, v),
    ),
    sp.cosh: Function(
        slope=sp.sinh,
        definition=lambda x: (sp.exp(x) + sp.exp(-x)) / 2,
        values=Domain(_1, low_closed=True),
        exact=(0, _1),
        mirror=EVEN,
    ),
    sp.tanh: Function(
        slope=lambda x: 1 - sp.tanh(x) ** 2,
        definition=lambda x: 1 - 2 / (sp.exp(2 * x) + 1),
        values=_SIGNED_UNIT,
        exact=(0, _0),
        mirror=ODD,
        inverse=lambda v: opened(sp.atanh, v),
    ),
    sp.asinh: Function(
        slope=lambda x: 1 / sp.sqrt(x**2 + 1),
        definition=lambda x: sp.log(x + sp.sqrt(x**2 + 1)),
        exact=(0, _0),
        mirror=ODD,
        inverse=sp.sinh,
        is_integral=True,
    ),
    sp.acosh: Function(
        slope=lambda x: 1 / sp.sqrt(x**2 - 1),
        definition=lambda x: sp.log(x + sp.sqrt(x**2 - 1)),
        is_partial=True,
    ),
    sp.atanh: Function(
        slope=lambda x: 1 / (1 - x**2),
        definition=lambda x: sp.log((1 + x) / (1 - x)) / 2,
        is_partial=True,
        mirror=ODD,
    ),
    (log2 := _atom("log2")): Function(
        slope=lambda x: 1 / (x * sp.log(2)),
        definition=lambda x: sp.log(x) / sp.log(2),
        is_partial=True,
        printed="log_2",
    ),
    (log10 := _atom("log10")): Function(
        slope=lambda x: 1 / (x * sp.log(10)),
        definition=lambda x: sp.log(x) / sp.log(10),
        is_partial=True,
        printed="log_10",
    ),
    (logit := _atom("logit")): Function(
        slope=lambda x: 1 / (x * (1 - x)),
        definition=lambda x: sp.log(x / (1 - x)),
        is_partial=True,
    ),
    (sigmoid := _atom("sigmoid")): Function(
        slope=lambda x: sigmoid(x) * (1 - sigmoid(x)),
        definition=lambda x: 1 / (1 + sp.exp(-x)),
        values=_UNIT,
        exact=(0, _1 / 2),
        mirror=_COMPLEMENT,
        inverse=lambda v: opened(logit, v),
        printed="σ",
        rule="σ′ = σ(1 − σ)",
    ),
    (softplus := _atom("softplus")): Function(
        slope=sigmoid,
        definition=lambda x: sp.log(1 + sp.exp(x)),
        values=_POSITIVE,
        inverse=lambda v: sp.log(sp.exp(v) - 1),
        rule="softplus′ = σ",
    ),
    (Phi := _atom("Phi")): Function(  # the standard normal distribution function
        slope=lambda x: phi(x),
        definition=lambda x: sp.erfc(-x / sp.sqrt(2), evaluate=False) / 2,
        values=_UNIT,
        exact=(0, _1 / 2),
        mirror=_COMPLEMENT,
        is_integral=True,
        printed="Φ",
        rule="Φ′ = φ",
    ),
    (phi := _atom("phi")): Function(  # and its density
        slope=lambda x: -x * phi(x),
        definition=lambda x: sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi),
        values=Domain(_0, _PEAK),
        direction=-1,
        mirror=EVEN,
        printed="φ",
        rule="φ′(u) = −u φ(u)",
    ),
}


def opened(head: type[sp.Function], x: sp.Expr) -> sp.Expr:
    """head(x) by its definition, unless it is primitive."""
    return (FUNCTIONS[head].definition or head)(x)


def undone(head: type[sp.Function], value: sp.Expr) -> sp.Expr | None:
    """The x at which head(x) is `value`, if that has a closed form."""
    match FUNCTIONS.get(head):
        case Function(inverse=inverse) if inverse:
            return inverse(value)
        case Function(exact=(x, y)) if value == sp.Rational(y):
            return sp.Integer(x)
    return None


def series_of(head: type[sp.Function]) -> Taylor:
    series = FUNCTIONS[head].series
    assert series, "only a primitive function has one"
    return series


def heads(test: Callable[[Function], object]) -> tuple[type[sp.Function], ...]:
    return tuple(head for head, row in FUNCTIONS.items() if test(row))


def printed(head: type[sp.Function]) -> str:
    return (head in FUNCTIONS and FUNCTIONS[head].printed) or head.__name__


def elementary(expr: sp.Expr, kinds: type | tuple[type, ...] = Atom) -> sp.Expr:
    """`expr` with each function of these `kinds` replaced by its definition."""
    return expr.replace(lambda e: isinstance(e, kinds), lambda e: opened(e.func, *e.args))


def in_factorials(expr: sp.Expr) -> sp.Expr:
    """A binomial coefficient has two arguments, and so no row of its own."""
    return expr.replace(
        sp.binomial, lambda n, k: sp.factorial(n) / (sp.factorial(k) * sp.factorial(n - k))
    )


def logarithm(x: sp.Expr) -> sp.Expr:
    return lgamma(*x.args) if isinstance(x, sp.gamma) else sp.log(x)


OF_POSITIVES = heads(lambda row: row.needs_positive)
PARTIAL = heads(lambda row: row.is_partial)
WITH_A_ROOT = heads(lambda row: row.root is not None)
