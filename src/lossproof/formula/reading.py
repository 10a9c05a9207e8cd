"""A loss as it was understood: its expression, its definitions and its domains."""

import difflib
import graphlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import sympy as sp
from sympy.printing.str import StrPrinter

from lossproof.errors import FormulaError
from lossproof.formula import limits
from lossproof.formula.catalogue import CATALOGUE, SOFTMAX, canonical
from lossproof.formula.domain import REALS, Domain, read_domains
from lossproof.formula.parse import CALLABLE, CONSTANTS, parse, symbol

Z, Y = symbol("z"), symbol("y")
CUSTOM = "loss"  # the name of a formula from outside the catalogue


@dataclass(frozen=True)
class Formula:
    """Every symbol is `Symbol(name, real=True)`; what else is known of it is in `domains`."""

    name: str
    title: str
    written: sp.Expr  # in the names that `definitions` gives
    definitions: dict[sp.Symbol, sp.Expr]  # each uses only those before it
    expr: sp.Expr  # in z, y and the parameters alone
    domains: dict[sp.Symbol, Domain]  # z, then y if it occurs, then the parameters
    text: str  # `read(text, let, assume)` gives this formula again
    let: dict[str, str]
    assume: tuple[str, ...]

    @property
    def has_label(self) -> bool:
        return Y in self.domains

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        return tuple(s for s in self.domains if s not in (Z, Y))

    @property
    def labels(self) -> tuple[sp.Rational, ...]:
        """The values of y, where they are finitely many."""
        return tuple(map(sp.Rational, self.domains.get(Y, REALS).values))


def read(
    loss: str | sp.Expr,
    let: Mapping[str, str | float | sp.Expr] | None = None,
    assume: Iterable[str] | str | None = None,
) -> Formula:
    """Read a catalogue name, a formula or a SymPy expression.

    With a catalogue name, `let` and `assume` replace the entry's own, symbol by symbol.
    """
    text = as_text(loss)
    texts, declared = _definitions(let), _implied(loss) | _domains(assume)
    name, title = CUSTOM, "A loss"
    if entry := CATALOGUE.get(key := canonical(text) or CUSTOM):
        name, title, text = key, title if let else entry.title, entry.formula
        texts = {symbol(n): value for n, value in entry.let.items()} | texts
        declared = {s: d for s, d in _domains(entry.assume).items() if s not in texts} | declared

    written = parse(text)
    definitions, expanded = _define(texts)
    expr = parse(text, expanded) if texts else written
    _require_score(expr, text)
    used = written.free_symbols.union(*(value.free_symbols for value in definitions.values()))
    _require_used(texts, used, "is defined")
    _require_used(declared, used | {Y}, "has an assumption")
    if clash := declared.keys() & texts.keys():
        raise FormulaError(f"{clash.pop()} is defined, so it cannot have an assumption too.")

    symbols = sorted(expr.free_symbols, key=lambda s: (s != Z, s != Y, s.name))
    if len(symbols) > limits.MAX_SYMBOLS:
        raise FormulaError(f"The formula has more than {limits.MAX_SYMBOLS} symbols.")
    domains = {s: declared.get(s, REALS) for s in symbols}
    if domains[Z].values:
        raise FormulaError("z must range over an interval, or there is no derivative.")
    return Formula(
        name,
        title,
        written,
        definitions,
        expr,
        domains,
        text,
        {s.name: texts[s] for s in definitions},
        tuple(d.describe(s.name) for s, d in domains.items() if d != REALS),
    )


def amend(
    formula: Formula,
    let: Mapping[str, str | float | sp.Expr] | None,
    assume: Iterable[str] | str | None,
) -> Formula:
    """As for a catalogue name, new definitions and domains replace the old, symbol by symbol."""
    texts = _definitions(let)
    domains = {s: d for s, d in formula.domains.items() if s not in texts} | _domains(assume)
    definitions = formula.let | {s.name: text for s, text in texts.items()}
    return read(formula.text, definitions, [d.describe(s.name) for s, d in domains.items()])


