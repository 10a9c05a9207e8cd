import functools
import os
import runpy
import subprocess
import sys

import pytest
from hypothesis import Phase, settings

from lossproof.backends.tests.writer import write_tests
from lossproof.formula.catalogue import CORE
from lossproof.formula.reading import read
from lossproof.loading import kernels_for

REFERENCE = "the_kernels_match_the_high_precision_reference"
NORMAL = "u + (y-mu)^2/(2*exp(2*u))"
BINOMIAL = "n*softplus(z) - y*z"
BRIER = "sum((p-y)^2)"
NARROWED = "log(cosh(z - 0.07*y))"
AWKWARD = {
    "max(0, 1 - y*z)": {"assume": "y in {-1, 1}"},
    "z - y*log(z)": {"assume": ["z > 0", "y >= 0"]},
    "where(abs(z) < lambda, z^2, 1)": {"assume": "lambda > 0"},
    NORMAL: {"scores": ["mu", "u"]},
    BINOMIAL: {"labels": ["y", "n"], "assume": "0 <= y <= n"},
    NARROWED: {},
    BRIER: {"let": {"p": "softmax(z)"}},
}


@functools.cache
def sources(loss):
    formula = read(loss, **AWKWARD.get(loss, {}))
    kernels = kernels_for(loss, **AWKWARD.get(loss, {}))
    return formula.name, kernels.source, write_tests(formula, kernels)


def write(folder, loss, patch=""):
    name, module, tests = sources(loss)
    (folder / f"{name}.py").write_text(module + patch, encoding="utf-8")
    (folder / f"test_{name}.py").write_text(tests, encoding="utf-8")
    return folder / f"test_{name}.py"


def generated_tests(folder, loss, patch="", examples=20):
    """The file's tests by name. They take their number of examples from the profile."""
    before = settings.default
    settings.register_profile("brief", max_examples=examples, phases=[Phase.generate])
    settings.register_profile("before", before)
    settings.load_profile("brief")
    try:
        namespace = runpy.run_path(str(write(folder, loss, patch)))
    finally:
        settings.load_profile("before")
    return {name: test for name, test in namespace.items() if name.startswith("test_")}


def spoiled(function, change):
    return (
        f"\n_right = {function}\n"
        f"def {function}(*args, **named):\n"
        f"    z, result = args[0], _right(*args, **named)\n"
        f"    return {change}\n"
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("loss", [*CORE, *AWKWARD])
def test_right_modules_have_their_properties(tmp_path, loss):
    for test in generated_tests(tmp_path, loss).values():
        test()


def test_the_file_runs_under_pytest_with_nothing_of_ours(tmp_path):
    write(tmp_path, "logistic")
    blocked = "import sys; sys.modules.update(lossproof=None, sympy=None, mpmath=None, flint=None)"
    command = [sys.executable, "-c", f"{blocked}; import pytest; sys.exit(pytest.main(['-q']))"]
    alone = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(command, cwd=tmp_path, env=alone, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("loss", ["logistic", "huber"])
@pytest.mark.parametrize("kernel", ["value", "gradient", "hessian", "prediction"])
@pytest.mark.parametrize("where", ["True", "z > 0", "z < 0"])
def test_a_kernel_off_by_one_part_in_a_billion_fails(tmp_path, loss, kernel, where):
    tests = generated_tests(tmp_path, loss, spoiled(kernel, f"result * (1 + 1e-9 * ({where}))"))
    with pytest.raises(AssertionError, match=kernel):
        tests["test_the_kernels_match_the_high_precision_reference"]()


@pytest.mark.parametrize(
    ("test", "function", "change"),
    [
        ("the_prediction_keeps_its_bounds", "prediction", "result * 1.001"),
        ("the_prediction_at_zero", "prediction", "result + 1e-9"),
        ("the_prediction_crosses_that_level_at_zero", "prediction", "1 - result"),
        ("the_decision_boundary_is_at_zero", "classify", "result * (z[0][0] != 0)"),
        ("the_kernels_keep_the_shape_and_never_warn", "value", "result * np.nan"),
        ("the_gradient_matches_finite_differences", "gradient", "result * 1.0001"),
        ("the_hessian_matches_finite_differences", "hessian", "result * 1.0001"),
        ("no_chord_lies_below_the_value", "value", "np.minimum(result, 3)"),
        ("the_hessian_is_never_negative", "hessian", "result - 1e-300"),
        ("the_hessian_is_never_negative", "gradient", "result - 0.01 * np.tanh(z / 9)"),
        ("the_decision_boundary_is_at_zero", "gradient", "result + 0.1"),
        ("the_training_functions_are_built_from_the_kernels", "cost", "result * (1 + 1e-9)"),
        ("the_cost_matches_finite_differences", "cost_gradient", "1.001 * result[0], result[1]"),
    ],
)
def test_each_property_can_fail(tmp_path, test, function, change):
    tests = generated_tests(tmp_path, "logistic", spoiled(function, change), examples=100)
    with pytest.raises((AssertionError, ExceptionGroup)):
        tests[f"test_{test}"]()


@pytest.mark.parametrize(
    ("loss", "test", "function", "change"),
    [
        (NORMAL, "the_gradient_matches_finite_differences", "gradient", "result[..., ::-1]"),
        (NORMAL, "the_gradient_matches_finite_differences", "gradient", "result * [1, 1.0001]"),
        (NORMAL, "the_hessian_matches_finite_differences", "hessian", "np.triu(result)"),
        (NORMAL, "the_cost_matches_finite_differences", "hessian", "np.tril(np.triu(result))"),
        (NORMAL, "the_kernels_keep_the_shape_and_never_warn", "hessian", "result[..., 0]"),
        (NORMAL, REFERENCE, "hessian", "result * [[1, 1], [1 + 1e-9, 1]]"),
        (NORMAL, REFERENCE, "value", "result * (1 + 1e-9 * (z[1] < -5))"),
        (BRIER, REFERENCE, "prediction", "result * (1 + 1e-9)"),
        (BRIER, "many_classes_match_finite_differences", "value", "result * 3 / z.shape[-1]"),
        (BRIER, "the_parts_of_the_hessian_agree_with_the_whole", "hessian_times", "result * 1.001"),
        (BINOMIAL, REFERENCE, "gradient", "result * (1 + 1e-9)"),
    ],
)
def test_a_fault_in_one_entry_fails(tmp_path, loss, test, function, change):
    tests = generated_tests(tmp_path, loss, spoiled(function, change), examples=100)
    with pytest.raises((AssertionError, ExceptionGroup)):
        tests[f"test_{test}"]()


@pytest.mark.parametrize(
    ("loss", "table"), [(NARROWED, "_RANGES"), (BINOMIAL, "_RELATIONS"), ("gamma", "_DOMAINS")]
)
def test_a_module_that_refuses_too_little_fails(tmp_path, loss, table):
    tests = generated_tests(tmp_path, loss, f"\n{table}.clear()\n")
    with pytest.raises(pytest.fail.Exception, match="DID NOT RAISE"):
        tests["test_an_input_that_is_not_served_is_refused"]()


def test_only_what_holds_is_stated():
    assert "0.0 < result < 1.0" in sources("sigmoid")[2]
    assert "test_no_chord" not in sources("sigmoid")[2] + sources("focal")[2]
    assert "keeps_its_bounds" not in sources("squared")[2]
    assert "at_zero" not in sources("z - y*log(z)")[2]
