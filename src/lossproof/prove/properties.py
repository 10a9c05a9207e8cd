"""Sections on the link or label-free function, the decision boundary, and the two labels' cases."""

from collections.abc import Iterator

import sympy as sp

from lossproof.document import Block, Chain, Section, Step, Table, Text
from lossproof.formula.reading import Y, Z, Formula
from lossproof.prove import algebra, calculus, shape, wording
from lossproof.prove.box import NEGATIVE, POSITIVE, Box, Undecided
from lossproof.prove.narrate import Narrator
from lossproof.prove.partition import Chart
from lossproof.prove.shape import Shape
from lossproof.prove.wording import ELL, Parts, equal, listed, relation


def sections(formula: Formula, narrator: Narrator) -> Iterator[Section]:
    box, link = Box(formula.domains), shape.link(formula)
    name, form = _name(formula, link), None if link is None else Shape(link, box)
    if form and (blocks := tuple(_properties(name, form, narrator))):
        intro = (Text("The score enters the loss only through ", equal(name(Z), link), "."),)
        kind = "link" if formula.has_label else "function"
        yield Section(f"Properties of the {kind}", intro * formula.has_label + blocks)
    if len(formula.labels) == 2:
        try:
            low, high = (calculus.substitute(formula.expr, {Y: y}, box) for y in formula.labels)
        except Undecided:
            return
        by_link = tuple(_threshold(name, form)) if form and formula.has_label else ()
        if blocks := by_link or tuple(_cheaper_label(formula, low - high, box, narrator)):
            yield Section("The decision boundary", blocks)
        yield Section("The two cases", tuple(_two_cases(formula, low, high, box)))


def _name(formula: Formula, link: sp.Expr | None) -> sp.FunctionClass:
    if not formula.has_label:
        return ELL
    named = [s.name for s, value in formula.definitions.items() if value == link]
    taken = {s.name for s in (*formula.domains, *formula.definitions)}
    return sp.Function((named or [n for n in ("p", "h", "link") if n not in taken] or ["h"])[0])


def _properties(name: sp.FunctionClass, form: Shape, narrator: Narrator) -> Iterator[Block]:
    f, box = name(Z), form.box
    values = [[equal(name(0), at)] for at in [form.at(sp.S.Zero)] if 0 in box[Z] and at is not None]
    for end, side, value in zip(form.ends, (1, -1), form.limits, strict=True):
        values += [] if value is None else [[equal(wording.limit_of(f, Z, end, side), value)]]
    if values:
        yield Text("Its values and limits include " if len(values) < 3 else "It has ", *listed(values), ".")
    if signs := form.direction:
        joined = " is continuous, and" if len(form.pieces) > 1 else " is"
        yield Text(f, f"{joined} {wording.DIRECTIONS.get(signs, 'constant')}:")
        for piece, proof in zip(form.pieces, form.slopes, strict=True):
            chart = Chart(piece.low, piece.high, box)
            yield from narrator.place(piece, chart) if len(form.pieces) > 1 else ()
            yield from narrator.sign(sp.Derivative(f, Z), proof, chart.box)
    yield from _bounds(f, form, narrator)
    if found := form.symmetry():
        sign, rest = found
        kind = "even" if sign > 0 else "odd"
        about = f"It is {kind}:" if rest == 0 else "It has a symmetry:"
        mirrored = sp.Add(name(-Z), -sign * f, evaluate=False)
        spelled = sp.Add(calculus.substitute(form.expr, {Z: -Z}, box), -sign * form.expr, evaluate=False)
        steps = [Step("definition", algebra.unfold(spelled))] if len(form.pieces) == 1 else []
        yield Text(about)
        yield Chain(mirrored, (*(s for s in steps if s.result != rest), Step("collect and cancel", rest)))


