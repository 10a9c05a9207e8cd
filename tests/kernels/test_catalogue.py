import pickle
import subprocess
import sys

import numpy as np
import pytest

import lossproof as lp
from lossproof import regenerate
from lossproof.formula.catalogue import CATALOGUE, CORE
from lossproof.loading import kernels_for

VALUE, GRADIENT, HESSIAN = range(3)

# From mpmath.
KNOWN = [
    *(
        ("sigmoid", (z,), {}, VALUE, s)
        for z, s in {
            3: 0.9525741268224334,
            -3: 0.04742587317756678,
            -10: 4.5397868702434395e-05,
            -8: 0.0003353501304664781,
            -6: 0.0024726231566347743,
            2: 0.8807970779778823,
            4: 0.9820137900379085,
            10: 0.9999546021312976,
            0: 0.5,
            -1e-17: 0.5,
        }.items()
    ),
    ("logistic", (37, 1), {}, VALUE, 8.533047625744065e-17),
    ("logistic", (37, 1), {}, GRADIENT, -8.533047625744065e-17),
    ("logistic", (37, 1), {}, HESSIAN, 8.533047625744064e-17),
    *(("logistic", (-1000, 1), {}, order, x) for order, x in enumerate((1000, -1, 0))),
    *(("logistic", (1e300, 0), {}, order, x) for order, x in enumerate((1e300, 1, 0))),
    *(("logistic", (-1e300, 0), {}, order, 0) for order in range(3)),
    ("probit", (-40, 1), {}, VALUE, 804.6084420137538),
    ("probit", (-40, 1), {}, GRADIENT, -40.02496884720726),
    ("probit", (-40, 1), {}, HESSIAN, 0.9993773316214086),
    ("probit", (-1e5, 1), {}, HESSIAN, 0.9999999999),
    ("cloglog", (0, 1), {}, HESSIAN, 0.3386968873384659),
    ("cloglog", (-40, 1), {}, VALUE, 40),
    ("softplus", (38,), {}, HESSIAN, 3.139132792048029e-17),
    ("softplus", (0,), {}, GRADIENT, 0.5),
    ("softplus", (800,), {}, GRADIENT, 1),
    ("log_cosh", (712, 0), {}, VALUE, 711.3068528194401),
    ("focal", (40, 1), {"gamma": 0.5}, VALUE, 8.75651076269652e-27),
    ("focal", (40, 1), {"gamma": 0.5}, GRADIENT, -1.313476614404478e-26),
    ("focal", (0, 1), {"gamma": 2}, GRADIENT, -0.2982867951399863),
    ("focal", (0, 1), {"gamma": 2}, HESSIAN, 0.3991433975699932),
    ("focal", (-4, 1), {"gamma": 2}, HESSIAN, -0.04670325882434381),
    ("huber", (0.5, 0), {"delta": 1}, HESSIAN, 1),
    ("huber", (3, 0), {"delta": 1}, HESSIAN, 0),
    ("abs(z-y) - log(1+abs(z-y))", (0, 3), {}, GRADIENT, -0.75),
    ("abs(z-y) - log(1+abs(z-y))", (0, 3), {}, HESSIAN, 0.0625),
    ("(z-y)^2", ([1, 2, 3], [0, 0, 0]), {}, HESSIAN, [2, 2, 2]),
    # An intermediate result leaves float64, and the answer does not.
    ("pseudo_huber", (1e200, -1e200), {"delta": 1e-200}, VALUE, 2),
    ("gamma", (-1000, 2.0**-1000), {}, HESSIAN, 1.8385956965762168e133),
]


@pytest.mark.parametrize(("loss", "rows", "parameters", "order", "expected"), KNOWN)
def test_known_values(loss, rows, parameters, order, expected):
    kernels = kernels_for(loss)
    with np.errstate(all="raise"):
        alone = getattr(kernels, ("value", "gradient", "hessian")[order])(*rows, **parameters)
        together = kernels.all(*rows, **parameters)[order]
    np.testing.assert_allclose(alone, np.array(expected, float), rtol=8 * 2.0**-52, strict=True)
    np.testing.assert_array_equal(alone, together)


QUICK = [name for name, entry in CATALOGUE.items() if not entry.scores[1:]]


@pytest.mark.parametrize("name", [*QUICK, "normal", "laplace"])
def test_the_shipped_module_is_current_and_keeps_the_promise(name):
    assert kernels_for(name).source == regenerate.source(name), (
        "run: python -m lossproof.regenerate"
    )
    assert (regenerate.FOLDER / f"{name}.json").read_text() == regenerate.program(name)
    report = lp.derive(name).verify()
    assert all(kernel.error <= 8 for kernel in report.kernels.values())
    assert ("prediction" in report.kernels) == kernels_for(name).HAS_LABEL
    is_whole = not (report.ranges or any(kernel.cliff for kernel in report.kernels.values()))
    assert is_whole or name not in CORE


@pytest.mark.parametrize(
    "name",
    [
        *("sigmoid", "softplus", "logistic", "squared_sigmoid", "exponential", "squared"),
        *("poisson", "gamma", "log_cosh", "pseudo_huber", "huber"),
    ],
)
def test_these_are_proved(name):
    for kernel in lp.derive(name).verify().kernels.values():
        assert kernel.status == "proved"
        assert kernel.error <= kernel.bound <= 8


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_shipped_module_pickles_as_its_name(name):
    assert pickle.loads(pickle.dumps(kernels_for(name))) is kernels_for(name)


def test_loading_needs_neither_sympy_nor_scipy():
    code = (
        "import sys, lossproof.loading as l; l.load('probit').all(1, 1);"
        "print(sorted({'sympy', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
