"""Proving a kernel: on each box of its domain, its rounding is bounded and its formula is exact."""

import functools
import itertools
import math
from collections.abc import Iterator

import sympy as sp
from flint import arb

from lossproof.algebra.box import cut
from lossproof.formula.cases import cases
from lossproof.formula.domain import Domain
from lossproof.formula.pieces import Pieces, Split
from lossproof.formula.reading import Formula
from lossproof.formula.signature import Index
from lossproof.guard import working_precision
from lossproof.oracle.rearrange import in_exponentials
from lossproof.oracle.reference import ALLOWED, EPSILON, FORGIVEN
from lossproof.program import graph
from lossproof.program.formats import FLOAT64
from lossproof.program.graph import Node
from lossproof.stabilize.candidates import direct
from lossproof.verify.bounds import Bound, Unproved, analyse, exactly

_MOST_BOXES = 60  # a kernel that needs more is left as measured
_ABSOLUTE_SHARE = 2.0**-10  # of the relative bound, set aside for errors of underflow
_NARROWEST = 0.25  # binades: halving further no longer tightens a bound
_LONGEST = 200  # operations: past them, SymPy's expansion takes seconds
_PRECISION = 1200  # bits: enough to tell the largest float plus one from overflow

Cell = dict[sp.Symbol, tuple[float, float]]


def proved_error(formula: Formula, expr: sp.Expr, index: Index, kernel: Node) -> float | None:
    """A bound on `kernel`'s relative error, in ε, as the derivative `index` of `expr`; or None.

    It holds for every float64 input in the domain, but for errors below the smallest normal number.
    """
    pieces = cases(expr, formula.domains, formula.relations)
    parts = itertools.product(*map(_parts, formula.domains.values()))
    boxes = [
        dict(zip(formula.domains, box, strict=True))
        for box in itertools.islice(parts, _MOST_BOXES + 1)
    ]
    worst, claims = 0.0, set()
    with working_precision(_PRECISION):
        for count, box in enumerate(boxes):  # grows as boxes are halved
            if count >= _MOST_BOXES:
                return None
            inputs = {s.name: _input(s, *ends) for s, ends in box.items()}
            try:
                bound, piece = (
                    analyse(kernel, inputs),
                    _piece(pieces, inputs, graph.inputs(formula.signature)),
                )
                error = _error(bound)
            except Unproved:
                if not (halves := _halves(box)):
                    return None
                boxes += halves
                continue
            assert isinstance(bound, Bound)
            worst = max(worst, error)
            claims.add((bound.expr, piece, tuple((s, inputs[s.name].expr) for s in box)))
    scores = formula.signature.variables(index)
    if all(
        _is_zero(form - functools.reduce(sp.diff, scores, piece).xreplace(dict(at)))
        for form, piece, at in claims
    ):
        return math.ceil(worst * 10) / 10
    return None


def _error(bound: Bound | bool) -> float:
    """In ε. An absolute error either is forgiven, or adds at most its share to the rest."""
    if isinstance(bound, bool) or not bound.abs < FORGIVEN * _ABSOLUTE_SHARE / 2:
        raise Unproved
    error = float(bound.rel.upper()) / EPSILON * (1 + _ABSOLUTE_SHARE)
    if not error <= ALLOWED:
        raise Unproved
    return error


def _parts(domain: Domain) -> Iterator[tuple[float, float]]:
    """Each value, or else each stretch of one sign."""
    if domain.values:
        yield from ((float(v), float(v)) for v in domain.values)
        return
    signs = (-math.inf, -FLOAT64.smallest), (0.0, 0.0), (FLOAT64.smallest, math.inf)
    stretches = (part.float_limits() for part in cut(domain, ()))
    for (low, high), (start, end) in itertools.product(stretches, signs):
        if max(low, start) <= min(high, end):
            yield max(low, start), min(high, end)


def _input(symbol: sp.Symbol, low: float, high: float) -> Bound:
    if low == high:
        return exactly(sp.Rational(low))
    size = sp.Symbol(symbol.name, positive=True)
    return Bound(size if low > 0 else -size, arb(low), arb(high))


def _halves(box: Cell) -> list[Cell]:
    """The box cut across its widest side, in the middle of its binades."""
    spans = {
        s: abs(math.log2(abs(high)) - math.log2(abs(low)))
        for s, (low, high) in box.items()
        if low != high
    }
    if not spans or max(spans.values()) < _NARROWEST:
        return []
    low, high = box[widest := max(spans, key=spans.__getitem__)]
    middle = math.copysign(math.sqrt(abs(low)) * math.sqrt(abs(high)), low)
    return [box | {widest: ends} for ends in ((low, middle), (middle, high))]


def _piece(pieces: Pieces, inputs: dict[str, Bound], leaves: dict[sp.Symbol, Node]) -> sp.Expr:
    """The one smooth piece that the box lies in."""
    while isinstance(pieces, Split):
        left, right = (direct(side, leaves) for side in pieces.condition.args)
        if left is None or right is None:
            raise Unproved
        sign = analyse(graph.less(right, left), inputs) - analyse(graph.less(left, right), inputs)  # type: ignore[operator]
        pieces = pieces.then if pieces.condition.func(sign, 0) else pieces.otherwise
    return pieces


@functools.lru_cache(maxsize=256)
def _is_zero(difference: sp.Expr) -> bool:
    """By SymPy's algebra alone, so that the rewriter does not vouch for itself."""
    plain = in_exponentials(difference)
    if sp.count_ops(plain) > _LONGEST:
        return False
    plain = plain.replace(sp.log, lambda x: sp.expand_log(sp.log(sp.factor(x))))
    return sp.expand(plain.as_numer_denom()[0]) == 0
