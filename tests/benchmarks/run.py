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
from itertools import starmap
from pathlib import Path

from lossproof.machine.processor import host

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "benchmarks.md"
HEADER = """| Work | Cases | Mean | Worst | The worst case | Peer | Processor |
|---|--:|--:|--:|---|---|---|
"""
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
    """For each kind of work, the ratio, the name and the peer of each case."""
    found = defaultdict(list)
    for case, ours, peer, theirs, note in import_module(f"bench_{part}").rows():
        times = f"{duration(ours)}, {peer} {duration(theirs)}"
        print(f"{case}: {times}, ratio {theirs / ours:.2f}. {note}", flush=True)
        kind = next(kind for kind, mark in KINDS[part].items() if re.search(mark, case))
        found[kind].append((theirs / ours, case, peer.partition(",")[0]))
    return found


def line(kind, cases):
    ratios, (worst, case, _) = [ratio for ratio, _, _ in cases], min(cases)
    peers = ", ".join(peer for peer, _ in Counter(peer for _, _, peer in cases).most_common(3))
    processor = f"{host().name}, {8 * host().register_bytes}-bit"
    figures = len(cases), f"{statistics.geometric_mean(ratios):.3g}", f"{worst:.3g}"
    return f"| {' | '.join(map(str, (kind, *figures, case, peers, processor)))} |\n"


def place(row):
    """A row's place in the table, which has one for each kind of work and width of vectors."""
    kind, *_, processor = row.strip("| \n").split(" | ")
    order = [kind for kinds in KINDS.values() for kind in kinds]
    return order.index(kind), processor.rpartition(", ")[2]


def main(wanted):
    for part in wanted or KINDS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found = process.submit(measure, part).result()
        before, _, rest = PAGE.read_text("utf-8").partition(HEADER)
        table, _, after = rest.partition("\n#")
        rows = [*table.splitlines(keepends=True), *starmap(line, found.items())]
        latest = {place(row): row for row in rows}
        table = "".join(latest[at] for at in sorted(latest))
        PAGE.write_text(f"{before}{HEADER}{table}\n#{after}", "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
