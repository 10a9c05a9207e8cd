"""Proving a kernel: on each box of its domain, its rounding is bounded and its formula is exact."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping

import sympy as sp
from flint import arb

from lossproof.algebra.box import cut
from lossproof.formats import FLOAT64
from lossproof.formula.cases import cases
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Formula
from lossproof.formula.signature import Index
from lossproof.guard import working_precision
from lossproof.oracle.balls import enclose
from lossproof.oracle.rearrange import in_exponentials
from lossproof.oracle.reference import ALLOWED, EPSILON, FORGIVEN
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.kernelset import Program, Reach
from lossproof.program.nodes import replaced
from lossproof.verify.analysis import Mixed, Shared
from lossproof.verify.bounds import OVERFLOW, PLAIN, WIDE, Arithmetic, Bound, Unproved, require
from lossproof.verify.branches import Case, Cut, Signs, Undecided, Unknown, meaning

_MOST_CASES = 400  # a kernel that needs more is left as measured
# Of the bound, set aside for errors of underflow and for products of two errors. Those cover a
# back end's a / (b c) for a / b / c, too.
_SPARE_SHARE = 2.0**-10
_NARROWEST = 0.25  # binades: halving further no longer tightens a bound
_LONGEST = 200  # operations: past them, SymPy's expansion takes seconds
_PRECISION = 1200  # bits: enough for the exponential of the largest float

Stretch = tuple[float, float]  # of one sign, or a single value
Box = dict[Node, Stretch]
# The steps taken, the pieces of which they must equal one, the inputs, and what is 0 there.
Claim = tuple[Node, tuple[sp.Expr, ...], tuple[tuple[Node, sp.Expr], ...], tuple[sp.Expr, ...]]


def proved_kernel(formula: Formula, program: Program, name: str) -> float | None:
    """The greatest bound on the entries of a kernel, if each has one."""
    worst = 0.0
    for result in program.results([name]):
        index = formula.signature.indices[0] if isinstance(result, str) else result
        bound = proved_error(formula, formula.expr, index, program.graphs[result], program.reach)
        if bound is None:
            return None
        worst = max(worst, bound)
    return worst


def proved_error(
    formula: Formula,
    expr: sp.Expr,
    index: Index,
    kernel: Node,
    reach: Mapping[str, Reach] | None = None,
) -> float | None:
    """A bound, in ε, on `kernel` as the derivative `index` of `expr`; or None.

    For every float64 input in the domain, the result is that close to the truth at inputs which are
    that close to those given, both relatively. Errors below the least normal number are forgiven.
    """
    proof = _Proof(formula, expr, kernel)
    try:
        with working_precision(_PRECISION):
            proof.cover(PLAIN, reach or {})
            if reach:
                proof.cover(WIDE, {})
    except (Unproved, Unknown):
        return None
    scores = formula.signature.variables(index)
    if all(proof.holds(claim, scores) for claim in proof.claims):
        return math.ceil(proof.worst * (1 + _SPARE_SHARE) * 10) / 10
    return None


class _Proof:
    """A kernel of z - y alone is taken as one of that residual, which goes by the name of z."""

    def __init__(self, formula: Formula, expr: sp.Expr, kernel: Node) -> None:
        self.worst, self.claims, self._count = 0.0, dict[Claim, list[Box]](), 0
        self._formula, self._kernel = formula, kernel
        leaves, steps = graph.inputs(formula.signature), list(graph.walk([kernel]))
        self._symbols = {x: s for s, x in leaves.items() if x in steps or expr.has(s)}
        self._residuals: dict[Node, Node] = {}
        self._shifts: dict[sp.Symbol, sp.Expr] = {}
        for x in (x for x in steps if x.op in ("add", "sub") and {*x.args} <= self._symbols.keys()):
            first, second = map(self._symbols.__getitem__, x.args)
            is_alone = [step for step in steps if {*step.args} & {*x.args}] == [x]
            if is_alone and not any(formula.domains[s].values for s in (first, second)):
                self._residuals[x.args[0]] = x
                self._shifts[first] = first + (second if x.op == "sub" else -second)
                self._kernel = replaced([self._kernel], {x: x.args[0]})[0]
        self._pieces = cases(expr, formula.domains, formula.relations)

    def cover(self, arithmetic: Arithmetic, reach: Mapping[str, Reach]) -> None:
        """Raises Unproved unless boxes where the error is small cover all within `reach`."""
        parts = {x: [*self._stretches(s, reach)] for x, s in self._symbols.items()}
        for first, residual in self._residuals.items():
            sizes = [abs(end) for x in residual.args for part in parts[x] for end in part if end]
            (a, b), (c, d) = (_hull(parts.pop(x)) for x in residual.args)
            ends = (a - d, b - c) if residual.op == "sub" else (a + c, b + d)
            parts[first] = [*_by_sign(*ends, math.ulp(min(sizes, default=0)))]
        boxes = [
            dict(zip(parts, stretches, strict=True))
            for stretches in itertools.islice(itertools.product(*parts.values()), _MOST_CASES + 1)
        ]
        while boxes:
            box = boxes.pop()
            try:
                self._take(box, arithmetic)
            except Cut as found:
                boxes += _cut(box, *found.args)
            except Unproved as failure:
                require(self._count < _MOST_CASES)
                boxes += _halves(box, failure.args or [self._kernel])

    def holds(self, claim: Claim, scores: tuple[sp.Symbol, ...]) -> bool:
        """Whether the steps compute a piece's derivative, or a limit that it all but reaches."""
        steps, pieces, meanings, zeros = claim
        at = {self._symbols[x]: meant for x, meant in meanings}
        for piece in pieces:
            truth = functools.reduce(sp.diff, scores, piece).xreplace(self._shifts).xreplace(at)
            form = meaning(steps, dict(meanings))
            for tie in map(_solved, zeros):
                truth, form = truth.xreplace(tie), form.xreplace(tie)
            if _is_zero(form - truth):
                return True
            if form.is_number and all(
                _is_negligible(truth / form - 1, b) for b in self.claims[claim]
            ):
                self.worst = max(self.worst, 1 / 2)  # so that the spare share covers it
                return True
        return False

    def _stretches(self, symbol: sp.Symbol, reach: Mapping[str, Reach]) -> Iterator[Stretch]:
        limits = [r[symbol.name] for r in (reach, self._formula.ranges) if symbol.name in r]
        lows, highs, leasts = zip((-math.inf, math.inf, 0.0), *limits, strict=True)
        for low, high in _intervals(self._formula.domains[symbol]):
            yield from _by_sign(max(low, *lows), min(high, *highs), max(leasts))

    def _take(self, box: Box, arithmetic: Arithmetic) -> None:
        """Each way that its tests may go. Nothing is kept unless all succeed."""
        inputs = {x: _input(*stretch, arithmetic) for x, stretch in box.items()}
        meanings = {x: _meaning(x, *stretch) for x, stretch in box.items()}
        errors, claims, pending = [], [], list[Signs]([{}])
        while pending:
            self._count += 1
            require(self._count < _MOST_CASES)
            case = Case(inputs, meanings, arithmetic, signs := pending.pop())
            try:
                steps = case.taken(self._kernel)
                errors.append(self._error(steps, case, inputs, arithmetic))
                pieces = tuple(case.pieces(self._pieces, self._shifts))
            except Undecided as question:
                pending += [{**signs, question.args[0]: sign} for sign in (-1, 0, 1)]
                continue
            zeros = tuple(x for x, sign in signs.items() if not (sign or isinstance(x, tuple)))
            claims.append((steps, pieces, tuple(meanings.items()), zeros))
        self.worst = max(self.worst, *errors)
        for claim in claims:
            self.claims.setdefault(claim, []).append(box)

    def _error(
        self, steps: Node, case: Case, inputs: dict[Node, Bound], arithmetic: Arithmetic
    ) -> float:
        """In ε. A residual's own rounding is a change of its two inputs."""
        blamed: tuple[Node, ...] = ()
        for analysis in (
            case.bounds,
            *(kind(inputs, arithmetic, steps) for kind in (Mixed, Shared)),
        ):
            try:
                error = _in_epsilons(analysis[steps])
            except Unproved as failure:
                blamed = failure.args
                continue
            moved = analysis.moved.items()
            return max(
                [error, *(float(m) / EPSILON + (x in self._residuals) / 2 for x, m in moved)]
            )
        raise Unproved(*blamed)


