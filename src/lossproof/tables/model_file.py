"""The model file: plain JSON with a format version. Reading it runs no code."""

import json
from collections import Counter
from pathlib import Path

import numpy as np

from lossproof.errors import FormulaError, LossproofError
from lossproof.json_types import Json
from lossproof.runtime import Array
from lossproof.tables.design import Design, Factor, Offset, Term, require_terms
from lossproof.tables.features import Category, Feature, Transform
from lossproof.tables.migrations import MIGRATIONS
from lossproof.tables.model import Covariance, LossSpec, TableModel
from lossproof.tables.stored import Damage, feature_of, field, optional
from lossproof.tables.texts import listed
from lossproof.train.bound import require_trainable

FORMAT = "lossproof model"
VERSION = 2
MAX_BYTES = 200_000_000  # about what the most terms and the most classes would take


def dumps(model: TableModel) -> str:
    loss, design, covariance = model.loss, model.design, model.covariance
    content = {
        "format": FORMAT,
        "version": VERSION,
        "loss": loss.formula,
        "let": loss.let,
        "assume": loss.assume,
        "parameters": loss.parameters,
        "labels": loss.labels,
        "score_names": loss.score_names,
        "label_names": loss.label_names,
        "prediction": loss.prediction,
        "density": loss.density,
        "target": model.target,
        "classes": model.classes,
        "missing": model.missing,
        "features": [_written(feature) for feature in design.features],
        "intercept": design.intercept,
        "terms": [t._asdict() | {"factors": [*map(_given, t.factors)]} for t in design.terms],
        "offsets": [{"feature": _written(f), "score": score} for f, score in design.offsets],
        "coefficients": model.coefficients.tolist(),
        "covariance": covariance and covariance.matrix.tolist(),
        "degrees_of_freedom": covariance and covariance.freedom,
    }
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _written(feature: Feature) -> Json:
    found = {"kind": feature.kind, **vars(feature)}
    if isinstance(feature, Transform):
        found["inputs"] = [_written(each) for each in feature.inputs]
    return found


def _given(factor: Factor) -> Json:
    return {key: value for key, value in factor._asdict().items() if value not in (None, ())}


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
        return _model(content)
    except (Damage, FormulaError) as damage:
        raise LossproofError(f"{path} is damaged, so fit the model again: {damage}") from None


def _content(path: Path) -> Json:
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(MAX_BYTES), parse_int=float)  # so 1 is a float too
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


def _model(content: Json) -> TableModel:
    loss = _loss(content)
    design, scores = _design(content, len(loss.scores)), len(loss.scores)
    classes = tuple(field(content, "classes", list[str]))
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise Damage(f'"classes" has {listed(repeated)} more than once.')
    if scores > 1:
        suits = not loss.labels and len(classes) in (0, len(loss.kernels.LABELS))
    elif loss.joint:
        suits, scores = len(classes) > 1 and not (loss.labels or design.offsets), len(classes)
    else:
        scores = len(classes) if len(classes) > 2 else 1
        suits = len(classes) != 1 and len(loss.labels) == (2 if classes else 0)
        suits &= not (design.offsets and scores > 1)
    if not suits:
        raise Damage('"classes" do not agree with "loss", "labels" or an "offset".')
    stride = len(design.terms) + 1
    coefficients, covariance = _matrix(content, "coefficients", scores, stride), None
    if content.get("covariance") is not None:
        freedom = optional(content, "degrees_of_freedom", float)
        if freedom is not None and freedom <= 0:
            raise Damage('"degrees_of_freedom" is not positive.')
        covariance = Covariance(_matrix(content, "covariance", *[scores * stride] * 2), freedom)
    target, missing = field(content, "target", str), tuple(field(content, "missing", list[str]))
    return TableModel(loss, target, classes, design, coefficients, missing, covariance)


def _matrix(content: Json, key: str, height: int, width: int) -> Array:
    rows = field(content, key, list[list[float]])
    if list(map(len, rows)) != [width] * height:
        raise Damage(f'"{key}" and "terms" do not agree.')
    return np.array(rows)


def _design(content: Json, scores: int) -> Design:
    features = tuple(map(feature_of, field(content, "features", list[dict])))
    require_terms(len(written := field(content, "terms", list[dict])))
    terms = tuple(
        Term(
            field(term, "name", str),
            tuple(_factor(factor, features) for factor in field(term, "factors", list[dict])),
            tuple(_place(score, scores) for score in field(term, "scores", list[float])),
        )
        for term in written
    )
    offsets = tuple(
        Offset(
            feature_of(field(each, "feature", dict)), _place(field(each, "score", float), scores)
        )
        for each in field(content, "offsets", list[dict])
    )
    if not all(term.factors for term in terms):
        raise Damage('a term has no "factors".')
    return Design(features, terms, offsets, field(content, "intercept", bool))


def _factor(content: Json, features: tuple[Feature, ...]) -> Factor:
    place = _place(field(content, "feature", float), len(features))
    if not isinstance(feature := features[place], Category):
        return Factor(place)
    if "level" in content:
        return Factor(place, _place(field(content, "level", float), len(feature.levels)))
    if len(contrast := field(content, "contrast", list[float])) != len(feature.levels):
        raise Damage(f'a "contrast" and the "levels" of {feature.name!r} do not agree.')
    return Factor(place, None, tuple(contrast))


def _place(number: float, count: int) -> int:
    if not (number.is_integer() and 0 <= number < count):
        raise Damage('"terms" or "offsets" point to a feature, level or score that is not there.')
    return int(number)


def _loss(content: Json) -> LossSpec:
    loss = LossSpec(
        field(content, "loss", str),
        field(content, "let", dict[str, str]),
        tuple(field(content, "assume", list[str])),
        field(content, "parameters", dict[str, float]),
        tuple(field(content, "labels", list[float])),
        tuple(field(content, "score_names", list[str])),
        tuple(field(content, "label_names", list[str])),
        optional(content, "prediction", str),
        field(content, "density", bool),
    )
    if loss.parameters.keys() != set(loss.parameter_names):
        raise Damage('"parameters" and "loss" do not agree.')
    if sorted(set(loss.labels)) != list(loss.labels) or (loss.labels and len(loss.domains) > 1):
        raise Damage('"labels" and "loss" do not agree.')
    kernels = loss.kernels
    try:
        require_trainable(kernels, loss.parameters)
        if loss.labels and not loss.joint:
            kernels.check(loss.labels, **loss.parameters)
    except ValueError as error:
        raise Damage(error) from None
    return loss
