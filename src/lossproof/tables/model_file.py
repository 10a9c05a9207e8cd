"""The model file: plain JSON with a format version. Reading it runs no code."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar, cast, get_args, get_origin

import numpy as np

from lossproof.errors import FormulaError, LossproofError
from lossproof.json_types import Json
from lossproof.tables.features import Category, Date, Feature, FeatureMap, Number, require_terms
from lossproof.tables.model import LossSpec, TableModel
from lossproof.tables.texts import label_reader, listed

T = TypeVar("T")

FORMAT = "lossproof model"
VERSION = 1
MAX_BYTES = 200_000_000  # about what the most terms and the most classes would take
_OPTIONAL = ("score", "label", "prediction")  # keys that are written only where they are set


def dumps(model: TableModel) -> str:
    loss = model.loss
    content = {
        "format": FORMAT,
        "version": VERSION,
        "loss": loss.formula,
        "let": loss.let,
        "assume": loss.assume,
        "parameters": loss.parameters,
        "labels": loss.labels,
        **{key: value for key in (*_OPTIONAL, "density") if (value := getattr(loss, key))},
        "target": model.target,
        "classes": model.classes,
        "features": [{"kind": f.kind, **vars(f)} for f in model.design.features],
        "products": model.design.products,
        "offset": model.offset,
        "missing": model.missing,
        "terms": model.terms,
        "coefficients": model.coefficients.tolist(),
    }
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def is_model_file(path: Path) -> bool:
    try:
        _content(path)
    except LossproofError:
        return False
    return True


def load(path: Path) -> TableModel:
    content = _content(path)
    if content.get("version") != VERSION:
        raise LossproofError(
            f"{path} has a format version that this lossproof cannot read; it reads "
            f"version {VERSION}. Upgrade lossproof, or fit the model again."
        )
    try:
        return _model(content)
    except (_Damage, FormulaError) as damage:
        raise LossproofError(f"{path} is damaged, so fit the model again: {damage}") from None


class _Damage(Exception):
    pass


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
    design, loss = _design(content), _loss(content)
    classes = tuple(_field(content, "classes", list[str]))
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise _Damage(f'"classes" has {listed(repeated)} more than once.')
    offset = _optional(content, "offset")
    if loss.joint:
        suits = len(classes) > 2 and not loss.labels
    else:
        suits = len(classes) != 1 and len(loss.labels) == (2 if classes else 0)
    if not suits or (offset and len(classes) > 2):
        raise _Damage('"classes" do not agree with "loss", "labels" or "offset".')
    coefficients = _field(content, "coefficients", list[list[float]])
    lengths = [len(design.terms) + 1] * (len(classes) if len(classes) > 2 else 1)
    if list(map(len, coefficients)) != lengths:
        raise _Damage('"coefficients" and "terms" do not agree.')
    missing = tuple(_field(content, "missing", list[str]))
    target = _field(content, "target", str)
    return TableModel(loss, target, classes, design, np.array(coefficients), offset, missing)


def _design(content: Json) -> FeatureMap:
    features = tuple(map(_feature, _field(content, "features", list[dict])))
    products = tuple(map(tuple, _field(content, "products", list[list[str]])))
    if len({feature.name for feature in features}) < len(features):
        raise _Damage('"features" has a name twice.')
    numeric = {feature.name for feature in features if not isinstance(feature, Category)}
    if not all(factors and numeric.issuperset(factors) for factors in products):
        raise _Damage('"products" and "features" do not agree.')
    design = FeatureMap(features, products)
    if _field(content, "terms", list[str]) != ["intercept", *design.terms]:
        raise _Damage('"terms" and "features" do not agree.')
    require_terms(len(design.terms))
    return design


def _loss(content: Json) -> LossSpec:
    score, label, prediction = (_optional(content, key) for key in _OPTIONAL)
    loss = LossSpec(
        _field(content, "loss", str),
        _field(content, "let", dict[str, str]),
        tuple(_field(content, "assume", list[str])),
        _field(content, "parameters", dict[str, float]),
        tuple(_field(content, "labels", list[float])),
        score,
        label,
        prediction,
        "density" in content and _field(content, "density", bool),
    )
    if loss.parameters.keys() != set(loss.parameter_names):
        raise _Damage('"parameters" and "loss" do not agree.')
    if not loss.joint:
        if not loss.kernels.HAS_LABEL or sorted(set(loss.labels)) != list(loss.labels):
            raise _Damage('"labels" and "loss" do not agree.')
        try:
            loss.kernels.check(loss.labels, **loss.parameters)
        except ValueError as error:
            raise _Damage(error) from None
    return loss


def _feature(content: Json) -> Feature:
    name = _field(content, "name", str)
    match content.get("kind"):
        case Number.kind:
            return Number(name)
        case Date.kind:
            return Date(name)
        case Category.kind:
            levels = tuple(_field(content, "levels", list[str]))
            match_case = _field(content, "match_case", bool)
            if len(set(map(label_reader(levels, match_case), levels))) < max(len(levels), 2):
                raise _Damage(f'the "levels" of {name!r} are not two or more different ones.')
            return Category(name, levels, match_case)
    raise _Damage(f"the feature {name!r} is of no known kind.")


def _optional(content: Json, key: str) -> str | None:
    return None if content.get(key) is None else _field(content, key, str)


def _field(content: Json, key: str, shape: type[T]) -> T:
    if not _has_shape(content.get(key), shape):
        raise _Damage(f'"{key}" is missing or holds the wrong kind of value.')
    return cast(T, content[key])


def _has_shape(value: object, shape: object) -> bool:
    """A shape is a type, such as `float` or `list[dict[str, float]]`."""
    if kind := get_origin(shape):
        items = value.values() if isinstance(value, dict) else value
        inner = get_args(shape)[-1]
        return type(value) is kind and all(_has_shape(x, inner) for x in cast(Iterable, items))
    return type(value) is shape and (not isinstance(value, float) or math.isfinite(value))
