"""A loss as it was understood: its expression, its definitions and its domains."""

import graphlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formats import FLOAT64, Format
from lossproof.formula import classes, sizes
from lossproof.formula.arguments import Assume, Let, Names, Written
from lossproof.formula.assumptions import Assumed
from lossproof.formula.catalogue import CATALOGUE, canonical
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.functions import PARTIAL, elementary, in_factorials
from lossproof.formula.lexicon import CALLABLE, symbol
from lossproof.formula.parse import Meanings, Parsed, as_written, parse_with
from lossproof.formula.printing import as_text
from lossproof.formula.recipe import CUSTOM, Recipe
from lossproof.formula.signature import Signature
from lossproof.formula.spelling import spelled
from lossproof.formula.transcribing import (
    arguments_of,
    definitions,
    pairs,
    renamed,
    role,
    symbols_in,
    texts_of,
    transcribed,
)
from lossproof.formula.usage import require_of_scores, require_score, require_used
from lossproof.formula.vectors import K, OverClasses, folded
from lossproof.formula.vocabulary import Vocabulary
from lossproof.guard import exact_work

_UNTITLED = "A loss"


@dataclass(frozen=True)
class Formula:
    """Every symbol is `Symbol(name, real=True)`; what else is known of it is in `domains`."""

    recipe: Recipe
    signature: Signature
    written: sp.Expr  # in the names that `definitions` gives
    definitions: dict[sp.Symbol, sp.Expr]  # each uses only those before it
    expr: sp.Expr  # in the symbols of the signature alone
    domains: dict[sp.Symbol, Domain]  # the scores, the labels that occur, the parameters, any K
    prediction: sp.Expr | None = None  # the user's own, in the scores and the parameters
    gaps: tuple[sp.Expr, ...] = ()  # parts that SymPy cancelled, but that must have a value too
    relations: tuple[sp.Rel, ...] = ()  # assumptions that tie symbols together, such as a < b
    density: sp.Expr | None = None  # as written, where the loss is minus its logarithm
    dropped: sp.Expr = sp.S.One  # a factor of the density, such as 1/y!, that the loss leaves out
    format: Format = FLOAT64  # that its code is to compute in
    # Where that code serves only a part of a domain: the least and greatest value, and least size.
    ranges: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    has_slack: bool = False  # whether that code's bound counts a score in an exponent as |x| + 1

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def title(self) -> str:
        return self.recipe.title

    @property
    def text(self) -> str:
        return self.recipe.text

    @property
    def let(self) -> dict[str, str]:
        return dict(self.recipe.let)

    @property
    def assume(self) -> tuple[str, ...]:
        return self.recipe.assume

    @property
    def scores(self) -> tuple[sp.Symbol, ...]:
        return self.signature.scores

    @property
    def labels(self) -> tuple[sp.Symbol, ...]:
        """Those that occur."""
        return tuple(s for s in self.signature.labels if s in self.domains)

    @property
    def score(self) -> sp.Symbol:
        """The only one. Of a loss with several, take `in_score` first."""
        (score,) = self.scores
        return score

    @property
    def label(self) -> sp.Symbol:
        """The response. Further labels, such as a censoring flag, say how it was observed."""
        return self.signature.labels[0]

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        return self.signature.parameters

    @property
    def has_label(self) -> bool:
        return self.label in self.domains

    @property
    def over_classes(self) -> bool:
        return self.signature.over_classes

    @property
    def takes_class_numbers(self) -> bool:
        """Then the label's entries are 0, but for one 1. Otherwise they are a row of numbers."""
        return self.over_classes and self.domains.get(self.label) == classes.ONE_HOT

    @property
    def label_values(self) -> tuple[sp.Rational, ...]:
        """The values of the label, where they are finitely many."""
        return tuple(map(sp.Rational, self.domains.get(self.label, REALS).values))

    @property
    def assumed(self) -> Assumed:
        return Assumed(self.domains, self.relations)

    @property
    def meanings(self) -> dict[sp.Symbol, sp.Expr]:
        """Each defined name in the symbols of the signature alone."""
        return {
            name: elementary(in_factorials(x), PARTIAL)
            for name, x in put_in(self.definitions).items()
        }

    def in_score(self, score: sp.Symbol) -> "Formula":
        """The same loss as one of `score` alone, with the other scores as parameters."""
        parameters = (*(s for s in self.scores if s != score), *self.parameters)
        signature = Signature((score,), self.signature.labels, parameters)
        domains = {s: self.domains[s] for s in (score, *self.labels, *parameters)}
        recipe = self.recipe._replace(scores=(score.name,))
        return replace(self, recipe=recipe, signature=signature, domains=domains)


