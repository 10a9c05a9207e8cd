"""The section on convexity: a proof, a counterexample, or what was left to show."""

import itertools
from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from lossproof.algebra.box import NEGATIVE, Box
from lossproof.document import ELL, Block, Chain, Section
from lossproof.formula.classes import ONE_HOT
from lossproof.formula.domain import REALS
from lossproof.formula.vectors import OverClasses
from lossproof.prove.convexity import Convexity, Verdict
from lossproof.prove.evidence import Obstacle, Proof, Region, Witness
from lossproof.render.prose import proofs, wording
from lossproof.render.prose.narrate import Narrator
from lossproof.render.prose.wording import (
    Item,
    Parts,
    equal,
    listed,
    number,
    phrase,
    say,
    setting,
    within,
)

MAX_BLOCKS = 150  # of a printed proof
_TOPICS = {
    "smooth": "that the formula is defined and smooth, which needs",
    "piece": "which piece of the formula applies, which turns on whether",
    "join": "that the formula has a value, and finite limits and slopes, at",
    "jump": "that the formula does not jump where two pieces meet, which needs",
    "kink": "that the slope does not fall where two pieces meet, which needs",
    "curvature": "that the second derivative is not negative:",
    "minor": "that a principal minor of the Hessian is not negative:",
}
_ALONE = {
    Verdict.CONVEX: ("With the other scores held fixed, it is {}convex {}.", "and"),
    Verdict.NOT_CONVEX: ("Even with the other scores held fixed, it is {}not convex {}.", "or"),
}


def summary(convexity: Convexity, has_proof: bool) -> Block:
    scores, verdict = _scores(convexity), convexity.verdict
    if verdict is Verdict.UNKNOWN:
        return say("Whether it is convex in {} is unknown.{}", scores, _each_alone(convexity))
    below = f", as {'proved' if convexity.proof else 'shown'} below" * has_proof
    template = f"It is {'strictly ' * bool(convexity.strict)}{verdict} in {{}}{below}.{{}}"
    return say(template, scores, _each_alone(convexity))


def section(convexity: Convexity) -> Section:
    if convexity.proof:
        return Section("Convexity", tuple(_convex(convexity, convexity.proof, Narrator())))
    box = convexity.box
    lead = phrase("{} is not convex in {}.", _loss(convexity), _scores(convexity))
    if witness := convexity.witness:
        blocks = _refuted(lead, witness, convexity, box.score)
    else:
        blocks = _unknown(convexity.obstacle, box)
    rest = _in_each_score(convexity) if box.further else _regions(convexity.regions, box.score)
    return Section("Convexity", (*blocks, *rest))


def _scores(convexity: Convexity) -> Parts:
    scores = proofs.arguments(convexity.expr, convexity.box)
    return [*listed(scores), *[" together"] * (len(scores) > 1)]


def _loss(convexity: Convexity) -> sp.Expr:
    return ELL(*proofs.arguments(convexity.expr, convexity.box))


def _each_alone(convexity: Convexity) -> Parts:
    """What a verdict on several scores leaves open about each."""
    if convexity.proof or not convexity.box.further:
        return []
    found: Parts = []
    for verdict in _ALONE:
        alike = [each for each in convexity.by_score.values() if each.verdict is verdict]
        found += [" ", *_alone(alike)] if alike else []
    return found


def _alone(alike: list[Convexity], strictly: bool = False) -> Parts:
    template, word = _ALONE[alike[0].verdict]
    scores = listed((phrase("in {}", each.box.score) for each in alike), word)
    return phrase(template, "strictly " * strictly, scores)


def _in_each_score(convexity: Convexity) -> Iterator[Block]:
    narrator, name = Narrator(), _loss(convexity)
    for each in convexity.by_score.values():
        if each.proof:
            yield say("{}", _alone([each], bool(each.strict)))
            yield from _cut_short(proofs.told(name, each.proof, each.box, narrator))
        elif each.witness:
            yield from _refuted(_alone([each]), each.witness, convexity, each.box.score)
        else:
            yield say("Whether it is convex in {} alone is unknown.", each.box.score)


def _cut_short(blocks: Iterator[Block]) -> Iterator[Block]:
    yield from itertools.islice(blocks, MAX_BLOCKS)
    if next(blocks, None):
        yield say("The rest of the proof is too long to print. The JSON format holds all of it.")


