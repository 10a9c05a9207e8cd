"""Re-checks evidence, step by step. It searches for nothing, and imports none of the search.

It trusts exact algebra, interval arithmetic and series, which only calculate. It differentiates
by other code than the prover, and tests each identity and limit numerically as well.
"""

import functools
from collections.abc import Sequence
from fractions import Fraction

import sympy as sp
from flint import arb, ctx

from lossproof.formula.domain import Domain
from lossproof.formula.pieces import Split, split
from lossproof.formula.reading import Z
from lossproof.oracle.balls import Tape
from lossproof.prove import algebra, calculus, composition, partition, pointwise, ranges
from lossproof.prove.box import (
    NONNEGATIVE,
    NONZERO,
    POSITIVE,
    ZERO,
    Box,
    Signs,
    Undecided,
    exact,
    is_finite,
    plus,
    raised,
    times,
)
from lossproof.prove.evidence import Join, Piece, Proof, Reason, Rule, Sign, Witness
from lossproof.prove.limits import limit, value_at
from lossproof.prove.partition import Chart

PRECISIONS = (320, 2048, 16384)


class Rejected(Exception):
    """The evidence does not show what it claims."""


def _require(condition: object, what: str) -> None:
    if not condition:
        raise Rejected(what)


def _inside(domain: Domain, share: Fraction) -> Fraction:
    low = domain.low if is_finite(domain.low) else min(domain.high, 1) - 2
    high = domain.high if is_finite(domain.high) else max(low, -1) + 2
    return domain.values[-1] if domain.values else Fraction(low + (high - low) * share)


def _point(box: Box) -> dict[sp.Symbol, Fraction]:
    return {s: _inside(d, Fraction(11 + 2 * i, 17 + 2 * i)) for i, (s, d) in enumerate(box.items())}


def _equal(a: sp.Expr, b: sp.Expr, box: Box) -> None:
    if a != b:
        _require(algebra.same(a, b, box), f"{a} is not shown to equal {b}")
        x, y = (ranges.evaluate(side, _point(box)) for side in (a, b))
        _require(x.overlaps(y), f"{a} and {b} differ at a point")


def _slope(expr: sp.Expr, x: sp.Symbol, order: int = 1) -> sp.Expr:
    _require(not expr.has(*calculus.KINKS), "only smooth expressions are differentiated")
    return expr.diff(x, order, simplify=False)


def _covers(domains: Sequence[Domain], whole: Domain) -> None:
    ends = sorted({x for d in (whole, *domains) for x in (d.low, d.high) if is_finite(x)} | {0})
    between = (Fraction(a + b) / 2 for a, b in zip([ends[0] - 1, *ends], [*ends, ends[-1] + 1], strict=True))
    values = [v for d in (whole, *domains) for v in d.values]
    for x in (*ends, *between, *values):
        _require(x not in whole or any(x in d for d in domains), f"no case holds {x}")
    _require(all(len(d.values) < 2 and d.low <= d.high for d in domains), "a case is malformed")


