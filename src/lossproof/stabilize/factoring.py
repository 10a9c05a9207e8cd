"""Where f is rational in an exponential, f(b) - f(a) has a factor that holds only b - a."""

import functools
import itertools

import sympy as sp

from lossproof.formula.functions import elementary


@functools.lru_cache(maxsize=64)
def in_factors(expr: sp.Expr) -> sp.Expr:
    """With each log(f(b) - f(a)) as a sum. That ignores signs, so only its derivatives hold."""
    return expr.replace(sp.log, lambda x: _log_in_factors(x) if x.is_Add else sp.log(x))


def _log_in_factors(total: sp.Expr) -> sp.Expr:
    t, ratio = sp.Dummy(), sp.Dummy()
    calls = [(f, w) for f, w in total.as_coefficients_dict().items() if f.is_Function or f.is_Pow]
    for (f, weight), (g, other) in itertools.combinations(calls, 2):
        powers = [outer_exponentials(elementary(end)) for end in (f, g)[:: 1 if weight > 0 else -1]]
        if f.func is not g.func or weight != -other or any(len(found) != 1 for found in powers):
            continue
        (first,), (second,) = powers
        plain = elementary(total).xreplace({first: t, second: t * ratio})
        if plain.free_symbols == {t, ratio}:
            shown = {t: first, ratio: sp.exp(sp.factor(second.exp - first.exp))}
            _, factors = sp.factor(plain).as_independent(t, ratio, as_Add=False)
            logs = (k * sp.log(x.xreplace(shown)) for x, k in factors.as_powers_dict().items())
            return sp.Add(*logs)
    return sp.log(total)


def outer_exponentials(expr: sp.Expr) -> set[sp.Expr]:
    return {expr} if isinstance(expr, sp.exp) else set().union(*map(outer_exponentials, expr.args))
