"""Text to SymPy, through the grammar's tree. Nothing is executed."""

import functools
import operator
import re
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import sympy as sp

from lossproof.formula import functions, gaps, sizes
from lossproof.formula.coverage import covers
from lossproof.formula.domain import Domain
from lossproof.formula.grammar import Part, Phrase, parts, trees
from lossproof.formula.lexicon import CALLABLE, CONSTANTS, EXTREMES, FUNCTIONS, NAMES, symbol
from lossproof.formula.scanning import is_latex
from lossproof.formula.sorting import sorted_out
from lossproof.formula.speller import Speller
from lossproof.formula.spelling import RESERVED, pointing
from lossproof.formula.typography import Tokens, typeset
from lossproof.formula.vocabulary import Vocabulary

_PARTIAL = {NAMES[head]: head for head in functions.PARTIAL}
_COUNTING = {"factorial": sp.factorial, "Gamma": sp.gamma, "binomial": sp.binomial}
_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
}
_CHAINS = ("sum", "term", "power")


class Parsed(NamedTuple):
    expr: sp.Expr
    gaps: tuple[sp.Expr, ...] = ()  # parts that must have a value too, but that SymPy cancelled


Meanings = Mapping[sp.Symbol, Parsed]


def parse(text: str) -> sp.Expr:
    """The expression that `text` spells on its own, in any notation."""
    return as_written(plain(text, Vocabulary([text])))


def plain(text: str, words: Vocabulary, domains: Mapping[sp.Symbol, Domain] | None = None) -> str:
    """`text` in the spelling that recipes hold, which means the same in any company.

    Cases with no "otherwise" must cover the `domains`, if those are given.
    """
    speller = Speller(text, is_latex(text))
    with pointing(text):
        found = speller.value(_tree(sorted_out(text, words.sums.tokens(text), words), text)).text
        for place, test in speller.unfinished if domains is not None else ():
            if not covers(_Reader({}, True).condition(_plain_tree(test), 0), domains or {}):
                place.fail(
                    "These cases may leave some values out. End with 'otherwise', or say which "
                    "values occur, as with the assumption 'y in {0, 1}'."
                )
    is_as_typed = "".join(found.split()) == "".join(text.replace("**", "^").split())
    return text if is_as_typed else found


def as_written(text: str, shadowed: Meanings | None = None) -> sp.Expr:
    """What a plain `text` spells, with its functions as they are written."""
    with pointing(text):
        return _Reader(shadowed or {}, folded=True).branch(_plain_tree(text), 0).expr


def parse_with(text: str, names: Meanings) -> Parsed:
    """With each symbol in `names` replaced, and each partial function by its definition."""
    with pointing(text):
        return _Reader(names, folded=False).branch(_plain_tree(text), 0)


def _tree(tokens: Tokens, text: str) -> Part:
    tree, *others = trees(tokens, len(text))
    if others:
        others[0].fail("Give one formula here, with definitions in `let` and domains in `assume`.")
    return tree


@functools.lru_cache(maxsize=256)
def _plain_tree(text: str) -> Part:
    return _tree(_taken_whole(typeset(text, is_equation=False).tokens), text)


def _taken_whole(tokens: Tokens) -> Tokens:
    """In plain spelling a word is a function before a bracket, and anywhere else one name."""
    return tuple(
        replace(token, kind="FUNCTION" if after.text == "()" else "NAME", text=token.name)
        if token.kind == "WORD"
        else replace(token, inside=_taken_whole(token.inside))
        for token, after in zip(tokens, (*tokens[1:], *tokens[-1:]), strict=True)
    )


def _inner(part: Part) -> Part:
    while isinstance(part, Phrase) and part.kind == "group" and len(part.children) == 2:
        part = part.children[1]
    return part


