"""The values in a model file. It may be damaged, so each is taken only if it has its shape."""

import math
from collections.abc import Iterable
from typing import TypeVar, cast, get_args, get_origin

import numpy as np

from lossproof.json_types import Json
from lossproof.tables.features import Category, Date, Feature, Indicator, Input, Number, Transform
from lossproof.tables.texts import label_reader

T = TypeVar("T")


class Damage(Exception):
    pass


def optional(content: Json, key: str, shape: type[T]) -> T | None:
    return None if content.get(key) is None else field(content, key, shape)


def field(content: Json, key: str, shape: type[T]) -> T:
    if not _has_shape(content.get(key), shape):
        raise Damage(f'"{key}" is missing or holds the wrong kind of value.')
    return cast(T, content[key])


def _has_shape(value: object, shape: object) -> bool:
    """A shape is a type, such as `float` or `list[dict[str, float]]`."""
    if kind := get_origin(shape):
        items = value.values() if isinstance(value, dict) else value
        inner = get_args(shape)[-1]
        return type(value) is kind and all(_has_shape(x, inner) for x in cast(Iterable, items))
    return type(value) is shape and (not isinstance(value, float) or math.isfinite(value))


def feature_of(content: Json) -> Feature:
    if content.get("kind") != Transform.kind:
        return _input(content)
    inputs = tuple(map(_input, field(content, "inputs", list[dict])))
    found = Transform(field(content, "name", str), field(content, "formula", str), inputs)
    if not inputs:
        raise Damage(f'the feature {found.name!r} has no "inputs".')
    found.of([np.empty(0)] * len(inputs))  # which reads the formula
    return found


def _input(content: Json) -> Input:
    name = field(content, "name", str)
    match kind := content.get("kind"):
        case Number.kind:
            return Number(name)
        case Date.kind:
            return Date(name)
        case Category.kind | Indicator.kind:
            levels = tuple(field(content, "levels", list[str]))
            match_case, is_flag = field(content, "match_case", bool), kind == Indicator.kind
            distinct = set(map(label_reader(levels, match_case), levels))
            if len(distinct) < max(len(levels), 2 - is_flag):
                raise Damage(f'the "levels" of {name!r} are not two or more different ones.')
            return (Indicator if is_flag else Category)(name, levels, match_case)
    raise Damage(f"the feature {name!r} is of no known kind.")
