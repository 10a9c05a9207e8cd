"""How LLVM spells each operation on vectors. None is fused or reordered unless it says so."""

import struct
from collections.abc import Iterable
from typing import Literal, NamedTuple

from lossproof.formats import FLOAT32, FLOAT64, Format
from lossproof.machine.assembly import Cell, Function, Integer
from lossproof.machine.processor import Unavailable

# A test is kept as a mask, of all ones or all zeros. LLVM would pack a vector of flags into bytes
# at every branch, which costs more than the test did.
Kind = Literal["number", "bits", "mask", "flag"]
SCALARS = {FLOAT64: "double", FLOAT32: "float"}


class Spelling(NamedTuple):
    steps: str  # instructions, a line each. {last} is the result of the one before
    takes: tuple[Kind, ...] = ("number",) * 3
    gives: Kind = "number"
    cost: int = 1  # time, in additions


def _call(function: str, count: int = 1, cost: int = 1) -> Spelling:
    arguments = ", ".join(f"{{number}} {{{i}}}" for i in range(count))
    return Spelling(f"call {{number}} @llvm.{function}({arguments})", cost=cost)


def _integer(steps: str, kind: Kind) -> Spelling:
    return Spelling(steps, (kind, kind), kind)


_AS_A_NUMBER = Spelling("bitcast {number} {0} to {number}", cost=0)
_PICK = "select {flag} {last}, {number} {1}, {number} {0}"
_ACROSS_LANES = "call {integer} @llvm.vector.reduce.{1}({mask} {0})\nicmp slt {integer} {last}, 0"
SPELLINGS = {
    "add": Spelling("fadd {number} {0}, {1}"),
    "sub": Spelling("fsub {number} {0}, {1}"),
    "mul": Spelling("fmul {number} {0}, {1}"),
    "div": Spelling("fdiv {number} {0}, {1}", cost=5),
    "neg": Spelling("fneg {number} {0}"),
    "min": Spelling("fcmp olt {number} {1}, {0}\n" + _PICK),
    "max": Spelling("fcmp ogt {number} {1}, {0}\n" + _PICK),
    "abs": _call("fabs"),
    "sqrt": _call("sqrt", cost=8),
    "floor": _call("floor"),
    "rint": _call("rint"),
    "copysign": _call("copysign", 2),
    "less": Spelling("fcmp olt {number} {0}, {1}", gives="flag"),
    "equal": Spelling("fcmp oeq {number} {0}, {1}", gives="flag"),
    "where": Spelling(
        "select {flag} {0}, {number} {1}, {number} {2}", ("flag", "number", "number")
    ),
    "indicator": _AS_A_NUMBER,
    "not": _integer("xor {mask} {0}, splat ({integer} -1)", "mask"),
    "and": _integer("and {mask} {0}, {1}", "mask"),
    "or": _integer("or {mask} {0}, {1}", "mask"),
    # These occur only in our own rewrites. The shifts move bits into or out of the exponent.
    "copy": _AS_A_NUMBER,
    "fma": _call("fma", 3),
    "add_bits": _integer("add {bits} {0}, {1}", "bits"),
    "sub_bits": _integer("sub {bits} {0}, {1}", "bits"),
    "and_bits": _integer("and {bits} {0}, {1}", "bits"),
    "shift_up": _integer("shl {bits} {0}, splat ({integer} {fraction})", "bits"),
    "shift_down": _integer("lshr {bits} {0}, splat ({integer} {fraction})", "bits"),
}
_CONVERSIONS: dict[tuple[Kind, Kind], str] = {
    ("number", "bits"): "bitcast {number} {0} to {bits}",
    ("bits", "number"): "bitcast {bits} {0} to {number}",
    ("flag", "mask"): "sext {flag} {0} to {mask}",
    ("mask", "flag"): "icmp slt {mask} {0}, zeroinitializer",
    ("mask", "number"): "and {mask} {0}, {one}\nbitcast {bits} {last} to {number}",
}


def spelling(op: str) -> Spelling:
    if op not in SPELLINGS:
        raise Unavailable(f"There is no machine code for {op}.")
    return SPELLINGS[op]


class Value(NamedTuple):
    name: str
    kind: Kind = "number"

    def __str__(self) -> str:
        return self.name


class Vectors:
    """Writes operations on `lanes` numbers at once into a function."""

    def __init__(self, code: Function, format: Format, lanes: int) -> None:
        self.code, self.format, self.lanes, self.size = code, format, lanes, format.bits // 8
        self.scalar, integer = SCALARS[format], f"i{format.bits}"
        elements = {"number": self.scalar, "bits": integer, "mask": integer, "flag": "i1"}
        self.types = {kind: f"<{lanes} x {element}>" for kind, element in elements.items()}
        one = int.from_bytes(struct.pack(format.code, 1), "little")
        self._words = self.types | {
            "integer": integer,
            "fraction": format.digits - 1,
            "one": f"splat ({integer} {one})",
        }

    def apply(self, op: str, *args: Value) -> Value:
        steps, takes, gives, _ = spelling(op)
        result = Value(self._write(steps, *map(self.converted, args, takes)), gives)
        return Value(self.converted(result, "mask"), "mask") if gives == "flag" else result

    def converted(self, x: Value, kind: Kind) -> str:
        return x.name if x.kind == kind else self._write(_CONVERSIONS[x.kind, kind], x.name)

    def constant(self, x: float) -> Value:
        return Value(f"splat ({self.scalar} 0x{struct.pack('>d', self.format.nearest(x)).hex()})")

    def cell(self, start: Value) -> Cell[Value]:
        return self.code.cell(self.types[start.kind], start, lambda name: Value(name, start.kind))

    def load(self, address: Integer) -> Value:
        return Value(self.code.load(self.types["number"], address))

    def store(self, x: Value, address: Integer) -> None:
        self.code.store(self.types["number"], self.converted(x, "number"), address)

    def of(self, scalars: Iterable[str]) -> Value:
        """One in each lane, from the first on."""
        vector, kind = "poison", self.types["number"]
        for lane, x in enumerate(scalars):
            vector = self.code.let(f"insertelement {kind} {vector}, {self.scalar} {x}, i64 {lane}")
        return Value(vector)

    def spread(self, scalar: str) -> Value:
        return self.shuffled(self.of([scalar]), [0] * self.lanes)

    def whole(self, x: Integer) -> Value:
        return self.spread(self.code.let(f"sitofp i64 {x} to {self.scalar}"))

    def shuffled(self, x: Value, lanes: Iterable[int], other: Value | None = None) -> Value:
        """These lanes of x, or beyond those of the other."""
        kind, places = self.types[x.kind], [f"i32 {lane}" for lane in lanes]
        sources = f"{kind} {x}, {kind} {other or 'poison'}, <{len(places)} x i32>"
        return Value(self.code.let(f"shufflevector {sources} <{', '.join(places)}>"), x.kind)

    def across(self, op: str, x: Value) -> Value:
        """All lanes combined in pairs, and the outcome in each."""
        for distance in (1 << i for i in range(self.lanes.bit_length() - 1)):
            x = self.apply(op, x, self.shuffled(x, (i ^ distance for i in range(self.lanes))))
        return x

    def any(self, test: Value) -> Integer:
        return self.code.flag(self._write(_ACROSS_LANES, test.name, "or"))

    def all(self, test: Value) -> Integer:
        return self.code.flag(self._write(_ACROSS_LANES, test.name, "and"))

    def _write(self, steps: str, *args: str) -> str:
        last = ""
        for step in steps.split("\n"):
            last = self.code.let(step.format(*args, last=last, **self._words))
        return last
