"""Sections on the link or label-free function, the decision boundary, and the two labels' cases."""

import contextlib
from collections.abc import Iterator

import sympy as sp

from lossproof.algebra import normal, symbolic
from lossproof.algebra.box import NEGATIVE, POSITIVE, Box, Undecided
from lossproof.calculus.layout import times
from lossproof.calculus.lettering import Namer, spelled
from lossproof.document import ELL, Block, Chain, Section, Step, Table
from lossproof.formula.domain import REALS
from lossproof.formula.functions import sigmoid
from lossproof.formula.pieces import KINKS, substitute
from lossproof.formula.reading import Formula, put_in
from lossproof.prove.convexity import open_gap
from lossproof.prove.facts.prediction import derived
from lossproof.prove.partition import Chart
from lossproof.prove.search.shape import Shape, link
from lossproof.render.prose import wording
from lossproof.render.prose.limits import Approach
from lossproof.render.prose.narrate import Narrator
from lossproof.render.prose.wording import DIRECTIONS, equal, listed, phrase, relation, say, titled

_MAX_CASES = 8  # rows of a table that is still taken in at a glance


def link_sections(formula: Formula) -> list[Section]:
    if (inner := link(formula)) is None or open_gap(formula):
        return []
    name, shape = _name(formula, inner), Shape(_opened(inner, formula.score), Box.around(formula))
    shown = equal(name(formula.score), inner)
    definition = [shown] if shape.expr == inner else phrase("{} = {}", shown, shape.expr)
    if not (blocks := list(_properties(name, shape, Narrator()))):
        return []
    if formula.has_label:
        opening = say("The score enters the loss only through {}.", definition)
        return titled("Properties of the inverse link", [opening, *blocks])
    opening = say("Write {}.", definition)
    return titled(
        "Properties of the function", blocks if shape.expr == inner else [opening, *blocks]
    )


def case_sections(formula: Formula) -> list[Section]:
    if formula.scores[1:] or formula.labels[1:]:
        return titled("The cases", _label_by_label(formula))
    cases = _at_labels(formula, formula.expr)
    return titled("The two cases", _two_cases(formula, cases) if cases else ())


def _label_by_label(formula: Formula) -> Iterator[Block]:
    """The loss at each value of the labels that have few."""
    settings, box = wording.label_settings(formula), _with_names(formula)
    if not 1 < len(settings) <= _MAX_CASES:
        return
    flags, opened = settings[0].keys(), put_in(formula.definitions)
    loss = substitute(formula.written, {n: x for n, x in opened.items() if x.has(*flags)})
    with contextlib.suppress(Undecided):
        rows = tuple((*at.values(), symbolic.substitute(loss, at, box)) for at in settings)
        yield say("Putting each value of {} into the formula gives", listed(flags))
        yield Table((*map(spelled, flags), "loss"), rows)


def boundary(formula: Formula) -> Iterator[Block]:
    """Classes follow the prediction, which in a weighted loss is not the link."""
    if open_gap(formula):
        return
    box = Box.around(formula)
    z, inner, cases = formula.score, link(formula), _at_labels(formula, formula.expr)
    found = derived(formula) if cases else None
    share = found.expr if found and found.kind == "probability" else None
    share = formula.prediction if cases and formula.prediction is not None else share
    linked = None if inner is None else Shape(_opened(inner, z), box)
    if share is not None and share != inner:
        name, shape = sp.Function(wording.predicted(formula).name), Shape(share, box)
        if blocks := list(_threshold(name, shape)):
            yield from (say("The prediction is {}.", equal(name(z), share)), *blocks)
            half = linked.crossing(sp.S.Half) if linked and {*linked.limits} == {0, 1} else None
            if half is not None and not normal.same(half, shape.crossing(sp.S.Half), box):
                template = "That need not be where {}, since {} is not the predicted probability."
                yield say(template, equal(inner, sp.S.Half), inner)
            return
    elif linked and (blocks := list(_threshold(_name(formula, inner), linked))):
        yield from blocks
        return
    gap = Shape(cases[0] - cases[1], box) if cases else None
    if gap and (place := gap.crossing(sp.S.Zero)) is not None:
        agrees = share is None or Shape(share, box).at(place) == sp.S.Half
        yield from _cheaper_label(formula, gap, place, Narrator()) if agrees else ()


