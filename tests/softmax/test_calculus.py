import dataclasses

import pytest
import sympy as sp

from lossproof.calculus.identities import WrongStep
from lossproof.document import Chain, Step
from lossproof.formula.reading import read
from lossproof.prove.checker import Rejected
from lossproof.softmax import checking, convexity, matrices, slopes, stable
from lossproof.softmax.binary import two_classes
from lossproof.softmax.indexed import contract, differentiate
from lossproof.softmax.notation import K, S, T, c, ell, j, k, mu, p, q, r, slope, t, total, v, y, z
from lossproof.softmax.slopes import result

delta = sp.KroneckerDelta(j, k)


def test_gradient_and_hessian_end_in_the_textbook_forms():
    assert result(slopes.gradient()) == p[j] - y[j]
    assert result(slopes.hessian()) == delta * p[j] - p[j] * p[k]
    assert slopes.prediction() == p[j]


def test_they_also_hold_for_more_classes_than_each_step_is_checked_on():
    at = {K: 4, j: 3, k: 1}
    for chain in (slopes.gradient(), slopes.hessian()):
        assert checking.is_zero(checking.written_out(chain.start - result(chain), at))


def test_a_delta_picks_one_term():
    assert contract(total(delta * v[k] ** 2 + 3)) == v[j] ** 2 + 3 * K


def test_differentiating_by_a_bound_index_is_refused():
    with pytest.raises(ValueError, match="bound"):
        differentiate(total(z[k] ** 2), k)


@pytest.mark.parametrize("check", [checking.equal, checking.equal_written_out])
@pytest.mark.parametrize(
    ("left", "wrong"),
    [
        (slope(ell, j), y[j] - p[j]),
        (slope(ell, j), p[j] - 1),
        (slope(ell, j, k), -p[j] * p[k]),
        (slope(ell, j, k), p[j] * (1 - p[k])),
        (slope(S, j), S),
        (total(p[k] ** 2), sp.S.One),
        (total(p[k] * (v[k] - mu) ** 2), total(p[k] * v[k] ** 2)),
    ],
)
def test_each_check_rejects_a_wrong_step(check, left, wrong):
    assert not check(left, wrong)


def test_a_chain_with_a_wrong_step_raises():
    with pytest.raises(WrongStep):
        checking.checked(total(p[k]), Step("right", sp.S.One), Step("wrong", K))


@pytest.mark.parametrize("name", [S, T, p[1], q[1], r[1], t[1]])
def test_names_that_are_declared_positive_are_so_by_definition(name):
    assert name.is_positive
    assert checking.written_out(name, {K: 3}).is_positive


def test_the_curvature_is_a_variance_and_is_flat_along_ones():
    decided = convexity.decide()
    assert decided.proof.steps[-2].result == total(p[k] * (v[k] - mu) ** 2)
    assert decided.verdict == "convex"
    assert not decided.strict


def test_matrix_forms():
    gradient, hessian = matrices.row_forms()
    column, label = sp.MatrixSymbol("p", K, 1), sp.MatrixSymbol("y", K, 1)
    assert gradient == column - label
    assert set(hessian.args) == {matrices.diag(column), -column * column.T}
    X, P, Y, m = matrices.X, matrices.P, matrices.Y, matrices.m
    assert matrices.cost_forms().gradient == X.T * (P - Y) / m


@pytest.mark.parametrize("form", ["gradient", "hessian_block"])
def test_a_wrong_matrix_form_is_rejected(form):
    forms = matrices.cost_forms()
    with pytest.raises(WrongStep):
        matrices._check(dataclasses.replace(forms, **{form: 2 * getattr(forms, form)}))


def test_two_classes_give_the_logistic_loss():
    assert result(two_classes()[1]) == read("logistic").expr


def test_the_rules_remove_each_cancellation():
    forms = {name: result(chain) for name, chain in stable.forms().items()}
    assert str(forms["value"]) == "log1p(r[c]/t[c])"
    assert forms["gradient_at_label"] == -r[c] / T
    assert forms["hessian_diagonal"] == p[j] * q[j]


@pytest.mark.parametrize("rule", stable.RULES)
@pytest.mark.parametrize(
    "expr", [(1 - p[j]) ** 2 * p[k], 1 - 2 * p[j], sp.log(T / t[j]), sp.log(t[j] * t[k] / T)]
)
def test_each_rule_keeps_the_value_of_other_expressions(rule, expr):
    assert checking.equal(expr, rule(expr))


def test_tampered_evidence_of_convexity_is_rejected():
    decided = convexity.decide()
    start, (*steps, squares, last) = decided.proof.start, decided.proof.steps
    uncentred = Step(squares.rule, total(p[k] * v[k] ** 2))
    for change in (
        {"proof": Chain(start, (*steps, uncentred, last))},
        {"proof": Chain(start, (*steps, last))},
        {"proof": Chain(uncentred.result, (uncentred, last))},
        {"proof": Chain(start, (*steps, squares, Step(last.rule, last.result, ">")))},
        {"strict": True},
    ):
        with pytest.raises(Rejected):
            dataclasses.replace(decided, **change).check()
