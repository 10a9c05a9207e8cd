"""The symbols of a calculation over classes.

As in the formula, a plain symbol such as p stands for each class's entry in turn. The entry of the
class j is a symbol of its own, p_j. So every line is ordinary algebra, and gets its indices and
summation signs only to be shown.
"""

from collections.abc import Iterable, Mapping

import sympy as sp

from lossproof.calculus.layout import times
from lossproof.calculus.lettering import Namer
from lossproof.calculus.rules import partial
from lossproof.document import Chain, Step
from lossproof.formula import vectors
from lossproof.formula.lexicon import symbol
from lossproof.formula.pieces import KINKS
from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K, total

_Place = tuple[sp.Symbol, sp.Symbol]  # of an entry: its vector and its class


class Indicator(sp.Function):
    """1 where a condition holds, and 0 elsewhere."""

    is_commutative = is_real = True

    def _eval_power(self, other: sp.Expr) -> sp.Expr | None:
        return self if other.is_positive else None


class Notation:
    """`j` and `k` are the classes in whose scores the loss is differentiated. `c` is the true one.

    The unit vector of a class has the entries δ. That of `c` is the label.
    """

    def __init__(self, formula: Formula) -> None:
        self.z, self.y, self.is_one_hot = formula.score, formula.label, formula.takes_class_numbers
        self.fresh = Namer(formula)
        self.j, self.k, self.c = (self._index(letters) for letters in ("jab", "kbt", "cto"))
        self._bound = [self.k, self._index("ius"), self._index("lvr")]
        self.units = {i: symbol(f"δ_{i}") for i in (self.j, self.k)}
        self.units |= {self.c: self.y} if self.is_one_hot else {}
        self.vectors = {self.z, self.y, *self.units.values()}
        self.moving = {self.z}
        self.shares: list[sp.Symbol] = []  # the names of softmaxes
        self.names: dict[sp.Symbol, sp.Expr] = {}  # what each name and each entry means
        self.entries: dict[sp.Symbol, _Place] = {}
        self.own_names: dict[_Place, sp.Symbol] = {}  # the user's names for entries
        self.delta = self.entry(self.units[self.j], self.k)

    def _index(self, letters: str) -> sp.Symbol:
        """A letter that is no name, nor the subscript of one."""
        subscripts = {name.rpartition("_")[2] for name in self.fresh.taken}
        name = next((x for x in letters if x not in subscripts), letters[0] * 2)
        return sp.Symbol(self.fresh.name(name), integer=True)

    def define(self, name: sp.Symbol, value: sp.Expr) -> None:
        self.names[name] = value
        self.vectors |= {name} if self.is_per_class(value) else set()
        self.moving |= {name} if value.has(*self.moving) else set()
        vector = value.args[0] / self.y if isinstance(value, total) else None
        if self.is_one_hot and vector in self.vectors:  # such as p_t for sum(y*p)
            self.entries[self.own_names.setdefault((vector, self.c), name)] = vector, self.c

    def is_per_class(self, expr: sp.Basic) -> bool:
        return vectors.is_per_class(expr, self.vectors)

    def entry(self, vector: sp.Symbol, index: sp.Symbol) -> sp.Expr:
        """The symbol for the entry of `vector` in the class `index`."""
        if vector == self.units[index]:
            return sp.S.One
        for first in (i for i, unit in self.units.items() if unit == vector):
            if [*self.units].index(first) < [*self.units].index(index):
                return self.entry(self.units[index], first)  # δ is symmetric
        name = self.own_names.get((vector, index), symbol(f"{vector}_{index}"))
        self.entries[name], self.names[name] = (vector, index), total(self.units[index] * vector)
        self.moving |= {name} if vector in self.moving else set()
        return name

    def at(self, expr: sp.Expr, index: sp.Symbol) -> sp.Expr:
        """The entry of `expr` in the class `index`."""
        used = sp.ordered(expr.free_symbols & self.vectors)
        return vectors.at_class(expr, {vector: self.entry(vector, index) for vector in used})

    def of_class(self, expr: sp.Basic, index: sp.Symbol) -> set[sp.Symbol]:
        """The symbols in `expr` that refer to the class `index`."""
        unit = self.units[index] if index != self.c else None
        return {s for s in expr.atoms(sp.Symbol) if {index, unit} & {s, *self.entries.get(s, ())}}

    def rid_of(self, expr: sp.Expr, index: sp.Symbol) -> sp.Expr:
        """The vector whose entry in the class `index` is `expr`."""
        return rebuilt(expr, {s: self.entries[s][0] for s in self.of_class(expr, index)})

    def turned(self, factor: sp.Expr) -> tuple[int, sp.Expr]:
        """A sign and the factor times that, which has p - y and not y - p."""
        terms = (self.entries.get(term, (term,))[0] for term in sp.Add.make_args(factor))
        return (-1, -factor) if factor.is_Add and self.y in terms else (1, factor)

    def renamed(self, expr: sp.Expr, old: sp.Symbol, new: sp.Symbol) -> sp.Expr:
        """With the class `new` in place of `old`."""
        swap = {old: new, self.units[old]: self.units[new]}
        for s in self.of_class(expr, old) & self.entries.keys():
            swap[s] = self.entry(*(swap.get(x, x) for x in self.entries[s]))
        return rebuilt(expr, swap)

    def shown(self, expr: sp.Basic, own: sp.Symbol | None = None) -> sp.Basic:
        """With indices and summation signs. A free vector gets the index `own`, or else k."""
        has_k = self.is_per_class(expr) or self.of_class(expr, self.k)
        return self._indexed(expr, own or self.k, self._bound[1:] if has_k else self._bound)

    def without_own_names(self, expr: sp.Expr) -> sp.Expr:
        """With the sum that it stands for in place of a user's name for an entry."""
        return rebuilt(expr, {name: self.names[name] for name in self.own_names.values()})

    def shown_in_vectors(self, expr: sp.Expr) -> sp.Expr:
        """As `shown`, but a free vector stays one."""
        return self._indexed(expr, None, self._bound)

    def shown_chain(self, chain: Chain) -> Chain:
        start, *lines = self.shown(sp.Tuple(chain.start, *(step.result for step in chain.steps)))
        pairs = zip(chain.steps, lines, strict=True)
        return Chain(start, tuple(Step(s.rule, line, s.relation, s.status) for s, line in pairs))

    def _indexed(self, expr: sp.Basic, own: sp.Symbol | None, spare: list[sp.Symbol]) -> sp.Basic:
        def of(vector: sp.Symbol, index: sp.Symbol) -> sp.Expr:
            picked = (i for i in (self.j, self.k) if self.units[i] == vector)
            deltas = (sp.KroneckerDelta(i, index) for i in picked)
            return next(deltas, sp.IndexedBase(vector.name, real=True)[index])

        entries = expr.atoms(sp.Symbol) & self.entries.keys() - {*self.own_names.values()}
        changes = {s: of(*self.entries[s]) for s in entries}
        changes |= {vector: of(vector, own) for vector in self.vectors} if own else {}
        for whole in _outermost(expr):
            index, *rest = spare or [self.fresh("i")]
            changes[whole] = sp.Sum(self._indexed(whole.args[0], index, rest), (index, 0, K - 1))
        return rebuilt(expr, changes)


