"""The usual slips, each as the formula that it leads to. Functions and claims are tried on them."""

import enum
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sympy as sp

from lossproof.checking.answers import show
from lossproof.checking.findings import Slip
from lossproof.formula.functions import Phi, sigmoid
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import Formula
from lossproof.program.kernelset import DERIVATIVES

Diagnosis = tuple[Slip, str]
Parts = tuple[sp.Expr, ...]  # a term or a factor, then the sum or product that holds it

TRUTHS = sp.symbols("_value _gradient _hessian", real=True)  # in a guess, the right results
PARTLY = Slip.BRANCH, "It is right for some scores and wrong for others."
AT_POINTS = Slip.BRANCH, "It is wrong only at single points, as where two cases meet."
OTHER_PIECE = Slip.BRANCH, "Where it is wrong, it follows another piece of the formula."

_MOST_MUTANTS = 400  # focal loss has about 300, and trying these takes under a second
_MOST_LINKS = 6  # of the functions inside a formula; a slip lies in one of the plainest


class Guess(NamedTuple):
    diagnosis: Diagnosis
    result: sp.Expr  # what one gets by that slip


class Miscall(NamedTuple):
    diagnosis: Diagnosis
    arguments: dict[sp.Symbol, sp.Expr]  # the score and the label that would make it right


def minus(formula: Formula, order: int) -> Diagnosis:
    z, y = formula.score, formula.label
    hint = f" A derivative in {y} - {z}, not in {z}, does that." * (
        order == 1 and formula.has_label
    )
    return Slip.SIGN, f"It returns minus the right result.{hint}"


def multiple(ratio: str) -> Diagnosis:
    return Slip.FACTOR, f"It returns {ratio} times the right result."


def offset(formula: Formula) -> Diagnosis:
    return Slip.TERM, f"It lacks, or adds, a term that does not depend on {formula.score}."


def for_label(formula: Formula, label: sp.Expr, diagnosis: Diagnosis) -> Diagnosis:
    slip, text = diagnosis
    return slip, f"For {formula.label} = {label}: {text[0].lower()}{text[1:]}"


def only_for(symbol: sp.Symbol, value: str) -> Diagnosis:
    return Slip.BRANCH, f"It is wrong only where {symbol} = {value}."


def scalings(formula: Formula, order: int) -> Iterator[Guess]:
    for x, power in itertools.product(formula.parameters, (1, -1, 2, -2)):
        text = f"It returns the right result times {show(x**power)}."
        yield Guess((Slip.FACTOR, text), TRUTHS[order] * x**power)


def other_orders(order: int) -> Iterator[Guess]:
    for truth, name in zip(TRUTHS, DERIVATIVES, strict=True):
        if name != DERIVATIVES[order]:
            text = f"It returns the {name}, not the {DERIVATIVES[order]}."
            yield Guess((Slip.ORDER, text), truth)


def chain_rule(formula: Formula, order: int) -> Iterator[Guess]:
    """With p = link(z), the gradient is L_p p' and the Hessian is L_pp p'^2 + L_p p''."""
    z, (_, g, h) = formula.score, TRUTHS
    for link, p in _links(formula).items() if order else ():
        slope, bend = link.diff(z), link.diff(z, 2)
        named = f"{p} = {show(link)}"
        in_p = Slip.IN_P, f"It differentiates in {named}. The chain rule multiplies by d{p}/d{z}."
        if order == 1:
            yield Guess(in_p, g / slope)
            continue
        outer = h - g * bend / slope
        yield from (Guess(in_p, half) for half in (outer / slope**2, h / slope, outer / slope))
        lacks = f"With {named}, it lacks the chain rule's term (dL/d{p})(d²{p}/d{z}²)."
        yield Guess((Slip.TERM, lacks), outer)


def other_pieces(formula: Formula, order: int) -> list[sp.Expr]:
    pieces = dict.fromkeys(piece for _, piece in leaves(split(formula.expr)))
    return [piece.diff(formula.score, order) for piece in pieces if len(pieces) > 1]


def miscalls(formula: Formula) -> Iterator[Miscall]:
    def right_if(slip: Slip, condition: str, arguments: dict[sp.Symbol, sp.Expr]) -> Miscall:
        return Miscall((slip, f"It is right if {condition}."), arguments)

    z, y = formula.score, formula.label
    if formula.has_label:
        yield right_if(Slip.SWAPPED, "score and label change places", {z: y, y: z})
    if len(formula.label_values) == 2:
        a, b = formula.label_values
        low = -1 if (a, b) == (0, 1) else 0
        yield right_if(Slip.LABELS, "the two labels change places", {y: a + b - y})
        recoded = low + (1 - low) * (y - a) / (b - a)
        yield right_if(Slip.LABELS, f"the labels are {low} and 1", {y: recoded})
    for link in (link for link in _links(formula) if link.free_symbols == {z}):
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
    DROP_FACTOR = (
        Slip.INNER,
        "It lacks the factor {}.",
        Slip.EXTRA,
        "The factor {} does not belong.",
    )
    MIRROR = (Slip.SIGN, "The argument of {} has the wrong sign.") * 2
    RAISE = Slip.POWER, "The power {} is one too high.", Slip.POWER, "The power {} is one too low."
    LOWER = Slip.POWER, "The power {} is one too low.", Slip.POWER, "The power {} is one too high."

    def __init__(self, slip: Slip, made: str, undoes: Slip, undone: str) -> None:
        self.slip, self.made, self.undoes, self.undone = slip, made, undoes, undone


_SCALES = {_Change.DROP_TERM: 0, _Change.NEGATE: -1, _Change.DOUBLE: 2, _Change.HALVE: sp.S.Half}


def _mutate(expr: sp.Expr, is_inner: bool = False) -> Iterator[tuple[_Change, Parts, sp.Expr]]:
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
            yield from (
                (change, (part, *around), replaced(i, part * c)) for change, c in _SCALES.items()
            )
        elif expr.is_Mul and not part.is_number:
            yield _Change.DROP_FACTOR, (part, *around), replaced(i, sp.S.One)
    if expr.is_Pow:
        side = -1 if expr.exp.is_negative else 1  # a denominator is read as a power of its own
        power = expr.base ** (side * expr.exp)
        for change, step in ((_Change.RAISE, side), (_Change.LOWER, -side)):
            yield change, (power,), replaced(1, expr.exp + step)
    for i, part in enumerate(expr.args):
        yield from ((change, p, replaced(i, mutant)) for change, p, mutant in _mutate(part, True))


def _links(formula: Formula) -> dict[sp.Expr, str]:
    """The smooth functions of z in which one might differentiate by mistake, with their names."""
    z, named = formula.score, {link: name.name for name, link in formula.meanings.items()}
    inner = sorted(formula.expr.atoms(sigmoid, Phi, sp.exp, sp.tanh), key=sp.default_sort_key)
    spare = "u" if "p" in {*named.values(), *map(str, formula.domains)} else "p"
    links = [*named, sigmoid(z), *inner[:_MOST_LINKS]]
    return {x: named.get(x, spare) for x in links if x.has(z) and x != z and split(x) == x}