def _bounds(f: sp.Expr, form: Shape, narrator: Narrator) -> Iterator[Block]:
    low, high = form.bound(1), form.bound(-1)
    if not (low or high):
        return
    ends = low.value if low else -sp.oo, high.value if high else sp.oo
    claim = wording.between(f, *ends, (not low or not low.strict, not high or not high.strict))
    lead = "So it stays between its limits: " if form.direction and None not in form.limits else "It is bounded: "
    yield Text(lead, *claim, ".")
    for bound, side in ((low, 1), (high, -1)):
        if bound and bound.proof:
            yield from narrator.sign(side * (f - bound.value), bound.proof, form.box)


def _threshold(name: sp.FunctionClass, form: Shape) -> Iterator[Block]:
    """For a link that runs through the probabilities: where it is at least one half."""
    if set(form.limits) != {0, 1} or form.direction not in (POSITIVE, NEGATIVE):
        return
    if (z := form.crossing(sp.S.Half)) is None:
        return
    trend, operator = wording.DIRECTIONS[form.direction], ">=" if form.direction == POSITIVE else "<="
    steps = (
        Step("the value there is 1/2", relation(name(Z), ">=", name(z)), "<=>"),
        Step(f"the link is {trend}", relation(Z, operator, z), "<=>"),
    )
    yield Chain(relation(name(Z), ">=", sp.S.Half), steps)
    yield _boundary(z)


def _cheaper_label(formula: Formula, gap: sp.Expr, box: Box, narrator: Narrator) -> Iterator[Block]:
    """Without such a link: where the two labels cost the same."""
    form, d = Shape(gap, box), sp.Function("d")
    if form.direction not in (POSITIVE, NEGATIVE) or (z := form.crossing(sp.S.Zero)) is None:
        return
    low, high = formula.labels
    yield Text("Let ", d(Z), " be the loss for ", equal(Y, low), " less the loss for ", equal(Y, high), ". It is continuous, and ", equal(d(z), 0), ".")
    for piece, proof in zip(form.pieces, form.slopes, strict=True):
        chart = Chart(piece.low, piece.high, box)
        yield from narrator.place(piece, chart) if len(form.pieces) > 1 else ()
        yield from narrator.sign(sp.Derivative(d(Z), Z), proof, chart.box)
    side = relation(Z, ">" if form.direction == POSITIVE else "<", z)
    yield Text("So ", equal(Y, high), " costs less exactly when ", side, ".")
    yield _boundary(z)


def _boundary(z: sp.Expr) -> Text:
    parts: Parts = ["The decision boundary is ", equal(Z, z)]
    return Text(*parts, ". Where the score is linear in the features, that is a hyperplane.")


def _two_cases(formula: Formula, low: sp.Expr, high: sp.Expr, box: Box) -> Iterator[Block]:
    rows, written = [], []
    for label, expr in zip(formula.labels, (low, high), strict=True):
        case = Shape(expr, box)
        named = formula.written.xreplace({Y: label})
        written.append(expr if any(d.has(Y) for d in formula.definitions.values()) or named.has(sp.nan) else named)
        limits = ("not found" if value is None else value for value in case.limits)
        trend = wording.DIRECTIONS.get(case.direction or frozenset(), "")
        rows.append((label, written[-1], *limits, trend))
    ends = (f"z → {end}".replace("oo", "∞").replace("-", "−") for end in case.ends)
    yield Text("Putting each label into the formula gives its two cases.")
    yield Table(("y", "loss", *ends, "in z"), tuple(rows[::-1]))
    a, b = formula.labels
    weights = (b - Y) / (b - a), (Y - a) / (b - a)
    line = sp.Add(*(wording.product((weight, case)) for weight, case in zip(weights, written, strict=True)))
    cases = sp.Piecewise((written[1], sp.Eq(Y, b)), (written[0], True))
    steps = [Step("one weight is 1 and the other 0", line)]
    names = Box(dict.fromkeys(formula.definitions, box[Z].__class__()) | dict(box))
    if line != formula.written and algebra.same(line, formula.written, names):
        steps.append(Step("collect the terms", formula.written))
    yield Text("So the loss in two cases equals a loss on one line:")
    yield Chain(cases, tuple(steps))
