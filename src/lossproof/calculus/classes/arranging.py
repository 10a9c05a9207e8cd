"""A gradient or a Hessian over classes, arranged to show the vectors and matrices that make it."""

from collections.abc import Callable, Iterable

import sympy as sp

from lossproof.calculus.classes.notation import Notation
from lossproof.calculus.classes.sums import spread
from lossproof.calculus.layout import length, times
from lossproof.calculus.lift import Column, Diagonal, matrix_product
from lossproof.formula.vectors import K

Tidy = Callable[[sp.Expr], sp.Expr]
_MAX_SHAPES = 3  # such as diag(p), ppᵀ and (p - y)(p - y)ᵀ; more are no longer a pattern


def arranged(line: sp.Expr, n: Notation, tidy: Tidy) -> sp.Expr:
    """`line`, which is entry j of a vector or entry j, k of a matrix."""
    shared = _shared(line, n)

    def is_blend(part: sp.Expr) -> bool:
        has_entries = n.of_class(part, n.j) or n.of_class(part, n.k)
        return _is_mixed(part, n) or bool(has_entries and part.has(*shared))

    if not n.of_class(line, n.k):
        shapes = _by_shape(spread(line, is_blend), n)
        return _positive(_gathered(shapes, n, tidy) if shared and len(shapes) == 1 else tidy(line))
    own, others = sp.sift(_products(line, n), lambda term: term.has(n.delta), binary=True)
    own = [n.renamed(term, n.k, n.j) for term in own]  # in which δ is 1
    terms = (*(times(n.delta, term) for term in own), *others)
    shapes = _by_shape((part for term in terms for part in spread(term, is_blend)), n)
    if others and len(shapes) <= _MAX_SHAPES:
        return _gathered(shapes, n, tidy)
    rest = min(_off_diagonal(others, n, tidy), _gathered(_by_shape(others, n), n, tidy), key=length)
    return times(n.delta, _positive(tidy(sp.Add(*own)))) + rest


def in_matrices(entry: sp.Expr, n: Notation) -> sp.Expr:
    """The vector whose entry j is `entry`, or the matrix whose entry j, k it is."""
    return _matrix(entry, n) if n.of_class(entry, n.k) else _vector(entry, n, n.j)


def _matrix(entry: sp.Expr, n: Notation) -> sp.MatrixExpr:
    terms = sorted(sp.Add.make_args(entry), key=lambda term: not term.has(n.delta))
    first, *rest = (matrix for term in terms for matrix in _matrices(term, n))
    return sp.MatAdd(first, *rest) if rest else first


def _matrices(term: sp.Expr, n: Notation) -> list[sp.MatrixExpr]:
    """Diagonal ones and products of two vectors, which add up to `term`."""
    multiple, shape = _split(term, n)
    factors, number = sp.Mul.make_args(shape), n.shown_in_vectors(_positive(multiple))
    if shape == n.delta:
        return [matrix_product(number, sp.Identity(K))]
    if n.delta in factors:
        return [matrix_product(number, Diagonal(_vector(shape / n.delta, n, n.j), K))]
    mixed = next((factor for factor in factors if _is_mixed(factor, n)), None)
    if mixed == shape:
        return [matrix_product(number, _matrix(shape, n))]
    if mixed is not None:
        parts = _sides(_products(mixed, n), n)
        return [x for part in parts for x in _matrices(times(multiple, shape / mixed, part), n)]
    row, column = sp.sift(factors, lambda factor: bool(n.of_class(factor, n.k)), binary=True)
    left, right = (Column(_vector(sp.Mul(*x), n, i), K) for x, i in ((column, n.j), (row, n.k)))
    return [matrix_product(number, left, right.T)]


def _sides(terms: Iterable[sp.Expr], n: Notation) -> list[sp.Expr]:
    """The sums of those with j alone, with k alone and with neither, and then each other term."""
    mixed, plain = sp.sift(terms, lambda term: _is_mixed(term, n), binary=True)
    sides = sp.sift(plain, lambda term: (not n.of_class(term, n.j), not n.of_class(term, n.k)))
    return [*(sp.Add(*sides[side]) for side in sorted(sides)), *mixed]


