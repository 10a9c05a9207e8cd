"""Expressions as straight-line programs over Arb balls, with their own derivatives."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

import sympy as sp
from flint import arb, ctx, fmpq

from lossproof import effort
from lossproof.formula.functions import PARTIAL, POLYGAMMAS, Atom, Polygamma, opened, polygamma
from lossproof.formula.pieces import Split, split
from lossproof.guard import working_precision
from lossproof.oracle.error_functions import drop_ball, erfc_ball
from lossproof.oracle.gammas import STEPS, polygamma_ball, step_ball

NAN = arb.nan()
_BLOCK = 256  # points at a time: few enough that their balls stay in the processor's cache

Row = tuple[arb, ...]


class Tighter(sp.Function):
    """Two spellings of one number. Its ball is the tighter of theirs."""


def _tighter(a: arb, b: arb) -> arb:
    return a if a.is_finite() and not b.rad() < a.rad() else b


def _power(base: arb, exponent: arb) -> arb:
    if base.is_zero() and exponent < 0:
        return arb.pos_inf()
    return base**exponent if base.is_finite() else NAN


def _exp(x: arb) -> arb:
    """Past about exp(2^10000) no ball holds it. Infinity stands in, and only a sum or a product
    keeps that: whatever could bring it back within float64 gives NaN."""
    result = x.exp()
    return arb.pos_inf() if ctx.prec > 5000 and x > 0 and not result.is_finite() else result


def _finite(function: Callable[[arb], arb]) -> Callable[[arb], arb]:
    return lambda x: function(x) if x.is_finite() else NAN


def _expm1(x: arb) -> arb:
    """Arb keeps few bits of expm1 for astronomically small x, where it is within x^2 of x."""
    if abs(x) < 1e-30:
        return _tighter(x.expm1(), x * arb(1, x.abs_upper()))
    return _exp(x) - 1 if x > 1e4 else x.expm1()


_OPERATIONS: dict[str, Callable[..., arb]] = {
    "add": operator.add,
    "sub": operator.sub,
    "neg": operator.neg,
    "mul": operator.mul,
    "inverse": _finite(lambda x: 1 / x),
    "exp": _exp,
    "power": _power,
    "Tighter": _tighter,
    "erfc": erfc_ball,
    "ErfcDrop": drop_ball,
    "expm1": _expm1,
    **{f: _finite(getattr(arb, f)) for f in ("log", "log1p")},
    **{f: getattr(arb, f) for f in ("sinh", "cosh", "tanh", "asinh", "atan", "erf")},
    **{f: _finite(getattr(arb, f)) for f in ("sin", "cos")},
    **{f.__name__: functools.partial(polygamma_ball, f.order) for f in POLYGAMMAS},
    **{f.__name__: functools.partial(step_ball, order) for order, f in STEPS.items()},
}
_STEP_ORDERS = {f.__name__: order for order, f in STEPS.items()}

_X = sp.Dummy(real=True)
_SLOPES = {
    "inverse": -(_X**-2),
    "exp": sp.exp(_X),
    "expm1": sp.exp(_X),
    "log": 1 / _X,
    "log1p": 1 / (1 + _X),
    "sinh": sp.cosh(_X),
    "cosh": sp.sinh(_X),
    "tanh": sp.cosh(_X) ** -2,
    "asinh": (1 + _X**2) ** -sp.S.Half,
    "atan": 1 / (1 + _X**2),
    "sin": sp.cos(_X),
    "cos": -sp.sin(_X),
    **{f.__name__: following(_X) for f, following in itertools.pairwise(POLYGAMMAS)},
    "erf": 2 * sp.exp(-(_X**2)) / sp.sqrt(sp.pi),
    "erfc": -2 * sp.exp(-(_X**2)) / sp.sqrt(sp.pi),
}


class Tape:
    """Smooth expressions as numbered lines. Equal lines are stored once.

    It differentiates by its own rules, so that it also checks SymPy's derivatives.
    """

    def __init__(self) -> None:
        self.lines: list[tuple] = []  # (operation, line, ...), or a leaf: (SymPy atom,)
        self._numbers: dict[tuple, int] = {}
        self._recorded: dict[tuple[sp.Expr, int | None], int] = {}
        self._slopes: dict[tuple[int, sp.Symbol], int] = {}
        self._constants: dict[int, list[arb]] = {}
        self.zero, self.one = self.record(sp.S.Zero), self.record(sp.S.One)

    def _line(self, *line: object) -> int:
        if line not in self._numbers:
            self._numbers[line] = len(self.lines)
            self.lines.append(line)
            self._constants.clear()
        return self._numbers[line]

    def _unsigned(self, a: int) -> tuple[int, int]:
        """Signs are kept outside, so that the slopes of f(z - y) in z and in y share all lines."""
        return (self.lines[a][1], -1) if self.lines[a][0] == "neg" else (a, 1)

    def _signed(self, a: int, sign: int) -> int:
        a, own = self._unsigned(a)
        return a if sign == own or a == self.zero else self._line("neg", a)

    def _add(self, a: int, b: int, sign: int = 1) -> int:
        (a, first), (b, second) = sorted(map(self._unsigned, (a, self._signed(b, sign))))
        if a == self.zero:
            return self._signed(b, second)
        return self._signed(self._line("add" if first == second else "sub", a, b), first)

    def _mul(self, a: int, b: int) -> int:
        (a, first), (b, second) = sorted(map(self._unsigned, (a, b)))
        size = a if a == self.zero else b if a == self.one else self._line("mul", a, b)
        return self._signed(size, first * second)

    def _power(self, base: int, n: int) -> int:
        if n <= 1:
            return base if n else self.one
        half = self._power(base, n // 2)
        return self._mul(self._mul(half, half), self._power(base, n % 2))

    def record(self, expr: sp.Expr, x: int | None = None) -> int:
        """The line that holds `expr`."""
        if (expr, x) not in self._recorded:
            self._recorded[expr, x] = self._record(expr, x)
        return self._recorded[expr, x]

    def _record(self, expr: sp.Expr, x: int | None) -> int:
        if expr is _X and x is not None:
            return x
        if expr.is_Rational and expr < 0:
            return self._signed(self.record(-expr), -1)
        if expr.is_Atom:
            return self._line(expr)
        if isinstance(expr, sp.polygamma):  # as SymPy writes the slope of Γ
            return self.record(polygamma(int(expr.args[0]))(expr.args[1]))
        if (isinstance(expr, Atom) and not isinstance(expr, Polygamma)) or expr.func in PARTIAL:
            return self.record(opened(expr.func, *expr.args))
        args = [self.record(arg, x) for arg in expr.args]
        if expr.is_Add or expr.is_Mul:
            return functools.reduce(self._add if expr.is_Add else self._mul, args)
        if expr.is_Pow and expr.exp.is_Integer:
            base = args[0] if expr.exp > 0 else self._line("inverse", args[0])
            return self._power(base, abs(int(expr.exp)))
        return self._line("power" if expr.is_Pow else type(expr).__name__, *args)

    def slope(self, line: int, x: sp.Symbol) -> int:
        """The line that holds the derivative of `line` in `x`."""
        if (line, x) not in self._slopes:
            self._slopes[line, x] = self._differentiate(line, x)
        return self._slopes[line, x]

    def _differentiate(self, line: int, x: sp.Symbol) -> int:
        name, *args = self.lines[line]
        if not args:
            return self.one if name == x else self.zero
        slopes = [self.slope(arg, x) for arg in args]
        if not any(slopes):
            return self.zero
        if name == "neg":
            return self._signed(slopes[0], -1)
        if len(args) == 1:
            return self._mul(self.record(_SLOPES[name], args[0]), slopes[0])
        (a, b), (da, db) = args, slopes
        if name in ("add", "sub"):
            return self._add(da, db, 1 if name == "add" else -1)
        if name == "mul":
            return self._add(self._mul(da, b), self._mul(a, db))
        if name == "power":
            lower = self._line("power", a, self._add(b, self.record(sp.S.NegativeOne)))
            in_exponent = self._mul(self._mul(line, self._line("log", a)), db)
            return self._add(self._mul(self._mul(b, lower), da), in_exponent)
        if name == "ErfcDrop":
            rates = (self.record(_SLOPES["erfc"], end) for end in args)
            return self._add(self._mul(next(rates), da), self._mul(next(rates), db), -1)
        if (order := _STEP_ORDERS.get(name)) is not None:
            in_start = self._mul(self._line(STEPS[order + 1].__name__, a, b), da)
            at_end = self._line(polygamma(order + 1).__name__, self._add(a, b))
            return self._add(in_start, self._mul(at_end, db))
        if da == db:
            return da
        da, sign = self._unsigned(da)
        return self._signed(self._line(name, da, self._signed(db, sign)), sign)

    def _needed(self, outputs: list[int]) -> tuple[list[tuple[int, str]], list[tuple]]:
        """The lines that `outputs` rest on: each symbol's with its name, then each operation's."""
        needed = set(outputs)
        for line in range(max(outputs), -1, -1):
            if line in needed:
                needed.update(self.lines[line][1:])
        used: list[tuple] = [(line, *self.lines[line]) for line in sorted(needed)]
        inputs = [(line, leaf.name) for line, leaf, *args in used if not args and leaf.is_Symbol]
        return inputs, [(i, _OPERATIONS[op], *args, None)[:4] for i, op, *args in used if args]

    def table(self, outputs: list[int]) -> Callable[[Sequence[Mapping[str, arb]]], list[Row]]:
        """As `program`, for many points. Each line is done for all at once, which is quicker."""
        inputs, steps = self._needed(outputs)

        def run(points: Sequence[Mapping[str, arb]]) -> list[Row]:
            effort.spend(len(points) * len(steps) * _line_cost(ctx.prec))
            fixed = self._start()
            columns = {line: [point[name] for point in points] for line, name in inputs}

            def column(line: int) -> list[arb]:
                return columns.get(line) or [fixed[line]] * len(points)

            for line, operation, a, b in steps:
                if a in columns or b in columns:
                    args = (column(a),) if b is None else (column(a), column(b))
                    columns[line] = list(map(operation, *args))
                else:
                    fixed[line] = operation(*(fixed[x] for x in (a, b) if x is not None))
            return list(zip(*map(column, outputs), strict=True))

        return lambda points: [
            row for i in range(0, len(points), _BLOCK) for row in run(points[i : i + _BLOCK])
        ]

    def program(self, outputs: Iterable[int]) -> Callable[[Mapping[str, arb]], list[arb]]:
        """A function from each symbol's ball, by name, to the balls of `outputs`."""
        outputs = list(outputs)
        inputs, steps = self._needed(outputs)

        def run(point: Mapping[str, arb]) -> list[arb]:
            effort.spend(len(steps) * _line_cost(ctx.prec))
            balls = self._start()
            for line, name in inputs:
                balls[line] = point[name]
            for line, operation, a, b in steps:
                balls[line] = operation(balls[a]) if b is None else operation(balls[a], balls[b])
            return [balls[line] for line in outputs]

        return run

    def _start(self) -> list[arb]:
        if ctx.prec not in self._constants:
            self._constants[ctx.prec] = [_constant(line[0]) for line in self.lines]
        return self._constants[ctx.prec].copy()


