"""The error of a graph without branches on one box: in its result, or as a change of its inputs."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from flint import arb

from lossproof.formats import FLOAT64
from lossproof.program.graph import Node, walk
from lossproof.verify.bounds import Arithmetic, Bound, Unproved, exactly

_MOST_MOVED = 4 * FLOAT64.epsilon  # of an input: more would seldom give the better bound
_GAINS = {"neg": 1, "mul": 1, "div": 1, "sqrt": 0.5}  # of a relative change in an operand
_ZERO = arb(0)


class Forward:
    """Each step's distance from the truth at the inputs as they are."""

    def __init__(self, inputs: Mapping[Node, Bound], arithmetic: Arithmetic) -> None:
        self._bounds, self._arithmetic = dict(inputs), arithmetic
        self.moved = dict.fromkeys(inputs, _ZERO)

    def __getitem__(self, root: Node) -> Bound:
        """Raises Unproved with the step that failed."""
        for x in walk([root], stop=self._bounds.__contains__):
            try:
                args = [self._bounds[arg] for arg in x.args]
                self._bounds[x] = self._step(x, args) if args else exactly(x.data)
            except Unproved:
                raise Unproved(x) from None
        return self._bounds[root]

    def _step(self, x: Node, args: list[Bound]) -> Bound:
        return getattr(self._arithmetic, x.op)(*args)


class Mixed(Forward):
    """The distance from the truth at inputs that are each `moved` a little, relatively.

    An input that reaches the result through one step alone is a lever on that step: moving it
    scales the step and changes nothing else. So the step's error can be put down to the input. The
    same goes for the error of what the step is added to, which makes their cancellation harmless.
    """

    def __init__(self, inputs: Mapping[Node, Bound], arithmetic: Arithmetic, root: Node) -> None:
        super().__init__(inputs, arithmetic)
        self._uses = Counter(arg for x in walk([root]) for arg in x.args)
        # For each step, its levers, and the least ratio of its relative change to theirs.
        self._levers: dict[Node, dict[Node, arb]] = {x: {x: arb(1)} for x in inputs}

    def _step(self, x: Node, args: list[Bound]) -> Bound:
        if x.op in ("add", "sub"):
            return self._sum(x, args[0], args[1] if x.op == "add" else -args[1])
        bound = super()._step(x, args)
        gain = args[0].least if x.op == "exp" else arb(_GAINS.get(x.op, 0))
        levers = {s: ratio * gain for arg in x.args for s, ratio in self._passed_on(arg).items()}
        self._levers[x] = levers
        return _scaled(bound, bound.rel) if self._move(levers, bound.rel) else bound

    def _sum(self, x: Node, a: Bound, b: Bound) -> Bound:
        if not a.has_the_sign_of(b):
            for step, term, other in zip(x.args, (a, b), (b, a), strict=True):
                if self._move(self._passed_on(step), term.rel + other.rel):
                    terms = _scaled(term, term.rel + other.rel), replace(other, rel=_ZERO)
                    total = self._arithmetic.add(*terms)
                    return replace(total, rel=((1 + total.rel) * (1 + other.rel) - 1).upper())
        return self._arithmetic.add(a, b)

    def _passed_on(self, x: Node) -> dict[Node, arb]:
        return self._levers.get(x, {}) if self._uses[x] == 1 else {}

    def _move(self, levers: dict[Node, arb], error: arb) -> bool:
        """Whether there is an error, and a lever that has now taken it."""
        needed = {s: (self.moved[s] + error / r).upper() for s, r in levers.items() if r > 0}
        lever = min(needed, key=lambda s: float(needed[s]), default=None)
        if error.is_zero() or lever is None or not needed[lever] <= _MOST_MOVED:
            return False
        self.moved[lever] = needed[lever]
        return True


class Shared(Forward):
    """For a graph that reads one inexact step many times, where its errors partly cancel.

    That step counts as exact, and its error goes through the result's relative slope in it.
    """

    def __init__(self, inputs: Mapping[Node, Bound], arithmetic: Arithmetic, root: Node) -> None:
        super().__init__(inputs, arithmetic)
        uses = Counter(arg for x in walk([root]) for arg in x.args if arg.op == "exp")
        self._root, self._shared = root, max(uses, key=uses.__getitem__, default=None)
        self._slopes, self._error = defaultdict[Node, arb](arb), _ZERO

    def _step(self, x: Node, args: list[Bound]) -> Bound:
        bound = super()._step(x, args)
        if x is self._shared:
            self._slopes[x], self._error = arb(1), bound.rel
            return _scaled(bound, bound.rel)
        slopes = [self._slopes[arg] for arg in x.args]
        if not all(slope.is_zero() for slope in slopes):
            self._slopes[x] = _slope(x.op, args, slopes, bound)
        if x is not self._root:
            return bound
        return replace(
            bound, rel=((1 + bound.rel) * (abs(self._slopes[x]) * self._error).exp() - 1)
        )


def _slope(op: str, args: list[Bound], slopes: list[arb], result: Bound) -> arb:
    """By the chain rule, all over the box."""
    match op, slopes:
        case "neg", [slope]:
            return slope
        case "log1p", [slope] if args[0].low >= 0:
            return slope * _ZERO.union(1)
        case (("mul" | "div"), [first, second]):
            return first + second if op == "mul" else first - second
        case (("add" | "sub"), [first, second]) if result.least > 0:
            ends = [a / b for a in (args[0].low, args[0].high) for b in (result.low, result.high)]
            return second + (first - second) * functools.reduce(arb.union, ends)
    raise Unproved


def _scaled(x: Bound, change: arb) -> Bound:
    """Exact, but for what underflow lost, once its truth has moved to meet it."""
    low, high = x.low - abs(x.low) * 2 * change, x.high + abs(x.high) * 2 * change
    return replace(x, low=low.lower(), high=high.upper(), rel=_ZERO)
