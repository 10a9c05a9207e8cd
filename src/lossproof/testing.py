"""Hypothesis strategies and assertions for your own test suite.

`loss` is a name, a formula or a derivation; the other arguments are those of `derive`.
"""

import operator
from collections.abc import Callable
from typing import Unpack

import numpy as np
import sympy as sp
from hypothesis import strategies as st
from numpy.typing import ArrayLike

from lossproof.algebra import sampling
from lossproof.algebra.box import Box
from lossproof.backends.tests import probes, properties
from lossproof.checking.checker import Checked, check, formula_of
from lossproof.checking.subject import Subject
from lossproof.errors import LossproofError
from lossproof.formula.arguments import Assume, Let, Names, Reading, Written
from lossproof.formula.reading import Formula
from lossproof.loading import LossLike
from lossproof.runtime import Array

__all__ = [
    "assert_convex",
    "assert_matches_finite_differences",
    "assert_matches_formula",
    "data_sets",
    "labels",
    "parameters",
    "rows",
    "scores",
]

Entries = float | Array  # of one row: its score or label, or several

KINDS = ("plain", "separable", "collinear", "badly scaled")
_SETTINGS = 4  # of the label and the parameters, whose kinks the scores may sit on
_GAP = 1 / 64  # between separable classes: one step of the matrices' entries


def scores(
    loss: "LossLike | None" = None,
    *,
    let: Let = None,
    assume: Assume = None,
    scores: Names = None,
    labels: Names = None,
    prediction: "Written | None" = None,
    density: bool = False,
    **values: float,
) -> st.SearchStrategy[Entries]:
    """One row's score, or array of scores: everyday ones, both tails, zero, and the kinks.

    Where a kink moves with the label or a parameter, give their `values`, or use `rows`.
    """
    if loss is None:
        return properties.scores()
    formula = formula_of(
        loss,
        let=let,
        assume=assume,
        scores=scores,
        labels=labels,
        prediction=prediction,
        density=density,
    )
    formula = probes.in_few_classes(formula)
    if unknown := values.keys() - {s.name for s in (*formula.labels, *formula.parameters)}:
        raise LossproofError(f"The formula has no label or parameter {min(unknown)!r}.")
    box = Box.around(formula)
    settings = {z: sampling.settings(probes.along(box, z), _SETTINGS) for z in formula.scores}
    return _row(*(_scores(formula, z, [x | values for x in settings[z]]) for z in formula.scores))


def labels(loss: LossLike, **reading: Unpack[Reading]) -> st.SearchStrategy[Entries]:
    """One row's label, or array of labels, of everyday size in the domain or at its closed ends."""
    subject = Subject(formula_of(loss, **reading), {})
    formula = subject.formula
    if not formula.labels:
        raise LossproofError(f"{subject.understood.text!r} has no label {formula.label}.")
    if subject.understood.takes_class_numbers:
        return st.integers(0, len(formula.scores) - 1)
    names = [y.name for y in formula.labels]
    drawn = _values(formula, formula.labels).map(subject.with_probabilities)
    return drawn.map(lambda row: np.array([row[y] for y in names]) if names[1:] else row[names[0]])


def parameters(loss: LossLike, **reading: Unpack[Reading]) -> st.SearchStrategy[dict[str, float]]:
    """A value in its domain for each parameter, to pass with `**`."""
    formula = formula_of(loss, **reading)
    return _values(formula, formula.parameters)


def rows(loss: LossLike, **reading: Unpack[Reading]) -> st.SearchStrategy[dict[str, Entries]]:
    """Each score, label and parameter by name, so that a score can sit on that row's own kinks."""
    formula = formula_of(loss, **reading)
    if formula.over_classes:
        label = {formula.label.name: labels(loss, **reading)} if formula.has_label else {}
        arrays = st.fixed_dictionaries({formula.score.name: scores(loss, **reading), **label})
        return st.builds(operator.or_, arrays, _values(formula, formula.parameters))
    return _rows(formula)


@st.composite
def _rows(draw: st.DrawFn, formula: Formula) -> dict[str, Entries]:
    row = draw(_values(formula, tuple(formula.domains)))
    for z in reversed(formula.scores):  # the first comes last, since its kinks move with the rest
        row[z.name] = draw(_scores(formula, z, [row]))
    return {**row}


