"""Writes the property tests that go beside a generated module."""

from dataclasses import replace
from fractions import Fraction

import sympy as sp

from lossproof.algebra import sampling
from lossproof.algebra.box import Box
from lossproof.algebra.ranges import span
from lossproof.algebra.symbolic import open_conditions
from lossproof.backends.names import identifier
from lossproof.backends.source import TEMPLATES, excerpt, listed, literal
from lossproof.backends.tests import probes, properties, reference
from lossproof.formula import classes, vectors
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.functions import elementary
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import Formula
from lossproof.program.kernelset import DERIVATIVES
from lossproof.prove.facts.prediction import prediction
from lossproof.runtime import Kernels

_MOST_KINKS = 8  # that the strategy for a score lists
_COUNTS = (2, 3, 5, 17, 200)  # of classes
_REACHES = (1, 5, 20)  # of the score, within which a bound may be shown to stay open in float64
_NO_FACTS = {"bounds": "", "centre": None, "crosses": False}
_CLEARANCE = 1e-10  # from a bound: far more than rounding could close
_LARGEST_BOUND = 1e6  # past it, a bound only says how loose interval arithmetic is


def write_tests(formula: Formula, kernels: Kernels) -> str:
    """The source of test_NAME.py. It states only what is established for this formula."""
    formula = replace(formula, ranges=kernels.program.ranges, has_slack=kernels.program.has_slack)
    plain, predicts = probes.in_few_classes(formula), hasattr(kernels, "prediction")
    links, count = _links(formula, len(plain.scores)) if predicts else [], len(plain.scores)
    columns = (*DERIVATIVES, *["prediction"] * predicts)
    is_binary = count == len(formula.labels) == 1 and formula.prediction is None
    return TEMPLATES.get_template("backends/tests/test_module.py.jinja").render(
        name=formula.name,
        shared=excerpt(properties),
        shape=(count,) * (count > 1),
        kinks={z.name: _kinks(plain, z) for z in plain.scores},
        has_gap=any(formula.ranges[z.name][2] for z in plain.scores if z.name in formula.ranges),
        label=_labels(plain),
        parameters={identifier(s.name): _strategy(s, plain) for s in plain.parameters},
        predicts=predicts,
        link="prediction" if predicts else "value",
        **(_NO_FACTS if formula.over_classes else _link_facts(formula, (*links, formula.expr)[0])),
        **_class_facts(formula, count),
        boundary=None if kernels.facts.rising is None else kernels.facts.boundary,
        rising=kernels.facts.rising,
        probable=kernels.facts.has_probabilities,
        classes=kernels.LABELS if is_binary and hasattr(kernels, "classify") else (),
        convex=kernels.CONVEX,
        defined=_is_defined(plain),
        penalty="l2_penalty" if "l2" in map(str, formula.domains) else "l2",
        split=_split(plain),
        refused=[list(row.values()) for row in reference.refused(plain)],
        columns=literal(columns),
        reference=reference.table(plain, links, columns),
    )


def _links(formula: Formula, count: int) -> list[sp.Expr]:
    """Each entry of the prediction."""
    if not formula.over_classes:
        return [prediction(formula)]
    link = classes.link_of(formula)
    each = classes.entries(formula, count)
    return [vectors.at_class(vectors.added_up(link, each), own) for own in each]


def _class_facts(formula: Formula, count: int) -> dict[str, object]:
    if not formula.over_classes:
        return {"over_classes": False}
    return {
        "over_classes": True,
        "count": count,
        "counts": [k for k in dict.fromkeys((*_COUNTS, count)) if k in formula.domains[vectors.K]],
        "class_numbers": formula.takes_class_numbers,
        "is_distribution": formula.prediction is None,
    }


def _kinks(formula: Formula, score: sp.Symbol) -> list[float]:
    settings = reference.settings(formula, score)
    found = {z for setting in settings for z in probes.kinks(formula, score, setting)}
    return sorted(sorted(found, key=abs)[:_MOST_KINKS])


def _split(formula: Formula) -> str:
    """Python for the arguments of a kernel, from a value for each symbol in `inputs`."""
    parts, start = [], 0
    for group in filter(None, (formula.scores, formula.labels)):
        parts.append(f"inputs[{start}:{start + len(group)}]" if group[1:] else f"inputs[{start}]")
        start += len(group)
    if formula.parameters:
        names = literal(tuple(identifier(s.name) for s in formula.parameters))
        parts.append(f"dict(zip({names}, inputs[{start}:], strict=True))")
    return ", ".join(parts)


def _labels(formula: Formula) -> str:
    each = [_strategy(y, formula) for y in formula.labels]
    return listed("together(", each, ")") if each[1:] else "".join(each)


def _strategy(symbol: sp.Symbol, formula: Formula) -> str:
    values = sampling.typical(symbol, Box.around(formula))
    if formula.domains[symbol].is_interval:
        return f"between({', '.join(map(repr, values))})"
    return f"st.sampled_from({list(values)})"


def _is_defined(formula: Formula) -> bool:
    """Whether it is shown that no input of the domain makes a kernel undefined."""
    box = Box.around(formula)
    return not any(any(open_conditions(piece, box)) for _, piece in leaves(split(formula.expr)))


def _link_facts(formula: Formula, function: sp.Expr) -> dict[str, object]:
    """What interval arithmetic shows of the prediction, or of the value if there is none."""
    box, origin = Box.around(formula), dict.fromkeys(formula.scores, 0)

    def over(part: Domain) -> Domain:
        """With each score in `part`."""
        parts = {z: box[z].intersect(part) or box[z] for z in formula.scores}
        return span(function, Box({**box, **parts}, box.score, box.label, box.relations))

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
    centre = elementary(function).subs(origin) if all(0 in box[z] for z in origin) else sp.nan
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
