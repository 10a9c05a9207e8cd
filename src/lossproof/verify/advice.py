"""Why a formula is refused, and the narrower domain that would avoid the trouble."""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np
import sympy as sp
from flint import arb

from lossproof import effort
from lossproof.errors import AccuracyError
from lossproof.formula.assumptions import Assumed
from lossproof.formula.functions import Polygamma, lgamma
from lossproof.formula.pieces import root
from lossproof.formula.reading import Formula
from lossproof.oracle.balls import enclose
from lossproof.oracle.points import Point, columns_of, is_assumed, oddness
from lossproof.verify.report import Report

# From the mildest to the most drastic.
_NARROWINGS = (
    "{} >= 0", "{} > 0", "{} > -1", "{} >= 1", "{} > 1",
    "{} <= 1", "{} < 1", "{} < 0", "{} > 2", "{} < 2",
    "{} in [0, 1]", "{} in (0, 1)", "{} in (-1, 1)", "{} in (1, 2)",
    "{} in [-1e100, 1e100]", "{} in [1e-100, 1e100]", "{} in [-700, 700]", "{} in [1e-6, 1e6]",
    "{} in [-30, 30]", "{} in [0.01, 100]", "{} in [0.1, 10]",
)  # fmt: skip
_ORDERS = ("{} < {}", "{} <= {}")  # of two labels or parameters
_MOST_OFFERED = 6  # assumptions: a longer list is no advice
_DRASTIC = 0.96  # the merit kept for each place down the list
_CUSHION = 0.3  # the share of the passes that any narrowing is taken to lose, so that none is free
_STRAYS = 0.05  # the share of the passes that may break an order which the formula needs


@contextlib.contextmanager
def refusing_long_work() -> Iterator[None]:
    try:
        with effort.limited():
            yield
    except effort.Exhausted:
        message = (
            "No accurate code was found within the limit on effort. Simplify the formula, or "
            "narrow the domains of its symbols with `assume`."
        )
        raise AccuracyError(message, Report({}, message)) from None


def refusal(formula: Formula, trouble: str, failures: list[Point], passes: list[Point]) -> str:
    """`trouble` completes a sentence that ends with the plainest of the failing points."""
    point = min(failures, key=oddness)
    place = ", ".join(f"{name} = {x!r}" for name, x in point.items())
    balls = {s: arb(point[s.name]) for s in formula.domains if s.name in point}
    arguments = (f.args[0] for f in formula.expr.atoms(Polygamma) if f.free_symbols <= balls.keys())
    if any(enclose(x, balls) <= 0 for x in arguments):
        place += ", since Γ and its relatives take positive arguments only"
    narrowed = _as_counts(formula, failures) or _narrow(formula, failures, passes)
    if not narrowed:
        return f"{trouble} at {place}. Narrow the domain to leave out such inputs, with `assume`."
    options = " ".join(f"--assume '{text}'" for text in narrowed)
    return (
        f"{trouble} at {place}. Narrow the domain: try {options}, or in Python assume={narrowed!r}."
    )


def _as_counts(formula: Formula, failures: list[Point]) -> list[str]:
    """A label with a case for 0, as in a hurdle model, may fail only at fractions."""
    return [
        f"{y} in {{0, 1, 2, ...}}"
        for y in formula.labels
        if formula.expr.has(sp.Eq(y, 0)) and formula.expr.has(lgamma(y + 1))
        if not any(float(point[y.name]).is_integer() for point in failures)
    ]


def _options(formula: Formula) -> Iterator[tuple[str, int]]:
    """Each assumption that might be offered, and how drastic it is."""
    free = [s for s, domain in formula.domains.items() if not domain.values]
    for place, pattern in enumerate(_NARROWINGS):
        yield from ((pattern.format(s), place) for s in free)
    others = [s for s in free if s not in formula.scores]
    for place, pattern in enumerate(_ORDERS):
        yield from ((pattern.format(*pair), place) for pair in itertools.permutations(others, 2))
    divisors = [p.base for p in formula.expr.atoms(sp.Pow) if p.exp.is_negative]
    for line in sp.ordered({x.args[0] if isinstance(x, sp.Abs) else x for x in divisors}):
        for s in filter(line.has, others):
            if (zero := root(line, s)) is not None and zero.is_Rational:
                yield f"{s} != {zero}", 0


def _narrow(formula: Formula, failures: list[Point], passes: list[Point]) -> list[str]:
    """A few assumptions that leave out every failure, chosen greedily to keep what passed."""
    places = dict(_options(formula))
    points = [*failures, *passes]
    failing, passing = set(range(len(failures))), set(range(len(failures), len(points)))
    columns = columns_of(points)
    options = {text: Assumed.read(text) for text in places}
    kept = {text: {*np.flatnonzero(is_assumed(x, columns)).tolist()} for text, x in options.items()}

    def merit(text: str) -> float:
        """Failures left out for each pass lost. The order of the options breaks near ties."""
        left = len(passing & kept[text])
        if not left or any(d.values for d in Assumed.read([*chosen, text]).domains.values()):
            return 0  # z >= 1 with z <= 1 is no domain to offer
        if options[text].relations and left < len(passing) * (1 - _STRAYS):
            return 0  # an order that the formula does not ask for would only be a coincidence
        lost = len(passing) * (1 + _CUSHION) - left + 1
        return len(failing - kept[text]) / lost * _DRASTIC ** places[text]

    chosen: list[str] = []
    while failing and len(chosen) < _MOST_OFFERED and merit(best := max(options, key=merit)) > 0:
        chosen = [text for text in chosen if not _implies(options[best], options[text])] + [best]
        failing, passing = failing & kept[best], passing & kept[best]
    return [] if failing else chosen


def _implies(first: Assumed, second: Assumed) -> bool:
    """Of two options, each one domain or one order."""
    if first.symbols != second.symbols or second.relations:
        return first.symbols == second.symbols
    return all(domain.intersect(second.domains[s]) == domain for s, domain in first.domains.items())
