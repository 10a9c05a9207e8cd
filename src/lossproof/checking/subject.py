"""The loss that things are checked against, and the shapes in which functions get its rows."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import SupportsFloat

import numpy as np
import sympy as sp

from lossproof.algebra.box import Box
from lossproof.backends.tests import probes
from lossproof.backends.tests.probes import Row
from lossproof.calculus.steps import Entry
from lossproof.errors import LossproofError
from lossproof.formats import FLOAT64, Format
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Formula
from lossproof.formula.relations import among, passes
from lossproof.runtime import Array


@dataclass(frozen=True)
class Subject:
    understood: Formula
    fixed: Row  # the parameters that keep one value
    framework: str | None = None  # whose arrays the functions take

    @functools.cached_property
    def formula(self) -> Formula:
        """In which each score is one symbol."""
        return probes.in_few_classes(self.understood)

    @functools.cached_property
    def box(self) -> Box:
        box = Box.around(self.formula)
        for s in (s for s in self.formula.parameters if s.name in self.fixed):
            # 0.1 means a tenth, as it does in a formula.
            box = box.where(s, Domain.of([Fraction(repr(self.fixed[s.name]))]))
        return box

    @functools.cached_property
    def takes_probabilities(self) -> bool:
        """Whether a row of labels adds up to 1."""
        ends = {(d.low, d.high) for d in map(self.formula.domains.get, self.formula.labels) if d}
        return self.understood.over_classes and len(self.formula.labels) > 1 and ends == {(0, 1)}

    def with_probabilities(self, values: Row) -> Row:
        names = [s.name for s in self.formula.labels if self.takes_probabilities]
        total = sum(values[name] for name in names)
        return values | {name: values[name] / total if total else 1 / len(names) for name in names}

    def shape(self, order: int) -> tuple[int, ...]:
        """Of one row's value, gradient or Hessian."""
        return (len(self.formula.scores),) * order if self.formula.scores[1:] else ()

    def arrays(self, rows: Sequence[Row], dtype: str) -> tuple[Array, Array, Row]:
        """The scores, the labels and the parameters, which all the rows share."""

        def columns(symbols: Sequence[sp.Symbol], kind: str) -> Array:
            table = np.array([[row.get(s.name, 0.0) for s in symbols] for row in rows])
            return (table if symbols[1:] else table[:, 0]).astype(kind)

        labels = self.formula.labels or (self.formula.label,)
        kind = "int64" if self.understood.takes_class_numbers else dtype
        return columns(self.formula.scores, dtype), columns(labels, kind), self.parameters(rows[0])

    def parameters(self, row: Row) -> Row:
        return {s.name: row[s.name] for s in self.formula.parameters}

    def names(self, entries: Sequence[Entry]) -> tuple[tuple[str, ...], ...]:
        """As a finding holds them. A result that is one number a row has none."""
        return tuple(tuple(map(str, entry)) for entry in entries if self.shape(len(entry)))

    def heading(self, format: Format | None) -> str:
        """`format` is that of any functions that were tried."""
        formula = self.understood
        given = [f"{name} = {x}" for name, x in (formula.let | self.fixed).items()]
        given += formula.assume
        given += [f"K = {len(self.formula.scores)}"] if format and formula.over_classes else []
        how = f", in {format.name}" if format and (self.framework or format != FLOAT64) else ""
        return formula.text + (f", with {', '.join(given)}" if given else "") + how


def fixed(formula: Formula, values: Mapping[str, float]) -> Row:
    """`values` as floats, once each is known to be a parameter within its domain."""
    domains = {s.name: formula.domains[s] for s in formula.parameters}
    for name, x in values.items():
        if name not in domains:
            known = f"Its parameters are {', '.join(domains)}." if domains else "It has none."
            if callable(x):
                known = "Pass a function as value, gradient, hessian or objective."
            raise LossproofError(f"The formula has no parameter {name!r}. {known}")
        if not isinstance(x, SupportsFloat) or np.ndim(x):
            raise LossproofError(f"{name} must be one number, not {x!r:.40}.")
        if not domains[name].holds(float(x)):
            raise LossproofError(f"{name} = {x} is outside {domains[name].describe(name)}.")
    for tie in among(formula.relations, [s for s in formula.parameters if s.name in values]):
        if not passes(tie, values):
            given = " and ".join(sorted(f"{s} = {values[s.name]}" for s in tie.free_symbols))
            raise LossproofError(f"{given} are outside {tie}.")
    return {name: float(x) for name, x in values.items()}
