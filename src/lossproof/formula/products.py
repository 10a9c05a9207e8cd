"""Names that are products written without their sign, such as yz and λz."""

import functools
import re
from collections.abc import Collection

from lossproof.errors import FormulaError
from lossproof.formula import sizes
from lossproof.formula.parse import CALLABLE, CONSTANTS, RESERVED
from lossproof.formula.spelling import NAME, spelled

_GREEK = "Α-Ωα-ω"
_LETTERS = re.compile(rf"[{_GREEK}](?:_\w*|\d*)|[^{_GREEK}]+")  # λ, with any subscript, or the rest
_GREEK_NAMES = {spelled(chr(code)) for code in range(ord("Α"), ord("ω") + 1)}
_WORDS = {"and", "or", *CALLABLE, *CONSTANTS, *_GREEK_NAMES}
_MOST_READINGS = 8
_BINDS_TIGHTER = re.compile(r"(/|\^|\*\*)[-−+\s]*$")


class Products:
    """Spells out the products in the `texts` of one loss. A name in `declared` stays whole."""

    def __init__(
        self,
        texts: Collection[str],
        scores: Collection[str],
        labels: Collection[str],
        declared: Collection[str],
    ) -> None:
        self.scores, self.labels = {*scores}, {*labels}
        self._readings = functools.cache(self._find_readings)
        self.whole = {*_WORDS, *scores, *labels, *declared}
        parts = (
            part for text in texts for name in NAME.findall(text) for part in self._letters(name)
        )
        self.known = {*scores, *labels, *declared, *CONSTANTS, *map(spelled, parts)} - {*RESERVED}

    def spell(self, text: str) -> str:
        return NAME.sub(self._product, text) if len(text) <= sizes.MAX_LENGTH else text

    def doubtful(self, texts: Collection[str]) -> list[str]:
        """The names that need a declaration if they are to be read as one symbol."""
        names = {name for text in texts for name in NAME.findall(text)}
        return sorted(x for x in names if len(self._letters(x)) > 1 or self._readings(spelled(x)))

    def _product(self, found: re.Match[str]) -> str:
        name, before, after = found[0], found.string[: found.start()], found.string[found.end() :]
        if after.lstrip().startswith("("):  # a function, or the parser will say what is missing
            return name
        factors = [x for part in self._letters(name) for x in self._factors(part, after)]
        product = "*".join(factors)
        if len(factors) > 1 and (sign := _BINDS_TIGHTER.search(before)):
            raise FormulaError(
                f"{sign[0]}{name} has two readings. Write {sign[0]}({product}) or "
                f"{sign[0]}{product}. {_if_one_symbol(name)}"
            )
        return product

    def _letters(self, name: str) -> list[str]:
        """Each Greek letter is a symbol of its own."""
        return [name] if spelled(name) in self.whole else _LETTERS.findall(name)

    def _factors(self, name: str, after: str) -> tuple[str, ...]:
        if not (readings := self._readings(spelled(name))):
            return (name,)
        first, *others = readings
        is_power_of_e = first[-1] == "e" and after.lstrip().startswith(("^", "**"))
        has_constant = CONSTANTS.keys() & {*first[: len(first) - is_power_of_e]}  # ez may be e^z
        if others or has_constant or not self.scores & {*first}:
            options = " or ".join("*".join(reading) for reading in readings[:3])
            raise FormulaError(
                f"{name} looks like a product. Write {options}. {_if_one_symbol(name)}"
            )
        return first

    def _find_readings(self, name: str) -> list[tuple[str, ...]]:
        """Ways to split `name` wholly into known symbols, with a score or a label among them."""
        if name in self.whole or len(name) > sizes.MAX_NAME:
            return []
        # Where yz and yzz both occur, the first is no symbol from which to make the second.
        parts = [x for x in sorted(self.known) if x != name and x in name and not self._readings(x)]

        @functools.cache
        def splits(rest: str) -> list[tuple[str, ...]]:
            starts = (part for part in parts if rest.startswith(part))
            found = [(part, *more) for part in starts for more in splits(rest[len(part) :])]
            return found[:_MOST_READINGS] if rest else [()]

        return [found for found in splits(name) if (self.scores | self.labels) & {*found}]


def _if_one_symbol(name: str) -> str:
    return f"If it is one symbol, declare it, as with the assumption '{name} in (-inf, inf)'."