def _outermost(expr: sp.Basic) -> list[total]:
    """The sums that lie inside no other."""
    return [expr] if isinstance(expr, total) else [x for arg in expr.args for x in _outermost(arg)]


def rebuilt(expr: sp.Basic, changes: Mapping[sp.Basic, sp.Basic]) -> sp.Basic:
    """As `xreplace`, but it carries out no derivative, and spreads no number over a bracket."""
    if expr in changes or not expr.args:
        return changes.get(expr, expr)
    if isinstance(expr, sp.Derivative):
        return partial(*(rebuilt(x, changes) for x in (expr.expr, *expr.variables)))
    args = [rebuilt(arg, changes) for arg in expr.args]
    if tuple(args) == expr.args or expr.is_Mul:
        return times(*args) if expr.is_Mul else expr
    is_kept = isinstance(expr, KINKS) or expr.is_Relational
    return expr.func(*args, evaluate=False) if is_kept else expr.func(*args)


def pieces_of(kink: sp.Expr) -> Iterable[tuple[sp.Expr, sp.Expr]]:
    """Each value that a maximum, a minimum or a choice can take, after the weight 0 or 1 it has."""
    if isinstance(kink, sp.Piecewise):
        (first, test), rest = kink.args[0], sp.Piecewise(*kink.args[1:])
    else:
        *others, first = sorted(kink.args, key=sp.count_ops)
        rest = kink.func(*others, evaluate=False)
        test = (sp.Gt if isinstance(kink, sp.Max) else sp.Lt)(first, rest, evaluate=False)
    return (Indicator(test), first), (1 - Indicator(test), rest)
