import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

from lossproof.errors import FormulaError
from lossproof.formula.cases import cases
from lossproof.formula.parse import symbol
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import read

Z, Y = symbol("z"), symbol("y")
HALVES = st.integers(-6, 6).map(lambda n: sp.Rational(n, 2))


@pytest.mark.parametrize(
    "text",
    [
        "max(0, 1 - y*z, z)",
        "abs(z - y) + abs(2*z - 1) + where(z + y > 1, 1, 0) + where(y <= 1/2, z, 3) + abs(z)",
        "abs(abs(z) - y) + min(z, y)",
        "where(z < -1 or 0 < z <= y, abs(z), where(z == y, 7, z^2))",
    ],
)
@given(z=HALVES, y=HALVES)
def test_one_piece_holds_at_each_point_and_has_the_formulas_value(text, z, y):
    expr, point = read(text).expr, {Z: z, Y: y}
    found = [e.subs(point) for tests, e in leaves(split(expr)) if all(t.subs(point) for t in tests)]
    assert found == [expr.subs(point)]


def test_zero_log_zero_is_zero():
    formula = read("y*log(y/exp(z)) + exp(z)", assume="y >= 0")
    assert cases(formula.expr, formula.domains).then == sp.exp(Z)


def test_too_many_pieces_are_refused():
    with pytest.raises(FormulaError, match="pieces"):
        split(read("+".join(f"abs(z - a{i})" for i in range(8))).expr)


@pytest.mark.parametrize(
    ("term", "count"), [("z - {}", 8), ("{0}*(exp(z) - y) - 1", 8), ("z - {}*y", 14)]
)
def test_conditions_that_contradict_each_other_make_no_piece(term, count):
    expr = read("+".join(f"abs({term.format(i)})" for i in range(1, 8))).expr
    assert len({piece for _, piece in leaves(split(expr))}) == count
