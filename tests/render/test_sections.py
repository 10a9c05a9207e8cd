import json
import pickle
import shutil
import subprocess

import pytest
import sympy as sp
from typer.testing import CliRunner

import lossproof as lp
from lossproof.calculus import identities
from lossproof.cli.app import app
from lossproof.formula.parse import symbol
from lossproof.render.latex_math import latex_math
from lossproof.render.unicode_math import unicode_math

BINARY = "y in {0, 1}"
CROSS_ENTROPY = "-(y*log(p) + (1-y)*log(1-p))"


def told(d, sections):
    return " ".join(d.text(sections=sections).split())


def titles(d, sections=None):
    return [section.title for section in d.sections(sections)]


@pytest.fixture(scope="module")
def logistic():
    return lp.derive("logistic")


def test_the_order_is_a_course_s(logistic):
    found = titles(logistic, "-code")
    wanted = ["Properties of the inverse link", "The two cases", "Gradient", "Hessian", "Convexity"]
    assert [title for title in found if title in wanted] == wanted
    assert found.index("Convexity") < found.index("The minimum of the cost")
    assert "Stable code" not in found and "Verification" not in found


@pytest.mark.parametrize(
    "choice", ["hessian,gradient", ["gradient", "Hessian"], "gradient hessian"]
)
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_sections_are_chosen_by_name(loss, choice):
    assert titles(lp.derive(loss), choice) == ["Gradient", "Hessian"]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("gradiant", "no section 'gradiant'. The sections are formula, results,"),
        ([3], "no section '3'"),
        ([], "No section is chosen"),
        ("gradient,-gradient", "No section is chosen"),
        ("prediction", "nothing under prediction"),
        ("plot", "--out"),
    ],
)
def test_a_bad_choice_is_explained(choice, message):
    with pytest.raises(lp.LossproofError, match=message):
        lp.derive("softplus").text(sections=choice)


def test_what_is_not_chosen_is_not_worked_out(tmp_path):
    d, messages = lp.derive("log(1+(z-y)^2)"), []
    d.progress = messages.append
    d.latex(sections="gradient"), d.to_json(sections="gradient")
    written = d.write(tmp_path, sections="formula,gradient", title="Cauchy")
    assert {path.name for path in written} == {"derivation.tex", "derivation.md", "report.json"}
    assert json.loads((tmp_path / "report.json").read_bytes())["title"] == "Cauchy"
    assert {*messages} == {"Differentiating"}
    d.text(sections="-code")
    assert {*messages} == {"Differentiating", "Deciding convexity"}


def test_a_section_that_stands_alone_does_not_lean_on_another(logistic):
    assert "dp/dz = d/dz σ(z)" in told(logistic, "hessian")
    assert "below" not in told(logistic, "results")
    assert "as proved below" in told(logistic, "results,convexity")


def test_a_title_stays_text(logistic):
    title = r"50% of $x_1 & \input{a} *b*"
    assert r"50\% of \$x\_1 \& \textbackslash{}input" in logistic.latex(
        sections="formula", title=title
    )
    assert r"\$x\_1 \& \\input{a} \*b\*" in logistic.markdown(sections="formula", title=title)
    assert logistic.markdown(sections="formula", title="").startswith("## The formula")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is missing")
@pytest.mark.parametrize("sections", ["gradient", None])
def test_a_fragment_compiles_with_the_packages_that_it_names(logistic, sections, tmp_path):
    fragment = logistic.latex(sections=sections, fragment=True)
    assert "documentclass" not in fragment
    packages = fragment.splitlines()[0].removeprefix("% Needs ")
    paper = rf"\documentclass{{article}}{packages}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(f"{paper}\n{fragment * 2}\\end{{document}}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_the_command_line_chooses_too():
    def run(*arguments):
        return CliRunner().invoke(app, ["derive", "logistic", *arguments]).stdout

    printed = run("--section", "formula", "--sections", "gradient", "--title", "Week 3")
    assert printed.startswith("Week 3") and "Gradient" in printed and "Hessian" not in printed
    assert run("--section", "gradient", "--fragment").startswith("% Needs")


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_a_notebook_renders_the_verdict_the_report_and_the_steps(loss):
    d = lp.derive(loss)
    assert r"\begin{aligned}" in d.convexity._repr_markdown_()
    assert "| Kernel | Status |" in d.verify()._repr_markdown_()
    assert r"\text{definition" in d.steps._repr_markdown_()
    assert pickle.loads(pickle.dumps(d.steps)) == tuple(d.steps)


