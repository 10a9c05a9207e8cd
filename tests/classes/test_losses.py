"""Kernels for losses over classes, against the sums written out in mpmath."""

import functools
import pickle
import tracemalloc

import mpmath
import numpy as np
import pytest
import sympy as sp

import lossproof as lp
from lossproof.errors import AccuracyError
from lossproof.formula.classes import written_out
from lossproof.formula.functions import elementary
from lossproof.formula.reading import read
from lossproof.loading import kernels_for

pytestmark = pytest.mark.filterwarnings("error")
P, ROWS = {"p": "softmax(z)"}, "y in [0, 1]"
LOSSES = {  # what `derive` takes, and values of the parameters
    "label_smoothing": (("label_smoothing",), {"epsilon": 0.1}),
    "focal": (("multiclass_focal",), {"gamma": 1.5}),
    "brier": (("brier",), {}),
    "distillation": (("distillation",), {"T": 3.0}),
    "kl": (("sum(y*log(y/p))", P, ROWS), {}),
    "mean": (("1 - sum(y*p)", P, ROWS), {}),
    "z_loss": (("logsumexp(z) - z_y + a*logsumexp(z)^2",), {"a": 0.01}),
    "margin": (("-log(softmax(2*(z - m*y))_y)",), {"m": 0.3}),
    "hinge": ((r"\sum_{k \ne y} \max(0, 1 + z_k - z_y)^2",), {}),
    "squeezing": (("logsumexp(z) - z_y + sum(z^2)/10",), {}),
    "dice": (("1 - 2*sum(p*y)/(sum(p^2) + sum(y^2))", P), {}),
}


@functools.cache
def kernels(name):
    return kernels_for(*LOSSES[name][0])


def labels(k, count, rng):
    return 1 if k.TAKES_CLASS_NUMBERS else rng.dirichlet(np.ones(count))


def truth(written, parameters, z, y):
    formula = written_out(read(*written), len(z), label=1)
    given = dict(zip(formula.labels, np.ravel(y), strict=False))
    given |= {s: parameters[s.name] for s in formula.parameters}
    expr = elementary(formula.expr).xreplace({s: sp.Rational(x) for s, x in given.items()})
    f, unit = sp.lambdify(formula.scores, expr, "mpmath"), np.eye(len(z), dtype=int)
    with mpmath.workdps(80):
        at = functools.partial(mpmath.diff, f, list(map(mpmath.mpf, z)))
        found = at([0] * len(z)), [at(a) for a in unit], [[at(a + b) for b in unit] for a in unit]
    return [np.array(x, dtype=float) for x in found]


@pytest.mark.parametrize("name", LOSSES)
def test_each_entry_keeps_its_digits(name):
    k, rng = kernels(name), np.random.default_rng(0)
    for z in ([0.3, -1.2], [1.5, 0.25, -2.0, 0.8], [0.0, 40.0, -3.0, 2.0]):
        y = labels(k, len(z), rng)
        computed = k.all(z, y, **LOSSES[name][1])
        for found, true in zip(computed, truth(*LOSSES[name], z, y), strict=True):
            np.testing.assert_allclose(found, true, rtol=2e-13, atol=1e-100)


@pytest.mark.parametrize("name", LOSSES)
def test_every_form_of_the_hessian_is_the_same(name):
    k, given, rng = kernels(name), LOSSES[name][1], np.random.default_rng(0)
    z, v = 2 * rng.standard_normal((2, 7, 5))
    y = labels(k, 5, rng)
    hessian, (diagonal, left, right) = k.hessian(z, y, **given), k.curvature(z, y, **given)
    assert (hessian == hessian.swapaxes(1, 2)).all()
    assembled = np.einsum("rnj,rnk->njk", left, right)
    np.einsum("njj->nj", assembled)[...] = diagonal
    np.testing.assert_allclose(assembled, hessian, atol=1e-14)
    times = np.einsum("njk,nk->nj", hessian, v)
    np.testing.assert_allclose(k.hessian_times(z, y, v, **given), times, atol=1e-13)


