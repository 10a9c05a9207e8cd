"""The section on convexity: a proof, a counterexample, or what was left to show."""

import itertools
from collections.abc import Iterator

import sympy as sp

from lossproof.algebra import ranges, symbolic
from lossproof.algebra.box import NEGATIVE, POSITIVE, ZERO, Box
from lossproof.calculus.lettering import spelled
from lossproof.document import ELL, Block, Chain, Section, Table
from lossproof.formula.domain import REALS
from lossproof.prove import partition
from lossproof.prove.convexity import Convexity, Verdict
from lossproof.prove.evidence import Join, Obstacle, Piece, Proof, Reason, Region, Rule, Witness
from lossproof.prove.partition import Chart
from lossproof.render.prose import wording
from lossproof.render.prose.narrate import Narrator, form
from lossproof.render.prose.wording import equal, listed, number, phrase, say, setting, within

MAX_BLOCKS = 150  # of a printed proof
_RULES = {
    Reason.SUM: "A sum of convex functions is convex, and {} is the sum of {}.",
    Reason.MAXIMUM: "A maximum of convex functions is convex, and {} is the maximum of {}.",
    Reason.MULTIPLE: "{} is a non-negative multiple of {}, so it is convex if that is.",
    Reason.OUTER: "{} is an increasing convex function of {}, so it is convex if that is.",
    Reason.BRANCHES: "Whatever the label and parameters, {} is one of {}.",
    Reason.WINDOW: "{} is minus the log of an integral over a sliding window. By Prékopa's "
    "theorem it is convex if minus the log of the integrand, {}, is.",
}
_TOPICS = {
    "smooth": "that the formula is defined and smooth, which needs",
    "piece": "which piece of the formula applies, which turns on whether",
    "join": "that the formula has a value, and finite limits and slopes, at",
    "jump": "that the formula does not jump where two pieces meet, which needs",
    "kink": "that the slope does not fall where two pieces meet, which needs",
    "curvature": "that the second derivative is not negative:",
}


def summary(convexity: Convexity, has_proof: bool) -> Block:
    z, verdict = convexity.box.score, convexity.verdict
    if verdict is Verdict.UNKNOWN:
        return say("Whether it is convex in {} is unknown.", z)
    below = f", as {'proved' if convexity.proof else 'shown'} below" * has_proof
    return say(f"It is {'strictly ' * bool(convexity.strict)}{verdict} in {{}}{below}.", z)


def section(convexity: Convexity) -> Section:
    if convexity.proof:
        return Section("Convexity", tuple(_convex(convexity, convexity.proof, Narrator())))
    witness, z = convexity.witness, convexity.box.score
    blocks = _counterexample(witness, z) if witness else _unknown(convexity.obstacle, z)
    return Section("Convexity", (*blocks, *_regions(convexity.regions, z)))


def _convex(convexity: Convexity, proof: Proof, narrator: Narrator) -> Iterator[Block]:
    z = convexity.box.score
    declared = {x: domain for x, domain in convexity.box.items() if domain != REALS}
    assumed = wording.conditions(declared, convexity.box.relations)
    scope = phrase(", for {}", assumed) if assumed else []
    kind = "strictly convex" if convexity.strict else "convex"
    yield say("{} is {} in {}{}.", ELL(z), kind, z, scope)
    blocks = _proof(ELL(z), proof, convexity.box, narrator)
    yield from itertools.islice(blocks, MAX_BLOCKS)
    if next(blocks, None):
        yield say("The rest of the proof is too long to print. The JSON format holds all of it.")
    if flat := convexity.flat:
        given = phrase("with {}, ", setting(flat.values)) if flat.values else []
        place = setting({z: flat.points[0]})
        yield say("It is not strictly convex: {}it is a straight line near {}.", given, place)
    elif not convexity.strict:
        yield say("Whether it is strictly convex was not established.")


