"""The symbols that one loss is known to have, from all its texts and declarations."""

import functools
import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from lossproof.formula import sizes
from lossproof.formula.lexicon import (
    CALLABLE,
    CONSTANTS,
    UNSUPPORTED,
    function_called,
)
from lossproof.formula.recipe import LABEL, SCORE
from lossproof.formula.scanning import BRACES, CASES, Gap, Style, Token, is_latex
from lossproof.formula.spelling import GREEK, RESERVED
from lossproof.formula.summation import Summation
from lossproof.formula.typography import (
    Tokens,
    ends_operand,
    names_in,
    starts_operand,
    typeset,
    words_in,
)

_GREEK = "Α-Ωα-ω"
# A Greek letter with any subscript, a name whose subscript is one, or the rest
_LETTERS = re.compile(
    rf"[{_GREEK}](?:_[{_GREEK}]|_[^{_GREEK}]*|\d*)|[^{_GREEK}]+_[{_GREEK}]|[^{_GREEK}]+"
)
_MOST_READINGS = 8


class Vocabulary:
    """Of the `texts` of one loss. A name in `declared` is one symbol.

    `arguments` holds the x of a name declared as f(x). Without `scores`, any symbol may be one.
    Over classes, the `defined` names may have an entry for each, as the score and the label do.
    """

    def __init__(
        self,
        texts: Collection[str],
        scores: Collection[str] = (SCORE,),
        labels: Collection[str] = (LABEL,),
        declared: Collection[str] = (),
        arguments: Mapping[str, tuple[str, ...]] | None = None,
        defined: Collection[str] = (),
    ) -> None:
        self.texts, self.scores, self.arguments = texts, {*scores}, arguments or {}
        self.roles = {*(scores or [SCORE]), *labels}
        self.declared = {*declared, *self.roles}
        vectors = {*self.roles, *defined} if scores else None
        self.sums = Summation(texts, min(labels, default=LABEL), vectors, self.declared)
        if self.sums.is_over_classes:
            self.declared |= {"K", *map(self.sums.unindexed, defined)}
        self.readings = functools.cache(self._find_readings)
        self.alone = {name for text in texts for name in self._alone(self.sums.tokens(text))}
        left = {word.name for text in texts for word in words_in(typeset(text).left[1:])}
        self.is_in_print = any(is_latex(t) or omits_signs(typeset(t).tokens) for t in texts)
        self.known = (self.declared | self.alone | left | {*CONSTANTS}) - {*RESERVED}

    @property
    def doubtful(self) -> list[str]:
        """The names in plain texts that need a declaration to be read as one symbol."""
        words = {word for text in self.texts for word in words_in(typeset(text).tokens)}
        return sorted({w.name for w in words if self.letters(w)[1:] or self.readings(w.name)})

    def is_whole(self, word: Token) -> bool:
        fixed = word.name in (*self.declared, *CONSTANTS, *GREEK, *UNSUPPORTED)
        return fixed or word.style is not Style.TYPED or bool(function_called(word.name))

    def letters(self, word: Token) -> list[Token]:
        """Each Greek letter is a symbol of its own."""
        return [word] if self.is_whole(word) else split(word, _LETTERS.findall(word.text))

    def _alone(self, tokens: Tokens) -> Iterator[str]:
        """The names that are surely numbers, since no bracket follows and they are no f(x)'s x."""
        for last, token, after in zip((None, *tokens), tokens, (*tokens[1:], None), strict=False):
            if token.kind == "WORD":
                letters = self.letters(token)
                yield from (x.name for x in (letters[:-1] if is_bracket(after) else letters))
            elif not (last and last.kind == "WORD" and names_in(token)) or self._calls(last):
                yield from self._alone(token.inside)

    def _calls(self, word: Token) -> bool:
        return bool(function_called(self.letters(word)[-1].name))

    def _find_readings(self, name: str) -> list[tuple[str, ...]]:
        """Ways to split `name` wholly into known symbols, with a score or a label among them."""
        if self.is_whole(Token("WORD", name, 0)) or len(name) > sizes.MAX_NAME:
            return []
        # Where yz and yzz both occur, the first is no symbol from which to make the second.
        parts = [x for x in sorted(self.known) if x != name and x in name and not self.readings(x)]

        @functools.cache
        def splits(rest: str) -> list[tuple[str, ...]]:
            starts = (part for part in parts if rest.startswith(part))
            found = [(part, *more) for part in starts for more in splits(rest[len(part) :])]
            return found[:_MOST_READINGS] if rest else [()]

        return [found for found in splits(name) if self.roles & {*found}]


def omits_signs(tokens: Tokens) -> bool:
    """Whether the text is in a book's notation, and not a program's."""
    pairs = itertools.pairwise(tokens)
    return any(
        (starts_operand(b) and (ends_operand(a) or a.kind == "WORD"))
        and not (a.kind == "WORD" and b.text == "()" and a.name in CALLABLE)
        for a, b in pairs
    ) or any(t.index or t.marks or t.text == "||" or omits_signs(t.inside) for t in tokens)


def split(word: Token, texts: Collection[str]) -> list[Token]:
    """The accents and the subscript go to the last part."""
    *heads, last = texts
    columns = [*itertools.accumulate(map(len, heads), initial=word.column)]
    found = [Token("WORD", text, column) for text, column in zip(heads, columns, strict=False)]
    found.append(replace(word, text=last, column=columns[-1], gap=Gap.NONE))
    return [replace(found[0], gap=word.gap), *found[1:]]


def is_bracket(token: Token | None) -> bool:
    return token is not None and token.kind == "GROUP" and token.text not in (BRACES, CASES, "||")
