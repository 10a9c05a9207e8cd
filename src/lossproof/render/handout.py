"""What every derivation can do once it has sections: print itself, and write its folder."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lossproof.document import Chain, Code, Figure, Section, Table, Text
from lossproof.guard import exact_work
from lossproof.render.folder import write_folder
from lossproof.render.latex import latex
from lossproof.render.latex_math import latex_math
from lossproof.render.markdown import markdown
from lossproof.render.terminal import terminal
from lossproof.render.textbook import Roles, printing
from lossproof.render.unicode_math import unicode_math
from lossproof.runtime import Kernels


def _silent(message: str) -> None:
    """Long work reports here, unless someone is watching."""


class Handout(ABC):
    """A subclass supplies the content. Its Figure blocks appear only in what `write` writes."""

    name: str  # of the generated module
    title: str
    roles = Roles()
    progress: Callable[[str], None] = staticmethod(_silent)

    @abstractmethod
    def sections(self) -> list[Section]:
        """The whole derivation, as data."""

    @abstractmethod
    def compile(self) -> Kernels:
        """The generated, verified NumPy code."""

    @abstractmethod
    def _summary(self) -> dict[str, Any]:
        """The results, for JSON."""

    @abstractmethod
    def _tests(self) -> str:
        """The source of the generated module's tests."""

    @abstractmethod
    def _figures(self) -> dict[str, bytes]:
        """The PNG image for the file of each Figure block."""

    def text(self, styled: bool = False) -> str:
        """Unicode for a terminal. `styled` adds ANSI codes and fits the terminal's width."""
        columns = max(40, min(shutil.get_terminal_size((100, 0)).columns, 110)) if styled else 100
        with printing(self.roles):
            return terminal(self.title, self._without_figures(), columns, styled)

    def latex(self) -> str:
        """A complete document for pdflatex."""
        with printing(self.roles):
            return latex(self.title, self._without_figures())

    def markdown(self) -> str:
        with printing(self.roles):
            return markdown(self.title, self._without_figures())

    def to_json(self) -> dict[str, Any]:
        """The results, and every section with its maths as text and as LaTeX."""
        with printing(self.roles):
            sections = [
                {"title": s.title, "blocks": list(map(_plain, s.blocks))}
                for s in self._without_figures()
            ]
        return self._report() | {"sections": sections}

    @exact_work()
    def write(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the documents, plots, report, module and tests, and return their paths."""
        texts = {f"{self.name}.py": self.compile().source}
        sections = self.sections()
        self.progress("Writing the tests")
        with printing(self.roles):
            tex, md = latex(self.title, sections), markdown(self.title, sections)
        tests = {f"test_{self.name}.py": self._tests()}
        texts = {"derivation.tex": tex, "derivation.md": md, **texts, **tests}
        self.progress("Plotting")
        files = {name: text.encode() for name, text in texts.items()} | self._figures()
        return write_folder(Path(folder), files, self._report())

    def __str__(self) -> str:
        return self.text()

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _report(self) -> dict[str, Any]:
        return {"generator": "lossproof", "name": self.name, "title": self.title} | self._summary()

    def _without_figures(self) -> list[Section]:
        return [
            Section(section.title, tuple(b for b in section.blocks if not isinstance(b, Figure)))
            for section in self.sections()
        ]


def _plain(part: Any) -> Any:
    match part:
        case str():
            return part
        case tuple():
            return list(map(_plain, part))
        case Text(parts):
            return {"paragraph": _plain(parts)}
        case Chain(start, steps):
            lines = [{"rule": s.rule, "relation": s.relation, **_plain(s.result)} for s in steps]
            return {"start": _plain(start), "steps": lines}
        case Table(header, rows):
            return {"header": _plain(header), "rows": _plain(rows)}
        case Code(source):
            return {"code": source}
    return {"text": unicode_math(part), "latex": latex_math(part)}
