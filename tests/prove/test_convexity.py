import json
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossproof.formula.catalogue import CORE
from lossproof.formula.parse import symbol
from lossproof.formula.reading import read
from lossproof.prove.convexity import decide, is_smooth

Y = symbol("y")
STRICT, WEAK, NOT = ("convex", True), ("convex", False), ("not convex", False)
MARGIN = "y in {-1, 1}"


def verdict(text, *assume):
    found = decide(read(text, assume=assume))
    found.check()
    return found.verdict, found.strict


@pytest.mark.parametrize("name", CORE)
def test_every_catalogue_loss_is_decided(name):
    expected = dict.fromkeys(("sigmoid", "squared_sigmoid", "focal"), NOT) | {"huber": WEAK}
    assert verdict(name) == expected.get(name, STRICT)
    assert is_smooth(read(name))


@pytest.mark.parametrize(
    "expected, case",
    [
        # soft labels, other links and likelihoods
        (STRICT, ("probit", "y in [0, 1]")),
        (STRICT, ("cloglog", "y in [0, 1]")),
        (STRICT, ("-log(erfc(z))",)),
        (STRICT, ("-log(Phi((y+1-z)/s) - Phi((y-z)/s))", "s > 0")),
        (NOT, ("-log(atan(z+1) - atan(z-1))",)),
        (STRICT, ("softplus(z) - y*log(softplus(z))", "y >= 0")),
        (STRICT, ("y*log(y/exp(z)) - y + exp(z)", "y >= 0")),
        (STRICT, ("exp((2-p)*z)/(2-p) - y*exp((1-p)*z)/(1-p)", "y >= 0", "1 < p < 2")),
        # poles, gaps and ends
        (NOT, ("1/z^2",)),
        (NOT, ("-log(z^2 - 1)",)),
        (NOT, ("-log(abs(z))",)),
        (STRICT, ("1/z", "z > 0")),
        (STRICT, ("z*log(z)", "z >= 0")),
        (STRICT, ("-sqrt(1 - z^2)", "z in [-1, 1]")),
        (STRICT, ("where(z == 1, 5, z^2)", "z in [0, 1]")),
        (NOT, ("where(z == 1, -1, z^2)", "z in [0, 1]")),
        (STRICT, ("where(z == 0, 0, log(sinh(z)/z))",)),
        (STRICT, ("(z-y)^2/(2*s^2) + log(s)",)),
        # kinks and jumps
        (NOT, ("where(abs(z) < 1, z^2, 1)",)),
        (NOT, ("where(z == 0, -1, z^2)",)),
        (NOT, ("where(z < 0, z^2, z^2 + 1e-30)",)),
        (NOT, ("z^2 - 1e-12*abs(z - pi)",)),
        (NOT, ("sqrt(abs(z))",)),
        (WEAK, ("max(0, 1 - y*z)",)),
        (WEAK, ("max(tau*(y-z), (tau-1)*(y-z))", "0 < tau < 1")),
        (WEAK, ("abs(z-y) + abs(z-a)",)),
        (WEAK, ("+".join(f"abs(z-{n})" for n in range(9)),)),
        (STRICT, ("max(exp(z), z^2)",)),
        (STRICT, ("where(y > a, z^2, exp(z) + abs(z))",)),
        (STRICT, ("max(z, 0) - z*y + log(1 + exp(-abs(z)))", "y in [0, 1]")),
        # second derivatives that touch zero
        (STRICT, ("(z-y)^4",)),
        (STRICT, ("z^2 + exp(-z^2)",)),
        (STRICT, ("cosh(z) - z^2/2",)),
        (NOT, ("z^2 + 1.0001*exp(-z^2)",)),
        # signs that depend on a parameter
        (NOT, ("a*z^2",)),
        (WEAK, ("a*z^2", "a >= 0")),
        (NOT, ("abs(z-y)^p", "p > 0")),
        (WEAK, ("abs(z-y)^p", "p >= 1")),
        (STRICT, ("abs(z-y)^p", "p > 1")),
        (STRICT, ("z^4 + a*z^3 + z^2", "-1 <= a <= 1")),
        (NOT, ("z^4 + a*z^3 + z^2", "-1 <= a <= 1.64")),
        (WEAK, ("where(z > 0, z, a*(exp(z) - 1))", "0 <= a <= 1")),
        (NOT, ("where(z > 0, z, a*(exp(z) - 1))", "0 <= a <= 1.001")),
        (NOT, ("((a^2 - 2)^2 - 1e-12)*z^2",)),
        (STRICT, ("focal", "gamma = 0")),
        # negative curvature that is tiny, narrow or far out
        (NOT, ("focal", "gamma = 0.001")),
        (NOT, ("z^4 - 1e-200*z^2",)),
        (NOT, ("z^2 + sigmoid(1e9*(z - 123456.789))*1e-15",)),
        (NOT, ("exp(z) - 1e-300*exp(2*z)",)),
        (NOT, ("z^2 + a*z^4", "a >= -1e-50")),
        # roots, and sums that only intervals settle
        (STRICT, ("z*log(z + sqrt(1 + z^2)) - sqrt(1 + z^2)",)),
        (STRICT, ("(z-y)*atan(z-y)",)),
        (STRICT, ("z^2 + z*sigmoid(z)",)),
    ],
    ids=str,
)
def test_known_verdicts(expected, case):
    assert verdict(*case) == expected


