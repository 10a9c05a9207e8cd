import json
import re
import shutil
import subprocess

import numpy as np
import pytest
import sympy as sp

import lossproof as lp
from lossproof.calculus.lift import Column, Diagonal, Lift, Part
from lossproof.calculus.steps import Calculus
from lossproof.document import Chain
from lossproof.formula.parse import parse
from lossproof.prove.information import information
from lossproof.render.prose import cost

LOCATION = {"scores": ["mu", "u"]}
SIGMA = {"sigma": "exp(u)"}
TIMES = LOCATION | {"labels": ["t", "event"], "assume": ["t > 0", "event in {0, 1}"]}
W = {"w": "(log(t) - mu)/sigma"} | SIGMA
LOSSES = {
    "normal": {"loss": "log(sigma) + (y-mu)^2/(2*sigma^2)", "let": SIGMA} | LOCATION,
    "Weibull": {"loss": "exp(w) - event*(w - u)", "let": W} | TIMES,
    "log-normal": {"loss": "event*(u + w^2/2) - (1-event)*log(Phi(-w))", "let": W} | TIMES,
    "Huber": {
        "loss": "u + where(abs(r) <= 1, r^2/2, abs(r) - 1/2)",
        "let": {"r": "(y-mu)*exp(-u)"},
        **LOCATION,
    },
    "gamma": {
        "loss": "lgamma(k) - k*log(k*y/mu) + k*y/mu",
        "let": {"mu": "exp(eta)", "k": "exp(s)"},
        "assume": "y > 0",
        "scores": ["eta", "s"],
    },
    "six": {"loss": "(y-a)^2*exp(-b) + b + c*d^2 + (f-a)^2*g", "scores": list("abcdfg")},
}


def flat(text):
    return re.sub(r"\s+", " ", text)


@pytest.mark.parametrize("name", LOSSES)
def test_every_step_is_proved_and_the_matrices_are_the_derivatives(name):
    d = lp.derive(**LOSSES[name])
    assert {step.status for step in d.steps} == {"proved"}
    scores = [d.symbols[score] for score in LOSSES[name]["scores"]]
    assert d.gradient.shape == (len(scores), 1) and d.hessian.is_symmetric()
    step = sp.Rational(1, 10**15)
    for flag in (0, 1):
        at = {
            s: sp.Rational(3 + n, 7) + 3 * flag * (n == 0) for n, s in enumerate(d.symbols.values())
        }
        at |= {d.symbols["event"]: flag} if "event" in d.symbols else {}
        for place, z in enumerate(scores):
            below, above = (at | {z: at[z] + side * step} for side in (-1, 1))
            for function, slope in (
                (d.formula, d.gradient[place]),
                (d.gradient, d.hessian[:, place]),
            ):
                rise = function.subs(above).evalf(50) - function.subs(below).evalf(50)
                true, found = (
                    np.array(x, float) for x in (rise / (2 * step), slope.subs(at).evalf())
                )
                np.testing.assert_allclose(found, true, rtol=1e-12, atol=1e-20)


def test_the_normal_ends_in_the_textbook_s_forms():
    text = lp.derive(**LOSSES["normal"]).text(sections="gradient,hessian,cost")
    for line in (
        "∇ ℓ = ⎡ (μ − y)/σ² ⎤ ⎣ 1 − (y − μ)²/σ² ⎦",
        "∇² ℓ = ⎡ 1/σ² 2(y − μ)/σ² ⎤ ⎣ 2(y − μ)/σ² 2(y − μ)²/σ² ⎦",
        "∂²ℓ/∂μ∂u = ∂/∂u ((μ − y)/σ²) differentiate ∂ℓ/∂μ",
        "= 1/m · Xᵀ D_μu X",
    ):
        assert line in flat(text)
    assert "∂u∂μ" not in text


def test_entries_that_are_plainly_zero_share_one_sentence():
    text = flat(lp.derive(**LOSSES["six"]).text(sections="hessian"))
    assert "∂²ℓ/∂a∂c = 0, ∂²ℓ/∂a∂d = 0" in text and "∂²ℓ/∂a∂c = ∂" not in text


def test_a_censoring_flag_is_taken_value_by_value_in_the_user_s_notation():
    text = flat(lp.derive(**LOSSES["log-normal"]).text(sections="cases,gradient"))
    assert "event loss" in text and "take one value of event at a time" in text
    assert "= −φ(w)/(σ Φ(−w))" in text and "Φ(w)" not in text.replace("is Φ(x)", "")


def test_a_border_that_two_scores_cross_is_named_once():
    text = flat(lp.derive(**LOSSES["Huber"]).text(sections="gradient,hessian"))
    assert text.count("does not exist there") == 2 and "not established" not in text


def test_the_gamma_function_s_derivatives_are_defined():
    text = flat(lp.derive(**LOSSES["gamma"]).text(sections="hessian"))
    assert "ψ(x) = d/dx log Γ(x)" in text and "ψ₁(x) = d/dx ψ(x)" in text


def test_sections_of_one_score_are_not_offered():
    with pytest.raises(lp.LossproofError, match="no section 'boundary'"):
        lp.derive(**LOSSES["normal"]).sections("boundary")