def _opened(inner: sp.Expr, z: sp.Symbol) -> sp.Expr:
    """A function's bounds are proved from its definition, or their proof would assume them."""
    return normal.unfold(inner) if inner in (sigmoid(z), sp.tanh(z)) else inner


def _with_names(formula: Formula) -> Box:
    return Box(formula.domains | dict.fromkeys(formula.definitions, REALS), label=formula.label)


def _at_labels(formula: Formula, loss: sp.Expr) -> list[sp.Expr]:
    """The loss for each of two labels."""
    with contextlib.suppress(Undecided):
        if len(labels := formula.label_values) == 2 and not open_gap(formula):
            box = Box.around(formula) if loss == formula.expr else _with_names(formula)
            return [symbolic.substitute(loss, {formula.label: y}, box) for y in labels]
    return []


def _name(formula: Formula, inner: sp.Expr) -> sp.FunctionClass:
    if not formula.has_label:
        return ELL
    named = (s.name for s, value in reversed(formula.meanings.items()) if value == inner)
    return sp.Function(next(named, Namer(formula).name("h", "link")))


def _properties(name: sp.FunctionClass, shape: Shape, narrator: Narrator) -> Iterator[Block]:
    z = shape.box.score
    f, at_zero = name(z), shape.at(sp.S.Zero) if 0 in shape.box[z] else None
    values = [] if at_zero is None else [equal(name(0), at_zero)]
    for end, side, value in zip(shape.ends, (1, -1), shape.limits, strict=True):
        values += [] if value is None else [equal(wording.limit_of(f, z, end, side), value)]
    if values:
        yield say("It has {}.", listed(values))
    for end, side, value in zip(shape.ends, (1, -1), shape.limits, strict=True):
        if value is not None and len(shape.pieces) == 1:
            yield from Approach(z, end, side, shape.box).argument(shape.expr)
    if signs := shape.direction:
        joined = "continuous and " * (len(shape.pieces) > 1)
        yield say("It is {}:", joined + DIRECTIONS.get(signs, "constant"))
        yield from _slopes(f, shape, narrator)
    yield from _bounds(f, shape, narrator)
    yield from _symmetry(name, shape)


def _slopes(f: sp.Expr, shape: Shape, narrator: Narrator) -> Iterator[Block]:
    for piece, proof in zip(shape.pieces, shape.slopes, strict=True):
        chart = Chart(piece.low, piece.high, shape.box)
        yield from [narrator.place(piece, chart)] if len(shape.pieces) > 1 else ()
        yield from narrator.sign(sp.Derivative(f, shape.box.score), proof, chart.box)


def _bounds(f: sp.Expr, shape: Shape, narrator: Narrator) -> Iterator[Block]:
    low, high = shape.bound(1), shape.bound(-1)
    if not (low or high):
        return
    ends = low.value if low else -sp.oo, high.value if high else sp.oo
    claim = wording.between(f, *ends, (not (low and low.strict), not (high and high.strict)))
    by_limits = shape.direction and None not in shape.limits
    yield say("So its limits bound it: {}." if by_limits else "It satisfies {}.", claim)
    for bound, side in ((low, 1), (high, -1)):
        if bound and bound.proof:
            yield from narrator.sign(side * (f - bound.value), bound.proof, shape.box)