def _vector(entry: sp.Expr, n: Notation, index: sp.Symbol) -> sp.Expr:
    return n.shown_in_vectors(n.rid_of(entry, index))


def _shared(line: sp.Expr, n: Notation) -> set[sp.Symbol]:
    """What moves with the scores, and is the same for every class."""
    return (
        (line.free_symbols & n.moving) - n.vectors - n.of_class(line, n.j) - n.of_class(line, n.k)
    )


def _is_mixed(expr: sp.Expr, n: Notation) -> bool:
    return bool(n.of_class(expr, n.j) and n.of_class(expr, n.k))


def _products(expr: sp.Expr, n: Notation) -> list[sp.Expr]:
    """Terms in which each factor but δ belongs to one class at most."""
    return [t for term in sp.Add.make_args(expr) for t in spread(term, lambda x: _is_mixed(x, n))]


def _split(term: sp.Expr, n: Notation) -> tuple[sp.Expr, sp.Expr]:
    """The factors that are free of j and k, and the others."""
    entries = n.of_class(term, n.j) | n.of_class(term, n.k)
    own, shared = sp.sift(sp.Mul.make_args(term), lambda x: x.has(*entries), binary=True)
    turned = [n.turned(factor) for factor in own]
    return times(*shared, *(sp.S(sign) for sign, _ in turned)), sp.Mul(*(x for _, x in turned))


def _by_shape(terms: Iterable[sp.Expr], n: Notation) -> dict[sp.Expr, sp.Expr]:
    """The multiple of each product of entries."""
    found: dict[sp.Expr, sp.Expr] = {}
    for multiple, shape in (_split(term, n) for term in terms):
        found[shape] = found.get(shape, 0) + multiple
    return found


def _gathered(shapes: dict[sp.Expr, sp.Expr], n: Notation, tidy: Tidy) -> sp.Expr:
    """With one bracket for the shapes whose multiples differ by a number."""
    groups: dict[sp.Expr, sp.Expr] = {}
    for shape, multiple in shapes.items():
        number, shared = tidy(multiple).as_coeff_Mul(rational=True)
        opposite = (x for x in groups if x.is_Add and x == -shared)
        number, shared = next(((-number, x) for x in opposite), (number, shared))
        groups[shared] = groups.get(shared, 0) + times(number, shape)
    terms = []
    for shared, shape in groups.items():
        first = max(sp.Add.make_args(shape), key=lambda term: term.has(n.delta))
        side = -1 if first.could_extract_minus_sign() else 1
        terms.append(times(_positive(times(sp.S(side), shared)), side * shape))
    return sp.Add(*terms)


def _positive(product: sp.Expr) -> sp.Expr:
    """Without a leading minus sign, if its longest bracket can take that in."""
    number, factors = product.as_coeff_mul(rational=True)
    longest = max((factor for factor in factors if factor.is_Add), key=length, default=sp.S.One)
    if number > 0 or not any(term.could_extract_minus_sign() for term in longest.args):
        return product
    turned = sp.Add(*(times(-sp.S.One, term) for term in longest.args))
    return times(-number, turned, *(factor for factor in factors if factor != longest))


def _off_diagonal(terms: list[sp.Expr], n: Notation, tidy: Tidy) -> sp.Expr:
    """As p_j p_k (u_j + u_k + c), with whatever does not fit that after it."""
    pairs = [n.entry(p, n.j) * n.entry(p, n.k) for p in n.shares if p in n.moving]
    pair = max(pairs, key=lambda x: sum(term.has(*x.args) for term in terms), default=sp.S.One)
    rest, fitting = sp.sift(terms, lambda term: _is_mixed(term / pair, n), binary=True)
    shared = _shared(sp.Add(*terms), n)
    parts = (x for term in fitting for x in spread(-term / pair, lambda x: x.has(*shared)))
    apart = -times(pair, sp.Add(*map(tidy, _sides(parts, n))))
    found = apart + _gathered(_by_shape(rest, n), n, tidy)
    return min(found, tidy(found), key=lambda x: (not _is_separable(x, n), length(x)))


def _is_separable(expr: sp.Expr, n: Notation) -> bool:
    return not any(_is_mixed(x, n) for term in _products(expr, n) for x in sp.Mul.make_args(term))
