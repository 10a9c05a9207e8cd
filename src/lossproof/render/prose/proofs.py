"""A proof of convexity, as paragraphs and displayed lines. Each reports one step of it."""

import itertools
from collections.abc import Iterator, Sequence

import sympy as sp

from lossproof.algebra import ranges, symbolic
from lossproof.algebra.box import NONNEGATIVE, POSITIVE, ZERO, Box
from lossproof.calculus.lettering import spelled
from lossproof.document import Block, Chain, Step, Table
from lossproof.formula.vectors import OverClasses, logsumexp, softmax, total
from lossproof.prove import classes, composition, partition
from lossproof.prove.evidence import Join, Minor, Piece, Proof, Reason, Rule
from lossproof.prove.partition import Chart
from lossproof.render.prose import wording
from lossproof.render.prose.narrate import Narrator, form
from lossproof.render.prose.wording import equal, listed, phrase, say, signed, within

_RULES = {
    Reason.SUM: "A sum of convex functions is convex, and {} is the sum of {}.",
    Reason.MAXIMUM: "A maximum of convex functions is convex, and {} is the maximum of {}.",
    Reason.MULTIPLE: "{} is a non-negative multiple of {}, so it is convex if that is.",
    Reason.OUTER: "{} is an increasing convex function of {}, so it is convex if that is.",
    Reason.BRANCHES: "Whatever the label and parameters, {} is one of {}.",
    Reason.WINDOW: "{} is minus the log of an integral over a sliding window. By Prékopa's "
    "theorem it is convex if minus the log of the integrand, {}, is.",
    Reason.LOG_SUM: "A log-sum-exp is convex, and increasing in each exponent. So {} is convex if "
    "its exponents are, which up to constants are {}.",
    Reason.LOGARITHM: "Taking the logarithm apart, {} is {}.",
    Reason.SOFTMAX: "By the definition of softmax, {} is the sum of {}.",
    Reason.NORM: "A norm is convex and increasing in each entry's size. {} is a power of one, with "
    "an exponent of at least 1, and up to constants the sizes are {}.",
    Reason.BETA: "The logarithm of a beta function is convex, by Hölder's inequality. Up to a "
    "constant, {} is a non-negative multiple of one, plus {}.",
    Reason.TOTAL: "{} is a sum over the classes, so it is convex if each class's term {} is.",
    Reason.LABELLED: "The label picks one class, so {} is convex if {} is for each class.",
}
DIRECTION = sp.Symbol("v")  # over classes, a vector like the scores
_PLAIN = (Reason.AFFINE, Reason.CONSTANT)


def told(name: sp.Expr, proof: Proof, box: Box, narrator: Narrator) -> Iterator[Block]:
    """Why `name`, which is `proof.expr`, is convex."""
    if proof.reason is Reason.PIECES:
        yield from _pieces(name, proof, box, narrator)
        yield from _joins(proof, box, narrator)
    elif proof.reason is Reason.CONSTANT:
        yield say("This does not depend on {}.", listed(box.scores, "or"))
    elif proof.reason is Reason.AFFINE:
        yield say("This is affine.")
    else:
        yield from _TELLERS.get(proof.reason, _composed)(name, proof, box, narrator)


def _cases(name: sp.Expr, proof: Proof, box: Box, narrator: Narrator) -> Iterator[Block]:
    for domain, part in zip(proof.domains, proof.parts, strict=True):
        case = within(proof.symbol, domain)
        if part is None:
            yield say("For {}, {} has no value, so there is nothing to show.", case, name)
            continue
        value = [":"] if part.expr == proof.expr else phrase(", {}.", equal(name, part.expr))
        yield say("For {}{}", case, value)
        yield from told(name, part, box.where(proof.symbol, domain), narrator)


def _renamed(name: sp.Expr, proof: Proof, box: Box, narrator: Narrator) -> Iterator[Block]:
    (part,), u, values = filter(None, proof.parts), proof.symbol, ranges.span(proof.meaning, box)
    wider = box.where(u, values)
    if proof.reason is Reason.NAMED:
        _, wider = classes.named(proof.expr, proof.meaning, u, box)
    if wider.scores != box.scores:
        inner = narrator.new_name(*wider.scores)
        template = "Write {}, which is affine. So {} is convex if {} is, in its arguments together."
        yield say(template, equal(u, proof.meaning), name, equal(inner, part.expr))
        yield from told(inner, part, wider, narrator)
        return
    template = "Write {}, so that {} and {}."
    yield say(template, equal(u, proof.meaning), within(u, values), equal(name, part.expr))
    yield from told(name, part, wider, narrator)


