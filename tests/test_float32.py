"""The search for forms in float32. Each target's own tests run them."""

import dataclasses

import numpy as np
import pytest

from lossproof.compiling import compile_formula
from lossproof.formats import FLOAT32
from lossproof.formula.reading import read
from lossproof.oracle.points import draw
from lossproof.program.nodes import walk


def in_float32(loss, **reading):
    return dataclasses.replace(read(loss, **reading), format=FLOAT32)


def test_points_are_float32_numbers_of_every_size():
    points = draw(in_float32("negative_binomial"), 500, seed=0)
    x = np.array([list(point.values()) for point in points])
    np.testing.assert_array_equal(x, x.astype(np.float32))
    assert x[:, 2].min() > 0 and x[:, 2].min() < 1e-40 and 1e38 < x.max() < np.inf


@pytest.mark.parametrize("loss", ["logistic", "poisson", "(1 + z^2)^0.3"])
def test_forms_meet_the_bound_in_float32(loss):
    report = compile_formula(in_float32(loss)).report
    assert all(0.1 < kernel.error <= 8 for kernel in report.kernels.values())
    assert all(kernel.status == "measured" for kernel in report.kernels.values())


def test_polynomials_are_shorter_than_in_float64():
    def longest(formula):
        steps = walk(compile_formula(formula).program.graphs.values())
        return max(len(x.data.coefficients) for x in steps if x.op == "series")

    assert longest(in_float32("Phi(z)")) < 0.7 * longest(read("Phi(z)"))
