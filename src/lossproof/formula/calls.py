"""The call that a user would write for a recipe."""

import functools
import json

from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.reading import follow
from lossproof.formula.recipe import CUSTOM, Recipe


@functools.cache
def usual_recipe(name: str) -> Recipe:
    """As it is read from the catalogue, with nothing amended."""
    return (
        follow(CATALOGUE[name].recipe(name)).recipe if name in CATALOGUE else Recipe(CUSTOM, "", "")
    )


def call_of(recipe: Recipe) -> str:
    """The Python that derives this loss."""
    usual, is_named = usual_recipe(recipe.name), recipe.name in CATALOGUE
    words = [json.dumps(recipe.name if is_named else recipe.text, ensure_ascii=False)]
    for key in ("let", "assume", "scores", "labels", "prediction"):
        if (value := getattr(recipe, key)) != getattr(usual, key):
            value = dict(value) if key == "let" else value if value[1:] else value[0]
            words.append(f"{key}={json.dumps(value, ensure_ascii=False)}")
    return f"derive({', '.join(words + ['density=True'] * recipe.density)})"
