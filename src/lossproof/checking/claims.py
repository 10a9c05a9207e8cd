"""A formula that someone gives as a loss's value, gradient or Hessian, and how it is read."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

import numpy as np
import sympy as sp

from lossproof.backends.tests import probes
from lossproof.calculus.steps import Entry
from lossproof.errors import FormulaError
from lossproof.formula.arguments import Let, Written
from lossproof.formula.lexicon import symbol
from lossproof.formula.parse import Parsed, parse_with
from lossproof.formula.printing import as_text
from lossproof.formula.reading import Formula, read
from lossproof.formula.typography import name_of, typeset
from lossproof.formula.vectors import total
from lossproof.program.kernelset import DERIVATIVES

Claims: TypeAlias = "Written | sp.MatrixBase | Sequence[Claims | float]"

_NAME = "the_claim"
_ONE_CLASS = "must be about one class: an entry of the gradient, or of the Hessian's diagonal."
_INDICES = [{f"_{index}"} for index in "ijkn"]  # in p_i - y_i, of the one row or class
_INDEXED = re.compile(r"(\w+)_\{?(?P<index>[ijk])\b")


@dataclass(frozen=True)
class Claim:
    written: sp.Expr  # in the user's names
    used: set[sp.Symbol]  # the symbols and names in it, at any depth
    meanings: dict[sp.Symbol, sp.Expr]  # of those names, and of the loss's
    expr: sp.Expr  # in the score, the label and the parameters
    gaps: tuple[sp.Expr, ...]  # parts that SymPy cancelled, but that must have a value too


def is_claim(given: object) -> TypeGuard[Claims]:
    formulas = isinstance(given, str | sp.Expr | sp.MatrixBase | list | tuple)
    return formulas and not isinstance(given, sp.Lambda)


def by_entry(given: Claims, formula: Formula, order: int) -> dict[Entry, Written]:
    """A gradient is a list with a formula for each score, and a Hessian a list of such lists."""
    entries, count = probes.entries(formula, order), len(formula.scores)
    table = np.array(_nested(given), dtype=object).squeeze()
    if table.shape != (count,) * order * (count > 1):
        items = (f"dL/d{z}" if order == 1 else "[...]" for z in formula.scores)
        wanted = f"a list, [{', '.join(items)}]" if order and count > 1 else "one formula"
        raise FormulaError(f"Give the {DERIVATIVES[order]} as {wanted}.")
    return dict(zip(entries, (_without_indices(x, formula.label) for x in table.flat), strict=True))


def _nested(given: object) -> object:
    """With text such as "[a, b]", and any matrix, as lists."""
    if isinstance(given, sp.MatrixBase):
        return given.tolist()
    if isinstance(given, str) and (text := given.strip())[:1] + text[-1:] == "[]":
        depths = itertools.accumulate((c in "([{") - (c in ")]}") for c in text)
        commas = [i for i, depth in enumerate(depths) if depth == 1 and text[i] == ","]
        if commas:
            given = [text[a + 1 : b] for a, b in itertools.pairwise([0, *commas, len(text) - 1])]
    if isinstance(given, list | tuple):
        return list(map(_nested, given))
    if not isinstance(given, str | sp.Expr | int | float):
        raise FormulaError(f"A list of claims holds formulas, not {given!r:.40}.")
    return given if isinstance(given, sp.Expr) else str(given)


def _without_indices(claim: Written, label: sp.Symbol) -> Written:
    """p[j] - y[j] as p - y, and p[c], of the class that has the label, as sum(y*p)."""
    if isinstance(claim, str) or not claim.has(sp.Indexed):
        return claim
    labelled = (x for x in claim.atoms(sp.Indexed) if str(x.indices[0]) == "c")
    claim = claim.xreplace({x: total(label * symbol(x.base.name)) for x in labelled})
    indices = {index for x in claim.atoms(sp.Indexed) for index in x.indices}
    sums = sp.Tuple(*claim.atoms(sp.Sum))
    if len(indices & claim.free_symbols) > 1 or indices & sums.free_symbols:
        raise FormulaError(f"The claim {claim} has two classes, but {_ONE_CLASS}")
    added = claim.replace(sp.Sum, lambda term, *_: total(term))
    return added.xreplace({x: symbol(x.base.name) for x in added.atoms(sp.Indexed)})


def read_claim(given: Written, formula: Formula, let: Let = None) -> Claim:
    """`let` defines names that the loss does not use.

    The claim is read as one more definition beside the loss's, so that its notation is theirs.
    """
    names = {**{s.name: formula.let[s.name] for s in formula.definitions}, **(let or {})}
    if any(token.kind in ("SIGN", "NUMBER") for token in typeset(as_text(given)).left[:1]):
        raise FormulaError(f"The left side of {given} must be the derivative alone.")
    known = [*map(str, formula.domains), *(name_of(str(name))[0] for name in names)]
    together = read(
        f"{'sum' * formula.over_classes}(max({', '.join([_NAME, *known])}))",
        {**names, _NAME: given},
        [line for x, domain in formula.domains.items() for line in domain.statements(x.name)],
        scores=formula.recipe.scores,
        labels=formula.recipe.labels if formula.has_label else None,
    )
    opened = {x: Parsed(x) for x in formula.domains}  # so that a parameter π is not the constant
    for name in together.definitions:
        opened[name] = parse_with(together.let[name.name], opened)
    own = next(name for name in opened if name.name == _NAME)
    used = {own}
    for name, value in reversed(together.definitions.items()):
        used |= value.free_symbols if name in used else set()
    if strange := sorted(map(str, used - opened.keys())):
        stems = {name: name[:-2] for name in strange}
        if {name[-2:] for name in strange} in _INDICES and {*stems.values()} <= {*known}:
            return read_claim(given, formula, {**(let or {}), **stems})
        symbols = ", ".join(map(str, (name for name in opened if name != own)))
        hint = "Define another name with let= or --let."
        if strange[0][0] in "xX":
            hint = (
                f"Derivatives are in {', '.join(formula.recipe.scores)}, so leave out the features."
            )
        raise FormulaError(
            f"The claim {as_text(given)} uses {strange[0]}, which the loss does not have. Its "
            f"symbols are {symbols}. {hint}"
        )
    claimed = opened.pop(own)
    indexed = {m["index"]: f"{m[1]}_{m['index']}" for m in _INDEXED.finditer(as_text(given))}
    if formula.over_classes and len(indexed) > 1 and not together.definitions[own].has(total):
        raise FormulaError(
            f"The claim {as_text(given)} uses {' and '.join(indexed.values())}, but {_ONE_CLASS}"
        )
    meanings = {name: parsed.expr for name, parsed in opened.items() if name not in formula.domains}
    return Claim(together.definitions[own], used, meanings, *claimed)