def put_in(definitions: Mapping[sp.Symbol, sp.Expr]) -> dict[sp.Symbol, sp.Expr]:
    """Each definition, with the earlier ones put in."""
    opened: dict[sp.Symbol, sp.Expr] = {}
    for name, value in definitions.items():
        opened[name] = value.xreplace(opened)
    return opened


def read(
    loss: Written,
    let: Let = None,
    assume: Assume = None,
    *,
    scores: Names = None,
    labels: Names = None,
    prediction: "Written | None" = None,
    density: bool = False,
) -> Formula:
    """Read a catalogue name, a formula or a SymPy expression. A name is amended by the rest."""
    text = as_text(loss)
    if entry := CATALOGUE.get(name := canonical(text) or CUSTOM):
        return amend(
            entry.recipe(name),
            let,
            assume,
            scores=scores,
            labels=labels,
            prediction=prediction,
            density=density,
        )
    texts = definitions(let)
    own = _own_names(loss, *(let or {}).values(), prediction)
    of_pi = Assumed(dict.fromkeys(_shadowed(map(symbol, own)), REALS))
    recipe = Recipe(
        CUSTOM,
        _UNTITLED,
        text,
        pairs(texts),
        (of_pi | Assumed.carried_by(loss) | Assumed.read(assume)).described(),
        role(scores, "score"),
        role(labels, "label"),
        None if prediction is None else as_text(prediction),
        density,
    )
    formula = follow(transcribed(recipe, own, arguments_of(let, scores, labels)))
    if labels and (missing := [s for s in formula.signature.labels if s not in formula.labels]):
        raise FormulaError(f"The label {missing[0]} does not occur in the formula.")
    return formula


def amend(
    recipe: Recipe,
    let: Let = None,
    assume: Assume = None,
    *,
    scores: Names = None,
    labels: Names = None,
    prediction: "Written | None" = None,
    density: bool = False,
) -> Formula:
    """Rename the scores and the labels. Then replace definitions and domains, symbol by symbol."""
    if density and not recipe.density:
        raise FormulaError(f"{recipe.text} is a loss already. Write the density as a formula.")
    recipe = renamed(
        recipe, role(scores, "score") or recipe.scores, role(labels, "label") or recipe.labels
    )
    texts = definitions(let)
    amended = recipe._replace(
        title=_UNTITLED if let else recipe.title,
        let=pairs(definitions(dict(recipe.let)) | texts),
        assume=(Assumed.read(recipe.assume).without(texts) | Assumed.read(assume)).described(),
        prediction=recipe.prediction if prediction is None else as_text(prediction),
    )
    own = _own_names(*(let or {}).values(), prediction)
    return follow(transcribed(amended, own | symbols_in(texts_of(recipe)), arguments_of(let)))


def read_stored(text: str, let: Let, assume: Assume) -> Formula:
    """As release 0.1.0 read it, for what that release stored: yz and λz are one symbol each."""
    powers = str.maketrans({"²": "^2", "³": "^3"})  # so z²³ was z^2^3
    texts = {s: value.translate(powers) for s, value in definitions(let).items()}
    if canonical(text) in CATALOGUE:
        return read(text, {s.name: as_written(value) for s, value in texts.items()}, assume)
    text, described = as_text(text).translate(powers), Assumed.read(assume).described()
    return follow(Recipe(CUSTOM, _UNTITLED, text, pairs(texts), described))