def _in_epsilons(bound: Bound) -> float:
    """An absolute error is forgiven, or adds at most its share. Infinity must be nearly right."""
    is_forgiven = bound.abs < FORGIVEN * _SPARE_SHARE / 4
    error = float((bound.rel if is_forgiven else bound.relative()).upper()) / EPSILON
    require(error * (1 + _SPARE_SHARE) <= ALLOWED)
    require(bound.floor is None or bound.floor > FLOAT64.largest * (1 - ALLOWED * EPSILON))
    return error


def _intervals(domain: Domain) -> list[Stretch]:
    if domain.values:
        return [(float(value), float(value)) for value in domain.values]
    return [part.float_limits() for part in cut(domain, ())]


def _by_sign(low: float, high: float, least: float = 0.0) -> Iterator[Stretch]:
    least = max(least, FLOAT64.smallest)
    for start, end in ((-math.inf, -least), (0.0, 0.0), (least, math.inf)):
        if max(low, start) <= min(high, end):
            yield max(low, start), min(high, end)


def _hull(stretches: list[Stretch]) -> Stretch:
    require(bool(stretches))
    return min(low for low, _ in stretches), max(high for _, high in stretches)


def _input(low: float, high: float, arithmetic: Arithmetic) -> Bound:
    """Only a residual has an infinite end, for where it overflows."""
    ends = (arb(x) if math.isfinite(x) else 2 * OVERFLOW * math.copysign(1, x) for x in (low, high))
    overflows = not arithmetic.is_wide and math.isinf(high - low)
    return Bound(next(ends), next(ends), floor=OVERFLOW if overflows else None)


