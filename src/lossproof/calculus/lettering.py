"""Names: free ones for a derivation's own symbols, and how any is lettered."""

import itertools
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import sympy as sp

from lossproof.formula.functions import printed, sigmoid
from lossproof.formula.reading import Formula

_LETTERS = (*range(0x391, 0x3A2), *range(0x3A3, 0x3AA), *range(0x3B1, 0x3C2), *range(0x3C3, 0x3CA))
GREEK = {
    (str.title if letter.isupper() else str.lower)(
        unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    ): letter
    for letter in map(chr, _LETTERS)
}
LETTERS = GREEK | {"ell": "ℓ", "sigmoid": printed(sigmoid)}
SUBSCRIPTS = dict(zip("0123456789+−ijklmn", "₀₁₂₃₄₅₆₇₈₉₊₋ᵢⱼₖₗₘₙ", strict=True))
ACCENTS = {"hat": "\u0302", "bar": "\u0304", "tilde": "\u0303"}
_MARKS = ACCENTS | {"prime": "′", "star": "^*"}
_SIGNS = {"plus": "+", "minus": "-"}
_OPERATORS = "log", "ln", "logit", "exp"  # on which a subscript would read as a base


class Namer:
    """Gives out names that neither the formula nor anything else has taken."""

    def __init__(self, formula: Formula, others: Iterable[sp.Symbol] = ()) -> None:
        self.taken = {*map(str, (formula.label, *formula.domains, *formula.definitions, *others))}

    def name(self, *choices: str) -> str:
        """The first of these that is free. It is taken from now on."""
        spare = (f"{choices[0]}_{n}" for n in itertools.count(1))
        self.taken.add(
            found := next(x for x in itertools.chain(choices, spare) if x not in self.taken)
        )
        return found

    def __call__(self, *choices: str) -> sp.Symbol:
        return sp.Symbol(self.name(*choices), real=True)


class Lettering(NamedTuple):
    stem: str
    mark: str = ""  # such as "hat" or "prime"
    subscript: str = ""


def lettering(name: str) -> Lettering:
    """`theta_hat_0` is a θ with a hat and the subscript 0, but `expm1` and `log_rate` are words."""
    stem, _, rest = name.partition("_")
    if stem in _OPERATORS and not rest.isdigit():
        return Lettering(name)
    mark, _, after = rest.partition("_")
    if not (mark in _MARKS and (len(stem) == 1 or stem in LETTERS)):
        mark, after = "", rest
    if numbered := re.fullmatch(r"([A-Za-z]+)(\d+)", name):
        is_letter = len(numbered[1]) == 1 or numbered[1] in LETTERS
        return Lettering(numbered[1], "", numbered[2]) if is_letter else Lettering(name)
    if stem and (re.fullmatch(r"-?[^\W_]+|-?\d+/\d+", after) or (mark and rest == mark)):
        return Lettering(stem, mark, _SIGNS.get(after, after))
    return Lettering(name)


def script(text: str, small: dict[str, str], sign: str) -> str:
    """`text` in small letters if Unicode has them all, and else after `sign`."""
    if all(letter in small for letter in text):
        return "".join(small[letter] for letter in text)
    return sign + (text if re.fullmatch(r"[^\W\d]\w*|\d", text) else f"({text})")


def in_unicode(name: str, indices: str = "") -> str:
    stem, mark, subscript = lettering(name)
    head = unicodedata.normalize("NFC", LETTERS.get(stem, stem) + _MARKS.get(mark, ""))
    own = script(LETTERS.get(subscript, subscript.replace("-", "−")), SUBSCRIPTS, "_")
    return head + own + script(indices, SUBSCRIPTS, "_")


def spelled(*names: sp.Symbol, form: str = "{}") -> str:
    """Names for the text of a rule."""
    return in_words(form.format(in_unicode(s.name)) for s in names)


def in_words(items: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
