"""Writes the softmax module: lambdify prints each stable form, and a template places them."""

import inspect
import re
from functools import cache

import sympy as sp
from sympy.printing.numpy import NumPyPrinter

from lossproof.backends.numpy.module import TRAINING_NAMES
from lossproof.backends.source import TEMPLATES, excerpt
from lossproof.backends.tests import properties
from lossproof.oracle.reference import ALLOWED
from lossproof.softmax import convexity, reference, stable
from lossproof.softmax.notation import S, T, definition, ell, k, mu, p
from lossproof.softmax.slopes import result


class Into(sp.Function):
    """`Into(expr, out)` prints so that its last operation, a product or a function, fills `out`."""


class _IntoPrinter(NumPyPrinter):
    def _module_format(self, fqn: str, register: bool = True) -> str:
        return fqn.replace("numpy.", "np.")

    def _print_Into(self, into: Into) -> str:
        expr, out = into.args
        if expr.is_Function:
            return f"{self._print(expr).removesuffix(')')}, out={out})"
        above, below = sp.fraction(expr)
        if below != 1:
            return f"np.divide({self.stringify((above, below), ', ')}, out={out})"
        *first, last = expr.as_ordered_factors()
        return f"np.multiply({self.stringify((sp.Mul(*first), last), ', ')}, out={out})"


def _function(name: str, expr: sp.Expr) -> str:
    """The source of `_name`. Its arguments are the symbols of `expr`: p[j] is called p_j."""
    plain = {e: sp.Symbol(f"{e.base}_{e.indices[0]}") for e in expr.atoms(sp.Indexed)}
    expr = expr.xreplace(plain)
    arguments = sorted(expr.free_symbols, key=lambda s: (not s.name[0].islower(), s.name))
    if (expr.is_Mul or expr.is_Function) and len(arguments) > 1:
        arguments.append(sp.Symbol("out"))
        expr = Into(expr, arguments[-1])
    function = sp.lambdify(arguments, expr, "numpy", printer=_IntoPrinter)
    _, body = inspect.getsource(function).rstrip().split("\n")
    header = ", ".join(f"{x}: Array" + " | None = None" * (x.name == "out") for x in arguments)
    return f"def _{name}({header}) -> Array:\n" + re.sub(r"\b[*/]\b", r" \g<0> ", body)


@cache
def source() -> str:
    """The text of `lossproof.kernels.softmax`."""
    forms = {name: result(chain) for name, chain in stable.forms().items()}
    for case in ("gradient_at_label", "gradient_off_label"):  # one division then serves both
        forms[f"scaled_{case}"] = T * forms.pop(case)
    forms["mean_term"] = definition(mu).function
    return TEMPLATES.get_template("softmax/templates/module.py.jinja").render(
        formula=str(definition(ell)),
        let={str(name): str(definition(name)) for name in (p[k], S)},
        convex=convexity.decide().verdict == "convex",
        own={name: name for name in TRAINING_NAMES},
        y="y",
        intercept="Array",
        penalty="l2",
        predicts=True,
        keywords=[],
        starred=[],
        passed=[],
        functions=[_function(name, expr) for name, expr in forms.items()],
    )


def tests() -> str:
    """The source of test_softmax.py, which runs beside the module."""
    formulas = {name: map(reference.python, f[1:]) for name, f in reference.formulas().items()}
    template = TEMPLATES.get_template("softmax/templates/test_module.py.jinja")
    return template.render(formulas=formulas, allowed=ALLOWED, shared=excerpt(properties))
