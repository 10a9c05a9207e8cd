"""What stands between a model formula's operators: a column, or a call such as `log(weight)`."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto

from lossproof.tables.table import TableError
from lossproof.tables.texts import listed, quoted

_NAME = r"`[^`]+`|(?<![\w.])(?!\.?\d)[\w.]+"  # R's names have dots
_TEXT = r""""[^"]*"|'[^']*'"""
# A function's name, a column's, or a column's with the category that it is compared with.
ATOM = re.compile(
    rf"(?P<name>{_NAME})(?:(?P<call>\s*\()|\s*(?P<test>[=!]=)\s*(?P<level>{_TEXT}|TRUE|FALSE))?"
)
NEGATED = re.compile(rf"!\s*({_NAME})(?=\s*(?:$|[),&|]))")  # not !x > 0, which R reads as !(x > 0)
KEYWORDS = ("and", "or", "pi", "np.pi")  # a column of such a name needs its backticks
CONTRASTS = ("treatment", "sum", "helmert", "poly", "diff", "sas")
MAX_ORTHOGONAL = 10  # the degree up to which sums of powers keep about ten digits
BACKTICKS = "Put a name that has spaces or signs in backticks, and the formula in single quotes."
_CATEGORICAL = ("C", "factor", "as.factor", "relevel", "ordered")
_BASELINES = ("base", "ref", "reference")


class Use(Enum):
    COLUMN = auto()  # as whatever it holds
    CATEGORY = auto()
    TRANSFORM = auto()
    OFFSET = auto()
    CENTER = auto()
    SCALE = auto()
    POLY = auto()


@dataclass(frozen=True)
class Variable:
    source: str  # a column's name, or arithmetic on columns
    use: Use = Use.COLUMN
    levels: tuple[str, ...] = ()  # the order of a category's, if it is given
    baseline: str | None = None
    contrasts: str = "treatment"
    degree: int = 1

    @property
    def is_column(self) -> bool:
        return self.use in (Use.COLUMN, Use.CATEGORY)

    @property
    def is_standardised(self) -> bool:
        """Whether its value in one row depends on all the others."""
        return self.use in (Use.CENTER, Use.SCALE, Use.POLY)

    @property
    def columns(self) -> dict[str, bool]:
        """Each that it reads, and whether it takes that for categories."""
        if self.is_column:
            return {self.source: self.use is Use.CATEGORY}
        atoms = (atom for atom in ATOM.finditer(self.source) if not atom["call"])
        return {unquoted(a["name"]): bool(a["test"]) for a in atoms if a["name"] not in KEYWORDS}


def variable(text: str) -> Variable:
    text = text.strip()
    if re.fullmatch(_NAME, text):
        return Variable(unquoted(text))
    if re.fullmatch(r"(\w+\()?[\w.]+( +[\w.]+)+\)?", text):
        raise TableError(BACKTICKS)
    match call(text):
        case head, [column, *options] if head in _CATEGORICAL:
            return _category(text, head, column, options)
        case "Q", [name]:
            return Variable(unquoted(name))
        case (("offset" | "center" | "scale") as head, [source]):
            found = Variable(source, Use[head.upper()])
        case "poly", [source, degree, *options]:
            found = _polynomial(source, keyword(degree)[1], options)
        case _:
            found = Variable(text, Use.TRANSFORM)
    if not found.columns:
        raise TableError(f"{quoted(text)} names no column.")
    return found


def call(text: str) -> tuple[str, list[str]]:
    """The head and the arguments, if all of `text` is one call. A list is a call of c."""
    found = re.fullmatch(r"([\w.]+)\s*\((.*)\)|\[(.*)\]", text.strip(), re.DOTALL)
    if not found:
        return "", []
    arguments, depth = [""], 0
    for piece in re.findall(rf"`[^`]*`|{_TEXT}|.", found[2] or found[3] or "", re.DOTALL):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if depth < 0:
            return "", []
        if piece == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += piece
    return found[1] or "c", [text.strip() for text in arguments if text.strip()]


def keyword(argument: str) -> tuple[str, str]:
    """Its name, which may be empty, and its value."""
    found = re.fullmatch(r"([\w.]+)\s*=(?!=)\s*(.*)", argument, re.DOTALL)
    return (found[1], found[2]) if found else ("", argument)


def unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(rf"`[^`]*`|{_TEXT}", text) else text


def _category(text: str, head: str, column: str, options: list[str]) -> Variable:
    inner, nested = call(column)
    is_nested = inner in _CATEGORICAL and len(nested) == 1  # as in relevel(factor(x), ...)
    name = nested[0] if is_nested else column
    if not re.fullmatch(_NAME, name):
        raise TableError(f"{head}(...) takes a column's name first, unlike {quoted(text)}.")
    contrasts = "poly" if head == "ordered" else "treatment"
    found = Variable(unquoted(name), Use.CATEGORY, contrasts=contrasts)
    for key, value in map(keyword, options):
        function, arguments = call(value)
        if key in _BASELINES or (head == "relevel" and not key):
            found = replace(found, baseline=unquoted(value))
        elif key in ("levels", "") and function == "c":
            found = replace(found, levels=tuple(map(unquoted, arguments)))
        elif key in ("contrasts", "contr", ""):
            found = _with_contrasts(found, function or value, arguments)
        else:
            raise TableError(f"In {quoted(text)}, give a baseline, contrasts or levels, not {key}.")
    return found


def _with_contrasts(category: Variable, name: str, arguments: list[str]) -> Variable:
    contrasts = name.lower().removeprefix("contr.")
    if contrasts not in CONTRASTS:
        raise TableError(
            f"{quoted(name)} is none of the contrasts {listed(CONTRASTS)}. For a baseline, write "
            f'C({category.source}, base="LEVEL").'
        )
    if not arguments:
        return replace(category, contrasts=contrasts)
    key, baseline = keyword(arguments[0])
    if contrasts != "treatment" or arguments[1:] or key not in ("", *_BASELINES):
        raise TableError('Contrasts take no argument but a baseline, as in Treatment("LEVEL").')
    return replace(category, contrasts=contrasts, baseline=unquoted(baseline))


def _polynomial(source: str, degree: str, options: list[str]) -> Variable:
    if options or degree not in map(str, range(1, MAX_ORTHOGONAL + 1)):
        raise TableError(
            f"Write poly(x, DEGREE), up to {MAX_ORTHOGONAL}, for orthogonal polynomials, or "
            "x + I(x^2) for plain powers."
        )
    return Variable(source, Use.POLY, degree=int(degree))
