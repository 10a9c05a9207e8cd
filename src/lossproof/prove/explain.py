"""All that is proved about a formula, as sections of its document."""

import itertools
from collections.abc import Iterator

import sympy as sp

from lossproof.document import Block, Chain, Section, Step, Text
from lossproof.formula.domain import REALS
from lossproof.formula.reading import Z, Formula
from lossproof.prove import optimum, properties, wording
from lossproof.prove.box import RELATIONS
from lossproof.prove.certify import Obstacle
from lossproof.prove.convexity import Convexity, Verdict
from lossproof.prove.evidence import Witness
from lossproof.prove.narrate import Narrator
from lossproof.prove.wording import ELL, Parts, equal, listed, number

MAX_BLOCKS = 150  # of a printed proof
_TOPICS = {
    "smooth": "that the formula is defined and smooth, which needs",
    "piece": "which piece of the formula applies, which turns on whether",
    "join": "that the formula has a value, and finite limits and slopes, where",
    "jump": "that the formula does not jump where two pieces meet, which needs",
    "kink": "that the slope does not fall where two pieces meet, which needs",
    "curvature": "that the second derivative is not negative, that is",
}


def sections(formula: Formula, convexity: Convexity) -> list[Section]:
    narrator = Narrator()
    found = list(properties.sections(formula, narrator))
    found.append(Section("Convexity", tuple(_verdict(convexity, narrator))))
    if convexity.verdict is Verdict.CONVEX and formula.has_label:
        found.append(optimum.section(convexity))
    return found


def _verdict(convexity: Convexity, narrator: Narrator) -> Iterator[Block]:
    if convexity.proof:
        yield from _proof(convexity, narrator)
        return
    if convexity.witness:
        yield from _counterexample(convexity.witness)
    else:
        yield Text("Convexity is unknown: neither a proof nor a counterexample was found.")
        yield from _obstacle(convexity.obstacle) if convexity.obstacle else ()
    for _, group in itertools.groupby(convexity.regions, key=lambda region: region.values):
        regions = list(group)
        given = wording.setting(regions[0].values)
        where = listed(["for ", *wording.within(Z, region.domain)] for region in regions)
        yield Text(*(["With ", *given, ", it"] if given else ["It"]), " is proved convex ", *where, ".")


def _proof(convexity: Convexity, narrator: Narrator) -> Iterator[Block]:
    declared = {x: domain for x, domain in convexity.box.items() if domain != REALS}
    scope: Parts = [", for ", *wording.conditions(declared)] if declared else []
    kind = "strictly convex" if convexity.strict else "convex"
    yield Text(ELL(Z), f" is {kind} in ", Z, *scope, ".")
    blocks = narrator.convex(ELL(Z), convexity.proof, convexity.box)  # type: ignore[arg-type]
    yield from itertools.islice(blocks, MAX_BLOCKS)
    if next(blocks, None):
        yield Text("The rest of the proof is too long to print. The JSON format holds all of it.")
    if flat := convexity.flat:
        given = wording.setting(flat.values | {Z: flat.points[0]})
        yield Text("It is not strictly convex: it is a straight line near ", *given, ".")
    elif not convexity.strict:
        yield Text("Whether it is strictly convex was not established.")


def _counterexample(witness: Witness) -> Iterator[Block]:
    given = wording.setting(witness.values)
    low, high = (end.replace("-", "−") for end in witness.enclosure)
    lead: Parts = [ELL(Z), " is not convex in ", Z, ". ", *(["Take ", *given, ". "] if given else [])]
    points = list(map(number, witness.points))
    if len(points) == 1:
        yield Text(*lead, "At ", equal(Z, points[0]), ", ball arithmetic encloses ", sp.Derivative(ELL(Z), Z, 2), f" between {low} and {high}, which is below 0.")
        return
    a, b, c = points
    yield Text(*lead, "At ", equal(Z, b), " the graph lies above the chord from ", a, " to ", c, ":")
    yield Chain((ELL(a) + ELL(c)) / 2 - ELL(b), (Step(f"enclosed between {low} and {high}", sp.S.Zero, "<"),))


def _obstacle(obstacle: Obstacle) -> Iterator[Block]:
    yield Text(f"It was left to show {_TOPICS[obstacle.topic]}")
    if obstacle.topic == "join":
        yield Chain(Z, (Step("", obstacle.expr),))
        return
    yield Chain(obstacle.expr, (Step("", sp.S.Zero, RELATIONS[obstacle.signs].replace("==", "=")),))
    if obstacle.box:
        yield Text("for ", *wording.conditions(obstacle.box), ".")
    if obstacle.topic == "smooth":
        yield Text("If that does not hold, declare the domain with an assumption such as z > 0.")
