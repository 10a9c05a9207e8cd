import json
import pickle
import shutil
import subprocess
from pathlib import Path

import pytest
import sympy as sp

import lossproof as lp
from lossproof.document import ELL
from lossproof.formula.catalogue import CORE
from lossproof.formula.functions import sigmoid
from lossproof.formula.parse import symbol
from lossproof.render.latex import latex
from lossproof.runtime import shipped

Z, Y = symbol("z"), symbol("y")
FOCAL = "-(y*(1-p)^gamma*log(p) + (1-y)*p^gamma*log(1-p))"
needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is missing")


@pytest.fixture(scope="module")
def logistic():
    return lp.derive("logistic")


@pytest.fixture(scope="module")
def folder(logistic, tmp_path_factory):
    path = tmp_path_factory.mktemp("derivation") / "out"
    logistic.write(path)
    return path


def assert_fits_the_page(tex):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", tex.name]
    run = subprocess.run(command, cwd=tex.parent, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    log = tex.with_suffix(".log").read_text(errors="replace")
    assert "Overfull" not in log
    assert "Missing character" not in log


def test_results_are_in_z_and_the_steps_in_the_user_s_names(logistic):
    s, p = sigmoid(Z), sp.Symbol("p", real=True)
    assert logistic.formula == -Y * sp.log(s) - (1 - Y) * sp.log(1 - s)
    assert (logistic.gradient, logistic.hessian, logistic.prediction) == (s - Y, s * (1 - s), s)
    gradient = [step for step in logistic.steps if step.quantity == ELL(Z).diff(Z)]
    rules = ["definition", "linearity", "chain rule", "substitute dp/dz", "collect terms"]
    assert [step.rule for step in gradient] == rules
    assert [step.before for step in gradient[1:]] == [step.result for step in gradient[:-1]]
    assert gradient[-1].result == p - Y


def test_a_sympy_expression_is_answered_in_its_own_symbols():
    z, y, a = sp.Symbol("z"), sp.Symbol("y"), sp.Symbol("a", positive=True)
    d = lp.derive(a * sp.exp(z) - y * z)
    assert d.formula == a * sp.exp(z) - y * z
    assert (d.gradient, d.hessian) == (a * sp.exp(z) - y, a * sp.exp(z))
    assert d.convexity.verdict == "convex"


def test_nothing_is_worked_out_before_it_is_asked_for():
    d, messages = lp.derive("log(1+z^2)"), []
    d.progress = messages.append
    assert d.formula == sp.log(1 + Z**2)
    assert not messages
    assert d.gradient == 2 * Z / (1 + Z**2)
    assert messages == ["Differentiating"]


def test_a_derivation_is_a_loss(logistic):
    assert lp.derive(logistic) is logistic
    focal = lp.derive(FOCAL, let={"p": "sigmoid(z)"}, assume=["y in {0, 1}", "gamma > 0"])
    amended = lp.derive(focal, let={"gamma": 0}, assume="y in [0, 1]")
    assert amended.understood.assume == ("y in [0, 1]",)
    assert amended.gradient == logistic.gradient


def test_it_pickles_after_use(logistic):
    logistic.compile()
    copy = pickle.loads(pickle.dumps(logistic))
    assert copy.understood == logistic.understood
    assert copy.hessian == logistic.hessian


def test_softmax_is_a_formula_like_any_other():
    d = lp.derive("softmax")
    p, y, j = (d.symbols[name] for name in "pyj")
    assert (d.name, d.gradient) == ("softmax", p[j] - y[j])
    assert lp.derive(d, assume="y in [0, 1]").gradient.has(sp.Sum)


def test_every_format_starts_with_the_formula_and_needs_no_other_file(logistic):
    for printed in (str(logistic), logistic.latex(), logistic._repr_markdown_()):
        assert printed.index("The formula") < printed.index("Gradient")
        assert ".png" not in printed
    assert "ℓ(z) = −y log(p) − (1 − y) log(1 − p)" in logistic.text()[:200]
    assert json.loads(json.dumps(logistic.to_json()))["gradient"] == "-y + sigmoid(z)"


def test_what_is_written(logistic, folder):
    names = {"derivation.tex", "derivation.md", "function.png", "error.png", "report.json"}
    assert {p.name for p in folder.iterdir()} == names | {"logistic.py", "test_logistic.py"}
    assert (folder / "logistic.py").read_text(encoding="utf-8") == logistic.compile().source
    assert "](function.png)" in (folder / "derivation.md").read_text(encoding="utf-8")
    assert (folder / "error.png").read_bytes().startswith(b"\x89PNG")
    report = json.loads((folder / "report.json").read_bytes())
    assert report["convexity"]["verdict"] == "convex"
    assert report["verification"]["ok"]


def test_without_accurate_code_it_prints_but_writes_nothing(tmp_path):
    d = lp.derive("log(z)")
    assert "No accurate code was found" in d.text()
    assert not d.verify().ok
    with pytest.raises(lp.AccuracyError):
        d.write(tmp_path / "out")
    assert not any(tmp_path.iterdir())


@needs_pdflatex
def test_the_written_document_compiles(folder, tmp_path):
    assert_fits_the_page(shutil.copytree(folder, tmp_path / "copy") / "derivation.tex")


@needs_pdflatex
def test_the_committed_derivations_compile(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "derivations", tmp_path / "copy")
    for tex in folder.glob("*.tex"):
        assert_fits_the_page(tex)


@needs_pdflatex
def test_no_line_of_any_derivation_runs_off_the_page(tmp_path):
    awkward = [
        "*".join(f"sqrt({n}+z^2)/(y+exp({n}*z))" for n in range(1, 5)),
        "where(z < a_parameter_with_a_very_long_name_indeed, z^2*y, "
        + "+".join(f"tanh(z+{n})" for n in range(9))
        + ")",
        "1e-200*z^2 + exp(" + "+".join(f"a{n}*z^{n}" for n in range(1, 10)) + ")",
    ]
    sections = [s for loss in awkward for s in lp.derive(loss).calculus()]
    for d in map(lp.derive, CORE):
        sections += d.calculus() + d.proofs()
    (tex := tmp_path / "all.tex").write_text(latex("All", sections), encoding="utf-8")
    assert_fits_the_page(tex)


@pytest.mark.parametrize(
    "call",
    [
        'derive("logistic")',
        'derive("p^y*(1-p)^(1-y)", let={"p": "Phi(z)"}, assume="y in {0, 1}", density=True)',
        'derive("(y-a)^2*exp(-b) + b", scores=["a", "b"])',
    ],
)
def test_its_repr_is_the_call_that_makes_it(call):
    assert repr(eval(call, {"derive": lp.derive})) == call


def test_a_named_loss_gets_its_shipped_kernels_unless_it_is_amended():
    assert lp.derive("beta").compile() is shipped("beta")
    assert lp.derive("squared", assume="y > 0").compile() is not shipped("squared")
