"""The model file: plain JSON with a format version. Reading it runs no code."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from lossproof.errors import LossproofError
from lossproof.formula.catalogue import SOFTMAX
from lossproof.tables.features import Category, Date, Feature, FeatureMap, Number
from lossproof.tables.model import LossSpec, TableModel

FORMAT = "lossproof model"
VERSION = 1
MAX_BYTES = 200_000_000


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
        "target": model.target,
        "classes": model.classes,
        "features": [{"kind": f.kind, **vars(f)} for f in model.design.features],
        "products": model.design.products,
        "offset": model.offset,
        "missing": model.missing,
        "terms": ["intercept", *model.design.terms],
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
    except _Damage as damage:
        raise LossproofError(f"{path} is damaged: {damage}. Fit the model again.") from None


class _Damage(Exception):
    pass


def _content(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(MAX_BYTES), parse_int=float)  # so 1 is a float too
    except OSError as error:
        raise LossproofError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise LossproofError(f"{path} is not a model file, as `lossproof fit --out` writes them.")
    return content


def _model(content: dict[str, Any]) -> TableModel:
    features = tuple(map(_feature, _field(content, "features", [dict])))
    products = tuple(map(tuple, _field(content, "products", [[str]])))
    numeric = {feature.name for feature in features if not isinstance(feature, Category)}
    if not features or not all(factors and numeric.issuperset(factors) for factors in products):
        raise _Damage('"products" and "features" do not agree')
    design = FeatureMap(features, products)
    if _field(content, "terms", [str]) != ["intercept", *design.terms]:
        raise _Damage('"terms" and "features" do not agree')

    loss = LossSpec(
        _field(content, "loss", str),
        _field(content, "let", {str: str}),
        tuple(_field(content, "assume", [str])),
        _field(content, "parameters", {str: float}),
        tuple(_field(content, "labels", [float])),
    )
    classes = tuple(_field(content, "classes", [str]))
    has_labels = len(set(loss.labels)) == len(loss.labels) == 2
    if len(classes) == 1 or not (
        len(classes) > 2 if loss.formula == SOFTMAX else bool(classes) == has_labels
    ):
        raise _Damage('"classes" and "loss" do not agree')
    coefficients = _field(content, "coefficients", [[float]])
    lengths = [len(design.terms) + 1] * (len(classes) if len(classes) > 2 else 1)
    if list(map(len, coefficients)) != lengths:
        raise _Damage('"coefficients" and "terms" do not agree')
    limits = {name: loss.kernels.LIMITS[name] for name in loss.kernels.PARAMETERS}
    if loss.parameters.keys() != limits.keys() or not all(
        low <= loss.parameters[name] <= high for name, (low, high) in limits.items()
    ):
        raise _Damage('"parameters" and "loss" do not agree')

    offset = None if content.get("offset") is None else _field(content, "offset", str)
    missing = tuple(_field(content, "missing", [str]))
    target = _field(content, "target", str)
    return TableModel(loss, target, classes, design, np.array(coefficients), offset, missing)


def _feature(content: dict[str, Any]) -> Feature:
    name = _field(content, "name", str)
    match content.get("kind"):
        case Number.kind:
            return Number(name)
        case Date.kind:
            return Date(name)
        case Category.kind:
            levels = tuple(_field(content, "levels", [str]))
            return Category(name, levels, _field(content, "match_case", bool))
    raise _Damage(f"the feature {name!r} is of no known kind")


def _field(content: dict[str, Any], key: str, shape: Any) -> Any:
    if not _has_shape(content.get(key), shape):
        raise _Damage(f'"{key}" is missing or holds the wrong kind of value')
    return content[key]


def _has_shape(value: Any, shape: Any) -> bool:
    """A shape is a type, `[shape]` for a list, or `{str: shape}` for an object."""
    if isinstance(shape, list):
        return isinstance(value, list) and all(_has_shape(item, shape[0]) for item in value)
    if isinstance(shape, dict):
        return isinstance(value, dict) and _has_shape(list(value.values()), [shape[str]])
    return isinstance(value, shape) and (shape is not float or math.isfinite(value))
