import pytest
import sympy as sp

from lossproof.calculus.lift import Lift
from lossproof.calculus.steps import Calculus
from lossproof.document import Nabla
from lossproof.formula.reading import read
from lossproof.render.prose import cost
from lossproof.render.terminal import terminal


def printed(*formula):
    return terminal("", cost.sections(Calculus(read(*formula))))


def test_logistic_cost_ends_in_the_matrix_forms():
    text = printed("logistic")
    for line in (
        "= 1/m · Σᵢ (pᵢ − yᵢ) xᵢⱼ",
        "∂J/∂b = 1/m · Σᵢ (pᵢ − yᵢ) ",
        "∇ J = 1/m · Xᵀ(p − y)\n",
        "∇² J = 1/m · Xᵀ D X\n",
        "D = diag(p(1 − p))\n",
        "∇ J_λ = 1/m · Xᵀ(p − y) + λ/m · I₀ w\n",
        "∇² J_λ = 1/m · Xᵀ D X + λ/m · I₀\n",
    ):
        assert line in text
    assert "normal equations" not in text


def test_poisson_ends_in_its_own_names():
    assert "∇ J = 1/m · Xᵀ(μ − y)\n" in printed("poisson")


def test_notation_avoids_the_formula_s_own_names():
    text = printed("m*b*lambda*(z-y)^4")
    assert "/M · Xᵀ((z − y)³) + κ/M · I₀ w" in text
    assert "∂J/∂b₀" in text


@pytest.mark.parametrize(
    "formula",
    [("logistic",), ("huber",), ("negative_binomial",), ("probit",), ("focal",), ("3*(z-y)^2",)],
    ids=lambda formula: formula[0],
)
def test_matrix_forms_are_the_derivatives_of_an_explicit_cost(formula, small_model):
    calculus = Calculus(read(*formula))
    lift = Lift(calculus)
    model = small_model(lift, cost.sections(calculus), labels=(0, 1, 1, 0))
    for name, strength in ((lift.J, 0), (sp.Symbol(f"J_{lift.strength}"), model.STRENGTH)):
        gradient, hessian = model.slopes(strength)
        assert model.value(model.shown[Nabla(name, 1)]) == pytest.approx(gradient, abs=1e-10)
        assert model.value(model.shown[Nabla(name, 2)]) == pytest.approx(hessian, abs=1e-10)


@pytest.mark.parametrize(
    "formula",
    [("squared",), ("(y-mu)^2/s", {"mu": "z"}, "s > 0"), ("(log(y)-z)^2", None, "y > 0")],
    ids=lambda formula: formula[0],
)
def test_the_normal_equations_are_solved_with_and_without_a_ridge(formula, small_model):
    calculus = Calculus(read(*formula))
    lift = Lift(calculus)
    _, solved = cost.sections(calculus)
    model = small_model(lift, [solved], labels=(1, 4, 2, 7))
    forms = [c.steps[-1].result for c in solved.blocks if getattr(c, "start", 0) == lift.weights]
    for form, strength in zip(forms, (0, model.STRENGTH), strict=True):
        gradient, _ = model.slopes(strength, at=model.value(form))
        assert gradient == pytest.approx(0 * gradient, abs=1e-10)


@pytest.mark.parametrize("formula", ["-(z-y)^2", "a*(z-y)^2", "(z-y)^2 + (z > 0)", "y*(z-y)^2"])
def test_other_quadratics_get_no_normal_equations(formula):
    assert "normal equations" not in printed(formula)
