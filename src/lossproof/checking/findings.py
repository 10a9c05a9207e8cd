"""What `check` found, as data, as text and for a notebook."""

import enum
import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import sympy as sp

from lossproof.document import Block, Section, Table, Text
from lossproof.program.kernelset import DERIVATIVES
from lossproof.render.markdown import markdown
from lossproof.render.ordering import Roles, printing

# A function can only be tested. The other three are said of a formula.
Outcome = Literal["tested", "proved", "refuted", "unknown"]

_REPLACEMENT = "The verified replacement, with its derivatives:"


class Slip(enum.StrEnum):
    SIGN = "flipped sign"
    FACTOR = "constant factor"
    IN_P = "derivative taken in p and not in z"
    IN_SCALE = "derivative taken in a scale and not in its logarithm"
    TERM = "missing term"
    DIAGONAL = "diagonal-only Hessian"
    INNER = "missing factor"
    EXTRA = "extra term or factor"
    POWER = "wrong power"
    SWAPPED = "swapped arguments"
    COLUMNS = "swapped columns"
    LABELS = "wrong labels"
    LINK = "link not applied"
    ORDER = "wrong derivative"
    BRANCH = "wrong branch"
    KINK = "wrong slope at a max or abs"
    WHERE = "NaN gradient through where"
    DETACHED = "no gradient"
    SHAPE = "wrong shape"
    ROWS = "mixed rows"
    OVERFLOW = "overflow"
    UNDEFINED = "undefined operation"
    CLIPPING = "clipping"
    CANCELLATION = "cancellation"
    PRECISION = "lost precision"
    EXCEPTION = "exception"


Diagnosis = tuple[Slip, str]


@dataclass(frozen=True)
class Example:
    """An input, with what the function returns and what is true."""

    inputs: dict[str, float]
    returned: float
    true: float
    dtype: str = field(default="float64", kw_only=True)  # that the function worked in

    def rows(self) -> dict[str, str]:
        def shown(x: float) -> str:
            with np.errstate(all="ignore"):
                return repr(float(str(np.dtype(self.dtype).type(x))) + 0.0).removesuffix(".0")

        at = ", ".join(f"{name} = {shown(x)}" for name, x in self.inputs.items())
        return {"at": at, "yours": shown(self.returned), "right": shown(self.true)}


@dataclass(frozen=True)
class Counterexample(Example):
    """An exact point at which a claim fails. Floats may not tell it, or its values, from others."""

    point: dict[str, sp.Expr]
    texts: dict[str, str]

    def rows(self) -> dict[str, str]:
        return self.texts


@dataclass(frozen=True)
class Finding:
    """The outcome for one function or claim. One that is `ok` may have remarks and an example."""

    kernel: str
    ok: bool
    slips: tuple[Slip, ...] = ()
    notes: tuple[str, ...] = ()
    example: Example | None = None
    formula: str = ""  # the right one, where what was given is not shown to be right
    status: Outcome = "tested"
    maths: dict[str, sp.Expr] = field(default_factory=dict, repr=False)  # for a notebook to set
    # Of several scores, those that name each entry at fault. The rest is said of the first.
    entries: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def failed(cls, order: int, diagnoses: list[Diagnosis], example: Example | None) -> "Finding":
        notes = tuple(note for _, note in diagnoses)
        return cls(DERIVATIVES[order], False, tuple(dict(diagnoses)), notes, example)

    @property
    def heading(self) -> str:
        if self.status in ("proved", "unknown"):
            return f"{self.kernel}: {self.status}"
        if self.ok:
            return f"{self.kernel}: {'ok, with a remark' if self.notes else 'ok'}"
        return f"{self.kernel}: FAILED ({', '.join(self.slips) or 'wrong result'})"

    def after(self, slip: Slip, note: str) -> "Finding":
        """With one more slip, which is named first."""
        return replace(self, slips=(slip, *self.slips), notes=(note, *self.notes))

    def __str__(self) -> str:
        rows = self._rows(self.formula)
        return "\n  ".join([self.heading, *self.notes, *(f"{k:9}{x}" for k, x in rows.items())])

    def section(self) -> Section:
        blocks: list[Block] = [Text(f"{name}: ", expr) for name, expr in self.maths.items()]
        blocks += map(Text, self.notes)
        if rows := self._rows():
            blocks.append(Table(tuple(rows), (tuple(rows.values()),)))
        return Section(self.heading, tuple(blocks))

    def _rows(self, formula: str = "") -> dict[str, str]:
        names = [f"{self.kernel}[{', '.join(entry)}]" for entry in self.entries]
        rows = {"entry": "".join(names[:1]), **(self.example.rows() if self.example else {})}
        rows |= {"formula": formula, "also": ", ".join(names[1:])}
        return {key: text for key, text in rows.items() if text}


@dataclass(frozen=True, repr=False)
class CheckReport:
    """One finding for each function or claim that was checked."""

    loss: str
    findings: dict[str, Finding]
    roles: Roles = field(default_factory=Roles)
    replacement: str = ""  # for a loss in a framework, the Python that gives a verified one

    @property
    def ok(self) -> bool:
        return all(finding.ok for finding in self.findings.values())

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, kernel: str) -> Finding:
        return self.findings[kernel]

    def __repr__(self) -> str:
        lines = [f"Checked against {self.loss}", *map(str, self.findings.values())]
        return "\n".join(lines + [f"{_REPLACEMENT}\n  {self.replacement}"] * bool(self.replacement))

    def _repr_markdown_(self) -> str:
        sections = [finding.section() for finding in self.findings.values()]
        with printing(self.roles):
            page = markdown(f"Checked against {self.loss}", sections)
        page = re.sub("(?m)^#", "###", page)  # it is one cell's output, and no chapter
        return page + f"\n{_REPLACEMENT}\n\n    {self.replacement}\n" * bool(self.replacement)
