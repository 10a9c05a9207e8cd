"""Expressions and plain text in LaTeX."""

import itertools
import re
import unicodedata
from collections.abc import Callable

import sympy as sp
from sympy.printing.latex import LatexPrinter

from lossproof.calculus.lettering import ACCENTS, GREEK, LETTERS, SUBSCRIPTS, lettering
from lossproof.render.latex_lines import break_lines, width
from lossproof.render.ordering import cases
from lossproof.render.textbook import Textbook, looks_like_a_call
from lossproof.render.unicode_math import SUPERSCRIPTS

RELATIONS = {"<=": r"\le", ">=": r"\ge", "!=": r"\ne", "->": r"\to", "<=>": r"\iff", "==": "="}

_LIKE_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
_COMMANDS = (
    "le ge ne approx equiv to mapsto Rightarrow Leftrightarrow infty in notin partial nabla pm "
    "times cdot cup surd ldots succeq succ Sigma odot"
)
_SIGNS = (
    {letter: "\\" + name for name, letter in GREEK.items()}
    | {"ℓ": r"\ell", "ŷ": r"\hat{y}"}
    | _LIKE_LATIN
    | {small: f"{{}}^{{{plain}}}".replace("−", "-") for plain, small in SUPERSCRIPTS.items()}
    | {small: f"{{}}_{{{plain}}}".replace("−", "-") for plain, small in SUBSCRIPTS.items()}
    | {"−": "-", "′": "{}'", "″": "{}''", "ℝ": r"\mathbb{R}", "ᵀ": r"{}^{\top}", "‖": r"\|"}
    | {"ε": r"\varepsilon", "φ": r"\varphi", "½": r"\tfrac12", "|": "|"}
    | {
        sign: "\\" + name
        for sign, name in zip("≤≥≠≈≡→↦⇒⇔∞∈∉∂∇±×·∪√…⪰≻∑⊙", _COMMANDS.split(), strict=True)
    }
)
_TEXT = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "–": "--",
    "—": "---",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
}
_MARKED = {mark: rf"\{mark}{{{{{{}}}}}}" for mark in ACCENTS} | {
    "prime": "{{{}'}}",
    "star": "{{{}^{{*}}}}",
}
_NOT_IN_THE_FONT = "ĦħĸĿŀŉŦŧ"  # of the Latin letters up to ž
_OPERATOR_NAMES = re.compile("log|exp|max|min|cot|(arc)?(sin|cos|tan)|(sin|cos|tan)h")


def escape(text: str) -> str:
    """`text` for a LaTeX document, where it stays text."""

    def spell(letter: str) -> str:
        is_latin = "À" <= letter <= "ž" and letter not in _NOT_IN_THE_FONT
        if letter in _SIGNS:
            return f"${_SIGNS[letter]}$"
        if letter in _TEXT or " " <= letter <= "~" or is_latin:
            return _TEXT.get(letter, letter)
        return " " if letter.isspace() else f"[{unicodedata.name(letter, '?').lower()}]"

    joined = re.sub(r"(?<!\\)\$\$", " ", "".join(map(spell, text)))
    return re.sub(r"\} \{\}[_^]\{(?=[\d+-])", "", joined)  # a run of small digits is one script


def with_names(rule: str, plain: Callable[[str], str]) -> str:
    """A rule in which names such as ŷ and dp_t/dz are maths. `plain` sets the rest."""
    marks = {accent: mark for mark, accent in ACCENTS.items()} | {"′": "prime", "^*": "star"}
    accent, letter = "|".join(map(re.escape, marks)), "[A-Za-zΑ-ωℓ]"
    name = rf"({letter})({accent})?(?:_([^\W_]+)|([{''.join(SUBSCRIPTS.values())}]+))?"
    normal = str.maketrans({small: sign for sign, small in SUBSCRIPTS.items()})

    def maths(found: re.Match[str]) -> str:
        below = found[3] or (found[4] or "").translate(normal)
        below = rf"\mathrm{{{below}}}" if len(below) > 2 and below.isascii() else _signs(below)
        head = _MARKED.get(marks.get(found[2], ""), "{}").format(_signs(found[1]))
        return head + f"_{{{below}}}" * bool(below) + " "

    def word(text: str) -> str | None:
        apart = unicodedata.normalize("NFD", text)
        is_name = re.fullmatch(f"{name}|[d∂]{name}/[d∂]{name}", apart) and len(apart) > 1
        written = re.sub(name, maths, apart).replace("∂", r"\partial ")
        return f"${written.strip()}$" if is_name else None

    runs = itertools.groupby(re.split("([ ,]+)", rule), word)
    return "".join(name or plain("".join(words)) for name, words in runs)


def latex_math(expr: sp.Basic, room: float = float("inf")) -> str:
    """`expr` in maths mode. Parts that cannot be broken are kept within `room` ems if possible."""
    printer = _LatexPrinter()
    printer.room = room
    return str(printer.doprint(expr))


def _signs(name: str) -> str:
    return "".join(f"{_SIGNS[c]} " if c in _SIGNS else c for c in name).strip()