class _Reader:
    def __init__(self, names: Meanings, folded: bool) -> None:
        self.names, self.folded = names, folded
        self.needs: list[sp.Expr] = []  # of the parts read so far, in this branch of any `where`

    def branch(self, part: Part, depth: int) -> Parsed:
        outside, self.needs = self.needs, []
        expr = self.value(part, depth)
        inside, self.needs = self.needs, outside
        return Parsed(expr, gaps.lost(inside, expr))

    def value(self, part: Part, depth: int) -> sp.Expr:
        if depth > sizes.MAX_DEPTH:
            part.fail(sizes.TOO_DEEP)
        part = _inner(part)
        match part.kind, parts(part, part.kind):
            case "NUMBER", _:
                if re.search(r"[eE][-+]?0*[1-9]\d{3}", part.text):
                    part.fail(sizes.TOO_LARGE)
                return _checked(sp.Rational(Fraction(part.text)), part)
            case "NAME", _:
                return self.name(part)
            case "signed", [sign, operand]:
                found = self.value(operand, depth + 1)
                return -found if sign.text == "-" else found
            case kind, _ if kind in _CHAINS:
                return self.arithmetic(part, depth)
            case "call", [head, bracket] if head.text in CALLABLE:
                return _checked(self.call(head, parts(bracket, "group")[1:], depth + 1), part)
        part.fail("A stored formula holds only numbers, names, + - * / ^ and functions.")

    def name(self, token: Part) -> sp.Expr:
        if token.text in RESERVED:
            token.fail(f"{token.text} is a function: write {token.text}(...).")
        named = symbol(token.text)
        meaning = self.names.get(named, Parsed(CONSTANTS.get(token.text, named)))
        self.needs += [*meaning.gaps, *gaps.needs(meaning.expr)]
        return meaning.expr

    def arithmetic(self, part: Part, depth: int) -> sp.Expr:
        links: list[tuple[str, Part]] = []  # a + b + c + ... is one level, however long
        while (part := _inner(part)).kind in _CHAINS:
            is_power, (part, *rest) = part.kind == "power", parts(part, part.kind)
            signs = ["^"] if is_power else [sign.text for sign in rest[::2]]
            links[:0] = zip(signs, rest if is_power else rest[1::2], strict=True)
        result = self.value(part, depth + 1)
        for sign, operand in links:
            right = self.value(operand, depth + 1)
            if sign == "^":
                if problem := sizes.power_problem(result, right):
                    part.fail(problem)
                self.needs += gaps.of_power(result, right)
            elif sign == "/":
                self.needs += gaps.of_power(right, sp.S.NegativeOne)
            result = _checked(_OPERATORS[sign](result, right), operand)
        return result

    def call(self, head: Part, arguments: list[Part], depth: int) -> sp.Expr:
        name = head.text
        if name == "where":
            condition = self.condition(arguments[0], depth)
            then, otherwise = (self.branch(argument, depth) for argument in arguments[1:])
            result = sp.Piecewise((then.expr, condition), (otherwise.expr, True))
            self.needs += [sp.Piecewise((gap, condition), (0, True)) for gap in then.gaps]
            self.needs += [sp.Piecewise((0, condition), (gap, True)) for gap in otherwise.gaps]
            self.needs += gaps.needs(result)
            return result
        args = [self.value(argument, depth) for argument in arguments]
        if name in EXTREMES:
            if len(args) < 2:
                head.fail(f"{name} takes two or more arguments. Over classes, use logsumexp.")
            return EXTREMES[name](*args, evaluate=all(arg.is_number for arg in args))
        if len(args) != 1 + (name == "binomial"):
            head.fail(f"{name} takes {'two arguments' if name == 'binomial' else 'one argument'}.")
        if name in _COUNTING:
            return self.counted(head, args)
        if name in ("exp", "expm1") and (problem := sizes.power_problem(sp.E, args[0])):
            head.fail(problem)
        if name == "sqrt":
            self.needs += gaps.of_power(args[0], sp.S.Half)
        elif name in ("log", "ln", "log1p"):
            self.needs += gaps.of_logarithm(args[0] + int(name == "log1p"))
        elif name in _PARTIAL and not self.folded:
            self.needs += gaps.needs(result := functions.opened(_PARTIAL[name], args[0]))
            return result
        result = FUNCTIONS[name](args[0])
        self.needs += gaps.needs(result) if isinstance(result, functions.Polygamma) else ()
        return result

    def counted(self, head: Part, args: list[sp.Expr]) -> sp.Expr:
        if any(arg.is_number and abs(arg) > sizes.MAX_FACTORIAL for arg in args):
            head.fail(sizes.TOO_LARGE)
        result = _COUNTING[head.text](*args, evaluate=all(arg.is_number for arg in args))
        if not self.folded:
            result = functions.elementary(functions.in_factorials(result), functions.PARTIAL)
            self.needs += gaps.needs(result)
        return result

    def condition(self, part: Part, depth: int) -> sp.Basic:
        if depth > sizes.MAX_DEPTH:
            part.fail(sizes.TOO_DEEP)
        part = _inner(part)
        children = parts(part, part.kind)
        if part.kind == "comparison":
            sides = [self.value(side, depth + 1) for side in children[::2]]
            links = zip(sides, sides[1:], children[1::2], strict=False)
            return sp.And(*(sp.Rel(a, b, sign.text) for a, b, sign in links))
        if part.kind not in ("both", "either"):
            part.fail("Expected a comparison, such as z < 0.")
        join = sp.And if part.kind == "both" else sp.Or
        return functools.reduce(join, (self.condition(test, depth + 1) for test in children[::2]))


def _checked(expr: sp.Expr, place: Part) -> sp.Expr:
    if problem := sizes.problem(expr):
        place.fail(problem)
    return expr
