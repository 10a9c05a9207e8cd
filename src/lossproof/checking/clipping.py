"""Finds where a function is cut short: by a clamp, an added epsilon, or a clipped label."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import sympy as sp

from lossproof.backends.tests.probes import Row
from lossproof.checking.answers import by_pieces, value
from lossproof.checking.findings import Diagnosis, Slip
from lossproof.checking.grading import CLEAR, ENOUGH, GLARING, REMOTE, Grade, Results, some
from lossproof.checking.grid import CENTRE, Grid, Probe, Setting
from lossproof.formula.pieces import substitute
from lossproof.formula.reading import Formula

_PLATEAU = 3  # different scores with one result are no accident
_FLAT = 1e-3  # the relative change along a plateau, which an added epsilon only tends to
_EPSILON = sp.Symbol("_epsilon", real=True)
_EPSILONS = [float(f"1e-{k}") for k in range(2, 17)]
_EXPLAINED = 0.2  # of an error, the most that the right guess leaves: the rest is rounding
_LABELS = [10.0**k for k in (1, 2, 3, 4, 5, 6, 8, 10)]  # sizes, and their reciprocals too
_LEAST_SHIFT = 1e-12  # of a label: less may be rounding
_STEADY = 10  # times its spread over the scores, for a shift not to be noise
_QUARTILES = (0.25, 0.5, 0.75)


def of_scores(results: Results) -> list[Diagnosis]:
    """What cuts short a function that has wrong results."""
    plateau = _plateau(results)
    # Where a derivative is flat, any epsilon fits.
    return plateau + (_epsilon(results) if not (plateau and results.entry) else [])


def _plateau(results: Results) -> list[Diagnosis]:
    """Each line with a glaring error is right in the middle, and levels off in a tail."""
    lines: dict[Setting, list[Probe]] = defaultdict(list)
    for sample in results.finite():
        lines[sample.setting].append(sample)
    glaring = {s.setting for s in results.having(Grade.WRONG) if results.is_glaring(s)}
    # The search leaves single samples on many lines, which show no shape.
    whole = dict.fromkeys(s.setting for s in results.grid.samples if s.setting in glaring)
    ends = [_far_end(results, sorted(lines[line], key=lambda s: s.score)) for line in whole]
    if not ends or not all(ends):
        return []
    end = min(filter(None, ends), key=results.grid.complexity)
    if abs(results[end]) <= _FLAT * results.typical and results.entry:
        what = "It drops to 0 in a tail, as the slope of a clamp or of log(x + 1e-7) does."
        return [(Slip.CLIPPING, what)]
    what = f"It levels off in a tail of {end.moving}."
    return [(Slip.CLIPPING, f"{what} A clamp, an added epsilon or rounding cuts it short.")]


def _far_end(results: Results, line: list[Probe]) -> Probe | None:
    """Of a plateau. That lies at 0, or at a level that the truth passes on its way there."""
    floor = _FLAT * results.typical

    def is_at(level: float, sample: Probe) -> bool:
        return math.isclose(results[sample], level, rel_tol=_FLAT, abs_tol=_FLAT * floor)

    for inwards in (line, line[::-1]) if line else ():
        level = results[inwards[0]]
        flat = list(itertools.takewhile(functools.partial(is_at, level), inwards))
        right = [s for s in inwards[len(flat) :] if not results.is_glaring(s)]
        if len(flat) < _PLATEAU or sum(CLEAR < s.distance <= CENTRE for s in right) < ENOUGH:
            continue
        passed = list(map(results.true, inwards[: inwards.index(right[0]) + 1]))
        is_wrong = results.is_glaring(inwards[0]) and Grade.WRONG in map(results.grade, flat)
        if is_wrong and (abs(level) <= floor or min(passed) <= level <= max(passed)):
            return inwards[0]
    return None


def _epsilon(results: Results) -> list[Diagnosis]:
    """The errors are those of the formula with a small number added in one kind of place."""
    wrong = [(s, results[s]) for s in some(results.having(Grade.WRONG))]
    for place, loss in _with_epsilon(results.grid.formula) if len(wrong) >= ENOUGH else ():
        guess = by_pieces(loss, results.entry)
        for epsilon in _EPSILONS:
            misses = (
                s
                for s, got in wrong
                if not abs(got - value(guess, s.row | {_EPSILON.name: epsilon}))
                < _EXPLAINED * min(abs(got - results.true(s)), abs(got) + results.typical)
            )
            if not any(itertools.islice(misses, len(wrong) // 3, None)):
                return [(Slip.CLIPPING, f"It acts as if {epsilon:g} were added {place}.")]
    return []


def _with_epsilon(formula: Formula) -> Iterator[tuple[str, sp.Expr]]:
    def moves(x: sp.Expr) -> bool:
        return substitute(x, formula.meanings).has(*formula.scores)

    def below(x: sp.Expr) -> sp.Expr | None:
        return 1 / (1 / x + _EPSILON) if x.exp.could_extract_minus_sign() else None

    loss, e = formula.written, _EPSILON
    places = {
        "inside a logarithm": {x: sp.log(x.args[0] + e) for x in loss.atoms(sp.log)},
        "under a root": {x: sp.sqrt(x.args[0] ** 2 + e) for x in loss.atoms(sp.Abs)}
        | {x: (x.base + e) ** x.exp for x in loss.atoms(sp.Pow) if not x.exp.is_Integer},
        "to a denominator": {x: below(x) for x in loss.atoms(sp.Pow, sp.exp) if below(x)},
    }
    for place, changes in places.items():
        if moving := {old: new for old, new in changes.items() if moves(old)}:
            yield place, substitute(substitute(loss, moving), formula.meanings)


def of_labels(results: Results) -> tuple[Diagnosis, Probe] | None:
    """How the function changes a label, and a sample that shows it."""
    for y in results.grid.formula.labels if not results.grid.subject.takes_probabilities else ():
        if found := _levelled(results, y) or _moved(results, y):
            return found
    return None


def _levelled(results: Results, y: sp.Symbol) -> tuple[Diagnosis, Probe] | None:
    """It is right for some labels, and takes no notice of how far out another lies."""
    grid, wrong = results.grid, results.having(Grade.WRONG)
    central = [s for s in results.finite() if CLEAR < s.distance <= CENTRE]
    sound = {s.row[y.name] for s in central} - {s.row[y.name] for s in wrong}
    if len(sound) < 2 or grid.formula.domains[y].values:
        return None
    rows = [s.row for s in central if s.row[y.name] in sound]
    for near, far in (*_far_labels(grid, y, rows[0]), *_far_labels(grid, y, rows[-1])):
        if _is_blind(results, near, far):
            a, b = (s.row[y.name] for s in (near, far))
            text = f"It gives one result for {y} = {a:g} and {b:g}, so it clips {y}."
            return (Slip.CLIPPING, text), far if results.grade(far) == Grade.WRONG else near
    return None


def _far_labels(grid: Grid, y: sp.Symbol, row: Row) -> Iterator[list[Probe]]:
    """Pairs of samples that differ in `y` alone, with scores as in `row` or that suit the label."""
    z = grid.formula.scores[0]
    for side, power in itertools.product((1, -1), repeat=2):
        for a, b in itertools.pairwise(side * size**power for size in _LABELS):
            if all(grid.formula.assumed.admits(row | {y.name: x}) for x in (a, b)):
                for score in (row[z.name], a, math.log(abs(a))):
                    yield [grid.at(z, row | {z.name: score, y.name: x}) for x in (a, b)]


def _is_blind(results: Results, near: Probe, far: Probe) -> bool:
    if (got := results.aside(near)) != results.aside(far) or not math.isfinite(got):
        return False
    differ = not math.isclose(results.true(near), results.true(far), rel_tol=GLARING)
    return differ and Grade.WRONG in (results.grade_of(near, got), results.grade_of(far, got))


def _moved(results: Results, y: sp.Symbol) -> tuple[Diagnosis, Probe] | None:
    """At an end of the label's domain, its errors are those of a label a little way inside."""
    formula = results.grid.formula
    missed = [s for s in results.having(Grade.IMPRECISE, Grade.WRONG) if s.distance < REMOTE]
    for end, side in zip(formula.domains[y].float_limits(), (1, -1), strict=True):
        mine = some([s for s in missed if s.row[y.name] == end])
        if len(mine) < ENOUGH:
            continue
        slope = by_pieces(formula.expr, (*results.entry, y))
        errors = np.array([results[s] - results.true(s) for s in mine])
        slopes = [value(slope, s.row) for s in mine]
        with np.errstate(all="ignore"):
            low, shift, high = np.quantile(side * errors / slopes, _QUARTILES, method="lower")
            if max(_LEAST_SHIFT, _STEADY * (high - low)) < shift < 1 / 2:
                taken = f"{end:g} {'+' if side > 0 else '-'} {shift:.2g}".removeprefix("0 + ")
                text = f"It takes {y} = {end:g} for {taken}, so it clips or smooths {y}."
                return (Slip.CLIPPING, text), min(mine, key=results.grid.complexity)
    return None
