"""Plain text, Unicode and LaTeX as one kind of tokens, each bracket holding what is inside it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, IntEnum
from typing import NoReturn

from lossproof.formula import sizes
from lossproof.formula.spelling import GREEK, Misplaced, in_latex, spelled


class Gap(IntEnum):
    NONE = 0
    SPACE = 1
    WIDE = 2  # a spacing command, which shows in print


class Style(Enum):
    TYPED = "bare letters, which may be several symbols"
    SYMBOL = r"one name, as \alpha and \mathrm{rate} are"
    OPERATOR = r"a function, as \log and \operatorname{erf} are"


@dataclass(frozen=True)
class Token:
    kind: str  # a terminal of the grammar, or what a later pass turns into some
    text: str
    column: int
    gap: Gap = Gap.NONE  # before it
    style: Style = Style.TYPED
    marks: str = ""  # of a WORD, as "_hat"
    index: str = ""  # of a WORD, as "_t"
    inside: tuple["Token", ...] = ()  # of a GROUP, whose text is its two brackets

    @property
    def name(self) -> str:
        return spelled(self.text + self.marks + self.index)

    def fail(self, message: str) -> NoReturn:
        raise Misplaced(message, self.column)


BRACES, CASES = "{}", "⎧⎫"  # braces that LaTeX does not print, and the cases environment

_SPELLINGS = {
    ("SIGN", "+"): "+",
    ("SIGN", "-"): "-",
    ("SIGN", "±"): r"± \pm",
    ("TIMES", "*"): r"* × · ⋅ ∗ ∙ \cdot \times \ast \star",
    ("TIMES", "/"): r"/ ÷ \div",
    ("POWER", "^"): "^ **",
    ("SUB", "_"): "_",
    ("BANG", "!"): "!",
    ("PRIME", "'"): r"' \prime",
    ("RELATION", "<"): r"< \lt",
    ("RELATION", ">"): r"> \gt",
    ("RELATION", "<="): r"<= ≤ ⩽ ≦ \le \leq \leqslant",
    ("RELATION", ">="): r">= ≥ ⩾ ≧ \ge \geq \geqslant",
    ("RELATION", "!="): r"!= ≠ \ne \neq \not=",
    ("RELATION", "=="): "==",
    ("RELATION", "="): r"= := ≔ ≜ ≡ \coloneqq \triangleq \equiv \doteq",
    ("RELATION", "in"): r"∈ \in",
    ("AND", "and"): r"∧ \land \wedge \& &&",
    ("OR", "or"): r"∨ \lor \vee",
    ("COMMA", ","): ",",
    ("ROW", ";"): r"; \cr",
    ("COLUMN", "&"): "&",
    ("STOP", "."): ".",
    ("DOTS", "..."): r"... \dots \ldots \cdots \dotsc",
    ("WORD", "inf"): r"∞ \infty",
    ("WORD", "Σ"): "∑",
    ("BAR", "|"): r"| ∣ ‖ ∥ \| \vert \Vert \mid",
    ("FRACTION", "/"): r"\frac \dfrac \tfrac \cfrac \nicefrac",
    ("OVER", "/"): r"\over",
    ("BINOMIAL", "binomial"): r"\binom \dbinom \tbinom",
    ("OVER", "binomial"): r"\choose",
    ("ROOT", "sqrt"): r"\sqrt",
    ("SURD", "√"): r"√ \surd",
    ("ACCENT", "hat"): r"\hat \widehat",
    ("ACCENT", "bar"): r"\bar \overline",
    ("ACCENT", "tilde"): r"\tilde \widetilde",
    ("ACCENT", "dot"): r"\dot",
    ("OPEN", "("): "(",
    ("OPEN", "["): r"[ \lbrack ⟦ \llbracket",
    ("OPEN", "{"): "{",
    ("OPEN", "⦃"): r"\{ \lbrace",
    ("OPEN", "|"): r"\lvert \lVert",
    ("CLOSE", ")"): ")",
    ("CLOSE", "]"): r"] \rbrack ⟧ \rrbracket",
    ("CLOSE", "}"): "}",
    ("CLOSE", "⦄"): r"\} \rbrace",
    ("CLOSE", "|"): r"\rvert \rVert",
}
_SIGNS = {sign: token for token, signs in _SPELLINGS.items() for sign in signs.split()}
_LETTERS = GREEK | {f"var{name}": GREEK[name] for name in GREEK} | {"ell": "ell"}
_PARTNERS = {"(": ")]", "[": "])", "{": "}", "⦃": "⦄", "|": "|", "⎧": "⎫"}  # [0, 1) is an interval

_UPRIGHT = r"operatorname\*?|text(?:rm|it|bf|sf|tt|normal)?|math(?:rm|it|sf|tt|op)|mbox"
_SIZE = r"\\(?:left|right|middle|[bB]igg?[lrm]?)(?![A-Za-z])"
_DELIMITER = r"[][()|/]|\\[{}|]|\\[lr]?(?:[vV]ert|brace|brack)(?![A-Za-z])"
_ROW = r"\\\\(?:\[[\d.]+\s*[a-z]{2}\])?"
_TABLE = r"\{(?:array|matrix|aligned)\}"
_LAYOUT = r"\\(?:begin|end)\s*\{(?:equation|align|aligned|gather|multline|split|displaymath)\*?\}"
_PATTERNS = {
    "opening": rf"\\begin\s*\{{d?cases\*?\}}|\\left\s*\\\{{\s*\\begin{_TABLE}(?:\{{[lcr ]+\}})?",
    "closing": rf"\\end\s*\{{d?cases\*?\}}|\\end{_TABLE}\s*\\right\s*\.",
    "continued": rf"&\s*{_ROW}\s*(?=[-+]|\\times)|{_ROW}\s*&\s*\\quad",  # a long row of cases
    "row": _ROW,
    "wide": r"~|\\[,;:> ]|\\(?:q?quad|enspace|thinspace)(?![A-Za-z])|\\hspace\{[^{}]*\}",
    "space": rf"\s+|\$|\\[][()]|{_LAYOUT}|\\(?:label|tag)\{{[^{{}}]*\}}"
    r"|\\(?:displaystyle|textstyle|nonumber|notag)(?![A-Za-z])|\\(?:left|right)\s*\.",
    "nothing": r"\\!|\{\}|\\(?:no)?limits(?![A-Za-z])",
    "sized": rf"\{{\s*\\[bB]igg?[lrm]?\s*(?:{_DELIMITER})\s*\}}|{_SIZE}\s*(?:{_DELIMITER})",
    "upright": rf"(?:\\(?:{_UPRIGHT})\s*\{{|\{{\\rm\s)\s*[A-Za-z](?:\w|\\_)*[\s.,:]*\}}",
    "font": rf"\\(?:{_UPRIGHT}|math(?:bf|bb|bbm|ds|cal|scr)|boldsymbol|vec|bm|rm|bf)(?![A-Za-z])",
    "number": r"(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    "sign": r"\*\*|[<>=:]=|!=|&&|\.\.\.|\\not=|\\[A-Za-z]+|\\.",
}
# A plain name may end in _, so lambda_+z is a sum. In γ_+ and I_{y<z} the _ starts a subscript.
_SUBSCRIPT = r"_[{\\(\[]|_[-+]\s*(?:$|[*/^·×),\]=<>≤≥∈]|in\b)|(?<![\x00-\x7f])_[-+][\s(]"
_WORDS = {True: r"[^\W\d_][^\W_]*", False: rf"[^\W\d_](?:(?!{_SUBSCRIPT})\w)*"}
_SCANNERS = {
    latex: re.compile(
        "|".join(f"(?P<{kind}>{p})" for kind, p in (_PATTERNS | {"word": word}).items()) + "|.",
        re.DOTALL,
    )
    for latex, word in _WORDS.items()
}


def is_latex(text: str) -> bool:
    """There, unlike in plain text, letters side by side are a product."""
    return bool(re.search(r"[\\$]|[_^]\s*\{", text))


def scan(text: str) -> tuple[Token, ...]:
    levels: list[list[Token]] = [[]]
    for token in _tokens(text):
        if token.kind == "OPEN":
            levels.append([token])
            if len(levels) > 2 * sizes.MAX_DEPTH:  # braces and spare brackets are no real levels
                token.fail(sizes.TOO_DEEP)
        elif token.kind == "CLOSE":
            if len(levels) == 1:
                token.fail("This bracket was never opened.")
            opening, *inside = levels.pop()
            if token.text not in _PARTNERS[opening.text]:
                token.fail("This bracket does not match the one that is open.")
            brackets = opening.text + token.text
            levels[-1].append(replace(opening, kind="GROUP", text=brackets, inside=(*inside,)))
        else:
            levels[-1].append(token)
    if len(levels) > 1:
        levels[-1][0].fail("This bracket was never closed.")
    return (*levels[0],)


def _tokens(text: str) -> Iterator[Token]:
    latex, (usual, columns) = is_latex(text), in_latex(text)
    for variant in re.finditer(r"\\var([a-z]+)", text):
        if re.search(rf"\\{variant[1]}(?![A-Za-z])", text):
            message = f"{variant[0]} and \\{variant[1]} are one symbol here. Rename one of them."
            raise Misplaced(message, variant.start())
    gap, tables = Gap.NONE, 0
    for found in _SCANNERS[latex].finditer(usual):
        pattern, word = found.lastgroup, found[0]
        tables += (pattern == "opening") - (pattern == "closing")
        is_alignment = latex and not tables and (pattern == "row" or word == "&")
        if pattern in ("space", "wide", "continued") or is_alignment:
            gap = max(gap, Gap.WIDE if pattern == "wide" else Gap.SPACE)
        elif pattern != "nothing":
            kind, word, style = _meaning(pattern, word if tables or word != "&" else "&&")
            yield Token(kind, word, columns[found.start()], gap, style)
            gap = Gap.NONE


def _meaning(pattern: str | None, text: str) -> tuple[str, str, Style]:
    match pattern:
        case "opening" | "closing":
            is_open = pattern == "opening"
            return ("OPEN", CASES[0], Style.TYPED) if is_open else ("CLOSE", CASES[1], Style.TYPED)
        case "row" | "font" | "number" | "word":
            return pattern.upper(), text, Style.TYPED
        case "upright":
            style = Style.OPERATOR if "operatorname" in text else Style.SYMBOL
            return "WORD", re.findall(r"\w+", text.replace("\\_", "_"))[-1], style
        case "sized":
            size, delimiter = re.findall(rf"({_SIZE})\s*({_DELIMITER})", text)[0]
            kind, sign = _SIGNS[delimiter]
            if kind == "BAR" and size.endswith(("left", "l", "right", "r")):
                kind = "OPEN" if size.endswith(("left", "l")) else "CLOSE"
            return kind, sign, Style.TYPED
    if text in _SIGNS:
        return *_SIGNS[text], Style.SYMBOL
    if text[1:] in _LETTERS:
        return "WORD", _LETTERS[text[1:]], Style.SYMBOL
    if text[1:].isalpha():
        return "WORD", text[1:], Style.OPERATOR
    return "UNKNOWN", text, Style.TYPED
