"""From an exact rational function to an order of float64 operations that keeps its digits."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp
from flint import arb

from lossproof.algebra.ratio import Poly, Ratio, TooLarge, collect, generators
from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.program.meaning import MEANINGS
from lossproof.program.terms import Term
from lossproof.stabilize import series
from lossproof.stabilize.field import ONE, RING, ZERO, Field, Generator
from lossproof.stabilize.gammas import has_gammas, sum_of_gammas
from lossproof.stabilize.repairs import REPAIRS, about_a_double_root, difference_of_exponentials

_HARMLESS = 2.0  # a cancellation that needs no repair
# Work is counted in terms handled, so that the outcome does not depend on the machine.
_REPAIR_WORK = 5000  # after which no more repairs are tried
_MOST_WORK = 15000  # after which the form is given up
_LONGEST_REPAIR = 150  # terms: a longer spelling is too slow to be chosen
_WORTHWHILE = 0.5  # bits of cancellation that a repair must save
_LONG_SUM = 8  # terms, past which only two ways of collecting are tried
_ALL_BITS = 1e4  # stands for a sum that cancels wholly, so that forms can still be ranked


@dataclass(frozen=True)
class Form:
    node: Node
    cancellation: float  # log2 of how much larger than the result its terms are, at the point

    def rank(self) -> tuple[float, float]:
        return round(2 * max(self.cancellation, math.log2(_HARMLESS))), graph.cost(self.node)

    @property
    def is_sound(self) -> bool:
        return self.cancellation <= math.log2(_HARMLESS)


class Arranger:
    def __init__(self, field: Field, effort: int, apart: bool = False) -> None:
        """`apart` keeps exp(a) exp(b) as two factors, which saves the rounding of a + b."""
        self.field, self.effort, self.apart = field, effort, apart
        self.work = 0
        self._sums: dict[tuple[str, int], Form] = {}
        self._repairs: dict[tuple[str, int], tuple[Ratio, int] | None] = {}
        self._atoms: dict[int, Node] = {}

    @property
    def _beside_gammas(self) -> bool:
        """There no exponents are added, as a rounded sum would outweigh every other error."""
        return any(found.kind == "polygamma" for found in self.field.generators.values())

    def node(self, x: Ratio) -> Node:
        if has_gammas(self.field, x.above):
            return sum_of_gammas(self.field, x, self.node, self.apart)
        return self.arrange(x, self.effort).node

    def arrange(self, x: Ratio, effort: int) -> Form:
        """`x` as a product of sums. `effort` is how many repairs may follow each other."""
        if x.above.is_zero():
            return Form(graph.ZERO, 0.0)
        self.work += len(x)
        if self.work > _MOST_WORK:
            raise TooLarge
        coefficient, powers = Fraction(1), Counter[Ratio]()
        efforts: dict[Ratio, int] = {}
        pending = [(x, 1, effort, list[Poly]())]
        while pending:
            part, times, allowed, mended = pending.pop()  # repairs may lead round to their start
            size, factors = part.factors()
            coefficient *= size**times
            for factor, k in factors:
                if factor not in mended and (repaired := self._repair(factor, allowed)):
                    pending.append((repaired[0], k * times, repaired[1], [*mended, factor]))
                else:
                    powers[Ratio(factor)] += k * times
                    efforts[Ratio(factor)] = allowed
        (only, k), *others = sorted(powers.items(), key=lambda item: -item[1]) or [(x, 0)]
        form = self._product(coefficient, powers, efforts)
        if (
            k != 1
            or len(only.above) == 1
            or any(k > 0 or (k and len(f.above) > 1) for f, k in others)
        ):
            return form
        # One sum over a monomial: dividing each term may be cheaper, and cannot overflow early.
        divisor = math.prod((f**-k for f, k in others), start=ONE).above
        if divisor.is_one():
            spread = self._sum((only * coefficient).above, efforts[only])
        else:
            parts = collect((only * coefficient).above, index := generators(divisor)[0])
            if len(parts) != 2:
                return form
            terms = (Ratio(c * RING.gen(index) ** k, divisor) for k, c in parts.items())
            node = graph.total(self.arrange(term, efforts[only]).node for term in terms)
            spread = Form(node, self._collected(only.above, index, efforts[only]).cancellation)
        return min(spread, form, key=Form.rank)

    def _product(
        self, coefficient: Fraction, powers: Counter[Ratio], efforts: dict[Ratio, int]
    ) -> Form:
        nodes = [(graph.const(sp.Rational(coefficient)), 1), *self._roots_over_their_bases(powers)]
        exponentials, worst = [], 0.0
        for factor, k in powers.items():
            found = self.field.as_generator(factor.above)
            if found and found.kind == "exp" and found.arg:
                exponentials += [(found.arg, k)] if k else []
            elif found and k:
                nodes.append((self._atom(generators(factor.above)[0]), k))
            elif k:
                form = self._sum(factor.above, efforts.get(factor, 0))  # or it was under a root
                nodes.append((form.node, k))
                worst = max(worst, form.cancellation)
        if self._beside_gammas:  # but a ratio of Γs is the exponential of one sum
            gammas = [(u, k) for u, k in exponentials if has_gammas(self.field, u.above)]
            nodes += [
                (self._function("exp", u), k) for u, k in exponentials if (u, k) not in gammas
            ]
            nodes.append((self._function("exp", sum((u * k for u, k in gammas), ZERO)), 1))
        elif self.apart:
            nodes += [(self._function("exp", arg * k), 1) for arg, k in exponentials]
        elif len(exponentials) == 1 and exponentials[0][1] == 2:
            nodes.append((self._function("exp", exponentials[0][0]), 2))
        elif exponentials:  # one exp, so that a huge factor never meets a tiny one
            exponent = sum((arg * k for arg, k in exponentials), ZERO)
            nodes.append((self._function("exp", exponent), 1))
        nodes = [
            (graph.power(x, sp.Integer(abs(k))), k // abs(k))
            if abs(k) > graph.MOST_COPIES
            else (x, k)
            for x, k in nodes
        ]
        above, below = ([x for x, k in nodes for _ in range(side * k)] for side in (1, -1))
        return Form(graph.product(above, below), worst)

    def _roots_over_their_bases(self, powers: Counter[Ratio]) -> Iterator[tuple[Node, int]]:
        """sqrt(b) / b is 1 / sqrt(b), also at b = 0. Takes what it uses out of `powers`."""
        for factor in list(powers):
            root = self.field.as_generator(factor.above)
            if root and root.kind == "root" and root.arg and powers[factor] == 1:
                size, under = root.arg.factors()
                if any(powers[Ratio(f)] * k < 0 for f, k in under):
                    powers.update({Ratio(f): k for f, k in under} | {factor: -1})
                    yield graph.const(sp.Rational(size)), 1
                    yield graph.power(self.node(root.arg), sp.Rational(root.data) - 1), 1

    def _repair(self, poly: Poly, effort: int) -> tuple[Ratio, int] | None:
        """A better spelling of an irreducible sum, and the effort left for its factors."""
        if len(poly) == 1:
            return None
        key = str(poly), effort
        if key not in self._repairs:
            self._repairs[key] = None
            if effort and (by_series := about_a_double_root(self.field, poly)):
                self._repairs[key] = by_series, 0
            elif simple := difference_of_exponentials(self.field, poly) or self._common_scale(poly):
                self._repairs[key] = simple, effort
            elif effort and self.work < _REPAIR_WORK:
                self._repairs[key] = self._best_repair(poly, effort)
        return self._repairs[key]

    def _common_scale(self, poly: Poly) -> Ratio | None:
        """exp(a) + exp(b) = exp(a) (1 + exp(b - a)), for the larger a."""
        found = self.field.arguments("exp", generators(poly))
        if len(found) < 2 or self._beside_gammas:
            return None
        if any(not any(powers[i] for i in found) for powers in poly.monoms()):
            return None
        exponents = [
            sum((arg * int(p[i]) for i, arg in found.items()), ZERO) for p in poly.monoms()
        ]
        top = max(exponents, key=lambda x: self.field.value(x).mid())
        rest = poly.terms()
        plain = (RING.term(c, [0 if i in found else k for i, k in enumerate(p)]) for p, c in rest)
        parts = (self.field.exp(e - top) * term for e, term in zip(exponents, plain, strict=True))
        scaled = sum(parts, ZERO)
        return scaled * self.field.exp(top) if scaled * self.field.exp(top) != Ratio(poly) else None

    def _best_repair(self, poly: Poly, effort: int) -> tuple[Ratio, int] | None:
        best, limit, tried = None, self._sum(poly, effort).cancellation, {Ratio(poly)}
        for repair in REPAIRS:
            with contextlib.suppress(TooLarge):
                for spelling in repair(self.field, poly) if limit > math.log2(_HARMLESS) else ():
                    self.work += len(spelling)
                    if self.work > _REPAIR_WORK:
                        return best
                    if spelling in tried or len(spelling) > _LONGEST_REPAIR:
                        continue
                    tried.add(spelling)
                    left = 0 if repair is REPAIRS[-1] else effort - 1
                    form = self.arrange(spelling, left)
                    if form.cancellation < limit - _WORTHWHILE:
                        best, limit = (spelling, left), form.cancellation
                        if form.is_sound:
                            break
        return best

    def _sum(self, poly: Poly, effort: int) -> Form:
        """Collected by the newest atom, or by whichever cancels least."""
        key = str(poly), effort
        if key not in self._sums and has_gammas(self.field, poly):
            self._sums[key] = Form(self.node(Ratio(poly)), 0.0)
        if key not in self._sums:
            forms = []
            for index in sorted(generators(poly), key=self.field.rank, reverse=True):
                forms.append(self._collected(poly, index, effort))
                if (
                    forms[-1].is_sound
                    or len(poly) == 2
                    or (len(poly) > _LONG_SUM and len(forms) >= 2)
                ):
                    break
            self._sums[key] = min(forms, key=Form.rank)
        return self._sums[key]

    def _collected(self, poly: Poly, index: int, effort: int) -> Form:
        parts = {k: c * RING.gen(index) ** k for k, c in collect(poly, index).items()}
        if len(parts) > 2:  # Horner's rule
            parts = {0: parts[0], 1: poly - parts[0]}
        forms = [self.arrange(Ratio(part), effort) for part in parts.values()]
        node = graph.total(form.node for form in forms)
        if all(self._is_exact(form.node) for form in forms):
            return Form(node, 0.0)
        sizes = (
            abs(self.field.value(p)) * arb(2) ** f.cancellation
            for p, f in zip(parts.values(), forms, strict=True)
        )
        bits = float((sum(sizes) / abs(self.field.value(poly))).log()) / math.log(2)
        return Form(node, round(bits, 6) if bits < _ALL_BITS else _ALL_BITS)

    @staticmethod
    def _is_exact(x: Node) -> bool:
        x = graph.unsigned(x)[1]
        return x.op == "var" or (x.op == "const" and x.data.is_Integer)

    def _function(self, name: str, arg: Ratio) -> Node:
        x = self.node(arg)
        value = graph.number(x)
        if value is None:
            return graph.call(name, x)
        return graph.const(sp.expand_func(MEANINGS[name](value)))  # log1p(x) as log(1 + x)

    def _atom(self, index: int) -> Node:
        if index not in self._atoms:
            atom = self.field.generators[index]
            is_gamma = atom.kind == "polygamma"
            self._atoms[index] = (
                self.node(Ratio(RING.gen(index))) if is_gamma else self._new_atom(atom)
            )
        return self._atoms[index]

    def _new_atom(self, atom: Generator) -> Node:
        if atom.arg is None:
            return atom.data
        if atom.kind in MEANINGS:
            return self._function(atom.kind, atom.arg)
        if atom.kind == "bend_of_exp":
            points, powers = atom.data
            gaps = [[Term(self.node(u - v)) for v in points if v != u] for u in points]
            return series.bend_of_exp(gaps, [Term(self.node(x)) for x in powers]).node
        x = self.node(atom.arg)
        match atom.kind:
            case "root":
                value, exponent = graph.number(x), sp.Rational(atom.data)
                return graph.power(x, exponent) if value is None else graph.const(value**exponent)
            case "series":
                return graph.call("series", x, atom.data)
            case "erf":
                square = self.node(self.field.reduced(atom.arg**2))
                return graph.product(
                    [x, graph.call("series", square, series.remainder(series.ERF, 0, 1))]
                )
            case "tail":
                return _erfc_tail(x, atom.data)
        return graph.add(x, _erfc_tail(x, 1))


def _erfc_tail(x: Node, depth: int) -> Node:
    shifted = graph.add(x, graph.const(series.TAIL_SCALE))
    mapped = graph.sub(graph.ONE, graph.product([graph.const(2 * series.TAIL_SCALE)], [shifted]))
    return graph.product([graph.call("series", mapped, series.erfc_tail_series(depth))], [shifted])
