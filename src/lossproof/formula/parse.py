"""Text to SymPy, through an allow-list over Python's syntax tree. Nothing is executed."""

import ast
import difflib
import functools
import itertools
import keyword
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import NamedTuple, NoReturn

import sympy as sp

from lossproof.errors import FormulaError
from lossproof.formula import functions, gaps, sizes
from lossproof.formula.spelling import spelled

FUNCTIONS: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    **{head.__name__: head for head in functions.FUNCTIONS},
    "ln": sp.log,
    "log1p": lambda x: sp.log(1 + x),
    "expm1": lambda x: sp.exp(x) - 1,
    "sqrt": sp.sqrt,
    "abs": lambda x: sp.Abs(x, evaluate=x.is_number),
    "sign": lambda x: sp.Piecewise((1, x > 0), (-1, x < 0), (0, True)),
}
EXTREMES = {"max": sp.Max, "min": sp.Min}
CALLABLE = (*FUNCTIONS, *EXTREMES, "where")
# Any other function's name, such as phi, may name a symbol in a formula that does not call it.
RESERVED = (
    *("exp", "log", "ln", "log1p", "expm1", "sqrt", "abs", "sinh", "cosh", "tanh", "atan"),
    *("erf", "erfc", "sigmoid", "softplus", "Phi", *EXTREMES, "where"),
)
CONSTANTS = {"e": sp.E, "pi": sp.pi}

