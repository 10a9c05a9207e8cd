"""When two spellings name the same column or category."""

import difflib
import math
import re
import unicodedata
from collections.abc import Callable, Iterable

SHOWN = 12  # names in a message, which is about a line of them
_LONGEST_QUOTE = 60  # characters, so that a cell of prose does not bury the message
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff]")
_WHOLE = re.compile(r"([-+]?\d+)[.,]0{1,2}")  # not 1,000
_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d*|,\d{1,2})?([eE][-+]\d\d?)?")
_ANSWERS = {"y": "yes", "yes": "yes", "true": "yes", "n": "no", "no": "no", "false": "no"}


def tidy(text: str) -> str:
    """`text` on one line, without outer spaces or invisible characters."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def tidy_label(text: str) -> str:
    """As `tidy`, and 1.0 is 1."""
    text = tidy(text)
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def label_key(text: str, match_case: bool = False) -> str:
    """What "Yes", "yes " and "YES." have in common."""
    text = tidy_label(unicodedata.normalize("NFKC", text)).removesuffix(".")
    if _NUMBER.fullmatch(text):
        return repr(float(text.replace(",", ".")) + 0.0)
    return text if match_case else text.casefold()


def label_reader(labels: Iterable[str], match_case: bool) -> Callable[[str], str]:
    """The key for a column with these `labels`. Only where it has a yes and a no is Y yes."""
    answers = {_ANSWERS.get(label_key(label)) for label in labels}
    synonyms = _ANSWERS if answers >= {"yes", "no"} and not match_case else {}
    return lambda text: synonyms.get(key := label_key(text, match_case), key)


def is_number(label: str) -> bool:
    return bool(_NUMBER.fullmatch(label_key(label)))


def label_order(text: str) -> tuple[float, str]:
    """Numbers by size, then words by the alphabet."""
    key = label_key(text)
    return float(key) if is_number(text) else math.inf, key


def name_key(text: str) -> str:
    """What "Tumour size" and "tumour_size" have in common."""
    return tidy(unicodedata.normalize("NFKC", text).replace("_", " ")).casefold()


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def listed(names: Iterable[str], most: int = SHOWN) -> str:
    names = list(names)
    return joined(map(quoted, names[:most]), len(names) - most)


def joined(shown: Iterable[str], left_out: int) -> str:
    return ", ".join(shown) + (f" and {left_out:,} more" if left_out > 0 else "")


def first_line(error: BaseException) -> str:
    """Of a library's error, whose other lines are advice for programmers."""
    return str(error).partition("\n")[0]


def suggestion(text: str, choices: Iterable[str]) -> str:
    by_key = {name_key(choice): choice for choice in choices}
    close = difflib.get_close_matches(name_key(text), by_key, n=1)
    return f" Did you mean {quoted(by_key[close[0]])}?" if close else ""
