"""The types of the arguments that describe a loss, wherever one is accepted."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import sympy as sp

Written: TypeAlias = "str | sp.Expr"
Let: TypeAlias = "Mapping[str, str | float | sp.Expr] | None"
Assume: TypeAlias = "Iterable[str] | str | None"
Names: TypeAlias = "Iterable[str] | str | None"
