import functools
import itertools
import operator
import re

import mpmath
import numpy as np
import pytest
import sympy as sp

import lossproof as lp
from lossproof.calculus.classes.steps import ClassCalculus
from lossproof.calculus.identities import WrongStep
from lossproof.calculus.lift import Column, Diagonal
from lossproof.calculus.rules import partial
from lossproof.document import LOSS, Chain, Step
from lossproof.formula import classes
from lossproof.formula.reading import read
from lossproof.formula.vectors import K, total

P = {"p": "softmax(z)"}
LOSSES = {
    "cross-entropy": ("-sum(y*log(p))", P),
    "log-sum-exp": ("logsumexp(z) - z_y",),
    "smoothing": ("-sum(q*log(p))", P | {"q": "(1-epsilon)*y + epsilon/K"}, "0 <= epsilon <= 1"),
    "distillation": ("T^2*sum(q*log(q/p))", {"p": "softmax(z/T)", "q": "softmax(y/T)"}, "T > 0"),
    "rows": ("sum(y*log(y/p))", P, "y in [0, 1]"),
    "focal": ("-(1-p_t)^gamma*log(p_t)", P | {"p_t": "sum(y*p)"}, "gamma >= 0"),
    "Brier": ("sum((p-y)^2)", P),
    "hinge": (r"\sum_{k \ne y} \max(0, 1 + z_k - z_y)^2",),
    "margin": ("-log(softmax(s*(z - m*y)))[y]", None, "s > 0"),
    "z-loss": ("logsumexp(z) - z_y + a*logsumexp(z)^2",),
}
COUNT, TRUE = 4, 2  # more classes than a step is checked on
SCORES, ROW = [0.5, -1.25, 0.75, 1.5], [0.125, 0.5, 0.25, 0.375]


@functools.cache
def derived(name):
    return lp.derive(*LOSSES[name])


def printed(name, sections):
    return re.sub(r"\s+", " ", derived(name).text(sections=sections))


@functools.cache
def true_derivatives(name):
    """By finite differences in 40 digits, of the loss written out. Every parameter is 0.75."""
    whole = classes.written_out(derived(name).understood, COUNT, TRUE)
    fixed = dict(zip(whole.labels, ROW, strict=False)) | dict.fromkeys(whole.parameters, 0.75)
    loss, units = (
        sp.lambdify(whole.scores, whole.expr.xreplace(fixed), "mpmath"),
        np.eye(COUNT, dtype=int),
    )
    with mpmath.workdps(40):
        gradient = [[mpmath.diff(loss, SCORES, j.tolist())] for j in units]
        hessian = [[mpmath.diff(loss, SCORES, (j + k).tolist()) for k in units] for j in units]
    return np.array(gradient, float), np.array(hessian, float)


def value(d, expr, **indices):
    """Of an entry with indices, by the documented meaning of its symbols."""
    symbols, formula = d.symbols, d.understood
    at = {
        symbols[name]: x
        for name, x in (indices | {"c": TRUE, "K": COUNT}).items()
        if name in symbols
    }
    labels = np.eye(COUNT)[TRUE] if formula.takes_class_numbers else ROW
    numbers = dict.fromkeys(formula.parameters, 0.75)
    for i in range(COUNT):
        numbers |= {symbols["z"][i]: SCORES[i], symbols["y"][i]: labels[i]}
    for (name, meaning), i in itertools.product(d.definitions.items(), range(COUNT)):
        entry = meaning.xreplace({symbols["j"]: sp.S(i), K: sp.S(COUNT)})
        numbers[name.base[i]] = written_out(entry).xreplace(numbers)
    return float(written_out(expr.xreplace(at)).xreplace(numbers))


def written_out(expr):
    def added(term, limits):
        return sp.Add(*(term.xreplace({limits[0]: sp.Integer(i)}) for i in range(COUNT)))

    return expr.replace(sp.Sum, added)


@pytest.mark.parametrize("name", LOSSES)
def test_every_step_is_proved_and_the_entries_are_the_derivatives(name):
    d = derived(name)
    assert {step.status for step in d.steps} == {"proved"}
    gradient, hessian = true_derivatives(name)
    for j, k in ((0, 0), (TRUE, TRUE), (1, 3), (TRUE, 0), (3, TRUE)):
        assert value(d, d.gradient, j=j) == pytest.approx(gradient[j, 0], abs=1e-12)
        assert value(d, d.hessian, j=j, k=k) == pytest.approx(hessian[j, k], abs=1e-12)


