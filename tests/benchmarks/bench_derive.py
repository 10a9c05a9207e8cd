"""Start-up, deriving and the whole command, beside what one would do with SymPy alone."""

import os
import subprocess
import sys
import tempfile
import time

import sympy as sp
from sympy.core.cache import clear_cache

import lossproof as lp
from lossproof.formula.functions import elementary

Z = sp.Symbol("z", real=True)
BINARY = {"assume": "y in {0, 1}"}
LOSSES = {
    "logistic": ("logistic", {}),
    "probit": ("probit", {}),
    "negative binomial": ("negative_binomial", {}),
    "pseudo-Huber": ("pseudo_huber", {}),
    "log-log link": ("-(y*log(p) + (1-y)*log(1-p))", {"let": {"p": "exp(-exp(-z))"}, **BINARY}),
    "log-logistic": ("2*log(1 + (y/exp(z))^k) + k*z", {"assume": ["y > 0", "k > 0"]}),
    "Savage": ("1/(1 + exp((2*y-1)*z))^2", BINARY),
}
SCALE = {"let": {"s": "exp(u)"}, "scores": ["z", "u"]}
OF_TWO_SCORES = {
    "normal with a scale": ("log(s) + (y-z)^2/(2*s^2)", SCALE),
    "Cauchy with a scale": ("log(s) + log(1 + ((y-z)/s)^2)", SCALE),
}
SYMPY_SCRIPT = """
import sympy as sp
z, y = sp.symbols("z y", real=True)
p = 1 / (1 + sp.exp(-z))
forms = [-(y * sp.log(p) + (1 - y) * sp.log(1 - p))]
for _ in range(2):
    forms.append(sp.simplify(forms[-1].diff(z)))
print(*map(sp.latex, forms))
kernels = sp.lambdify((z, y), forms, "numpy")
"""
PLOT_SCRIPT = """
import numpy as np
from matplotlib.figure import Figure
figure, scores = Figure(), np.linspace(-6, 6, 600)
for axes, curve in zip(figure.subplots(1, 3), kernels(scores, 1)):
    axes.plot(scores, curve)
figure.savefig("plot.png")
"""


def best_of(repeats, work, *arguments):
    def once():
        clear_cache()
        start = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def ours(loss, options):
    d = lp.derive(loss, **options)
    return d.steps, d.gradient, d.hessian


def simplified(expr):
    return sp.simplify(sp.simplify(expr.diff(Z)).diff(Z))


def matrices(expr, scores):
    return sp.simplify(sp.simplify(sp.Matrix([expr]).jacobian(scores)).jacobian(scores))


def rows():
    for case, (loss, options) in LOSSES.items():
        expr = elementary(lp.derive(loss, **options).formula)
        mine, theirs = best_of(1, ours, loss, options), best_of(1, simplified, expr)
        yield f"derive {case}", mine, "SymPy diff and simplify", theirs, "ours has proved steps"

    for case, (loss, options) in OF_TWO_SCORES.items():
        d = lp.derive(loss, **options)
        scores = [d.symbols[name] for name in options["scores"]]
        mine, theirs = best_of(1, ours, loss, options), best_of(1, matrices, d.formula, scores)
        yield f"derive {case}", mine, "SymPy diff and simplify", theirs, "ours has proved steps"

    with tempfile.TemporaryDirectory() as folder:
        # Both sides run from bytecode, as installed packages do, and ours from its warm cache.
        environment = os.environ | {"LOSSPROOF_CACHE": folder}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)

        def python(*arguments):
            command = [sys.executable, *arguments]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

        more = "ours also proves convexity; its kernels are cached"
        for words, peer, script, note in (
            ("--help", "import sympy", "import sympy", ""),
            ("derive logistic", "SymPy script", SYMPY_SCRIPT, more),
            ("derive logistic --out out", "SymPy and Matplotlib", SYMPY_SCRIPT + PLOT_SCRIPT, more),
        ):
            mine = best_of(3, python, "-m", "lossproof", *words.split())
            yield f"lossproof {words}", mine, peer, best_of(3, python, "-c", script), note


if __name__ == "__main__":
    for case, mine, peer, theirs, note in rows():
        print(f"{case:38} {mine:7.3f} s  {peer:24} {theirs:7.3f} s  {theirs / mine:5.1f}x  {note}")
