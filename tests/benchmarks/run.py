"""Runs the benchmarks, each in its own process. It prints every case, and sums them up in the docs.

`python tests/benchmarks/run.py` runs them all. Names such as `fit kernels` renew only those parts.
"""

import multiprocessing
import re
import statistics
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from lossproof.machine.processor import host

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "benchmarks.md"
HEADER = """| Work | Cases | Peer | Mean | Worst | Processor | Mean, AVX-512 | Worst | Processor |
|---|--:|---|--:|--:|---|--:|--:|---|
"""
AVX512_BYTES = 64
# For each part, its kinds of work. A case is of the first kind whose pattern it holds.
KINDS = {
    "kernels": {"Logistic kernels": "^logistic", "Other kernels": ""},
    "softmax": {"Softmax kernels": "^softmax", "Other kernels over classes": ""},
    "frameworks": {
        "PyTorch, forward and backward": "PyTorch$",
        "PyTorch, the written module": "alone",
        "Under `torch.compile` and `jax.jit`": "",
    },
    "fit": {"One pass over dense rows": "^pass", "Growth with the rows": "10,000,000", "Fits": ""},
    "likelihoods": {
        "Fits of censored times": "fit censored",
        "Fits of several scores": "^fit",
        "Boosting's objective, two scores": "",
    },
    "boosting": {"Boosting, whole training": ""},
    "predict": {"Predictions": ""},
    "dask": {"A fit beyond memory": ""},
    "files": {"`fit` and `predict` on files": ""},
    "compile": {"Compiling, cached": "cached", "Compiling two scores": "two", "Compiling": ""},
    "derive": {"Deriving, whole commands": "^lossproof", "Deriving": ""},
    "convexity": {"Deciding convexity": ""},
    "check": {"Checking a loss": ""},
}


def duration(seconds):
    unit, scale = next(
        (u, s) for u, s in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * s >= 1 or s == 1e6
    )
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def measure(part):
    """For each kind of work, the ratio and the peer of each case."""
    found = defaultdict(list)
    for case, ours, peer, theirs, note in import_module(f"bench_{part}").rows():
        times = f"{duration(ours)}, {peer} {duration(theirs)}"
        print(f"{case}: {times}, ratio {theirs / ours:.2f}. {note}", flush=True)
        kind = next(kind for kind, mark in KINDS[part].items() if re.search(mark, case))
        found[kind].append((theirs / ours, peer.partition(",")[0]))
    return found


def renewed(row, kind, cases):
    """The row's cells, with new figures for this processor's width of vectors."""
    ratios, peers = zip(*cases, strict=True)
    named = ", ".join(peer for peer, _ in Counter(peers).most_common(3))
    figures = [f"{statistics.geometric_mean(ratios):.3g}", f"{min(ratios):.3g}", host().name]
    is_wide = host().register_bytes == AVX512_BYTES
    narrow, wide = (row[3:6], figures) if is_wide else (figures, row[6:])
    return [kind, str(len(cases)), named, *narrow, *wide]


def record(found):
    before, _, rest = PAGE.read_text("utf-8").partition(HEADER)
    table, _, after = rest.partition("\n#")
    rows = {row[0]: row for row in (line[2:-2].split(" | ") for line in table.splitlines())}
    for kind, cases in found.items():
        rows[kind] = renewed(rows.get(kind, ["-"] * 9), kind, cases)
    ordered = (rows[kind] for kinds in KINDS.values() for kind in kinds if kind in rows)
    table = "".join(f"| {' | '.join(row)} |\n" for row in ordered)
    PAGE.write_text(f"{before}{HEADER}{table}\n#{after}", "utf-8")


def main(wanted):
    for part in wanted or KINDS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            record(process.submit(measure, part).result())


if __name__ == "__main__":
    main(sys.argv[1:])
