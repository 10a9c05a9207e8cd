"""A proof of a sign, as paragraphs and displayed lines. Each reports one step of the evidence."""

import itertools
import math
from collections.abc import Iterator

import sympy as sp
from sympy.core.function import AppliedUndef

from lossproof.algebra import ranges, symbolic
from lossproof.algebra.box import SHARES, Box, is_finite
from lossproof.calculus.layout import times
from lossproof.calculus.lettering import in_words
from lossproof.document import Block, Chain, Step
from lossproof.formula.domain import REALS, Domain
from lossproof.prove.evidence import Piece, Proof, Rule, Sign
from lossproof.prove.partition import Chart
from lossproof.prove.search.rewrites import is_short
from lossproof.render.prose import wording
from lossproof.render.prose.limits import Approach
from lossproof.render.prose.wording import display, equal, listed, phrase, say, signed, within

MAX_LISTED = 4  # intervals that are named one by one
_IN_STAGES = Rule.SPLIT, Rule.MONOTONE, Rule.RENAME, Rule.BOUNDS  # that no one display shows
_REWRITES = {Rule.PRODUCT: "factor", Rule.SUM: "regroup"}
_WHY = {
    Rule.PRODUCT: "the sign of each factor",
    Rule.SUM: "the sign of each term",
    Rule.POWER: "the sign of the base",
    Rule.ARGUMENT: "the function increases through 0",
    Rule.ROOTS: "one value, and no root by Sturm's theorem",
    Rule.DOMINANT: "the part with the greater square decides",
}


