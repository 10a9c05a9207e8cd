"""Exact operations on expressions: substitution, derivatives, and the conditions for smoothness."""

import functools
from collections.abc import Iterator, Mapping, Sequence

import sympy as sp

from lossproof.algebra import ranges
from lossproof.algebra.box import NONZERO, POSITIVE, Box, Signs, Undecided
from lossproof.formula import sizes
from lossproof.formula.functions import FUNCTIONS, OF_POSITIVES, Atom, Polygamma
from lossproof.formula.pieces import KINKS

MAX_SIZE = 5000
MAX_NESTING = 7  # of functions, in a number or in what is unfolded


class Undefined(Undecided):
    """A substitution divides by zero, or takes a logarithm or a root that is not real."""


def substitute(expr: sp.Basic, values: Mapping[sp.Symbol, sp.Expr], box: Box) -> sp.Expr:
    """`expr` with `values` put in. The symbols that remain lie in `box`."""
    if expr.is_Atom:
        return values.get(expr, expr)
    if expr.free_symbols.isdisjoint(values):
        return expr
    if isinstance(expr, sp.Piecewise):
        return _substitute_cases(expr, values, box)
    if (
        expr.is_Mul and box.score not in values
    ):  # in a label or a parameter, 0 log 0 is 0, as in textbooks
        others = [substitute(a, values, box) for a in expr.args if not isinstance(a, sp.log)]
        logs = (substitute(a, values, box) for a in expr.args if isinstance(a, sp.log))
        return sp.S.Zero if 0 in others else sp.Mul(*others, *logs)
    args = [substitute(arg, values, box) for arg in expr.args]
    if isinstance(expr, KINKS):
        return expr.func(*args, evaluate=all(arg.is_Rational for arg in args))
    if expr.is_Relational and not all(arg.is_Rational for arg in args):
        return expr.func(*args, evaluate=False)
    if expr.is_Pow:
        return power(args[0], args[1], box)
    if isinstance(expr, sp.exp):
        return power(sp.E, args[0], box)
    if isinstance(expr, OF_POSITIVES) and 1 not in ranges.signs(args[0], box):
        raise Undefined
    return call(expr.func, args)


def call(function: type, args: Sequence[sp.Expr]) -> sp.Expr:
    """As `function(*args)`, with atoms worked out at 0."""
    if issubclass(function, sp.Function) and args[0].is_number:
        _require_modest(args[0])
    if issubclass(function, Atom) and args[0] == 0:
        return function.definition(*args)
    return function(*args)


def _require_modest(number: sp.Expr) -> None:
    """SymPy evaluates a number to learn its sign, which for a tower of functions does not end."""
    if number.is_Rational:
        return
    if nesting(number) >= MAX_NESTING or not abs(ranges.evaluate(number, {})) < 1e300:
        raise Undecided


def _substitute_cases(expr: sp.Piecewise, values: Mapping[sp.Symbol, sp.Expr], box: Box) -> sp.Expr:
    cases = []
    for value, condition in expr.args:
        if (test := substitute(condition, values, box)) != sp.false:
            try:
                cases.append((substitute(value, values, box), test))
            except Undefined:
                raise Undecided from None  # this branch may never be taken
        if test == sp.true:
            break
    return sp.Piecewise(*cases, evaluate=False) if len(cases) > 1 else cases[0][0]


def power(base: sp.Expr, exponent: sp.Expr, box: Box) -> sp.Expr:
    """`base ** exponent`, unless it is too large to form or may not be real."""
    if sizes.power_problem(base, exponent):
        raise Undecided
    if exponent.is_Integer and abs(exponent) > MAX_SIZE and base is not sp.E:
        raise Undecided
    if exponent.is_number:
        _require_modest(exponent)
    if base == 0 and exponent != 0:
        signs = ranges.signs(exponent, box)
        if signs != POSITIVE:
            raise Undefined if signs == {-1} else Undecided
        return sp.S.Zero
    if base.is_number and not exponent.is_Integer and -1 in ranges.signs(base, box):
        raise Undecided
    result = base**exponent
    for kink in result.atoms(sp.Abs) - base.atoms(sp.Abs):  # SymPy writes the root of a^2 as |a|
        if not (signs := ranges.signs(kink.args[0], box)) >= NONZERO:
            result = result.xreplace({kink: -kink.args[0] if -1 in signs else kink.args[0]})
    return result


