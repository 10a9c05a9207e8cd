"""How large a formula may be. Each limit is checked before the work that it guards."""

import sympy as sp

MAX_LENGTH = 2000  # characters in one formula or definition
MAX_NAME = 40
MAX_DEPTH = 30
MAX_NODES = 600  # once definitions are substituted
MAX_SYMBOLS = 16
MAX_NAMED = {"score": 6, "label": 4}
MAX_DIGITS = 308  # of any numerator or denominator
MAX_POWER = 100  # a numeric exponent on anything but a number
MAX_FACTORIAL = 170  # 171! has more digits than a number may

TOO_DEEP = f"The formula is nested more than {MAX_DEPTH} levels deep."
TOO_LARGE = f"This number is too large or too small: the limit is {MAX_DIGITS} digits."
_NOT_REAL = "This is not a real number."
_LARGEST = 10**MAX_DIGITS


def problem(expr: sp.Basic) -> str | None:
    """Why `expr` is refused, if it is."""
    stack, nodes = [(expr, 0)], 0
    while stack:
        part, depth = stack.pop()
        nodes += 1
        if nodes > MAX_NODES:
            return f"The formula has more than {MAX_NODES} parts."
        if depth > 2 * MAX_DEPTH:  # SymPy holds a - b and a / b two levels deep
            return TOO_DEEP
        if part.is_Rational and max(abs(part.p), part.q) > _LARGEST:
            return TOO_LARGE
        if part.is_Pow and part.exp.is_Rational and abs(part.exp) > MAX_POWER:
            return f"An exponent may be at most {MAX_POWER} in size."
        if part in (sp.zoo, sp.nan, sp.oo, -sp.oo, sp.I) or (
            part.is_Pow and part.base.is_Number and part.base < 0 and not part.exp.is_Integer
        ):
            return _NOT_REAL
        stack += [(arg, depth + 1) for arg in part.args]
    if isinstance(expr, sp.Expr) and expr.is_number and not expr.is_Rational:
        if not (size := abs(expr.evalf(5))).is_Number:  # as log2(0) is not
            return _NOT_REAL
        return TOO_LARGE if size > _LARGEST else None
    return None


def power_problem(base: sp.Expr, exponent: sp.Expr) -> str | None:
    """Why `base ** exponent` must not even be formed: SymPy would work out all its digits."""
    if base is sp.E:  # exp(n*log(b)) becomes b^n
        terms = (term.as_coeff_Mul() for term in sp.Add.make_args(exponent))
        found = (power_problem(log.args[0], n) for n, log in terms if isinstance(log, sp.log))
        return next(filter(None, found), None)
    if not exponent.is_Rational:
        return None
    largest = max((max(abs(n.p), n.q) for n in base.atoms(sp.Rational)), default=1)
    if abs(exponent) * (largest.bit_length() - 1) > 4 * MAX_DIGITS:
        return TOO_LARGE
    return TOO_LARGE if base.is_number and exponent.q > 10**6 else None
