"""A loss as it was understood: its expression, its definitions and its domains."""

import difflib
import graphlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import sympy as sp
from sympy.printing.str import StrPrinter

from lossproof.errors import FormulaError
from lossproof.formula import sizes
from lossproof.formula.arguments import Assume, Let, Names, Written
from lossproof.formula.catalogue import CATALOGUE, SOFTMAX, canonical
from lossproof.formula.domain import REALS, Domain, read_domains
from lossproof.formula.functions import PARTIAL, elementary
from lossproof.formula.parse import CALLABLE, CONSTANTS, RESERVED, Parsed, parse, parse_with, symbol
from lossproof.formula.products import Products
from lossproof.formula.recipe import CUSTOM, LABEL, SCORE, Recipe
from lossproof.formula.signature import Signature
from lossproof.formula.spelling import NAME, spelled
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
    domains: dict[sp.Symbol, Domain]  # the scores, the labels that occur, then the parameters
    prediction: sp.Expr | None = None  # the user's own, in the scores and the parameters
    gaps: tuple[sp.Expr, ...] = ()  # parts that SymPy cancelled, but that must have a value too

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
    def score(self) -> sp.Symbol:
        (score,) = self.signature.scores
        return score

    @property
    def label(self) -> sp.Symbol:
        (label,) = self.signature.labels
        return label

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        return self.signature.parameters

    @property
    def has_label(self) -> bool:
        return self.label in self.domains

    @property
    def label_values(self) -> tuple[sp.Rational, ...]:
        """The values of the label, where they are finitely many."""
        return tuple(map(sp.Rational, self.domains.get(self.label, REALS).values))

    @property
    def meanings(self) -> dict[sp.Symbol, sp.Expr]:
        """Each defined name in the symbols of the signature alone."""
        return {name: elementary(x, PARTIAL) for name, x in put_in(self.definitions).items()}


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
) -> Formula:
    """Read a catalogue name, a formula or a SymPy expression. A name is amended by the rest."""
    text = as_text(loss)
    if entry := CATALOGUE.get(name := canonical(text) or CUSTOM):
        recipe = Recipe(name, entry.title, entry.formula, tuple(entry.let.items()), entry.assume)
        return amend(recipe, let, assume, scores=scores, labels=labels, prediction=prediction)
    recipe = Recipe(
        CUSTOM,
        _UNTITLED,
        text,
        _pairs(_definitions(let)),
        _described(_implied(loss) | _domains(assume)),
        _names(scores, "score") or (SCORE,),
        _names(labels, "label") or (LABEL,),
        None if prediction is None else as_text(prediction),
    )
    own = _own_names(loss, *(let or {}).values(), prediction)
    formula = follow(_with_products(recipe, own))
    if labels and not formula.has_label:
        raise FormulaError(f"The label {formula.label} does not occur in the formula.")
    return formula


def amend(
    recipe: Recipe,
    let: Let = None,
    assume: Assume = None,
    *,
    scores: Names = None,
    labels: Names = None,
    prediction: "Written | None" = None,
) -> Formula:
    """Rename the score and the label. Then replace definitions and domains, symbol by symbol."""
    recipe = _renamed(
        recipe, _names(scores, "score") or recipe.scores, _names(labels, "label") or recipe.labels
    )
    texts = _definitions(let)
    kept = {s: domain for s, domain in _domains(recipe.assume).items() if s not in texts}
    amended = recipe._replace(
        title=_UNTITLED if let else recipe.title,
        let=_pairs(_definitions(dict(recipe.let)) | texts),
        assume=_described(kept | _domains(assume)),
        prediction=recipe.prediction if prediction is None else as_text(prediction),
    )
    own = _own_names(*(let or {}).values(), prediction)
    return follow(_with_products(amended, own | _names_in(recipe)))


