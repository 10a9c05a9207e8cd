"""Model files of earlier versions, each rewritten as one of the next."""

from collections.abc import Callable

from msgspec import Struct, ValidationError, convert, to_builtins

from lossproof.json_types import Json
from lossproof.tables.design import Factor, Offset, Term, product_name
from lossproof.tables.features import Category, Feature, Number


class _Version1(Struct):
    """It had one score, and its terms followed from its features and their products."""

    features: list[Feature]
    products: list[list[str]]
    terms: list[str]
    offset: str | None = None
    score: str | None = None
    label: str | None = None
    density: bool = False


def _from_version_1(content: Json) -> Json:
    old, terms, numeric = convert(content, _Version1), list[Term](), dict[str, Factor]()
    if len({feature.name for feature in old.features}) < len(old.features):
        raise ValidationError('"features" has a name twice.')
    for place, feature in enumerate(old.features):
        feature.check()
        if isinstance(feature, Category):
            levels = list(enumerate(feature.levels))[1:]
            terms += [Term(feature.term(level), (Factor(place, k),)) for k, level in levels]
        else:
            numeric[feature.name] = Factor(place)
            terms.append(Term(feature.name, (Factor(place),)))
    if not all(name in numeric for product in old.products for name in product):
        raise ValidationError('"products" and "features" do not agree.')
    terms += [Term(product_name(p), tuple(numeric[name] for name in p)) for p in old.products]
    if old.terms != ["intercept", *(term.name for term in terms)]:
        raise ValidationError('"terms" and "features" do not agree.')
    changes = {
        "version": 2,
        "score_names": [old.score] if old.score else [],
        "label_names": [old.label] if old.label else [],
        "density": old.density,
        "intercept": True,
        "terms": terms,
        "offsets": [Offset(Number(old.offset), 0)] if old.offset else [],
    }
    return content | to_builtins(changes)


MIGRATIONS: dict[object, Callable[[Json], Json]] = {1: _from_version_1}
