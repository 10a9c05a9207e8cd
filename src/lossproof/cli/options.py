"""The arguments and options that every command with a formula shares."""

import math
import re
from typing import Annotated

import typer

from lossproof.errors import FormulaError, LossproofError
from lossproof.formula.arguments import plain_name

Loss = Annotated[
    str,
    typer.Argument(
        metavar="LOSS", help="A name from `lossproof list`, or a formula as text or LaTeX."
    ),
]
Let = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=FORMULA", help="Define a name, as in 'p=sigmoid(z)'. Repeatable."),
]
Assume = Annotated[
    list[str] | None,
    typer.Option(metavar="DOMAIN", help="Such as 'y in {0, 1}' or 'gamma > 0'. Repeatable."),
]
Scores = Annotated[
    list[str] | None,
    typer.Option("--score", metavar="NAMES", help="The scores, if not z, between commas."),
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAMES", help="The labels, if not y: the response first."),
]
Prediction = Annotated[
    str | None,
    typer.Option(metavar="FORMULA", help="What a score predicts, in place of the derived one."),
]
Density = Annotated[
    bool, typer.Option("--density", help="The formula is the label's probability or density.")
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=NUMBER", help="A parameter's value. Repeatable."),
]


def definitions(let: list[str] | None) -> dict[str, str]:
    """The `--let` options, as the `let` of the Python functions."""
    found: dict[str, str] = {}
    for text in let or ():
        name, equals, value = map(str.strip, text.partition("="))
        if not (name and equals):
            raise FormulaError(f"Write --let as NAME=FORMULA, as in p=sigmoid(z), not {text!r}.")
        if found.setdefault(name, value) != value:
            raise FormulaError(f"{name} is defined twice.")
    return found


def names(options: list[str] | None) -> list[str] | None:
    """The `--score` or the `--label` options. A comma inside brackets belongs to its name."""
    if not options:
        return None
    return [name.strip() for text in options for name in re.split(r",(?![^({]*[)}])", text)]


def parameters(settings: list[str] | None) -> dict[str, float]:
    """The `--set` options."""
    found: dict[str, float] = {}
    for text in settings or ():
        name, _, value = map(str.strip, text.partition("="))
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        require(math.isfinite(number), f"Write --set as NAME=NUMBER, as in gamma=2, not {text!r}.")
        name = plain_name(name)
        require(found.setdefault(name, number) == number, f"{name} is set twice.")
    return found


def require(holds: object, message: str) -> None:
    if not holds:
        raise LossproofError(message)
