"""The one grammar, of formulas, definitions and assumptions in every notation."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NoReturn

import lark

from lossproof.formula import sizes
from lossproof.formula.scanning import Token

_GRAMMAR = """
start: _items
_items: choice (_COMMA choice)* _COMMA?
?choice: either | either _IF either (_ROW choice)?
?either: both (OR both)*
?both: comparison (AND comparison)*
?comparison: sum (RELATION sum)*
?sum: term (SIGN term)*
?term: signed (TIMES signed)*
?signed: run | SIGN signed
?run: (power | operator)+
operator: OPERATOR (_POWER atom)?
?power: postfix | postfix _POWER exponent
?exponent: power | SIGN exponent -> signed
?postfix: atom | postfix (BANG | POSITIVE)
?atom: NUMBER | NAME | DOTS | group
    | FUNCTION (_POWER atom)? group -> call
    | (FRACTION | BINOMIAL | ROOT_OF_DEGREE) group group -> command
    | ROOT group -> command
    | SURD atom -> command
group: OPEN _items _CLOSE | OPEN sum OVER sum _CLOSE

%declare NUMBER NAME DOTS FUNCTION OPERATOR SIGN TIMES RELATION AND OR BANG POSITIVE OPEN OVER
%declare FRACTION BINOMIAL ROOT ROOT_OF_DEGREE SURD _POWER _COMMA _IF _ROW _CLOSE
"""
TESTS = ("comparison", "both", "either")  # the rules that give a condition, not a number
_UNSEEN = {"POWER", "COMMA", "IF", "ROW", "CLOSE"}  # Lark leaves a terminal with a _ out of trees
_RULES_A_LEVEL = 5  # a bracket, a sum, a term, a run and a power
_ADVICE = {
    "ASIDE": "Give definitions with `let` and domains with `assume`, apart from the formula.",
    "SUB": "A subscript belongs on a name, or is the + of [x]_+.",
    "ELSE": "Write cases as {a if condition; b otherwise}, or where(condition, a, b).",
}


class Phrase:
    """A rule of the grammar with its parts. One that has a single part is that part instead."""

    def __init__(self, kind: str, children: list["Phrase | Token | lark.Token"]) -> None:
        self.kind = str(kind)
        self.children: list[Part] = [c.value if isinstance(c, lark.Token) else c for c in children]
        self.depth: int = 1 + max(getattr(child, "depth", 0) for child in self.children)
        if self.depth > _RULES_A_LEVEL * sizes.MAX_DEPTH:
            self.fail(sizes.TOO_DEEP)

    @property
    def text(self) -> str:
        return first(self).text

    def fail(self, message: str) -> NoReturn:
        first(self).fail(message)


Part = Phrase | Token


def first(part: Part) -> Token:
    return part if isinstance(part, Token) else first(part.children[0])


def parts(part: Part, kind: str) -> list[Part]:
    """The children of a node of this kind. Anything else is its own only part."""
    return part.children if isinstance(part, Phrase) and part.kind == kind else [part]


def items_in(group: Part, count: int | None = None) -> list[Part]:
    """What a bracket holds between its commas."""
    items = parts(group, "group")[group.kind == "group" :]
    if count is not None and len(items) != count:
        group.fail(f"Expected {count} in these brackets, but found {len(items)}.")
    return items


def innermost(part: Part) -> Part:
    is_wrapped = part.kind == "group" and len(items_in(part)) == 1 and part.text != "||"
    return innermost(items_in(part)[0]) if is_wrapped else part


def unsigned(part: Part) -> Part:
    return unsigned(parts(part, "signed")[1]) if part.kind == "signed" else part


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", lexer="basic", tree_class=Phrase)


def trees(tokens: Iterable[Token], length: int) -> list[Part]:
    """One for each item between commas. `length` is that of the text."""
    parser, end = _parser().parse_interactive(""), Token("$END", "", length)
    for token in (*_flat(tokens), end):
        try:
            tree = parser.feed_token(lark.Token("_" * (token.kind in _UNSEEN) + token.kind, token))
        except lark.UnexpectedToken:
            if token.kind == "UNKNOWN":
                token.fail(f"{token.text!r} has no meaning in a formula.")
            cause = "Cannot read the formula: something is missing or misplaced here."
            token.fail(_ADVICE.get(token.kind, cause))
    return list(tree.children)


def _flat(tokens: Iterable[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.kind == "GROUP":
            yield from (replace(token, kind="OPEN"), *_flat(token.inside))
            yield replace(token, kind="CLOSE")
        else:
            yield token
