"""Our own functions, as machine code, against Arb."""

import functools
import math

import numpy as np
import pytest
from flint import arb, ctx

from lossproof.formats import FLOAT32, FLOAT64
from lossproof.machine.entry import UNFIT
from lossproof.machine.kernel import Kernel
from lossproof.program.kernelset import Program
from lossproof.program.nodes import node, variable

X, P = variable("x", True), variable("p", True)
NEGATIVE = node("neg", node("abs", X))
FORMATS = pytest.mark.parametrize("format", [FLOAT64, FLOAT32], ids=lambda format: format.name)
ULPS = {"exp": 1, "expm1": 1, "log": 1, "log1p": 1, "arctan": 1.5, "tanh": 1.5}


@functools.cache
def compiled(graph, format):
    return Kernel(Program({(0,): graph}, {}), [(0,)], ["x"], ["x", "p"], [], format)


def run(graph, format, x, p=0):
    x, p = np.broadcast_arrays(np.asarray(x, format.name), np.asarray(p, format.name))
    found = np.empty(len(x), format.name)
    assert compiled(graph, format).run((x, p, found), 1) != UNFIT
    return found


def points(format, seed=0):
    """Every size, moderate ones, and the floats beside each place where the scale moves."""
    rng, ends = np.random.default_rng(seed), (format.least_exponent, format.max_exponent)
    seams = [0.25, 0.5, 0.625, 0.75, 1, 1.5, 2, 5, format.smallest_normal, format.largest / 2]
    seams += [math.log(2) * k / 2 for k in (*range(1, 9), *(abs(2 * end) for end in ends))]
    beside = np.outer(seams, 1 + format.unit * np.arange(-3, 4)).ravel()
    spread = np.ldexp(rng.uniform(0.5, 1, 300), rng.integers(*ends, 300))
    exponents = rng.uniform(0, -format.least_exponent * math.log(2), 200)
    sizes = np.concatenate([beside, spread, exponents, rng.exponential(1, 700), [format.largest]])
    return np.concatenate([sizes, -sizes]).astype(format.name)


def worst(found, exact, format, *columns):
    """The greatest relative error, in ε. Half of the smallest number is forgiven."""
    errors = [0.0]
    with ctx.workprec(200):
        for y, *args in zip(*(x.tolist() for x in (found, *columns)), strict=True):
            truth = exact(*map(arb, args))
            if not truth.is_finite() or abs(truth) > format.largest:
                assert not abs(y) < format.largest, args
            elif not (gap := abs(truth - y) - arb(format.smallest) / 2) <= 0:
                errors.append(float(gap / abs(truth)) / format.epsilon)
    return np.max(errors)


@FORMATS
@pytest.mark.parametrize("name", ULPS)
def test_a_function_is_accurate_at_every_size(name, format):
    x, exact = points(format), getattr(arb, name.replace("arc", "a"))
    found = run(node(name, X), format, x)
    bounded = x.clip(-1e4, 1e4) if name in ("exp", "expm1", "tanh") else x
    assert worst(found, exact, format, bounded) <= ULPS[name]


@FORMATS
@pytest.mark.parametrize("name", ["exp", "expm1"])
def test_the_short_form_for_negative_arguments_gives_the_same_bits(name, format):
    x = np.append(-abs(points(format)), [-math.inf, math.nan])
    short, whole = (run(node(name, argument), format, x) for argument in (NEGATIVE, X))
    np.testing.assert_array_equal(short, whole)


@FORMATS
def test_log1p_of_a_fraction_is_accurate(format):
    x, fraction = points(format), node("exp", NEGATIVE)
    found = run(node("log1p", fraction), format, x)
    assert worst(found, arb.log1p, format, run(fraction, format, x)) <= 1


@FORMATS
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_an_angle_is_right_to_its_own_last_bit(name, format):
    x = points(format)
    found, is_moderate = run(node(name, X), format, x), abs(x) < 1e3
    assert worst(found[is_moderate], getattr(arb, name), format, x[is_moderate]) <= 1.5
    assert (abs(found - getattr(np, name)(x.astype(float))) <= format.epsilon * (1 + abs(x))).all()
    assert (abs(found) <= 1).all()


@FORMATS
def test_a_power_is_accurate_up_to_overflow(format):
    x = points(format)
    rng, sizes = np.random.default_rng(1), abs(np.log(abs(x[x != 0]))) + 1e-3
    p = rng.uniform(-1.1, 1.1, len(sizes)) * np.minimum(format.max_exponent * 0.7 / sizes, 30)
    x, p = x[x != 0], np.where(x[x != 0] < 0, np.rint(p), p).astype(format.name)
    assert worst(run(node("power", X, P), format, x, p), pow, format, x, p) <= 1.5


@FORMATS
@np.errstate(all="ignore")
def test_limits_are_those_of_numpy(format):
    ends = np.array([0, math.inf, -math.inf, math.nan], format.name)
    for name in (*ULPS, "sin", "cos"):
        np.testing.assert_array_equal(run(node(name, X), format, ends), getattr(np, name)(ends))
    assert run(node("log1p", X), format, [-1]) == -math.inf
    x, p = np.array(np.meshgrid([0, 1, 4, -4, math.inf], [0, 2, -3, 0.5, math.nan]), format.name)
    found = run(node("power", X, P), format, x.ravel(), p.ravel())
    np.testing.assert_array_equal(found, np.power(x, p).ravel())
