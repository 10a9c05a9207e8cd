"""Whatever is printed, as SymPy's text, in a terminal or in LaTeX, reads back as the same."""

import pytest
import sympy as sp
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import lossproof as lp
from lossproof.formula import lexicon, sizes
from lossproof.formula.catalogue import CORE
from lossproof.formula.functions import Polygamma, elementary
from lossproof.formula.lexicon import symbol
from lossproof.formula.parse import parse
from lossproof.render.latex_math import latex_math
from lossproof.render.unicode_math import unicode_math

NAMES = "z y a x h lambda gamma rate beta_0 y_hat p_t h_theta gamma_plus y_star pos_weight".split()  # noqa: SIM905
SYMBOLS = [symbol(name) for name in NAMES]
Z, Y = SYMBOLS[:2]
NUMBERS = [*map(sp.Rational, ["1", "2", "-1", "12", "1/2", "-2/3"]), sp.pi, sp.sqrt(2)]
POINTS = [{s: sp.Float(0.3 + (k * i % 17) / 13, 30) for i, s in enumerate(SYMBOLS)} for k in (3, 7)]
TESTS = [Z < Y, Z >= 1, sp.Ne(Y, 0), (Z > 0) & (Z <= Y), sp.Eq(Y, 1) | (abs(Z) > 1)]


def _larger(parts):
    exponents = st.sampled_from(
        [2, 3, 10, -1, -2, sp.S.Half, -sp.S.Half, sp.S(3) / 2, *SYMBOLS[:7]]
    )
    return st.one_of(
        st.builds(sp.Add, parts, parts),
        st.builds(sp.Mul, parts, parts),
        st.builds(sp.Mul, parts, parts, parts),
        st.builds(lambda a, b: a - b, parts, parts),
        st.builds(lambda a, b: a / b, parts, parts),
        st.builds(sp.Pow, parts, exponents),
        st.builds(lambda f, x: f(x), st.sampled_from([sp.Abs, sp.log, sp.exp]), parts),
        st.builds(lambda f, x: f(x), st.sampled_from([*lexicon.NAMES]), parts),
        st.builds(lambda x: sp.Max(x, Z, evaluate=False), parts),
        st.builds(
            lambda a, test, b: sp.Piecewise((a, test), (b, True)),
            *(parts, st.sampled_from(TESTS), parts),
        ),
    )


EXPRESSIONS = st.recursive(st.sampled_from([*SYMBOLS, *NUMBERS]), _larger, max_leaves=7)


def assert_same(back, expr):
    assert back.free_symbols == expr.free_symbols
    for point in POINTS if back != expr else ():
        at = {s: point.get(s, sp.Float(0.7, 30)) for s in expr.free_symbols}
        ours, theirs = (complex(elementary(e).xreplace(at)) for e in (back, expr))
        assert ours == pytest.approx(theirs, rel=1e-12, nan_ok=True)


@pytest.mark.filterwarnings("ignore:Generating overly large repr")
@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=[*HealthCheck])
@given(EXPRESSIONS)
def test_printed_maths_reads_back(expr):
    assume(not any(sizes.problem(part) for part in sp.preorder_traversal(expr)))
    assume(not expr.has(sp.re, sp.im, sp.arg, sp.conjugate))
    assume(not any(f.args == (symbol("x"),) for f in expr.atoms(Polygamma)))  # ψ(x) is a name
    for text in (unicode_math(expr), latex_math(expr), str(expr)):
        if text != str(expr) or not expr.has(sp.E):  # SymPy's E is a symbol here
            assert_same(parse(text), expr)


@pytest.mark.parametrize("name", ["sigma", "phi", "Gamma", "rho", "f", "rate"])
@pytest.mark.parametrize("power", [1, 2])
def test_a_symbol_before_a_bracket_is_not_printed_as_a_function(name, power):
    expr = symbol(name) ** power * (Z - Y)
    assert parse(unicode_math(expr)) == parse(latex_math(expr)) == expr


@pytest.mark.parametrize("name", CORE)
def test_a_gradient_reads_back(name):
    gradient = lp.derive(name).gradient
    for text in (str(gradient), unicode_math(gradient), latex_math(gradient), sp.latex(gradient)):
        assert_same(parse(text), gradient)