def read_stored(text: str, let: Let, assume: Assume) -> Formula:
    """As release 0.1.0 read it, for what that release stored: yz and λz are one symbol each."""
    if canonical(text) in CATALOGUE:
        return read(text, {name: parse(value) for name, value in _pairs(_definitions(let))}, assume)
    pairs, described = _pairs(_definitions(let)), _described(_domains(assume))
    return follow(Recipe(CUSTOM, _UNTITLED, as_text(text), pairs, described))


@exact_work()
def follow(recipe: Recipe) -> Formula:
    """The formula that `recipe` describes. Following its own recipe gives the same again."""
    scores, labels = tuple(map(symbol, recipe.scores)), tuple(map(symbol, recipe.labels))
    texts, declared = _definitions(dict(recipe.let)), _domains(recipe.assume)
    if clash := {*scores} & {*labels}:
        raise FormulaError(f"{clash.pop()} cannot be both the score and the label.")
    if clash := {*scores} & texts.keys():
        raise FormulaError(f"{clash.pop()} already has a meaning, so it cannot be defined.")

    written = parse(recipe.text)
    definitions, expanded = _define(texts)
    expr, gaps = parse_with(recipe.text, expanded)
    for score in scores:
        _require_score(expr, score, recipe.text)
    parts = [written, *definitions.values(), parse(recipe.prediction or "0")]
    used = set().union(*(part.free_symbols for part in parts))
    for name in (s.name for s in used | texts.keys() | declared.keys() if s.name in CALLABLE):
        if any(re.search(rf"\b{name}\s*\(", spelled(text)) for text in _texts(recipe)):
            raise FormulaError(
                f"{name} is both a symbol and a function here. For a product, write {name}*(...)."
            )
    _require_used(texts, used, "is defined")
    _require_used(declared, used | {*labels}, "has an assumption")
    if clash := declared.keys() & texts.keys():
        raise FormulaError(f"{clash.pop()} is defined, so it cannot have an assumption too.")

    # Of (z + a)/(z + a) the a is still an input, since it says where the score has a gap.
    symbols = expr.free_symbols.union(*(gap.free_symbols for gap in gaps if gap.has(*scores)))
    if len(symbols) > sizes.MAX_SYMBOLS:
        raise FormulaError(f"The formula has more than {sizes.MAX_SYMBOLS} symbols.")
    parameters = tuple(sorted(symbols - {*scores, *labels}, key=lambda s: s.name))
    signature = Signature(scores, labels, parameters)
    domains = {s: declared.get(s, REALS) for s in (*scores, *labels, *parameters) if s in symbols}
    for score in scores:
        if domains[score].values:
            raise FormulaError(f"{score} must range over an interval, or there is no derivative.")
    narrowed = {s: domain for s, domain in domains.items() if domain != REALS}
    products = _products(recipe, {s.name for s in (*narrowed, *texts)})
    whole = {symbol(name): REALS for name in products.doubtful(_texts(recipe))}
    settled = recipe._replace(
        let=tuple((s.name, texts[s]) for s in definitions), assume=_described(narrowed | whole)
    )
    prediction = None if recipe.prediction is None else parse_with(recipe.prediction, expanded).expr
    if prediction is not None:
        _require_of_scores(prediction, signature)
    gaps = tuple(gap for gap in gaps if gap.free_symbols <= symbols)
    return Formula(settled, signature, written, definitions, expr, domains, prediction, gaps)


def _texts(recipe: Recipe) -> list[str]:
    return [recipe.text, *dict(recipe.let).values(), recipe.prediction or ""]


def _names_in(recipe: Recipe) -> set[str]:
    return {spelled(name) for text in _texts(recipe) for name in NAME.findall(text)}


def _own_names(*given: object) -> set[str]:
    """Those of the user's own SymPy symbols, which are never products."""
    return {spelled(s.name) for e in given if isinstance(e, sp.Expr) for s in e.free_symbols}


def _products(recipe: Recipe, declared: set[str]) -> Products:
    return Products(_texts(recipe), recipe.scores, recipe.labels, declared)


