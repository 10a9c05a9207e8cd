"""The loss that belongs to a probability or a density: minus its logarithm."""

import dataclasses
from typing import TYPE_CHECKING

import sympy as sp

if TYPE_CHECKING:
    from lossproof.formula.reading import Formula


def negative_log(density: "Formula") -> "Formula":
    return dataclasses.replace(
        density,
        written=-sp.log(density.written),
        expr=-sp.log(density.expr),
        density=density.written,
    )
