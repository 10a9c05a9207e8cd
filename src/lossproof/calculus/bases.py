"""Exact changes of basis. An expression is an atom if it is short in that atom's basis."""

from collections.abc import Iterator

import sympy as sp

from lossproof.calculus.rational import primitive
from lossproof.formula.functions import Phi, opened, phi, sigmoid

_MAX_ARGUMENTS = 3  # for which a basis is tried


def parts(expr: sp.Expr) -> list[sp.Expr]:
    """The functions and symbols that sums, products and roots combine into `expr`."""
    found, stack = {}, [expr]
    while stack:
        if (part := stack.pop()) not in found:
            found[part] = not (part.is_Add or part.is_Mul or (part.is_Pow and part.exp.is_Rational))
            stack += [] if found[part] else part.args
    return [part for part, is_leaf in found.items() if is_leaf]


def replace_parts(expr: sp.Expr, rule: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    """As `xreplace`, but not inside functions."""
    return expr.xreplace({part: rule.get(part, part) for part in parts(expr)})


def multiple(a: sp.Expr, b: sp.Expr) -> sp.Rational | None:
    """a / b, if it is a rational number."""
    (m, first), (n, second) = primitive(a), primitive(b)
    return m / n if first == second else None


def in_terms_of(expr: sp.Expr, part: sp.Expr, value: sp.Expr) -> sp.Expr:
    """`expr` with `value` for `part`, and for an exponential, powers of it for its powers."""
    rule = {part: value}
    if isinstance(part, sp.exp):
        found = {p: multiple(p.exp, part.exp) for p in parts(expr) if isinstance(p, sp.exp)}
        rule = {p: value**n for p, n in found.items() if n is not None and n.q <= 2 and abs(n) < 9}
    return replace_parts(expr, rule) if rule and expr.has(*rule) else expr


def rewritings(expr: sp.Expr) -> Iterator[sp.Expr]:
    """`expr` in each basis that its parts suggest."""
    found = sorted(parts(expr), key=sp.default_sort_key)
    if hyperbolic := [p for p in found if isinstance(p, sp.sinh)]:
        yield replace_parts(expr, {p: sp.tanh(*p.args) * sp.cosh(*p.args) for p in hyperbolic})
    yield from _logistic(expr, found)
    yield from _normal(expr, found)


def _exponentials(part: sp.Expr) -> sp.Expr:
    is_exponential = isinstance(part, sigmoid | sp.sinh | sp.cosh | sp.tanh)
    return opened(part.func, *part.args) if is_exponential else part


def _logistic(expr: sp.Expr, found: list[sp.Expr]) -> Iterator[sp.Expr]:
    plain = replace_parts(expr, {part: _exponentials(part) for part in found})
    below = [
        part
        for power in plain.atoms(sp.Pow)
        if power.exp.is_negative and power.base.is_Add
        for part in parts(power.base)
        if isinstance(part, sp.exp)
    ]
    present = [p.args[0] for p in found if isinstance(p, sigmoid)]
    suggested = [p.exp for p in sorted(below, key=sp.default_sort_key)]
    if any(isinstance(part, sp.exp) for part in found):
        yield plain
    for u in list(dict.fromkeys(map(_unsigned, present + suggested)))[:_MAX_ARGUMENTS]:
        two_sided = not present and u in suggested and -u in suggested
        for v in [u] + [2 * u] * two_sided + [-u] * (-u in present):
            yield in_terms_of(plain, sp.exp(v), sigmoid(v) / (1 - sigmoid(v)))
        if two_sided or (u / 2).as_coeff_Mul()[0].is_Integer:
            v = u if two_sided else u / 2
            yield in_terms_of(plain, sp.exp(2 * v), (1 + sp.tanh(v)) / (1 - sp.tanh(v)))


def _unsigned(u: sp.Expr) -> sp.Expr:
    return -u if primitive(u)[0] < 0 else u


def _normal(expr: sp.Expr, found: list[sp.Expr]) -> Iterator[sp.Expr]:
    """Every erf, erfc and Φ as Φ(u), and every Gaussian as φ(u)."""
    scaled = {
        part: part.args[0] * (1 if isinstance(part, Phi | phi) else sp.sqrt(2))
        for part in found
        if isinstance(part, Phi | phi | sp.erf | sp.erfc)
    }
    for side in (1, -1) if scaled else ():
        rule, result = {}, expr
        for part, argument in scaled.items():
            u = side * _unsigned(argument)
            below, bell = Phi(u) if u == argument else 1 - Phi(u), phi(side * u)
            forms = {Phi: below, phi: bell, sp.erf: 2 * below - 1, sp.erfc: 2 - 2 * below}
            rule[part] = forms[type(part)]
            result = in_terms_of(result, sp.exp(-(u**2) / 2), sp.sqrt(2 * sp.pi) * bell)
        yield replace_parts(result, rule)