def _proof(name: sp.Expr, proof: Proof, box: Box, narrator: Narrator) -> Iterator[Block]:
    if proof.reason is Reason.PIECES:
        yield from _pieces(name, proof, box, narrator)
        yield from _joins(proof, box, narrator)
    elif proof.reason is Reason.CONSTANT:
        yield say("This does not depend on {}.", box.score)
    elif proof.reason is Reason.CASES:
        for domain, part in zip(proof.domains, proof.parts, strict=True):
            case = within(proof.symbol, domain)
            if part is None:
                yield say("For {}, {} has no value, so there is nothing to show.", case, name)
                continue
            value = [":"] if part.expr == proof.expr else phrase(", {}.", equal(name, part.expr))
            yield say("For {}{}", case, value)
            yield from _proof(name, part, box.where(proof.symbol, domain), narrator)
    elif proof.reason is Reason.GAP and (part := proof.parts[0]):
        u, values = proof.symbol, ranges.span(proof.meaning, box)
        template = "Write {}, so that {} and {}."
        yield say(template, equal(u, proof.meaning), within(u, values), equal(name, part.expr))
        yield from _proof(name, part, box.where(u, values), narrator)
    else:
        parts = {narrator.new_name(box.score): part for part in proof.parts if part}
        yield say(_RULES[proof.reason], name, listed([inner] for inner in parts))
        if proof.sign and proof.sign.rule is not Rule.RANGE:
            yield from narrator.lemma(proof.sign, box)
        for inner, part in parts.items():
            yield say("Here {}.", equal(inner, part.expr))
            yield from _proof(inner, part, box, narrator)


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
            yield say(
                "The formula is defined there if {}.", wording.signed(guard.expr, guard.signs)
            )
            yield from narrator.sign(guard.expr, guard, chart.box)
        yield from narrator.sign(second, curvature, chart.box)
        if piece.somewhere:
            place = equal(chart.symbol, piece.somewhere[0])
            yield say(
                "{} is analytic, and positive at {}, so its zeros are isolated.", second, place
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
            change = sp.S.Zero if bend.signs == ZERO else wording.signed(form(bend), bend.signs)
            rows.append((join.point, *slopes, change))
            lemmas += [bend] if bend.signs != ZERO and bend.rule is not Rule.RANGE else []
    if rows:
        yield say("Where two pieces meet, the function is continuous and its slope does not fall.")
        yield Table(
            (spelled(box.score), "slope on the left", "slope on the right", "change"), tuple(rows)
        )
    for lemma in lemmas:
        yield from narrator.lemma(lemma, box)


def _end(join: Join, z: sp.Symbol) -> Block:
    end = equal(z, join.point)
    if not join.gaps:
        return say("The formula has no value at {}, so that end is left out.", end)
    how = {ZERO: "continuous", POSITIVE: "above its limit"}.get(join.gaps[0].signs)
    return say("At the end {} the function is {}.", end, how or "not below its limit")


def _counterexample(witness: Witness, z: sp.Symbol) -> Iterator[Block]:
    given = phrase(" Take {}.", setting(witness.values)) if witness.values else []
    lead = phrase("{} is not convex in {}.{}", ELL(z), z, given)
    bounds = "between {} and {}".format(*witness.enclosure).replace("-", "−")
    points = list(map(number, witness.points))
    if len(points) == 1:
        template = "{} At {}, ball arithmetic encloses {} {}, which is below 0."
        yield say(template, lead, equal(z, points[0]), ELL(z).diff(z, 2), bounds)
        return
    (a, b, c), (left, middle, right) = points, witness.points
    share = sp.Rational((middle - left) / (right - left))
    yield say("{} At {} the graph lies above the chord from {} to {}:", lead, equal(z, b), a, c)
    gap = (1 - share) * ELL(a) + share * ELL(c) - ELL(b)
    yield Chain(gap, (wording.conclusion(f"enclosed {bounds}", NEGATIVE),))


def _unknown(obstacle: Obstacle | None, z: sp.Symbol) -> Iterator[Block]:
    yield say("Convexity is unknown: neither a proof nor a counterexample was found.")
    if obstacle is None:
        return
    yield say("It was left to show {}", _TOPICS[obstacle.topic])
    if obstacle.topic == "join":
        yield wording.display(z, obstacle.expr)
        return
    yield Chain(obstacle.expr, (wording.conclusion("", obstacle.signs),))
    if obstacle.box:
        yield say("for {}.", wording.conditions(obstacle.box))
    if obstacle.topic == "smooth":
        yield say(f"If that does not hold, declare the domain with an assumption such as {z} > 0.")


def _regions(regions: tuple[Region, ...], z: sp.Symbol) -> Iterator[Block]:
    for values, group in itertools.groupby(regions, key=lambda region: region.values):
        found = list(group)
        lead = phrase("With {}, it", setting(values)) if values else "It"
        where = listed(phrase("for {}", within(z, region.domain)) for region in found)
        beyond = [setting({z: w.points[0]}) for region in found for w in region.beyond]
        edge = (
            phrase(" At {}, {} is negative.", listed(beyond), ELL(z).diff(z, 2)) if beyond else []
        )
        yield say("{} is proved convex {}.{}", lead, where, edge)
    if regions:
        yield say("The JSON report holds the checked proof for each interval.")
