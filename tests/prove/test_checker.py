import dataclasses
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import pytest

from lossproof.algebra.box import ANY, NONNEGATIVE, POSITIVE, ZERO
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.parse import symbol
from lossproof.formula.reading import read
from lossproof.prove.checker import Rejected
from lossproof.prove.convexity import Verdict, decide
from lossproof.prove.evidence import Join, Minor, Piece, Proof, Reason, Rule, Sign

Z, Y = symbol("z"), symbol("y")
PROVED = [
    ("probit",),
    ("huber",),
    ("pseudo_huber",),
    ("exp(z) - z^3/6",),
    ("z^8 - z^5 + z^2",),
    ("(z-y)^4",),
    ("z*log(z) - log(z - z^2)", "0 < z < 1"),
    ("z^2*(sqrt(1 + a^2) - a)",),
    ("z^2/(a^2 - a + 1)",),
    ("abs(z-y) + abs(z-a) + 1",),
    ("z^2 - log(log(1 + z))*log(2 + a^2 - a)", "z > 0"),
    ("a*(abs(z-y) + abs(z-b)) + max(exp(z), z^2) + exp(max(z, z^2 - b))", "a > 0"),
    ("where(y > a, z^2, -log(Phi(z+1) - Phi(z)))",),
    ("where(z == 1, 5, z^2)", "z in [0, 1]"),
    ("z^2 + (n-y)*log((n-y)*(1 + exp(z)))", "y <= n"),
    ("z^2*(exp(b) - exp(a))", "a < b"),
    ("lgamma(z) - z*log(z)", "z > 0"),
    ("(k*y-z)^2/2 - log(k)", "k > 0"),
    ("abs(z-k) + sqrt(z^2 + k^2) - log(exp(z)/(1 + exp(k)))",),
    ("-log(1 + min(z, k))", "z > 0", "k > 0"),
    ("lgamma(z) + lgamma(k) - lgamma(z+k) + abs(z-k)", "z > 0", "k > 0"),
    ("-sum(softmax(y)*log(softmax(z)))",),
    ("1/sum(y*softmax(z))^2 + sum(max(0, z - z_y))",),
]


def decided(text, *assume):
    return decide(read(text, assume=assume, scores=["z", "k"] if "k" in text else None))


def damages(node):
    """Changes to one step, each of which leaves its claim without support."""
    if isinstance(node, Sign):
        if node.signs not in (ANY, ZERO):
            yield replace(node, signs=frozenset(-s for s in node.signs))
        if node.signs == NONNEGATIVE:
            yield replace(node, signs=POSITIVE)
        yield replace(node, expr=node.expr + 1)
        if node.rule is not Rule.RANGE:
            yield Sign(node.expr, node.signs, Rule.RANGE, guards=node.guards)
        if node.guards:
            yield replace(node, guards=())
        if node.domains:
            yield replace(node, domains=node.domains[1:], premises=node.premises[1:])
        if node.bound is not None:
            yield replace(node, bound=node.bound + 1)
        if node.side:
            yield replace(node, side=-node.side)
        if node.meaning is not None:
            yield replace(node, meaning=2 * node.meaning + 1)
    if isinstance(node, Piece):
        yield replace(node, curvature=None, minors=node.minors[:-1])
        yield replace(node, expr=node.expr + 1)
        yield from [replace(node, tests=node.tests[1:])] if node.tests else ()
        yield from [replace(node, guards=node.guards[1:])] if node.guards else ()
    if isinstance(node, Join):
        yield replace(node, gaps=node.gaps[1:])
        yield replace(node, point=node.point + 1)
        yield from [replace(node, bend=None)] if node.bend else ()
    if isinstance(node, Proof):
        yield replace(node, expr=-node.expr)
        yield from [] if node.strict else [replace(node, strict=True)]
        if node.sign:
            yield replace(node, sign=None)
        if node.meaning is not None:
            yield replace(node, meaning=node.meaning + Z**2)
        if node.reason in (Reason.HESSIAN, Reason.THROUGH, Reason.TOTAL):
            yield Proof(node.expr, Reason.AFFINE)
        if node.parts:
            yield replace(node, parts=node.parts[1:], domains=node.domains[1:])
            yield replace(node, parts=(None, *node.parts[1:]))
        if node.joins:
            yield replace(node, joins=node.joins[1:])
        if node.pieces:
            yield replace(node, pieces=node.pieces[1:], joins=node.joins[1:])


