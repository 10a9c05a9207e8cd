"""The order in which a textbook puts terms and factors, and the signs that it gives them."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import sympy as sp

from lossproof.calculus.lettering import GREEK
from lossproof.formula.functions import EVEN, ODD, Atom, Polygamma, heads, lgamma
from lossproof.formula.recipe import LABEL, SCORE

_ODD: tuple[type[sp.Function], ...] = (*heads(lambda row: row.mirror == ODD), sp.sign)
_EVEN: tuple[type[sp.Function], ...] = (*heads(lambda row: row.mirror == EVEN), sp.Abs)


class Roles(NamedTuple):
    """The names of the scores and the labels, which decide the order of terms and factors."""

    scores: tuple[str, ...] = (SCORE,)
    labels: tuple[str, ...] = (LABEL,)

    @classmethod
    def of(cls, scores: Iterable[sp.Symbol], labels: Iterable[sp.Symbol]) -> "Roles":
        return cls(tuple(map(str, scores)), tuple(map(str, labels)))


ROLES = ContextVar("roles", default=Roles())  # noqa: B039 (it is a tuple)


@contextmanager
def printing(roles: Roles) -> Iterator[None]:
    token = ROLES.set(roles)
    try:
        yield
    finally:
        ROLES.reset(token)


def is_ordinary(slope: sp.Derivative) -> bool:
    """Whether a derivative is in the only score, or is that of a function of one variable."""
    names, scores = tuple({str(x) for x in slope.variables}), ROLES.get().scores
    is_alone = slope.expr.free_symbols == {*slope.variables} and names[0] not in scores
    return len(names) == 1 and (names == scores or is_alone)


def ordered_variables(slope: sp.Derivative) -> list[tuple[sp.Expr, sp.Expr]]:
    """Each with its count. Scores come in the user's order."""
    places = {name: place for place, name in enumerate(ROLES.get().scores)}
    return sorted(slope.variable_count, key=lambda pair: places.get(str(_letter(pair[0])), 0))


def _letter(x: sp.Expr) -> sp.Expr:
    return x.base.label if x.is_Indexed else x


def ordered_terms(total: sp.Expr) -> list[sp.Expr]:
    """Added terms before subtracted ones and short before long, but a sum before its penalty."""

    def place(term: sp.Expr) -> tuple:
        factors = term.args if term.is_Mul else (term,)
        plain = [f for f in factors if not isinstance(f, sp.Sum | sp.MatrixExpr)]
        size = sum(1 for factor in plain for _ in sp.preorder_traversal(factor))
        number = 0 if term == 1 else 2 if term.is_number else 1
        size *= not term.has(sp.KroneckerDelta)  # a diagonal comes first
        is_capital = any(f.is_Symbol and f.name.isupper() for f in plain)  # as a sum's name is
        order = len(plain) == len(factors), size, not _has_score(term), is_capital
        return is_negative(term), number, *order, sp.default_sort_key(term)

    return sorted(total.args, key=is_negative if isinstance(total, sp.MatAdd) else place)


def cases(expr: sp.Piecewise) -> list[tuple[sp.Expr, sp.Basic]]:
    """Its values and conditions, with those of a Piecewise in the last place in the same list."""
    *first, (last, condition) = map(tuple, expr.args)
    nested = isinstance(last, sp.Piecewise) and condition == sp.true
    return [*first, *(cases(last) if nested else [(last, condition)])]


def _has_score(expr: sp.Expr) -> bool:
    return any(s.name in ROLES.get().scores for s in expr.atoms(sp.Symbol))


def is_negative(term: sp.Basic) -> bool:
    """Whether `term` is written with a leading minus sign."""
    return sum(bool(f.is_Number and f.is_extended_negative) for f in factors_of(term)) % 2 == 1


@functools.lru_cache(maxsize=2**12)
def _factor_place(factor: sp.Expr, roles: Roles) -> tuple:
    """The order in 2 y γ p σ(z) (1 - p)^γ (p - y) tanh(z) log(p) x."""
    base = factor.base if factor.is_Pow else factor
    indices = {i for entry in base.atoms(sp.Indexed) for i in entry.indices}
    names = {s.name.partition("_")[0] for s in base.atoms(sp.Symbol) - indices}
    letter = base.is_Symbol or base.is_Indexed
    ranks = (
        factor.is_Number,
        factor.is_number,
        len(names) == 1 and names <= {*roles.labels} and (base.is_Add or letter),
        letter and names <= GREEK.keys() - {"mu"},
        letter and "x" not in names,
        base.is_Add and not _has_score(base) and names <= GREEK.keys() - {"mu"},
        isinstance(base, Atom | sp.exp) and not isinstance(base, Polygamma),
        base.is_Add and factor.is_Pow and not factor.exp.is_Rational,
        base.is_Add,
        not (letter or isinstance(base, sp.log | lgamma)),
        not letter,
        True,
    )
    return ranks.index(True), len(base.args), sp.count_ops(base), sp.default_sort_key(factor)


def ordered_factors(factors: list[sp.Expr]) -> list[sp.Expr]:
    """With h beside 1 - h, and then as the chain rule gives them: (p - y) v h (1 - h)."""
    ordered = sorted(factors, key=lambda factor: _factor_place(factor, ROLES.get()))
    bases = {factor: factor.base if factor.is_Pow else factor for factor in ordered}
    pairs = [
        (a, b)
        for a, b in itertools.permutations(ordered, 2)
        if bases[b].is_Add and not bases[a].is_Add and bases[b] == 1 - bases[a]
    ]
    if len(bases) < len(ordered):
        return ordered
    for a, b in pairs:
        ordered.remove(a)
        ordered.insert(ordered.index(b), a)
    return sorted(ordered, key=lambda f: (not f.is_number, not (pairs and _is_residual(f))))


def _is_residual(factor: sp.Expr) -> bool:
    letters = [term.as_coeff_Mul()[1] for term in factor.args] if factor.is_Add else []
    names = [_letter(x).name for x in letters if x.is_Symbol or x.is_Indexed]
    return len(names) == len(letters) == 2 and not {*names}.isdisjoint(ROLES.get().labels)


def factors_of(product: sp.Expr) -> Iterable[sp.Expr]:
    """The factors, undoing SymPy's habits of writing a/2 + b/2 and -tanh(y - z)."""
    base, n = product.args if product.is_Pow and product.exp.is_Integer else (product, 1)
    if product.is_Mul:
        for factor in product.args:
            yield from factors_of(factor)
    elif isinstance(base, _ODD + _EVEN) and _is_backwards(base.args[0]):
        turned = base.func(-base.args[0], evaluate=False)
        yield sp.S.NegativeOne ** (n * isinstance(base, _ODD))
        yield turned if n == 1 else sp.Pow(turned, n, evaluate=False)
    elif product.is_Add and product.is_commutative and (q := _common_denominator(product)) > 1:
        yield from (sp.Rational(1, q), sp.Add(*(q * term for term in product.args)))
    else:
        yield product


def _is_backwards(difference: sp.Expr) -> bool:
    moving = [t for t in difference.args if _has_score(t)]
    return bool(difference.is_Add and moving) and all(map(is_negative, moving))


def _common_denominator(total: sp.Expr) -> int:
    found = {term.as_coeff_Mul(rational=True)[0].q for term in total.args}
    return found.pop() if len(found) == 1 and sp.count_ops(total) < 9 else 1
