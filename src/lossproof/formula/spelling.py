"""Letters, names and places in a formula's text. Nothing here imports SymPy."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Iterator

from lossproof.errors import FormulaError

NAME = re.compile(r"(?<![\d.])[^\W\d²³][^\W²³]*")  # the e of 1e5 is none
# Any other function's name, such as phi, may name a symbol in a formula that does not call it.
RESERVED = (
    *("exp", "log", "ln", "log1p", "expm1", "sqrt", "abs", "sinh", "cosh", "tanh", "atan"),
    *("erf", "erfc", "sigmoid", "softplus", "max", "min", "where"),
)

_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0305": "bar", "\u0307": "dot"}
_SCRIPTS = {"<super>": "^", "<sub>": "_"}
_LOOKALIKES = {"ℓ": r"\ell ", "−": "-", "–": "-", "’": "'", "′": "'", "∕": "/", "⁄": "/"}
_SHOWN, _BEFORE = 74, 50  # characters of a formula in an error, and before the place


class Misplaced(Exception):
    """Something that cannot be read, at a column of the text. `pointing` shows it to the user."""

    def __init__(self, message: str, column: int) -> None:
        self.message, self.column = message, column


@contextlib.contextmanager
def pointing(text: str) -> Iterator[None]:
    try:
        yield
    except Misplaced as fault:
        start = max(0, fault.column - _BEFORE)
        shown = re.sub(r"\s", " ", text[start : start + _SHOWN])
        raise FormulaError(
            f"{fault.message}\n  {shown}\n  {' ' * (fault.column - start)}^"
        ) from None


def spelled(name: str) -> str:
    """With each Greek letter by its name."""
    return "".join(map(_spell, name))


def _spell(letter: str) -> str:
    found = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(letter, ""))
    if not found:
        return letter
    name = found[2].lower().replace("lamda", "lambda")
    return name if found[1] == "SMALL" else name.title()


GREEK = {spelled(c): c for c in map(chr, range(ord("Α"), ord("ω") + 1)) if spelled(c) != c}


def in_latex(text: str) -> tuple[str, list[int]]:
    """With ², ᵢ, ŷ and ½ as LaTeX writes them, and the column that each character came from."""
    pieces: list[tuple[str, int]] = []
    for script, run in itertools.groupby(enumerate(text), lambda pair: _script(pair[1])):
        characters = [(_usual(character), column) for column, character in run]
        if script:
            small, column = "".join(c for c, _ in characters), characters[0][1]
            if script == "^":  # raised letters are never one name
                small = re.sub(r"(?<=[^\W\d])(?=\w)", " ", small)
            characters = [(f"{script}{{{small}}}", column)]
        for usual, column in characters:
            for character in unicodedata.normalize("NFD", usual) if usual.isalpha() else [usual]:
                if character in _ACCENTS and pieces:
                    pieces[-1] = (f"\\{_ACCENTS[character]}{{{pieces[-1][0]}}}", pieces[-1][1])
                else:
                    pieces.append((character, column))
    return "".join(p for p, _ in pieces), [column for p, column in pieces for _ in p]


def _script(character: str) -> str:
    return _SCRIPTS.get(unicodedata.decomposition(character).partition(" ")[0], "")


def _usual(character: str) -> str:
    if unicodedata.category(character) == "Cf":  # invisible, as in text copied from a web page
        return " "
    usual = _LOOKALIKES.get(character) or unicodedata.normalize("NFKC", character)
    if fraction := re.fullmatch(r"(\d+)⁄(\d+)", usual):
        return rf"\frac{{{fraction[1]}}}{{{fraction[2]}}}"
    return _LOOKALIKES.get(usual, usual)