def _meaning(x: Node, low: float, high: float) -> sp.Expr:
    size = sp.Symbol(x.data, positive=True)
    return sp.Rational(low) if low == high else size if low > 0 else -size


def _cut(box: Box, x: Node, place: sp.Rational) -> list[Box]:
    (low, high), near = box[x], float(place)
    below, above = math.nextafter(near, -math.inf), math.nextafter(near, math.inf)
    stretches = (low, below), (near, near), (above, high)
    return [box | {x: stretch} for stretch in stretches if stretch[0] <= stretch[1]]


def _halves(box: Box, steps: tuple[Node, ...] | list[Node]) -> list[Box]:
    """The box cut in the middle of its binades, across the widest side that `steps` read."""
    sizes = {
        x: [min(abs(end), FLOAT64.largest) for end in box[x]]
        for x in graph.walk(steps)
        if x in box and box[x][0] != box[x][1]
    }
    spans = {x: abs(math.log2(a) - math.log2(b)) for x, (a, b) in sizes.items()}
    require(max(spans.values(), default=0) >= _NARROWEST)
    low, high = box[widest := max(spans, key=spans.__getitem__)]
    middle = math.copysign(math.prod(map(math.sqrt, sizes[widest])), low)
    return [box | {widest: ends} for ends in ((low, middle), (middle, high))]


def _solved(zero: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
    """A symbol in terms of the others, if `zero` is linear in one."""
    for s in sorted(zero.free_symbols, key=str):
        if (slope := zero.diff(s)).is_number and slope:
            return {s: sp.expand(s - zero / slope)}
    return {}


@functools.lru_cache(maxsize=256)
def _is_zero(difference: sp.Expr) -> bool:
    """By SymPy's algebra alone, so that the rewriter does not vouch for itself."""
    plain = in_exponentials(difference)
    if sp.count_ops(plain) > _LONGEST:
        return False
    plain = plain.replace(sp.log, lambda x: sp.expand_log(sp.log(sp.factor(x))))
    return sp.expand(plain.as_numer_denom()[0]) == 0


def _is_negligible(gap: sp.Expr, box: Box) -> bool:
    """In terms of exp(-|x|) for each input, one ball holds a tail however long it is."""
    plain, balls = in_exponentials(gap), dict[sp.Symbol, arb]()
    if sp.count_ops(plain) > _LONGEST or not plain.is_finite:
        return False
    for x, stretch in box.items():
        size, decay = sp.Symbol(x.data, positive=True), sp.Symbol(f"#{x.data}", positive=True)
        least, most = sorted(map(abs, stretch))
        plain = plain.subs(sp.exp(size), 1 / decay)
        balls |= {size: arb(least).union(most), decay: arb(-least).exp().union(0)}
    return bool(abs(enclose(sp.cancel(plain), balls)) < EPSILON * _SPARE_SHARE / 4)