class FormulaPrinter(StrPrinter):
    """Spells a SymPy expression in the formula language, so that both pass the same checks."""

    def _print_Symbol(self, expr: sp.Symbol) -> str:
        if expr.name in (*CONSTANTS, *CALLABLE):
            raise FormulaError(f"{expr.name} is a constant or a function, not a symbol.")
        return str(symbol(expr.name))

    _print_Dummy = _print_Symbol

    def _print_Float(self, expr: sp.Float) -> str:
        return repr(float(expr))

    def _print_Exp1(self, expr: sp.Expr) -> str:
        return "e"

    def _print_Infinity(self, expr: sp.Expr) -> str:
        raise FormulaError(f"{expr} is not a real number.")

    _print_NegativeInfinity = _print_ComplexInfinity = _print_Infinity
    _print_NaN = _print_ImaginaryUnit = _print_Infinity

    def _print_Abs(self, expr: sp.Expr) -> str:
        return f"{type(expr).__name__.lower()}({self.stringify(expr.args, ', ')})"

    _print_Max = _print_Min = _print_Abs

    def _print_Piecewise(self, expr: sp.Piecewise) -> str:
        *cases, (last, otherwise) = expr.args
        if otherwise != sp.true:
            raise FormulaError("A Piecewise must end with the condition True.")
        opened = "".join(f"where({self._print(c)}, {self._print(e)}, " for e, c in cases)
        return opened + self._print(last) + ")" * len(cases)

    def _print_Relational(self, expr: sp.Rel) -> str:
        return f"{self._print(expr.lhs)} {expr.rel_op} {self._print(expr.rhs)}"

    def _print_And(self, expr: sp.Basic) -> str:
        return f"({self.stringify(expr.args, f' {type(expr).__name__.lower()} ')})"

    _print_Or = _print_And


def as_text(value: object) -> str:
    if isinstance(value, sp.Expr):
        return str(FormulaPrinter().doprint(value))
    if isinstance(value, str | int | float):
        return " ".join(str(value).split())
    raise FormulaError(
        f"Expected a name, a formula or a SymPy expression, not {type(value).__name__}."
    )


def _definitions(let: Mapping[str, str | float | sp.Expr] | None) -> dict[sp.Symbol, str]:
    if let and not isinstance(let, Mapping):
        raise FormulaError("`let` is a dict from names to formulas, such as {'p': 'sigmoid(z)'}.")
    return {_definable(str(name)): as_text(value) for name, value in (let or {}).items()}


def _domains(assume: Iterable[str] | str | None) -> dict[sp.Symbol, Domain]:
    """An assumption may also be a SymPy relation, which prints as one."""
    if isinstance(assume, str | sp.Basic):
        assume = [assume]
    assumptions = map(str, assume or ())
    return {symbol(name): domain for name, domain in read_domains(assumptions).items()}


def _implied(loss: str | sp.Expr) -> dict[sp.Symbol, Domain]:
    """The signs that the user's own SymPy symbols carry."""
    signs = {"positive": "> 0", "nonnegative": ">= 0", "negative": "< 0", "nonpositive": "<= 0"}
    symbols = loss.free_symbols if isinstance(loss, sp.Expr) else ()
    return _domains(f"{s.name} {signs[k]}" for s in symbols for k in signs if s.assumptions0.get(k))


def _definable(name: str) -> sp.Symbol:
    defined = symbol(name.strip())
    if defined.name in ("z", "and", "or", *CONSTANTS, *CALLABLE):
        raise FormulaError(f"{name} already has a meaning, so it cannot be defined.")
    return defined


def _define(
    texts: dict[sp.Symbol, str],
) -> tuple[dict[sp.Symbol, sp.Expr], dict[sp.Symbol, sp.Expr]]:
    """The definitions in order of dependence: as written, and with the earlier ones put in."""
    if len(texts) > limits.MAX_DEPTH:
        raise FormulaError(f"There are more than {limits.MAX_DEPTH} definitions.")
    written = {s: parse(text) for s, text in texts.items()}
    needs = {s: [other for other in texts if value.has(other)] for s, value in written.items()}
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise FormulaError(f"{error.args[1][0]} is defined in terms of itself.") from None
    expanded: dict[sp.Symbol, sp.Expr] = {}
    for s in order:
        expanded[s] = parse(texts[s], expanded)
    return {s: written[s] for s in order}, expanded


def _require_score(expr: sp.Expr, text: str) -> None:
    if expr.has(Z):
        return
    if re.fullmatch(r"[\w-]{2,}", text):
        close = difflib.get_close_matches(text.lower(), [*CATALOGUE, SOFTMAX], n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "`lossproof list` shows the names."
        raise FormulaError(f"Unknown loss {text!r}. {hint}")
    raise FormulaError(
        "The formula does not depend on the score z. Write it in z, or define its names in z, "
        "as in p=sigmoid(z)."
    )


def _require_used(symbols: Iterable[sp.Symbol], used: set[sp.Symbol], what: str) -> None:
    for s in symbols:
        if s not in used:
            close = difflib.get_close_matches(s.name, sorted(u.name for u in used), n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise FormulaError(f"{s} {what} but does not occur in the formula.{hint}")