_PARTIAL = {head.__name__: head for head in functions.PARTIAL}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_COMPARISONS = {
    ast.Lt: sp.Lt,
    ast.LtE: sp.Le,
    ast.Gt: sp.Gt,
    ast.GtE: sp.Ge,
    ast.Eq: sp.Eq,
    ast.NotEq: sp.Ne,
}
_SIGNS = {"^": "**", "−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">=", "²": "**2", "³": "**3"}
_KEYWORD = "_"  # prefixed to Python's keywords, such as lambda, which are plain symbols here


def symbol(name: str) -> sp.Symbol:
    """The real symbol called `name`. A Greek letter is the same symbol as its spelled name."""
    if not re.fullmatch(rf"[A-Za-z][A-Za-z0-9_]{{0,{sizes.MAX_NAME - 1}}}", spelled(name)):
        raise FormulaError(
            f"{name[:50]!r} cannot name a symbol. Use a letter, then letters, digits or "
            f"underscores, {sizes.MAX_NAME} at most."
        )
    return sp.Symbol(spelled(name), real=True)


class Parsed(NamedTuple):
    expr: sp.Expr
    gaps: tuple[sp.Expr, ...] = ()  # parts that must have a value too, but that SymPy cancelled


def parse(text: str) -> sp.Expr:
    """The expression that `text` spells, with its functions as they are written."""
    return _Reader(text, {}, folded=True).read().expr


def parse_with(text: str, names: Mapping[sp.Symbol, Parsed]) -> Parsed:
    """With each symbol in `names` replaced, and each partial function by its definition."""
    return _Reader(text, names, folded=False).read()


class _Reader:
    def __init__(self, text: str, names: Mapping[sp.Symbol, Parsed], folded: bool) -> None:
        if len(text) > sizes.MAX_LENGTH:
            raise FormulaError(f"The formula is longer than {sizes.MAX_LENGTH} characters.")
        if not text.strip():
            raise FormulaError("The formula is empty.")
        self.text = re.sub(r"\s", " ", text.strip())
        self.names, self.folded = names, folded
        self.needs: list[sp.Expr] = []  # of the parts read so far, in this branch of any `where`
        self.python = ""
        self.columns: list[int] = []  # for each character of `python`, its place in `text`
        for token in re.finditer(r"[^\W\d²³][^\W²³]*|.", self.text):
            word = spelled(_SIGNS.get(token[0], token[0]))
            if keyword.iskeyword(word) and word not in ("and", "or"):
                word = _KEYWORD + word
            elif word in "#;\\\0" or word.startswith(_KEYWORD) or not word.isascii():
                self.fail(f"{word!r} has no meaning in a formula.", token.start())
            self.python += word
            self.columns += [token.start()] * len(word)
        self.columns.append(len(self.text))

    def fail(self, message: str, place: ast.expr | int) -> NoReturn:
        column = place if isinstance(place, int) else self.columns[place.col_offset]
        start = max(0, column - 50)
        raise FormulaError(
            f"{message}\n  {self.text[start : start + 74]}\n  {' ' * (column - start)}^"
        )

    def read(self) -> Parsed:
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.python, mode="eval")
        except SyntaxError as error:
            self.explain(error)
        except (RecursionError, MemoryError):
            raise FormulaError(sizes.TOO_DEEP) from None
        return self.branch(tree.body, 0)

    def branch(self, node: ast.expr, depth: int) -> Parsed:
        outside, self.needs = self.needs, []
        expr = self.value(node, depth)
        inside, self.needs = self.needs, outside
        return Parsed(expr, gaps.lost(inside, expr))

    def explain(self, error: SyntaxError) -> NoReturn:
        if max(itertools.accumulate((c == "(") - (c == ")") for c in self.text)) > sizes.MAX_DEPTH:
            raise FormulaError(sizes.TOO_DEEP) from None
        juxtaposed = r"(?<![\w.])[\d.]+\s*(?![eE][-+]?\d)(?=[A-Za-z])|\)\s*(?=\w)|\w\s+(?=\w)"
        gap = re.search(juxtaposed, re.sub(r"\b(and|or)\b", lambda m: "&" * len(m[0]), self.text))
        if gap:
            self.fail("An operator is missing here. Write products with *.", gap.end())
        if "|" in self.text:
            self.fail("Write |x| as abs(x).", self.text.index("|"))
        offset = min(error.offset - 1, len(self.python)) if error.offset else len(self.python)
        cause = error.msg.split(". ")[0].replace(
            "invalid syntax", "something is missing or misplaced here"
        )
        self.fail(f"Cannot read the formula: {cause}.", self.columns[offset])

    def value(self, node: ast.expr, depth: int) -> sp.Expr:
        if depth > sizes.MAX_DEPTH:
            self.fail(sizes.TOO_DEEP, node)
        match node:
            case ast.Constant(value=int() | float()):
                return self.number(node)
            case ast.Name(id=name):
                return self.name(name.removeprefix(_KEYWORD), node)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
                operand = self.value(node.operand, depth + 1)
                return -operand if isinstance(sign, ast.USub) else operand
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                return self.arithmetic(node, depth)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self.checked(self.call(name.removeprefix(_KEYWORD), node, depth + 1), node)
            case ast.Call(
                func=ast.BinOp() | ast.Constant() | ast.Call() | ast.UnaryOp(), args=[first]
            ):
                self.fail(
                    "An operator is missing before this bracket. Write products with *.", first
                )
            case ast.Call(func=ast.Attribute(attr=name)) if name in CALLABLE:
                self.fail(f"Write {name}(...) with no module before it.", node)
            case ast.Compare() | ast.BoolOp():
                self.fail("A comparison belongs in where(condition, a, b).", node)
        self.fail(
            "A formula holds only numbers, names, + - * / ^, round brackets and functions.", node
        )

    def number(self, node: ast.Constant) -> sp.Expr:
        digits = self.python[node.col_offset : node.end_col_offset]
        if not re.fullmatch(r"[\d.]+([eE][-+]?\d+)?", digits):
            self.fail("Write numbers in plain decimal notation.", node)
        if re.search(r"[eE][-+]?0*[1-9]\d{3}", digits):
            self.fail(sizes.TOO_LARGE, node)
        return self.checked(sp.Rational(Fraction(digits)), node)

    def name(self, name: str, node: ast.expr) -> sp.Expr:
        if name in RESERVED:
            self.fail(f"{name} is a function: write {name}(...).", node)
        if name in CONSTANTS:
            return CONSTANTS[name]
        meaning = self.names.get(symbol(name), Parsed(symbol(name)))
        self.needs += [*meaning.gaps, *gaps.needs(meaning.expr)]
        return meaning.expr

    def arithmetic(self, node: ast.BinOp, depth: int) -> sp.Expr:
        links = [node]  # a + b + c + ... is one level of nesting, however long
        while isinstance(left := links[-1].left, ast.BinOp) and type(left.op) in _OPERATORS:
            links.append(left)
        result = self.value(links[-1].left, depth + 1)
        for link in reversed(links):
            right = self.value(link.right, depth + 1)
            if isinstance(link.op, ast.Pow) and (problem := sizes.power_problem(result, right)):
                self.fail(problem, link)
            if isinstance(link.op, ast.Pow):
                self.needs += gaps.of_power(result, right)
            elif isinstance(link.op, ast.Div):
                self.needs += gaps.of_power(right, sp.S.NegativeOne)
            result = self.checked(_OPERATORS[type(link.op)](result, right), link.right)
        return result

    def call(self, name: str, node: ast.Call, depth: int) -> sp.Expr:
        if name not in CALLABLE:
            close = difflib.get_close_matches(name.lower(), CALLABLE, n=1)
            hint = f"The functions are {', '.join(CALLABLE)}. For a product, write {name}*(...)."
            self.fail(
                f"Unknown function {name!r}. " + (f"Did you mean {close[0]!r}?" if close else hint),
                node,
            )
        if name == "where":
            if len(node.args) != 3:
                self.fail("where takes three arguments: where(condition, a, b).", node)
            condition = self.condition(node.args[0], depth)
            then, otherwise = (self.branch(arg, depth) for arg in node.args[1:])
            result = sp.Piecewise((then.expr, condition), (otherwise.expr, True))
            self.needs += [sp.Piecewise((gap, condition), (0, True)) for gap in then.gaps]
            self.needs += [sp.Piecewise((0, condition), (gap, True)) for gap in otherwise.gaps]
            self.needs += gaps.needs(result)
            return result
        args = [self.value(arg, depth) for arg in node.args]
        if name in EXTREMES:
            if len(args) < 2:
                self.fail(f"{name} takes two or more arguments.", node)
            return EXTREMES[name](*args, evaluate=all(arg.is_number for arg in args))
        if len(args) != 1:
            self.fail(f"{name} takes one argument.", node)
        if name in ("exp", "expm1") and (problem := sizes.power_problem(sp.E, args[0])):
            self.fail(problem, node)
        if name == "sqrt":
            self.needs += gaps.of_power(args[0], sp.S.Half)
        elif name in ("log", "ln", "log1p"):
            self.needs += gaps.of_logarithm(args[0] + int(name == "log1p"))
        elif name in _PARTIAL and not self.folded:
            self.needs += gaps.needs(result := functions.opened(_PARTIAL[name], args[0]))
            return result
        return FUNCTIONS[name](args[0])

    def condition(self, node: ast.expr, depth: int) -> sp.Basic:
        if depth > sizes.MAX_DEPTH:
            self.fail(sizes.TOO_DEEP, node)
        match node:
            case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
                sides = [self.value(side, depth + 1) for side in (node.left, *node.comparators)]
                pairs = zip(ops, sides, sides[1:], strict=False)
                return sp.And(*(_COMPARISONS[type(op)](a, b) for op, a, b in pairs))
            case ast.BoolOp(op=op, values=parts):
                join = sp.And if isinstance(op, ast.And) else sp.Or
                return functools.reduce(join, (self.condition(part, depth + 1) for part in parts))
        self.fail("Expected a comparison, such as z < 0.", node)

    def checked(self, expr: sp.Expr, node: ast.expr) -> sp.Expr:
        if problem := sizes.problem(expr):
            self.fail(problem, node)
        return expr
