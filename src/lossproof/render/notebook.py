"""Results that a notebook shows as typeset maths. Each is otherwise what it extends."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, TypeVar

import sympy as sp

from lossproof.document import Block, Chain, Move, Step, Text
from lossproof.prove import convexity
from lossproof.render.markdown import markdown_blocks
from lossproof.render.ordering import Roles, printing
from lossproof.render.prose import verdict
from lossproof.verify import report

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Shown = TypeVar("Shown")


def shown(kind: Callable[..., Shown], plain: "DataclassInstance") -> Shown:
    """`plain` as the subclass `kind`."""
    return kind(**{field.name: getattr(plain, field.name) for field in dataclasses.fields(plain)})


class Convexity(convexity.Convexity):
    def _repr_markdown_(self) -> str:
        with printing(Roles.of(self.box.scores, [self.box.label])):
            return markdown_blocks(verdict.section(self).blocks)


class Report(report.Report):
    def _repr_markdown_(self) -> str:
        measured = self.blocks() if self.kernels else ()
        return markdown_blocks([*measured, *([Text(self.refusal)] if self.refusal else [])])


class Moves(tuple[Move, ...]):
    roles = Roles()

    @classmethod
    def of(cls, chains: Iterable[tuple[sp.Basic, Chain]], roles: Roles) -> "Moves":
        """Each chain comes after the condition under which it holds."""
        found = cls(
            Move(chain.start, step.rule, before, step.result, where, step.status)
            for where, chain in chains
            for before, step in zip(
                (chain.start, *(s.result for s in chain.steps)), chain.steps, strict=False
            )
        )
        found.roles = roles
        return found

    def _repr_markdown_(self) -> str:
        with printing(self.roles):
            return markdown_blocks(self._blocks())

    def _blocks(self) -> Iterator[Block]:
        for place, (where, moves) in enumerate(groupby(self, lambda move: move.where)):
            if place or where != sp.true:
                yield Text("In every piece:") if where == sp.true else Text("Where ", where, ":")
            for quantity, run in groupby(moves, lambda move: move.quantity):
                yield Chain(quantity, tuple(Step(move.rule, move.result) for move in run))
