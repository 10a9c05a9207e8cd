"""An assumption's text as SymPy relations."""

import re

import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula.parse import parse, symbol

_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "∈": " in ", "∞": "inf"})


def parse_assumption(text: str) -> list[sp.Basic]:
    """Unevaluated relations, and `Contains(symbol, ...)` of a FiniteSet or of the Integers."""
    text = text.translate(_SIGNS).strip()
    if found := re.fullmatch(r"(\w+)\s+in\s*([\[({])(.+)([\])}])", text):
        x, items = symbol(found[1]), [item.strip() for item in found[3].split(",")]
        if "..." in items:
            last = [] if items[-1] == "..." else [sp.Le(x, _side(items[-1]), evaluate=False)]
            first = sp.Ge(x, _side(items[0]), evaluate=False)
            return [sp.Contains(x, sp.Integers, evaluate=False), first, *last]
        if found[2] == "{":
            return [sp.Contains(x, sp.FiniteSet(*map(_side, items)), evaluate=False)]
        signs = (">=" if found[2] == "[" else ">", "<=" if found[4] == "]" else "<")
        if len(items) == 2:
            ends = zip(map(_side, items), signs, strict=True)
            return [sp.Rel(x, end, sign, evaluate=False) for end, sign in ends]
    parts = re.split(r"(<=|>=|!=|==?|<|>)", text)
    if len(parts) < 3:
        raise FormulaError(f"Cannot read the assumption {text[:80]!r}.")
    sides = list(map(_side, parts[::2]))
    links = zip(sides, sides[1:], parts[1::2], strict=False)
    return [sp.Rel(a, b, "==" if sign == "=" else sign, evaluate=False) for a, b, sign in links]


def _side(text: str) -> sp.Expr:
    if re.fullmatch(r"\s*[-+]?\s*(inf|oo)\s*", text):
        return -sp.oo if "-" in text else sp.oo
    return parse(text)