def data_sets(
    loss: LossLike = "logistic", kind: str | None = None, **reading: Unpack[Reading]
) -> st.SearchStrategy[tuple[Array, Array]]:
    """`(X, y)` with 8 to 30 rows, 2 to 4 columns and at least two different labels.

    | kind | |
    |---|---|
    | plain | entries in [-1, 1] |
    | separable | a plane parts the least label from the greatest, with a gap |
    | collinear | the last column is an exact combination of the others |
    | badly scaled | columns on scales from 1e-8 to 1e8, and the last far from zero |
    | None | any of these |
    """
    if kind not in (None, *KINDS):
        raise LossproofError(f"Unknown kind {kind!r}. The kinds are {', '.join(KINDS)}.")
    label, subject = labels(loss, **reading), Subject(formula_of(loss, **reading), {})
    first, *rest = (sorted(sampling.typical(y, subject.box)) for y in subject.formula.labels)
    names = [y.name for y in subject.formula.labels]
    # The response goes from its least to its greatest, and any other labels the opposite way.
    ends = [[first[i], *(values[~i] for values in rest)] for i in (0, -1)]
    ends = [[*subject.with_probabilities(dict(zip(names, x, strict=True))).values()] for x in ends]
    dtype = int if subject.understood.takes_class_numbers else float
    kinds = st.sampled_from([kind] if kind else KINDS)
    return _data_sets(label, np.array(ends, dtype).squeeze(), kinds)


@st.composite
def _data_sets(
    draw: st.DrawFn, label: st.SearchStrategy, ends: Array, kinds: st.SearchStrategy
) -> tuple[Array, Array]:
    kind, count, width = draw(kinds), draw(st.integers(8, 30)), draw(st.integers(2, 4))
    X = draw(properties.matrices(count, width))
    X[: width + 1] = np.eye(width + 1, width)  # so that only "collinear" lacks full rank
    y = np.array([*ends, *draw(st.lists(label, min_size=count - 2, max_size=count - 2))])
    mixture = X[:, :-1] @ draw(properties.matrices(width - 1))
    if kind == "separable":
        response = y.reshape(count, -1)[:, 0]
        above = response > response[:2].mean()
        X[:, -1] = mixture + np.where(above, 1, -1) * (np.abs(X[:, -1]) + _GAP)
        y = ends[above.astype(int)]
    elif kind == "collinear":
        X[:, -1] = mixture
    elif kind == "badly scaled":
        X[:, -1] += draw(st.sampled_from([1e3, 1e6]))
        X *= [1e-8, *(10.0 ** draw(st.integers(-8, 8)) for _ in range(width - 2)), 1e8]
    return X, y


def assert_matches_formula(loss: LossLike, *given: Checked, **options: object) -> None:
    """Takes the arguments of `lossproof.check`, and fails with its report unless that is ok."""
    __tracebackhide__ = True
    report = check(loss, *given, **options)  # type: ignore[arg-type]
    if not report.ok:
        raise AssertionError(str(report))


def assert_matches_finite_differences(
    function: Callable,
    derivative: Callable,
    z: ArrayLike,
    *others: ArrayLike,
    limits: ArrayLike = properties.ANY_FLOAT,
    **values: ArrayLike,
) -> None:
    """Fail if `derivative(z, *others, **values)` contradicts finite differences of `function`.

    No formula is needed, and kinks do no harm. `z` is one row's score, or its several scores.
    `limits` are the least and greatest value allowed, or such a pair for each score.
    """
    function, derivative = (_of_scores(f, others, values) for f in (function, derivative))
    properties.assert_derivative(function, derivative, z, limits)


def assert_convex(
    function: Callable, a: ArrayLike, b: ArrayLike, *others: ArrayLike, **values: ArrayLike
) -> None:
    """Fail if `function(z, *others, **values)` rises above its chord from z = a to z = b."""
    properties.assert_convex(_of_scores(function, others, values), a, b)


def _of_scores(function: Callable, others: tuple, values: dict) -> properties.Kernel:
    """Each row gets a copy of the label."""
    label, rest = others[:1], others[1:]
    return lambda z: function(z, *(np.array([y] * len(z)) for y in label), *rest, **values)


def _row(*each: st.SearchStrategy[float]) -> st.SearchStrategy[Entries]:
    return properties.together(*each) if each[1:] else each[0]


def _scores(formula: Formula, z: sp.Symbol, settings: list[probes.Row]) -> st.SearchStrategy[float]:
    marks = {x for setting in settings for x in probes.landmarks(formula, z, setting)}
    return properties.scores(formula.domains[z].float_limits(), sorted(marks, key=abs))


def _values(formula: Formula, symbols: tuple) -> st.SearchStrategy[dict[str, float]]:
    return st.fixed_dictionaries(
        {s.name: probes.values_of(s, Box.around(formula)) for s in symbols}
    )
