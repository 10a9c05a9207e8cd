"""Whether a formula uses the symbols that it should, and the likely slip if it does not."""

import difflib
import re
from collections.abc import Iterable

import sympy as sp

from lossproof.errors import FormulaError, UnusedName
from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.signature import Signature
from lossproof.formula.vectors import K, OverClasses


def require_of_scores(prediction: sp.Expr, signature: Signature) -> None:
    if prediction.has(OverClasses) and not signature.over_classes:
        raise FormulaError("The prediction is over classes, but the loss is not.")
    known = {*signature.scores, *signature.parameters, *[K] * signature.over_classes}
    if strange := prediction.free_symbols - known:
        raise FormulaError(
            "The prediction may use the score and the loss's parameters, "
            f"but not {min(map(str, strange))}."
        )
    if not prediction.has(*signature.scores):
        raise FormulaError("The prediction does not depend on the score.")


def require_score(expr: sp.Expr, score: sp.Symbol, text: str) -> None:
    if expr.has(score):
        return
    if re.fullmatch(r"[\w-]{2,}", text):
        close = difflib.get_close_matches(text.lower(), CATALOGUE, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "`lossproof list` shows the names."
        raise FormulaError(f"Unknown loss {text!r}. {hint}")
    others = ", ".join(sorted(map(str, expr.free_symbols))) or "no symbol"
    raise FormulaError(
        f"The formula does not depend on the score {score}: it holds {others}. Name the score "
        f"with scores= or --score, or define a name in {score}, as in p=sigmoid({score})."
    )


def require_used(symbols: Iterable[sp.Symbol], used: set[sp.Symbol], what: str) -> None:
    for s in symbols:
        if s not in used:
            close = difflib.get_close_matches(s.name, sorted(u.name for u in used), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise UnusedName(f"{s} {what} but does not occur in the formula.{hint}", s.name)
