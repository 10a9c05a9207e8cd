"""The usual slips, each as the formula that it leads to. Functions and claims are tried on them."""

import enum
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sympy as sp

from lossproof.calculus.steps import Entry
from lossproof.checking.answers import pieces_of, show
from lossproof.checking.findings import Diagnosis, Slip
from lossproof.formula.functions import Phi, sigmoid
from lossproof.formula.pieces import split
from lossproof.formula.reading import Formula
from lossproof.program.kernelset import DERIVATIVES

Touched = tuple[sp.Expr, ...]  # a term or a factor, then the sum or product that holds it

PARTLY = Slip.BRANCH, "It is right for some scores and wrong for others."
AT_POINTS = Slip.BRANCH, "It is wrong only at single points, as where two cases meet."
OTHER_PIECE = Slip.BRANCH, "Where it is wrong, it follows another piece of the formula."
DIAGONAL = Slip.DIAGONAL, "It has nothing off the diagonal."

_MOST_MUTANTS = 400  # focal loss has about 300, and trying these takes under a second
_MOST_LINKS = 6  # of the functions inside a formula; a slip lies in one of the plainest


class Guess(NamedTuple):
    diagnosis: Diagnosis
    result: sp.Expr  # what one gets by that slip


class Miscall(NamedTuple):
    diagnosis: Diagnosis
    arguments: dict[sp.Symbol, sp.Expr]  # the scores and the labels that would make it right
    entry: Entry  # which of its results would then be the right one


@functools.cache
def right(entry: Entry) -> sp.Symbol:
    """What stands for the right result in a guess."""
    return sp.Symbol("_" + "'".join(["L", *sorted(map(str, entry))]), real=True)


def rights(formula: Formula) -> dict[sp.Symbol, Entry]:
    """In the oracle's order."""
    return {right(e): e for e in map(formula.signature.variables, formula.signature.indices)}


def minus(formula: Formula, entry: Entry) -> Diagnosis:
    z, y = formula.scores[0], formula.label
    is_residual = entry == (z,) and formula.has_label
    hint = f" A derivative in {y} - {z}, not in {z}, does that." * is_residual
    return Slip.SIGN, f"It returns minus the right result.{hint}"


def multiple(ratio: str) -> Diagnosis:
    return Slip.FACTOR, f"It returns {ratio} times the right result."


def after(lead: str, diagnosis: Diagnosis) -> Diagnosis:
    slip, text = diagnosis
    return slip, f"{lead} {text[0].lower()}{text[1:]}"


def only_for(symbol: sp.Symbol, value: str) -> Diagnosis:
    return Slip.BRANCH, f"It is wrong only where {symbol} = {value}."


def scalings(formula: Formula, entry: Entry) -> Iterator[Guess]:
    for x, power in itertools.product(formula.parameters, (1, -1, 2, -2)):
        text = f"It returns the right result times {show(x**power)}."
        yield Guess((Slip.FACTOR, text), right(entry) * x**power)


def in_the_calculus(formula: Formula, entry: Entry) -> Iterator[Guess]:
    """Another entry in the place of this one, or a slip in the chain rule."""
    if len({*entry}) > 1:
        text = "It lacks the mixed term d²L/d{} d{}.".format(*entry)
        yield Guess((Slip.TERM, text), sp.S.Zero)
    for truth, other in rights(formula).items():
        if len(other) != len(entry):
            text = f"It returns the {DERIVATIVES[len(other)]}, not the {DERIVATIVES[len(entry)]}."
            yield Guess((Slip.ORDER, text), truth)
        elif truth != right(entry):
            text = f"It returns the entry {list(other)} in the place of {list(entry)}."
            yield Guess((Slip.COLUMNS, text), truth)
    yield from _chain_rule(formula, entry)
    for z in formula.scores[1:]:  # as when (y - mu)/s is differentiated without its 1/s
        scales = ((x, s) for x, s in _links(formula, z).items() if _is_scale(formula, z, x))
        for (scale, name), power in itertools.product(scales, (1, 2)):
            factor = show(sp.Symbol(name) ** -power)
            text = f"It lacks the factor {factor}, with {name} = {show(scale)}."
            yield Guess((Slip.INNER, text), right(entry) * scale**power)


def _chain_rule(formula: Formula, entry: Entry) -> Iterator[Guess]:
    """With p = link(z), the gradient is L_p p' and the Hessian is L_pp p'^2 + L_p p''."""
    whole = right(entry)
    for z in dict.fromkeys(entry):
        for link, p in _links(formula, z).items():
            slope, bend = link.diff(z), link.diff(z, 2)
            named, is_scale = f"{p} = {show(link)}", _is_scale(formula, z, link)
            text = f"It differentiates in {named}. The chain rule multiplies by d{p}/d{z}."
            in_p = Slip.IN_SCALE if is_scale else Slip.IN_P, text
            if entry != (z, z):
                yield Guess(in_p, whole / slope)
                continue
            outer = whole - right((z,)) * bend / slope
            yield from (Guess(in_p, x) for x in (outer / slope**2, whole / slope, outer / slope))
            lacks = f"With {named}, it lacks the chain rule's term (dL/d{p})(d²{p}/d{z}²)."
            yield Guess((Slip.TERM, lacks), outer)


def other_pieces(formula: Formula, entry: Entry) -> list[sp.Expr]:
    pieces = pieces_of(formula.expr, entry)
    return pieces if len(pieces) > 1 else []


