import math

import mpmath
import pytest
import sympy as sp

from lossproof.formula.catalogue import CORE
from lossproof.formula.functions import elementary
from lossproof.formula.parse import symbol
from lossproof.formula.reading import read
from lossproof.oracle.error_functions import ErfcDrop
from lossproof.oracle.points import draw
from lossproof.oracle.rearrange import rearrange
from lossproof.oracle.reference import Oracle

Z = symbol("z")
SMOOTH = [name for name in CORE if name != "huber"]
OTHERS = [
    "atan(z)*erf(z*y)",
    "log(1 - tanh(z))*sinh(y)",
    "log(1 - (1 + exp(z))^(-y))",
    "log(Phi(y - z) - Phi(-z))",
]


@pytest.mark.parametrize("loss", SMOOTH + OTHERS)
@pytest.mark.parametrize("z", [-5.5, 0.3, 2.25])
def test_values_and_tolerances_agree_with_mpmath(loss, z):
    formula = read(loss)
    point = dict.fromkeys(formula.domains, 1.0 if formula.label_values else 0.75) | {Z: z}
    truth = Oracle(formula).at({s.name: x for s, x in point.items()})
    f = sp.lambdify(list(point), elementary(formula.expr), "mpmath")
    free = [i for i, domain in enumerate(formula.domains.values()) if not domain.values]
    at = list(point.values())
    with mpmath.workdps(40):
        for order in range(3):
            orders = [order] + [0] * (len(at) - 1)
            value = mpmath.diff(f, at, orders)
            raised = ([n + (i == j) for j, n in enumerate(orders)] for i in free)
            slopes = (at[i] * mpmath.diff(f, at, n) for i, n in zip(free, raised, strict=True))
            allowed = 8 * 2.0**-52 * (abs(value) + sum(map(abs, slopes)))
            assert truth.values[order] == pytest.approx(float(value), rel=3e-16, abs=1e-35)
            assert truth.tolerances()[order] == pytest.approx(float(allowed), rel=0.03, abs=1e-40)


@pytest.mark.parametrize(
    ("name", "z", "y", "expected"),
    [
        ("logistic", 1e300, 0, (1e300, 1, 0)),
        ("probit", 1e300, 0, (math.inf, 1e300, 1)),
        ("cloglog", -1e300, 1, (1e300, -1, 0)),
        ("cloglog", 1e300, 1, (0, 0, 0)),
    ],
)
def test_the_far_tails_resolve(name, z, y, expected):
    assert Oracle(read(name)).at({"z": z, "y": y}).values == expected


def test_an_undefined_point_is_nan():
    assert math.isnan(Oracle(read("log(z)")).at({"z": -1.0}).values[0])


@pytest.mark.parametrize("loss", SMOOTH + OTHERS)
def test_rearranging_changes_no_value(loss):
    formula = read(loss)
    point = dict.fromkeys(formula.domains, sp.Rational(3, 7))
    for choice in (0, 1):  # each of two spellings that stand side by side
        form = rearrange(formula.expr).replace(
            lambda e: type(e).__name__ == "Tighter", lambda e, i=choice: e.args[i]
        )
        form = form.replace(ErfcDrop, lambda x, y: sp.erfc(x) - sp.erfc(y))
        assert abs(form.subs(point).evalf(40) - formula.expr.subs(point).evalf(40)) < 1e-35


def test_points_stay_in_the_domain_and_reach_its_ends():
    points = draw(read("y*log(z) + a*z", assume=["z in (0, 1)", "y in {-1, 1}", "a >= 2"]), 2000, 0)
    z, a = ([p[name] for p in points] for name in "za")
    assert 0 < min(z) < 1e-300
    assert 1 - 1e-15 < max(z) < 1
    assert (min(a), max(a) > 1e300) == (2, True)
    assert {p["y"] for p in points} == {-1, 1}
