"""The `lossproof` command. Each subcommand imports what is heavy only when it runs."""

import atexit
import gc
import io
import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer.core import TyperGroup

from lossproof.cli import check, derive, fit, predict
from lossproof.errors import LossproofError
from lossproof.train.errors import TrainingError

if TYPE_CHECKING:
    from typer._click import Command, Context

_YOUNG_OBJECTS = 100_000  # between collections: importing SymPy makes many, and little garbage


class _Commands(TyperGroup):
    def invoke(self, ctx: "Context") -> object:
        """The trainer's errors name options here, where they would name arguments in Python."""
        try:
            return super().invoke(ctx)
        except TrainingError as error:
            raise type(error)(error.in_options) from None

    def resolve_command(
        self, ctx: "Context", args: list[str]
    ) -> tuple[str | None, "Command | None", list[str]]:
        """Takes `-log(p)` for a formula, where Typer would see the options -l, -o and -g."""
        name, command, rest = super().resolve_command(ctx, args)
        parameters = command.params if command else ()
        valued = {o for p in parameters if not getattr(p, "is_flag", True) for o in p.opts}
        spaced = [
            f" {word}" if re.match(r"-(?!-|h$).", word) and before not in valued else word
            for before, word in zip(["", *rest], rest, strict=False)
        ]
        return name, command, spaced


app = typer.Typer(
    cls=_Commands,
    help="From a textbook loss to its derivation, convexity proof and verified NumPy code.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("list")(derive.list_losses)
app.command("derive")(derive.derive)
app.command("check")(check.check)
app.command("fit")(fit.fit)
app.command("predict")(predict.predict)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"lossproof {version('lossproof')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. An error that is the user's to fix ends in a message and status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # nothing need be collected on exit
    try:
        app(prog_name="lossproof")
    except LossproofError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: this needs more memory than the machine has.")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}")
