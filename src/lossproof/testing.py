"""Hypothesis strategies and assertions for your own test suite.

`loss` is a name, a formula or a derivation; the other arguments are those of `derive`.
"""

from collections.abc import Callable
from typing import Unpack

import numpy as np
from hypothesis import strategies as st
from numpy.typing import ArrayLike

from lossproof.algebra import sampling
from lossproof.algebra.box import Box
from lossproof.backends.tests import probes, properties
from lossproof.checking.checker import Checked, check, formula_of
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
) -> st.SearchStrategy[float]:
    """Scores in the domain: everyday ones, both tails, zero, and the kinks.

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
    if unknown := values.keys() - {s.name for s in formula.domains if s != formula.score}:
        raise LossproofError(f"The formula has no label or parameter {min(unknown)!r}.")
    return _scores(
        formula, [setting | values for setting in sampling.settings(Box.around(formula), _SETTINGS)]
    )


def labels(loss: LossLike, **reading: Unpack[Reading]) -> st.SearchStrategy[float]:
    """Labels of everyday size in the domain, with its closed ends."""
    formula = formula_of(loss, **reading)
    if not formula.has_label:
        raise LossproofError(f"{formula.text!r} has no label {formula.label}.")
    return probes.values_of(formula.label, Box.around(formula))


def parameters(loss: LossLike, **reading: Unpack[Reading]) -> st.SearchStrategy[dict[str, float]]:
    """A value in its domain for each parameter, to pass with `**`."""
    formula = formula_of(loss, **reading)
    return _values(formula, formula.parameters)


def rows(loss: LossLike, **reading: Unpack[Reading]) -> st.SearchStrategy[dict[str, float]]:
    """z, y and the parameters together, so that z can sit on that row's own kinks."""
    formula = formula_of(loss, **reading)
    return _values(formula, tuple(formula.domains)[1:]).flatmap(
        lambda setting: _scores(formula, [setting]).map(
            lambda z: {formula.score.name: z, **setting}
        )
    )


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
    label, formula = labels(loss, **reading), formula_of(loss, **reading)
    typical = sampling.typical(formula.label, Box.around(formula))
    kinds = st.sampled_from([kind] if kind else KINDS)
    return _data_sets(label, (min(typical), max(typical)), kinds)


@st.composite
def _data_sets(
    draw: st.DrawFn, label: st.SearchStrategy, ends: tuple[float, float], kinds: st.SearchStrategy
) -> tuple[Array, Array]:
    kind, count, width = draw(kinds), draw(st.integers(8, 30)), draw(st.integers(2, 4))
    X = draw(properties.matrices(count, width))
    X[: width + 1] = np.eye(width + 1, width)  # so that only "collinear" lacks full rank
    y = np.array([*ends, *draw(st.lists(label, min_size=count - 2, max_size=count - 2))])
    mixture = X[:, :-1] @ draw(properties.matrices(width - 1))
    if kind == "separable":
        above = y > (ends[0] + ends[1]) / 2
        X[:, -1] = mixture + np.where(above, 1, -1) * (np.abs(X[:, -1]) + _GAP)
        y = np.where(above, ends[1], ends[0])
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
    z: float,
    *others: ArrayLike,
    limits: properties.Limits = properties.ANY_FLOAT,
    **values: ArrayLike,
) -> None:
    """Fail if `derivative(z, *others, **values)` contradicts finite differences of `function`.

    No formula is needed, and kinks do no harm. `limits` are the least and greatest z allowed.
    """
    function, derivative = (_of_scores(f, others, values) for f in (function, derivative))
    properties.assert_derivative(function, derivative, z, limits)


def assert_convex(
    function: Callable, a: float, b: float, *others: ArrayLike, **values: ArrayLike
) -> None:
    """Fail if `function(z, *others, **values)` rises above its chord from z = a to z = b."""
    properties.assert_convex(_of_scores(function, others, values), a, b)


def _of_scores(function: Callable, others: tuple, values: dict) -> Callable[[Array], Array]:
    return lambda z: function(z, *(np.full(z.shape, x) for x in others[:1]), *others[1:], **values)


def _scores(formula: Formula, settings: list[probes.Row]) -> st.SearchStrategy[float]:
    marks = {z for setting in settings for z in probes.landmarks(formula, setting)}
    return properties.scores(formula.domains[formula.score].float_limits(), sorted(marks, key=abs))


def _values(formula: Formula, symbols: tuple) -> st.SearchStrategy[dict[str, float]]:
    return st.fixed_dictionaries(
        {s.name: probes.values_of(s, Box.around(formula)) for s in symbols}
    )