@pytest.mark.parametrize("name", ["focal", "Brier", "hinge", "rows"])
def test_the_matrix_forms_have_those_entries(name):
    d = derived(name)
    calculus = d._contents.calculus
    n = calculus.notation

    def entries(vector):
        masks = {x: sp.Dummy(real=True) for x in vector.atoms(sp.Indexed, sp.Sum)}
        entry = calculus.indexed(calculus.opened(n.at(vector.xreplace(masks), n.j)))
        entry = entry.xreplace({mask: x for x, mask in masks.items()})
        return np.array([[value(d, entry, j=j)] for j in range(COUNT)])

    def matrix(form):
        if isinstance(form, sp.MatAdd | sp.MatMul):
            join = operator.add if form.is_Add else np.dot
            return functools.reduce(join, map(matrix, form.args))
        if isinstance(form, Column | Diagonal):
            column = entries(form.args[0])
            return column if isinstance(form, Column) else np.diagflat(column)
        return matrix(form.arg).T if form.is_Matrix else entries(form).item(0)

    gradient, hessian = true_derivatives(name)
    np.testing.assert_allclose(entries(calculus.result(1)), gradient, atol=1e-12)
    np.testing.assert_allclose(matrix(calculus.result(2)), hessian, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "gradient", "hessian"),
    [
        ("cross-entropy", "p − y", "diag(p) − p pᵀ"),
        ("log-sum-exp", "p − y", "diag(p) − p pᵀ"),
        ("smoothing", "p − q", "diag(p) − p pᵀ"),
        ("distillation", "T(p − q)", "diag(p) − p pᵀ"),
        ("margin", "s(p − y)", "s²(diag(p) − p pᵀ)"),
        ("rows", "p Σₖ yₖ − y", "(Σₖ yₖ)(diag(p) − p pᵀ)"),
    ],
)
def test_the_results_are_the_textbook_s(name, gradient, hessian):
    assert f"∇ ℓ = {gradient} gradient ∇² ℓ = {hessian} Hessian" in printed(name, "results")


def test_cross_entropy_reads_as_in_a_course():
    text = printed("cross-entropy", "link,gradient,cost,binary")
    lines = (
        "= log(S) − z_c",
        "= pₖ(δⱼₖ − pⱼ)",
        "= pⱼ Σₖ yₖ − yⱼ contract the delta = pⱼ − yⱼ y adds up to 1",
        "∂J/∂W = 1/m · Xᵀ(P − Y)",
        "Dⱼₖ = diag(pⱼ δⱼₖ − pⱼ pₖ)",
        "Only differences of scores matter",
        "Two classes give the logistic loss",
    )
    places = [text.index(line) for line in lines]
    assert places == sorted(places)


def test_what_holds_only_for_some_losses_is_said_only_of_them():
    assert "Only differences" not in printed("z-loss", "cost")
    assert "logistic" not in printed("Brier", "binary")
    assert "vanishes where each pₖ = qₖ" in printed("smoothing", "prediction")
    assert "not shown" in printed("focal", "prediction")


def test_a_sum_s_name_is_defined_in_each_section_that_uses_it():
    assert "Here A = Σₖ pₖ(pₖ − yₖ)" in printed("Brier", "cost")


def wrong_steps(n):
    (p,), z_j, z_k = n.shares, n.entry(n.z, n.j), n.entry(n.z, n.k)
    p_j, p_k, y_j = n.entry(p, n.j), n.entry(p, n.k), n.entry(n.y, n.j)
    return [
        (partial(LOSS, z_j), y_j - p_j),
        (partial(LOSS, z_j), p_j - 1),
        (partial(LOSS, z_j, z_k), -p_j * p_k),
        (partial(LOSS, z_j, z_k), p_j * (1 - p_k)),
        (total(p**2), sp.S.One),
        (total(n.units[n.j] * p), p_k),
    ]


def test_each_of_the_two_checks_rejects_a_wrong_step():
    calculus = ClassCalculus(read(*LOSSES["cross-entropy"]))
    for before, after in wrong_steps(calculus.notation):
        assert not calculus.prover.equal(before, after)
        with pytest.raises(WrongStep):
            calculus.proved(Chain(before, (Step("", after),)))


def test_what_holds_only_for_three_classes_is_not_proved():
    calculus = ClassCalculus(read(*LOSSES["cross-entropy"]))
    (step,) = calculus.proved(Chain(K, (Step("", sp.Integer(3)),))).steps
    assert step.status == "checked"


def test_indices_avoid_the_formula_s_own_names():
    d = lp.derive("k*logsumexp(z) - c*z_y + j*sum(z^2)")
    assert not {"j", "k", "c"} & {str(i) for x in d.hessian.atoms(sp.Indexed) for i in x.indices}
    assert {step.status for step in d.steps} == {"proved"}