@pytest.mark.parametrize("name", ["focal", "brier", "kl", "mean", "z_loss", "margin", "hinge"])
def test_minus_infinity_rules_a_class_out_and_nan_stays_in_its_row(name):
    k, given = kernels(name), LOSSES[name][1]
    short, long = (0, 0) if k.TAKES_CLASS_NUMBERS else ([0.25, 0.75], [0.25, 0.0, 0.75])
    z = [[1, -np.inf, 2.5], [1, np.nan, 2], [1, np.inf, 2]]
    (value, gradient, hessian), without = k.all(z, long, **given), k.all([1, 2.5], short, **given)
    rest = value[0], gradient[0, ::2], hessian[0, ::2, ::2]
    for found, true in zip(rest, without, strict=True):
        np.testing.assert_allclose(found, true, rtol=1e-13)
    assert gradient[0, 1] == 0 and not hessian[0, 1].any()
    assert all(np.isnan(x[1:]).all() for x in (value, gradient, hessian))


def test_a_ruled_out_class_that_has_weight_costs_infinitely_much():
    value, gradient = kernels("label_smoothing").value_gradient([0, 0, -np.inf], 0, epsilon=0.3)
    assert value == np.inf
    np.testing.assert_allclose(gradient, [-0.3, 0.4, -0.1])


def test_the_focal_loss_of_a_nearly_certain_class():
    value, gradient = kernels("focal").value_gradient([0, 40, -3], 1, gamma=2)
    true = [2.535046113242665e-52, -2.661258627398366e-52, 1.262125141557003e-53]
    np.testing.assert_allclose([value, *gradient], [8.870862091327886e-53, *true], rtol=2e-14)


def test_a_softmax_whose_argument_holds_a_sum():
    text, z = "-log(softmax(z/sqrt(1 + sum(z^2)))_y)", [1.5, 0.25, -2.0, 0.8]
    for found, true in zip(kernels_for(text).all(z, 1), truth([text], {}, z, 1), strict=True):
        np.testing.assert_allclose(found, true, rtol=1e-13)


def test_a_student_close_to_its_teacher():
    z, y = [0.5, -1.0, 2.0], [0.5 + 1e-6, -1.0, 2.0]
    true = truth(*LOSSES["distillation"], z, y)[0]
    assert kernels("distillation").value(z, y, T=3.0) == pytest.approx(true, rel=1e-8, abs=0)
    assert kernels("distillation").value(z, z, T=3.0) == 0


@pytest.mark.parametrize("name", ["focal", "brier"])
def test_memory_is_linear_in_the_number_of_classes(name):
    k, z = kernels(name), np.random.default_rng(0).standard_normal((4, 50_000))
    k.gradient_diagonal(z[:, :5], 3, **LOSSES[name][1])
    tracemalloc.start()
    gradient, _ = k.gradient_diagonal(z, 3, **LOSSES[name][1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * z.nbytes
    assert abs(gradient.sum(axis=1)).max() < 1e-14


def test_the_report_says_where_a_wider_allowance_was_needed():
    report = lp.derive(*LOSSES["dice"][0]).verify()
    assert report.ok and report["value"].allowance == 0 and report["gradient"].allowance == 2
    assert "size of the row's derivatives" in str(report)


def test_kernels_pickle_as_their_formula():
    k = pickle.loads(pickle.dumps(kernels("mean")))
    assert k.value([0.0, 0.0], [1.0, 0.0]) == 0.5


@pytest.mark.parametrize(
    ("name", "y", "given", "message"),
    [
        ("kl", [1], {}, "a number for each class"),
        ("kl", [[0.5, 1.5]], {}, "outside the domain"),
        ("focal", [1], {"gamma": -1}, "outside the domain"),
        ("focal", [1], {"gamma": [1, 2]}, "one number"),
        ("focal", [1], {}, "The parameters are"),
    ],
)
def test_bad_input_is_named(name, y, given, message):
    with pytest.raises(ValueError, match=message):
        kernels(name).value([[0.0, 1.0]], y, **given)


def test_a_formula_that_is_undefined_is_refused():
    with pytest.raises(AccuracyError, match="undefined"):
        lp.derive("-sum(p*log(y))", P).compile()