def _with_products(recipe: Recipe, whole: set[str]) -> Recipe:
    """What the user typed, with each product's sign put in. `follow` takes every name whole."""
    declared = {*whole, *dict(recipe.let), *(s.name for s in _domains(recipe.assume))}
    spell = _products(recipe, declared).spell
    return recipe._replace(
        text=spell(recipe.text),
        let=tuple((name, spell(text)) for name, text in recipe.let),
        prediction=recipe.prediction and spell(recipe.prediction),
    )


def _names(given: Names, part: str) -> tuple[str, ...]:
    names = [given] if isinstance(given, str | sp.Symbol) else list(given or ())
    if len(names) > 1:
        raise FormulaError(f"A loss has one {part}, but {len(names)} were named.")
    return tuple(_definable(str(name), f"be the {part}").name for name in names)


def _renamed(recipe: Recipe, scores: tuple[str, ...], labels: tuple[str, ...]) -> Recipe:
    changes = dict(zip((*recipe.scores, *recipe.labels), (*scores, *labels), strict=True))
    if all(old == new for old, new in changes.items()):
        return recipe
    formula = follow(recipe)
    others = {s.name for s in (*formula.parameters, *formula.definitions)}
    if clash := others & {*changes.values()}:
        raise FormulaError(f"The formula already uses the name {clash.pop()} for something else.")

    def rename(text: str) -> str:
        return NAME.sub(lambda name: changes.get(symbol(name[0]).name, name[0]), text)

    return recipe._replace(
        text=rename(recipe.text),
        let=tuple((name, rename(text)) for name, text in recipe.let),
        assume=tuple(map(rename, recipe.assume)),
        scores=scores,
        labels=labels,
        prediction=recipe.prediction and rename(recipe.prediction),
    )


def _pairs(texts: dict[sp.Symbol, str]) -> tuple[tuple[str, str], ...]:
    return tuple((s.name, text) for s, text in texts.items())


def _described(domains: dict[sp.Symbol, Domain]) -> tuple[str, ...]:
    return tuple(domain.describe(s.name) for s, domain in domains.items())


def _require_of_scores(prediction: sp.Expr, signature: Signature) -> None:
    if strange := prediction.free_symbols - {*signature.scores, *signature.parameters}:
        raise FormulaError(
            "The prediction may use the score and the loss's parameters, "
            f"but not {min(map(str, strange))}."
        )
    if not prediction.has(*signature.scores):
        raise FormulaError("The prediction does not depend on the score.")


class FormulaPrinter(StrPrinter):
    """Spells a SymPy expression in the formula language, so that both pass the same checks."""

    def _print_Symbol(self, expr: sp.Symbol) -> str:
        if expr.name in (*CONSTANTS, *RESERVED):
            raise FormulaError(f"{expr.name} is a constant or a function, not a symbol.")
        return str(symbol(expr.name))

    _print_Dummy = _print_Symbol

    def _print_Float(self, expr: sp.Float) -> str:
        return repr(float(expr))

    def _print_Exp1(self, expr: sp.Expr) -> str:
        return "e"

    def _print_Infinity(self, expr: sp.Expr) -> str:
        raise FormulaError(f"{expr} is not a real number.")

    _print_NegativeInfinity = _print_ComplexInfinity = _print_Infinity
    _print_NaN = _print_ImaginaryUnit = _print_Infinity

    def _print_Abs(self, expr: sp.Expr) -> str:
        return f"{type(expr).__name__.lower()}({self.stringify(expr.args, ', ')})"

    _print_Max = _print_Min = _print_Abs

    def _print_Piecewise(self, expr: sp.Piecewise) -> str:
        *cases, (last, otherwise) = expr.args
        if otherwise != sp.true:
            raise FormulaError("A Piecewise must end with the condition True.")
        opened = "".join(f"where({self._print(c)}, {self._print(e)}, " for e, c in cases)
        return opened + self._print(last) + ")" * len(cases)

    def _print_Relational(self, expr: sp.Rel) -> str:
        return f"{self._print(expr.lhs)} {expr.rel_op} {self._print(expr.rhs)}"

    def _print_And(self, expr: sp.Basic) -> str:
        return f"({self.stringify(expr.args, f' {type(expr).__name__.lower()} ')})"

    _print_Or = _print_And


