"""Exponentials whose exponent is carried to twice the digits, by error-free transformations.

In exp(log(t) / exp(u)) at u = 0, rounding log(t) costs |log t| ulps, which the inputs' own rounding
does not account for. No rewriting removes that, but what each step dropped can be put back.
"""

import functools
import weakref
from collections.abc import Iterable

import sympy as sp

from lossproof.formats import Format
from lossproof.program import graph
from lossproof.program.graph import ONE, ZERO, Node, add, neg, sub

_HALF = graph.const(sp.S.Half)
_CORRECTED = weakref.WeakSet[Node]()


def compensated(form: Node, exponentials: Iterable[Node], format: Format) -> Node:
    """`form`, with each of these exponentials and powers in it corrected."""
    dropped, changes = _Dropped(format), {}
    for x in exponentials:
        if (share := dropped.from_exponent(x)) is ZERO:
            continue
        # More is dropped only on a cliff, where it could overflow beside a factor that is 0.
        better, share = x, graph.node("max", graph.node("min", share, _HALF), neg(_HALF))
        if x.op == "exp":  # after cancellation, what was dropped may be most of the exponent
            exponent = add(x.args[0], share)
            better, share = graph.call("exp", exponent), sub(share, sub(exponent, x.args[0]))
        changes[x] = graph.node("mul", better, add(ONE, share))
    _CORRECTED.update(changes.values())
    return graph.substitute(form, changes)


def sharpened(x: Node, format: Format) -> Node:
    """`x` with what its steps dropped put back, so that its terms may cancel without harm."""
    if (better := add(x, _Dropped(format).of(x))) is not x:
        _CORRECTED.add(graph.unsigned(better)[1])
    return better


def is_corrected(x: Node) -> bool:
    """Its error is small, though that of its steps is not."""
    return x in _CORRECTED


class _Dropped:
    """The exact value of a node less its computed one, to first order, where that can be had."""

    def __init__(self, format: Format) -> None:
        self.format, self.of = format, functools.cache(self._of)

    def from_exponent(self, x: Node) -> Node:
        if x.op == "exp":
            return self.of(x.args[0])
        base, exponent = x.args
        in_base = graph.product([exponent, self.of(base)], [base])
        return add(in_base, _times(self.of(exponent), graph.call("log", base)))

    def _of(self, x: Node) -> Node:
        a, b, *_ = *x.args, ZERO, ZERO
        match x.op:
            case "const":
                return graph.const(x.data - sp.Rational(self.format.nearest(graph.rounded(x.data))))
            case "neg":
                return neg(self.of(a))
            case "abs":
                return _where(graph.less(a, ZERO), neg(self.of(a)), self.of(a))
            case "min" | "max":
                return _where(
                    graph.less(a, b), *map(self.of, x.args[:: 1 if x.op == "min" else -1])
                )
            case "where":
                return _where(a, *map(self.of, x.args[1:]))
            case "add" | "sub":  # Knuth's sum
                b = b if x.op == "add" else neg(b)
                part = sub(x, a)
                return _sum(sub(a, sub(x, part)), sub(b, part), self.of(a), self.of(b))
            case "mul":
                return _sum(self._product(a, b), _times(a, self.of(b)), _times(b, self.of(a)))
            case "div":
                rest = sub(sub(a, _times(x, b)), self._product(x, b))
                return graph.product([_sum(rest, self.of(a), neg(_times(x, self.of(b))))], [b])
            case "log":
                own = sub(_times(a, graph.call("exp", neg(x))), ONE)
                return add(own, graph.product([self.of(a)], [a]))
            case "exp":  # further from 0, its rounding is no more than its argument's
                own = sub(graph.call("expm1", a), sub(x, ONE))
                is_small = graph.less(graph.call("abs", a), _HALF)
                return add(_where(is_small, own, ZERO), _times(x, self.of(a)))
        return ZERO

    def _product(self, a: Node, b: Node) -> Node:
        """Dekker's: the halves of two factors multiply exactly."""
        if any((c := graph.number(x)) and c.is_Rational and _is_binary(c) for x in (a, b)):
            return ZERO
        parts = (_times(p, q) for p in self._halves(a) for q in self._halves(b))
        return _sum(neg(_times(a, b)), *parts)

    def _halves(self, x: Node) -> tuple[Node, Node]:
        shift = graph.const(2 ** ((self.format.digits + 1) // 2) + 1)
        if (exact := graph.number(x)) is not None:  # constants would fold without rounding
            whole = self.format.nearest(graph.rounded(exact))
            head = sp.Rational(sp.Float(whole, precision=self.format.digits // 2))
            return graph.const(head), graph.const(sp.Rational(whole) - head)
        scaled = _times(shift, x)
        return (high := sub(scaled, sub(scaled, x))), sub(x, high)


def _is_binary(c: sp.Rational) -> bool:
    return (c.p * c.q).bit_count() == 1


def _times(a: Node, b: Node) -> Node:
    return graph.product([a, b])


def _sum(*terms: Node) -> Node:
    """In this order."""
    return functools.reduce(add, terms)


def _where(test: Node, a: Node, b: Node) -> Node:
    return a if a is b else graph.node("where", test, a, b)
