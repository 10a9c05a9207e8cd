"""No verdict on a random formula contradicts plain numerical work."""

import random
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula.classes import written_out
from lossproof.formula.reading import read
from lossproof.prove.convexity import decide

SCORE_LINES = ["a", "b", "(a-y)", "(a-b)", "(b*y-a)", "(2*a+b-1)", "(c-b)"]
CLASS_LINES = ["z", "(z-y)", "(z-z_y)", "(1-y)*z", "(z-sum(z)/K)", "(2*z+y)"]
OUTER = [
    *("exp({})", "({})^2", "abs({})", "softplus({})", "max(0, {})", "-log(Phi({}))", "3*({})"),
    *("sqrt(1+({})^2)", "log(1+({})^2)", "-log(sigmoid({}))", "sigmoid({})", "y*({})", "-({})"),
]
PAIRS = [
    *("{}+{}", "{}+{}", "{}-({})/8", "max({}, {})", "min({}, {})", "({})*({})"),
    *("log(exp({})+exp({}))", "sqrt(({})^2+({})^2)", "where(y > 0, {}, {})"),
]
OF_SHARES = [
    "-log({})",
    "1/({})",
    "({})^2",
    "log({})^2",
    "-sqrt({})",
    "-log(1-{})",
    "-log({0})-{0}",
]


def grown(draw, leaf, depth):
    if not depth:
        return leaf()
    template = draw.choice(draw.choice([OUTER, PAIRS]))
    return template.format(*(grown(draw, leaf, draw.randrange(depth)) for _ in range(2)))


def of_scores(seed):
    draw = random.Random(seed)
    text = " + ".join(grown(draw, lambda: draw.choice(SCORE_LINES), 2) for _ in range(2))
    text += draw.choice(["", " + a^2/b", " - log(b)", " + a*b/4"])
    assume = ["b > 0"] * ("/b" in text or "log(b)" in text)
    names = {s.name for s in sp.sympify(text.replace("^", "**"), evaluate=False).free_symbols}
    return read(text, assume=assume, scores=sorted(names - {"y"}))


def over_classes(seed):
    draw = random.Random(seed)

    def entry():
        share = draw.choice(OF_SHARES).format(f"softmax({draw.choice(CLASS_LINES)})")
        return draw.choice([share, grown(draw, lambda: draw.choice(CLASS_LINES), 1)])

    def row():
        return draw.choice(["sum({})", "sum(y*({}))", "logsumexp({})"]).format(entry())

    text = draw.choice(["{}", "{}+{}", "max({}, {})", "exp({})", "({})^2"]).format(row(), row())
    return read(text, assume=draw.choice([None, None, "y in [0, 1]"]))


def as_function(formula):
    symbols = list(formula.domains)
    loss = sp.lambdify(symbols, formula.expr, "mpmath")
    return lambda point: loss(*(mpmath.mpf(1) * point[s] for s in symbols))


def hessian(loss, point, scores):
    """By finite differences."""

    def moved(*steps):
        return loss(point | {s: point[s] + sum(h for t, h in steps if t == s) for s in scores})

    def entry(a, b):
        signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
        return sum(i * j * moved((a, i * h), (b, j * h)) for i, j in signs) / (4 * h * h)

    h = mpmath.mpf(10) ** -12
    return np.array([[entry(a, b) for a in scores] for b in scores], dtype=float)


def assert_convex(formula):
    draw, loss = random.Random(0), as_function(formula)

    def point():
        ends = {s: (max(d.low, -2), min(d.high, 2)) for s, d in formula.domains.items()}
        return {s: mpmath.mpf(draw.uniform(*map(float, pair))) for s, pair in ends.items()}

    for _ in range(5):
        entries = hessian(loss, point(), formula.scores)
        size = np.abs(entries).max()
        assert not size < 1e300 or np.linalg.eigvalsh(entries)[0] > -1e-9 * (1 + size)
    for _ in range(20):  # chords see kinks, which lie between the points above
        start, other = point(), point()
        end = start | {s: other[s] for s in formula.scores}
        middle = {s: (start[s] + end[s]) / 2 for s in start}
        chord = (loss(start) + loss(end)) / 2
        assert loss(middle) <= chord + 1e-40 * (1 + abs(chord))


def assert_bent(formula, witness):
    loss, steps = as_function(formula), witness.points
    if len(steps) == 1:
        steps = [steps[0] + Fraction(n, 10**30) for n in (-1, 0, 1)]
    left, middle, right = (loss(witness.at(step, formula.scores[0])) for step in steps)
    assert middle > left + (right - left) * (steps[1] - steps[0]) / (steps[2] - steps[0])


def judged(build, seed):
    try:
        formula = build(seed)
    except FormulaError:  # a score has cancelled
        return None
    found = decide(formula)
    if found.witness:
        count = {s.name: x for s, x in found.witness.values.items()}.get("K")
        with mpmath.workdps(400):
            assert_bent(written_out(formula, int(count)) if count else formula, found.witness)
    elif found.proof:
        with mpmath.workdps(60):
            assert_convex(written_out(formula, 3) if formula.over_classes else formula)
    return found.verdict


@pytest.mark.parametrize("build", [of_scores, over_classes])
def test_no_verdict_is_contradicted(build):
    verdicts = [found for seed in range(30) if (found := judged(build, seed))]
    assert min(map(verdicts.count, ("convex", "not convex"))) >= 5
    assert verdicts.count("unknown") <= len(verdicts) / 10
