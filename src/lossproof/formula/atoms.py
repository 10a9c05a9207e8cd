"""Functions that textbooks name and SymPy lacks. Each states its definition and its slope."""

from typing import Any

import sympy as sp


class Atom(sp.Function):
    """A smooth real function of one argument, which stays folded until `elementary` opens it."""

    nargs = 1

    @staticmethod
    def definition(x: sp.Expr) -> sp.Expr:
        raise NotImplementedError

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        x = sp.Dummy(real=True)
        return self.definition(x).diff(x).subs(x, self.args[0])

    def _eval_rewrite(self, rule: Any, args: tuple[sp.Expr], **hints: Any) -> sp.Expr:
        return self.definition(*args)

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return self.definition(*self.args)._eval_evalf(prec) if self.is_number else None

    def _eval_is_real(self) -> bool | None:
        return True if self.args[0].is_real else None

    def _as_definition(self, printer: Any) -> str:
        return f"({printer._print(self.definition(*self.args))})"

    _numpycode = _mpmathcode = _pythoncode = _as_definition  # so that users can lambdify results


class PositiveAtom(Atom):
    def _eval_is_extended_positive(self) -> bool | None:
        return self._eval_is_real()


class sigmoid(PositiveAtom):
    @staticmethod
    def definition(x: sp.Expr) -> sp.Expr:
        return 1 / (1 + sp.exp(-x))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * (1 - self)


class softplus(PositiveAtom):
    @staticmethod
    def definition(x: sp.Expr) -> sp.Expr:
        return sp.log(1 + sp.exp(x))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sigmoid(*self.args)


class Phi(PositiveAtom):
    """The standard normal distribution function."""

    @staticmethod
    def definition(x: sp.Expr) -> sp.Expr:
        return sp.erfc(-x / sp.sqrt(2), evaluate=False) / 2

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return phi(*self.args)


class phi(PositiveAtom):
    """The standard normal density."""

    @staticmethod
    def definition(x: sp.Expr) -> sp.Expr:
        return sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -self.args[0] * self


def elementary(expr: sp.Expr) -> sp.Expr:
    """`expr` with every atom replaced by its definition."""
    return expr.replace(lambda e: isinstance(e, Atom), lambda e: e.definition(*e.args))


def in_exponentials(expr: sp.Expr) -> sp.Expr:
    """`elementary`, with the hyperbolic functions spelled in exp too."""
    hyperbolic = (sp.sinh, sp.cosh, sp.tanh)
    return elementary(expr).replace(
        lambda e: isinstance(e, hyperbolic), lambda e: e.rewrite(sp.exp)
    )