@functools.lru_cache(maxsize=4096)
def derivative(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """As `expr.diff(x)` for a smooth `expr`, without its slow questions about each part."""
    return bounded(_derivative(bounded(expr), x)) if expr.has(x) else sp.S.Zero


def _derivative(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    if expr == x:
        return sp.S.One
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow or expr.func in FUNCTIONS):
        raise Undecided  # factoring can bring a kink in, as the root of a square
    args = expr.args
    if expr.is_Add:
        return sp.Add(*(derivative(arg, x) for arg in args))
    if expr.is_Mul:
        varying = (i for i, arg in enumerate(args) if arg.has(x))
        return sp.Add(*(sp.Mul(*args[:i], derivative(args[i], x), *args[i + 1 :]) for i in varying))
    if expr.is_Pow:
        base, exponent = args
        slope = sp.Mul(exponent, base ** (exponent - 1), derivative(base, x))
        return slope + expr * sp.log(base) * derivative(exponent, x) if exponent.has(x) else slope
    return FUNCTIONS[expr.func].slope(args[0]) * derivative(args[0], x)


def between_bounds(call: Polygamma, share: sp.Symbol) -> tuple[sp.Expr, ...]:
    """What a derivative of lgamma equals for some `share` between 0 and 1, in two ways.

    By Binet's integral, log x - 1/(2x) - ψ(x) lies between 0 and either of 1/(2x) and 1/(12x²),
    and so does each derivative between theirs. The first is close near 0, and the second far out.
    """
    x = sp.Dummy(real=True)
    forms = (sp.log(x) - 1 / (2 * x) - share * rest for rest in (1 / (2 * x), 1 / (12 * x**2)))
    return tuple(form.diff(x, call.order).xreplace({x: call.args[0]}) for form in forms)


@functools.lru_cache(maxsize=4096)
def conditions(expr: sp.Expr) -> tuple[tuple[sp.Expr, Signs], ...]:
    """The signs under which `expr`, which has no kinks, is analytic. Inner parts come first."""
    found = [condition for arg in expr.args for condition in conditions(arg)]
    if isinstance(expr, OF_POSITIVES) or (expr.is_Pow and not expr.exp.is_Integer):
        found.append((expr.args[0], POSITIVE))
    elif expr.is_Pow and expr.exp < 0:
        found.append((expr.base, NONZERO))
    elif not (expr.is_Symbol or expr.is_Rational or expr.is_NumberSymbol or expr.args):
        found.append((sp.S.Zero, POSITIVE))  # nan, an infinity or i
    return tuple(dict.fromkeys(found))


def open_conditions(expr: sp.Expr, box: Box) -> Iterator[tuple[sp.Expr, Signs]]:
    """The conditions for smoothness that interval arithmetic does not settle."""
    return ((part, need) for part, need in conditions(expr) if not ranges.signs(part, box) <= need)


@functools.lru_cache(maxsize=2**16)
def size(expr: sp.Basic) -> int:
    return 1 + sum(map(size, expr.args))


@functools.lru_cache(maxsize=2**16)
def nesting(expr: sp.Basic) -> int:
    return expr.is_Function + max(map(nesting, expr.args), default=0)


def bounded(expr: sp.Expr) -> sp.Expr:
    """`expr`, unless it has grown too large to work with."""
    if size(expr) > MAX_SIZE:
        raise Undecided
    return expr
