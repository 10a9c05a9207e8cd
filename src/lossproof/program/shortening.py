"""The pass that suits a form made for float64 to a shorter format."""

import dataclasses
import functools

import numpy as np
import sympy as sp
from numpy.polynomial import Chebyshev, Polynomial

from lossproof.formats import FLOAT64, Format
from lossproof.program import graph
from lossproof.program.nodes import Node, Series, node, walk, with_args
from lossproof.program.operations import OF_A_SERIES

_SHARE = 1 / 16  # of one rounding, which the terms dropped from a polynomial may add up to
_FEWEST = 3  # terms, which Horner's rule needs
_GRID = np.linspace(-1, 1, 65)  # on which a polynomial's least size is read off
_WHOLE_BITS = 8  # of an exponent, before its point


def shortened(form: Node, format: Format) -> Node:
    """With fewer terms in each polynomial, and each constant exponent as two that round well."""
    if format is FLOAT64:
        return form
    done: dict[Node, Node] = {}
    for x in walk([form]):
        args = [done[arg] for arg in x.args]
        if x.op in OF_A_SERIES:
            done[x] = node(x.op, *args, data=_economised(x.data, format))
        elif x.op == "power" and (exponent := graph.number(args[1])) is not None:
            done[x] = _split_power(args[0], exponent, format)
        else:
            done[x] = with_args(x, args)
    return done[form]


@functools.cache
def _economised(series: Series, format: Format) -> Series:
    """Chebyshev's economisation: the highest terms go, in the basis where they are smallest."""
    span = [-series.radius, series.radius]
    full = Polynomial(series.coefficients[::-1]).convert(span, Chebyshev)
    allowed = _SHARE * format.unit * np.abs(full(series.radius * _GRID)).min()
    kept = max(_FEWEST, int(np.sum(np.cumsum(np.abs(full.coef[::-1])) > allowed)))
    short = full.truncate(kept).convert(kind=Polynomial).coef
    return dataclasses.replace(series, coefficients=tuple(map(format.nearest, short[::-1])))


def _split_power(base: Node, exponent: sp.Expr, format: Format) -> Node:
    """What rounding drops from an exponent is magnified by log(base), and so gets its own power."""
    grid = 2 ** (format.digits - _WHOLE_BITS)
    head = sp.Rational(int(exponent * grid), grid)
    parts = [part for part in (head, exponent - head) if abs(part) > format.unit / grid]
    return graph.product(node("power", base, graph.const(part)) for part in parts)
