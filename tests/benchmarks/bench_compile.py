"""A new formula to verified kernels, beside PyTensor's cold compile of the same three functions."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

CROSS_ENTROPY = "-(y*log({p}) + (1-y)*log(1-{p}))"
FORMULAS = [
    (CROSS_ENTROPY.format(p="exp(-exp(-z))"), ["y in {0, 1}"]),
    (CROSS_ENTROPY.format(p="(1/(1+exp(-z)))"), ["y in [0, 1]"]),
    ("a**2/2*log(1+((z-y)/a)**2)", ["a > 0"]),
    ("(y+1/a)*log(1+a*exp(z)) - y*z", ["y >= 0", "a > 0"]),
    ("z*tanh(log(1+exp(z)))", []),
]
OURS = "import lossproof as lp; lp.derive({!r}, assume={!r}).compile()"
PYTENSOR = """
import pytensor
from pytensor.tensor import dscalar, dvectors, exp, log, tanh
(z, y), a = dvectors("z", "y"), dscalar("a")
results = [{}]
for _ in range(2):
    results.append(pytensor.grad(results[-1].sum(), z))
pytensor.function([z, y, a], results, on_unused_input="ignore")([0.5], [1.0], 2.0)
"""
STANDARD = "(y-z)*exp(-u)"
OF_TWO_SCORES = [  # normal, Laplace, Cauchy, Gumbel and logistic, each with a learned scale
    f"u + ({STANDARD})**2/2",
    f"u + abs({STANDARD})",
    f"u + log(1 + ({STANDARD})**2)",
    f"u + {STANDARD} + exp(-{STANDARD})",
    f"u + {STANDARD} + 2*log(1 + exp(-{STANDARD}))",
]
OURS_OF_TWO = "import lossproof as lp; lp.derive({!r}, scores=['z', 'u']).compile()"
PYTENSOR_OF_TWO = """
import pytensor
from pytensor.tensor import dvectors, exp, log
z, u, y = dvectors("z", "u", "y")
value = {}
in_z, in_u = pytensor.grad(value.sum(), [z, u])
hessian = [*pytensor.grad(in_z.sum(), [z, u]), pytensor.grad(in_u.sum(), u)]
pytensor.function([z, u, y], [value, in_z, in_u, *hessian])([0.5], [0.1], [1.0])
"""


def seconds(code, folder):
    flags = f"base_compiledir={folder}"
    environment = os.environ | {"LOSSPROOF_CACHE": folder, "PYTENSOR_FLAGS": flags}
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def rows():
    runs = []
    for text, assume in FORMULAS:
        with tempfile.TemporaryDirectory() as folder:
            scripts = OURS.format(text, assume), PYTENSOR.format(text)
            runs.append([seconds(script, folder) for script in scripts * 2])
    cold, peer_cold, warm, peer_warm = map(statistics.median, zip(*runs, strict=True))
    note = f"median of {len(runs)} formulas, whole process"
    yield "compile a new formula", cold, "PyTensor", peer_cold, note
    yield "compile a cached formula", warm, "PyTensor", peer_warm, note
    runs = []
    for text in OF_TWO_SCORES:
        with tempfile.TemporaryDirectory() as folder:
            runs.append([seconds(x.format(text), folder) for x in (OURS_OF_TWO, PYTENSOR_OF_TWO)])
    cold, peer_cold = map(statistics.median, zip(*runs, strict=True))
    yield "compile a new formula of two scores", cold, "PyTensor", peer_cold, note
