"""A formula in any notation, spelled plainly: every sign and bracket written, every name whole.

Where two readings are common, both are shown and neither is taken.
"""

import functools
import re
from enum import IntEnum
from typing import NamedTuple, NoReturn

from lossproof.formula import sizes
from lossproof.formula.grammar import (
    TESTS,
    Part,
    Phrase,
    first,
    innermost,
    items_in,
    parts,
    unsigned,
)
from lossproof.formula.lexicon import INVERSES, ORDERS, SHORTHANDS, ends_argument, is_logarithm
from lossproof.formula.scanning import BRACES, CASES, Gap, Style, Token


class Precedence(IntEnum):
    SUM = 0
    PRODUCT = 1
    SIGNED = 2
    POWER = 3
    ATOM = 4


class Plain(NamedTuple):
    text: str
    precedence: Precedence = Precedence.ATOM

    def at(self, precedence: Precedence) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


_CALLS = ("FUNCTION", "OPERATOR")
_EQUALITIES = {"Eq": "==", "Ne": "!="}
SETS = (BRACES, "⦃⦄")


class Speller:
    def __init__(self, text: str, latex: bool) -> None:
        self.text, self.latex = text, latex
        self.value = functools.cache(self._value)  # a part is spelled again to weigh a reading
        self.unfinished: list[tuple[Part, str]] = []  # cases with no "otherwise", and their tests

    def _value(self, part: Part) -> Plain:
        if isinstance(part, Token):
            if part.kind == "DOTS":
                part.fail("Dots belong in a set of whole numbers.")
            return Plain(part.text)
        if part.kind in TESTS:
            part.fail(
                "A comparison belongs in where(condition, a, b), or in brackets, where it is 1 "
                "if it holds and 0 if not."
            )
        found: Plain = getattr(self, f"_{part.kind}")(*part.children)
        if len(found.text) > sizes.MAX_LENGTH + len(self.text):
            part.fail(f"Written out, the formula is longer than {sizes.MAX_LENGTH} characters.")
        return found

    def test(self, part: Part) -> str:
        head, *rest = part.children if isinstance(part, Phrase) else [part]
        if part.kind == "group" and len(rest) == 1:
            return f"({self.test(rest[0])})"
        if part.kind in ("both", "either"):
            return f" {rest[0].text} ".join(map(self.test, (head, *rest[1::2])))
        if part.kind == "call" and head.text in _EQUALITIES:
            sides = (self.value(side).text for side in items_in(rest[-1], 2))
            return f" {_EQUALITIES[head.text]} ".join(sides)
        if part.kind != "comparison":
            part.fail("Expected a comparison, such as z < 0.")
        if rest[0].text == "in" and len(rest) == 2:
            return self._membership(self.value(head).text, rest[1])
        words = [self.value(head).text]
        for sign, side in zip(rest[::2], rest[1::2], strict=True):
            words += ["==" if sign.text == "=" else sign.text, self.value(side).text]
        return " ".join(words)

    def _membership(self, member: str, collection: Part) -> str:
        items = [self.value(item).text for item in items_in(collection)]
        if collection.text in SETS:
            return "(" + " or ".join(f"{member} == {item}" for item in items) + ")"
        if collection.kind != "group" or len(items) != 2:
            collection.fail("Expected a set or an interval, such as [0, 1].")
        signs = ("<=" if bracket in "[]" else "<" for bracket in collection.text)
        ends = [f"{items[0]} {next(signs)}", member, f"{next(signs)} {items[1]}"]
        return " ".join(ends[items[0] == "-inf" : 3 - (items[1] in ("inf", "+inf"))])

    def _choice(self, *row: Part) -> Plain:
        rows = [row[:2]]
        while len(row) == 3:
            row = (*parts(row[2], "choice"),)
            rows.append(row[:2])
        return self._cases(rows)

    def _cases(self, rows: list[tuple[Part, ...]]) -> Plain:
        """Each row is a value and its test. The last one needs no test."""
        tests = [self.test(row[1]) for row in rows if row[1:] and row[1].text != "True"]
        if len(tests) == len(rows):
            self.unfinished.append((rows[-1][1], " or ".join(tests)))
        elif len(tests) < len(rows) - 1:
            rows[0][0].fail("Only the last case may go without a condition.")
        *values, last = (self.value(row[0]).text for row in rows)
        opened = (f"where({test}, {value}, " for value, test in zip(values, tests, strict=False))
        return Plain("".join(opened) + (last + ")" * len(values) if values else f"({last})"))

    def _sum(self, head: Part, *rest: Part) -> Plain:
        text = self.value(head).text
        for sign, term in zip(rest[::2], rest[1::2], strict=True):
            if re.search(r"\d[eE]$", self.text[: first(sign).column]):  # as in 1e-z
                sign.fail("This may be a power of e or of 10. Write e^(...) or 10^(...).")
            text += f" {_sign(sign)} {self.value(term).at(Precedence.PRODUCT)}"
        return Plain(text, Precedence.SUM)

    def _signed(self, sign: Token, operand: Part) -> Plain:
        inner = self.value(operand)
        precedence = (
            Precedence.PRODUCT if inner.precedence == Precedence.PRODUCT else Precedence.SIGNED
        )
        return Plain(_sign(sign) + inner.at(Precedence.PRODUCT), precedence)

    def _term(self, head: Part, *rest: Part) -> Plain:
        text = self.value(head).at(Precedence.PRODUCT)
        for last, sign, factor in zip((head, *rest[1::2]), rest[::2], rest[1::2], strict=False):
            if sign.text == "*":
                text += f"*{self.value(factor).at(Precedence.PRODUCT)}"
                continue
            above = parts(unsigned(last), "run")
            if (start := next((i for i, x in enumerate(above) if x.kind == "operator"), -1)) >= 0:
                inner = self._run(*above[start + 1 :]).text
                below = self.value(factor).at(Precedence.SIGNED)
                name = above[start].text
                _doubt(sign, f"{name}({inner})/{below}", f"{name}({inner}/{below})")
            text += "/" + self._divisor(text, first(sign), factor)
        return Plain(text, Precedence.PRODUCT)

    def _divisor(self, above: str, slash: Token, part: Part) -> str:
        """In a/b (c + d) the spaces say what is divided. In a/bc nothing does."""
        run = parts(unsigned(part), "run")
        if len(run) == 1 or len(factors := self._factors(run)) == 1:
            return self.value(part).at(Precedence.SIGNED)
        whole, after = self.value(part).text, first(run[1])
        is_tight = not (slash.gap or first(part).gap) and run[0].kind != "operator"
        is_apart = after.gap >= (Gap.WIDE if self.latex else Gap.SPACE)
        is_new_factor = after.kind == "OPEN" or (after.kind in _CALLS and run[0].kind != "NAME")
        if is_tight and is_apart and is_new_factor and factors[0].precedence >= Precedence.POWER:
            return whole
        below = "-" * (part.kind == "signed") + factors[0].at(Precedence.POWER)
        _doubt(after, f"{above}/({whole})", f"({above}/{below})*{_product(factors[1:]).text}")

    def _run(self, *run: Part) -> Plain:
        return _product(self._factors([*run]))

    def _factors(self, run: list[Part]) -> list[Plain]:
        if sum(part.kind == "operator" for part in run) > sizes.MAX_DEPTH:
            run[0].fail(sizes.TOO_DEEP)
        factors = []
        while run:
            if run[0].kind == "operator":
                factor, run = self._applied(run)
            else:
                if run[1:]:
                    self._require_apart(run[0], run[1])
                factor, run = self.value(run[0]), run[1:]
            factors.append(factor)
        return factors

    def _require_apart(self, left: Part, right: Part) -> None:
        """Refuses neighbours that may be something other than a product."""
        after = first(right)
        if right.kind == "NUMBER" or (left.kind == "NUMBER" and after.kind == "NUMBER"):
            right.fail("An operator is missing before this number. Write * or ^.")
        if left.kind == "NUMBER" and after.kind == "FRACTION":
            if re.fullmatch(r"\d+/\d+", fraction := self.value(right).text):
                _doubt(right, f"{left.text}*{fraction}", f"{left.text} + {fraction}")
        elif left.kind == "command" and left.text == "√" and after.kind == "NAME" and not after.gap:
            if (radicand := parts(left, "command")[1]).kind != "group":
                inner, factor = self.value(radicand).text, self.value(right).text
                _doubt(right, f"sqrt({inner})*{factor}", f"sqrt({inner}*{factor})")
        elif left.kind == "power":
            base, exponent = parts(left, "power")
            if self.value(exponent).text == "T" and base.kind == "NAME" and base.text != "e":
                exponent.fail(
                    "Write the loss in the score z, in place of a product of vectors. If T is a "
                    "power, write * after it."
                )
            if self._may_run_on(base, exponent, after):
                under, factor = self.value(base).at(Precedence.ATOM), self.value(right).text
                over = self.value(exponent).text
                _doubt(right, f"{under}^({over}*{factor})", f"{under}^({over})*{factor}")

    def _may_run_on(self, base: Part, exponent: Part, after: Token) -> bool:
        """Whether an exponent with no brackets may be meant to hold the next factor too."""
        if unsigned(exponent).kind not in ("NAME", "NUMBER", "power"):
            return False
        if exponent.kind == "signed":
            return True
        is_e = base.kind == "NAME" and base.text == "e"
        kinds = ("NAME",) * (is_e or not self.latex) + ("OPEN",) * (is_e and not self.latex)
        return not after.gap and after.kind in kinds

    def _applied(self, run: list[Part]) -> tuple[Plain, list[Part]]:
        """A function without brackets, and the factors that are left after its argument."""
        head, *power = parts(run[0], "operator")
        if run[1].kind == "operator":
            argument, rest = self._applied(run[1:])
        else:
            end, widest = 2, first(run[1]).gap if self.latex else Gap.NONE
            while run[1].kind == "NUMBER" and run[end:] and _is_close(run[end], widest):  # log 2π
                end += 1
            argument, rest = self._run(*run[1:end]), run[end:]
        found = self._function(first(head), power, [argument.text])
        if rest and not (first(rest[0]).kind in _CALLS and ends_argument(head.text, rest[0].text)):
            others = self._run(*rest).text
            together = f"{argument.at(Precedence.PRODUCT)}*{others}"
            wide = self._function(first(head), power, [together])
            _doubt(rest[0], f"{found.text}*{others}", wide.text)
        return found, rest

    def _power(self, base: Part, exponent: Part) -> Plain:
        is_braced = exponent.kind == "group"
        power = self.value(exponent).at(Precedence.POWER if is_braced else Precedence.SIGNED)
        self._require_outside(base, f"^{power}")
        return Plain(f"{self.value(base).at(Precedence.ATOM)}^{power}", Precedence.POWER)

    def _postfix(self, operand: Part, mark: Token) -> Plain:
        text = self._bare(operand)
        if mark.kind == "BANG":
            if operand.kind == "postfix":
                mark.fail("A double factorial is not supported.")
            self._require_outside(operand, "!")
            return Plain(f"factorial({text})")
        if operand.text == "||":  # |x|_+ is another way to write [x]_+
            text = self.value(items_in(operand)[0]).text
        return Plain(f"max({text}, 0)")

    def _require_outside(self, base: Part, mark: str) -> None:
        """A program's log(x)^2 squares the logarithm. A book's may square the x."""
        is_log = base.kind == "call" and is_logarithm(base.text)
        is_surd = base.kind == "command" and base.text == "√"
        if is_surd or (is_log and (first(base).style is Style.OPERATOR or mark == "!")):
            inner, name = self._bare(parts(base, base.kind)[-1]), "sqrt" if is_surd else base.text
            _doubt(base, f"({name}({inner})){mark}", f"{name}(({inner}){mark})")

    def _bare(self, part: Part) -> str:
        """Without the brackets that a function's own make needless."""
        items = items_in(part)
        is_plain = len(items) == 1 and part.text != "||" and items[0].kind not in TESTS
        return self.value(items[0] if is_plain else part).text

    def _group(self, bracket: Token, *items: Part) -> Plain:
        if len(items) == 3 and items[1].kind == "OVER":
            kind = "FRACTION" if items[1].text == "/" else "BINOMIAL"
            return self._command(Token(kind, items[1].text, bracket.column), *items[::2])
        if len(items) > 1:
            items[1].fail("Only a function takes several arguments.")
        if bracket.text in ("(]", "[)"):
            bracket.fail("This bracket is closed by one of another kind.")
        if innermost(items[0]).kind in TESTS:
            return Plain(f"where({self.test(innermost(items[0]))}, 1, 0)")
        inner = self.value(items[0])
        if bracket.text in (BRACES, CASES):
            return inner
        return Plain(f"abs({inner.text})" if bracket.text == "||" else f"({inner.text})")

    def _command(self, command: Token, *arguments: Part) -> Plain:
        if command.kind == "FRACTION":
            above, below = map(self.value, arguments)
            return Plain(
                f"{above.at(Precedence.PRODUCT)}/{below.at(Precedence.POWER)}", Precedence.PRODUCT
            )
        if command.kind == "ROOT_OF_DEGREE":
            degree, radicand = self.value(items_in(arguments[0], 1)[0]), self.value(arguments[1])
            power = f"{radicand.at(Precedence.ATOM)}^(1/{degree.at(Precedence.POWER)})"
            return Plain(power, Precedence.POWER)
        name = "binomial" if command.kind == "BINOMIAL" else "sqrt"
        return Plain(f"{name}({', '.join(map(self._bare, arguments))})")

    def _call(self, head: Token, *rest: Part) -> Plain:
        *power, bracket = rest
        items = items_in(bracket)
        if head.text == "Piecewise":
            return self._cases([(*items_in(item, 2),) for item in items])
        if head.text in _EQUALITIES:
            head.fail("A comparison belongs in where(condition, a, b).")
        if bracket.text in ("(]", "[)"):
            bracket.fail("This bracket is closed by one of another kind.")
        if head.text == "where":
            if len(items) != 3:
                head.fail("where takes three arguments: where(condition, a, b).")
            arguments = [self.test(items[0]), *(self.value(item).text for item in items[1:])]
        elif any(item.kind == "OVER" for item in items):
            arguments = [self.value(bracket).text]
        else:
            arguments = [self.value(item).text for item in items]
        return self._function(head, power, arguments)

    def _function(self, head: Token, power: list[Part], arguments: list[str]) -> Plain:
        name, exponent = head.text, "".join(self.value(p).at(Precedence.ATOM) for p in power)
        if name == "digamma" and re.fullmatch(r"\(+\d\)+", exponent):  # ψ⁽¹⁾
            name, arguments, exponent = "polygamma", [exponent.strip("()"), *arguments], ""
        if name == "polygamma":
            order, *arguments = arguments
            if order not in map(str, range(len(ORDERS))):
                head.fail(f"Write polygamma(n, x) with a whole n from 0 to {len(ORDERS) - 1}.")
            name = ORDERS[int(order)]
        if exponent == "(-1)" and name in INVERSES:
            name, exponent = INVERSES[name], ""
        elif exponent.startswith(("(-", "((")):
            head.fail("This may be a power, an inverse or a derivative. Write it out.")
        text = f"{name}({', '.join(arguments)})"
        if name in SHORTHANDS:
            if len(arguments) != (count := len({*re.findall(r"{\d}", SHORTHANDS[name])})):
                head.fail(f"{name} takes {count} argument{'s' * (count > 1)}.")
            text = SHORTHANDS[name].format(*arguments)
        elif name.startswith("log_"):
            base, inner = name.removeprefix("log_"), text.removeprefix(name)
            named = {"e": "log", "2": "log2", "10": "log10"}.get(base)
            text = named + inner if named else f"(log{inner}/log({base}))"
        return Plain(f"{text}^{exponent}", Precedence.POWER) if exponent else Plain(text)


def _sign(sign: Part) -> str:
    return sign.fail("± belongs in a set, such as {±1}.") if sign.text == "±" else sign.text


def _product(factors: list[Plain]) -> Plain:
    if len(factors) == 1:
        return factors[0]
    return Plain("*".join(factor.at(Precedence.PRODUCT) for factor in factors), Precedence.PRODUCT)


def _is_close(part: Part, widest: Gap) -> bool:
    return first(part).kind == "NAME" and first(part).gap <= min(widest, Gap.SPACE)


def _doubt(place: Part, *readings: str) -> NoReturn:
    place.fail(f"This has two readings. Write {' or '.join(readings)}.")
