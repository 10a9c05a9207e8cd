import pytest

from lossproof.calculus.identities import WrongStep
from lossproof.calculus.lift import Lift
from lossproof.calculus.steps import Calculus
from lossproof.formula.reading import read
from lossproof.render.terminal import terminal


def printed(*formula):
    return terminal("", [Lift(Calculus(read(*formula))).section()])


def test_logistic_cost_ends_in_the_matrix_forms():
    text = printed("logistic")
    for line in (
        "= 1/m · Σᵢ (σ(zᵢ) − yᵢ) xᵢⱼ",
        "∇ J = 1/m · Xᵀ(σ − y)\n",
        "∇² J = 1/m · Xᵀ D X\n",
        "∇ J_λ = 1/m · Xᵀ(σ − y) + λ/m · w\n",
        "∇² J_λ = 1/m · Xᵀ D X + λ/m · I\n",
        "checked against finite differences",
    ):
        assert line in text


@pytest.mark.parametrize("name", ["huber", "negative_binomial", "probit"])
def test_other_losses_pass_the_check_on_explicit_matrices(name):
    assert "checked against finite differences" in printed(name)


def test_a_wrong_matrix_form_is_caught():
    lift = Lift(Calculus(read("logistic")))
    lift.curvature *= 2
    with pytest.raises(WrongStep):
        lift.section()


def test_notation_avoids_the_formula_s_own_names():
    text = printed("m*b*lambda*(z-y)^2")
    assert "∇ J_κ = 1/M · Xᵀ g + κ/M · w" in text
    assert "∂J/∂b₀" in text
