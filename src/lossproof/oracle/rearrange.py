"""Exact rearrangements that let balls resolve where no precision would.

At z = 1e300, 1 - sigmoid(z) is zero to any number of bits that fits in memory. Every step here is
an identity of real numbers. None is shared with the rewriter that the oracle checks.
"""

import functools
import itertools

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from lossproof.formula.functions import elementary
from lossproof.oracle.balls import Tighter
from lossproof.oracle.error_functions import ErfcDrop
from lossproof.oracle.gammas import with_steps

_LARGEST_SUM = 60  # operations
_LARGEST = 3000  # parts
_VANISHING = (sp.exp, sp.erf, sp.erfc)  # these can come closer to a limit than any precision


def rearrange(expr: sp.Expr) -> sp.Expr:
    expr = with_steps(expr)
    return _visit(in_exponentials(expr) if _opened_size(expr) < _LARGEST else elementary(expr))


def in_exponentials(expr: sp.Expr) -> sp.Expr:
    """With atoms opened, and the hyperbolic functions spelled in exp."""
    hyperbolic = (sp.sinh, sp.cosh, sp.tanh)
    return elementary(expr).replace(
        lambda e: isinstance(e, hyperbolic), lambda e: e.rewrite(sp.exp)
    )


def _opened_size(expr: sp.Expr) -> int:
    """In exponentials, a hyperbolic function holds its argument up to four times."""
    copies = 4 if isinstance(expr, sp.sinh | sp.cosh | sp.tanh) else 1
    return 1 + copies * sum(map(_opened_size, expr.args))


def without_huge_exponentials(expr: sp.Expr) -> sp.Expr:
    """No ball holds exp(exp(1e300)), but one holds its inverse. So spell sums with either."""

    def either(part: sp.Expr) -> sp.Expr:
        total, ways = part.args[0], [part]
        for term in total.args:
            for exp in [x for x in sp.Mul.make_args(term) if isinstance(x, sp.exp)][:1]:
                scaled = sp.Add(*(other / exp for other in total.args))
                if (ratio := sp.powsimp((term - total) / term)).func is sp.exp:
                    scaled = -term / exp * expm1(_visit(ratio.exp), evaluate=False)
                ways.append(
                    scaled**part.exp * exp**part.exp if part.is_Pow else exp.exp + sp.log(scaled)
                )
        return functools.reduce(Tighter, ways)

    def is_of_a_sum(e: sp.Expr) -> bool:
        return (isinstance(e, sp.log) or (e.is_Pow and e.exp.is_negative)) and e.args[0].is_Add

    plain = elementary(expr).replace(sp.tanh, lambda x: 1 - 2 / (1 + sp.exp(2 * x)))
    plain = plain.replace(
        sp.log, lambda x: -sp.log(x.base) if x.is_Pow and x.exp == -1 else sp.log(x)
    )
    return plain.replace(is_of_a_sum, either)


@functools.lru_cache(maxsize=4096)
def _visit(expr: sp.Expr) -> sp.Expr:
    if not expr.has(*_VANISHING):
        return expr
    if isinstance(expr, sp.log):
        return _logarithm(expr.args[0])
    if expr.is_Add and (quotients := _as_quotients(expr)):
        return functools.reduce(Tighter, (_difference(a) / _visit(b) for a, b in quotients))
    return _inside(expr)


def _inside(expr: sp.Expr) -> sp.Expr:
    return expr.func(*map(_visit, expr.args), evaluate=False)


def _logarithm(x: sp.Expr) -> sp.Expr:
    return Tighter(sp.log(_visit(x), evaluate=False), log1p(_visit(x - 1), evaluate=False))


def _as_quotients(total: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """`total` over one denominator, in the ways that leave fewest terms above it: two at most."""
    opaque = total.atoms(sp.log) | {p for p in total.atoms(sp.Pow) if not p.exp.is_Integer}
    hidden = {
        part: sp.Dummy() for part in sorted(opaque, key=sp.default_sort_key) if not part.is_number
    }
    total = total.xreplace(hidden)
    errors = sorted(total.atoms(sp.erf, sp.erfc), key=sp.default_sort_key)
    high_power = any(p.exp.is_Integer and abs(p.exp) > 4 for p in total.atoms(sp.Pow))
    if high_power or len(errors) > 2 or sp.count_ops(total) > _LARGEST_SUM:
        return []
    quotients = []
    for tails in itertools.product(*map(_tails, errors)):
        names = {tail: sp.Dummy() for _, _, tail in tails}
        plain = total.xreplace(
            {e: a + b * names[t] for e, (a, b, t) in zip(errors, tails, strict=True)}
        )
        numerator, denominator = plain.as_numer_denom()
        numerator = sp.expand_mul(sp.expand_multinomial(numerator))
        shown = {name: part for part, name in hidden.items()}
        shown |= {name: tail.xreplace(shown) for tail, name in names.items()}
        quotients.append((numerator.xreplace(shown), denominator.xreplace(shown)))
    fewest = min(2, *(len(sp.Add.make_args(a)) for a, _ in quotients))
    return [(a, b) for a, b in quotients if len(sp.Add.make_args(a)) == fewest]


def _tails(error: sp.Expr) -> list[tuple[int, int, sp.Expr]]:
    """erf(x) or erfc(x) as a + b erfc(x), and as a + b erfc(-x)."""
    right, left = (sp.erfc(side * error.args[0], evaluate=False) for side in (1, -1))
    return (
        [(1, -1, right), (-1, 1, left)]
        if isinstance(error, sp.erf)
        else [(0, 1, right), (2, -1, left)]
    )


def _difference(terms: sp.Expr) -> sp.Expr:
    """a (e^x - 1) and a (b^x - 1) through expm1, and a difference of erfc as one function."""
    if not terms.is_Add:
        return _visit(terms)
    (a, f), (b, g) = (term.as_coeff_Mul() for term in terms.args)
    if a == -b and f.func is g.func is sp.erfc:
        return a * ErfcDrop(_visit(f.args[0]), _visit(g.args[0]))
    for first, second in itertools.permutations(terms.args):
        base, exponent = sp.powsimp(-first / second).as_base_exp()
        if base is sp.E or not exponent.is_Integer:
            log = exponent if base is sp.E else exponent * sp.log(base)
            return -_visit(second) * expm1(_visit(log), evaluate=False)
    return _inside(terms)
