"""An assumption's text as SymPy relations."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import sympy as sp

from lossproof.formula.grammar import Part, items_in, parts, trees
from lossproof.formula.lexicon import symbol
from lossproof.formula.parse import Parsed, as_written
from lossproof.formula.scanning import Token, is_latex
from lossproof.formula.sorting import sorted_out
from lossproof.formula.speller import SETS, Speller
from lossproof.formula.spelling import pointing
from lossproof.formula.typography import Tokens, text_of, typeset, words_in
from lossproof.formula.vocabulary import Vocabulary

_ADVICE = (
    "Cannot read the assumption. Write one such as 'y in {0, 1}', 'y in [0, 1]', "
    "'y in {0, 1, 2, ...}', '0 < tau < 1' or 'a < b'."
)
_INFINITY = re.compile(r"[-+]?(inf|oo)")
# Books differ on whether ℕ and ℝ₊ hold 0. With it, a proof covers both meanings.
_SIGNS_OF_SETS = {
    "": None,
    **dict.fromkeys(("_plus", "+", "_0", "_0_plus", "_plus_0", "_>=0", "^>=0"), ">="),
    **dict.fromkeys(("_plusplus", "++", "^++", "_>0", "^>0", "_star_plus"), ">"),
    **dict.fromkeys(("_minus", "_<=0"), "<="),
    **dict.fromkeys(("_minusminus", "_<0"), "<"),
}


def parse_assumption(text: str) -> list[sp.Basic]:
    """Unevaluated relations, and `Contains(symbol, ...)` of a FiniteSet or of the Integers."""
    return list(_read(text.strip()))


@functools.lru_cache(maxsize=256)
def _read(text: str) -> tuple[sp.Basic, ...]:
    tokens = (*_with_named_sets(typeset(text, is_equation=False).tokens),)
    names = {word.name for word in words_in(tokens)}
    is_of_pi = not any(name not in ("pi", "inf", "oo") for name in names)
    words = Vocabulary([], declared=names - {"sqrt", "log", "exp"})
    with pointing(text):
        items = trees(sorted_out(text, tokens, words), len(text))
        return (*_Statements(Speller(text, is_latex(text)), is_of_pi).read(items),)


def _with_named_sets(tokens: Tokens) -> Iterator[Token]:
    """With the like of ℝ₊ as one token, and each separator as a comma."""
    separators = ("COMMA", "AND", "ROW")
    for is_separator, run in itertools.groupby(tokens, lambda token: token.kind in separators):
        clause = [*run]
        if is_separator:
            yield replace(clause[0], kind="COMMA")
            continue
        end = next((i + 1 for i, token in enumerate(clause) if token.text == "in"), 0)
        if end > 1 and clause[end:] and clause[end].kind == "WORD":
            name = text_of((*clause[end:],)).replace("{}", "")
            clause[end:] = [replace(clause[end], kind="NAME", text=name, marks="", index="")]
        yield from clause


class _Statements:
    def __init__(self, speller: Speller, is_of_pi: bool) -> None:
        self.speller = speller
        self.shadowed = {symbol("pi"): Parsed(symbol("pi"))} if is_of_pi else {}

    def read(self, items: list[Part]) -> Iterator[sp.Basic]:
        """In `a, b > 0` what is said of the last name holds of each."""
        if items[0].kind == "comparison" and all(x.kind != "comparison" for x in items[1:]):
            subject, sign, *values = parts(items[0], "comparison")
            if sign.text == "=" and len(values) == 1 and (items[1:] or values[0].text == "±"):
                yield from self.listed(self.side(subject), [*values, *items[1:]])  # y = 0, 1, ...
                return
        subjects: list[Part] = []
        for before, item in zip([None, *items], items, strict=False):
            if item.kind == "NAME":
                subjects.append(item)
                continue
            head, *rest = parts(item, "comparison")
            if not rest or (subjects and head.kind != "NAME"):
                item.fail(_ADVICE)
            if before and head.kind == "NAME" and _leads_up_to_a_name(before, head, rest[0]):
                item.fail("This may bound one symbol or both. Give each its own assumption.")
            for subject in (*subjects, head):
                yield from self.chain([subject, *rest])
            subjects = []
        if subjects:
            subjects[0].fail(_ADVICE)

    def chain(self, chain: list[Part]) -> Iterator[sp.Basic]:
        for left, sign, right in zip(chain[::2], chain[1::2], chain[2::2], strict=False):
            if sign.text != "in":
                yield _relation(self.side(left), sign.text, self.side(right))
            elif not isinstance(member := self.side(left), sp.Symbol):
                left.fail("Only a symbol can be given a set.")
            elif right.kind == "NAME":
                yield from _named(member, right)
            else:
                yield from self.bracketed(member, right)

    def bracketed(self, x: sp.Symbol, collection: Part) -> Iterator[sp.Basic]:
        items = items_in(collection)
        if collection.kind != "group" or collection.text in SETS:
            yield from self.listed(x, items)
        elif len(items) == 2:
            left, right = ("=" * (bracket in "[]") for bracket in collection.text)
            yield _relation(x, f">{left}", self.side(items[0]))
            yield _relation(x, f"<{right}", self.side(items[1]))
        else:
            collection.fail("An interval has two ends. Write a set in braces, as in {0, 1, 2}.")

    def listed(self, x: sp.Expr, items: list[Part]) -> Iterator[sp.Basic]:
        runs = [[*run] for _, run in itertools.groupby(items, lambda item: item.kind == "DOTS")]
        values = [[v for i in run for v in self.values(i)] for run in runs if run[0].kind != "DOTS"]
        if not values or not x.is_Symbol:
            items[0].fail(_ADVICE)
        if len(runs) == 1:
            yield sp.Contains(x, sp.FiniteSet(*values[0]), evaluate=False)
            return
        steps = {b - a for run in values for a, b in itertools.pairwise(run)}
        if steps - {1} or any(v.is_number and not v.is_integer for run in values for v in run):
            items[0].fail("Dots stand for whole numbers that rise by 1, as in {0, 1, 2, ...}.")
        yield sp.Contains(x, sp.Integers, evaluate=False)
        if items[0].kind != "DOTS":
            yield _relation(x, ">=", values[0][0])
        if items[-1].kind != "DOTS":
            yield _relation(x, "<=", values[-1][-1])

    def values(self, item: Part) -> list[sp.Expr]:
        if item.kind == "signed" and item.text == "±":
            return [-(size := self.side(parts(item, "signed")[1])), size]
        return [self.side(item)]

    def side(self, part: Part) -> sp.Expr:
        if _INFINITY.fullmatch(text := self.speller.value(part).text):
            return -sp.oo if text.startswith("-") else sp.oo
        return as_written(text, self.shadowed)


def _leads_up_to_a_name(before: Part, name: Part, sign: Part) -> bool:
    """As in 0 < a, b < 1."""
    chain = parts(before, "comparison")
    if len(chain) != 3 or chain[0].kind == "NAME" or chain[2].kind != "NAME":
        return False
    return chain[1].text[0] == sign.text[0] and chain[2].text != name.text


def _named(x: sp.Symbol, name: Part) -> Iterator[sp.Basic]:
    letter, decoration = name.text[0], name.text[1:]
    if letter not in "RZN" or decoration not in _SIGNS_OF_SETS:
        name.fail("The sets with names are ℝ, ℤ and ℕ, as in R, R_+ and Z_{>0}.")
    sign = _SIGNS_OF_SETS[decoration] or (">=" if letter == "N" else None)
    if letter == "N" and decoration == "_plus":
        sign = ">"
    if letter != "R":
        yield sp.Contains(x, sp.Integers, evaluate=False)
    if sign:
        yield _relation(x, sign, sp.S.Zero)
    elif letter == "R":
        yield from (_relation(x, ">", -sp.oo), _relation(x, "<", sp.oo))


def _relation(left: sp.Expr, sign: str, right: sp.Expr) -> sp.Basic:
    return sp.Rel(left, right, "==" if sign == "=" else sign, evaluate=False)
