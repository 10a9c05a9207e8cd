"""Writes the property tests that go beside a generated module."""

from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from lossproof.algebra import sampling
from lossproof.algebra.box import Box
from lossproof.algebra.ranges import span
from lossproof.algebra.symbolic import open_conditions
from lossproof.backends.names import identifier
from lossproof.backends.source import TEMPLATES, excerpt, literal
from lossproof.backends.tests import probes, properties
from lossproof.backends.tests.probes import Row
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.functions import elementary
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import Formula
from lossproof.oracle.reference import ALLOWED, EPSILON, FORGIVEN, Oracle
from lossproof.prove.facts.prediction import prediction
from lossproof.runtime import Kernels

_BESIDE = (0.0, 1e-6, 0.125, 0.75)  # distances from zero, the label, each kink and each end
_SETTINGS = 6  # of the label and the parameters, in the table
_MOST_KINKS = 8  # that the strategy for scores lists
_REACHES = (1, 5, 20)  # of the score, within which a bound may be shown to stay open in float64
_CLEARANCE = 1e-10  # from a bound: far more than rounding could close
_LARGEST_BOUND = 1e6  # past it, a bound only says how loose interval arithmetic is
_SHORT, _STEPS_ACROSS = 100, 7  # a domain this short is crossed in even steps too
_MARGIN = 1.5  # on a tolerance, so that printing it with one digit never tightens it
_OUTWARDS = (
    1e-300,
    1e-17,
    0.3,
    1,
    1.5,
    2.5,
    4,
    7,
    12,
    20,
    37,
    90,
    700,
    1000,
    1e5,
    1e17,
    1e160,
    1e300,
)


def write_tests(formula: Formula, kernels: Kernels) -> str:
    """The source of test_NAME.py. It states only what is established for this formula."""
    link = prediction(formula) if hasattr(kernels, "prediction") else None
    settings = sampling.settings(Box.around(formula), _SETTINGS)
    kinks = {z for setting in settings for z in probes.kinks(formula, setting)}
    columns = ("value", "gradient", "hessian", *["prediction"] * (link is not None))
    symbols = tuple(identifier(s.name) for s in formula.domains)
    header = [" ".join(symbols), *columns]
    return TEMPLATES.get_template("backends/tests/test_module.py.jinja").render(
        name=formula.name,
        shared=excerpt(properties),
        kinks=sorted(sorted(kinks, key=abs)[:_MOST_KINKS]),
        label=_strategy(formula.label, formula) if formula.has_label else None,
        parameters={identifier(s.name): _strategy(s, formula) for s in formula.parameters},
        link="value" if link is None else "prediction",
        **_link_facts(formula, link),
        score=formula.score.name,
        label_name=identifier(formula.label.name),
        boundary=None if kernels.facts.rising is None else kernels.facts.boundary,
        rising=kernels.facts.rising,
        probable=kernels.facts.has_probabilities,
        classes=kernels.LABELS
        if hasattr(kernels, "classify") and formula.prediction is None
        else (),
        convex=kernels.CONVEX,
        defined=_is_defined(formula),
        penalty="l2_penalty" if "l2" in symbols else "l2",
        symbols=literal(symbols),
        columns=literal(columns),
        reference=_aligned([header, *_reference(formula, link, settings)]),
    )


def _strategy(symbol: sp.Symbol, formula: Formula) -> str:
    values = sampling.typical(symbol, Box.around(formula))
    if formula.domains[symbol].is_interval:
        return f"between({', '.join(map(repr, values))})"
    return f"st.sampled_from({list(values)})"


def _is_defined(formula: Formula) -> bool:
    """Whether it is shown that no input of the domain makes a kernel undefined."""
    box = Box.around(formula)
    return not any(any(open_conditions(piece, box)) for _, piece in leaves(split(formula.expr)))


