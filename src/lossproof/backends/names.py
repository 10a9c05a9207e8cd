"""Names for the generated code: safe ones for the user's symbols, telling ones for the rest."""

import builtins
import keyword
import re
from collections.abc import Iterable

from lossproof.program import graph
from lossproof.program.graph import Node, Series

_BY_OPERATION = {
    "add": "total",
    "sub": "difference",
    "mul": "product",
    "div": "ratio",
    "neg": "negated",
    "abs": "size",
    "sqrt": "root",
    "power": "raised",
    "exp": "exponential",
    "expm1": "exp_minus_one",
    "log": "log_term",
    "log1p": "log_term",
    "arctan": "angle",
    "less": "is_below",
    "equal": "is_equal",
    "where": "chosen",
    "min": "capped",
    "max": "floored",
}


class Namer:
    """Hands out names that differ from each other and from the formula's symbols."""

    def __init__(self, symbols: Iterable[str]) -> None:
        self.symbols = list(symbols)
        self.tables: dict[Series, str] = {}
        self._taken = {"np", "out", *self.symbols}
        self._identifiers = {
            name: self._fresh(f"{name}_")
            if keyword.iskeyword(name) or name in ("np", "out")
            else name
            for name in self.symbols
        }
        self._given: dict[Node, str] = {}

    def local(self) -> "Namer":
        """A namer for the variables of one function."""
        return Namer(self.symbols)

    def identifier(self, symbol: str) -> str:
        return self._identifiers[symbol]

    def table(self, series: Series) -> str:
        if series not in self.tables:
            self.tables[series] = self._fresh(
                "_" + re.sub(r"\W", "_", series.name, flags=re.ASCII).upper()
            )
        return self.tables[series]

    def give(self, x: Node, wanted: str | None) -> str:
        self._given[x] = self._fresh(wanted or self._describe(x))
        return self._given[x]

    def _fresh(self, stem: str) -> str:
        name, count = stem, 1
        while name in self._taken or hasattr(builtins, name):
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name

    def _describe(self, x: Node) -> str:
        z, y = graph.var("z"), graph.var("y")
        first, last = (
            self._given.get(arg, arg.data if arg.op == "var" else "")
            for arg in (x.args[0], x.args[-1])
        )
        if (
            x.op in ("sub", "mul")
            and x.rowwise
            and z not in graph.walk([x])
            and x.args[-1].op == "mul"
        ):
            return "sign"
        if x.op == "mul" and z in x.args and (y in x.args or "sign" in (first, last)):
            return "margin"
        if x.op == "sub" and x.args == (z, y):
            return "residual"
        if x.op == "exp" and x.args[0].op == "neg" and x.args[0].args[0].op == "abs":
            return "t"
        if x.op == "add" and x.args[0] is graph.ONE and 0 < len(last) < 8:
            return f"one_plus_{last}"
        if x.op == "less" and graph.ZERO in x.args:
            return "is_negative" if x.args[1] is graph.ZERO else "is_positive"
        if x.op == "less" and x.args[0].op == "abs":
            return "is_small"
        if x.op == "mul" and x.args[0] is x.args[1]:
            return "square"
        return _BY_OPERATION.get(x.op, x.op)
