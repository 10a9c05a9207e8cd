"""Formulas whose far corners cannot be served, and others that need more than rewriting."""

import dataclasses
import json

import numpy as np
import pytest

import lossproof as lp
from lossproof import progress
from lossproof.formula.reading import read
from lossproof.loading import kernels_for
from lossproof.oracle.points import draw
from lossproof.oracle.reference import Oracle
from lossproof.program.graph import inputs
from lossproof.program.nodes import variable
from lossproof.program.terms import Term
from lossproof.stabilize.direct import direct
from lossproof.stabilize.estimate import Judge
from lossproof.stabilize.mixtures import mixture_offers
from lossproof.stabilize.narrowing import is_usual, narrowed
from lossproof.stabilize.snapping import nudged
from lossproof.stabilize.variables import Variables
from lossproof.verify.measure import Reference

WEIBULL = read("censored_weibull")


@pytest.mark.parametrize(
    ("text", "assume", "far"),
    [
        ("log(cosh(z - 0.07*y))", [], {"z": 7e20, "y": 1e22}),
        ("exp(z)*y^k - z", ["y > 0", "k > 0"], {"z": -2e86, "y": 2.0, "k": 3e86}),
    ],
)
def test_a_far_corner_is_stated_and_refused(text, assume, far):
    for _ in ("compiled", "cached"):
        d = lp.derive(text, assume=assume)
        kernels, report = d.compile(), d.verify()
        assert report.ok
        assert len(report.ranges) == 1
        assert "The range is narrowed to |" in str(report)
        assert json.loads(json.dumps(report.to_json()))["ranges"].keys() == report.ranges.keys()
        for value in (kernels.value, kernels.standalone("value")):
            with pytest.raises(ValueError, match="outside the verified range"):
                value(**far)


def test_no_range_is_narrower_than_the_floor():
    far = {"mu": 101.0, "log_scale": -101.0, "t": 2e15, "event": 1.0}
    usual = {"mu": 100.0, "log_scale": -100.0, "t": 1e-15, "event": 1.0}
    failures = [usual, usual | {"t": 9e-16}, *(usual | {name: far[name]} for name in far)]
    assert is_usual(WEIBULL, failures).tolist() == [True, False, False, False, False, True]
    floor = {"mu": (-100, 100, 0), "log_scale": (-100, 100, 0), "t": (-1e15, 1e15, 1e-15)}
    assert narrowed(WEIBULL, failures).ranges == floor
    assert narrowed(read("tobit"), [{"mu": 2e15, "log_scale": 0.0, "y": 1.0}]).ranges == {
        "mu": (-1e15, 1e15, 0)
    }


def test_points_keep_to_the_ranges_and_reach_their_limits():
    points = draw(dataclasses.replace(WEIBULL, ranges={"t": (-1e15, 1e15, 1e-15)}), 2000, seed=0)
    times = [point["t"] for point in points]
    assert (min(times), max(times)) == (1e-15, 1e15)


def test_only_a_cliff_excuses_an_error():
    cliff = {"mu": np.log(2), "log_scale": -90.0, "t": 2.0, "event": 0.0}
    reference = Reference(Oracle(WEIBULL), [cliff, cliff | {"log_scale": -9.0}])
    errors = reference.errors(0, np.array([np.nan, 1.001]))
    assert (errors > 8).all()
    assert [truth.is_on_a_cliff() for truth in reference.truths] == [True, False]


def test_an_exponent_is_carried_to_twice_the_digits():
    times = np.geomspace(1e9, 1e15, 50)
    found = kernels_for("censored_weibull").value(mu=0.0, log_scale=0.0, t=times, event=0.0)
    np.testing.assert_allclose(found, times, rtol=3 * 2.0**-52)  # exp(log(t)) loses 16 ε


def test_a_residual_that_rounds_to_zero_counts_as_one_rounding():
    formula = read("log(s^2 + (log(y) - z)^2)", assume=["y > 0", "s > 0"])
    reference = Reference(Oracle(formula), [{"z": np.log(3), "y": 3.0, "s": 1e-40}])
    judge, form = Judge(reference.columns), direct(formula.expr, inputs(formula.signature))
    assert judge.floats(form) == pytest.approx(2 * np.log(1e-40))
    assert reference.errors(0, judge.floats(nudged(form, judge, 0))) <= 8


def test_a_ratio_less_one_is_a_fair_test_even_where_it_is_only_rounding():
    z, y = (Term(variable(name, True)) for name in "zy")
    counts = np.arange(2.0, 40)
    judge, rows = Judge({"z": np.log(counts), "y": counts}), counts > 0
    assert not judge.is_noisy((z.apply("exp") / y - 1).node, rows)
    assert judge.is_noisy((z.apply("exp") - y).node, rows)


def test_a_mixture_s_own_forms_serve_far_apart_and_close_together():
    text = "-log(sigmoid(u)*phi(y-a) + (1-sigmoid(u))*phi(y-b))"
    formula = read(text, scores=["a", "b", "u"])
    rows = [(0.1, 0.2, 0.3, 1e8), (1e-9, 3e-9, 2.0, 1.0), (-30.0, 4.0, -50.0, -29.0)]
    rows += [(-5e-15, 0.0, 31.98, 9.772e14), (-1.1e-5, -709.5, 100.0, 1e15)]
    reference = Reference(Oracle(formula), [dict(zip("abuy", row, strict=True)) for row in rows])
    variables = Variables.simplest(formula.expr, formula.signature)
    *_, offer = mixture_offers(formula.expr, variables, formula.signature.indices, formula.format)
    for order, form in enumerate(offer.forms):
        assert reference.errors(order, Judge(reference.columns).floats(form)).max() <= 8


def test_long_work_speaks_and_short_work_does_not(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", np.inf)
    lp.derive("exp(z) - 3*z").compile()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "PATIENCE", 0)
    lp.derive("exp(z) - 5*z").compile()
    assert capsys.readouterr().err.startswith("lossproof: ")