def _link_facts(formula: Formula, link: sp.Expr | None) -> dict[str, object]:
    """What interval arithmetic shows of the prediction, or of the value if there is none."""
    z = formula.score
    function, box = formula.expr if link is None else link, Box.around(formula)

    def over(part: Domain) -> Domain:
        return span(function, box.where(z, box[z].intersect(part) or box[z]))

    def is_clear_of_bounds(reach: int) -> bool:
        part = over(Domain(Fraction(-reach), Fraction(reach), True, True))
        return (low is None or part.low > low + _CLEARANCE * (1 + abs(low))) and (
            high is None or part.high < high - _CLEARANCE * (1 + abs(high))
        )

    whole = over(REALS)
    low, high = (
        float(end) if -_LARGEST_BOUND < end < _LARGEST_BOUND else None
        for end in (whole.low, whole.high)
    )
    reach = max(filter(is_clear_of_bounds, _REACHES), default=0)
    centre = elementary(function).subs(z, 0) if 0 in box[z] else sp.nan
    level = Fraction(centre.p, centre.q) if centre.is_Rational and abs(centre) <= 1 else None
    left, right = Domain(high=Fraction(0), high_closed=True), Domain(Fraction(0), low_closed=True)
    return {
        "bounds": _inequality(low, "<=", high, " - ROUNDING", " + ROUNDING"),
        "open_bounds": _inequality(low, "<", high) if reach else "",
        "open_reach": reach,
        "centre": None if level is None else float(level),
        "crosses": level is not None and over(left).high <= level <= over(right).low,
    }


def _inequality(
    low: float | None, sign: str, high: float | None, less: str = "", more: str = ""
) -> str:
    def side(end: float | None, slack: str) -> list[str]:
        scale = f" * {abs(end)}" if slack and end and abs(end) > 1 else ""
        return [] if end is None else [f"{end}{slack}{scale}"]

    parts = [*side(low, less), "result", *side(high, more)]
    return f" {sign} ".join(parts) if len(parts) > 1 else ""


def _rows(formula: Formula, settings: list[Row]) -> Iterator[Row]:
    """The settings take turns through the tails, so that the table stays short."""
    low, high = formula.domains[formula.score].float_limits()
    origin = min(max(0.0, low), high)
    turns = max(1, len(settings) // 2)
    for i, setting in enumerate(settings):
        landmarks = probes.landmarks(formula, setting)
        scores = {c + side * d for c in landmarks for d in _BESIDE for side in (1, -1)}
        scores |= {origin + side * d for d in _OUTWARDS[i % turns :: turns] for side in (1, -1)}
        if high - low < _SHORT:
            scores |= {low + (high - low) * k / _STEPS_ACROSS for k in range(_STEPS_ACROSS)}
        scores = {float(f"{z:.15g}") + 0.0 for z in scores if low <= z <= high}
        yield from ({formula.score.name: z, **setting} for z in sorted(scores) if low <= z <= high)


def _reference(formula: Formula, link: sp.Expr | None, settings: list[Row]) -> Iterator[list[str]]:
    oracles = [Oracle(formula), *([] if link is None else [Oracle(formula, link)])]
    for row in _rows(formula, settings):
        cells = [" ".join(repr(x).removesuffix(".0") for x in row.values())]
        for truth in (oracle.at(row) for oracle in oracles):
            for order, (true, bound) in enumerate(
                zip(truth.values, truth.tolerances(), strict=True)
            ):
                # A kernel may miss the promised bound, as long as it meets ROUNDING.
                allowed = max(bound * (properties.ROUNDING / (ALLOWED * EPSILON)), FORGIVEN)
                least, greatest = probes.span(truth, row, order)
                known = abs(true) + allowed < 1e308 and greatest - least <= allowed
                cells.append(f"{true!r} {_MARGIN * allowed:.0e}" if known else "nan nan")
        if set(cells[1:]) != {"nan nan"}:
            yield cells


def _aligned(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(" | ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)