def _composed(name: sp.Expr, proof: Proof, box: Box, narrator: Narrator) -> Iterator[Block]:
    plain, others = sp.sift(filter(None, proof.parts), lambda p: p.reason in _PLAIN, binary=True)
    parts = {_name(part, box, narrator): part for part in others}
    is_single = len(parts) == 1 and bool(box.further or proof.expr.has(OverClasses))
    shown = [equal(inner, part.expr) if is_single else inner for inner, part in parts.items()]
    shown += [part.expr for part in plain]
    if isinstance(proof.expr, logsumexp):
        yield from _variance(proof.expr.args[0], box)
    yield say(_RULES[proof.reason], name, listed(shown))
    if proof.sign and proof.sign.rule is not Rule.RANGE:
        yield from narrator.lemma(proof.sign, box)
    if straight := [part.expr for part in plain if part.expr.has(*box.scores)]:
        yield say(f"Here {{}} {'are' if straight[1:] else 'is'} affine.", listed(straight))
    for inner, part in parts.items():
        yield from () if is_single else [say("Here {}.", equal(inner, part.expr))]
        yield from told(inner, part, box, narrator)


def arguments(expr: sp.Expr, box: Box) -> tuple[sp.Symbol, ...]:
    """The scores. Over classes it is their whole vector: a symbol that never gets an index."""
    return (sp.Symbol(box.score.name),) if expr.has(OverClasses) else box.scores


def _name(proof: Proof, box: Box, narrator: Narrator) -> sp.Expr:
    used = {s.name for s in proof.expr.free_symbols}
    return narrator.new_name(*(z for z in arguments(proof.expr, box) if z.name in used))


def _variance(exponent: sp.Expr, box: Box) -> Iterator[Block]:
    """Why log-sum-exp is convex."""
    p, v, mean = softmax(exponent), DIRECTION, box.fresh("mu", "m")
    template = (
        "Let each exponent of a log-sum-exp move at the rate {}, and write {}. Then its second "
        "derivative is a variance:"
    )
    yield say(template, v, equal(mean, total(p * v)))
    steps = (
        Step("a softmax adds up to 1", total(p * (v - mean) ** 2)),
        wording.conclusion("positive weights times squares", NONNEGATIVE),
    )
    yield Chain(total(p * v**2) - mean**2, steps)


def _through(name: sp.Expr, proof: Proof, box: Box, narrator: Narrator) -> Iterator[Block]:
    (outer, *rest), w, inner = filter(None, proof.parts), proof.symbol, proof.meaning
    _, alone = composition.through(proof.expr, inner, w, box)
    if w == inner:
        yield from told(name, outer, alone, narrator)
        return
    if proof.sign is None and (known := narrator.convex.get(outer)):
        template = "{} is {} at {}, which is affine. So it too is convex."
        yield say(template, name, known, equal(w, inner))
        return
    h = narrator.convex[outer] = narrator.new_name(w)
    lead = phrase("{} is {}", name, equal(h, outer.expr))
    if proof.sign is None:
        template = "{} at {}, which is affine. So it is convex if {} is."
        yield say(template, lead, equal(w, inner), h)
    elif not rest:
        template = (
            "{} at {}. That is the log-sum-exp of how far each other class is ahead, so it is "
            "convex. It is enough that {} is convex and never falls."
        )
        yield say(template, lead, equal(w, sp.log((sp.S.One - inner) / inner)), h)
    else:
        trend = "falls" if proof.sign.signs <= NONNEGATIVE else "rises"
        part = _name(rest[0], box, narrator)
        template = "{} at {}. It is enough that {} is convex and never {}, and that {} is convex."
        yield say(template, lead, equal(w, inner), h, trend, equal(part, rest[0].expr))
        yield from told(part, rest[0], box, narrator)
    if proof.sign:
        yield from narrator.sign(sp.Derivative(h, w), proof.sign, alone)
    yield from told(h, outer, alone, narrator)


def _hessian(name: sp.Expr, proof: Proof, box: Box, narrator: Narrator) -> Iterator[Block]:
    inside = composition.interior(proof.expr, box)
    if inside != box:
        yield say("It is continuous wherever it has a value, so the scores' ends can be left out.")
    swept = inside.in_score(proof.symbol)
    for piece in proof.pieces:
        chart = Chart(piece.low, piece.high, swept)
        if proof.pieces[1:]:
            yield narrator.place(piece, chart)
            yield wording.display(name, piece.expr)
        yield from _minors(name, piece.minors, chart.box, narrator)
    for part in filter(None, proof.parts):
        template = (
            "Where two pieces meet, the gradient can jump only at right angles to the join. So it "
            "is left to show that {} is convex in {} alone."
        )
        yield say(template, name, proof.symbol)
        yield from told(name, part, swept, narrator)


