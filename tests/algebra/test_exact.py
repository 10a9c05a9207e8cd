"""The calculations that the checker trusts, each against Arb or a known answer."""

from fractions import Fraction

import pytest
import sympy as sp
from flint import ctx
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lossproof.algebra import normal, ranges, symbolic
from lossproof.algebra.box import Box, Undecided, is_finite
from lossproof.algebra.limits import limit
from lossproof.errors import FormulaError
from lossproof.formula.assumptions import Assumed
from lossproof.formula.parse import FUNCTIONS, parse, symbol
from lossproof.formula.vectors import HEADS

Z = symbol("z")
A = symbol("a")
PRECISION = 600
NAMES = sorted(FUNCTIONS.keys() - {"abs", *HEADS})
texts = st.recursive(
    st.sampled_from(["z", "z", "a", "(-z)", "(z - a)", "2", "(1/3)"]),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(NAMES), inner)
        | st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner)
        | st.builds("({})^{}".format, inner, st.sampled_from(["2", "3", "(-2)", "1.5", "a"]))
    ),
    max_leaves=4,
)
domains = st.sampled_from(["in (-inf, inf)", "> 0", ">= 0", "in [0, 1]", "in (-3, 1]", "<= -1/4"])
values = st.sampled_from([Fraction(n, 4) for n in (0, 1, -1, 4, -4, 3, -7, 11)])
quick = settings(max_examples=250, derandomize=True, deadline=None, database=None)


def box(z="in (-inf, inf)", a="> 0"):
    return Box(Assumed.read([f"z {z}", f"a {a}"]).domains)


@st.composite
def smooth_points(draw):
    """An expression, a box, and a point of it where the expression is smooth."""
    where = box(draw(domains), draw(domains))
    point = {s: draw(values.filter(domain.__contains__)) for s, domain in where.items()}
    try:
        expr = parse(draw(texts))
    except FormulaError:
        assume(False)
    needs = symbolic.conditions(expr)
    assume(not expr.has(sp.Abs))
    assume(all(ranges.sign_of(ranges.evaluate(e, point)) in signs for e, signs in needs))
    return expr, where, point


@quick
@given(smooth_points())
def test_a_range_holds_each_value(case):
    expr, where, point = case
    span, value = ranges.span(expr, where), ranges.evaluate(expr, point, PRECISION)
    with ctx.workprec(PRECISION):
        for end, closed, side in (
            (span.low, span.low_closed, 1),
            (span.high, span.high_closed, -1),
        ):
            if is_finite(end):
                inside = side * (value - ranges.ball(end))
                assert not (inside < 0 if closed else inside <= 0)


@quick
@given(smooth_points())
def test_factoring_and_differentiating_keep_the_value(case):
    expr, where, point = case
    try:
        pairs = [
            (normal.factor(expr, where), expr),
            (normal.factor(normal.unfold(expr), where), expr),
            (symbolic.derivative(expr, Z), expr.diff(Z)),
        ]
    except Undecided:
        assume(False)
    for ours, theirs in pairs:
        assert ranges.evaluate(ours, point).overlaps(ranges.evaluate(theirs, point))


def test_open_ends_are_kept():
    assert ranges.span(parse("1 - exp(-exp(z))"), box()).describe("p") == "p in (0, 1)"
    assert ranges.span(parse("a*z^2"), box()).describe("p") == "p >= 0"


@pytest.mark.parametrize(
    "a, b, z, equal",
    [
        ("softplus(z) - softplus(-z)", "z", "in (-inf, inf)", True),
        ("tanh(z/2)", "2*sigmoid(z) - 1", "in (-inf, inf)", True),
        ("2*Phi(z)", "erfc(-z/sqrt(2))", "in (-inf, inf)", True),
        ("log(z^2)", "2*log(-z)", "< 0", True),
        ("(-z^3)^a", "(-z)^(3*a)", "< 0", True),
        ("sqrt(z^2 + 2*z + 1)", "z + 1", "> 0", True),
        ("sqrt(z^2 + 2*z + 1)", "z + 1", "< -1", False),
        ("exp(z)", "exp(z) + 1e-200", "> 0", False),
    ],
)
def test_identities(a, b, z, equal):
    assert normal.same(parse(a), parse(b), box(z)) is equal


@pytest.mark.parametrize(
    "text, point, side, expected",
    [
        ("z*Phi(z)", -sp.oo, 1, 0),
        ("z*Phi(z)*exp(z^2/2)", -sp.oo, 1, -1 / sp.sqrt(2 * sp.pi)),
        ("log(Phi(z))/z^2", -sp.oo, 1, -sp.S.Half),
        ("z^3*(pi/2 - atan(z) - 1/z)", sp.oo, -1, -sp.Rational(1, 3)),
        ("z*(sqrt(a + z^2) - z)", sp.oo, -1, A / 2),
        ("(1 + a/z)^z", sp.oo, -1, sp.exp(A)),
        ("log(1 - exp(-exp(z))) - z", -sp.oo, 1, 0),
        ("z^a*exp(-z)", sp.oo, -1, 0),
        ("exp(-a*z) + exp(-z)", sp.oo, -1, 0),
        ("log(log(z)) - log(z)^(1/2)", sp.oo, -1, -sp.oo),
        ("z^a*log(z)", sp.S.Zero, 1, 0),
        ("z^z", sp.S.Zero, 1, 1),
        ("(sinh(z) - z)/z^3", sp.S.Zero, -1, sp.Rational(1, 6)),
        ("1/(z - a)", A, -1, -sp.oo),
    ],
)
def test_limits(text, point, side, expected):
    assert limit(parse(text), Z, point, side, box()) == expected


@pytest.mark.parametrize("text", ["a*z", "exp(-a*z)", "z^a/z"])
def test_a_limit_that_depends_on_a_case_is_not_given(text):
    with pytest.raises(Undecided):
        limit(parse(text), Z, sp.oo, -1, box(a=">= 0"))
