"""Beside a multiple root, a residual that is all rounding noise must count as zero.

With r = z - 0.07 y, the bound on r^2 is about 16 ε |z r|. That vanishes with r, while the square
of r's rounding error does not. Zero is within the bound wherever r is within a few ε |z|.
"""

import numpy as np
import sympy as sp

from lossproof.program import graph
from lossproof.program.graph import Node
from lossproof.stabilize.estimate import Judge

_SNAP = 4  # roundings of a sum's terms: above the noise, and well below what the bound allows
_LARGEST_EXPONENT = graph.const(2**12)  # past it, an exponential cancels no number of the format
_FASTER = sp.Rational(5, 2)  # twice the residual gives 2 times as much at a simple root, else 4


def snapped(form: Node, roots: Judge) -> Node:
    """`form`, with each residual of a multiple root among `roots` taken as 0 within its noise."""
    sums = (x for x in graph.walk([form]) if x.op in ("add", "sub") and x.rowwise)
    for x in reversed([x for x in sums if _is_residual(x, form, roots)]):
        form = graph.substitute(form, {x: graph.node("where", _is_noise(x, roots), graph.ZERO, x)})
    return form


def nudged(form: Node, judge: Judge, row: int) -> Node:
    """`form`, with each sum that is 0 at `row` only by rounding taken as one rounding instead.

    In log(s² + r²) with s below the rounding of r, that is within the bound, and 0 is not.
    """
    sums = (x for x in graph.walk([form]) if x.op in ("add", "sub") and x.rowwise)
    for x in reversed([x for x in sums if judge.floats(x)[row] == 0]):
        if any(judge.rounding(arg)[row] > 0 for arg in x.args):
            least = _share(sp.Rational(judge.format.unit) / 2, x)
            is_zero = graph.node("equal", x, graph.ZERO)
            form = graph.substitute(form, {x: graph.node("where", is_zero, least, x)})
    return form


def _is_residual(x: Node, form: Node, roots: Judge) -> bool:
    """Whether `x` is only noise at some root, where `form` overflows or outgrows `x`."""
    # One rounding before the sum does no harm: at the nearest float, it leaves exactly 0.
    lost = roots.wide(_is_noise(x, roots)) & (sum(map(roots.rounding, x.args)) > 1)
    if not lost.any():
        return False
    unit = sp.Rational(roots.format.unit)
    here, *beside = (graph.substitute(form, {x: _share(n * unit, x)}) for n in (0, 1, 2))
    once, twice = (graph.call("abs", graph.sub(there, here)) for there in beside)
    is_faster = graph.less(graph.product([graph.const(_FASTER), once]), twice)
    return bool((lost & (roots.wide(is_faster) | np.isinf(roots.floats(once)))).any())


def _is_noise(x: Node, roots: Judge) -> Node:
    return graph.less(graph.call("abs", x), _share(_SNAP * sp.Rational(roots.format.unit), x))


def _share(share: sp.Rational, x: Node) -> Node:
    """Of the size of the terms of the sum `x`. An exponential magnifies its argument's rounding."""
    terms = _terms(x)
    if len(terms) == 2:  # which are equally large where they cancel
        terms, share = [min(terms, key=graph.cost)], 2 * share
    size = graph.total(graph.call("abs", term) for term in terms)
    exponents = (graph.unsigned(e.args[0])[1] for e in graph.walk([x]) if e.op == "exp")
    sizes = (graph.call("abs", u) for u in exponents if u.op not in ("var", "abs"))
    rounded = (graph.node("min", u, _LARGEST_EXPONENT) for u in sizes)
    return graph.product([graph.const(share), size, graph.total([graph.ONE, *rounded])])


def _terms(x: Node) -> list[Node]:
    is_sum = x.op in ("add", "sub", "neg")
    return [term for arg in x.args for term in _terms(arg)] if is_sum else [x]
