"""Convexity in several scores together, and over classes."""

import json
import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pytest

import lossproof as lp
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.parse import symbol
from lossproof.formula.reading import read
from lossproof.formula.vectors import K
from lossproof.prove.checker import Rejected
from lossproof.prove.convexity import decide, is_smooth
from lossproof.prove.evidence import Proof, Reason
from lossproof.render.prose import verdict
from lossproof.render.terminal import terminal

STRICT, WEAK, NOT = ("convex", True), ("convex", False), ("not convex", False)
A, B, Y, Z = map(symbol, "abyz")
NORMAL = "b + (y-a)^2/(2*exp(2*b))"
UNSEEN = [
    line.split(" | ")
    for line in (Path(__file__).parent / "unseen_joint.txt").read_text().splitlines()
    if not line.startswith("#")
]
UNDECIDED = {"truncated normal, canonical"}


def formula(scores, text, *assume):
    if scores != "classes":
        return read(text, assume=assume, scores=scores.split())
    return read(text, {"p": "softmax(z)"} if re.search(r"\bp(\b|_)", text) else None, assume)


def decided(*case):
    found = decide(formula(*case))
    found.check()
    return found


def printed(found):
    return " ".join(terminal("", [verdict.section(found)]).split())


@pytest.mark.parametrize(
    ("expected", "case"),
    [
        (NOT, ("a b", NORMAL)),
        (STRICT, ("a b", "(b*y-a)^2/2 - log(b)", "b > 0")),
        (STRICT, ("a b", "b*y^2 - a*y + a^2/(4*b) - log(b)/2", "b > 0")),
        (WEAK, ("a b", "where(y > 0, (b*y-a)^2/2 - log(b), -log(Phi(-a)))", "b > 0", "y >= 0")),
        (WEAK, ("a k", "y^k*exp(-a) - d*(log(k*y^k) - a)", "k > 0", "y > 0", "d in {0, 1}")),
        (WEAK, ("z a d", "-log(sigmoid(a+d-z) - sigmoid(a-z))", "d > 0")),
        (WEAK, ("z s", "where(abs(y-z) <= s, (y-z)^2/s, 2*abs(y-z) - s)", "s > 0")),
        (WEAK, ("a b", "a*log(a/b) - a + b", "a >= 0", "b > 0")),
        (WEAK, ("a b", "sqrt((a-y)^2 + b^2)")),
        (WEAK, ("a b", "a^2 + b^2 - 2*r*a*b", "-1 <= r <= 1")),
        (NOT, ("a b", "a^2 + b^2 + (2 + 1e-20)*a*b")),
        (NOT, ("a b", "a^2 + b^2 - abs(a-b)/1000")),
        (NOT, ("a b", "a*b")),
        (WEAK, ("a b", "softplus(b*y-a) + softplus(-log(Phi(b*y-a)))")),
        (WEAK, ("a b c d f g", "-log(exp(a)/(exp(a)+exp(b)+exp(c)+exp(d)+exp(f)+exp(g)))")),
        # the gamma family and the circular functions
        (STRICT, ("a b", "lgamma(a) - a*log(b) + b*y - (a-1)*log(y)", "a > 0", "b > 0", "y > 0")),
        (("convex", None), ("a b", "-log(y^a/B(a, b))", "a > 0", "b > 0", "y > 0")),
        (STRICT, ("z", "lgamma(z) - z*log(z)", "z > 0")),
        (STRICT, ("z", "lgamma(z/2) - lgamma((z+1)/2) + log(z)/2", "z > 0")),
        (STRICT, ("z", "digamma(z+y) - digamma(z)", "z > 0", "y > 0")),
        (WEAK, ("z", "lgamma(z) - lgamma(z+y)", "z > 0", "y >= 0")),
        (NOT, ("z", "lgamma(z+y) - lgamma(z)", "z > 0", "y >= 0")),
        (NOT, ("z", "1 - cos(z-y)")),
        (STRICT, ("z", "-log(cos(z))", "-1.5 < z < 1.5")),
        (NOT, ("a b", "a^2 + b^2 + 1.01*cos(a+b)")),
        # over classes
        (WEAK, ("classes", "-sum(y*log(p))")),
        (WEAK, ("classes", "logsumexp(z) - z_y")),
        (WEAK, ("classes", "-sum(((1-eps)*y + eps/K)*log(p))", "0 <= eps <= 1")),
        (WEAK, ("classes", "sum(softmax(y/T)*log(softmax(y/T)/softmax(z/T)))", "T > 0")),
        (WEAK, ("classes", "sum(y*log(y/p))", "y in [0, 1]")),
        (WEAK, ("classes", "-log(softmax(z/t)_y)", "t > 0")),
        (WEAK, ("classes", "sum((1-y)*max(0, 1 + z - z_y))")),
        (WEAK, ("classes", "-log(p_y) + 1 - p_y")),
        (NOT, ("classes", "-log(p_y) + 1.001*(1 - p_y)")),
        (STRICT, ("classes", "sum((z-y)^2)")),
        (WEAK, ("classes", "sum(y*z^2)")),
        (("convex", None), ("classes", "logsumexp(z^2)^2")),
        (NOT, ("classes", "logsumexp(z)^2")),
        (NOT, ("classes", "-sum(y*(1-p)^gamma*log(p))", "gamma >= 0")),
        (NOT, ("classes", "sum((p-y)^2)")),
        (NOT, ("classes", "(1 - p_y^q)/q", "0 < q <= 1")),
        (NOT, ("classes", "-sum(y*log(p))", "y in [-1, 1]")),
        (NOT, ("classes", "-sum((1-y)*log(1-p))")),  # convex for two classes only
    ],
    ids=str,
)
def test_known_verdicts(expected, case):
    found = decided(*case)
    assert (found.verdict, found.strict) == expected
    assert json.loads(json.dumps(found.to_json()))["verdict"] == expected[0]
    assert expected[0] in printed(found)


