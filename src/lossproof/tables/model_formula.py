"""Model formulas, such as `y ~ smoke*age + log(weight)`, by Formulaic.

Formulaic would run a call through `eval`, so it never sees one: each variable is replaced by a
plain name first. It is imported only where a formula is given, since it takes pandas with it.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from lossproof.tables.table import DataTable, TableError
from lossproof.tables.texts import first_line, quoted
from lossproof.tables.variables import BACKTICKS, Use, Variable, call, keyword, variable

if TYPE_CHECKING:
    from formulaic.parser.types import ASTNode, Token

MAX_LENGTH = 10_000  # characters; `.` stands for any number of columns
_MAX_PRODUCTS = 100_000  # that the parser forms before it drops repeats: about a second's work
_MAX_POWER = 20  # of a sum of terms, at which two alone are past that limit
_MAX_CROSSED = 6  # categories in a term, each of which doubles the work of finding its rank
_OPERATORS = re.compile(r"[-+*/:^]+|in")
_GROUPS = ("Surv", "cbind")

Product = tuple[Variable, ...]


class Predictor(NamedTuple):
    """What one score is made of."""

    products: tuple[Product, ...] = ()
    intercept: bool = True
    offsets: tuple[Variable, ...] = ()

    @property
    def variables(self) -> list[Variable]:
        return [*dict.fromkeys(v for each in (*self.products, self.offsets) for v in each)]


@dataclass(frozen=True)
class ModelFormula:
    text: str
    left: tuple[Variable, ...]
    group: str  # Surv or cbind, if that joins the left side's variables
    right: tuple[Variable | str, ...]  # with the operators and brackets between them

    @classmethod
    def read(cls, text: str) -> "ModelFormula":
        from formulaic.parser.algos.tokenize import tokenize

        if len(text) > MAX_LENGTH:
            raise TableError(f"A model formula has at most {MAX_LENGTH:,} characters.")
        with _reading(text):
            tokens = [token for whole in tokenize(text) for token in _around_tildes(whole)]
            tildes = [i for i, token in enumerate(tokens) if _is_sign(token, "~")]
            if tildes[1:]:
                raise TableError("It has more than one ~. Give each score a --model of its own.")
            at = tildes[0] if tildes else -1
            if not (right := tuple(map(_word, tokens[at + 1 :]))):
                raise TableError("Nothing follows the ~. For the intercept alone, write ~ 1.")
            for word, after in itertools.pairwise(right):
                if isinstance(word, Variable) and (isinstance(after, Variable) or after == "("):
                    raise TableError(f"An operator must follow {quoted(word.source)}. {BACKTICKS}")
            return cls(text, *_left(tokens[: max(at, 0)]), right)

    @property
    def variables(self) -> list[Variable]:
        """Those that the right side names."""
        return [word for word in self.right if isinstance(word, Variable)]

    def predictor(self, table: DataTable, others: Sequence[str]) -> Predictor:
        """`others` are the columns that `.` stands for."""
        from formulaic.parser import DefaultFormulaParser

        names: dict[Variable, str] = {}

        def name(of: Variable) -> str:
            of = replace(of, source=table.find(of.source)) if of.is_column else of
            return names.setdefault(of, f"v{len(names)}")

        words, rest = [], list[str]()
        for word in self.right:
            rest = [name(Variable(column)) for column in others] if word == "." else rest
            words.append(word if isinstance(word, str) else name(word))
        text, context = " ".join(words), {"__formulaic_variables_available__": rest}
        with _reading(self.text, list(names)):
            parser = DefaultFormulaParser()
            _count_products(parser.get_ast(text, context=context), len(rest))
            terms = [[f.expr for f in t.factors] for t in parser.get_terms(text, context=context)]
            return _predictor(terms, list(names))


def full_rank(predictor: Predictor, categories: set[Variable]) -> list[list[tuple[Variable, bool]]]:
    """Products that span the same without overlap, and which factors lose a level for that."""
    import pandas as pd
    from formulaic import Formula
    from formulaic.parser.types import Factor, Term

    if any(len(categories.intersection(p)) > _MAX_CROSSED for p in predictor.products):
        raise TableError(f"An interaction has at most {_MAX_CROSSED} categorical columns.")
    names = {v: f"v{i}" for i, v in enumerate(predictor.variables)}
    terms = [Term([Factor("1", eval_method="literal")])] * predictor.intercept
    terms += [Term(Factor(names[v], eval_method="lookup") for v in p) for p in predictor.products]
    two_levels = pd.Categorical(["a", "b"])  # the answer depends on the kinds alone
    kinds = pd.DataFrame({n: two_levels if v in categories else [0, 1] for v, n in names.items()})
    variables = {name: v for v, name in names.items()}
    return [
        [(variables[f.factor.expr], f.reduced) for f in scoped.factors]
        for term in Formula(terms).get_model_matrix(kinds, context={}).model_spec.structure
        for scoped in term.scoped_terms
        if scoped.factors
    ]


def contrast_columns(kind: str, name: str, levels: Sequence[str]) -> dict[str, tuple[float, ...]]:
    """For each term of the category `name`, its value at each level."""
    from formulaic.transforms.contrasts import ContrastsRegistry

    contrasts = getattr(ContrastsRegistry, "SAS" if kind == "sas" else kind)()
    spelling = contrasts.get_factor_format(levels, reduced_rank=True)
    return {
        spelling.format(name=name, field=field): tuple(map(float, column))
        for field, column in contrasts.get_coding_matrix(list(levels)).items()
    }


@contextmanager
def _reading(text: str, variables: Sequence[Variable] = ()) -> Iterator[None]:
    from formulaic.errors import FormulaicError

    try:
        yield
    except TableError as error:
        cause = str(error)
    except RecursionError:
        cause = "It is too long or too deeply nested."
    except TypeError:  # as from (a - a)/b
        cause = "An operator is left with no terms."
    except FormulaicError as error:
        cause = re.sub(r"\bv(\d+)", lambda v: variables[int(v[1])].source, first_line(error))
    else:
        return
    raise TableError(f"Cannot read the model {quoted(text)}. {cause}")


def _around_tildes(token: "Token") -> Iterator["Token"]:
    """Signs that follow each other are one token, as in `~ -1`."""
    parts = token.split("~", after=True, before=True) if _is_sign(token, ".*~.*") else [token]
    return (part for part in parts if part.token)


def _is_sign(token: "Token", pattern: str) -> bool:
    return token.kind is token.Kind.OPERATOR and bool(re.fullmatch(pattern, token.token))


def _word(token: "Token") -> Variable | str:
    text = token.token
    if token.kind is token.Kind.NAME:
        return Variable(text)
    if token.kind is token.Kind.PYTHON:
        return variable(text)
    if token.kind is token.Kind.CONTEXT or re.fullmatch(r"\.|\d+", text):
        return text
    if "|" in text:
        raise TableError("There are no random effects or parts: see --cluster, or repeat --model.")
    if not _OPERATORS.fullmatch(text):
        raise TableError(f"{quoted(text)} is no column or operator. Put arithmetic in I(...).")
    return "%in%" if text == "in" else text


def _left(tokens: list["Token"]) -> tuple[tuple[Variable, ...], str]:
    if len(tokens) == 1 and tokens[0].kind is tokens[0].Kind.PYTHON:
        head, arguments = call(tokens[0].token)
        if head in _GROUPS:
            in_order = sorted(map(keyword, arguments), key=lambda pair: pair[0] == "event")
            return tuple(variable(value) for _, value in in_order), head
    words = [_word(token) for token in tokens if not _is_sign(token, "[+,]")]
    found = tuple(word for word in words if isinstance(word, Variable))
    if words != ["."] and (len(found) < len(words) or len(tokens) < 2 * len(found) - 1):
        raise TableError(
            "Left of the ~, write a column, a call such as log(y), or several joined by +. "
            + BACKTICKS
        )
    return found, ""


def _count_products(node: "ASTNode | Token", others: int) -> int:
    """At most how many the parser would form. It refuses too many before they are."""
    if not hasattr(node, "operator"):
        return 1
    counts, sign = [_count_products(each, others) for each in node.args], node.operator.symbol
    if sign in ("^", "**"):
        if (power := str(node.args[1])) not in map(str, range(1, _MAX_POWER + 1)):
            raise TableError(f"^ takes an order of interaction up to {_MAX_POWER}, as in (a+b)^2.")
        if not hasattr(node.args[0], "operator"):
            raise TableError("^ crosses the terms of a sum. For a power, write I(x^2).")
        count = counts[0] ** int(power)
    else:
        count = others if sign == "." else sum(counts) + math.prod(counts) * (sign in "*:")
    if count > _MAX_PRODUCTS:
        raise TableError("It has too many interactions.")
    return count


def _predictor(terms: list[list[str]], variables: list[Variable]) -> Predictor:
    """In R's order: by degree, and within a term as the variables first appear."""
    products, offsets = [], list[Variable]()
    for term in sorted((term for term in terms if term != ["1"]), key=len):
        if any(name.isdigit() and name != "1" for name in term):
            raise TableError("A number is no term. Put arithmetic in I(...).")
        places = sorted(int(name[1:]) for name in term if name != "1")
        product = tuple(variables[place] for place in places)
        if all(v.use is not Use.OFFSET for v in product):
            products.append(product)
        elif product[1:]:
            raise TableError("An offset has no coefficient, so it is in no interaction.")
        else:
            offsets += product
    return Predictor(tuple(products), ["1"] in terms, tuple(offsets))
