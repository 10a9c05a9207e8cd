"""The model file: plain JSON with a format version. Reading it runs no code."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, ValidationError, convert, structs, to_builtins

from lossproof.errors import FormulaError, LossproofError
from lossproof.json_types import Json
from lossproof.program.arrays import Array
from lossproof.tables.design import Design, Finite, Offset, Term, require_terms
from lossproof.tables.features import Category, Feature
from lossproof.tables.migrations import MIGRATIONS
from lossproof.tables.model import Covariance, LossSpec, TableModel
from lossproof.tables.texts import listed
from lossproof.train.bound import require_trainable

FORMAT = "lossproof model"
VERSION = 2
MAX_BYTES = 200_000_000  # about what the most terms and the most classes would take


class _Stored(Struct, kw_only=True, rename={"formula": "loss"}):
    """The keys of the file, in its order."""

    format: str = FORMAT
    version: float = VERSION
    formula: str
    let: dict[str, str]
    assume: tuple[str, ...]
    parameters: dict[str, Finite]
    labels: tuple[Finite, ...]
    score_names: tuple[str, ...]
    label_names: tuple[str, ...]
    prediction: str | None = None
    density: bool
    target: str
    classes: tuple[str, ...]
    missing: tuple[str, ...]
    features: tuple[Feature, ...]
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Offset, ...]
    coefficients: list[list[Finite]]
    covariance: list[list[Finite]] | None = None
    degrees_of_freedom: Annotated[float, Meta(gt=0)] | None = None


def dumps(model: TableModel) -> str:
    stored = _Stored(
        **asdict(model.loss),
        **structs.asdict(model.design),
        target=model.target,
        classes=model.classes,
        missing=model.missing,
        coefficients=model.coefficients.tolist(),
        covariance=model.covariance.matrix.tolist() if model.covariance else None,
        degrees_of_freedom=model.covariance.freedom if model.covariance else None,
    )
    return json.dumps(to_builtins(stored), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def is_model_file(path: Path) -> bool:
    try:
        _content(path)
    except LossproofError:
        return False
    return True


def load(path: Path) -> TableModel:
    content = _content(path)
    if content.get("version") not in (*MIGRATIONS, VERSION):
        raise LossproofError(
            f"{path} has a format version that this lossproof cannot read; it reads "
            f"versions up to {VERSION}. Upgrade lossproof, or fit the model again."
        )
    try:
        while content["version"] != VERSION:
            content = MIGRATIONS[content["version"]](content)
        return _model(convert(content, _Stored))
    except (ValidationError, FormulaError) as damage:
        raise LossproofError(f"{path} is damaged, so fit the model again: {damage}") from None


def _content(path: Path) -> Json:
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(MAX_BYTES))
        json.dumps(content, ensure_ascii=False).encode()  # JSON can spell half a character
    except OSError as error:
        raise LossproofError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise LossproofError(
            f"{path} is not a model file from `lossproof fit --out`, or not all of one."
        )
    return content


def _model(stored: _Stored) -> TableModel:
    loss = convert(stored, LossSpec, from_attributes=True)
    design = convert(stored, Design, from_attributes=True)
    _check_loss(loss)
    _check_design(design, len(loss.scores))
    scores, stride = _count_scores(stored.classes, loss, design), len(design.terms) + 1
    coefficients, covariance = _matrix(stored.coefficients, "coefficients", scores, stride), None
    if stored.covariance is not None:
        matrix = _matrix(stored.covariance, "covariance", coefficients.size, coefficients.size)
        covariance = Covariance(matrix, stored.degrees_of_freedom)
    return TableModel(
        loss, stored.target, stored.classes, design, coefficients, stored.missing, covariance
    )


def _check_loss(loss: LossSpec) -> None:
    _agree(loss.parameters.keys() == set(loss.parameter_names), '"parameters" and "loss"')
    is_rising = sorted(set(loss.labels)) == list(loss.labels)
    _agree(is_rising and not (loss.labels and len(loss.domains) > 1), '"labels" and "loss"')
    kernels = loss.kernels
    try:
        require_trainable(kernels, loss.parameters)
        if loss.labels and not loss.joint:
            kernels.check(loss.labels, **loss.parameters)
    except ValueError as error:
        raise ValidationError(error) from None


def _check_design(design: Design, scores: int) -> None:
    require_terms(len(design.terms))
    for feature in design.all_features:
        feature.check()
    used = [k for term in design.terms for k in term.scores] + [o.score for o in design.offsets]
    _agree(max(used, default=0) < scores, '"loss" and the scores of "terms" or "offsets"')
    for factor in (factor for term in design.terms for factor in term.factors):
        _agree(factor.feature < len(design.features), '"terms" and "features"')
        feature = design.features[factor.feature]
        count = len(feature.levels) if isinstance(feature, Category) else 0
        fits = len(factor.contrast) == count if factor.level is None else factor.level < count
        _agree(fits, f'"terms" and the "levels" of {feature.name!r}')


def _count_scores(classes: tuple[str, ...], loss: LossSpec, design: Design) -> int:
    """Those of the loss, or one for each class."""
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise ValidationError(f'"classes" has {listed(repeated)} more than once.')
    if (scores := len(loss.scores)) > 1:
        suits = not loss.labels and len(classes) in (0, len(loss.kernels.LABELS))
    elif loss.joint:
        suits, scores = len(classes) > 1 and not (loss.labels or design.offsets), len(classes)
    else:
        scores = len(classes) if len(classes) > 2 else 1
        suits = len(classes) != 1 and len(loss.labels) == (2 if classes else 0)
        suits &= not (design.offsets and scores > 1)
    _agree(suits, '"classes" and "loss", "labels" or an "offset"')
    return scores


def _matrix(rows: list[list[float]], key: str, height: int, width: int) -> Array:
    _agree(list(map(len, rows)) == [width] * height, f'"{key}" and "terms"')
    return np.array(rows)


def _agree(they_do: bool, keys: str) -> None:
    if not they_do:
        raise ValidationError(f"{keys} do not agree.")
