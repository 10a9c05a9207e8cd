"""Time to a verdict on convexity, beside SymPy's `is_convex`. Each runs in a process of its own."""

import multiprocessing
import statistics
import time
from pathlib import Path

import sympy as sp
from sympy.calculus.util import is_convex

from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.functions import elementary
from lossproof.formula.parse import symbol
from lossproof.formula.reading import read
from lossproof.prove.convexity import decide

Z = symbol("z")
PATIENCE = 10  # seconds; a run that takes longer is stopped, and counts as undecided
UNSEEN = Path(__file__).parents[1] / "prove" / "unseen.txt"


def _ours(formula):
    return str(decide(formula).verdict)


def _sympy(formula):
    """With as much of each domain as SymPy's symbols can carry."""
    signed = {
        s: sp.Symbol(s.name, **{"nonnegative" if 0 in d else "positive": True})
        for s, d in formula.domains.items()
        if s != Z and d.low >= 0
    }
    d = formula.domains[Z]
    domain = sp.Interval(d.low, d.high, not d.low_closed, not d.high_closed)
    try:
        answer = is_convex(elementary(formula.expr).xreplace(signed), Z, domain=domain)
    except Exception:
        return "unknown"
    return "convex" if answer else "not convex"


def _timed(judge, formula):
    start = time.process_time()
    return judge(formula), time.process_time() - start


def _run(judge, formula):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(_timed, (judge, formula)).get(PATIENCE)
        except multiprocessing.TimeoutError:
            return "unknown", PATIENCE


def _compare(name, formulas):
    ours, theirs = ([_run(judge, f) for f in formulas] for judge in (_ours, _sympy))
    decided, answered = (sum(v != "unknown" for v, _ in runs) for runs in (ours, theirs))
    wrong = sum(
        a != b and "unknown" not in (a, b) for (a, _), (b, _) in zip(ours, theirs, strict=True)
    )
    note = (
        f"we decide {decided}, the slowest in {max(t for _, t in ours):.2f} s; SymPy answers "
        f"{answered}, and {wrong} of its answers contradict checked evidence"
    )
    medians = [statistics.median(t for _, t in runs) for runs in (ours, theirs)]
    return (
        f"convexity, median of {len(formulas)} {name}",
        medians[0],
        "SymPy's is_convex",
        medians[1],
        note,
    )


def rows():
    for judge in (_ours, _sympy):  # so that neither pays for its imports
        judge(read("exp(3*z) + z^4"))
    yield _compare("catalogue losses", [read(name) for name in CATALOGUE])
    lines = [line.split(" | ") for line in UNSEEN.read_text().splitlines() if line[0] != "#"]
    yield _compare("unseen formulas", [read(text, assume=rest) for _, _, text, *rest in lines])


if __name__ == "__main__":
    for case, ours, name, peer, note in rows():
        print(f"{case}: {ours:.4f} s, {name} {peer:.4f} s, ratio {peer / ours:.1f}; {note}")