def as_text(value: object) -> str:
    if isinstance(value, sp.Expr):
        return str(FormulaPrinter().doprint(value))
    if isinstance(value, str | int | float):
        return " ".join(str(value).split())
    raise FormulaError(
        f"Expected a name, a formula or a SymPy expression, not {type(value).__name__}."
    )


def _definitions(let: Let) -> dict[sp.Symbol, str]:
    if let and not isinstance(let, Mapping):
        raise FormulaError("`let` is a dict from names to formulas, such as {'p': 'sigmoid(z)'}.")
    return {
        _definable(str(name), "be defined"): as_text(value) for name, value in (let or {}).items()
    }


def _domains(assume: Assume) -> dict[sp.Symbol, Domain]:
    """An assumption may also be a SymPy relation, which prints as one."""
    if isinstance(assume, str | sp.Basic):
        assume = [assume]
    assumptions = map(str, assume or ())
    return {symbol(name): domain for name, domain in read_domains(assumptions).items()}


def _implied(loss: str | sp.Expr) -> dict[sp.Symbol, Domain]:
    """The signs that the user's own SymPy symbols carry."""
    signs = {"positive": "> 0", "nonnegative": ">= 0", "negative": "< 0", "nonpositive": "<= 0"}
    symbols = loss.free_symbols if isinstance(loss, sp.Expr) else ()
    return _domains(f"{s.name} {signs[k]}" for s in symbols for k in signs if s.assumptions0.get(k))


def _definable(name: str, wish: str) -> sp.Symbol:
    defined = symbol(name.strip())
    if defined.name in ("and", "or", *CONSTANTS, *RESERVED):
        raise FormulaError(f"{name} already has a meaning, so it cannot {wish}.")
    return defined


def _define(
    texts: dict[sp.Symbol, str],
) -> tuple[dict[sp.Symbol, sp.Expr], dict[sp.Symbol, Parsed]]:
    """The definitions in order of dependence: as written, and with the earlier ones put in."""
    if len(texts) > sizes.MAX_DEPTH:
        raise FormulaError(f"There are more than {sizes.MAX_DEPTH} definitions.")
    written = {s: parse(text) for s, text in texts.items()}
    needs = {s: [other for other in texts if value.has(other)] for s, value in written.items()}
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise FormulaError(f"{error.args[1][0]} is defined in terms of itself.") from None
    expanded: dict[sp.Symbol, Parsed] = {}
    for s in order:
        expanded[s] = parse_with(texts[s], expanded)
    return {s: written[s] for s in order}, expanded


def _require_score(expr: sp.Expr, score: sp.Symbol, text: str) -> None:
    if expr.has(score):
        return
    if re.fullmatch(r"[\w-]{2,}", text):
        close = difflib.get_close_matches(text.lower(), [*CATALOGUE, SOFTMAX], n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "`lossproof list` shows the names."
        raise FormulaError(f"Unknown loss {text!r}. {hint}")
    raise FormulaError(
        f"The formula does not depend on the score {score}. Write it in {score}, define its names "
        f"in {score}, as in p=sigmoid({score}), or name the score with scores= or --score."
    )


def _require_used(symbols: Iterable[sp.Symbol], used: set[sp.Symbol], what: str) -> None:
    for s in symbols:
        if s not in used:
            close = difflib.get_close_matches(s.name, sorted(u.name for u in used), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise FormulaError(f"{s} {what} but does not occur in the formula.{hint}")
