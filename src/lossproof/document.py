"""What a derivation says, as data. `render` prints it."""

from dataclasses import dataclass
from typing import Literal

from sympy import Basic, Expr, Function, Symbol, true

ELL = Function("ell")  # the loss
LOSS = Symbol("ell", real=True)  # and its name without the scores

# How an equation is known: exactly; at some points; or not at all, being real at none of them.
Status = Literal["proved", "checked", "unchecked"]


class Nabla(Function):
    """Nabla(J, 1) is printed as the gradient of J, and Nabla(J, 2) as its Hessian."""


@dataclass(frozen=True)
class Step:
    """One line of a calculation: `relation result`, because of `rule`."""

    rule: str
    result: Basic
    relation: str = "="  # or one of < <= > >= -> <=>
    status: Status = "unchecked"


@dataclass(frozen=True)
class Chain:
    """A displayed calculation, from `start` through each step."""

    start: Basic
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Move:
    """One step in working out `quantity`: by `rule`, `before` equals `result`."""

    quantity: Expr
    rule: str
    before: Expr
    result: Expr
    where: Basic = true  # the piece of the formula that it concerns
    status: Status = "unchecked"


@dataclass(frozen=True, init=False)
class Text:
    """A paragraph. Strings stay plain text; SymPy objects are set as inline maths."""

    parts: tuple[str | Basic, ...]

    def __init__(self, *parts: str | Basic) -> None:
        object.__setattr__(self, "parts", parts)


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    rows: tuple[tuple[str | Basic, ...], ...]


@dataclass(frozen=True)
class Code:
    """Python source, shown verbatim."""

    source: str


@dataclass(frozen=True)
class Figure:
    """A picture that lies beside the document."""

    file: str
    caption: str
    is_tall: bool = False  # then it may take most of a page


Block = Text | Chain | Table | Code | Figure


@dataclass(frozen=True)
class Section:
    title: str
    blocks: tuple[Block, ...]

    def without_figures(self) -> "Section":
        return Section(self.title, tuple(b for b in self.blocks if not isinstance(b, Figure)))
