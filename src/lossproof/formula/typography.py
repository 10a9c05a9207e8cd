"""What the look of a formula settles, whatever its names mean: scripts, bars, rows, a left side."""

import functools
import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from lossproof.errors import FormulaError
from lossproof.formula import sizes
from lossproof.formula.scanning import BRACES, CASES, Gap, Style, Token, is_latex, scan
from lossproof.formula.spelling import GREEK, RESERVED, pointing

Tokens = tuple[Token, ...]

_STARTS = {"NUMBER", "WORD", "GROUP", "FRACTION", "BINOMIAL", "ROOT", "ROOT_OF_DEGREE", "SURD"}
_ENDS = {"NUMBER", "WORD", "GROUP", "BANG", "POSITIVE"}
_MARKS = {"+": "plus", "-": "minus", "*": "star", "'": "prime"}
ROW_INDICES = ("i", "n")  # yᵢ and y⁽ⁱ⁾ are the y of one row
_KEYWORDS = {
    **dict.fromkeys(("if", "for", "when"), "IF"),
    **dict.fromkeys(("else", "otherwise", "elsewhere"), "ELSE"),
    **dict.fromkeys(("where", "with"), "ASIDE"),
    "in": "RELATION",
}
_SEPARATORS = {"IF", "ELSE", "ROW", "COLUMN", "COMMA", "STOP"}
# LaTeX takes one character, but nobody who types y_pred or w_10 means that.
_BARE_SUBSCRIPT = r"\d+|[A-Xa-x]{3,}$|."


class Typeset(NamedTuple):
    tokens: Tokens
    left: Tokens  # the left side of an equation, which only says what the rest is


@functools.lru_cache(maxsize=256)
def typeset(text: str, is_equation: bool = True) -> Typeset:
    if len(text) > sizes.MAX_LENGTH:
        raise FormulaError(f"The formula is longer than {sizes.MAX_LENGTH} characters.")
    with pointing(text):
        tokens = _unwrapped(_Scripts(scan(text), is_latex(text)).read())
        left = _left_side(tokens) if is_equation else ()
        right = _arranged(_unwrapped(tokens[len(left) + bool(left) :]), BRACES * is_equation)
        if len(left) == 1 and left[0].name in {word.name for word in words_in(right)}:
            left[0].fail(f"{left[0].name} is on both sides, so this defines nothing.")
    if not right:
        raise FormulaError("The formula is empty.")
    return Typeset(right, left)


def name_of(text: str) -> tuple[str, tuple[str, ...]]:
    r"""The one name that `text` spells, as `\hat{y}` does, and the x of an f(x)."""
    word, *rest = typeset(text, is_equation=False).tokens
    arguments = names_in(rest[0]) if len(rest) == 1 else ()
    if word.kind not in ("WORD", "AND", "OR") or (rest and not arguments):
        raise FormulaError(f"{text[:50]!r} cannot name a symbol.")
    return word.name, arguments


def names_in(bracket: Token) -> tuple[str, ...]:
    """The x and w of (x; w), or nothing if the bracket holds more than a list of names."""
    words, commas = bracket.inside[::2], bracket.inside[1::2]
    is_list = all(t.kind == "WORD" for t in words) and all(t.text in ",;" for t in commas)
    is_product = any(t.style is Style.TYPED and len(t.text) > 1 and t.text.isalpha() for t in words)
    return tuple(t.name for t in words) if is_list and not is_product else ()


def words_in(tokens: Tokens) -> Iterator[Token]:
    for token in tokens:
        yield from [token] if token.kind == "WORD" else words_in(token.inside)


def starts_operand(token: Token | None) -> bool:
    return token is not None and token.kind in _STARTS


def ends_operand(token: Token | None) -> bool:
    return token is not None and token.kind in _ENDS and not _is_function(token)


def _is_function(token: Token) -> bool:
    return token.kind == "WORD" and (token.style is Style.OPERATOR or token.name in RESERVED)


def _unwrapped(tokens: Tokens) -> Tokens:
    """Without a sentence's punctuation, or the braces that Wikipedia puts round everything."""
    while tokens and tokens[-1].kind in ("STOP", "COMMA", "ROW"):
        tokens = tokens[:-1]
    return _unwrapped(tokens[0].inside) if [t.text for t in tokens] == [BRACES] else tokens


def _left_side(tokens: Tokens) -> Tokens:
    for place, token in enumerate(tokens):
        if token.text == "=":
            return tokens[:place] if any(words_in(tokens[:place])) else ()
        is_sum = token.kind == "SIGN" and place > 0
        if is_sum or token.kind in ("RELATION", "COMMA") or token.text in _KEYWORDS:
            break
    return ()


