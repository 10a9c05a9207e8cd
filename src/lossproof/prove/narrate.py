"""A proof, as paragraphs and displayed lines. Each sentence reports one step of the evidence."""

import itertools
import math
from collections.abc import Iterator

import sympy as sp

from lossproof.document import Block, Chain, Step, Table, Text
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Z
from lossproof.prove import calculus, partition, ranges, rewrites, wording
from lossproof.prove.box import POSITIVE, RELATIONS, ZERO, Box
from lossproof.prove.evidence import Join, Piece, Proof, Reason, Rule, Sign
from lossproof.prove.partition import Chart
from lossproof.prove.wording import Parts, equal, listed, signed

MAX_LISTED = 4  # intervals that are named one by one
_WHY = {
    Rule.RANGE: "the range of each part",
    Rule.PRODUCT: "the sign of each factor",
    Rule.SUM: "the sign of each term",
    Rule.POWER: "the sign of the base",
    Rule.ARGUMENT: "the function increases through 0",
    Rule.ROOTS: "no root here, by Sturm's theorem, and one value",
    Rule.DOMINANT: "the term with the greater square decides",
}


class Narrator:
    """Gives the functions that it has to study on the way the names g1, g2 and so on."""

    def __init__(self) -> None:
        self._names = (sp.Function(f"g{n}") for n in itertools.count(1))
        self._known: dict[tuple[sp.Expr, Box], sp.Expr] = {}

    def sign(self, name: sp.Expr, proof: Sign, box: Box, stated: bool = False) -> Iterator[Block]:
        """Why `name`, which is `proof.expr`, has its sign. `stated`: the reader has seen it."""
        if proof.rule is Rule.RENAME:
            (inner,) = proof.premises
            yield Text("Write ", equal(proof.symbol, proof.meaning), ".")
            yield from self.sign(name, inner, box.where(proof.symbol, ranges.span(proof.meaning, box)))
        elif proof.rule in (Rule.SPLIT, Rule.MONOTONE):
            if not stated and name != proof.expr:
                yield Chain(name, (Step("", proof.expr),))
            if not _is_function_of(name, proof.symbol):
                name = next(self._names)(proof.symbol)
                yield Text("As a function of ", proof.symbol, ", call it ", name, ".")
            yield from (self._split if proof.rule is Rule.SPLIT else self._monotone)(name, proof, box)
        else:
            yield from self._calculation(name, proof, box, stated)

    def _calculation(self, name: sp.Expr, proof: Sign, box: Box, stated: bool) -> Iterator[Block]:
        form, rule = _form(proof), {Rule.PRODUCT: "factor", Rule.SUM: "regroup"}.get(proof.rule, "")
        steps = [Step(rule if form != proof.expr else "", form)]
        steps = [] if form == name or (stated and form == proof.expr) else steps
        if form != 0:
            why = "" if form.is_Rational else _WHY[proof.rule]
            steps.append(Step(why, sp.S.Zero, RELATIONS[proof.signs].replace("==", "=")))
        yield Chain(name, tuple(steps))
        lemmas, plain = sp.sift(_needs(proof), lambda p: p.rule is not Rule.RANGE, binary=True)
        if facts := _facts([proof] if proof.rule is Rule.RANGE else plain, box):
            yield Text("This uses ", *listed(facts), ".")
        for lemma in lemmas:
            yield from self._lemma(lemma, box)

    def _lemma(self, proof: Sign, box: Box) -> Iterator[Block]:
        key = proof.expr, box.of(proof.expr)
        if key in self._known:
            yield Text("As shown above, ", signed(self._known[key], proof.signs), ".")
            return
        x = _variable(proof)
        name = self._known[key] = next(self._names)(x)
        yield Text("It remains to show that ", signed(name, proof.signs), ", where")
        yield Chain(name, (Step("", proof.expr),))
        yield from self.sign(name, proof, box, stated=True)

    def _split(self, name: sp.Expr, proof: Sign, box: Box) -> Iterator[Block]:
        x, cases = proof.symbol, list(zip(proof.domains, proof.premises, strict=True))
        plain = [domain for domain, case in cases if case.rule is Rule.RANGE]
        for domain, case in cases:
            if case.rule is not Rule.RANGE:
                yield Text("Take ", *wording.within(x, domain), ".")
                place = name.xreplace({x: wording.number(domain.low)}) if domain.values and name.is_Function else name
                yield from self.sign(place, case, box.where(x, domain), stated=case.expr == proof.expr)
        signs = frozenset().union(*(case.signs for _, case in cases if case.rule is Rule.RANGE))
        if len(plain) > MAX_LISTED:
            hull = Domain(plain[0].low, plain[-1].high, plain[0].low_closed, plain[-1].high_closed)
            where: Parts = [f"on each of {len(plain)} other intervals within ", *wording.within(x, hull)]
        else:
            where = ["for ", *listed(wording.within(x, domain) for domain in plain)]
        if plain:
            yield Text("Interval arithmetic gives ", signed(name, signs), " ", *where, ".")

    def _monotone(self, name: sp.Expr, proof: Sign, box: Box) -> Iterator[Block]:
        (change, anchor), x, domain = proof.premises, proof.symbol, box[proof.symbol]
        end = domain.low if proof.side > 0 else domain.high
        yield from self.sign(sp.Derivative(name, x), change, box)
        start = wording.limit_of(name, x, wording.number(end), proof.side)
        value: Parts = [equal(start, anchor.expr)]
        if anchor.expr.is_number and calculus.size(anchor.expr) > 8:
            value = [start, " ≈ " + ranges.evaluate(anchor.expr, {}).str(4, radius=False)]
        if anchor.expr != 0 and not anchor.expr.is_number:
            value += [f" {_PRINTED[RELATIONS[anchor.signs]]} 0"]
        direction = wording.DIRECTIONS.get(change.signs, "constant")
        yield Text("So ", name, f" is {direction}. Since ", *value, ", it follows that ", signed(name, proof.signs), ".")
        if anchor.rule is not Rule.RANGE and anchor.signs != ZERO:
            yield from self._lemma(anchor, box)

    def convex(self, name: sp.Expr, proof: Proof, box: Box) -> Iterator[Block]:
        """Why `name`, which is `proof.expr`, is convex."""
        parts = [part for part in proof.parts if part]
        if proof.reason is Reason.PIECES:
            yield from self._pieces(name, proof, box)
        elif proof.reason is Reason.CONSTANT:
            yield Text("This does not depend on ", Z, ".")
        elif proof.reason is Reason.CASES:
            for domain, part in zip(proof.domains, proof.parts, strict=True):
                case: Parts = ["For ", *wording.within(proof.symbol, domain)]
                if part is None:
                    yield Text(*case, " the formula has no value, so there is nothing to show.")
                    continue
                yield Text(*case, *([":"] if part.expr == proof.expr else [", ", equal(name, part.expr), "."]))
                yield from self.convex(name, part, box.where(proof.symbol, domain))
        else:
            varying = [part for part in parts if part.reason is not Reason.CONSTANT]
            yield Text(name, *_composed(proof), *listed([part.expr] for part in parts), ".")
            if proof.sign and proof.sign.rule is not Rule.RANGE:
                yield from self._lemma(proof.sign, box)
            for part in varying:
                inner = next(self._names)(Z)
                yield Text("Next, ", equal(inner, part.expr), " is convex.")
                yield from self.convex(inner, part, box)

    def _pieces(self, name: sp.Expr, proof: Proof, box: Box) -> Iterator[Block]:
        second, pieces = sp.Derivative(name, Z, 2), proof.pieces
        hard = list(pieces)
        if len(pieces) > 1:
            rows = tuple(_row(piece, box) for piece in pieces)
            yield Text("It is smooth on each of these intervals of ", Z, ".")
            yield Table(("interval", "value", "second derivative"), rows)
            hard = [p for p in pieces if p.curvature and not p.curvature.expr.is_Rational]
        for piece in hard:
            yield from self._curvature(second, piece, box, len(pieces) > 1)
        joins = list(zip(proof.joins, partition.neighbours(pieces, box), strict=True))
        if inner := [_bend(join, sides, box) for join, (_, sides) in joins if join.bend]:
            yield Text("Where two pieces meet, the function is continuous and its slope does not fall.")
            yield Table(("z", "slope on the left", "slope on the right", "change"), tuple(inner))
        for join in (join for join in proof.joins if join.bend and join.bend.rule is not Rule.RANGE):
            yield from self.sign(join.bend.expr, join.bend, box) if join.bend and join.bend.signs != ZERO else ()
        for join in (join for join in proof.joins if not join.bend):
            if join.gaps:
                how = "continuous" if join.gaps[0].signs == ZERO else "not below its limit"
                yield Text("At the end ", equal(Z, join.point), f" the function is {how}.")
            else:
                yield Text("The formula has no value at ", equal(Z, join.point), ", so that end is left out.")

    def place(self, piece: Piece, chart: Chart) -> Iterator[Block]:
        t: Parts = [", put ", equal(Z, chart.z), " with ", *wording.within(chart.symbol, chart.box[chart.symbol])]
        yield Text("For ", *wording.between(Z, piece.low, piece.high), *(t if chart.z != Z else []), ":")

    def _curvature(self, second: sp.Expr, piece: Piece, box: Box, named: bool) -> Iterator[Block]:
        chart = Chart(piece.low, piece.high, box)
        yield from self.place(piece, chart) if named else ()
        if piece.curvature:
            yield from self.sign(second, piece.curvature, chart.box)
        for guard in (guard for guard in piece.guards if guard.rule is not Rule.RANGE):
            yield Text("The formula is defined there, because of this:")
            yield from self.sign(guard.expr, guard, chart.box)
        if piece.somewhere:
            place = equal(chart.symbol, piece.somewhere[0])
            yield Text(second, " is analytic, and positive at ", place, ", so its zeros are isolated.")


