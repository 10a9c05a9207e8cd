"""What `check` found, as data and as text."""

import enum
from dataclasses import dataclass


class Slip(enum.StrEnum):
    SIGN = "flipped sign"
    FACTOR = "constant factor"
    IN_P = "derivative taken in p and not in z"
    TERM = "missing term"
    INNER = "missing factor"
    SWAPPED = "swapped arguments"
    LABELS = "wrong labels"
    LINK = "link not applied"
    ORDER = "wrong derivative"
    BRANCH = "wrong branch"
    SHAPE = "wrong shape"
    ROWS = "mixed rows"
    OVERFLOW = "overflow"
    UNDEFINED = "undefined operation"
    CLIPPING = "clipping"
    CANCELLATION = "cancellation"
    PRECISION = "lost precision"
    EXCEPTION = "exception"


@dataclass(frozen=True)
class Example:
    """An input, with what the function returns and what is true."""

    inputs: dict[str, float]
    returned: float
    true: float

    def lines(self) -> list[str]:
        shown = ", ".join(f"{name} = {_number(x)}" for name, x in self.inputs.items())
        return [
            f"at       {shown}",
            f"yours    {_number(self.returned)}",
            f"right    {_number(self.true)}",
        ]


@dataclass(frozen=True)
class Finding:
    """The outcome for one function. One that is `ok` may still have remarks and an example."""

    kernel: str
    ok: bool
    slips: tuple[Slip, ...] = ()
    notes: tuple[str, ...] = ()
    example: Example | None = None
    formula: str = ""  # the right one, where the function is wrong

    def __str__(self) -> str:
        if self.ok:
            verdict = "ok, with a remark" if self.notes else "ok"
        else:
            verdict = f"FAILED ({', '.join(self.slips) or 'wrong result'})"
        lines = [*self.notes, *(self.example.lines() if self.example else ())]
        lines += [f"formula  {self.formula}"] if self.formula else []
        return "\n  ".join([f"{self.kernel}: {verdict}", *lines])


@dataclass(frozen=True, repr=False)
class CheckReport:
    """One finding for each function that was checked."""

    loss: str
    findings: dict[str, Finding]

    @property
    def ok(self) -> bool:
        return all(finding.ok for finding in self.findings.values())

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, kernel: str) -> Finding:
        return self.findings[kernel]

    def __repr__(self) -> str:
        return "\n".join([f"Checked against {self.loss}", *map(str, self.findings.values())])


def _number(x: float) -> str:
    return repr(x).removesuffix(".0")