def _line_cost(precision: int) -> int:
    """In steps. Arb's arithmetic is between linear and quadratic in the precision."""
    return 1 + round((precision / 700) ** 1.5)


def _constant(leaf: object) -> arb:
    if isinstance(leaf, sp.Rational):
        return arb(fmpq(leaf.p, leaf.q))
    return arb.pi() if leaf is sp.pi else arb.const_e() if leaf is sp.E else NAN


@functools.lru_cache(maxsize=1024)
def _compiled(expr: sp.Expr) -> Callable[[Mapping[str, arb]], list[arb]]:
    tape = Tape()
    return tape.program([tape.record(expr)])


def enclose(expr: sp.Expr, point: Mapping[sp.Symbol, arb], precision: int = 128) -> arb:
    """A ball that holds `expr` for all of `point`. It is not finite where that cannot be shown."""
    balls = {s.name: arb(x) for s, x in point.items()}

    def visit(pieces: Split | sp.Expr) -> arb:
        if not isinstance(pieces, Split):
            return _compiled(pieces)(balls)[0]
        truth = holds(pieces.condition, balls)
        if truth is None:
            return visit(pieces.then).union(visit(pieces.otherwise))
        return visit(pieces.then if truth else pieces.otherwise)

    with working_precision(precision):
        return visit(split(expr))


@functools.lru_cache(maxsize=1024)
def _gap(relation: sp.Rel) -> Callable[[Mapping[str, arb]], list[arb]]:
    return _compiled(relation.lhs - relation.rhs)


_TESTS = {
    "<": (operator.lt, operator.ge),
    "<=": (operator.le, operator.gt),
    ">": (operator.gt, operator.le),
    ">=": (operator.ge, operator.lt),
    "==": (operator.eq, operator.ne),
    "!=": (operator.ne, operator.eq),
}


def holds(relation: sp.Rel, balls: Mapping[str, arb]) -> bool | None:
    """Whether `relation` holds on all of `balls`, on none of them, or neither is shown."""
    (gap,) = _gap(relation)(balls)
    yes, no = _TESTS[relation.rel_op]
    if gap.is_nan():
        return None
    return True if yes(gap, 0) else False if no(gap, 0) else None
