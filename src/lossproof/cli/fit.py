"""`lossproof fit`."""

import json
import math
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer.models import OptionInfo

from lossproof.cli import file_options as files
from lossproof.cli.options import (
    Assume,
    Density,
    Labels,
    Let,
    Prediction,
    Scores,
    Set,
    definitions,
    names,
    parameters,
    require,
)
from lossproof.cli.progress import progress
from lossproof.formula.catalogue import canonical

PICTURES = ("png", "pdf", "svg")
_MAX_DEGREE = 100  # beyond any use: a value of 2,000 overflows there


class ErrorKind(StrEnum):
    observed = "observed"
    expected = "expected"
    robust = "robust"


def _option(metavar: str, text: str, *names: str) -> OptionInfo:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def _flag(name: str, text: str) -> OptionInfo:
    return typer.Option(name, help=text)


NameList = list[str] | None


def fit(
    context: typer.Context,
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="CSV, TSV, Excel, Parquet, or a folder of Parquet."),
    ],
    target: Annotated[
        NameList, _option("COLUMN", "The column to predict. Repeat it for further labels.")
    ] = None,
    model: Annotated[
        NameList, _option("FORMULA", "As in 'y ~ a*b + log(c)'. Repeat it for further scores.")
    ] = None,
    features: Annotated[
        NameList, _option("COLUMNS", "As in age,size or ''. Default: the rest.")
    ] = None,
    ignore: Annotated[NameList, _option("COLUMNS", "Leave these out.")] = None,
    categorical: Annotated[
        NameList, _option("COLUMNS", "Take these numbers as categories.")
    ] = None,
    degree: Annotated[int, _option("N", "Add products of up to N numeric features.")] = 1,
    positive: Annotated[str | None, _option("LABEL", "Default: the last in order.")] = None,
    order: Annotated[NameList, _option("LABELS", "Ordered classes, as in low,mid,high.")] = None,
    weights: Annotated[str | None, _option("COLUMN", "How many rows each counts for.")] = None,
    trials: Annotated[str | None, _option("COLUMN", "The target is successes of these.")] = None,
    offset: Annotated[str | None, _option("COLUMN", "Add this to the score.")] = None,
    loss: Annotated[
        str | None, _option("LOSS", "A name or formula. Default: logistic or squared.", "--loss")
    ] = None,
    let: Let = None,
    assume: Assume = None,
    score: Scores = None,
    label: Labels = None,
    prediction: Prediction = None,
    density: Density = False,
    settings: Set = None,
    C: Annotated[
        float, _option("NUMBER", "Add a penalty; smaller is stronger. Default: none.", "--C")
    ] = math.inf,
    l1_ratio: Annotated[float, _option("SHARE", "The penalty's L1 share. Default: 0.")] = 0.0,
    firth: Annotated[bool, _flag("--firth", "Apply Firth's correction.")] = False,
    balanced: Annotated[bool, _flag("--balanced", "Weight the classes equally.")] = False,
    errors: Annotated[ErrorKind | None, typer.Option(help="The kind of standard error.")] = None,
    cluster: Annotated[str | None, _option("COLUMN", "Errors for groups of related rows.")] = None,
    against: Annotated[NameList, _option("FORMULA", "Test against this smaller model.")] = None,
    holdout: Annotated[float, _option("SHARE", "Measure on this share, and fit the rest.")] = 0.0,
    seed: Annotated[int | None, _option("N", "Chooses the held-out rows. Default: 0.")] = None,
    as_json: Annotated[bool, _flag("--json", "Print JSON.")] = False,
    out: Annotated[Path | None, _option("FILE", "Save the model for `lossproof predict`.")] = None,
    plot: Annotated[Path | None, _option("FILE", "Draw the fit, as .png, .pdf or .svg.")] = None,
    drop_incomplete: Annotated[
        bool, _flag("--drop-incomplete", "Leave out rows with a missing cell.")
    ] = False,
    match_case: Annotated[bool, _flag("--match-case", "Tell the label Aa from aa.")] = False,
    encoding: files.Encoding = None,
    separator: files.Separator = None,
    decimal: files.Decimal = None,
    date_format: files.DateFormat = None,
    sheet: files.Sheet = None,
    skip_row: files.SkipRow = None,
    missing: files.Missing = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Fit Parquet on a Dask cluster.")] = None,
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
        loss or not (let or assume or settings or score or label or prediction or density),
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
        from lossproof.tables.variables import Variable

        if out:
            check_output(out, model_file.is_model_file)
        if plot:
            check_output(plot, lambda _: True)
        used = files.column_names(features) if features else None
        ignored, declared = map(files.column_names, (ignore, categorical))
        columns = Columns(
            tuple(map(Variable, target or ())),
            features=used,
            ignore=ignored,
            categorical=declared,
            weights=weights,
            trials=trials,
            offset=offset,
            positive=positive,
            degree=degree,
            match_case=match_case,
            cluster=cluster,
            order=files.column_names(order),
        )
        options = files.read_options(
            encoding, separator, decimal, date_format, sheet, skip_row, missing, drop_incomplete
        )
        chosen = None
        if loss is not None:
            chosen = LossSpec(
                canonical(loss) or loss.strip(),
                definitions(let),
                tuple(assume or ()),
                parameters(settings),
                score_names=tuple(names(score) or ()),
                label_names=tuple(names(label) or ()),
                prediction=prediction,
                density=density,
            )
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
