"""Time to a verdict on convexity, beside SymPy's. Each runs in a process of its own."""

import multiprocessing
import re
import statistics
import time
from pathlib import Path

import sympy as sp
from sympy.calculus.util import is_convex

from lossproof.formula.catalogue import CATALOGUE
from lossproof.formula.classes import written_out
from lossproof.formula.functions import elementary
from lossproof.formula.reading import read
from lossproof.prove.convexity import decide

PATIENCE = 3  # seconds; a run that takes longer is stopped, and counts as undecided
PEER_PATIENCE = 0.25  # SymPy runs past any limit on many, so its time is then a lower bound
UNSEEN = Path(__file__).parents[1] / "prove" / "unseen.txt"


def _ours(formula):
    return str(decide(formula).verdict)


def _signed(formula):
    """Symbols with as much of each domain as SymPy's can carry."""
    return {
        s: sp.Symbol(s.name, **{"nonnegative" if 0 in d else "positive": True})
        for s, d in formula.domains.items()
        if d.low >= 0
    }


def _sympy(formula):
    z, signed = formula.score, _signed(formula)
    d = formula.domains[z]
    domain = sp.Interval(d.low, d.high, not d.low_closed, not d.high_closed)
    try:
        answer = is_convex(elementary(formula.expr).xreplace(signed | {z: z}), z, domain=domain)
    except Exception:
        return "unknown"
    return "convex" if answer else "not convex"


def _semidefinite(formula):
    """Over classes, for three of them only."""
    formula = written_out(formula, 3) if formula.over_classes else formula
    try:
        hessian = sp.hessian(elementary(formula.expr), formula.scores).xreplace(_signed(formula))
        return {True: "convex", False: "not convex"}[hessian.is_positive_semidefinite]
    except Exception:
        return "unknown"


def _timed(judge, formula):
    start = time.process_time()
    return judge(formula), time.process_time() - start


def _run(judge, formula, patience):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(_timed, (judge, formula)).get(patience)
        except multiprocessing.TimeoutError:
            return "unknown", patience


def _compare(name, formulas, peer=_sympy, peer_name="SymPy's is_convex"):
    ours = [_run(_ours, f, PATIENCE) for f in formulas]
    theirs = [_run(peer, f, PEER_PATIENCE) for f in formulas]
    decided, answered = (sum(v != "unknown" for v, _ in runs) for runs in (ours, theirs))
    wrong = sum(
        a != b and "unknown" not in (a, b) for (a, _), (b, _) in zip(ours, theirs, strict=True)
    )
    slowest = max(t for verdict, t in ours if verdict != "unknown")
    note = (
        f"we decide {decided}, the slowest in {slowest:.2f} s; SymPy answers "
        f"{answered} within {PEER_PATIENCE} s, and {wrong} of those contradict checked evidence"
    )
    medians = [statistics.median(t for _, t in runs) for runs in (ours, theirs)]
    return f"convexity, median of {len(formulas)} {name}", medians[0], peer_name, medians[1], note


def _joint_formula(scores, text, *assume):
    if scores != "classes":
        return read(text, assume=assume, scores=scores.split())
    return read(text, {"p": "softmax(z)"} if re.search(r"\bp(\b|_)", text) else None, assume)


def _lines(path):
    return [line.split(" | ") for line in path.read_text().splitlines() if line[0] != "#"]


def rows():
    for judge in (_ours, _sympy):  # so that neither pays for its imports
        judge(read("exp(3*z) + z^4"))
    named = [f for f in map(read, CATALOGUE) if not (f.scores[1:] or f.over_classes)]
    yield _compare("catalogue losses of one score", named)
    lines = _lines(UNSEEN)
    yield _compare("unseen formulas", [read(text, assume=rest) for _, _, text, *rest in lines])
    lines = _lines(UNSEEN.with_name("unseen_joint.txt"))
    joint = [_joint_formula(*line[2:]) for line in lines]
    name, peer = "unseen formulas of several scores or over classes", "SymPy's test of the Hessian"
    yield _compare(name, joint, _semidefinite, peer)


if __name__ == "__main__":
    for case, ours, name, peer, note in rows():
        print(f"{case}: {ours:.4f} s, {name} {peer:.4f} s, ratio {peer / ours:.1f}; {note}")
