"""The proof that our exp, expm1, log and log1p are within ε of the truth, for every argument.

Each splits its argument into a whole number k and a small v, and is then a short graph of those.
That very graph is bounded here, on boxes that cover all k and v: its distance from the function
by Taylor's theorem in ball arithmetic, and its rounding by following each step's error to the end.

The steps before and after it are exact, with p the format's digits and u = 2^-p:

- exp, expm1: k is the whole number nearest to x / log 2. If it is not 0, x and the rounded log 2
  are multiples of u/2, so x - k log 2, which is below 1/2, has at most p digits. Scaling by 2^k is
  exact, but for one rounding below the smallest normal number.
- log: m = x / 2^k is in [3/4, 3/2), so m - 1 is exact by Sterbenz's lemma.
- log1p: x / 2^k and 1 / 2^k - 1 are multiples of u/2 for k != 0, so their sum, which is below 1/2,
  is exact. There are two exceptions. For k > p the second is off by at most u, which is allowed for
  below. And the float just under 1/2 gets k = 1; it is among the points of test_functions.py.
- Where k = 0 and |v| < u/4, expm1, log and log1p add less than v² to v, and so give v.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from flint import arb, arb_series, ctx

from lossproof.formats import FLOAT32, FLOAT64
from lossproof.machine import polynomials
from lossproof.machine.functions import Functions
from lossproof.machine.spans import Spans
from lossproof.program.nodes import Node, variable, walk
from lossproof.program.tracing import Traced

K, V, SCALE = (Traced(variable(name, True)) for name in ("k", "v", "scale"))
ORDER = 15  # of the Taylor series
HALF_LN2 = 0.3466  # and a little, since k is rounded from a rounded product
NARROWEST = 1e-9  # of a box, for its size
MEANINGS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "neg": lambda a: -a,
    "fma": lambda a, b, c: a * b + c,
}


@dataclass(frozen=True)
class Claim:
    """`graph` is within ε of `truth(v, k)`. Its input "v" is v - k `drift`."""

    graph: Node
    truth: Callable
    v: tuple[float, float]
    k: tuple[int, int] = (0, 0)
    drift: arb | int = 0
    scale: float = 1.0


def scaled_expm1(scale, shift, v, k):
    return scale * (v + shift).exp() - 1


def claims(name, format):
    functions = Functions(Spans({}, format))
    room, far, tiny = functions._room, -format.least_exponent + 2, format.unit / 4
    drift = arb(format.nearest(math.log(2))) - arb.const_log2()
    reduced, ends = (-HALF_LN2, HALF_LN2), (-0.25 - format.epsilon, format.beside(0.5, -1))
    if name == "exp":
        graph = functions._exp_from_parts(K, V).node
        yield Claim(graph, lambda v, k: v.exp(), reduced, (-far, far), drift)
    if name == "expm1":
        graph, below_1 = functions._expm1_from_parts(K, V, SCALE).node, arb(0).union(1)
        yield Claim(graph, lambda v, k: v.exp() - 1, (-HALF_LN2, -tiny))
        yield Claim(graph, lambda v, k: v.exp() - 1, (tiny, HALF_LN2))
        for i in filter(None, range(-room, room + 1)):
            truth = functools.partial(scaled_expm1, 2.0**i, i * drift)
            yield Claim(graph, truth, reduced, (i, i), scale=2.0**i)
        large, small = 2.0**room, 2.0**-room
        yield Claim(
            graph, lambda v, k: large * v.exp() - below_1, reduced, (room, far), drift, large
        )
        yield Claim(
            graph, lambda v, k: small * below_1 * v.exp() - 1, reduced, (-far, -room), drift, small
        )
    if name == "log":
        graph, off = functions.log_from_parts(K, V).node, arb(0, 2 * format.unit)

        def log(v, k):
            return k * arb.const_log2() + (1 + v).log()

        yield from (Claim(graph, log, v) for v in ((ends[0], -tiny), (tiny, ends[1])))
        yield from (Claim(graph, log, ends, k) for k in ((-far, -1), (1, format.digits)))
        yield Claim(graph, lambda v, k: log(v, k) + off, ends, (format.digits, far))
    if name == "log1p of a fraction":
        functions = Functions(Spans({V.node: (0, 1)}, format))
        yield Claim(functions.log1p(V).node, lambda v, k: (1 + v).log(), (tiny, 1.0001))


def distance(claim, v, k, format):
    """How far the graph is from the truth without rounding, all over the balls v and k."""

    def terms(v, k, count):
        v, k = arb_series(v, prec=count), arb_series(k, prec=count)
        values = {K.node: k, V.node: v - k * claim.drift, SCALE.node: arb(claim.scale)}
        for x in walk([claim.graph], stop=values.__contains__):
            args = (values[arg] for arg in x.args)
            values[x] = MEANINGS[x.op](*args) if x.args else arb(format.nearest(x.data))
        return [*(values[claim.graph] - claim.truth(v, k)).coeffs(), *[arb(0)] * count][:count]

    taylor = terms([v.mid(), 1], [k.mid()], ORDER) + terms([v, 1], [k.mid()], ORDER + 1)[-1:]
    in_k = 0 if k.is_exact() else abs(terms([v], [k, 1], 2)[1]) * k.rad()
    return sum(abs(term) * v.rad() ** i for i, term in enumerate(taylor)) + in_k


@dataclass(frozen=True, eq=False)
class Step:
    """A float is a multiple of `grid`, and is `ideal` plus each rounding's share of `errors`."""

    ideal: arb
    errors: dict[Node, arb]
    grid: float
    is_float: bool = True  # and so needs no rounding

    @property
    def error(self):
        return sum(map(abs, self.errors.values()), arb(0))

    @property
    def hull(self):
        return self.ideal + arb(0, self.error.upper())


