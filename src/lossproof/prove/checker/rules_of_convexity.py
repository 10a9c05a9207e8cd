"""Checks a proof of convexity."""

import functools
from collections.abc import Callable, Sequence

import sympy as sp

from lossproof.algebra import ranges, symbolic
from lossproof.algebra.box import (
    ANY,
    NONNEGATIVE,
    NONPOSITIVE,
    POSITIVE,
    ZERO,
    Box,
    Undecided,
    exact,
)
from lossproof.algebra.limits import value_at
from lossproof.formula.domain import REALS
from lossproof.formula.pieces import Split, substitute
from lossproof.formula.vectors import OverClasses, softmax
from lossproof.prove import classes, composition, lines, minors, partition
from lossproof.prove.checker.basics import (
    Rejected,
    finite_limit,
    inner_point,
    require,
    require_cover,
    slope,
)
from lossproof.prove.checker.rules_of_signs import check_sign, require_sign
from lossproof.prove.evidence import Join, Piece, Proof, Reason, Sign
from lossproof.prove.partition import Chart


def check_proof(proof: Proof, expr: sp.Expr, box: Box) -> None:
    """Raises `Rejected` unless `proof` shows `expr` convex on `box`, strictly if it says so."""
    try:
        require(proof.expr == expr, "the proof is of another formula")
        require(_is_strict(proof, box) or not proof.strict, "strictness does not follow")
    except Undecided:
        raise Rejected("a calculation does not come out") from None


def _require_defined(proof: Sign | None, expr: sp.Expr, box: Box) -> None:
    require(proof and proof.expr == expr, "a constant is not shown to be defined")
    require_sign(proof, expr, ANY, box)


def _is_strict(proof: Proof, box: Box) -> bool:
    scores = box.scores
    expr, parts, x = proof.expr, proof.parts, proof.symbol
    if proof.reason is Reason.PIECES:
        require(not box.further, "one second derivative does not serve several scores")
        return _check_pieces(proof, box)
    if proof.reason is Reason.HESSIAN:
        return _check_hessian(proof, composition.interior(expr, box)) and _is_open(box)
    if proof.reason is Reason.AFFINE:
        require(lines.is_affine(expr, box), "not affine")
        return False
    if proof.reason is Reason.CONSTANT:
        require(not expr.has(*scores), "not a constant")
        _require_defined(proof.sign, expr, box)
        return False
    require(any(parts), "a step has no parts")
    present = [part for part in parts if part]
    if proof.reason is Reason.CASES:
        require(x in box and len(parts) == len(proof.domains), "the cases are malformed")
        is_whole = len(parts) == 1 and not proof.domains[0].values
        require(is_whole or x not in scores, "a score cannot be split")
        require_cover(proof.domains, box[x])
        for part, domain in zip(parts, proof.domains, strict=True):
            case = composition.restrict(expr, x, domain, box)
            require((part is None) == (case is None), "a case is left out")
            if part:
                check_proof(part, case, box.where(x, domain))
        return all(part.strict for part in present)
    if proof.reason is Reason.GAP:
        gap = require(proof.meaning, "a new symbol has no meaning")
        require(x and len(parts) == 1, "the change of variable is malformed")
        require(gap.free_symbols <= box.keys() and proof.replaced in box, "a symbol has no domain")
        check_proof(present[0], *composition.in_gap(expr, proof.replaced, x, gap, box))
        return present[0].strict
    if proof.reason is Reason.NAMED:
        require(x and proof.meaning and len(parts) == 1, "the new name is malformed")
        check_proof(present[0], *classes.named(expr, proof.meaning, x, box))
        return present[0].strict
    if proof.reason is Reason.THROUGH:
        return _check_through(proof, box)
    for part in present:
        check_proof(part, part.expr, box)
    inner = tuple(part.expr for part in present)
    if proof.reason is Reason.SUM:
        require(sp.Add(*inner) == expr, "the terms do not add up")
        return any(part.strict for part in present)
    if proof.reason is Reason.MULTIPLE and (weight := proof.sign) and len(inner) == 1:
        require(not weight.expr.has(*scores), "the weight is not constant")
        require(expr in (weight.expr * inner[0], -weight.expr * -inner[0]), "a wrong weight")
        require_sign(weight, weight.expr, NONNEGATIVE, box)
        return present[0].strict and weight.signs == POSITIVE
    rule = composition.RULES.get(proof.reason)
    require(rule and rule(expr, box) == inner, "the rule does not apply")
    return composition.is_strict(proof.reason, present)


def _is_open(box: Box) -> bool:
    return not any(box[z].low_closed or box[z].high_closed for z in box.scores)


def _check_through(proof: Proof, box: Box) -> bool:
    """h(g) is convex if h is, and g is affine, or convex as h rises, or concave as h falls."""
    w, inner = require(proof.symbol, "no new symbol"), require(proof.meaning, "no meaning")
    outer, within = composition.through(proof.expr, inner, w, box)
    check_proof(require(proof.parts[0], "the outer function has no proof"), outer, within)
    if not proof.expr.has(OverClasses):
        sides = proof.expr, substitute(outer, {w: inner})
        before, after = (ranges.evaluate(side, inner_point(box)) for side in sides)
        require(before.overlaps(after), "the outer function is another")
    if lines.is_affine(inner, box):
        return False
    require(not any(symbolic.open_conditions(outer, within)), "the outer function is not smooth")
    signs = check_sign(require(proof.sign, "no slope"), slope(outer, w), within)
    rises = signs <= NONNEGATIVE
    if isinstance(inner, softmax):
        require(rises, "the outer function does not rise")
        return False
    require(rises or signs <= NONPOSITIVE, "the outer function is not monotone")
    part = require(next(iter(proof.parts[1:]), None), "the inner function has no proof")
    check_proof(part, inner if rises else -inner, box)
    return part.strict and 0 not in signs


