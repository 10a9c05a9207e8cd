"""The principal minors of a Hessian, and which of them show it positive semidefinite."""

import functools
import itertools
from collections.abc import Callable

import sympy as sp

from lossproof.algebra import normal
from lossproof.algebra.box import Box

Scores = tuple[sp.Symbol, ...]


def leading(scores: Scores) -> list[Scores]:
    """These are enough if all but the last are positive, and the last is not negative."""
    return [scores[: n + 1] for n in range(len(scores))]


def principal(scores: Scores) -> list[Scores]:
    """These are enough if none is negative."""
    sizes = range(1, len(scores) + 1)
    return [chosen for n in sizes for chosen in itertools.combinations(scores, n)]


def determinant(
    entry: Callable[[sp.Symbol, sp.Symbol], sp.Expr], scores: Scores, box: Box
) -> sp.Expr:
    """By expansion along a row, with each smaller determinant in lowest terms."""

    @functools.cache
    def minor(columns: Scores) -> sp.Expr:
        row = scores[-len(columns)]
        if len(columns) == 1:
            return entry(row, columns[0])
        terms = (
            (-1) ** i * entry(row, column) * minor(columns[:i] + columns[i + 1 :])
            for i, column in enumerate(columns)
        )
        return normal.factor(sp.Add(*terms), box)

    return minor(scores)