ZERO = Step(arb(0), {}, math.inf)


def weighted(*pairs):
    errors = {}
    for step, weight in pairs:
        for source, share in step.errors.items():
            errors[source] = errors.get(source, 0) + share * weight
    return errors


def unrounded(op, a, b=None, c=None):
    match op:
        case "neg":
            return Step(-a.ideal, weighted((a, -1)), a.grid)
        case "add" if ZERO in (a, b):
            return b if a is ZERO else a
        case "add":
            return Step(a.ideal + b.ideal, weighted((a, 1), (b, 1)), min(a.grid, b.grid), False)
        case "sub":
            return unrounded("add", a, unrounded("neg", b))
        case "mul" if ZERO in (a, b):
            return ZERO
        case "mul":
            errors, is_one = weighted((a, b.hull), (b, a.ideal)), a.hull == 1
            return Step(a.ideal * b.ideal, errors, a.grid * b.grid, is_one)
        case "div":
            ratio = a.ideal / b.ideal
            return Step(ratio, weighted((a, 1 / b.hull), (b, -ratio / b.hull)), 0.0, False)
        case "fma":
            return unrounded("add", unrounded("mul", a, b), c)


def least_gap(ball, format):
    """Between the floats that its points round to. Rounding keeps their order."""
    return format.ulp(format.nearest(float(ball.abs_lower())))


def constant(x):
    above, below = x.as_integer_ratio()
    return Step(arb(x), {}, (above & -above) / below) if x else ZERO


def rounding(claim, v, k, format):
    """How far the computed graph is from the graph without rounding."""
    given = v - k * claim.drift
    steps = {
        K.node: constant(float(k)) if k.is_exact() else Step(k, {}, 1.0),
        V.node: Step(given, {}, least_gap(given, format)),
        SCALE.node: constant(claim.scale),
    }
    for x in walk([claim.graph], stop=steps.__contains__):
        if not x.args:
            steps[x] = constant(format.nearest(x.data))
            continue
        step = unrounded(x.op, *(steps[arg] for arg in x.args))
        size = math.nextafter(float((hull := step.hull).abs_upper()), math.inf)
        is_exact = step.is_float or size <= step.grid / format.unit
        most = abs(hull - format.nearest(float(hull))) if hull.is_exact() else format.ulp(size) / 2
        own = {} if is_exact else {x: arb(most)}
        grid = max(step.grid, least_gap(hull, format))
        steps[x] = ZERO if hull == 0 else Step(step.ideal, step.errors | own, grid)
    return steps[claim.graph].error


def roundest(low, high):
    """A point of few digits between them, so that no box lies across a power of 2 for long."""
    step = 2.0 ** math.floor(math.log2((high - low) / 2))
    return round((low + high) / 2 / step) * step


def unproved_box(claim, format, bound):
    """None if the relative error is below `bound` on every box. A box inherits its distance."""
    boxes = [(claim.v, claim.k, arb.pos_inf())]
    while boxes:
        (low, high), (first, last), apart = boxes.pop()
        v, k = arb(low).union(high), arb(first).union(last) if first < last else arb(first)
        allowed, rounded = claim.truth(v, k).abs_lower() * bound, rounding(claim, v, k, format)
        if rounded < allowed and not apart < allowed - rounded:
            apart = distance(claim, v, k, format)
        if rounded + apart < allowed:
            continue
        is_loose = not (claim.drift or rounded < 0.75 * allowed)
        if is_loose and last - first > abs(first + last) * (high - low):
            middle = (first + last) // 2
            boxes += [((low, high), ks, apart) for ks in ((first, middle), (middle + 1, last))]
        elif high - low > NARROWEST * abs(low):
            middle = roundest(low, high)
            boxes += [(vs, (first, last), apart) for vs in ((low, middle), (middle, high))]
        else:
            return low, first, rounded / allowed, apart / allowed
    return None


@pytest.mark.parametrize("format", [FLOAT64, FLOAT32], ids=lambda format: format.name)
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p of a fraction"])
def test_the_error_is_below_epsilon_everywhere(name, format):
    with ctx.workprec(200):
        for claim in claims(name, format):
            assert unproved_box(claim, format, format.epsilon) is None


def test_the_proof_fails_for_too_small_a_bound_and_for_a_wrong_coefficient(monkeypatch):
    constants = polynomials.CONSTANTS[FLOAT64]
    spoiled = (*constants.exp[:-1], constants.exp[-1] + 2e-15)
    with ctx.workprec(200):
        assert unproved_box(next(claims("exp", FLOAT64)), FLOAT64, FLOAT64.unit)
        monkeypatch.setitem(polynomials.CONSTANTS, FLOAT64, constants._replace(exp=spoiled))
        assert unproved_box(next(claims("exp", FLOAT64)), FLOAT64, FLOAT64.epsilon)
