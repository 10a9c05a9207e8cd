"""What a formula over classes must be, and the ordinary formula that it is for a given K."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING

import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula import vectors
from lossproof.formula.assumptions import Assumed
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.lexicon import symbol
from lossproof.formula.printing import as_text
from lossproof.formula.recipe import Recipe
from lossproof.formula.signature import Signature
from lossproof.formula.vectors import K, OverClasses, is_per_class, logsumexp, softmax, total

if TYPE_CHECKING:
    from lossproof.formula.reading import Formula

ONE_HOT = Domain.of([Fraction(0), Fraction(1)])  # a class number, as each class's entry sees it
CLASS_NUMBERS = Domain(Fraction(0), low_closed=True, is_whole=True)
COUNTS = Domain(Fraction(2), low_closed=True, is_whole=True)  # of classes


def checked(expr: sp.Expr, signature: Signature, recipe: Recipe) -> sp.Expr:
    """The loss, with each softmax and logsumexp that was written out folded."""
    if len(signature.scores) > 1 or len(signature.labels) > 1:
        raise FormulaError("A loss over classes has one vector of scores and one label.")
    if recipe.density:
        raise FormulaError("Over classes, write the loss itself, such as -log(p_y), not a density.")
    (z,), (y,) = signature.scores, signature.labels
    if K in (z, y):
        raise FormulaError("In a loss over classes, K is their number. Use another name.")
    if is_per_class(expr, (z, y)):
        raise FormulaError(
            "This has an entry for each class, but a loss is one number a row. Add the entries up "
            f"with sum(...), or take the labelled class's, as in {z}_{y}."
        )
    for part in expr.atoms(softmax, logsumexp):
        if not is_per_class(part.args[0], (z, y)):
            raise FormulaError(f"{part} needs an entry for each class, as {z} has.")
    return vectors.folded(expr)


def assumed_of(expr: sp.Expr, signature: Signature, assumed: Assumed) -> Assumed:
    """With the domains of K and of the label's entries, which are 0 or 1 for a class number."""
    (z,), (y,) = signature.scores, signature.labels
    is_logits = any(x.has(y) and not x.has(z) for x in expr.atoms(softmax, logsumexp))
    entries = assumed.domains.get(y, REALS if is_logits else ONE_HOT)
    if entries.is_discrete:
        if entries.low not in (0, 1) or (entries.values and entries != ONE_HOT):
            raise FormulaError(
                f"Over classes, {y} is a class number, which needs no assumption, or a row of "
                f"numbers in an interval, as with '{y} in [0, 1]'."
            )
        assumed, entries = assumed.without([y]), ONE_HOT
    if any(tie.has(y, K) for tie in assumed.relations):
        raise FormulaError(f"Over classes, {y} and K can be compared with numbers only.")
    if assumed.domains.get(z, REALS) != REALS:
        raise FormulaError(f"Over classes, the scores {z} take any value, and so no assumption.")
    if (counts := COUNTS.intersect(assumed.domains.get(K, REALS))) is None:
        raise FormulaError("K is the number of classes, so it is a whole number from 2 up.")
    return Assumed(assumed.domains | {y: entries, K: counts}, assumed.relations)


def stated(assumed: Assumed, inputs: Sequence[sp.Symbol], y: sp.Symbol) -> Assumed:
    """For a recipe. A class number needs no assumption, but a row of any numbers does."""
    found = assumed.about(inputs)
    rows = {y: REALS} if y in inputs and assumed.domains[y] == REALS else {}
    domains = {s: d for s, d in found.domains.items() if (s, d) not in ((y, ONE_HOT), (K, COUNTS))}
    return Assumed(rows | domains, found.relations)


def probabilities(formula: "Formula") -> sp.Expr | None:
    """The softmax of the scores that the loss is written in, without any margin for the label."""
    z, expr = formula.score, vectors.opened(formula.expr)
    divisors = (x.base for x in expr.atoms(sp.Pow) if x.exp.is_negative)
    terms = (x.args[0] for x in sp.Tuple(*expr.atoms(sp.log), *divisors).atoms(total))
    exponents = (x.args[0] for term in terms for x in sp.Mul.make_args(term) if x.func is sp.exp)
    own = (vectors.at_class(a, {formula.label: sp.S.Zero}) for a in exponents)
    spread = (sp.Add.make_args(sp.expand_mul(a) if a.has(total) else a) for a in own)
    arguments = (sp.Add(*(x for x in a if is_per_class(x, [z]))) for a in spread)
    found = {softmax(a) for a in arguments if a.has(z) and not a.has(OverClasses)}
    plain = softmax(z)
    return plain if plain in found else found.pop() if len(found) == 1 else None


def link_of(formula: "Formula") -> sp.Expr | None:
    """What the scores predict: the user's own expression, or else the probabilities."""
    return probabilities(formula) if formula.prediction is None else formula.prediction


def entries(formula: "Formula", count: int, label: int = 0) -> list[Mapping[sp.Symbol, sp.Expr]]:
    """For each class, its score z_0, z_1, ... and its entry of the label."""
    taken = {s.name for s in formula.parameters}

    def entry(vector: sp.Symbol, k: int) -> sp.Expr:
        if vector == formula.label and formula.takes_class_numbers:
            return sp.Integer(k == label)
        clash = any(f"{vector}_{j}" in taken for j in range(count))
        return symbol(f"{vector}_{'k' * clash}{k}")

    return [{s: entry(s, k) for s in (formula.score, *formula.labels)} for k in range(count)]


def written_out(formula: "Formula", count: int, label: int = 0) -> "Formula":
    """The ordinary formula of `count` scores. Where labels are class numbers, it is for `label`.

    The classes play equal parts, so what holds for one label holds for each.
    """
    each = entries(formula, count, label)
    expr = vectors.added_up(formula.expr, each)
    scores = tuple(one[formula.score] for one in each)
    is_row = formula.has_label and not formula.takes_class_numbers
    labels = tuple(one[formula.label] for one in each) if is_row else ()
    domains = dict.fromkeys(scores, REALS) | {s: formula.domains[formula.label] for s in labels}
    domains |= {s: formula.domains[s] for s in formula.parameters}
    signature = Signature(scores, labels or (formula.label,), formula.parameters)
    recipe = formula.recipe._replace(
        text=as_text(expr),
        let=(),
        assume=Assumed(domains, formula.relations).about([*domains]).described(),
        scores=tuple(s.name for s in scores),
        labels=tuple(s.name for s in signature.labels),
        prediction=None,
    )
    return replace(
        formula,
        recipe=recipe,
        signature=signature,
        written=expr,
        definitions={},
        expr=expr,
        domains=domains,
        prediction=None,
    )