def miscalls(formula: Formula, entry: Entry) -> Iterator[Miscall]:
    def right_if(slip: Slip, condition: str, arguments: dict[sp.Symbol, sp.Expr]) -> Miscall:
        return Miscall((slip, f"It is right if {condition}."), arguments, entry)

    if len(formula.scores) == len(formula.labels) == 1:
        z, y = formula.score, formula.label
        yield right_if(Slip.SWAPPED, "score and label change places", {z: y, y: z})
    for group in (formula.scores, formula.labels):
        for a, b in itertools.combinations(group, 2):
            yield (swap := right_if(Slip.COLUMNS, f"{a} and {b} change places", {a: b, b: a}))
            yield swap._replace(entry=tuple(swap.arguments.get(z, z) for z in entry))
    for y in (y for y in formula.labels if len(formula.domains[y].values) == 2):
        a, b = map(sp.Rational, formula.domains[y].values)
        low = -1 if (a, b) == (0, 1) else 0
        labels = f"values of {y}" if formula.labels[1:] else "labels"
        yield right_if(Slip.LABELS, f"the two {labels} change places", {y: a + b - y})
        recoded = low + (1 - low) * (y - a) / (b - a)
        yield right_if(Slip.LABELS, f"the {labels} are {low} and 1", {y: recoded})
    for z in formula.scores:
        for link in (link for link in _links(formula, z) if link.free_symbols == {z}):
            given = f"it is given {show(link)} in place of the raw score {z}"
            yield right_if(Slip.LINK, given, {z: link})


def mutants(forms: Iterable[sp.Expr]) -> Iterator[Guess]:
    """The right formula with one term or factor dropped, or one term's sign or size changed."""
    changed = (mutant for form in forms for mutant in _mutate(form))
    for change, parts, mutant in itertools.islice(changed, _MOST_MUTANTS):
        yield Guess((change.slip, change.made.format(" in ".join(map(show, parts)))), mutant)


def repairs(wrong: sp.Expr) -> Iterator[Guess]:
    """The same changes to a wrong formula, each with the slip that it would undo."""
    for change, parts, mutant in itertools.islice(_mutate(wrong), _MOST_MUTANTS):
        yield Guess((change.undoes, change.undone.format(" in ".join(map(show, parts)))), mutant)


class _Change(enum.Enum):
    """The slip that it is and its words, then the slip that it undoes and its words."""

    DROP_TERM = Slip.TERM, "It lacks the term {}.", Slip.EXTRA, "The term {} does not belong."
    NEGATE = (Slip.SIGN, "The term {} has the wrong sign.") * 2
    DOUBLE = Slip.FACTOR, "The term {} is twice its size.", Slip.FACTOR, "Double the term {}."
    HALVE = Slip.FACTOR, "The term {} is half its size.", Slip.FACTOR, "Halve the term {}."
    DROP = Slip.INNER, "It lacks the factor {}.", Slip.EXTRA, "The factor {} does not belong."
    MIRROR = (Slip.SIGN, "The argument of {} has the wrong sign.") * 2
    RAISE = Slip.POWER, "The power {} is one too high.", Slip.POWER, "The power {} is one too low."
    LOWER = Slip.POWER, "The power {} is one too low.", Slip.POWER, "The power {} is one too high."

    def __init__(self, slip: Slip, made: str, undoes: Slip, undone: str) -> None:
        self.slip, self.made, self.undoes, self.undone = slip, made, undoes, undone


_SCALES = {_Change.DROP_TERM: 0, _Change.NEGATE: -1, _Change.DOUBLE: 2, _Change.HALVE: sp.S.Half}


def _mutate(expr: sp.Expr, is_inner: bool = False) -> Iterator[tuple[_Change, Touched, sp.Expr]]:
    """Each change to one place in `expr`, the part that it touches, and the result."""
    around = (expr,) * is_inner

    def replaced(i: int, new: sp.Expr) -> sp.Expr:
        return expr.func(*expr.args[:i], new, *expr.args[i + 1 :])

    if isinstance(expr, sigmoid | Phi | sp.exp):
        yield _Change.MIRROR, (expr,), replaced(0, -expr.args[0])
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow):
        return
    for i, part in enumerate(expr.args):
        if expr.is_Add:
            for change, scale in _SCALES.items():
                yield change, (part, *around), replaced(i, part * scale)
        elif expr.is_Mul and not part.is_number:
            yield _Change.DROP, (part, *around), replaced(i, sp.S.One)
    if expr.is_Pow:
        side = -1 if expr.exp.is_negative else 1  # a denominator is read as a power of its own
        power = expr.base ** (side * expr.exp)
        for change, step in ((_Change.RAISE, side), (_Change.LOWER, -side)):
            yield change, (power,), replaced(1, expr.exp + step)
    for i, part in enumerate(expr.args):
        yield from ((change, p, replaced(i, mutant)) for change, p, mutant in _mutate(part, True))


def _links(formula: Formula, z: sp.Symbol) -> dict[sp.Expr, str]:
    """The smooth functions of z in which one might differentiate by mistake, with their names."""
    named = {link: name.name for name, link in formula.meanings.items()}
    inner = sorted(formula.expr.atoms(sigmoid, Phi, sp.exp, sp.tanh), key=sp.default_sort_key)
    taken = {*named.values(), *map(str, formula.domains)}
    links = [*named, sigmoid(z), sp.exp(z), *[x for x in inner if x.has(z)][:_MOST_LINKS]]

    def spare(link: sp.Expr) -> str:
        usual = ["sigma"] * _is_scale(formula, z, link) + ["p", "u", "v"]
        return next((name for name in usual if name not in taken), "link")

    own = (x for x in links if x.free_symbols & {*formula.scores} == {z})
    return {x: named.get(x) or spare(x) for x in own if x != z and split(x) == x}


def _is_scale(formula: Formula, z: sp.Symbol, link: sp.Expr) -> bool:
    """The first score is a location, and a later one is most often the logarithm of a scale."""
    return link.func == sp.exp and z != formula.scores[0]