class _LatexPrinter(Textbook, LatexPrinter):
    MINUS, PRIME, PARTIAL, RELATIONS = "-", "'", r"\partial", RELATIONS
    TRANSPOSED, BESIDE, CONNECTIVE = r"^{\top}", " ", r" \text{{ {} }} "
    room: float

    def _brackets(self, text: str) -> str:
        if re.search(r"\\frac|\\sum|\\begin|\\sqrt", re.sub(r"\^\{[^{}]*\}", "", text)):
            return rf"\left({text}\right)"
        return rf"\bigl({text}\bigr)" if "(" in text else f"({text})"

    def _product(self, factors: list[str]) -> str:
        text = factors[0]
        for before, factor in itertools.pairwise(factors):
            is_bare_log = re.match(r"\\log (?!\\Gamma)", before) is not None
            runs_on = is_bare_log and not factor.startswith(r"\log")
            runs_on |= looks_like_a_call(before, factor)
            digits = re.match(r"\d", factor) or (text[-1].isdigit() and factor.startswith(r"\frac"))
            text += (r" \cdot " if digits or runs_on else r" \, ") + factor
        return text

    def _fraction(self, above: list[sp.Expr], below: list[sp.Expr]) -> str:
        top, bottom = self._side(above), self._side(below)
        if width(bottom) > self.room:
            inverses = [self._raised(self._brackets(self._print(f)), sp.S(-1)) for f in below]
            return self._product([*map(self._factor, above), *inverses])
        if width(top) > self.room:
            return self._product([rf"\frac{{1}}{{{bottom}}}", *map(self._factor, above)])
        return rf"\frac{{{top}}}{{{bottom}}}"

    def _raised(self, base: str, exponent: sp.Expr) -> str:
        above, below = sp.fraction(exponent, exact=True)
        if below != 1 and not exponent.is_Add and not below.is_Mul:
            top = self._factor(above) if above.is_Add else self._print(above)
            return f"{base}^{{{top}/{self._factor(below)}}}"
        return f"{base}^{{{self._print(exponent)}}}"

    def _root(self, radicand: sp.Expr) -> str:
        text = self._print(radicand)
        return rf"\sqrt{{{text}}}" if width(text) < self.room else self._brackets(text) + "^{1/2}"

    def _name(self, name: str, indices: str = "", upright: bool = False) -> str:
        def word(text: str, font: str) -> str:
            if text in LETTERS:
                return _SIGNS[LETTERS[text]]
            if len(text) == 1 or text.isdigit() or not re.fullmatch(r"\w+", text, re.ASCII):
                return _signs(text)
            return rf"\{font}{{{escape(text)}}}"

        if upright and _OPERATOR_NAMES.fullmatch(name):
            return "\\" + name
        stem, mark, subscript = lettering(name)
        words = list(subscript) if re.fullmatch("[ijkl]{0,2}", subscript) else [subscript]
        small = ", ".join(filter(None, (" ".join(word(text, "mathrm") for text in words), indices)))
        head = _MARKED.get(mark, "{}").format(word(stem, "mathrm" if upright else "mathit"))
        return head + (f"_{{{small}}}" if small else "")

    def _slope(self, top: str, variables: list[tuple[sp.Expr, sp.Expr]], d: str) -> str:
        below = r" \, ".join(self._repeated(f"{d} {self._print(x)}", n) for x, n in variables)
        return rf"\frac{{{self._repeated(d, sum(n for _, n in variables))} {top}}}{{{below}}}"

    def _print_log(self, expr: sp.log, primes: int = 0) -> str:
        (x,) = expr.args
        bare = x.is_Symbol or x.is_Integer or isinstance(x, sp.Indexed)
        return rf"\log {self._print(x)}" if bare else self._print_Function(expr)

    def _print_Identity(self, expr: sp.Identity) -> str:
        return "I"

    def _print_Abs(self, expr: sp.Abs) -> str:
        return rf"\left\lvert {self._print(expr.args[0])}\right\rvert "

    def _print_Sum(self, expr: sp.Sum) -> str:
        signs = (r"\sum_{{{}={}}}^{{{}}}".format(*map(self._print, span)) for span in expr.limits)
        return f"{' '.join(signs)} {self._factor(expr.function)}"

    def _print_Limit(self, expr: sp.Limit) -> str:
        inner, x, target, side = expr.args
        mark = "" if target.is_infinite or len(str(side)) > 1 else f"^{side}"
        return rf"\lim_{{{self._print(x)} \to {self._print(target)}{mark}}} {self._factor(inner)}"

    def _print_Piecewise(self, expr: sp.Piecewise) -> str:
        rows = []
        for value, test in cases(expr):
            when = r"\text{otherwise}" if test == sp.true else rf"\text{{if }} {self._print(test)}"
            conditions = break_lines(when, self.room / 2)
            room = self.room - max(map(width, conditions)) - 3
            values = break_lines(latex_math(value, room), room)
            cells = [f"{line} &" for line in values[:-1]] + [f"{values[-1]} & {conditions[0]}"]
            cells += [rf"& \quad {line}" for line in conditions[1:]]
            rows += cells
        return _rows("cases", rows, "1.5ex")

    def _print_MatrixBase(self, expr: sp.Matrix) -> str:
        rows = [" & ".join(map(self._print, row)) for row in expr.tolist()]
        return _rows("pmatrix", rows, "2.5ex")


def _rows(environment: str, rows: list[str], space: str) -> str:
    """With fractions at their full size, and then with `space` between the rows."""
    rows = [row.replace(r"\frac", r"\dfrac") for row in rows]
    gap = rf" \\[{space}] " if any(r"\dfrac" in row for row in rows) else r" \\ "
    return rf"\begin{{{environment}}} {gap.join(rows)} \end{{{environment}}}"
