"""The table of smooth functions. All that is known of each stands in its row.

exp, log, atan and erf are primitive. Any other function has a definition in those, from which its
series and its asymptotics follow. The oracle keeps a table of its own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp
from sympy.printing.printer import Printer

from lossproof.formula.domain import REALS, Domain

Rule = Callable[[sp.Expr], sp.Expr]


@dataclass(frozen=True)
class Taylor:
    """The sum over j of coefficient(j) * x^(first + step * j)."""

    name: str
    sums_to: str
    coefficient: Callable[[int], Fraction]
    first: int
    step: int
    radii: tuple[float, ...]  # how far from 0 it is worth summing in floating point

    def power(self, j: int) -> int:
        return self.first + self.step * j


@dataclass(frozen=True)
class Tail:
    """An odd function tends to `limit` + weight(x) * (the sum over k of coefficient(k) / x^2k)."""

    limit: sp.Expr
    weight: Rule
    coefficient: Callable[[int], sp.Expr]


@dataclass(frozen=True)
class Function:
    slope: Rule  # in the form that a textbook prints
    definition: Rule | None = None
    is_partial: bool = False  # undefined somewhere, so that only a hand-out keeps it folded
    values: Domain = REALS  # holds its range
    direction: int = 1  # strictly rising or falling; for an even function, to the right of 0
    exact: tuple[int, Fraction] | None = None  # one argument, and the value there
    mirror: tuple[int, int] | None = None  # (c, s) with f(-x) = c + s f(x)
    inverse: Rule | None = None
    is_integral: bool = False  # whether its slope is of a simpler kind than itself
    series: Taylor | None = None  # about the exact argument
    tail: Tail | None = None
    printed: str = ""  # its name in print, if that is another
    rule: str = ""  # how a step cites its slope

    @property
    def root(self) -> int | None:
        """For a rising function, where it passes 0."""
        is_rising = self.direction > 0 and self.mirror != EVEN
        return self.exact[0] if is_rising and self.exact and not self.exact[1] else None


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
        name = {"φ": "varphi", "Φ": "Phi"}.get(name, name)
        call = printer._print_Function(sp.Function(name)(*self.args))
        return f"{call}^{{{exp}}}" if exp else str(call)

    _numpycode = _mpmathcode = _pythoncode = _as_definition  # so that users can lambdify results


def _atom(name: str) -> type[Atom]:
    return type(name, (Atom,), {"__module__": __name__})


ODD, EVEN, _COMPLEMENT = (0, -1), (0, 1), (1, -1)
_0, _1 = Fraction(0), Fraction(1)
_POSITIVE, _UNIT, _SIGNED_UNIT = Domain(_0), Domain(_0, _1), Domain(-_1, _1)
_HALF_PI = Fraction("1.5707963267949")  # rounded up
_PEAK = Fraction(2, 5)  # above that of the normal density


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


PARTIAL = heads(lambda row: row.is_partial)
WITH_A_ROOT = heads(lambda row: row.root is not None)
