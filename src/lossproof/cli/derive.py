"""`lossproof list` and `lossproof derive`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lossproof.cli.options import Loss, Text, Texts, flag, option, reading_options, sharing
from lossproof.cli.progress import progress
from lossproof.formula.arguments import Reading
from lossproof.formula.catalogue import CATALOGUE

_SECTIONS = (
    "Print only these, between commas: formula, results, plot, link, likelihood, cases, gradient, "
    "hessian, convexity, prediction, boundary, cost, binary, information, minimum, code. A minus "
    "sign, as in -code, leaves one out."
)


class Printing(StrEnum):
    text = "text"
    latex = "latex"
    markdown = "markdown"
    json = "json"


class Target(StrEnum):
    numpy = "numpy"
    torch = "torch"
    jax = "jax"


def list_losses() -> None:
    """Show the named losses, with their formulas and domains."""
    width = max(map(len, CATALOGUE)) + 2
    for name, entry in CATALOGUE.items():
        typer.echo(typer.style(name.ljust(width), bold=True) + entry.formula)
        if conditions := [*(f"{n} = {value}" for n, value in entry.let.items()), *entry.assume]:
            typer.secho(" " * width + "with " + ", ".join(conditions), dim=True)


@sharing(reading=reading_options)
def derive(
    loss: Loss,
    reading: Reading,
    form: Annotated[Printing, typer.Option("--format", help="How to print it.")] = Printing.text,
    out: Annotated[Path | None, option("DIR", "Also write documents, code and its tests.")] = None,
    target: Annotated[
        Target, typer.Option(help="What the code is for. It is verified by running it there.")
    ] = Target.numpy,
    sections: Annotated[Texts, option("NAMES", _SECTIONS, "--sections", "--section")] = None,
    title: Annotated[Text, option("TEXT", "The title, as text.")] = None,
    fragment: Annotated[bool, flag("--fragment", "LaTeX without a preamble, for a paper.")] = False,
) -> None:
    """Derive a loss's gradient and Hessian, decide its convexity, and generate verified code."""
    if fragment and form in (Printing.markdown, Printing.json):
        raise typer.BadParameter(f"a fragment is LaTeX, not {form}.", param_hint="--fragment")
    with progress("Reading the formula") as show:
        from lossproof import derivation

        d = derivation.derive(loss, **reading).for_target(target.value)
        d.progress = show
        written = d.write(out, sections=sections, title=title) if out else []
        if fragment or form is Printing.latex:
            printed = d.latex(sections=sections, title=title, fragment=fragment)
        elif form is Printing.json:
            found = d.to_json(sections=sections, title=title)
            printed = json.dumps(found, indent=2, ensure_ascii=False) + "\n"
        elif form is Printing.text:
            printed = d.text(styled=True, sections=sections, title=title)
        else:
            printed = d.markdown(sections=sections, title=title)
    typer.echo(printed, nl=False)
    if written:
        typer.echo(f"Wrote to {out}: {', '.join(path.name for path in written)}", err=True)
