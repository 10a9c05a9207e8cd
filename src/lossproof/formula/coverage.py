"""Whether cases that lack an "otherwise" leave nothing out."""

import itertools
import math
from collections.abc import Mapping
from fractions import Fraction

import sympy as sp
from sympy.core.relational import Relational

from lossproof.formula.domain import REALS, Domain

_MOST_CELLS = 2000  # beyond this the cases count as not covering, and the user adds "otherwise"


def covers(test: sp.Basic, domains: Mapping[sp.Symbol, Domain]) -> bool:
    """True only if `test` holds everywhere.

    Each comparison is one of some quantity with a number. Between such numbers no comparison
    changes, so one value there stands for all. Different quantities are taken to be independent.
    """
    forms = {}
    cuts: dict[sp.Expr, set[Fraction]] = {}
    for relation in test.atoms(Relational):
        shift, rest = sp.expand_mul(relation.lhs - relation.rhs).as_coeff_Add(rational=True)
        scale, quantity = rest.as_content_primitive()
        if quantity.could_extract_minus_sign():
            scale, quantity = -scale, -quantity
        forms[relation] = quantity, scale, shift
        cuts.setdefault(quantity, set()).add(Fraction(str(-shift / scale)) if scale else Fraction())
    cells = [_samples(cuts[quantity], domains.get(quantity, REALS)) for quantity in cuts]
    if math.prod(map(len, cells)) > _MOST_CELLS:
        return False
    for values in itertools.product(*cells):
        at = dict(zip(cuts, map(sp.Rational, values), strict=True))
        truths = {r: r.func(scale * at[q] + shift, 0) for r, (q, scale, shift) in forms.items()}
        if test.xreplace(truths) != sp.true:
            return False
    return True


def _samples(cuts: set[Fraction], domain: Domain) -> list[Fraction]:
    """A member of `domain` at each cut, and in each stretch between them that holds one."""
    ends = (Fraction(end) for end in (domain.low, domain.high) if math.isfinite(end))
    marks = sorted({*cuts, *ends, *domain.values})
    between = [a + (b - a) * k / 3 for a, b in itertools.pairwise(marks) for k in (1, 2)]
    whole = [Fraction(math.floor(mark) + step) for mark in marks for step in (-1, 0, 1, 2)]
    return [x for x in {*marks, *between, *whole} if x in domain]