@pytest.mark.parametrize("line", [x for x in UNSEEN if x[0] not in UNDECIDED], ids=lambda x: x[0])
def test_formulas_written_after_tuning_are_decided_rightly(line):
    assert decided(*line[2:]).verdict == line[1]


def test_a_loss_may_be_convex_in_each_score_and_not_in_both():
    found = lp.derive(NORMAL, scores=["a", "b"]).convexity
    assert found.verdict == "not convex" and all(found.witness.direction.values())
    assert [each.verdict for each in found.by_score.values()] == ["convex", "convex"]
    assert found.to_json()["by_score"]["a"]["strict"] is True
    assert "With the other scores held fixed, it is strictly convex in a." in printed(found)


def test_a_kink_refutes_one_score_and_not_the_other():
    found = decided("a b", "a^2 + b^2 - abs(a-y)/1000").by_score
    found["a"].check()
    assert (found["a"].verdict, found["b"].verdict) == ("not convex", "convex")


def test_the_joint_proof_serves_each_score():
    found = decided("z s", "where(abs(y-z) <= s, (y-z)^2/s, 2*abs(y-z) - s)", "s > 0")
    for each in found.by_score.values():
        each.check()
        assert each.verdict == "convex"


def test_a_gap_that_cancels_is_never_convex():
    assert decided("a b", "a^2 + b^3/b").verdict == "unknown"


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (("a b", NORMAL), True),
        (("a b", "a^2 + abs(b)"), False),
        (("classes", "-sum(y*(1-p)^2*log(p))"), True),
        (("classes", "sum(max(0, 1 + z - z_y)^2)"), True),
        (("classes", "sum(max(0, 1 + z - z_y))"), False),
        (("classes", "abs(logsumexp(z))"), False),
    ],
    ids=str,
)
def test_smoothness(case, expected):
    assert is_smooth(formula(*case)) == expected


def test_a_damaged_direction_is_rejected():
    found = decided("a b", NORMAL)
    witness = found.witness
    for change in (
        {"direction": None},
        {"direction": {A: Fraction(1)}},
        {"direction": {A: Fraction(1), B: Fraction(0)}},
        {"direction": {A: Fraction(0), B: Fraction(0)}},
        {"direction": witness.direction | {Y: Fraction(1)}},
        {"values": witness.values | {Y: witness.values[A]}},
        {"points": ()},
    ):
        with pytest.raises(Rejected):
            replace(found, witness=replace(witness, **change)).check()


def test_a_line_that_only_touches_the_domain_is_no_witness():
    found = decided("a b", "a*b", "a >= 0", "b >= 0")
    corner = replace(found.witness, values=dict.fromkeys((A, B), Fraction(0)))
    with pytest.raises(Rejected):
        replace(found, witness=corner).check()


def test_a_witness_needs_a_number_of_classes_that_is_allowed():
    found = decided("classes", "-sum((1-y)*log(1-p))")
    assert found.witness.values[K] == 3
    with pytest.raises(Rejected):
        replace(found, box=found.box.where(K, Domain.of([Fraction(2)]))).check()


def test_a_proof_in_one_score_does_not_pass_for_both():
    found = decided("a b", NORMAL)
    for each in found.by_score.values():
        with pytest.raises(Rejected):
            replace(found, verdict=each.verdict, strict=None, proof=each.proof).check()


def test_positive_diagonal_entries_are_not_enough():
    good, bad = (decided("a b", f"a^2 + b^2 + {n}*a*b") for n in (1, 3))
    (piece,) = good.proof.pieces
    for minors in (piece.minors, piece.minors[:1]):
        pieces = (replace(piece, expr=bad.expr, minors=minors),)
        proof = replace(good.proof, expr=bad.expr, pieces=pieces)
        with pytest.raises(Rejected):
            replace(good, expr=bad.expr, proof=proof).check()


@pytest.mark.parametrize(
    ("case", "domain"),
    [(("-log(p_y)",), Domain(Fraction(0), Fraction(1))), (("-sum(y*log(p))", "y >= 0"), REALS)],
)
def test_a_proof_over_classes_does_not_pass_for_other_labels(case, domain):
    found = decided("classes", *case)
    with pytest.raises(Rejected):
        replace(found, box=found.box.where(Y, domain), strict=None).check()


def test_one_class_s_label_is_not_taken_for_all():
    """With every entry of y at 0, or every entry at 1, this would be convex."""
    found = decided("classes", "-sum(y)*sum(1-y)*logsumexp(z)")
    cases = tuple(Domain.of([Fraction(n)]) for n in (0, 1))
    parts = tuple(Proof(found.expr.xreplace({Y: n}), Reason.AFFINE) for n in (0, 1))
    proof = Proof(found.expr, Reason.CASES, parts=parts, symbol=Y, domains=cases)
    assert found.verdict == "not convex"
    with pytest.raises(Rejected, match="calculation"):
        replace(found, verdict=type(found.verdict).CONVEX, strict=None, proof=proof).check()


def test_a_proof_over_classes_is_printed_with_indices():
    text = lp.derive("-sum(y*log(p))", let={"p": "softmax(z)"}).text(sections=["convexity"])
    assert "Σₖ pₖ vₖ² − μ² = Σₖ pₖ(vₖ − μ)²" in text and "logsumexp" not in text


def test_a_chord_in_several_scores_is_printed_with_its_points():
    text = " ".join(printed(decided("a b", "b^2 - abs(a)")).split())
    assert "At (a, b) = (" in text and "above the chord from (" in text
