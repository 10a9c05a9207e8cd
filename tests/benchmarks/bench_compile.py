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