def test_the_gradient_shows_sigma_and_is_still_sympy(logistic):
    z, y = logistic.symbols["z"], logistic.symbols["y"]
    assert r"\sigma{\left(z \right)}" in logistic.gradient._repr_latex_()
    assert r"\sigma{\left(z \right)}^{2}" in sp.latex(sp.expand(logistic.hessian))
    assert sp.lambdify([z, y], logistic.gradient)(0.0, 1.0) == -0.5


@pytest.mark.parametrize(
    ("name", "text", "tex"),
    [
        ("y_hat", "ŷ", r"\hat{y}"),
        ("p_hat_t", "p̂_t", r"\hat{p}_{t}"),
        ("mu_bar", "μ̄", r"\bar{\mu}"),
        ("h_theta", "h_θ", r"h_{\theta}"),
        ("gamma_plus", "γ₊", r"\gamma_{+}"),
        ("y_prime", "y′", "{y'}"),
        ("top_hat", "top_hat", r"\mathit{top}_{\mathrm{hat}}"),
    ],
)
def test_names_are_set_as_a_paper_sets_them(name, text, tex):
    assert (unicode_math(symbol(name)), latex_math(symbol(name))) == (text, tex)


def test_the_user_s_hat_is_not_the_prediction_s():
    d = lp.derive("(y_hat-y)^2", {"y_hat": "tanh(z)"}, "y in {-1, 1}")
    text = told(d, "formula,results")
    assert "ŷ = tanh(z)" in text and "q = σ(2z)" in text and "σ(z) = 1/(1 + e^(−z))" in text
    assert r"\why{substitute $d \hat{y} /d z$}" in d.latex(sections="gradient")


def test_a_network_s_gradient_reads_as_the_chain_rule_gives_it():
    d = lp.derive(CROSS_ENTROPY, {"p": "sigmoid(v*h+c)", "h": "sigmoid(z)"}, BINARY)
    assert "= (p − y) v h(1 − h)" in told(d, "gradient")


@pytest.mark.parametrize(
    ("loss", "assume", "claims"),
    [
        ("huber", None, ["if |z − y| ≤ δ", "1 if |z − y| < δ", "There is no ℓ″(z) at z = y − δ"]),
        ("abs(z-y)", None, ["There is no ℓ′(z) or ℓ″(z) at z = y."]),
        ("abs(z)*(1+y)", BINARY, ["or ℓ″(z) at z = 0."]),
        ("a*abs(z)", None, ["In general there is no ℓ′(z)"]),
        ("max(0, 1-y*z)", "y in {-1, 1}", ["at z = −1 for y = −1 or z = 1 for y = 1"]),
    ],
)
def test_no_derivative_is_printed_where_there_is_none(loss, assume, claims):
    text = told(lp.derive(loss, assume=assume), "results")
    assert [claim for claim in claims if claim not in text] == []


def test_a_smooth_join_is_not_called_a_kink():
    text = told(lp.derive("max(z,0)^3"), "results,gradient,hessian")
    assert "There is no" not in text and "exist" not in text


def test_a_limit_of_infinity_times_zero_is_argued():
    text = told(lp.derive("probit"), "convexity")
    assert "lim(z → −∞) z Φ(z) = lim(z → −∞) (−z² φ(z)) l’Hôpital’s rule" in text
    assert "an exponential outruns" in told(lp.derive("z*exp(-z^2)"), "link")


def test_the_boundary_is_where_the_prediction_is_a_half():
    d = lp.derive("-(w*y*log(p) + (1-y)*log(1-p))", {"p": "sigmoid(z)"}, [BINARY, "w > 0"])
    assert "boundary at z = log(w)" in told(d, "boundary")
    given = lp.derive("logistic", prediction="sigmoid(z-1)")
    assert "boundary at z = 1" in told(given, "boundary")


def test_the_limits_are_tabulated_once(logistic):
    text = told(logistic, "-code")
    assert text.count("z → −∞ z → ∞") == 1 and "escape" not in text


def test_only_what_is_proved_is_called_proved(logistic, monkeypatch):
    assert "Each step is proved exactly" in told(logistic, "gradient")
    monkeypatch.setattr(identities, "equal", lambda *_, **__: False)
    text = told(lp.derive("log(3+z^2)"), "gradient")
    assert "Each step is proved" not in text and "chain rule (checked numerically)" in text


def test_a_nested_link_keeps_its_name():
    d = lp.derive(CROSS_ENTROPY, {"p": "sigmoid(u)", "u": "theta*z"}, BINARY)
    text = told(d, "link,cases")
    assert "only through p(z)" in text and "not found" not in text
