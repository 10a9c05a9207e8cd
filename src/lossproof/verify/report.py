"""What verification found."""

import dataclasses
import enum
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lossproof.document import Block, Table, Text
from lossproof.json_types import Json, JsonValue
from lossproof.oracle.reference import ALLOWED, EPSILON
from lossproof.program.kernelset import Reach, described

PROMISED = float(ALLOWED)  # errors are in units of ε (|f| + Σ |x ∂f/∂x|)
ACCEPTED = 1e-12 / EPSILON
_PROVED = (
    "A proved bound holds on the whole domain: a result is that close to the truth at inputs that"
    " are that close to those given. Of machine code it assumes IEEE 754 arithmetic alone. Of the"
    " NumPy module, which also serves rows beyond the reach, it assumes exp, expm1, log and log1p"
    " within one ulp, and tanh within two."
)

WIDER = (
    "each |x| in an exponent counts as |x| + 1, in that exponent's units. That allows for rounding "
    "the exponentials, which shows where a result is nearly 0 at scores that are nearly 0.",
    "|f| counts as the size of the row's derivatives, so a far smaller result may lose its digits.",
)

# So that `print` works whatever the stream's encoding is.
_IN_ASCII = str.maketrans("⁵²³", "523") | str.maketrans(
    {"ε": "eps", "Σ": "sum of", "∂": "d", "⁻": "^-"}
)
_EPSILONS = {"float64": "2⁻⁵²", "float32": "2⁻²³"}


class Status(enum.StrEnum):
    PROVED = "proved"
    MEASURED = "measured"
    FAILED = "failed"


def _place(point: Mapping[str, JsonValue]) -> str:
    return ", ".join(
        f"{name} = {x:.6g}" if isinstance(x, float) else f"{name} = {x}"
        for name, x in point.items()
    )


@dataclass(frozen=True)
class KernelReport:
    """The worst measured `error`, `where` it was, on how many `points`, and any `proved` bound."""

    error: float
    where: Mapping[str, JsonValue]
    points: int
    proved: float | None = None
    cliff: Mapping[str, float] | None = None  # a point where an input's rounding excused an error
    allowance: int = 0  # how many of the WIDER ones the error is measured with

    @property
    def status(self) -> Status:
        if not self.error <= ACCEPTED:
            return Status.FAILED
        # Beside a double root, a change of the inputs can do more than its first order says.
        is_proved = self.proved is not None and self.error <= self.proved
        return Status.PROVED if is_proved else Status.MEASURED

    @property
    def bound(self) -> float:
        """The bound that it met: the proved one, the promised one, or the next power of two."""
        if self.status == Status.FAILED:
            return math.inf
        measured = min(2.0 ** math.ceil(math.log2(max(self.error, PROMISED))), ACCEPTED)
        return measured if self.proved is None or self.error > self.proved else self.proved

    @property
    def place(self) -> str:
        return _place(self.where)


@dataclass(frozen=True)
class Report:
    kernels: dict[str, KernelReport]
    refusal: str | None = None  # why no code is given
    dtype: str = "float64"
    setting: str | None = None  # where the code was run, if not in NumPy
    ranges: Mapping[str, Reach] = dataclasses.field(default_factory=dict)  # if any was narrowed

    @property
    def ok(self) -> bool:
        """Whether every kernel is within 4,500 ε, 1e-12 in float64. Its `bound` says more."""
        return self.refusal is None and all(
            k.status != Status.FAILED for k in self.kernels.values()
        )

    def __getitem__(self, name: str) -> KernelReport:
        return self.kernels[name]

    def __str__(self) -> str:
        lines = [
            f"{name}: {k.status}, within {k.bound:.3g} ε; "
            f"worst of {k.points} points {k.error:.3g} ε, at {k.place}"
            for name, k in self.kernels.items()
        ]
        text = "\n".join([*lines, *([self.refusal] if self.refusal else self._notes())])
        return text.translate(_IN_ASCII)

    def _notes(self) -> Iterator[str]:
        unit = "ε (|f| + Σ |x ∂f/∂x|), over continuous inputs x"
        yield f"Errors are in units of {unit}; ε is {_EPSILONS[self.dtype]}."
        if self.setting:
            yield self.setting
        if self.ranges:
            served = "; ".join(described(name, limits) for name, limits in self.ranges.items())
            yield f"The range is narrowed to {served}. An input beyond it raises ValueError."
        if cliff := next((k.cliff for k in self.kernels.values() if k.cliff), None):
            yield (
                f"The formula has cliffs, as at {_place(cliff)}, where the last bit of an input "
                "decides the result. There it is right only for inputs within rounding."
            )
        for place, wider in enumerate(WIDER):
            if names := [name for name, k in self.kernels.items() if k.allowance > place]:
                yield f"For the {' and the '.join(names)}, {wider}"
        if any(k.status == Status.PROVED for k in self.kernels.values()):
            yield _PROVED
        if any(k.status == Status.MEASURED for k in self.kernels.values()):
            yield "A measured bound held against Arb, on points not used in choosing the forms."
        if missed := [name for name, k in self.kernels.items() if k.bound > PROMISED]:
            yield f"The usual bound of {PROMISED:g} ε was missed by: {', '.join(missed)}."

    def blocks(self) -> tuple[Block, ...]:
        header = ("Kernel", "Status", "Bound", "Worst seen", "Points", "Worst at")
        rows = tuple(
            (name, str(k.status), f"{k.bound:.3g} ε", f"{k.error:.2g} ε", str(k.points), k.place)
            for name, k in self.kernels.items()
        )
        return Table(header, rows), Text(" ".join(self._notes()))

    def to_json(self) -> Json:
        def finite(x: float) -> float | None:
            return x if math.isfinite(x) else None

        kernels = {
            name: dataclasses.asdict(k)
            | {"status": str(k.status), "error": finite(k.error), "bound": finite(k.bound)}
            for name, k in self.kernels.items()
        }
        about: Json = {"error": self.refusal} if self.refusal else {"notes": list(self._notes())}
        if self.ranges:
            about["ranges"] = {
                name: {"low": low, "high": high, "least_size": least}
                for name, (low, high, least) in self.ranges.items()
            }
        return {"ok": self.ok, "kernels": kernels, **about}
