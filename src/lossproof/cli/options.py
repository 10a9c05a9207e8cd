"""How options are declared, and those that every command with a formula shares."""

import functools
import inspect
import math
import re
from collections.abc import Callable
from typing import Annotated

import typer
from typer.models import OptionInfo

from lossproof.errors import FormulaError, LossproofError
from lossproof.formula.arguments import Reading, plain_name

Command = Callable[..., None]
Text = str | None
Texts = list[str] | None


def option(metavar: str, text: str, *names: str) -> OptionInfo:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def flag(name: str, text: str) -> OptionInfo:
    return typer.Option(name, help=text)


def sharing(**groups: Callable[..., object]) -> Callable[[Command], Command]:
    """Each of these arguments of a command stands for a function's options, and gets its result."""
    options = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def declare(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: object) -> None:
            for name, group in groups.items():
                given[name] = group(**{each: given.pop(each) for each in options[name]})
            command(**given)

        own = inspect.signature(command).parameters.items()
        every = [p for name, one in own for p in options.get(name, {name: one}).values()]
        run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in every])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in every}
        return run

    return declare


Loss = Annotated[
    str, typer.Argument(metavar="LOSS", help="A name from `lossproof list`, or text or LaTeX.")
]
Set = Annotated[Texts, option("NAME=NUMBER", "A parameter's value. Repeatable.", "--set")]


def reading_options(
    let: Annotated[Texts, option("NAME=FORMULA", "Such as 'p=sigmoid(z)'. Repeatable.")] = None,
    assume: Annotated[Texts, option("DOMAIN", "Such as 'y in {0, 1}'. Repeatable.")] = None,
    score: Annotated[Texts, option("NAMES", "The scores, if not z, between commas.")] = None,
    label: Annotated[Texts, option("NAMES", "The labels, if not y: the response first.")] = None,
    prediction: Annotated[Text, option("FORMULA", "In place of the derived prediction.")] = None,
    density: Annotated[
        bool, flag("--density", "The formula is the label's probability or density.")
    ] = False,
) -> Reading:
    return Reading(
        let=_definitions(let),
        assume=assume,
        scores=_names(score),
        labels=_names(label),
        prediction=prediction,
        density=density,
    )


def _definitions(let: Texts) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in let or ():
        name, equals, value = map(str.strip, text.partition("="))
        if not (name and equals):
            raise FormulaError(f"Write --let as NAME=FORMULA, as in p=sigmoid(z), not {text!r}.")
        if found.setdefault(name, value) != value:
            raise FormulaError(f"{name} is defined twice.")
    return found


def _names(options: Texts) -> Texts:
    """A comma inside brackets belongs to its name."""
    if not options:
        return None
    return [name.strip() for text in options for name in re.split(r",(?![^({]*[)}])", text)]


def parameters(settings: Texts) -> dict[str, float]:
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
