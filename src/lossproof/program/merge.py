"""A tree of regions as one branch-free graph, in which the forms share all that they can."""

import functools
from collections import Counter

from lossproof.program import graph
from lossproof.program.graph import ONE, ZERO, Node
from lossproof.program.tree import Switch, Tree


def merge(tree: Tree, shared: list[Node]) -> Node:
    """Work that the graphs in `shared` already do is reused where it can be."""
    if not isinstance(tree, Switch):
        return tree
    options = _joins(tree.condition, merge(tree.then, shared), merge(tree.otherwise, shared))
    return min(options, key=lambda x: graph.cost(x) + graph.cost(x, *shared))


@functools.lru_cache(maxsize=4096)
def _joins(test: Node, then: Node, otherwise: Node) -> list[Node]:
    options = [_select(test, then, otherwise)]
    if (x := _sign_tested(test)) is not None:  # in |x|, the two sides often look alike
        size = graph.call("abs", x)
        sign = 1 if test.args[0] is ZERO else -1
        sides = (
            graph.substitute(form, {x: size if side > 0 else graph.neg(size), size: size})
            for form, side in ((then, sign), (otherwise, -sign))
        )
        options.append(_select(test, *sides))
    return options


def _sign_tested(test: Node) -> Node | None:
    if test.op != "less" or ZERO not in test.args:
        return None
    return test.args[test.args[0] is ZERO]


@functools.lru_cache(maxsize=4096)
def _select(test: Node, a: Node, b: Node) -> Node:
    if a is b:
        return a
    if (special := _without_where(test, a, b)) is not None:
        return special
    if {a.op, b.op} <= {"neg", "const"} and all(x.op == "neg" or x is ZERO for x in (a, b)):
        return graph.neg(_select(test, graph.neg(a), graph.neg(b)))
    options = [
        graph.node("where", test, a, b),
        _common_terms(test, a, b),
        _common_factors(test, a, b),
    ]
    if (a.op, a.data) == (b.op, b.data) and len(a.args) == 1 and a.op not in ("indicator", "not"):
        options.append(graph.call(a.op, _select(test, a.args[0], b.args[0]), a.data))
    return min(filter(None, options), key=graph.cost)


def _without_where(test: Node, a: Node, b: Node) -> Node | None:
    """Selections that one cheap operation makes exactly."""
    if test.op == "less" and (a, b) in (test.args, test.args[::-1]):
        return graph.node("min" if (a, b) == test.args else "max", *test.args)
    if (x := _sign_tested(test)) is not None:
        size = graph.call("abs", x)
        below, above = (a, b) if test.args[1] is ZERO else (b, a)
        if (below, above) == (graph.neg(size), size):
            return x
        if (below, above) == (ZERO, size):
            return graph.node("max", x, ZERO)
        if (below, above) == (size, ZERO):
            return graph.neg(graph.node("min", x, ZERO))
    if a is ONE and _within_unit_interval(b):
        return graph.node("max", b, test)
    if b is ONE and _within_unit_interval(a):
        return graph.node("max", a, graph.node("not", test))
    p, q = graph.number(a), graph.number(b)
    if (
        p is not None
        and q is not None
        and p.is_Integer
        and q.is_Integer
        and abs(p) + abs(q) < 2**50
    ):
        return graph.add(b, graph.product([graph.const(p - q), graph.node("indicator", test)]))
    return None


def _within_unit_interval(x: Node) -> bool:
    return x.op == "exp" and x.args[0].op == "neg" and graph.is_nonnegative(x.args[0].args[0])


def _terms(x: Node) -> Counter[Node]:
    """The two terms of a sum. Deeper ones keep their order, which was chosen for accuracy."""
    sign, x = graph.unsigned(x)
    terms = [x.args[0], graph.neg(x.args[1])] if x.op == "sub" else x.args if x.op == "add" else [x]
    return Counter(term if sign > 0 else graph.neg(term) for term in terms)


def _common_terms(test: Node, a: Node, b: Node) -> Node | None:
    first, second = _terms(a), _terms(b)
    if not (common := first & second):
        return None
    rests = (graph.total((terms - common).elements()) for terms in (first, second))
    return graph.total([*common.elements(), _select(test, *rests)])


def _factors(x: Node) -> tuple[Counter[Node], Counter[Node]]:
    if x.op == "neg":
        above, below = _factors(x.args[0])
        return above + Counter([graph.neg(ONE)]), below
    if x.op not in ("mul", "div"):
        return Counter([x] * (x is not ONE)), Counter()
    above, below = _factors(x.args[0])
    (above if x.op == "mul" else below)[x.args[1]] += 1
    return above, below


def _common_factors(test: Node, a: Node, b: Node) -> Node | None:
    first, second = _factors(a), _factors(b)
    above, below = first[0] & second[0], first[1] & second[1]
    if not above and not below:
        return None
    rests = (
        graph.product((x - above).elements(), (y - below).elements()) for x, y in (first, second)
    )
    return graph.product([*above.elements(), _select(test, *rests)], below.elements())


def negated(tree: Tree) -> Tree:
    if not isinstance(tree, Switch):
        return graph.neg(tree)
    return Switch(tree.condition, negated(tree.then), negated(tree.otherwise), tree.reason)
