"""Names in a formula's text. Nothing here imports SymPy."""

import re
import unicodedata

NAME = re.compile(r"(?<![\d.])[^\W\d²³][^\W²³]*")  # the e of 1e5 is none


def spelled(name: str) -> str:
    """With each Greek letter by its name."""
    return "".join(map(_spell, name))


def _spell(letter: str) -> str:
    found = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(letter, ""))
    if not found:
        return letter
    name = found[2].lower().replace("lamda", "lambda")
    return name if found[1] == "SMALL" else name.title()