_PRINTED = {"<": "<", "<=": "≤", "==": "=", ">=": "≥", ">": ">"}


def _is_function_of(name: sp.Expr, x: sp.Symbol | None) -> bool:
    inner = name.expr if isinstance(name, sp.Derivative) else name
    return isinstance(inner, sp.core.function.AppliedUndef) and inner.args == (x,)


def _variable(proof: Sign) -> sp.Symbol:
    """The symbol in which the proof goes on to study its expression."""
    if proof.rule in (Rule.SPLIT, Rule.MONOTONE):
        return proof.symbol
    return min(proof.expr.free_symbols, key=lambda s: (s != Z, s.name), default=Z)


def _form(proof: Sign) -> sp.Expr:
    if proof.rule is Rule.PRODUCT:
        return wording.product(premise.expr for premise in proof.premises)
    return sp.Add(*(_form(p) for p in proof.premises)) if proof.rule is Rule.SUM else proof.expr


def _needs(proof: Sign) -> Iterator[Sign]:
    """The premises, looking through those that can be read off the displayed form."""
    for premise in proof.premises:
        visible = proof.rule is Rule.SUM or _form(premise) == premise.expr
        if premise.rule in (Rule.POWER, Rule.PRODUCT, Rule.SUM) and visible:
            yield from _needs(premise)
        else:
            yield premise