def _convex(convexity: Convexity, proof: Proof, narrator: Narrator) -> Iterator[Block]:
    box, name = convexity.box, _loss(convexity)
    declared = {x: domain for x, domain in box.items() if domain != REALS}
    if _takes_class_numbers(convexity):
        del declared[box.label]
    assumed = wording.conditions(declared, box.relations)
    scope = phrase(", for {}", assumed) if assumed else []
    kind = "strictly convex" if convexity.strict else "convex"
    subject = equal(name, proof.expr) if proof.expr.has(OverClasses) else name
    yield say("{} is {} in {}{}.", subject, kind, _scores(convexity), scope)
    yield from _cut_short(proofs.told(name, proof, box, narrator))
    if (flat := convexity.flat) and flat.direction:
        template = "It is not strictly convex: near {}, it is a straight line as {}."
        yield say(template, _place(flat, convexity), _motion(flat.direction))
    elif flat:
        given = phrase("with {}, ", setting(flat.values)) if flat.values else []
        place = setting({box.score: flat.points[0]})
        yield say("It is not strictly convex: {}it is a straight line near {}.", given, place)
    elif not convexity.strict:
        yield say("Whether it is strictly convex was not established.")


def _takes_class_numbers(convexity: Convexity) -> bool:
    return convexity.expr.has(OverClasses) and convexity.box.get(convexity.box.label) == ONE_HOT


def _place(witness: Witness, convexity: Convexity) -> Parts:
    return [*setting(witness.values), *[", in a row of class 0"] * _takes_class_numbers(convexity)]


def _motion(direction: dict[sp.Symbol, Fraction]) -> Parts:
    moving = {z: step for z, step in direction.items() if step}
    if len(moving) == 1:
        return phrase("{} alone moves", *moving)
    scores, steps = listed(moving), listed(map(number, moving.values()))
    if len({*moving.values()}) == 1:
        return phrase("{} move by the same amount", scores)
    return phrase("{} move at the rates {}", scores, steps)


def _refuted(lead: Parts, witness: Witness, convexity: Convexity, z: sp.Symbol) -> Iterator[Block]:
    """`z` is the score that moves, unless the witness has a direction."""
    lead += phrase(" Take {}.", _place(witness, convexity)) if witness.values else []
    bounds = "between {} and {}".format(*witness.enclosure).replace("-", "−")
    moving = [*(witness.direction or [z])]
    points = [[number(witness.at(step, z)[s]) for s in moving] for step in witness.points]
    if not points[1:]:
        where = phrase("At {}", equal(z, points[0][0]))
        second: Item = _loss(convexity).diff(z, 2)
        if witness.direction:
            where = phrase("Along the line on which {}", _motion(witness.direction))
            second = "the second derivative there"
        template = "{} {}, ball arithmetic encloses {} {}, which is below 0."
        yield say(template, lead, where, second, bounds)
        return
    x, a, b, c = (sp.Tuple(*each) if moving[1:] else each[0] for each in (moving, *points))
    yield say("{} At {} the graph lies above the chord from {} to {}:", lead, equal(x, b), a, c)
    (left, middle, right), heights = witness.points, [ELL(*point) for point in points]
    share = sp.Rational((middle - left) / (right - left))
    gap = (1 - share) * heights[0] + share * heights[2] - heights[1]
    yield Chain(gap, (wording.conclusion(f"enclosed {bounds}", NEGATIVE),))


def _unknown(obstacle: Obstacle | None, box: Box) -> Iterator[Block]:
    z = box.score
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
    if obstacle.topic == "smooth" and len(obstacle.expr.free_symbols & {*box.scores}) > 1:
        yield say("To keep one score above another, write it as that one plus a positive score.")
    elif obstacle.topic == "smooth":
        yield say(f"If that does not hold, declare the domain with an assumption such as {z} > 0.")


def _regions(regions: tuple[Region, ...], z: sp.Symbol) -> Iterator[Block]:
    for values, group in itertools.groupby(regions, key=lambda region: region.values):
        found = list(group)
        lead = phrase("With {}, it", setting(values)) if values else "It"
        where = listed(phrase("for {}", within(z, region.domain)) for region in found)
        beyond = [setting({z: w.points[0]}) for region in found for w in region.beyond]
        edge = phrase(" At {}, {} is negative.", listed(beyond), ELL(z).diff(z, 2)) * bool(beyond)
        yield say("{} is proved convex {}.{}", lead, where, edge)
    if regions:
        yield say("The JSON report holds the checked proof for each interval.")
