"""Which symbols are the score and the label, where the user did not say."""

import re
from collections.abc import Collection

from lossproof.errors import FormulaError
from lossproof.formula.recipe import LABEL, SCORE
from lossproof.formula.spelling import GREEK
from lossproof.formula.typography import ROW_INDICES, Tokens

_LABEL_MARKS = (*ROW_INDICES, "true")


def label_among(symbols: Collection[str]) -> str:
    """y, or else the only yᵢ."""
    found = [name for mark in _LABEL_MARKS if (name := f"{LABEL}_{mark}") in symbols]
    return found[0] if LABEL not in symbols and len(found) == 1 else LABEL


def score_among(symbols: Collection[str], label: str, arguments: set[str]) -> str:
    """z, or the one among the left side's `arguments`, or the only symbol that is not the label."""
    others = {*symbols} - {label}
    named = others & arguments or others & {f"{x}_{i}" for x in arguments for i in ROW_INDICES}
    if SCORE in others and len(named) == 1 and SCORE not in named:
        raise FormulaError(
            f"The left side is a function of {named.pop()}, but {SCORE} occurs too. "
            "Name the score with scores= or --score."
        )
    in_rows = others & {f"{SCORE}_{index}" for index in ROW_INDICES}
    for found in (others & {SCORE}, named, in_rows, others):
        if len(found) == 1 and not _may_be_a_product(min(found), label):
            return found.pop()
    return SCORE


def arguments_in(left: Tokens, density: bool) -> set[str]:
    """The ŷ and y of L(y, ŷ; δ), and the μ of p(y | μ; σ)."""
    inside = left[-1].inside if left and left[-1].kind == "GROUP" else ()
    lists: list[set[str]] = [set()]
    for token in inside:
        if token.kind in ("BAR", "ROW"):
            lists.append(set())
        elif token.kind == "WORD":
            lists[-1].add(token.name)
    is_given = density or any(token.kind == "BAR" for token in inside)
    return lists[is_given and len(lists) > 1]


def _may_be_a_product(name: str, label: str) -> bool:
    """As kz and yf may."""
    is_short = re.fullmatch("[A-Za-z]{2,3}", name) and name not in GREEK
    return bool(is_short and {SCORE, label} & {*name})