class _Scripts:
    """Gives each command its arguments, and each name its accents and subscripts."""

    def __init__(self, tokens: Sequence[Token], latex: bool) -> None:
        self.rest, self.latex = deque(tokens), latex
        self.done: list[Token] = []

    def read(self) -> Tokens:
        while self.rest:
            self.add(self.rest.popleft())
        return (*self.done,)

    def add(self, token: Token) -> None:
        last = self.done[-1] if self.done else None
        match token.kind:
            case "FONT":
                if self.rest and self.rest[0].text == BRACES:
                    self.rest.extendleft(reversed(self.rest.popleft().inside))
                if self.rest:
                    self.rest[0] = replace(self.rest[0], gap=token.gap)
            case "GROUP":
                self.done.append(self.group(token, is_exponent=bool(last and last.text == "^")))
            case "FRACTION" | "BINOMIAL":
                self.done += [token, self.argument(token), self.argument(token)]
            case "ROOT":
                degree = [self.argument(token)] if self.rest and self.rest[0].text == "[]" else []
                self.done += [replace(token, kind="ROOT_OF_DEGREE") if degree else token, *degree]
                self.done.append(self.argument(token))
            case "ACCENT":
                word, *others = self.argument(token).inside or [token]
                if others or word.kind != "WORD":
                    token.fail("An accent belongs on one name.")
                marked = replace(word, marks=f"{word.marks}_{token.text}", style=Style.SYMBOL)
                self.done.append(replace(marked, column=token.column, gap=token.gap))
            case "PRIME" if last and last.kind == "WORD":
                self.done[-1] = replace(last, marks=f"{last.marks}_prime")
            case "POWER" if last and self.rest:
                self.superscript(last, token)
            case "SUB" if last and self.rest:
                self.subscript(last, token)
            case _:
                self.done.append(token)

    def group(self, token: Token, is_exponent: bool = False) -> Token:
        inside = _Scripts(token.inside, self.latex).read()
        if token.text == BRACES and len(inside) == 1 and not is_exponent:
            (only,) = inside
            if only.kind != "WORD" or only.style is not Style.TYPED or len(only.text) == 1:
                return replace(only, gap=token.gap)
        return replace(token, inside=inside)

    def peel(self, pattern: str) -> Token:
        """The next token, or the start of it: in \\frac12 the 12 is two arguments."""
        token = self.rest.popleft()
        is_whole = token.style is not Style.TYPED or token.text in (*GREEK, *RESERVED)
        if token.kind not in ("WORD", "NUMBER") or is_whole:
            return token
        end = len(re.findall(pattern, token.text)[0])
        for part in reversed(scan(token.text[end:])):
            self.rest.appendleft(replace(part, column=token.column + end))
        return replace(token, text=token.text[:end])

    def argument(self, command: Token) -> Token:
        while self.rest and self.rest[0].kind == "FONT":
            self.rest.popleft()
        if not self.rest or not starts_operand(self.rest[0]):
            command.fail("An argument is missing after this command.")
        token = self.peel(".")
        if token.kind != "GROUP":
            return Token("GROUP", BRACES, token.column, inside=(token,))
        return self.group(token, is_exponent=True)

    def superscript(self, base: Token, caret: Token) -> None:
        first, after = self.rest[0], self.rest[1] if len(self.rest) > 1 else None
        text = text_of(first.inside if first.text == BRACES else (first,))
        stands_alone = first.text == BRACES or not starts_operand(after) or (after and after.gap)
        is_name = base.kind == "WORD" and base.name != "e" and not _is_function(base)
        if text == "+" and stands_alone and base.kind == "GROUP":
            self.done.append(replace(self.rest.popleft(), kind="POSITIVE"))
        elif is_name and (text in ("*", "'") or (text in _MARKS and stands_alone and self.latex)):
            self.rest.popleft()
            self.done[-1] = replace(base, marks=f"{base.marks}_{_MARKS[text]}")
        elif is_name and first.text == BRACES and text in (f"(){i}" for i in ROW_INDICES):
            self.rest.popleft()
            self.done[-1] = replace(base, index=f"{base.index}_{text[-1]}")
        elif is_name and first.text == BRACES and re.fullmatch(r"\(\)[A-Za-z]", text):
            first.fail("This may be an index or a power. Write a subscript, or drop the brackets.")
        elif after and after.kind == "SUB" and (first.kind == "NUMBER" or first.text == BRACES):
            exponent, sub = self.rest.popleft(), self.rest.popleft()  # x^2_i is x_i^2
            self.add(sub)
            self.done += [caret, self.group(exponent, True) if exponent.inside else exponent]
        elif after and after.kind == "SUB" and is_name and self.latex:
            after.fail("This subscript may be the base's or the exponent's. Use braces.")
        else:
            self.done.append(caret)

    def subscript(self, base: Token, sub: Token) -> None:
        while len(self.rest) > 1 and self.rest[0].kind == "FONT":
            self.rest.popleft()
        token = self.peel(_BARE_SUBSCRIPT)
        parts = self.group(token, True).inside if token.text == BRACES else (token,)
        words = [_MARKS.get(part.text, part.name) for part in parts if part.kind != "COMMA"]
        is_index = bool(re.fullmatch(r"\w+", "".join(words))) and all(
            part.kind != "RELATION" for part in parts
        )
        is_kronecker = base.name == "delta" and len(words) < len(parts)
        if base.kind == "WORD" and is_index and not is_kronecker:
            self.done[-1] = replace(base, index=f"{base.index}_{''.join(words)}")
        elif base.kind in ("GROUP", "BAR") and words == ["plus"]:
            self.done.append(replace(sub, kind="POSITIVE"))
        elif not (base.text in ("|", "||") and words in (["1"], ["2"])):  # a number's norm
            self.done += [sub, self.group(token, True) if token.inside else token]


