"""A book's sums over classes as calls of `sum`: Σₖ yₖ log pₖ is sum(y log p), and p_y sum(y*p)."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from lossproof.formula.lexicon import EXTREMES, function_called
from lossproof.formula.scanning import Style, Token
from lossproof.formula.spelling import pointing
from lossproof.formula.typography import (
    ROW_INDICES,
    Tokens,
    ends_operand,
    starts_operand,
    text_of,
    typeset,
    words_in,
)

_COUNT = "K"
_COUNTS = (_COUNT, "C")  # as an upper limit, these say that even i runs over the classes
_INDICES = ("k", "j", "c", "i")  # of a class, where no sum binds them, as in a definition
_OF_VECTORS = ("softmax", "logsumexp", "log_softmax")
_ENDS = ("COMMA", "RELATION", "AND", "OR", "IF", "ROW", "OVER")  # of any sum before them
OVER_ROWS = (
    "Write the loss of one row, with no sum or product over the rows. A sum over the classes is "
    "sum(...), or has an index such as k."
)


class _Sign(NamedTuple):
    """A summation sign with its scripts."""

    letter: str  # its index, or empty if it has none
    limit: str  # the upper one, without any "- 1"
    skipped: str  # the y of k ≠ y
    length: int  # in tokens


class Summation:
    """Of the `texts` of one loss. `vectors` may have an entry for each class; None lets any."""

    def __init__(
        self,
        texts: Collection[str],
        label: str,
        vectors: Collection[str] | None,
        declared: Collection[str],
    ) -> None:
        self.label, self.declared = label, {*declared}
        self.vectors = vectors and {*vectors, *map(self.unindexed, vectors)}
        places = [rest for text in texts for rest in _suffixes(typeset(text).tokens)]
        signs = [(sign, rest[sign.length :]) for rest in places if (sign := self._sign(rest))]
        self.is_over_classes = any(map(self._calls_on_a_vector, places)) or any(
            sign.letter not in ROW_INDICES or sign.limit in _COUNTS or rest[0].name in ("e", "exp")
            for sign, rest in signs
        )
        self.indices = {*_INDICES, *(sign.letter for sign, _ in signs)} - {""}
        self.counts = {sign.limit for sign, _ in signs} - {"", *declared}

    def unindexed(self, name: str) -> str:
        """The p of a defined pₖ."""
        stem, _, index = name.rpartition("_")
        return stem if stem and stem not in self.declared and index in _INDICES else name

    def tokens(self, text: str) -> Tokens:
        tokens = typeset(text).tokens
        with pointing(text):
            return (*self._level(tokens, ()),) if self.is_over_classes else tokens

    def _calls_on_a_vector(self, rest: Tokens) -> bool:
        is_applied = rest[0].kind == "WORD" and len(rest) > 1 and starts_operand(rest[1])
        name = rest[0].name
        if name not in self.declared and is_applied and rest[1].text == "()" and name == "sum":
            return True
        return is_applied and name not in self.declared and function_called(name) in _OF_VECTORS

    def _sign(self, rest: Tokens) -> _Sign | None:
        word, length, skipped, limit = rest[0], 1, "", ""
        stem, _, index = word.name.partition("_")
        if word.kind != "WORD" or stem not in ("sum", "Sigma") or word.name in self.declared:
            return None
        if word.name == "sum" and word.style is Style.TYPED and _kinds(rest[1:2]) != ["SUB"]:
            return None  # a call, or a name
        if _kinds(rest[1:3]) == ["SUB", "GROUP"] and (below := rest[2].inside):
            index, length = below[0].name, 3
            unequal = [i for i, token in enumerate(below) if token.text == "!="]
            skipped = text_of(below[unequal[0] + 1 :]) if unequal else ""
        if index and _kinds(rest[length : length + 1]) == ["POWER"] and rest[length + 1 :]:
            above = rest[length + 1]
            limit, length = text_of(above.inside or (above,)).removesuffix("-1"), length + 2
        has_term = rest[length:] and (starts_operand(rest[length]) or rest[length].text == "-")
        is_sign = index or word.style is Style.OPERATOR or stem == "Sigma"
        if not has_term or not is_sign or (rest[length].text == "-" and word.style is Style.TYPED):
            return None
        return _Sign(index, limit, skipped, length)

    def _level(self, tokens: Tokens, bound: tuple[str, ...]) -> Iterator[Token]:
        """`bound` holds the indices of the sums around these tokens, with the innermost last."""
        done: list[Token] = []
        while tokens:
            token, rest = tokens[0], tokens[1:]
            if sign := self._sign(tokens):
                term, rest = self._extent(tokens[sign.length :], sign.letter)
                done += self._sum(token, sign, term, bound)
            elif done and (script := self._script(tokens, done[-1])):
                index, rest = script
                is_call = len(done) > 1 and done[-1].kind == "GROUP" and _is_function(done[-2])
                start = len(done) - 1 - is_call
                done[start:] = self._entry((*done[start:],), index, bound)
            elif token.text in EXTREMES and (token.index or _kinds(rest[:1]) == ["SUB"]):
                token.fail(f"A {token.text} over the classes is outside the method. Use logsumexp.")
            elif token.kind == "WORD":
                done += self._word(token, bound)
            else:
                done.append(replace(token, inside=self._inside(token.inside, bound)))
            tokens = rest
        yield from done

    def _inside(self, tokens: Tokens, bound: tuple[str, ...]) -> Tokens:
        """That k = y says that this class's entry of the label is 1."""
        sides = {text_of(tokens[:1]), text_of(tokens[2:])}
        is_test = len(tokens) == 3 and tokens[1].text in ("=", "==", "!=")
        if is_test and self.label in sides and sides & {*(bound[-1:] or self.indices)}:
            first = tokens[0]
            return _made(first, "WORD", self.label), tokens[1], _made(first, "NUMBER", "1")
        return (*self._level(tokens, bound),)

    def _extent(self, tokens: Tokens, index: str) -> tuple[Tokens, Tokens]:
        """A sum takes one term, and goes on as far as later terms still hold its index."""
        stop = next((i for i, token in enumerate(tokens) if token.kind in _ENDS), len(tokens))
        ends = [i for i in range(1, stop) if tokens[i].kind == "SIGN" and _ends(tokens[i - 1])]
        end, *later = (*ends, stop)
        for start, last in zip((end, *later), later, strict=False):
            term = tokens[start:last]
            if any((s := self._sign(rest)) and s.letter == index for rest in _suffixes(term)):
                break
            if index and any(word.name.endswith(f"_{index}") for word in words_in(term)):
                end = last
        return tokens[:end], tokens[end:]

    def _sum(self, word: Token, sign: _Sign, term: Tokens, bound: tuple[str, ...]) -> Tokens:
        is_inner = bound or term[0].name in ("e", "exp")
        if sign.letter in ROW_INDICES and sign.limit not in ("", *_COUNTS) and not is_inner:
            word.fail(OVER_ROWS)
        if sign.limit and not sign.limit.isalpha():
            word.fail("A sum runs over all K classes, for any K. Write K as its upper limit.")
        inside = (*self._level(term, (*bound, sign.letter)),)
        if sign.skipped and self._index(sign.skipped) != self.label:
            word.fail(f"A sum may leave out only the labelled class, with k ≠ {self.label}.")
        if sign.skipped:
            one, minus = _made(word, "NUMBER", "1"), _made(word, "SIGN", "-")
            others = _bracket((one, minus, _made(word, "WORD", self.label)))
            inside = (others, _made(word, "TIMES", "*"), _bracket(inside))
        return _call(word, inside)

    def _script(self, tokens: Tokens, before: Token) -> tuple[str, Tokens] | None:
        """The index of softmax(z)_y or of z[y], and the tokens after it."""
        if _kinds(tokens[:1]) == ["SUB"] and tokens[1:] and before.kind == "GROUP":
            index, rest = self._index(text_of(tokens[1].inside or tokens[1:2])), tokens[2:]
        elif tokens[0].text == "[]" and not tokens[0].gap and ends_operand(before):
            index, rest = self._index(text_of(tokens[0].inside)), tokens[1:]
        else:
            return None
        return (index, rest) if index else None

    def _index(self, subscript: str) -> str:
        """The class that it names, without the row's index, as in y_i and ik."""
        for index in (self.label, *sorted(self.indices)):
            if re.fullmatch(rf"([in],?)?{index}(_[in])?", subscript):
                return index
        return ""

    def _word(self, word: Token, bound: tuple[str, ...]) -> Tokens:
        if word.name in self.counts:
            return (replace(word, text=_COUNT),)
        if word.name in bound:
            word.fail(f"The classes are not ordered, so {word.name} can only be an index.")
        for found in re.finditer("_", word.name):
            stem, index = word.name[: found.start()], self._index(word.name[found.end() :])
            if not index or (word.name in self.declared and self.unindexed(word.name) != stem):
                continue
            if self.vectors is None or stem.endswith((*self.vectors,)):
                typed = word.text if word.index else word.text.partition(f"_{index}")[0]
                return self._entry((replace(word, text=typed, index=""),), index, bound)
            if index in (*bound, self.label):
                word.fail(
                    f"Only the scores and the label have an entry for each class, and {stem} is a "
                    "parameter. To weigh the classes, give each row its class's weight."
                )
        return (word,)

    def _entry(self, vector: Tokens, index: str, bound: tuple[str, ...]) -> Tokens:
        first = vector[0]
        if index == self.label:
            picked = (_made(first, "WORD", self.label), _made(first, "TIMES", "*"), *vector)
            return (replace(_bracket(_call(first, picked)), text="{}", gap=first.gap),)
        if bound and bound[-1] not in (index, ""):
            first.fail(
                "This is a sum over pairs of classes, which is outside the method. Inside a sum, "
                f"use its own class, {bound[-1]}, and the labelled one, {self.label}."
            )
        return vector


def _suffixes(tokens: Tokens) -> Iterator[Tokens]:
    """Each token at any depth, with those that follow it in its bracket."""
    for place, token in enumerate(tokens):
        yield tokens[place:]
        yield from _suffixes(token.inside)


def _kinds(tokens: Tokens) -> list[str]:
    return [token.kind for token in tokens]


def _ends(token: Token) -> bool:
    return ends_operand(token) or token.kind == "WORD"


def _is_function(token: Token) -> bool:
    return token.kind == "WORD" and bool(function_called(token.name))


def _made(place: Token, kind: str, text: str) -> Token:
    return Token(kind, text, place.column, style=Style.SYMBOL)


def _bracket(inside: Tokens) -> Token:
    return Token("GROUP", "()", inside[0].column, inside=inside)


def _call(place: Token, inside: Tokens) -> Tokens:
    return replace(_made(place, "WORD", "sum"), gap=place.gap), _bracket(inside)
