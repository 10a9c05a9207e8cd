"""What every derivation can do once it has sections: print itself, and write its folder."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Literal, Self, TypeAlias

from sympy import Basic

from lossproof.document import Block, Chain, Code, Figure, Section, Table, Text
from lossproof.errors import LossproofError
from lossproof.guard import exact_work
from lossproof.json_types import Json, JsonValue
from lossproof.progress import unwatched
from lossproof.render.folder import write_folder
from lossproof.render.latex import latex, latex_fragment
from lossproof.render.latex_math import latex_math
from lossproof.render.markdown import markdown
from lossproof.render.ordering import Roles, printing
from lossproof.render.terminal import terminal
from lossproof.render.unicode_math import unicode_math
from lossproof.runtime import Kernels

Parts: TypeAlias = dict[str, Callable[[], Iterable[Section]]]
Choice: TypeAlias = str | Iterable[str] | None
Target: TypeAlias = Literal["numpy", "torch", "jax"]
PLOT, ERROR_PLOT = "function.png", "error.png"
ERRORS = Figure(ERROR_PLOT, "Error of the generated code and of the plain formula.")
SECTIONS = (
    *("formula", "results", "plot", "link", "likelihood", "cases", "gradient", "hessian"),
    *("convexity", "prediction", "boundary", "cost", "binary", "information", "minimum", "code"),
)
_PROOFS = ("link", "cases", "convexity", "boundary", "minimum", "binary")
_NOT_CALCULUS = (*_PROOFS, "results", "plot", "code")


class Handout(ABC):
    """A subclass supplies the content. Its Figure blocks appear only in what `write` writes.

    `sections` are names, in a list or between commas, as in "formula,gradient". "-code" leaves
    that one out. Only those that are chosen are worked out. A `title` is plain text.
    """

    name: str  # of the generated module
    title: str
    roles = Roles()
    target: Target = "numpy"  # whose module is written, and reported on
    progress: Callable[[str], None] = staticmethod(unwatched)

    @abstractmethod
    def _parts(self, chosen: Collection[str]) -> Parts:
        """What makes each section, by name and in order. One may refer to another if `chosen`."""

    @abstractmethod
    def compile(self) -> Kernels:
        """The generated, verified NumPy code."""

    @abstractmethod
    def _summary(self, chosen: Collection[str]) -> Json:
        """The results, for JSON. The verdict and the code's errors go with their sections."""

    @abstractmethod
    def _tests(self) -> str:
        """The source of the generated module's tests."""

    @abstractmethod
    def _figure(self, file: str) -> bytes:
        """The PNG image for a Figure block."""

    @exact_work()
    def sections(self, names: Choice = None) -> list[Section]:
        """The derivation as data, in the order of a course."""
        return self._built(self._chosen(names))

    def calculus(self) -> list[Section]:
        """The sections with the formula, its derivatives, the prediction and the cost."""
        return self.sections([f"-{name}" for name in self._chosen(None) if name in _NOT_CALCULUS])

    def proofs(self) -> list[Section]:
        """The sections on convexity, and on all else that is proved."""
        return self.sections([name for name in self._chosen(None) if name in _PROOFS])

    def text(
        self, styled: bool = False, *, sections: Choice = None, title: str | None = None
    ) -> str:
        """Unicode for a terminal. `styled` adds ANSI codes and fits the terminal's width."""
        columns = max(40, min(shutil.get_terminal_size((100, 0)).columns, 110)) if styled else 100
        with printing(self.roles):
            return terminal(self._title(title), self._without_figures(sections), columns, styled)

    def latex(
        self, *, sections: Choice = None, title: str | None = None, fragment: bool = False
    ) -> str:
        """A complete document for pdflatex, or a `fragment` to put into another."""
        with printing(self.roles):
            if fragment:
                return latex_fragment(self._title(title or ""), self._without_figures(sections))
            return latex(self._title(title), self._without_figures(sections))

    def markdown(self, *, sections: Choice = None, title: str | None = None) -> str:
        """For GitHub or a notebook."""
        with printing(self.roles):
            return markdown(self._title(title), self._without_figures(sections))

    def to_json(self, *, sections: Choice = None, title: str | None = None) -> Json:
        """The results, and each section with its maths as text and as LaTeX."""
        chosen = self._chosen(sections)
        with printing(self.roles):
            found = [
                {"title": s.title, "blocks": _plain(s.blocks)}
                for s in self._without_figures(chosen)
            ]
        return self._report(self._title(title), chosen) | {"sections": found}

    @exact_work()
    def write(
        self,
        folder: str | os.PathLike[str],
        *,
        sections: Choice = None,
        title: str | None = None,
        target: Target | None = None,
    ) -> list[Path]:
        """Write the documents, plots, report, module and tests, and return their paths.

        The module and its tests go with the section "code". They are for `target`, or for NumPy.
        """
        if target is not None:
            return self.for_target(target).write(folder, sections=sections, title=title)
        chosen, title, code = self._chosen(sections), self._title(title), {}
        if "code" in chosen:
            code[f"{self.name}.py"] = self._source()
            self.progress("Writing the tests")
            code[f"test_{self.name}.py"] = self._tests()
        found = self._built(chosen)
        with printing(self.roles):
            texts = {"derivation.tex": latex(title, found), "derivation.md": markdown(title, found)}
        figures = (b.file for section in found for b in section.blocks if isinstance(b, Figure))
        files = {name: text.encode() for name, text in (texts | code).items()}
        for file in figures:
            self.progress("Plotting")
            files[file] = self._figure(file)
        return write_folder(Path(folder), files, self._report(title, chosen))

    def for_target(self, target: Target) -> Self:
        """The same derivation, whose section "code" goes on to that target's module."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), target=target)
        return twin

    def __str__(self) -> str:
        return self.text()

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _source(self) -> str:
        return self.compile().source

    def _title(self, title: str | None) -> str:
        if not isinstance(title, str | None):
            raise LossproofError(f"A title is text, not {type(title).__name__}.")
        return self.title if title is None else " ".join(title.split())

    def _chosen(self, choice: Choice) -> list[str]:
        known = list(self._parts(()))
        if choice is None:
            return known
        given = choice if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
        words = [word for text in given for word in str(text).lower().replace(",", " ").split()]
        offer = f"The sections are {', '.join(known)}."
        if strange := [word for word in words if word.removeprefix("-") not in known]:
            raise LossproofError(f"There is no section {strange[0]!r}. {offer}")
        wanted = [word for word in words if word in known] or known
        if not words or not (chosen := [n for n in known if n in wanted and f"-{n}" not in words]):
            raise LossproofError(f"No section is chosen. {offer}")
        return chosen

    def _built(self, chosen: list[str]) -> list[Section]:
        parts = self._parts(chosen)
        found = [section for name in chosen for section in parts[name]()]
        if not found:
            raise LossproofError(f"For this loss there is nothing under {' or '.join(chosen)}.")
        return found

    def _report(self, title: str, chosen: Collection[str]) -> Json:
        about: Json = {"generator": "lossproof", "name": self.name, "title": title}
        return about | self._summary(chosen)

    def _without_figures(self, choice: Choice) -> list[Section]:
        if not (names := [name for name in self._chosen(choice) if name != "plot"]):
            raise LossproofError("A plot is a file. It is made by write(folder), or by --out.")
        return [
            Section(section.title, tuple(b for b in section.blocks if not isinstance(b, Figure)))
            for section in self.sections(names)
        ]


def _plain(part: Block | str | Basic | tuple) -> JsonValue:
    match part:
        case str():
            return part
        case tuple():
            return list(map(_plain, part))
        case Text(parts):
            return {"paragraph": _plain(parts)}
        case Chain(start, steps):
            lines = [{"rule": s.rule, "relation": s.relation, **_maths(s.result)} for s in steps]
            return {"start": _plain(start), "steps": lines}
        case Table(header, rows):
            return {"header": _plain(header), "rows": _plain(rows)}
        case Code(source):
            return {"code": source}
    return _maths(part)


def _maths(expr: Basic) -> dict[str, str]:
    return {"text": unicode_math(expr), "latex": latex_math(expr)}