def test_the_blocks_are_the_derivatives_of_an_explicit_cost():
    formula = lp.derive(**LOSSES["normal"]).understood
    calculus = Calculus(formula)
    lift, (section,) = Lift(calculus), cost.sections(calculus)
    shown = {b.start: b.steps[-1].result for b in section.blocks if isinstance(b, Chain)}
    X, labels = sp.Matrix([[1, 2], [1, -1], [1, 3]]) / 2, (1, -2, 3)
    weights = {z: sp.Matrix(sp.symbols(f"{z}:2")) for z in formula.scores}
    rows = [
        {z: (X * w)[i] for z, w in weights.items()} | {formula.label: y}
        for i, y in enumerate(labels)
    ]

    def value(form):
        if isinstance(form, Column | Diagonal):
            entries = [form.args[0].xreplace(formula.meanings).xreplace(row) for row in rows]
            return sp.Matrix(entries) if isinstance(form, Column) else sp.diag(*entries)
        if isinstance(form, sp.MatMul):
            return sp.prod(map(value, form.args))
        known = {lift.X: X, lift.X.T: X.T, 1 / lift.m: sp.Rational(1, len(rows))}
        return value(shown[form]) if isinstance(form, Part) else known[form]

    at = {w: sp.Rational(n + 1, 5) for n, w in enumerate(sp.flatten(weights.values()))}
    mean = sp.Matrix([sum(formula.expr.xreplace(row) for row in rows) / len(rows)])
    for entry in calculus.entries(1, 2):
        true = mean.jacobian(weights[entry[0]]).T
        true = true.jacobian(weights[entry[1]]) if entry[1:] else true
        found = value(lift.through_scores(entry).steps[-1].result)
        np.testing.assert_allclose(*(np.array(x.subs(at), float) for x in (found, true)))


@pytest.mark.parametrize(
    ("density", "assume", "entries"),
    [
        ("exp(-(y-mu)^2/(2*sigma^2))/sigma", None, ("1/sigma^2", "0", "2")),
        ("exp(-abs(y-mu)/sigma)/(2*sigma)", None, ("1/sigma^2", "0", "1")),
        (
            "(1 + (y-mu)^2/(nu*sigma^2))^(-(nu+1)/2)/sigma",
            "nu > 0",
            ("(nu+1)/((nu+3)*sigma^2)", "0", "2*nu/(nu+3)"),
        ),
    ],
    ids=["normal", "Laplace", "Student"],
)
def test_fisher_s_information_matrix(density, assume, entries):
    calculus = Calculus(lp.derive(density, SIGMA, assume, density=True, **LOCATION).understood)
    found = information(calculus)
    for entry, true in zip(calculus.entries(2), entries, strict=True):
        assert calculus.points.agree(found[entry].value, parse(true))


def test_a_censored_density_has_the_observed_information_alone():
    d = lp.derive("(exp(w)/(sigma*t))^event * exp(-exp(w))", W, density=True, **TIMES)
    titles = [section.title for section in d.sections("information")]
    assert titles == ["The score function", "The observed information"]


def test_the_command_line_writes_the_folder(tmp_path):
    from typer.testing import CliRunner

    from lossproof.cli.app import app

    options = "--score", "mu,u", "--label", "t", "--label", "event", "--assume", "event in {0, 1}"
    command = ["derive", "event*u + (t-mu)^2*exp(-u)", *options, "--out", str(tmp_path)]
    assert CliRunner().invoke(app, command).exit_code == 0
    report = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))
    assert (report["scores"], report["labels"]) == (["mu", "u"], ["t", "event"])
    assert {"function.png", "error.png", "test_loss.py"} <= report["files"].keys()
    if shutil.which("pdflatex"):
        run = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "derivation.tex"]
        log = subprocess.run(run, cwd=tmp_path, capture_output=True, check=True).stdout
        assert b"Overfull" not in log


def test_a_log_logistic_loss_is_written_in_softplus_and_its_scores_stay_words():
    loss = "event*(log_scale - w) + (1+event)*log(1+exp(w))"
    let = {"w": "(log(t)-mu)/exp(log_scale)"}
    d = lp.derive(loss, let, **TIMES | {"scores": ["mu", "log_scale"]})
    assert "σ(w)" in d.text(sections="gradient") and "P" not in map(str, d.definitions)
    assert r"D_{\mu,\mathit{log\_scale}}" in d.latex(sections="cost")


def test_an_ordered_model_names_its_last_class_and_proves_each_piece_once():
    pieces = "-log(sigmoid(a-z))", "-log(sigmoid(a+d-z) - sigmoid(a-z))", "-log(sigmoid(z-a-d))"
    loss = "where(y == 0, {}, where(y == 1, {}, {}))".format(*pieces)
    d = lp.derive(loss, assume=["y in {0, 1, 2}", "d > 0"], scores=["z", "a", "d"])
    text = flat(d.text(sections="gradient,convexity"))
    assert "Where y = 2:" in text and "≠" not in text
    assert text.count("Whatever the label") == 1 and "So it too is convex" in text