def text_of(tokens: Tokens) -> str:
    return "".join(token.name + text_of(token.inside) for token in tokens)


def _arranged(tokens: Tokens, brackets: str, in_condition: bool = False) -> Tokens:
    """With keywords told from names, bars paired, and the rows of cases set apart."""
    done: list[Token] = []
    for token, after in itertools.zip_longest(tokens, tokens[1:]):
        last = done[-1] if done else None
        if token.kind == "GROUP":
            is_test = in_condition or bool(last and last.text in ("where", "Piecewise"))
            token = replace(token, inside=_arranged(token.inside, token.text, is_test))
        elif token.kind == "WORD":
            token = replace(token, kind=_keyword(token, last, after, brackets))
        elif token.kind == "BAR" and in_condition and _is_or(done):
            token = replace(token, kind="OR", text="or")
        done.append(token)
    paired = _paired(done)
    if brackets == CASES or any(token.kind == "IF" for token in paired):
        return (*_rows(paired, brackets),)
    return paired


def _keyword(word: Token, last: Token | None, after: Token | None, brackets: str) -> str:
    """Where an operand is due, `if` and `in` are names like any other."""
    if word.name in ("and", "or"):
        return word.name.upper()
    if word.name not in _KEYWORDS or (word.name == "where" and after and after.text == "()"):
        return word.kind
    follows = last is not None and (ends_operand(last) or last.kind == "BAR")
    is_row = last is not None and last.kind in _SEPARATORS and brackets != "()"
    return _KEYWORDS[word.name] if follows or is_row or word.style is Style.SYMBOL else word.kind


def _is_or(before: list[Token]) -> bool:
    """Whether a bar after these is the one of (a < b) | (c < d), as SymPy and NumPy write it."""
    if not before or before[-1].text != "()":
        return False
    return is_condition(before[-1]) or text_of((*before[-2:-1],)) in ("Eq", "Ne")


def is_condition(group: Token) -> bool:
    kinds = {token.kind for token in group.inside}
    if kinds == {"GROUP"} and len(group.inside) == 1:
        return is_condition(group.inside[0])
    return bool(kinds & {"RELATION", "AND", "OR"}) and "IF" not in kinds


def _paired(tokens: list[Token]) -> Tokens:
    """A bar closes after an operand, unless it stands apart from it and touches the next one."""
    levels: list[list[Token]] = [[]]
    in_doubt = False  # whether a bar that closed could have opened
    for token, after in itertools.zip_longest(tokens, tokens[1:]):
        if token.kind != "BAR":
            levels[-1].append(token)
            continue
        can_close = bool(levels[-1]) and ends_operand(levels[-1][-1])
        leans_right = after is not None and token.gap > after.gap == Gap.NONE
        if len(levels) > 1 and can_close and not (leans_right and starts_operand(after)):
            opening, *inside = levels.pop()
            levels[-1].append(replace(opening, kind="GROUP", text="||", inside=(*inside,)))
            in_doubt |= starts_operand(after) and after.gap <= token.gap
            continue
        if in_doubt and can_close and not leans_right:
            token.fail("These bars pair up in two ways. Write abs(...), or \\left| and \\right|.")
        levels.append([token])
        if len(levels) > sizes.MAX_DEPTH:
            token.fail(sizes.TOO_DEEP)
    if len(levels) > 1:
        levels[-1][0].fail("This bar was never closed. Write a density out, with no | for 'given'.")
    return (*levels[0],)


def _rows(tokens: Tokens, brackets: str) -> Iterator[Token]:
    """Each run of punctuation and keywords as one IF or ROW: value IF test ROW value."""
    runs = [[*run] for _, run in itertools.groupby(tokens, lambda t: t.kind in _SEPARATORS)]
    in_test = False
    for run, after in itertools.zip_longest(runs, runs[1:]):
        kinds = [token.kind for token in run]
        if kinds[0] not in _SEPARATORS or (kinds == ["COMMA"] and brackets == "()"):
            yield from run
        elif after or "IF" in kinds:
            in_test = "ROW" not in kinds and ("IF" in kinds or not in_test)
            yield replace(run[0], kind="IF" if in_test else "ROW")
