"""`lossproof check`."""

import functools
import importlib.util
import operator
import re
import sys
import tempfile
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from lossproof.cli.options import (
    Loss,
    Set,
    Text,
    Texts,
    flag,
    option,
    parameters,
    reading_options,
    sharing,
)
from lossproof.errors import LossproofError
from lossproof.formula.arguments import Reading


class Role(StrEnum):
    VALUE = "value"
    GRADIENT = "gradient"
    HESSIAN = "hessian"
    OBJECTIVE = "objective"


_NAMES = {
    "hessian": "hess|second|^(h|d2.*)$",
    "gradient": "grad|deriv|slope|prime|^d_?(loss|l)",
    "value": "value|loss|cost|nll",
    "objective": "obj",
}
_UNKNOWN = 3  # the exit status, since 1 is a failure and 2 a mistake in the command
_AS = (
    "What the function returns. By default: an objective if it returns a tuple, else what its "
    "name suggests, else the gradient (in a framework, the value)."
)

Claimed = Annotated[Text, option("FORMULA", "A claim to prove, or a list: '[a, b]'.")]
Functions = Annotated[
    Texts, typer.Argument(metavar="[FILE.py:FUNCTION]...", help="The file is run, as by an import.")
]


@sharing(reading=reading_options)
def check(
    *,
    loss: Loss,
    functions: Functions = None,
    value: Claimed = None,
    gradient: Claimed = None,
    hessian: Claimed = None,
    role: Annotated[Role | None, typer.Option("--as", help=_AS)] = None,
    settings: Set = None,
    strict: Annotated[bool, flag("--strict", "Fail on lost precision too.")] = False,
    framework: Annotated[Text, option("torch|jax", "Test a loss in it, and its autodiff.")] = None,
    dtype: Annotated[Text, option("float32|float64", "By default float32 in a framework.")] = None,
    reading: Reading,
) -> None:
    """Prove a formula for the value, gradient or Hessian, or test your own function for it.

    The exit status is 0 if all pass, 1 if one fails, and else 3 if a claim is undecided.
    """
    from hypothesis.configuration import set_hypothesis_home_dir

    from lossproof.checking.checker import Checker

    checker = Checker(loss, parameters(settings), reading, framework, dtype)
    claims = {"value": value, "gradient": gradient, "hessian": hessian}
    chosen: dict[str, Callable] = {}
    usual = "value" if framework else "gradient"
    for target in functions or ():
        name, function = _load(target)
        kind = role or ("objective" if checker.is_objective(function) else _role(name, usual))
        if claims.get(kind) is not None:
            raise LossproofError(f"{name} and --{kind} would both be checked as the {kind}.")
        if chosen.setdefault(kind, function) is not function:
            raise LossproofError(f"Two functions would be checked as the {kind}. Check one by one.")
    with tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
        given = (chosen.get(kind, claim) for kind, claim in claims.items())
        report = checker.report(*given, objective=chosen.get("objective"), strict=strict)
    typer.echo(report)
    left = {finding.status for finding in report.findings.values() if not finding.ok}
    raise typer.Exit(_UNKNOWN if left == {"unknown"} else 1 if left else 0)


def _role(name: str, usual: str) -> str:
    return next((role for role, words in _NAMES.items() if re.search(words, name, re.I)), usual)


def _load(target: str) -> tuple[str, Callable]:
    file, _, name = target.rpartition(":")
    if not file.endswith(".py") or not name:
        raise LossproofError(f"Write the function as file.py:function, not {target!r}.")
    module = _run(Path(file).resolve(strict=True))
    try:
        function = operator.attrgetter(name)(module)
    except AttributeError:
        own = [
            n for n, f in vars(module).items() if getattr(f, "__module__", "") == module.__name__
        ]
        raise LossproofError(
            f"{file} has no function {name!r}. It defines: {', '.join(own) or 'none'}."
        ) from None
    return name, function


@functools.cache
def _run(path: Path) -> ModuleType:
    """Import the file, with its folder on the path as when it is run as a script."""
    spec = importlib.util.spec_from_file_location(f"_checked_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise LossproofError(
            f"Importing {path.name} raised {type(error).__name__}: {error}"
        ) from None
    return module
