"""`lossproof fit`."""

import json
import math
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lossproof.cli import file_options as files
from lossproof.cli.options import (
    Set,
    Text,
    Texts,
    flag,
    option,
    parameters,
    reading_options,
    require,
    sharing,
)
from lossproof.cli.progress import progress
from lossproof.formula.arguments import Reading

if TYPE_CHECKING:
    from lossproof.tables.table import ReadOptions

PICTURES = ("png", "pdf", "svg")
_MAX_DEGREE = 100  # beyond any use: a value of 2,000 overflows there


class ErrorKind(StrEnum):
    observed = "observed"
    expected = "expected"
    robust = "robust"


@sharing(reading=reading_options, options=files.read_options)
def fit(
    *,
    context: typer.Context,
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="CSV, TSV, Excel, Parquet, or a folder of Parquet."),
    ],
    target: Annotated[Texts, option("COLUMN", "What to predict. Repeat for more labels.")] = None,
    model: Annotated[
        Texts, option("FORMULA", "As in 'y ~ a*b + log(c)'. Repeat it for further scores.")
    ] = None,
    features: Annotated[Texts, option("COLUMNS", "As in age,size. Default: the rest.")] = None,
    ignore: Annotated[Texts, option("COLUMNS", "Leave these out.")] = None,
    categorical: Annotated[Texts, option("COLUMNS", "Take these numbers as categories.")] = None,
    degree: Annotated[int, option("N", "Add products of up to N numeric features.")] = 1,
    positive: Annotated[Text, option("LABEL", "Default: the last in order.")] = None,
    order: Annotated[Texts, option("LABELS", "Ordered classes, as in low,mid,high.")] = None,
    weights: Annotated[Text, option("COLUMN", "How many rows each counts for.")] = None,
    trials: Annotated[Text, option("COLUMN", "The target is successes of these.")] = None,
    offset: Annotated[Text, option("COLUMN", "Add this to the score.")] = None,
    loss: Annotated[
        Text, option("LOSS", "A name or formula. Default: logistic or squared.", "--loss")
    ] = None,
    reading: Reading,
    settings: Set = None,
    C: Annotated[
        float, option("NUMBER", "Add a penalty; smaller is stronger. Default: none.", "--C")
    ] = math.inf,
    l1_ratio: Annotated[float, option("SHARE", "The penalty's L1 share. Default: 0.")] = 0.0,
    firth: Annotated[bool, flag("--firth", "Apply Firth's correction.")] = False,
    balanced: Annotated[bool, flag("--balanced", "Weight the classes equally.")] = False,
    errors: Annotated[ErrorKind | None, typer.Option(help="The kind of standard error.")] = None,
    cluster: Annotated[Text, option("COLUMN", "Errors for groups of related rows.")] = None,
    against: Annotated[Texts, option("FORMULA", "Test against this smaller model.")] = None,
    holdout: Annotated[float, option("SHARE", "Measure on this share, and fit the rest.")] = 0.0,
    seed: Annotated[int | None, option("N", "Chooses the held-out rows. Default: 0.")] = None,
    as_json: Annotated[bool, flag("--json", "Print JSON.")] = False,
    out: Annotated[Path | None, option("FILE", "Save the model for `lossproof predict`.")] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the fit, as .png, .pdf or .svg.")] = None,
    match_case: Annotated[bool, flag("--match-case", "Tell the label Aa from aa.")] = False,
    options: "ReadOptions",
    scheduler: Annotated[Text, option("ADDRESS", "Fit Parquet on a Dask cluster.")] = None,
) -> None:
    """Fit a linear model to a table, and print its coefficients and how well it predicts."""
    files.refuse_blanks(context)
    require(target or model, 'Say what to predict, with --target COLUMN or --model "y ~ x".')
    require(C > 0, "--C must be above 0.")
    require(0 <= l1_ratio <= 1, "--l1-ratio is from 0 to 1.")
    require(math.isfinite(C) or not l1_ratio, "--l1-ratio needs a penalty, such as --C 1.")
    require(
        math.isinf(C) or not (errors or cluster),
        "A fit with a penalty has no valid standard errors.",
    )
    require(not cluster or errors in (None, "robust"), "--cluster chooses the kind of --errors.")
    require(
        not against or (math.isinf(C) and not (firth or balanced or cluster)),
        "The test of --against is not valid with --C, --firth, --balanced or --cluster.",
    )
    require(0 <= holdout < 1, "--holdout is a share below 1, such as 0.2.")
    require(1 <= degree <= _MAX_DEGREE, f"--degree is from 1 to {_MAX_DEGREE}.")
    require(seed is None or (holdout and seed >= 0), "--seed is 0 or more, and needs --holdout.")
    require(
        loss or not (settings or any(reading.values())),
        "--let, --assume, --set, --score, --label, --prediction and --density need a --loss.",
    )
    kind = plot.suffix.lower().removeprefix(".") if plot else ""
    require(not plot or kind in PICTURES, "--plot takes a file that ends in .png, .pdf or .svg.")
    require(not plot or plot != out, "--plot and --out need different files.")

    with files.noting() as notes, progress(f"Reading {data.name}") as show, ExitStack() as stack:
        from lossproof.tables import model_file
        from lossproof.tables.dataset import Holdout, read_dataset
        from lossproof.tables.model import LossSpec
        from lossproof.tables.output import check_output, replacing
        from lossproof.tables.request import Columns, with_formulas

        if out:
            check_output(out, model_file.is_model_file)
        if plot:
            check_output(plot, lambda _: True)
        columns = Columns(
            tuple(target or ()),
            features=files.column_names(features) if features else None,
            ignore=files.column_names(ignore),
            categorical=files.column_names(categorical),
            weights=weights,
            trials=trials,
            offset=offset,
            positive=positive,
            degree=degree,
            match_case=match_case,
            cluster=cluster,
            order=files.column_names(order),
        )
        chosen = LossSpec.given(loss, parameters(settings), reading) if loss else None
        columns, chosen = with_formulas(columns, model or (), against or (), chosen, notes.append)
        how = data, columns, options, chosen, Holdout(holdout, seed or 0), notes.append
        if scheduler or data.is_dir():
            from lossproof.tables import folders

            stack.enter_context(folders.connected(scheduler))
            dataset = folders.read_folder(*how)
        else:
            dataset = read_dataset(*how)

        from lossproof.tables import estimation, printout
        from lossproof.tables.fitter import Training

        show("Preparing the loss")
        training = Training(C, l1_ratio, balanced, firth, errors and errors.value, bool(out))
        result = estimation.fit(dataset, chosen, training, options.missing, notes.append, show)
        if out:
            with replacing(out) as file:
                file.write(model_file.dumps(result.model).encode())
        if plot:
            from lossproof.tables.pictures import draw

            show("Drawing")
            with replacing(plot) as file:
                draw(result, file, kind)
    if as_json:
        typer.echo(json.dumps(printout.as_json(result, notes), indent=2, ensure_ascii=False))
    else:
        typer.echo(printout.as_text(result), nl=False)
    if written := [str(path) for path in (out, plot) if path]:
        typer.echo(f"Wrote {' and '.join(written)}", err=True)