def _check_hessian(proof: Proof, box: Box) -> bool:
    """The pieces are intervals of one score, between points that may depend on the others.

    Across a join the gradient can jump only along the normal, to which that score is never at a
    right angle. So if the formula is convex in it, the jump bends upwards in every direction.
    """
    expr, pieces = proof.expr, proof.pieces
    scores = tuple(filter(expr.has, box.scores))
    require(proof.symbol in scores, "the pieces are not of a score")
    swept = box.in_score(proof.symbol)
    _require_no_gap(pieces, swept)
    if len(pieces) > 1:
        check_proof(require(next(iter(proof.parts), None), "the joins have no proof"), expr, swept)
    definite = [_check_minors(piece, scores, _chart_of(piece, expr, swept)) for piece in pieces]
    return definite == [True] and scores == box.scores


def _check_minors(piece: Piece, scores: minors.Scores, chart: Chart) -> bool:
    """Whether the Hessian is positive definite. It must be at least semidefinite."""

    @functools.cache
    def entry(a: sp.Symbol, b: sp.Symbol) -> sp.Expr:
        return chart.of(slope(slope(piece.expr, a), b))

    shown = {minor.scores: minor.sign.signs for minor in piece.minors}
    *first, last = leading = minors.leading(scores)
    is_led = all(shown.get(each) == POSITIVE for each in first)
    needed = leading if is_led else minors.principal(scores)
    require(list(shown) == needed, "a minor is missing")
    for minor in piece.minors:
        value = minors.determinant(entry, minor.scores, chart.box)
        require_sign(minor.sign, value, NONNEGATIVE, chart.box)
    return is_led and shown[last] == POSITIVE


def _require_no_gap(pieces: Sequence[Piece], box: Box) -> None:
    z = box.score
    lows, highs = [p.low for p in pieces], [p.high for p in pieces]
    require([*lows, exact(box[z].high)] == [exact(box[z].low), *highs] and pieces, "a gap")
    require(all(not x.has(z) and not x.is_infinite for x in lows[1:]), "a join is no point")


def _check_pieces(proof: Proof, box: Box) -> bool:
    pieces = proof.pieces
    _require_no_gap(pieces, box)
    strict = [_check_piece(piece, proof.expr, box) for piece in pieces]
    expected = partition.neighbours(pieces, box)
    require([j.point for j in proof.joins] == [point for point, _ in expected], "a missing join")
    for join, (_, sides) in zip(proof.joins, expected, strict=True):
        _check_join(join, sides, proof.expr, box)
    return all(strict)


def _leaf(expr: sp.Expr, tests: Sequence[Sign], place: Callable, box: Box) -> sp.Expr:
    tree = partition.tree_of(expr)
    for test in tests:
        require(isinstance(tree, Split), "too many tests")
        tree = partition.branch(tree, check_sign(test, place(partition.gap(tree)), box))
    require(not isinstance(tree, Split), "too few tests")
    return tree


def _chart_of(piece: Piece, expr: sp.Expr, box: Box) -> Chart:
    """The interval of `piece`, once `expr` is shown to be its smooth expression there."""
    require(not expr.has(OverClasses), "a formula over classes has no pieces")
    finite = [end for end in (piece.low, piece.high) if not end.is_infinite]
    if len(finite) == 2:
        require_sign(piece.width, piece.high - piece.low, POSITIVE, box)
    elif finite:
        _require_defined(piece.width, finite[0], box)
    chart = Chart(piece.low, piece.high, box)
    require(_leaf(expr, piece.tests, chart.of, chart.box) == piece.expr, "a wrong piece")
    needs = symbolic.conditions(piece.expr)
    require(len(needs) == len(piece.guards), "a piece is not shown to be smooth")
    for guard, (part, signs) in zip(piece.guards, needs, strict=True):
        require_sign(guard, chart.of(part), signs, chart.box)
    return chart


def _check_piece(piece: Piece, expr: sp.Expr, box: Box) -> bool:
    chart = _chart_of(piece, expr, box)
    second = chart.of(slope(piece.expr, box.score, 2))
    require_sign(piece.curvature, second, NONNEGATIVE, chart.box)
    if piece.somewhere:  # an analytic function that is not 0 everywhere has isolated zeros
        place, sign = piece.somewhere
        domain, values = chart.box[chart.symbol], ranges.span(place, box)
        inside = domain == REALS or (values.low in domain and values.high in domain)
        require(inside, "the place is outside the piece")
        require(
            not place.has(box.score) and not any(symbolic.open_conditions(place, box)), "no place"
        )
        require_sign(sign, chart.at(second, place), POSITIVE, chart.box)
    return bool(piece.somewhere or (piece.curvature and piece.curvature.signs == POSITIVE))


def _check_join(join: Join, sides: dict[int, Piece], expr: sp.Expr, box: Box) -> None:
    z = box.score
    at_point = functools.partial(value_at, x=z, point=join.point, box=box)
    leaf, is_end = _leaf(expr, join.tests, at_point, box), len(sides) == 1
    try:
        value = at_point(leaf)
    except symbolic.Undefined:
        require(is_end, "the formula has no value at a join")
        return
    require(len(join.gaps) == len(sides), "a side of a join is left out")
    for gap, (side, piece) in zip(join.gaps, sides.items(), strict=True):
        jump = value - finite_limit(piece.expr, z, join.point, side, box)
        require_sign(gap, jump, NONNEGATIVE if is_end else ZERO, box)
    if not is_end:
        left, right = (
            finite_limit(slope(sides[s].expr, z), z, join.point, s, box) for s in (-1, 1)
        )
        require_sign(join.bend, right - left, NONNEGATIVE, box)