def tampered(node):
    """The evidence with one step damaged, in every way."""
    if isinstance(node, tuple):
        for i, item in enumerate(node):
            yield from ((*node[:i], changed, *node[i + 1 :]) for changed in tampered(item))
    elif isinstance(node, Sign | Minor | Piece | Join | Proof):
        yield from damages(node)
        for field in dataclasses.fields(node):
            changes = tampered(getattr(node, field.name))
            yield from (replace(node, **{field.name: changed}) for changed in changes)


def steps(node):
    if isinstance(node, Sign | Proof):
        yield node.rule if isinstance(node, Sign) else node.reason
    if isinstance(node, Sign | Minor | Piece | Join | Proof):
        node = tuple(vars(node).values())
    if isinstance(node, tuple):
        yield from (step for item in node for step in steps(item))


@pytest.mark.parametrize("case", PROVED, ids=str)
def test_damage_to_any_step_of_a_proof_is_rejected(case):
    found = decided(*case)
    forgeries = list(tampered(found.proof))
    assert len(forgeries) > 5
    for proof in forgeries:
        with pytest.raises(Rejected):
            replace(found, proof=proof).check()


def test_the_damaged_proofs_use_every_rule():
    used = {(type(step), step) for case in PROVED for step in steps(decided(*case).proof)}
    assert used == {(kind, step) for kind in (Rule, Reason) for step in kind}


@pytest.mark.parametrize(
    "case, symbol, domain",
    [
        (("z^3", "z > 0"), Z, REALS),
        (("1/z^2", "z > 0"), Z, REALS),
        (("gamma",), Y, REALS),
        (("probit",), Y, Domain.of(map(Fraction, (0, 1, 2)))),
        (("where(z == 1, -1, z^2)", "0 < z < 1"), Z, Domain(Fraction(0), Fraction(1), False, True)),
    ],
    ids=str,
)
def test_a_proof_does_not_pass_for_a_wider_domain(case, symbol, domain):
    found = decided(*case)
    found.check()
    with pytest.raises(Rejected):
        replace(found, box=found.box.where(symbol, domain)).check()


@pytest.mark.parametrize("text", ["focal", "where(abs(z) < 1, z^2, 1) + y^2"])
def test_a_damaged_witness_is_rejected(text):
    found = decided(text, "y in {0, 1}")
    witness = found.witness
    for change in (
        {"points": tuple(z + 5 for z in witness.points)},
        {"points": witness.points * 2},
        {"values": witness.values | {Y: Fraction(2)}},
        {"values": {}},
        {"enclosure": ("-9", "-8")},
        {"enclosure": ("-9", "9")},
    ):
        with pytest.raises(Rejected):
            replace(found, witness=replace(witness, **change)).check()


def test_a_witness_must_lie_where_the_formula_has_a_value():
    found = decided("log(z)")  # the formula for its second derivative is even
    mirrored = replace(found.witness, points=(-found.witness.points[0],))
    with pytest.raises(Rejected):
        replace(found, witness=mirrored).check()


def test_a_claim_needs_its_own_evidence():
    huber, focal, squared = map(decided, ("huber", "focal", "squared"))
    for forged in (
        replace(huber, verdict=Verdict.NOT_CONVEX),
        replace(huber, strict=True),
        replace(huber, flat=replace(huber.flat, points=(Fraction(1, 2),))),
        replace(squared, strict=False),
        replace(focal, verdict=Verdict.CONVEX),
        replace(focal, verdict=Verdict.CONVEX, proof=squared.proof),
    ):
        with pytest.raises(Rejected):
            forged.check()


def test_the_checker_imports_no_search_code():
    code = "import sys, lossproof.prove.checker; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "lossproof.prove.checker.rules_of_convexity" in loaded
    assert "lossproof.prove.search" not in loaded
