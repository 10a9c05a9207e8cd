"""A formula that someone gives as a loss's value, gradient or Hessian, and how it is read."""

from dataclasses import dataclass

import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula.arguments import Let, Written
from lossproof.formula.parse import Parsed, parse_with
from lossproof.formula.printing import as_text
from lossproof.formula.reading import Formula, read
from lossproof.formula.typography import name_of, typeset

_NAME = "the_claim"
_INDICES = [{f"_{index}"} for index in "ijkn"]  # in p_i - y_i, of the one row or class


@dataclass(frozen=True)
class Claim:
    written: sp.Expr  # in the user's names
    used: set[sp.Symbol]  # the symbols and names in it, at any depth
    meanings: dict[sp.Symbol, sp.Expr]  # of those names, and of the loss's
    expr: sp.Expr  # in the score, the label and the parameters
    gaps: tuple[sp.Expr, ...]  # parts that SymPy cancelled, but that must have a value too


def read_claim(given: Written, formula: Formula, let: Let = None) -> Claim:
    """`let` defines names that the loss does not use.

    The claim is read as one more definition beside the loss's, so that its notation is theirs.
    """
    names = {**{s.name: formula.let[s.name] for s in formula.definitions}, **(let or {})}
    if any(token.kind in ("SIGN", "NUMBER") for token in typeset(as_text(given)).left[:1]):
        raise FormulaError(f"The left side of {given} must be the derivative alone.")
    known = [*map(str, formula.domains), *(name_of(str(name))[0] for name in names)]
    together = read(
        f"max({', '.join([_NAME, *known])})",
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
            hint = f"Derivatives are in the score {formula.score}, so leave out the features."
        raise FormulaError(
            f"The claim {as_text(given)} uses {strange[0]}, which the loss does not have. Its "
            f"symbols are {symbols}. {hint}"
        )
    claimed = opened.pop(own)
    meanings = {name: parsed.expr for name, parsed in opened.items() if name not in formula.domains}
    return Claim(together.definitions[own], used, meanings, *claimed)