def test_formulas_written_after_tuning_are_decided_rightly():
    lines = Path(__file__).with_name("unseen.txt").read_text().splitlines()
    cases = [line.split(" | ") for line in lines if not line.startswith("#")]
    assert len(cases) == 30
    assert [name for name, expected, *case in cases if verdict(*case)[0] != expected] == []


@pytest.mark.parametrize("text", ["-log(z)", "(z^2 - 1)/(z - 1)", "z^1.5"])
def test_a_formula_with_no_value_somewhere_is_not_called_convex(text):
    found = decide(read(text))
    assert (found.verdict, found.strict, found.obstacle.topic) == ("unknown", None, "smooth")


def test_focal_loss_has_an_exact_witness_and_a_convex_region():
    found = decide(read("focal"))
    assert {s.name: x for s, x in found.witness.values.items()} == {"y": 1, "gamma": 2}
    (region,) = (r for r in found.regions if r.values[Y] == 1)
    assert region.domain.describe("z") == "z > -27903/10000"
    assert [w.points for w in region.beyond] == [(Fraction("-2.7904"),)]


def test_a_chord_is_broken_where_the_second_derivative_is_never_negative():
    witness = decide(read("where(abs(z) < 1, z^2, 1)")).witness
    assert witness.points == (0, 1, 2)
    assert float(witness.enclosure[0]) < -0.5 < float(witness.enclosure[1])


@pytest.mark.parametrize(
    "text, evidence",
    [("probit", "proof"), ("huber", "flat"), ("focal", "witness"), ("-log(z)", "obstacle")],
)
def test_evidence_is_data(text, evidence):
    found = decide(read(text))
    assert json.loads(json.dumps(found.to_json()))["verdict"] == found.verdict
    assert evidence in found.to_json()


@pytest.mark.parametrize(
    "smooth, case",
    [
        (True, ("max(0, 1 - y*z)^2", MARGIN)),
        (True, ("abs(z-y)^p", "p > 1")),
        (True, ("where(z > 0, z, exp(z) - 1)",)),
        (False, ("abs(z-y)^p", "p >= 1")),
        (False, ("max(0, 1 - y*z)", MARGIN)),
        (False, ("where(z < 0, z, z + 1)",)),
        (False, ("where(z == 0, 1, z)",)),
        (False, ("1/z",)),
        (False, ("sqrt(z)", "z >= 0")),
    ],
    ids=str,
)
def test_smoothness(smooth, case):
    assert is_smooth(read(case[0], assume=case[1:])) is smooth


@pytest.mark.parametrize(
    "text, wrong",
    [
        ("sigmoid(" * 28 + "z" + ")" * 28, "convex"),
        ("exp(" * 12 + "z" + ")" * 12, "not convex"),
        ("*".join(f"(exp(z) + {n})" for n in range(1, 60)), "not convex"),
        ("abs(exp(sqrt(abs(z))))", "convex"),
        ("abs((z+1)^(a^2)) + 3*z^2", "convex"),
    ],
    ids=["deep", "tower", "long product", "complex parts", "huge power"],
)
def test_work_is_bounded(text, wrong):
    assert verdict(text)[0] != wrong


numbers = st.sampled_from(["1", "2", "(1/3)", "7", "0.001", "1000"])
places = st.sampled_from(["0", "1", "(-2.5)", "0.371", "12345", "(-1e9)"])
lines = st.builds("({}{}*z + {})".format, st.sampled_from("+-"), numbers, st.sampled_from("01y"))
GENTLE = ["softplus{}", "log(cosh{})", "sqrt(1 + {}^2)"]  # smooth, with linear growth
STEEP = ["{}^2", "{}^4", "exp{}", "-log(Phi{})", "abs{}^1.5"]


def applied(templates):
    return st.builds(str.format, st.sampled_from(templates), lines)


strictly_convex = applied(GENTLE + STEEP)
convex = st.recursive(
    strictly_convex | applied(["abs{}", "max(0, {})", "max(0, {})^2", "{}"]),
    lambda inner: (
        st.builds("({} + {})".format, inner, inner)
        | st.builds("{}*({})".format, numbers, inner)
        | st.builds("max({}, {})".format, inner, inner)
        | st.builds("softplus({})".format, inner)
    ),
    max_leaves=3,
)
not_convex = st.one_of(
    st.builds("{} - 1e-{}*z^2".format, applied(GENTLE), st.integers(0, 60)),
    st.builds("{} - 1e-{}*abs(z - {})".format, applied(GENTLE), st.integers(0, 20), places),
    st.builds("{} + where(z < {}, 0, 1e-{})".format, applied(GENTLE), places, st.integers(0, 20)),
    st.builds("z^2 + 1.01e-{0}*exp(-1e{0}*(z - {1})^2)".format, st.integers(0, 20), places),
    st.builds("-({})".format, strictly_convex),
)
quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


@quick
@given(convex)
def test_what_is_built_convex_is_proved_convex(text):
    assert verdict(f"{text} + z/11")[0] == "convex"


@quick
@given(strictly_convex, lines, lines)
def test_strictness_is_never_wrong(curve, a, b):
    assert verdict(f"{curve} + abs{a}")[1] is not False
    assert verdict(f"abs{a} + max(0, {b})")[1] is not True


@quick
@given(not_convex)
def test_what_is_built_not_convex_is_refuted(text):
    assert verdict(text)[0] == "not convex"