def _facts(proofs: list[Sign], box: Box) -> list[Parts]:
    """The ranges of the functions and symbols from which interval arithmetic started."""
    found: dict[sp.Expr, Domain] = {}
    for proof in proofs:
        walk = sp.preorder_traversal(proof.expr)
        for part in walk:
            if part.is_Function or part.is_Symbol:
                walk.skip()
                found[part] = ranges.span(part, box)
    facts = []
    for part, values in found.items():
        low = values.low if rewrites.is_short(values.low) else 0 if values.low > 0 else -math.inf
        high = values.high if rewrites.is_short(values.high) else 0 if values.high < 0 else math.inf
        shown = Domain(low, high, low in values, high in values)
        if not part.is_number and shown != Domain():
            facts.append(wording.within(part, shown))
    return facts


def _composed(proof: Proof) -> Parts:
    if proof.reason is Reason.MULTIPLE and proof.sign:
        kind = "positive" if proof.sign.signs == POSITIVE else "non-negative"
        return [f" is the {kind} constant ", proof.sign.expr, " times the convex function "]
    return [
        {
            Reason.SUM: " is convex as the sum of the convex functions ",
            Reason.MAXIMUM: " is convex as the maximum of the convex functions ",
            Reason.OUTER: " is convex as an increasing convex function of the convex function ",
        }[proof.reason]
    ]


def _row(piece: Piece, box: Box) -> tuple[sp.Basic, ...]:
    second = calculus.derivative(calculus.derivative(piece.expr, Z), Z)
    if piece.curvature and Chart(piece.low, piece.high, box).z == Z and piece.curvature.rule is Rule.PRODUCT:
        second = _form(piece.curvature)
    return wording.interval(piece.low, piece.high), piece.expr, second


def _bend(join: Join, sides: dict[int, Piece], box: Box) -> tuple[sp.Basic, ...]:
    left, right = (partition.slope_at(sides[side], side, box) for side in (-1, 1))
    change = join.bend and (sp.S.Zero if join.bend.signs == ZERO else signed(_form(join.bend), join.bend.signs))
    return join.point, left, right, change
