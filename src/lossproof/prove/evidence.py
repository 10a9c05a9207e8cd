"""Proofs and counterexamples, as data. `checker` says exactly what each rule asks for."""

import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp

from lossproof.algebra.box import RELATIONS, Box, Signs
from lossproof.formula.domain import Domain
from lossproof.json_types import JsonValue


class Rule(enum.StrEnum):
    """Why an expression has a sign."""

    RANGE = "interval arithmetic"
    ROOTS = "a polynomial without a root"
    PRODUCT = "product"
    SUM = "sum"
    POWER = "power"
    ARGUMENT = "increasing function"  # log u has the sign of u - 1, and atan u that of u
    DOMINANT = "dominant term"
    RENAME = "change of variable"
    SPLIT = "cases"
    MONOTONE = "monotone from one end"
    BOUNDS = "bounds on a polygamma"


@dataclass(frozen=True)
class Sign:
    """`expr` is smooth, and has one of `signs`, on the box that the step before hands down."""

    expr: sp.Expr
    signs: Signs
    rule: Rule
    premises: tuple["Sign", ...] = ()
    symbol: sp.Symbol | None = None  # the one that is split, differentiated by, or new
    domains: tuple[Domain, ...] = ()  # of a split
    meaning: sp.Expr | None = None  # of the new symbol
    side: int = 0  # a monotone function is followed up from its low end (1), or down (-1)
    bound: sp.Expr | None = None  # what the polygamma `meaning` is, for some share `symbol`
    guards: tuple["Sign", ...] = ()  # smoothness, where interval arithmetic does not show it


@dataclass(frozen=True)
class Minor:
    """The sign of the determinant of the Hessian in `scores` alone."""

    scores: tuple[sp.Symbol, ...]
    sign: Sign


@dataclass(frozen=True)
class Piece:
    """An open interval of z on which the formula is the smooth expression `expr`."""

    low: sp.Expr
    high: sp.Expr
    expr: sp.Expr
    width: Sign | None  # where both ends are finite
    tests: tuple[Sign, ...]  # of the conditions that lead to `expr`
    guards: tuple[Sign, ...]  # one for each condition of smoothness
    curvature: Sign | None = None
    somewhere: tuple[sp.Expr, Sign] | None = None  # a place where the curvature is not 0
    minors: tuple[Minor, ...] = ()  # in place of the curvature, for several scores


@dataclass(frozen=True)
class Join:
    """A point where two pieces meet, or a closed end of the domain."""

    point: sp.Expr
    tests: tuple[Sign, ...]
    gaps: tuple[Sign, ...]  # the value less the limit, from each side; none if it has no value
    bend: Sign | None = None  # the slope on the right less the slope on the left


class Reason(enum.StrEnum):
    """Why an expression is convex."""

    PIECES = "second derivative"
    CASES = "cases"
    GAP = "change of variable"  # from one side of a relation to its gap, as b = a + u
    CONSTANT = "constant"
    SUM = "sum"
    MULTIPLE = "multiple"
    MAXIMUM = "maximum"
    OUTER = "increasing convex function"
    WINDOW = "integral of a log-concave function"
    BRANCHES = "branches"  # chosen by the label and parameters alone
    LOG_SUM = "log-sum-exp"
    LOGARITHM = "logarithm of a product"
    NORM = "norm"
    BETA = "logarithm of a beta function"
    AFFINE = "affine"
    HESSIAN = "principal minors"
    THROUGH = "convex function of one quantity"
    NAMED = "name for a sum over classes"
    TOTAL = "sum over classes"
    LABELLED = "the labelled class"
    SOFTMAX = "logarithm of a softmax"


@dataclass(frozen=True)
class Proof:
    """`expr` is convex in the scores on the box that the step before hands down."""

    expr: sp.Expr
    reason: Reason
    strict: bool = False
    parts: tuple["Proof | None", ...] = ()  # None for a case in which the formula is undefined
    symbol: sp.Symbol | None = None
    domains: tuple[Domain, ...] = ()
    sign: Sign | None = None  # of a constant, or of an outer function's slope
    pieces: tuple[Piece, ...] = ()
    joins: tuple[Join, ...] = ()
    meaning: sp.Expr | None = None  # of a new symbol
    replaced: sp.Symbol | None = None  # by it


@dataclass(frozen=True)
class Witness:
    """The label and the parameters, with one value of z or three.

    At one, the second derivative lies in `enclosure`. At three, the chord's height less the
    middle value does.

    For several scores `values` holds them too, and is a point. Then `points` count steps from
    there, each of which adds `direction` to the scores. Over classes `values` holds K, and a
    score for each class. A class number is then 0, which stands for any.
    """

    values: dict[sp.Symbol, Fraction]
    points: tuple[Fraction, ...]
    enclosure: tuple[str, str]  # decimals, which may lie far outside float64
    direction: dict[sp.Symbol, Fraction] | None = None

    def at(self, step: Fraction, score: sp.Symbol) -> dict[sp.Symbol, Fraction]:
        """Every symbol's value at one of `points`."""
        if not self.direction:
            return self.values | {score: step}
        return self.values | {s: self.values[s] + step * v for s, v in self.direction.items()}


@dataclass(frozen=True)
class Region:
    """An interval of z on which the formula is convex, at these values of the other symbols."""

    values: dict[sp.Symbol, Fraction]
    domain: Domain
    proof: Proof
    beyond: tuple[Witness, ...] = ()  # of negative curvature, one last decimal outside an end


@dataclass(frozen=True)
class Obstacle:
    """What was left to show: that `expr` has one of `signs` on `box`."""

    topic: str
    expr: sp.Expr
    signs: Signs
    box: Box


def as_json(item: object) -> JsonValue:
    """Evidence in plain lists, dicts and strings. Fields that are not in use are left out."""
    if isinstance(item, Domain):
        return item.describe("").strip()
    if dataclasses.is_dataclass(item):
        fields = ((f, getattr(item, f.name)) for f in dataclasses.fields(item))
        return {f.name: as_json(value) for f, value in fields if value != f.default}
    if isinstance(item, frozenset):
        return f"{RELATIONS[item]} 0" if item in RELATIONS else "any"
    if isinstance(item, Mapping):
        return {str(key): as_json(value) for key, value in item.items()}
    if isinstance(item, tuple):
        return [as_json(part) for part in item]
    return item if item is None or isinstance(item, int) else str(item)
