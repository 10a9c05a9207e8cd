"""A derivation as JSON: its results, and its sections with their maths as text and as LaTeX."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from sympy import Basic

from lossproof.document import Block, Chain, Code, Section, Table, Text
from lossproof.json_types import Json, JsonValue
from lossproof.render.latex_math import latex_math
from lossproof.render.unicode_math import unicode_math

if TYPE_CHECKING:
    from lossproof.derivation import Derivation


def results(d: "Derivation", title: str) -> Json:
    recipe = d.understood.recipe
    return {
        "generator": "lossproof",
        "name": d.name,
        "title": title,
        "formula": recipe.text,
        **({"density": True} if recipe.density else {}),
        "let": dict(recipe.let),
        **{key: list(getattr(recipe, key)) for key in ("assume", "scores", "labels")},
        "gradient": str(d.gradient),
        "hessian": str(d.hessian),
        "prediction": None if d.prediction is None else str(d.prediction),
        "steps": [{key: str(value) for key, value in vars(move).items()} for move in d.steps],
    }


def as_json(title: str, sections: Iterable[Section]) -> Json:
    found = [{"title": section.title, "blocks": _plain(section.blocks)} for section in sections]
    return {"title": title, "sections": found}


def _plain(part: Block | str | Basic | tuple) -> JsonValue:
    match part:
        case str():
            return part
        case tuple():
            return list(map(_plain, part))
        case Text(parts):
            return {"paragraph": _plain(parts)}
        case Chain(start, steps):
            lines = [{"rule": s.rule, "relation": s.relation, **_maths(s.result)} for s in steps]
            return {"start": _plain(start), "steps": lines}
        case Table(header, rows):
            return {"header": _plain(header), "rows": _plain(rows)}
        case Code(source):
            return {"code": source}
    return _maths(part)


def _maths(expr: Basic) -> dict[str, str]:
    return {"text": unicode_math(expr), "latex": latex_math(expr)}
