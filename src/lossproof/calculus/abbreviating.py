"""Names for the parts of a loss that would be written out in every entry of a large Hessian."""

import dataclasses

import sympy as sp

from lossproof.calculus.lettering import Namer
from lossproof.formula.functions import FUNCTIONS
from lossproof.formula.pieces import KINKS, substitute
from lossproof.formula.reading import Formula, put_in

_ARGUMENTS, _SUMS = ("alpha", "beta", "xi", "zeta", "omega"), ("P", "Q", "R", "S", "T")


def abbreviated(formula: Formula) -> Formula:
    """With a name for each argument, such as (y - μ)/σ, in which several scores are entangled."""
    definitions, found = dict(formula.definitions), dict[sp.Expr, sp.Symbol]()
    fresh = Namer(formula)

    def is_entangled(argument: sp.Expr) -> bool:
        terms = (term.as_coeff_Mul()[1] for term in sp.Add.make_args(argument))
        scores = argument.xreplace(put_in(definitions)).free_symbols & {*formula.scores}
        return len(scores) > 1 and not all(x.is_Atom for x in terms) and not argument.has(*KINKS)

    def name(argument: sp.Expr, letters: tuple[str, ...]) -> sp.Expr:
        if argument.as_coeff_Mul()[0] < 0:
            return -name(-argument, letters)
        if argument not in found:
            definitions[found.setdefault(argument, fresh(*letters))] = argument
        return found[argument]

    def shortened(expr: sp.Basic) -> sp.Basic:
        if expr.is_Relational:  # a test stays in the user's words
            return expr
        expr = substitute(expr, {arg: shortened(arg) for arg in expr.args})
        if expr.func not in FUNCTIONS or not is_entangled(inner := expr.args[0]):
            return expr
        if isinstance(expr, sp.log):  # that of a product is expanded, and log(1 + e^u) is softplus
            is_named = inner.is_Add and inner.has(*FUNCTIONS) and (inner - 1).func is not sp.exp
            return sp.log(name(inner, _SUMS)) if is_named else expr
        return expr.func(name(inner, _ARGUMENTS))

    written = shortened(formula.written)
    return dataclasses.replace(formula, written=written, definitions=definitions)
