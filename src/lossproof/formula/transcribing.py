"""What a user typed, as a recipe: in plain spelling, with the scores and the labels named."""

import functools
from collections.abc import Iterable, Mapping

import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula.arguments import Let, Names
from lossproof.formula.assumptions import Assumed
from lossproof.formula.default_names import arguments_in, label_among, score_among
from lossproof.formula.lexicon import symbol
from lossproof.formula.parse import plain
from lossproof.formula.printing import as_text
from lossproof.formula.recipe import LABEL, SCORE, Recipe
from lossproof.formula.sizes import MAX_NAMED
from lossproof.formula.spelling import NAME, RESERVED, spelled
from lossproof.formula.typography import name_of, typeset
from lossproof.formula.vocabulary import Vocabulary


def definitions(let: Let) -> dict[sp.Symbol, str]:
    if let and not isinstance(let, Mapping):
        raise FormulaError("`let` is a dict from names to formulas, such as {'p': 'sigmoid(z)'}.")
    found: dict[sp.Symbol, str] = {}
    for name, value in (let or {}).items():
        if (defined := _definable(str(name), "be defined")) in found:
            raise FormulaError(f"{defined} is defined twice.")
        found[defined] = as_text(value)
    return found


def pairs(texts: dict[sp.Symbol, str]) -> tuple[tuple[str, str], ...]:
    return tuple((s.name, text) for s, text in texts.items())


def role(given: Names, part: str) -> tuple[str, ...]:
    """The names given for the scores or the labels."""
    names = tuple(_definable(name, f"be the {part}").name for name in _listed(given))
    if len(names) > (most := MAX_NAMED[part]):
        raise FormulaError(f"A loss has at most {most} {part}s, but {len(names)} were named.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise FormulaError(f"The {part} {twice[0]} is named twice.")
    return names


def texts_of(recipe: Recipe) -> list[str]:
    return [recipe.text, *dict(recipe.let).values(), *filter(None, [recipe.prediction])]


def symbols_in(texts: Iterable[str]) -> set[str]:
    """The names in plain `texts`, other than functions and constants."""
    found = (name for text in texts for name in NAME.finditer(text))
    names = {spelled(n[0]) for n in found if not n.string[n.end() :].lstrip().startswith("(")}
    return names - {"e", "pi", "and", "or"}


def arguments_of(let: Let, *others: Names) -> dict[str, tuple[str, ...]]:
    """The x of each name that was given as f(x)."""
    given = [*map(str, let or ()), *(name for names in others for name in _listed(names))]
    return {name: inside for name, inside in map(name_of, given) if inside}


def transcribed(
    typed: Recipe, whole: set[str], arguments: Mapping[str, tuple[str, ...]] | None = None
) -> Recipe:
    """`whole` holds names that are no products. An empty score or label is worked out."""
    assumed = Assumed.read(typed.assume)
    declared = {*whole, *dict(typed.let), *(s.name for s in assumed.symbols)}
    vocabulary = functools.partial(
        Vocabulary, texts_of(typed), declared=declared, arguments=arguments, defined=dict(typed.let)
    )
    scores, labels = typed.scores, typed.labels
    if (sums := vocabulary(scores, labels or [LABEL]).sums).is_over_classes:
        typed = typed._replace(let=tuple((sums.unindexed(name), text) for name, text in typed.let))
    if not (scores and labels):
        words = vocabulary(scores, labels or [LABEL])
        texts = [typed.text, *dict(typed.let).values()]
        drafts = [plain(text, words) for text in texts]
        free = symbols_in(drafts) - {*dict(typed.let), *["K"] * sums.is_over_classes}
        # In a program's notation a y_i beside z has always been a parameter.
        may_differ = words.is_in_print or not (scores or SCORE in free)
        labels = labels or (label_among(free | declared) if may_differ else LABEL,)
        if NAME.fullmatch(typed.text) and len(typed.text) > 1 and not typed.let:
            free = set()  # a mistyped name of the catalogue
        named = arguments_in(typeset(typed.text).left, typed.density)
        if named & dict(typed.let).keys():  # the score is behind that name
            named = set()
        scores = scores or (score_among(free, labels[0], named),)
    spell = functools.partial(plain, words=vocabulary(scores, labels), domains=assumed.domains)
    return typed._replace(
        text=spell(typed.text),
        let=tuple((name, spell(text)) for name, text in typed.let),
        scores=scores,
        labels=labels,
        prediction=typed.prediction and spell(typed.prediction),
    )


def renamed(recipe: Recipe, scores: tuple[str, ...], labels: tuple[str, ...]) -> Recipe:
    for part, old, new in (("score", recipe.scores, scores), ("label", recipe.labels, labels)):
        if len(old) != len(new):
            raise FormulaError(
                f"Give one name for each {part} of this loss: it has {', '.join(old)}. "
                f"For other {part}s, write the loss as a formula."
            )
    changes = dict(zip((*recipe.scores, *recipe.labels), (*scores, *labels), strict=True))
    if all(old == new for old, new in changes.items()):
        return recipe
    if clash := (symbols_in(texts_of(recipe)) - changes.keys()) & {*changes.values()}:
        raise FormulaError(f"The formula already uses the name {clash.pop()} for something else.")

    def rename(text: str) -> str:
        return NAME.sub(lambda name: changes.get(spelled(name[0]), name[0]), text)

    return recipe._replace(
        text=rename(recipe.text),
        let=tuple((name, rename(text)) for name, text in recipe.let),
        assume=tuple(map(rename, recipe.assume)),
        scores=scores,
        labels=labels,
        prediction=recipe.prediction and rename(recipe.prediction),
    )


def _listed(given: Names) -> list[str]:
    return [*map(str, [given] if isinstance(given, str | sp.Symbol) else given or ())]


def _definable(text: str, wish: str) -> sp.Symbol:
    defined = symbol(name_of(text)[0])
    if defined.name in ("and", "or", "e", *RESERVED):
        raise FormulaError(f"{text} already has a meaning, so it cannot {wish}.")
    return defined
