"""The arguments that describe a loss, wherever one is accepted."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias, TypedDict

from lossproof.formula.spelling import NAME, spelled

if TYPE_CHECKING:
    import sympy as sp

Written: TypeAlias = "str | sp.Expr"
Let: TypeAlias = "Mapping[str, str | float | sp.Expr] | None"
Assume: TypeAlias = "Iterable[str] | str | None"
Names: TypeAlias = "Iterable[str] | str | None"


def plain_name(text: str) -> str:
    """A parameter's name as the kernels spell it: gamma_plus for γ₊."""
    if text.isascii() and text.isidentifier():
        return text
    from lossproof.formula.typography import name_of

    return name_of(text)[0]


def declarations(texts: Iterable[str], names: Iterable[str]) -> tuple[str, ...]:
    """Assumptions that narrow nothing, but keep each of `names` from being read as a product."""
    words = {spelled(word) for text in texts for word in NAME.findall(text)}
    return tuple(f"{name} in (-inf, inf)" for name in names if spelled(name) in words)


class Keywords(TypedDict, total=False):
    """What the formula and its symbols stand for: the keywords of `lossproof.derive`."""

    scores: Names
    labels: Names
    prediction: "Written | None"
    density: bool


class Reading(Keywords, total=False):
    """How to read a loss: all the arguments of `lossproof.derive`."""

    let: Let
    assume: Assume


def amends(let: Let, assume: Assume, keywords: Keywords) -> bool:
    """Whether any of these would change a loss that is already read."""
    named = keywords.get("scores") or keywords.get("labels") or keywords.get("density")
    return bool(let or assume or named) or keywords.get("prediction") is not None
