"""Building graphs with exact constants. Equal ways to compute a thing give the same node."""

import functools
import math
from collections.abc import Hashable, Iterable, Mapping

import sympy as sp

from lossproof.formula.signature import Signature
from lossproof.program.nodes import Node as Node
from lossproof.program.nodes import Series as Series
from lossproof.program.nodes import node as node
from lossproof.program.nodes import variable
from lossproof.program.nodes import walk as walk
from lossproof.program.operations import OF_A_SERIES, OPERATIONS

MOST_COPIES = 4  # up to this power, multiplying is quicker than `power` and as accurate
_EXACT_GRID = 2**40  # an exponent is split on it, since 0.3 rounded would cost 200 ulp at 1e300


def inputs(signature: Signature) -> dict[sp.Symbol, Node]:
    by_row = (*signature.scores, *signature.labels)
    return {s: variable(s.name, s in by_row) for s in (*by_row, *signature.parameters)}


@functools.lru_cache(maxsize=4096)
def const(value: sp.Expr | int) -> Node:
    value = sp.sympify(value)
    return node("neg", const(-value)) if value.is_negative else node("const", data=value)


@functools.lru_cache(maxsize=4096)
def rounded(value: sp.Expr) -> float:
    ball = complex(value if value.is_Rational else value.evalf(30, maxn=700))
    return math.nan if ball.imag else ball.real


ZERO, ONE = const(0), const(1)


def unsigned(x: Node) -> tuple[int, Node]:
    return (-1, x.args[0]) if x.op == "neg" else (1, x)


def number(x: Node) -> sp.Expr | None:
    sign, size = unsigned(x)
    return sign * size.data if size.op == "const" else None


def neg(x: Node) -> Node:
    return x.args[0] if x.op == "neg" else x if x is ZERO else node("neg", x)


def add(a: Node, b: Node) -> Node:
    if ZERO in (a, b):
        return a if b is ZERO else b
    if (p := number(a)) is not None and (q := number(b)) is not None:
        return const(p + q)
    (a_sign, a), (b_sign, b) = unsigned(a), unsigned(b)
    if a_sign != b_sign:
        return node("sub", *(a, b)[::a_sign])
    both = node("add", *sorted((a, b), key=lambda x: x.order))
    return both if a_sign > 0 else neg(both)


def sub(a: Node, b: Node) -> Node:
    return add(a, neg(b))


def total(terms: Iterable[Node]) -> Node:
    return functools.reduce(add, sorted(terms, key=lambda x: unsigned(x)[1].order), ZERO)


def product(above: Iterable[Node], below: Iterable[Node] = ()) -> Node:
    """Constants first, so that x * x / 2 does not overflow early, and divisions last."""
    coefficient = sp.S.One
    factors: list[Node] = []
    divisors: list[Node] = []
    for group, kept, power in ((above, factors, 1), (below, divisors, -1)):
        for x in group:
            sign, x = unsigned(x)
            coefficient *= sign * x.data**power if x.op == "const" and x is not ZERO else sign
            if x.op != "const" or x is ZERO:
                kept.append(x)
    if ZERO in factors:
        return ZERO
    sign, result = unsigned(const(coefficient))
    for factor in sorted(factors, key=lambda x: x.order):
        result = factor if result is ONE else node("mul", result, factor)
    for divisor in sorted(divisors, key=lambda x: x.order):
        result = node("div", result, divisor)
    return result if sign > 0 else neg(result)


def call(op: str, x: Node, data: Hashable = None) -> Node:
    sign, size = unsigned(x)
    if op == "abs":
        return size if size.op in ("abs", "const", "exp", "sqrt") else node(op, size)
    if OPERATIONS[op].is_odd and sign < 0:
        return neg(node(op, size))
    return node(op, size if op == "cos" else x, data=data)


def power(base: Node, exponent: sp.Rational) -> Node:
    if abs(exponent) == sp.S.Half:
        root = node("sqrt", base if exponent > 0 or is_nonnegative(base) else call("abs", base))
        return root if exponent > 0 else product([], [root])  # which is -inf at -0.0, without abs
    if exponent.is_Integer and abs(exponent) <= MOST_COPIES:
        copies = [base] * abs(exponent)
        return product(copies) if exponent > 0 else product([], copies)
    head = sp.Rational(math.trunc(exponent * _EXACT_GRID), _EXACT_GRID)
    return product(node("power", base, const(part)) for part in (head, exponent - head) if part)


def is_nonnegative(x: Node) -> bool:
    """Whether the operations alone show that no computed value is below zero."""
    if x.op == "mul" and x.args[1] in (x.args[0], *x.args[0].args[1:]):
        return x.args[0] is x.args[1] or (
            x.args[0].op in ("mul", "div") and is_nonnegative(x.args[0].args[0])
        )
    if x.op in ("add", "mul", "div", "min", "log1p", "where"):
        return all(map(is_nonnegative, x.args))
    if x.op == "sub":
        return x.args[0] is ONE and x.args[1].op == "indicator"
    if x.op == "max":
        return any(map(is_nonnegative, x.args))
    return x.op == "const" or (x.op != "var" and OPERATIONS[x.op].is_nonnegative)


def less(a: Node, b: Node) -> Node:
    return node("less", a, b)


def _rebuild(x: Node, args: list[Node]) -> Node:
    match x.op:
        case "neg":
            return neg(*args)
        case "add":
            return add(*args)
        case "sub":
            return sub(*args)
        case "mul" | "div":
            (a_sign, a), (b_sign, b) = map(unsigned, args)
            return product([const(a_sign * b_sign), node(x.op, a, b)])
        case "less" if args[0].op == "neg" or (args[1].op == "neg" and args[0] is ZERO):
            return less(neg(args[1]), neg(args[0]))
    return call(x.op, args[0], x.data) if len(args) == 1 else node(x.op, *args, data=x.data)


def substitute(root: Node, changes: Mapping[Node, Node]) -> Node:
    """`root` with each change made, and the same rounding."""
    done = dict(changes)
    for x in walk([root], stop=changes.__contains__):
        args = [done[arg] for arg in x.args]
        done[x] = x if tuple(args) == x.args else _rebuild(x, args)
    return done[root]


def cost(*roots: Node) -> float:
    """About how long the graph takes per row, in additions."""
    return _joined(_work(roots[0]), _all_work(roots[1:]))[1] if roots else 0


Work = tuple[frozenset[Node], float]  # the operations that are done for each row, and their cost


@functools.lru_cache(maxsize=16384)
def _work(x: Node) -> Work:
    if not (x.rowwise and x.args):
        return frozenset(), 0
    return functools.reduce(_joined, map(_work, x.args), (frozenset([x]), _price(x)))


@functools.lru_cache(maxsize=64)
def _all_work(roots: tuple[Node, ...]) -> Work:
    nothing: Work = frozenset(), 0
    return functools.reduce(_joined, map(_work, roots), nothing)


def _joined(a: Work, b: Work) -> Work:
    (more, price), (fewer, _) = (a, b) if len(a[0]) > len(b[0]) else (b, a)
    added = fewer - more
    return (more | added, price + sum(map(_price, added))) if added else (more, price)


def _price(x: Node) -> float:
    if x.op in OF_A_SERIES:
        return 2 * len(x.args) * len(x.data.coefficients)
    return OPERATIONS[x.op].cost
