"""Runs the benchmarks, each in its own process, and writes their table into docs/benchmarks.md.

`python tests/benchmarks/run.py` runs them all. Names such as `fit kernels` renew only those parts.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "benchmarks.md"
HEADER = """| Part | Case | lossproof | Peer | Peer's time | Ratio | Note |
|---|---|--:|---|--:|--:|---|
"""


def duration(seconds):
    unit, scale = next(
        (u, s) for u, s in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * s >= 1 or s == 1e6
    )
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def measure(part):
    lines = []
    for case, ours, peer, theirs, note in import_module(f"bench_{part}").rows():
        cells = part, case, duration(ours), peer, duration(theirs), f"{theirs / ours:.2f}", note
        lines.append(f"| {' | '.join(cells)} |\n")
        print(lines[-1], end="", flush=True)
    return lines


def main(wanted):
    for part in wanted or sorted(
        file.stem.removeprefix("bench_") for file in HERE.glob("bench_*.py")
    ):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            lines = process.submit(measure, part).result()
        text, _, table = PAGE.read_text("utf-8").partition(HEADER)
        lines += [
            line for line in table.splitlines(keepends=True) if not line.startswith(f"| {part} |")
        ]
        lines.sort(key=lambda line: line.split("|")[1])
        PAGE.write_text(text + HEADER + "".join(lines), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