class Narrator:
    """Names the functions that a proof studies on its way g1, g2 and so on."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._lemmas: dict[tuple[Sign, Box], sp.Expr] = {}
        self.convex: dict[Proof, sp.Expr] = {}  # the functions of one quantity shown to be so
        self._facts: set[tuple[sp.Expr, Domain]] = set()

    def new_name(self, *symbols: sp.Symbol) -> sp.Expr:
        return sp.Function(f"g{next(self._numbers)}")(*symbols)

    def place(self, piece: Piece, chart: Chart) -> Block:
        z = chart.box.score
        where = wording.between(z, piece.low, piece.high)
        if chart.is_plain:
            return say("For {}:", where)
        t = within(chart.symbol, chart.box[chart.symbol])
        return say("For {}, put {} with {}:", where, equal(z, chart.z), t)

    def sign(self, name: sp.Expr, proof: Sign, box: Box, stated: bool = False) -> Iterator[Block]:
        """Why `name`, which is `proof.expr`, has its sign. `stated`: the reader has seen it."""
        x = proof.symbol
        if proof.rule is Rule.RENAME:
            yield say("Write {}.", equal(x, proof.meaning))
            wider = box.where(x, ranges.span(proof.meaning, box))
            yield from self.sign(name, proof.premises[0], wider)
            return
        if proof.rule not in _IN_STAGES:
            yield from self._calculation(name, proof, box, stated)
            return
        if not stated and name != proof.expr:
            yield display(name, proof.expr)
        if proof.rule is Rule.BOUNDS:
            bound = equal(proof.meaning, proof.bound)
            yield say("By Binet's formula, {} with {}.", bound, within(x, SHARES))
            yield from self.lemma(proof.premises[0], box.where(x, SHARES))
            return
        if not _is_function_of(name, x):
            name, old = self.new_name(x), name
            yield say("As a function of {}, call {} {}.", x, old, name)
        yield from (self._split if proof.rule is Rule.SPLIT else self._monotone)(name, proof, box)

    def lemma(self, proof: Sign, box: Box) -> Iterator[Block]:
        key = proof, box.of(proof.expr)
        if key in self._lemmas:
            yield say("As shown above, {}.", signed(self._lemmas[key], proof.signs))
            return
        name = self._lemmas[key] = self.new_name(_variable(proof, box.score))
        yield say("It remains to show that {}, where", signed(name, proof.signs))
        if proof.rule in _IN_STAGES:
            yield display(name, proof.expr)
            yield from self.sign(name, proof, box, stated=True)
        else:
            yield from self._calculation(name, proof, box, stated=False, defining=True)

    def _calculation(
        self, name: sp.Expr, proof: Sign, box: Box, stated: bool, defining: bool = False
    ) -> Iterator[Block]:
        shown = form(proof)
        steps = [Step("", proof.expr)] if defining else []
        moves = ["differentiate"] if isinstance(name, sp.Derivative) and not stated else []
        if shown != proof.expr:
            moves += ["use the definitions"] if _functions(shown) - _functions(proof.expr) else []
            moves.append(_REWRITES[proof.rule])
        if moves or not (stated or defining or shown == name):
            steps.append(Step(in_words(moves or [""]), shown))
        if shown != 0:
            steps.append(wording.conclusion(_why(proof), proof.signs))
        yield Chain(name, tuple(steps))
        if proof.rule is Rule.DOMINANT:
            lead, excess = proof.premises
            template = "That part is {}: its square less the square of the rest is {}."
            yield say(template, signed(lead.expr, lead.signs), signed(excess.expr, excess.signs))
        plain, lemmas = sp.sift(_needs(proof), lambda p: p.rule is Rule.RANGE, binary=True)
        facts = [fact for p in plain for fact in _ranges_in(p.expr, box)]
        facts = [fact for fact in facts if fact[0] != shown]  # the line above has just said it
        if new := [fact for fact in dict.fromkeys(facts) if fact not in self._facts]:
            self._facts.update(new)
            yield say("This uses {}.", listed(within(*fact) for fact in new))
        for lemma in lemmas:
            yield from self.lemma(lemma, box)

    def _split(self, name: sp.Expr, proof: Sign, box: Box) -> Iterator[Block]:
        x, plain = proof.symbol, {}
        for domain, case in zip(proof.domains, proof.premises, strict=True):
            if case.rule is Rule.RANGE:
                plain[domain] = case.signs
                continue
            yield say("Take {}.", within(x, domain))
            yield from self.sign(name, case, box.where(x, domain), case.expr == proof.expr)
        if plain:
            where = phrase("for {}", listed(within(x, domain) for domain in plain))
            if len(plain) > MAX_LISTED:
                where = [f"on each of {len(plain)} intervals that cover what is left"]
            claim = signed(name, frozenset().union(*plain.values()))
            yield say("Interval arithmetic gives {} {}.", claim, where)

    def _monotone(self, name: sp.Expr, proof: Sign, box: Box) -> Iterator[Block]:
        (change, anchor), x = proof.premises, proof.symbol
        end = box[x].low if proof.side > 0 else box[x].high
        yield from self.sign(sp.Derivative(name, x), change, box)
        start = wording.limit_of(name, x, wording.number(end), proof.side)
        if is_finite(end) and name.is_Function and not symbolic.conditions(proof.expr):
            start = name.func(wording.number(end))
        if anchor.expr.is_number and symbolic.size(anchor.expr) > 8:
            value = phrase("{} ≈ {}", start, wording.decimal(ranges.evaluate(anchor.expr, {})))
        elif anchor.expr.is_number:
            value = [equal(start, anchor.expr)]
        else:
            value = phrase("{} = {}", start, signed(anchor.expr, anchor.signs))
        if isinstance(start, sp.Limit):
            yield from Approach(x, wording.number(end), proof.side, box).argument(proof.expr)
        trend, claim = wording.DIRECTIONS.get(change.signs, "constant"), signed(name, proof.signs)
        yield say("So {} is {}. Since {}, it follows that {}.", name, trend, value, claim)
        if anchor.rule is not Rule.RANGE and len(anchor.signs - {0}) == 1:
            yield from self.lemma(anchor, box)


def form(proof: Sign) -> sp.Expr:
    """The expression, written as the product or sum that the proof takes apart."""
    if proof.rule is Rule.PRODUCT:
        return times(*(premise.expr for premise in proof.premises))
    return sp.Add(*map(form, proof.premises)) if proof.rule is Rule.SUM else proof.expr


def _why(proof: Sign) -> str:
    expr = proof.expr
    if proof.rule is not Rule.RANGE:
        return "" if form(proof).is_Rational else _WHY[proof.rule]
    if isinstance(expr, sp.exp):
        return "an exponential is positive"
    if expr.is_Mul or expr.is_Pow:
        return _WHY[Rule.PRODUCT if expr.is_Mul else Rule.POWER]
    return "" if expr.is_number else "bounds on each term" if expr.is_Add else "its range"


def _functions(expr: sp.Expr) -> set[type]:
    return {type(call) for call in expr.atoms(sp.Function)}


def _is_function_of(name: sp.Expr, x: sp.Symbol) -> bool:
    inner = name.expr if isinstance(name, sp.Derivative) else name
    return isinstance(inner, AppliedUndef) and inner.args == (x,)


def _variable(proof: Sign, z: sp.Symbol) -> sp.Symbol:
    """The symbol in which the proof goes on to study its expression."""
    if proof.rule in (Rule.SPLIT, Rule.MONOTONE):
        return proof.symbol
    return min(proof.expr.free_symbols, key=lambda s: (s != z, s.name), default=z)


def _needs(proof: Sign) -> Iterator[Sign]:
    """The premises, looking through those that can be read off the displayed form."""
    if proof.rule is Rule.RANGE:
        yield proof
    for premise in proof.premises:
        visible = proof.rule is Rule.SUM or form(premise) == premise.expr
        if premise.rule in (Rule.POWER, Rule.PRODUCT, Rule.SUM) and visible:
            yield from _needs(premise)
        else:
            yield premise


def _ranges_in(expr: sp.Expr, box: Box) -> Iterator[tuple[sp.Expr, Domain]]:
    """The bounds from which interval arithmetic started, but for those that go without saying."""
    if expr.is_Function and not expr.is_number:
        values = ranges.span(expr, box)
        low = values.low if is_short(values.low) else 0 if values.low > 0 else -math.inf
        high = values.high if is_short(values.high) else 0 if values.high < 0 else math.inf
        shown = Domain(low, high, low in values, high in values)
        if shown != (Domain(0) if isinstance(expr, sp.exp) else REALS):
            yield expr, shown
    elif not expr.is_number:
        for arg in expr.args:
            yield from _ranges_in(arg, box)
