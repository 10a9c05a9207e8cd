"""What each word of a text is: a symbol, a product of symbols, or a function."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

from lossproof.formula.lexicon import (
    BETAS,
    CALLABLE,
    CONSTANTS,
    LETTER_FUNCTIONS,
    OFTEN_FUNCTIONS,
    PSIS,
    UNSUPPORTED,
    function_called,
)
from lossproof.formula.recipe import SCORE
from lossproof.formula.scanning import BRACES, Style, Token, is_latex
from lossproof.formula.spelling import GREEK, RESERVED, spelled
from lossproof.formula.summation import OVER_ROWS
from lossproof.formula.typography import (
    ROW_INDICES,
    Tokens,
    is_condition,
    names_in,
    starts_operand,
)
from lossproof.formula.vocabulary import Vocabulary, is_bracket, omits_signs, split

_TYPO = 0.7  # how like a function's name a word must be to count as a slip for it
_SHORT = 3  # letters in a word that is more likely a product, such as kz, than a name
_SUMS = ("sum", "prod", "Sigma", "Pi", "int")


def sorted_out(text: str, tokens: Tokens, words: Vocabulary) -> Tokens:
    """With each WORD replaced by NAME, FUNCTION and OPERATOR tokens."""
    return (*_Sorter(words, is_latex(text), omits_signs(tokens)).level(tokens),)


class _Sorter:
    """Sorts the words of one text. `is_free` says that it leaves out other signs of products."""

    def __init__(self, vocabulary: Vocabulary, latex: bool, is_free: bool) -> None:
        self.words, self.latex, self.is_free = vocabulary, latex, latex or is_free

    def level(self, tokens: Tokens) -> Iterator[Token]:
        rest = list(tokens)
        while rest:
            token = rest.pop(0)
            if token.text in ("1", "I", "χ") and self._marks_indicator(token, rest):
                del rest[: rest[0].kind == "SUB"]
                token = replace(rest.pop(0), gap=token.gap)
                token = replace(token, text="()") if token.text == BRACES else token
            if token.kind == "WORD":
                if [t.kind for t in rest[:2]] == ["STOP", "WORD"]:
                    token.fail(f"Write {rest[1].text}(...) with no module before it.")
                *factors, last = self._factors(token, rest)
                yield from (self._symbol(factor, []) for factor in factors)
                yield self._function(last, rest) or self._symbol(last, rest)
            else:
                yield replace(token, inside=(*self.level(token.inside),))

    def _marks_indicator(self, token: Token, rest: list[Token]) -> bool:
        after = rest[bool(rest) and rest[0].kind == "SUB" :]
        is_free = token.name not in self.words.declared and token.name == spelled(token.text)
        return bool(is_free and after and after[0].kind == "GROUP" and is_condition(after[0]))

    def _factors(self, word: Token, rest: list[Token]) -> list[Token]:
        *letters, last = self.words.letters(word)
        if any(letter.text in ("log2", "log10") for letter in letters):
            word.fail("This number may be the base or a factor. Write brackets, as in log(2*pi).")
        heads = [x for letter in letters for x in self._product(letter, [])]
        return heads + self._product(last, rest)

    def _product(self, word: Token, rest: list[Token]) -> list[Token]:
        words, name = self.words, word.name
        if words.is_whole(word) or len(word.text) == 1 or self._base(word, rest):
            return [word]
        for function in RESERVED if rest and starts_operand(rest[0]) else ():
            head = word.text.removesuffix(function)
            if head != word.text and (head in words.known or words.readings(head)):  # ylog(p)
                factor, called = split(word, [head, function])
                return [*self._product(factor, []), called]
        if readings := words.readings(name):
            first, *others = readings
            is_power_of_e = first[-1] == "e" and bool(rest) and rest[0].kind == "POWER"
            has_constant = CONSTANTS.keys() & {*first[: len(first) - is_power_of_e]}  # ez: e^z?
            has_score = self.is_free or not words.scores or words.scores & {*first}
            if others or (has_constant and not self.latex) or not has_score:
                _doubt(word, " or ".join("*".join(reading) for reading in readings[:3]))
            return split(replace(word, marks="", index=""), first)
        return self._unknown(word, rest) if self.is_free else [word]

    def _unknown(self, word: Token, rest: list[Token]) -> list[Token]:
        """A word that does not split into known symbols, in a text that leaves signs out."""
        for function in RESERVED:
            argument = word.name.removeprefix(function)
            if argument != word.name and (argument in self.words.known or argument.isdigit()):
                word.fail(f"Write {function}({argument}). {_if_one_symbol(word.name)}")
        letters = split(word, re.findall(r".\d*", word.text))
        names = [self._name(letter) for letter in letters]
        is_short = len(letters) <= _SHORT and word.text.isalnum()
        has_role = is_short and self.words.roles & {*names}
        if len(letters) == 1 or not (self.latex or has_role):
            return [word]
        if self.latex and (len(letters) == 2 or has_role or self.words.known >= {*names}):
            return letters
        return [word] if rest and is_bracket(rest[0]) else _doubt(word, "*".join(names))

    def _base(self, word: Token, rest: list[Token]) -> str | None:
        """That of a logarithm: the 2 of log_2."""
        base = r"\w+" if word.style is Style.OPERATOR else r"\d+|e"
        found = re.fullmatch(f"log_({base})", word.name)
        return found[1] if found and _operand(rest) else None

    def _function(self, word: Token, rest: list[Token]) -> Token | None:
        name, operand = word.name, _operand(rest)
        called = name if self._base(word, rest) else function_called(name)
        if special := self._letter_as_function(name, rest):
            return Token("FUNCTION", special, word.column, word.gap, word.style)
        if name in self.words.declared and name not in RESERVED:
            return None
        if called == "sum" and not self.words.sums.is_over_classes:
            called = None
        if name in LETTER_FUNCTIONS and not is_bracket(operand):
            return None
        if name in LETTER_FUNCTIONS:
            self._require_no_number(word, rest)
        elif not (called and operand):
            if name in RESERVED or (called and word.style is Style.OPERATOR):
                word.fail(f"{name} is a function: write {name}(...).")
            if word.style is Style.OPERATOR or (operand and name in (*UNSUPPORTED, *_SUMS)):
                _unknown_function(word)
            return None
        is_call = operand is not None and operand.kind == "GROUP" and operand.text != "||"
        kind = "FUNCTION" if is_call else "OPERATOR"
        return Token(kind, called or name, word.column, word.gap, word.style)

    def _letter_as_function(self, name: str, rest: list[Token]) -> str | None:
        """B(a, b) and ψ(a), where no product and no number such as ψ(x) can be meant."""
        bracket, words = _operand(rest), self.words
        if not (bracket and is_bracket(bracket)) or name in words.arguments:
            return None
        if _are_features(inside := names_in(bracket), words):
            return None
        if name in BETAS and any(token.kind == "COMMA" for token in bracket.inside):
            return None if name in words.declared and _of_scores(inside, words) else "Beta"
        has_order = _is_power(rest) and [token.text for token in rest[1].inside] == ["()"]  # ψ⁽¹⁾
        return None if name in (words.declared if has_order else words.known) else PSIS.get(name)

    def _require_no_number(self, word: Token, rest: list[Token]) -> None:
        """σ²(y - z) may be a variance times a bracket."""
        name = word.name
        may_be = name in self.words.alone
        if _is_power(rest):
            may_be = name in ("sigma", "phi") and not _is_inverse(rest)
        if may_be:
            word.fail(
                f"{name} may be a symbol or a function here. For a product, write {name}*(...) or "
                f"declare the symbol, as with the assumption '{name} > 0'. Put a function's power "
                "after its bracket."
            )

    def _symbol(self, word: Token, rest: list[Token]) -> Token:
        """Takes the (x) of an f(x) out of `rest`, where the whole stands for one number."""
        name, words = self._name(word), self.words
        stem = name.partition("_")[0]
        if word.text in ("Σ", "Π") and word.index and name not in words.declared:
            _unknown_function(replace(word, index=""))
        if name == f"{stem}_plus" and stem in words.declared and name not in words.declared:
            word.fail(f"This may be max({stem}, 0) or a name. {_if_one_symbol(name)}")
        is_signed = [(t.kind == "SIGN", bool(t.gap)) for t in rest[:2]]
        if name.endswith("_") and is_signed == [(True, False), (False, True)]:
            word.fail(f"This may be a subscript or a sum. Write {name}{{{rest[0].text}}}.")
        if rest and is_bracket(rest[0]) and self._is_applied(word, name, *rest[:2]):
            del rest[0]
        return Token("NAME", name, word.column, word.gap, word.style)

    def _is_applied(
        self, word: Token, name: str, bracket: Token, after: Token | None = None
    ) -> bool:
        """True for the f(x) that is one number, and False for the product a(z - y)."""
        words, inside, stem = self.words, names_in(bracket), name.partition("_")[0]
        if name in words.arguments:
            if tuple(map(_stem, inside)) == tuple(map(_stem, words.arguments[name])):
                return True
            bracket.fail(
                f"{name} stands for {name}({', '.join(words.arguments[name])}) only. Define "
                f"another name for this, or write a product as {name}*(...)."
            )
        is_letter = len(stem.rstrip("0123456789")) == 1 or stem in (*GREEK, "ell")
        if (is_letter or name in words.declared) and _are_features(inside, words):
            return True
        if name in words.declared - words.roles and _of_scores(inside, words):
            return True
        is_often = stem in OFTEN_FUNCTIONS or word.text in ("gamma", "beta", "zeta")
        is_often |= is_condition(bracket) and stem in ("delta", "p")
        signs = [t for t in bracket.inside[1:] if t.kind in ("SIGN", "RELATION")]
        is_often |= not (signs or (after and after.kind in ("POWER", "POSITIVE")))  # as in S(-z)
        is_factor = name in words.known or (not is_often and (is_letter or bracket.gap))
        if inside or not is_factor or any(token.kind == "COMMA" for token in bracket.inside):
            _unknown_function(word)
        return False

    def _name(self, word: Token) -> str:
        """Its name. In print, yᵢ is the y of one row, and w₁ is how w1 looks."""
        stem, _, index = word.name.rpartition("_")
        is_numbered = word.index and index.isdigit() and word.name not in self.words.declared
        if is_numbered and stem + index in self.words.known:
            return stem + index
        is_row = self.is_free and index in ROW_INDICES and word.name not in self.words.declared
        return stem if is_row and stem in self.words.declared else word.name


def _are_features(names: tuple[str, ...], words: Vocabulary) -> bool:
    """Whether these are the x of an f(x), which occurs nowhere else."""
    return bool(names) and _stem(names[0]) in "xX" and not (words.alone | words.declared) & {*names}


def _of_scores(names: tuple[str, ...], words: Vocabulary) -> bool:
    """Whether p(z) only says what the defined p depends on."""
    return bool(names) and {*map(_stem, names)} <= (words.scores or {SCORE})


def _stem(name: str) -> str:
    return name.partition("_")[0]


def _is_power(rest: list[Token]) -> bool:
    return bool(rest) and rest[0].kind == "POWER"


def _is_inverse(rest: list[Token]) -> bool:
    return _is_power(rest) and [token.text for token in rest[1].inside] == ["-", "1"]


def _operand(rest: list[Token]) -> Token | None:
    """What a function would act on, after the power of tanh^2 z. A symbol's a^log(z) has none."""
    if _is_power(rest):
        is_simple = len(rest) > 2 and rest[1].kind in ("NUMBER", "WORD", "GROUP")
        rest = rest[2:] if is_simple and not function_called(rest[1].name) else []
    return rest[0] if rest and starts_operand(rest[0]) else None


def _doubt(word: Token, options: str) -> NoReturn:
    word.fail(f"{word.name} looks like a product. Write {options}. {_if_one_symbol(word.name)}")


def _if_one_symbol(name: str) -> str:
    return f"If it is one symbol, declare it, as with the assumption '{name} in (-inf, inf)'."


def _unknown_function(word: Token) -> NoReturn:
    name = word.name
    if _stem(name) in _SUMS:
        word.fail(OVER_ROWS)
    if name in ("top", "intercal"):
        word.fail("Write the loss in the score z, in place of a product of vectors.")
    if close := difflib.get_close_matches(name.lower(), CALLABLE, n=1, cutoff=_TYPO):
        hint = f"Did you mean {close[0]!r}?" if name != "gamma" else "Did you mean 'Gamma'?"
    else:
        hint = f"The functions are {', '.join(CALLABLE)}."
    product = f" For a product, write {name}*(...)." * (word.style is not Style.OPERATOR)
    word.fail(f"Unknown function {name!r}. {hint}{product}")