def _symmetry(name: sp.FunctionClass, shape: Shape) -> Iterator[Block]:
    z = shape.box.score
    if not (found := shape.symmetry()):
        return
    sign, rest = found
    yield say("It has a symmetry:" if rest else "It is even:" if sign > 0 else "It is odd:")
    steps = [Step("collect and cancel", rest)]
    if not shape.expr.has(*KINKS):
        opened = normal.unfold(shape.expr)
        spelled = sp.Add(opened.xreplace({z: -z}), -sign * opened, evaluate=False)
        steps[:0] = [Step("definition", spelled)] if not opened.is_polynomial(z) else []
    yield Chain(name(-z) - sign * name(z), tuple(steps))


def _threshold(name: sp.FunctionClass, shape: Shape) -> Iterator[Block]:
    """For a link that runs through all probabilities: where it is at least one half."""
    if set(shape.limits) != {0, 1} or (signs := shape.direction) not in (POSITIVE, NEGATIVE):
        return
    if (z := shape.crossing(sp.S.Half)) is None:
        return
    side = relation(shape.box.score, ">=" if signs == POSITIVE else "<=", z)
    steps = (
        Step("the value there is 1/2", relation(name(shape.box.score), ">=", name(z)), "<=>"),
        Step(f"it is {DIRECTIONS[signs]}", side, "<=>"),
    )
    yield Chain(relation(name(shape.box.score), ">=", sp.S.Half), steps)
    template = "So a threshold of {} on {} puts the decision boundary at {}."
    yield say(template, sp.S.Half, name(shape.box.score), equal(shape.box.score, z))


def _cheaper_label(formula: Formula, gap: Shape, z: sp.Expr, narrator: Narrator) -> Iterator[Block]:
    """Without such a link: where the two labels cost the same."""
    if gap.direction not in (POSITIVE, NEGATIVE):
        return
    d = sp.Function(Namer(formula).name("d", "gap"))
    low, high = (equal(formula.label, label) for label in formula.label_values)
    template = "Let {} be the loss for {} less the loss for {}. It is continuous, and {}."
    yield say(template, d(formula.score), low, high, equal(d(z), 0))
    yield from _slopes(d(formula.score), gap, narrator)
    side = relation(formula.score, ">" if gap.direction == POSITIVE else "<", z)
    template = "So {} costs less exactly when {}: the decision boundary is {}."
    yield say(template, high, side, equal(formula.score, z))


def _two_cases(formula: Formula, cases: list[sp.Expr]) -> Iterator[Block]:
    box, names = Box.around(formula), _with_names(formula)
    is_plain = not any(value.has(box.label) for value in formula.definitions.values())
    written = (is_plain and _at_labels(formula, formula.written)) or cases
    rows, shapes = [], [Shape(case, box) for case in cases]
    for label, text, shape in zip(formula.label_values, written, shapes, strict=True):
        limits = ("not found" if value is None else value for value in shape.limits)
        rows.append((label, text, *limits, DIRECTIONS.get(shape.direction or frozenset(), "")))
    ends = (wording.towards(box.score, end) for end in shapes[0].ends)
    header = (spelled(box.label), "loss", *ends, f"in {spelled(box.score)}")
    has_limits = any(value is not None for shape in shapes for value in shape.limits)
    kept = len(header) if has_limits else 2  # they may turn on a parameter's sign
    more = ", and their limits" if has_limits else ""
    yield say("Putting each label into the formula gives its two cases{}.", more)
    yield Table(header[:kept], tuple(row[:kept] for row in reversed(rows)))

    a, b = formula.label_values
    weights = (b - box.label) / (b - a), (box.label - a) / (b - a)
    line = sp.Add(*map(times, weights, written))
    is_line = normal.same(line, formula.written, names)
    if is_line or formula.written.has(sp.Piecewise):
        steps = [Step("one weight is 1 and the other 0", line)]
        if is_line and line != formula.written:
            steps.append(Step("collect the terms", formula.written))
        yield say("The loss in two cases equals the loss on one line:")
        in_cases = sp.Piecewise((written[1], sp.Eq(box.label, b)), (written[0], True))
        yield Chain(in_cases, tuple(steps))
