"""The least and greatest value that each step can have, so that code need not serve the others."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from lossproof.formats import Format
from lossproof.program.nodes import Node, walk
from lossproof.program.operations import OPERATIONS, gives

Span = tuple[float, float]
_ANY = -math.inf, math.inf
_MONOTONE = {"add", "sub", "mul", "div", "neg", "min", "max", "exp", "expm1", "tanh", "arctan"}
_PARTIAL = {"sqrt": 0.0, "log": 0.0, "log1p": -1.0}  # monotone from here on, and NaN before
_SLACK = 4  # ε, for the rounding of one step


class Spans:
    """Of the numbers as they are computed, NaN aside, while the inputs keep to their `limits`."""

    def __init__(self, limits: Mapping[Node, Span], format: Format) -> None:
        self._known, self.format = dict(limits), format

    def __getitem__(self, root: Node) -> Span:
        for x in walk([root], stop=self._known.__contains__):
            self._known[x] = self._span(x, [self._known[arg] for arg in x.args])
        return self._known[root]

    def __setitem__(self, x: Node, span: Span) -> None:
        self._known[x] = span

    def is_normal(self, x: Node) -> bool:
        """Whether it is positive, and well clear of underflow and overflow."""
        low, high = self[x]
        return low > 4 * self.format.smallest_normal and high < self.format.largest / 4

    def _span(self, x: Node, args: list[Span]) -> Span:
        if x.op == "number":
            return _ANY if math.isnan(x.data) else self._widened(x.data, x.data)
        if gives(x.op) == "test" or x.op == "indicator":
            return 0.0, 1.0
        if x.op in ("greatest", "at_label"):
            return args[0]
        if x.op == "sub" and (x.args[1].op, x.args[1].args) == ("greatest", x.args[:1]):
            return -math.inf, 0.0
        if x.op == "where":
            return min(args[1][0], args[2][0]), max(args[1][1], args[2][1])
        if x.op == "abs" or (x.op == "mul" and x.args[0] is x.args[1]):
            low, high = args[0]
            args = [(max(low, -high, 0.0), max(-low, high))] * len(args)
        elif x.op in _PARTIAL:
            args = [(max(args[0][0], _PARTIAL[x.op]), args[0][1])]
        elif x.op not in _MONOTONE or (x.op == "div" and args[1][0] <= 0 <= args[1][1]):
            return _ANY
        with np.errstate(all="ignore"):
            corners = OPERATIONS[x.op].compute(*np.transpose([*itertools.product(*args)]))
        ends = [end for end in corners.tolist() if not math.isnan(end)] or _ANY
        return self._widened(min(ends), max(ends))

    def _widened(self, low: float, high: float) -> Span:
        return -self._raised(-low), self._raised(high)

    def _raised(self, x: float) -> float:
        x *= 1 + math.copysign(_SLACK * self.format.epsilon, x)
        if 0 < abs(x) < self.format.smallest_normal:
            return self.format.smallest_normal * (x > 0)
        return math.inf if x > self.format.largest else max(x, -self.format.largest)