def _limit(expr: sp.Expr, x: sp.Symbol, end: sp.Expr, side: int, box: Box) -> sp.Expr:
    """A finite limit, which values ever nearer to the end must not move away from."""
    found = limit(expr, x, end, side, box)
    _require(not found.is_infinite, f"{expr} has no finite limit")
    point = _point(box)
    with ctx.workprec(PRECISIONS[1]):
        balls = {s: ranges.ball(v) for s, v in point.items()}
        errors = []
        for n in (4, 64, 400):
            place = -side * arb(2) ** (n // 2) if end.is_infinite else ranges.evaluate(end, point, ctx.prec) + side * arb(2) ** -n
            errors.append(abs(ranges.enclose(expr - found, balls | {x: place}, ctx.prec)))
        stalled = errors[2] > 2**-20 and errors[2] > errors[1] * (1 - 2**-20) > errors[0] / 4
    _require(not stalled, f"{expr} does not seem to tend to {found}")
    return found


def check_sign(proof: Sign, expr: sp.Expr, box: Box) -> Signs:
    """The signs that `proof` shows for `expr`, which the caller knows to be smooth on `box`."""
    signs = _shown(proof, box.of(proof.expr))
    _equal(proof.expr, expr, box)
    return signs


def _need(proof: Sign | None, expr: sp.Expr, signs: Signs, box: Box) -> None:
    _require(proof and check_sign(proof, expr, box) <= signs, f"{expr} lacks the sign it needs")


@functools.lru_cache(maxsize=4096)
def _shown(proof: Sign, box: Box) -> Signs:
    _require(proof.expr.free_symbols <= box.keys(), "a symbol has no domain")
    needs = list(calculus.open_conditions(proof.expr, box))
    _require(len(needs) == len(proof.guards), f"{proof.expr} is not shown to be smooth")
    for guard, (part, signs) in zip(proof.guards, needs, strict=True):
        _need(guard, part, signs, box)
    _require(proof.rule is Rule.RANGE or not proof.expr.has(*calculus.KINKS), "a kink")
    _require(_follows(proof, box) <= proof.signs, f"the sign of {proof.expr} does not follow")
    return proof.signs


def _follows(proof: Sign, box: Box) -> Signs:
    expr, x, premises = proof.expr, proof.symbol, proof.premises
    match proof.rule, premises:
        case Rule.RANGE, ():
            return ranges.signs(expr, box)
        case Rule.PRODUCT | Rule.SUM, (_, *_):
            build, combine = (sp.Mul, times) if proof.rule is Rule.PRODUCT else (sp.Add, plus)
            signs = functools.reduce(combine, (_shown(p, box.of(p.expr)) for p in premises))
            _equal(build(*(p.expr for p in premises)), expr, box)
            return signs
        case Rule.POWER, (base,) if expr.is_Pow:
            return raised(check_sign(base, expr.base, box), expr.exp)
        case Rule.ARGUMENT, (inner,) if expr.func in ranges.ROOTS:
            return check_sign(inner, expr.args[0] - ranges.ROOTS[expr.func], box)
        case Rule.DOMINANT, (lead, excess):
            signs = _shown(lead, box.of(lead.expr))
            _need(excess, lead.expr**2 - (expr - lead.expr) ** 2, NONNEGATIVE, box)
            return signs | (excess.signs & ZERO)
        case Rule.RENAME, (inner,) if x not in box and proof.meaning is not None:
            meaning = proof.meaning
            _require(meaning.free_symbols <= box.keys() and not meaning.has(*calculus.KINKS), "a new symbol")
            _require(not any(calculus.open_conditions(meaning, box)), "a meaning is not smooth")
            signs = _shown(inner, box.where(x, ranges.span(meaning, box)).of(inner.expr))
            _equal(inner.expr.xreplace({x: meaning}), expr, box)
            return signs
        case Rule.SPLIT, _ if x in box and len(premises) == len(proof.domains):
            _covers(proof.domains, box[x])
            _require(all(d.intersect(box[x]) == (d.intersect(d)) for d in proof.domains), "a case lies outside")
            cases = (expr.xreplace({x: exact(d.low)} if d.values else {}) for d in proof.domains)
            boxes = (box.where(x, d) for d in proof.domains)
            return frozenset().union(*map(check_sign, premises, cases, boxes))
        case Rule.MONOTONE, (change, anchor) if x in box and abs(proof.side) == 1:
            end = box[x].low if proof.side > 0 else box[x].high
            rate = check_sign(change, _slope(expr, x), box)
            _require(not box[x].values and not rate >= NONZERO, f"{expr} is not monotone")
            start = check_sign(anchor, _limit(expr, x, exact(end), proof.side, box), box)
            return plus(start, times(rate, frozenset({proof.side, 0} if end in box[x] else {proof.side})))
        case Rule.ROOTS, () if box.keys() == {x} and expr.is_polynomial(x) and not box[x].values:
            polynomial, domain = sp.Poly(expr, x), box[x]
            _require(polynomial.domain.is_QQ or polynomial.domain.is_ZZ, "not a rational polynomial")
            ends = (exact(end) if is_finite(end) else None for end in (domain.low, domain.high))
            _require(not polynomial.count_roots(*ends), f"{expr} has a root")
            return frozenset({int(sp.sign(polynomial.eval(exact(_point(box)[x]))))})
    raise Rejected(f"the step '{proof.rule}' is malformed")


def check_proof(proof: Proof, expr: sp.Expr, box: Box) -> None:
    """Raises `Rejected` unless `proof` shows `expr` convex in z on `box`, as strictly as it says."""
    try:
        _require(proof.expr == expr, "the proof is of another formula")
        _require(_is_strict(proof, box) or not proof.strict, "strictness does not follow")
    except Undecided:
        raise Rejected("a calculation does not come out") from None


def _is_strict(proof: Proof, box: Box) -> bool:
    expr, parts, x = proof.expr, proof.parts, proof.symbol
    if proof.reason is Reason.PIECES:
        return _check_pieces(proof, box)
    if proof.reason is Reason.CONSTANT:
        _require(not expr.has(Z) and proof.sign and proof.sign.expr == expr, "not a constant")
        check_sign(proof.sign, expr, box)  # type: ignore[arg-type]
        return False
    _require(any(parts), "a step has no parts")
    present = [part for part in parts if part]
    if proof.reason is Reason.CASES:
        _require(x in box and len(parts) == len(proof.domains), "the cases are malformed")
        _require(x != Z or (len(parts) == 1 and not proof.domains[0].values), "z cannot be split")
        _covers(proof.domains, box[x])
        for part, domain in zip(parts, proof.domains, strict=True):
            case = composition.restrict(expr, x, domain, box)
            _require((part is None) == (case is None), "a case is left out")
            if part:
                check_proof(part, case, box.where(x, domain))
        return all(part.strict for part in present)
    for part in present:
        check_proof(part, part.expr, box)
    inner = tuple(part.expr for part in present)
    if proof.reason is Reason.SUM:
        _require(sp.Add(*inner) == expr, "the terms do not add up")
        return any(part.strict for part in present)
    if proof.reason is Reason.MULTIPLE and (weight := proof.sign) and len(inner) == 1:
        _require(not weight.expr.has(Z), "the weight is not constant")
        _require(expr in (weight.expr * inner[0], -weight.expr * -inner[0]), "a wrong weight")
        _need(weight, weight.expr, NONNEGATIVE, box)
        return present[0].strict and weight.signs == POSITIVE
    _require(composition.operands(expr, box) == (proof.reason, inner), "the rule does not apply")
    return all(part.strict for part in present)


def _check_pieces(proof: Proof, box: Box) -> bool:
    pieces = proof.pieces
    lows, highs = [p.low for p in pieces], [p.high for p in pieces]
    _require([*lows, exact(box[Z].high)] == [exact(box[Z].low), *highs] and pieces, "a gap")
    _require(all(not x.has(Z) and not x.is_infinite for x in lows[1:]), "a join is no point")
    strict = [_check_piece(piece, proof.expr, box) for piece in pieces]
    expected = partition.neighbours(pieces, box)
    _require([j.point for j in proof.joins] == [point for point, _ in expected], "a missing join")
    for join, (_, sides) in zip(proof.joins, expected, strict=True):
        _check_join(join, sides, proof.expr, box)
    return all(strict)


def _leaf(expr: sp.Expr, tests: Sequence[Sign], place: object, box: Box) -> sp.Expr:
    tree = split(expr)
    for test in tests:
        _require(isinstance(tree, Split), "too many tests")
        tree = partition.branch(tree, check_sign(test, place(partition.gap(tree)), box))  # type: ignore[operator]
    _require(not isinstance(tree, Split), "too few tests")
    return tree


def _check_piece(piece: Piece, expr: sp.Expr, box: Box) -> bool:
    finite = [end for end in (piece.low, piece.high) if not end.is_infinite]
    if len(finite) == 2:
        _need(piece.width, piece.high - piece.low, POSITIVE, box)
    elif finite:
        _require(piece.width and piece.width.expr == finite[0], "an end is not shown to be real")
        check_sign(piece.width, finite[0], box)  # type: ignore[arg-type]
    chart = Chart(piece.low, piece.high, box)
    _require(_leaf(expr, piece.tests, chart.of, chart.box) == piece.expr, "a wrong piece")
    needs = calculus.conditions(piece.expr)
    _require(len(needs) == len(piece.guards), f"{piece.expr} is not shown to be smooth")
    for guard, (part, signs) in zip(piece.guards, needs, strict=True):
        _need(guard, chart.of(part), signs, chart.box)
    second = chart.of(_slope(piece.expr, Z, 2))
    _need(piece.curvature, second, NONNEGATIVE, chart.box)
    if piece.somewhere:  # an analytic function that is not 0 everywhere has isolated zeros
        place, sign = piece.somewhere
        _require(Fraction(place) in chart.box[chart.symbol], "the place is outside the piece")
        _need(sign, chart.at(second, place), POSITIVE, chart.box)
    return bool(piece.somewhere or (piece.curvature and piece.curvature.signs == POSITIVE))


def _check_join(join: Join, sides: dict[int, Piece], expr: sp.Expr, box: Box) -> None:
    at_point = functools.partial(value_at, x=Z, point=join.point, box=box)
    leaf, is_end = _leaf(expr, join.tests, at_point, box), len(sides) == 1
    try:
        value = at_point(leaf)
    except calculus.Undefined:
        _require(is_end, "the formula has no value at a join")
        return
    _require(len(join.gaps) == len(sides), "a side of a join is left out")
    for gap, (side, piece) in zip(join.gaps, sides.items(), strict=True):
        jump = value - _limit(piece.expr, Z, join.point, side, box)
        _need(gap, jump, NONNEGATIVE if is_end else ZERO, box)
    if not is_end:
        left, right = (_limit(_slope(sides[s].expr, Z), Z, join.point, s, box) for s in (-1, 1))
        _need(join.bend, right - left, NONNEGATIVE, box)


def _fixed(witness: Witness, expr: sp.Expr, box: Box) -> sp.Expr:
    values = witness.values
    _require(values.keys() == box.keys() - {Z}, "a symbol has no value")
    _require(all(x in box[s] for s, x in values.items()), "a value is outside its domain")
    _require(all(z in box[Z] for z in witness.points), "a point is outside the domain")
    return pointwise.fix(expr, values, box)


def check_witness(witness: Witness, expr: sp.Expr, box: Box) -> None:
    """Raises `Rejected` unless `witness` shows that `expr` is not convex in z on `box`."""
    low, high = map(arb, witness.enclosure)
    _require(high < 0, "the enclosure is not below zero")
    for precision in PRECISIONS:
        try:
            with ctx.workprec(precision):
                values = _measure(witness.points, _fixed(witness, expr, box), box)
        except Undecided:
            continue
        if any(low < value < high for value in values):
            return
    raise Rejected("the value is not shown to lie in its enclosure")


def _measure(points: Sequence[Fraction], curve: sp.Expr, box: Box) -> list[arb]:
    if len(points) == 3:
        a, b, c = points
        _require(a < b < c, "the points are out of order")
        left, middle, right = (pointwise.value(curve, z, ctx.prec) for z in points)
        return [left + (right - left) * ranges.ball((b - a) / (c - a)) - middle]
    _require(len(points) == 1, "a witness has one point or three")
    piece, tape = pointwise.smooth_piece(curve, points[0], ctx.prec), Tape()
    second = tape.slope(tape.slope(tape.record(piece), Z), Z)
    (direct,) = tape.program([second])({Z.name: ranges.ball(points[0])})
    if direct.is_finite() and direct.rel_accuracy_bits() > 40:
        return [direct]
    cancelled = algebra.factor(algebra.unfold(_slope(piece, Z, 2)), box)
    return [ranges.evaluate(cancelled, {Z: points[0]}, ctx.prec)]


def check_flat(witness: Witness, expr: sp.Expr, box: Box) -> None:
    """Raises `Rejected` unless `expr` is a straight line round the witness's point."""
    try:
        piece = pointwise.smooth_piece(_fixed(witness, expr, box), witness.points[0], PRECISIONS[1])
    except Undecided:
        raise Rejected("the formula is not smooth there") from None
    _require(algebra.same(_slope(piece, Z, 2), sp.S.Zero, box), "the formula is not straight")
