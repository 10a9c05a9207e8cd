"""Model files of earlier versions, each rewritten as one of the next."""

from collections import Counter
from collections.abc import Callable

from lossproof.json_types import Json
from lossproof.tables.features import Category
from lossproof.tables.stored import Damage, feature_of, field, optional


def _from_version_1(content: Json) -> Json:
    """Its terms followed from its features and their products, and it had one score."""
    features = [*map(feature_of, field(content, "features", list[dict]))]
    terms: list[Json] = []
    numeric: dict[str, int] = {}
    if len({feature.name for feature in features}) < len(features):
        raise Damage('"features" has a name twice.')

    def add(name: str, *factors: dict[str, float]) -> None:
        terms.append({"name": name, "factors": [*factors], "scores": [0.0]})

    for place, feature in enumerate(features):
        if isinstance(feature, Category):
            for k, level in enumerate(feature.levels[1:], 1):
                add(f"{feature.name}[{level}]", {"feature": float(place), "level": float(k)})
        else:
            numeric[feature.name] = place
            add(feature.name, {"feature": float(place)})
    for factors in field(content, "products", list[list[str]]):
        if not (factors and numeric.keys() >= set(factors)):
            raise Damage('"products" and "features" do not agree.')
        powers = (f"{name}^{n}" if n > 1 else name for name, n in Counter(factors).items())
        add("*".join(powers), *({"feature": float(numeric[name])} for name in factors))
    if field(content, "terms", list[str]) != ["intercept", *(term["name"] for term in terms)]:
        raise Damage('"terms" and "features" do not agree.')
    offset, score, label = (optional(content, key, str) for key in ("offset", "score", "label"))
    offsets: list[Json] = (
        [{"feature": {"kind": "number", "name": offset}, "score": 0.0}] if offset else []
    )
    changes: Json = {
        "version": 2,
        "score_names": [score] if score else [],
        "label_names": [label] if label else [],
        "density": content.get("density", False),
        "intercept": True,
        "terms": terms,
        "offsets": offsets,
    }
    return content | changes


MIGRATIONS: dict[object, Callable[[Json], Json]] = {1: _from_version_1}
