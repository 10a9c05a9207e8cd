"""What proofs and witnesses need of a formula over classes.

An expression with an entry for each class is called convex if each entry is, in all the scores.
It is called strictly so if each entry is along every line on which its own class's score moves.
"""

from collections.abc import Iterator, Mapping

import sympy as sp

from lossproof.algebra import ranges
from lossproof.algebra.box import Box, Undecided
from lossproof.formula import vectors
from lossproof.formula.classes import ONE_HOT
from lossproof.formula.domain import REALS
from lossproof.formula.pieces import KINKS
from lossproof.formula.vectors import K, OverClasses, total
from lossproof.prove.lines import is_affine

MAX_WRITTEN = 12  # classes of a witness


def outermost(expr: sp.Basic) -> Iterator[OverClasses]:
    """The functions over classes that lie inside no other."""
    if isinstance(expr, OverClasses):
        yield expr
    else:
        yield from (head for arg in expr.args for head in outermost(arg))


def replaced(expr: sp.Basic, heads: Mapping[OverClasses, sp.Expr]) -> sp.Basic:
    """Only where they are outermost: inside a sum, the same spelling is another class's entry."""
    if isinstance(expr, OverClasses) or not expr.has(OverClasses):
        return heads.get(expr, expr)
    args = (replaced(arg, heads) for arg in expr.args)
    return expr.func(*args, evaluate=False) if isinstance(expr, KINKS) else expr.func(*args)


def can_split(expr: sp.Expr, x: sp.Symbol, box: Box) -> bool:
    """A case of one class's label says nothing of the others', which a sum also sees."""
    return x != box.label or not any(head.has(x) for head in outermost(expr))


def named(expr: sp.Expr, head: sp.Expr, w: sp.Symbol, box: Box) -> tuple[sp.Expr, Box]:
    """With `w` for `head`: a parameter if that is constant, and a further score if it is affine."""
    if w in box or head not in outermost(expr) or not is_affine(head, box):
        raise Undecided
    further = (*box.further, w) if head.has(box.score) else box.further
    domains = dict(box) | {w: ranges.span(head, box)}
    return replaced(expr, {head: w}), Box(domains, box.score, box.label, box.relations, further)


def summands(expr: sp.Expr, box: Box) -> tuple[sp.Expr, ...]:
    """The term f for which `expr` is sum(f)."""
    terms = []
    for term in sp.Add.make_args(expr):
        weight, rest = term.as_independent(*box.scores, as_Add=False)
        if not isinstance(rest, total) or weight.has(box.label):
            raise Undecided
        terms.append(weight * rest.args[0])
    return (sp.Add(*terms),)


def of_labelled_class(expr: sp.Expr, box: Box) -> tuple[sp.Expr, ...]:
    """The f for which `expr` is f's entry for the labelled class, as sum(y*f) is."""
    y = box.label
    if box.get(y) != ONE_HOT or vectors.is_per_class(expr, (box.score, y)):
        raise Undecided
    entries = {
        head: vectors.at_class(head.args[0], {y: sp.S.One})
        for head in outermost(expr)
        if isinstance(head, total) and vectors.at_class(head.args[0], {y: sp.S.Zero}) == 0
    }
    if not entries:
        raise Undecided
    return (replaced(expr, entries),)


def written_out(expr: sp.Expr, box: Box, count: int) -> tuple[sp.Expr, Box]:
    """As a formula of `count` scores, in which K has that value and a class number is 0."""
    z, y = box.score, box.label
    if count not in box[K] or count > MAX_WRITTEN:
        raise Undecided
    is_row = y in box and box[y] != ONE_HOT
    scores, labels = ([box.fresh(f"{s}_{k}", f"{s}_k{k}") for k in range(count)] for s in (z, y))
    entries = labels if is_row else [sp.Integer(k == 0) for k in range(count)]
    domains = dict.fromkeys(scores, REALS) | {s: box[y] for s in labels if is_row}
    domains |= {s: domain for s, domain in box.items() if s not in (z, y, K)}
    classes = [{z: score, y: entry} for score, entry in zip(scores, entries, strict=True)]
    wide = Box(domains, scores[0], y, box.relations, tuple(scores[1:]))
    return vectors.added_up(expr, classes), wide