@exact_work()
def follow(recipe: Recipe) -> Formula:
    """The formula that `recipe` describes. Following its own recipe gives the same again."""
    scores, labels = tuple(map(symbol, recipe.scores)), tuple(map(symbol, recipe.labels))
    texts, assumed = definitions(dict(recipe.let)), Assumed.read(recipe.assume)
    declared = assumed.symbols
    if clash := {*scores} & {*labels}:
        raise FormulaError(f"{clash.pop()} cannot be both the score and the label.")
    if clash := {*scores} & texts.keys():
        raise FormulaError(f"{clash.pop()} already has a meaning, so it cannot be defined.")

    shadowed = _shadowed({*declared, *texts, *scores, *labels})
    written = as_written(recipe.text, shadowed)
    defined, expanded = _define(texts, shadowed)
    expr, gaps = parse_with(recipe.text, expanded)
    for score in scores:
        require_score(expr, score, recipe.text)
    parts = [written, *defined.values(), as_written(recipe.prediction or "0", shadowed)]
    used = set().union(*(part.free_symbols for part in parts))
    for name in (s.name for s in used | texts.keys() | declared if s.name in CALLABLE):
        if any(re.search(rf"\b{name}\s*\(", spelled(text)) for text in texts_of(recipe)):
            raise FormulaError(
                f"{name} is both a symbol and a function here. For a product, write {name}*(...)."
            )
    require_used(texts, used, "is defined")
    counted = {K} - texts.keys() if expr.has(OverClasses) else set()
    require_used(sorted(declared, key=str), used | {*labels} | counted, "has an assumption")
    if clash := declared & texts.keys():
        raise FormulaError(f"{clash.pop()} is defined, so it cannot have an assumption too.")

    # Of (z + a)/(z + a) the a is still an input, since it says where the score has a gap.
    symbols = expr.free_symbols.union(*(gap.free_symbols for gap in gaps if gap.has(*scores)))
    if len(symbols) > sizes.MAX_SYMBOLS:
        raise FormulaError(f"The formula has more than {sizes.MAX_SYMBOLS} symbols.")
    parameters = tuple(sorted(symbols - {*scores, *labels, *counted}, key=lambda s: s.name))
    signature = Signature(scores, labels, parameters, expr.has(OverClasses))
    inputs = [s for s in (*scores, *labels, *parameters) if s in symbols]
    if signature.over_classes:
        expr, gaps = classes.checked(expr, signature, recipe), ()
        assumed, inputs = classes.assumed_of(expr, signature, assumed), [*inputs, K]
        narrowing = classes.stated(assumed, inputs, labels[0])
    else:
        narrowing = assumed.about(inputs)
    domains, relations = assumed.settled(inputs, signature)
    kept = {*narrowing.symbols, *texts}
    words = Vocabulary(texts_of(recipe), recipe.scores, recipe.labels, {s.name for s in kept})
    doubtful = {*map(symbol, words.doubtful), *shadowed} - kept
    whole = dict.fromkeys(sorted(doubtful, key=str), REALS)
    settled = recipe._replace(
        let=tuple((s.name, texts[s]) for s in defined),
        assume=(narrowing | Assumed(whole)).described(),
    )
    prediction = None if recipe.prediction is None else parse_with(recipe.prediction, expanded).expr
    if prediction is not None:
        require_of_scores(prediction := folded(prediction), signature)
    gaps = tuple(gap for gap in gaps if gap.free_symbols <= symbols)
    formula = Formula(
        settled, signature, written, defined, expr, domains, prediction, gaps, relations
    )
    if recipe.density:  # `calculus.density.expanded` takes the logarithm apart
        return replace(formula, written=-sp.log(written), expr=-sp.log(expr), density=written)
    return without_binomials(formula)


def without_binomials(formula: Formula) -> Formula:
    """Only a density keeps them, since it may drop them whole."""
    definitions = {name: in_factorials(value) for name, value in formula.definitions.items()}
    return replace(formula, written=in_factorials(formula.written), definitions=definitions)


def _own_names(*given: object) -> set[str]:
    """Those of the user's own SymPy symbols, which are never products."""
    return {spelled(s.name) for e in given if isinstance(e, sp.Expr) for s in e.free_symbols}


def _shadowed(declared: Iterable[sp.Symbol]) -> Meanings:
    """π is the constant unless it is declared."""
    return {s: Parsed(s) for s in declared if s.name == "pi"}


def _define(
    texts: dict[sp.Symbol, str], shadowed: Meanings
) -> tuple[dict[sp.Symbol, sp.Expr], dict[sp.Symbol, Parsed]]:
    """The definitions in order of dependence: as written, and with the earlier ones put in."""
    if len(texts) > sizes.MAX_DEPTH:
        raise FormulaError(f"There are more than {sizes.MAX_DEPTH} definitions.")
    written = {s: as_written(text, shadowed) for s, text in texts.items()}
    needs = {s: [other for other in texts if value.has(other)] for s, value in written.items()}
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise FormulaError(f"{error.args[1][0]} is defined in terms of itself.") from None
    expanded = dict(shadowed)
    for s in order:
        expanded[s] = parse_with(texts[s], expanded)
    return {s: written[s] for s in order}, expanded