def _minors(
    name: sp.Expr, minors: Sequence[Minor], box: Box, narrator: Narrator
) -> Iterator[Block]:
    if len(minors) > len(minors[-1].scores):
        why = "semidefinite, since no principal minor is negative"
    elif minors[-1].sign.signs == POSITIVE:
        why = "definite, since each leading minor is positive"
    else:
        why = "semidefinite, since each leading minor is positive, but the last may be 0"
    determinant = sp.Function("Delta")
    template = f"The Hessian is positive {why}. Write {{}} for its determinant in the scores given."
    yield say(template, sp.Symbol(determinant.__name__))
    for minor in minors:
        first, *others = minor.scores
        label = determinant(*minor.scores) if others else sp.Derivative(name, first, 2)
        yield from narrator.sign(label, minor.sign, box)


_TELLERS = {
    Reason.CASES: _cases,
    Reason.GAP: _renamed,
    Reason.NAMED: _renamed,
    Reason.THROUGH: _through,
    Reason.HESSIAN: _hessian,
}


def _pieces(name: sp.Expr, proof: Proof, box: Box, narrator: Narrator) -> Iterator[Block]:
    second, several = sp.Derivative(name, box.score, 2), len(proof.pieces) > 1
    if several:
        yield say("It is smooth on each of these intervals of {}.", box.score)
        yield Table(("interval", "value", "second derivative"), tuple(_rows(proof.pieces, box)))
    for piece in proof.pieces:
        chart, curvature = Chart(piece.low, piece.high, box), piece.curvature
        if curvature is None or (several and form(curvature).is_Rational):
            continue
        yield from [narrator.place(piece, chart)] if several else ()
        for guard in (guard for guard in piece.guards if guard.rule is not Rule.RANGE):
            yield say("The formula is defined there if {}.", signed(guard.expr, guard.signs))
            yield from narrator.sign(guard.expr, guard, chart.box)
        yield from narrator.sign(second, curvature, chart.box)
        if piece.somewhere:
            place = equal(chart.symbol, piece.somewhere[0])
            yield say(
                "{} is analytic and positive at {}, so its zeros are isolated.", second, place
            )


def _is_seamless(below: Piece, above: Piece, z: sp.Symbol) -> bool:
    """Whether two pieces are one to a reader: the same expression, and smooth everywhere."""
    needs = symbolic.conditions(below.expr)
    return below.expr == above.expr and not any(part.has(z) for part, _ in needs)


def _rows(pieces: tuple[Piece, ...], box: Box) -> Iterator[tuple[sp.Basic, ...]]:
    z = box.score
    low = pieces[0].low
    for piece, above in itertools.zip_longest(pieces, pieces[1:]):
        if above and _is_seamless(piece, above, box.score):
            continue
        second = symbolic.derivative(symbolic.derivative(piece.expr, z), z)
        if piece.curvature and Chart(piece.low, piece.high, box).is_plain:
            second = min(second, form(piece.curvature), key=symbolic.size)
        yield wording.interval(low, piece.high), piece.expr, second
        low = piece.high


def _joins(proof: Proof, box: Box, narrator: Narrator) -> Iterator[Block]:
    rows, lemmas = [], []
    for join, (_, sides) in zip(proof.joins, partition.neighbours(proof.pieces, box), strict=True):
        if not (bend := join.bend):
            yield _end(join, box.score)
        elif not _is_seamless(sides[-1], sides[1], box.score):
            slopes = (partition.slope_at(sides[side], side, box) for side in (-1, 1))
            change = sp.S.Zero if bend.signs == ZERO else signed(form(bend), bend.signs)
            rows.append((join.point, *slopes, change))
            lemmas += [bend] if bend.signs != ZERO and bend.rule is not Rule.RANGE else []
    if rows:
        yield say("Where two pieces meet, the function is continuous and its slope does not fall.")
        header = spelled(box.score), "slope on the left", "slope on the right", "change"
        yield Table(header, tuple(rows))
    for lemma in lemmas:
        yield from narrator.lemma(lemma, box)


def _end(join: Join, z: sp.Symbol) -> Block:
    end = equal(z, join.point)
    if not join.gaps:
        return say("The formula has no value at {}, so that end is left out.", end)
    how = {ZERO: "continuous", POSITIVE: "above its limit"}.get(join.gaps[0].signs)
    return say("At the end {} the function is {}.", end, how or "not below its limit")
