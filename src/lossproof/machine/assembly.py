"""Writing a function in LLVM's text, with Python's operators, and `with` for loops and branches."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

Word: TypeAlias = "Integer | int"
Held = TypeVar("Held")


def _operator(instruction: str) -> Callable[["Integer", Word], "Integer"]:
    def apply(a: "Integer", b: Word) -> "Integer":
        result = a.code.let(f"{instruction} i64 {a}, {b}")
        return a.code.flag(result) if "icmp" in instruction else Integer(a.code, result)

    return apply


class Integer:
    """An i64: a count, an address, or a test, which holds unless it is 0."""

    def __init__(self, code: "Function", name: str) -> None:
        self.code, self._name = code, name

    def __str__(self) -> str:
        return self._name

    __add__, __sub__ = _operator("add"), _operator("sub")
    __mul__, __floordiv__ = _operator("mul"), _operator("sdiv")
    __and__, __or__, __rshift__ = _operator("and"), _operator("or"), _operator("lshr")
    __lt__, __le__ = _operator("icmp slt"), _operator("icmp sle")
    __gt__, __ge__ = _operator("icmp sgt"), _operator("icmp sge")
    equals, differs = _operator("icmp eq"), _operator("icmp ne")

    def at_most(self, other: Word) -> "Integer":
        return self.code.call("llvm.smin", self, other)

    def pick(self, then: Word, otherwise: Word) -> "Integer":
        return self.code.integer(f"select i1 {self.bit()}, i64 {then}, i64 {otherwise}")

    def bit(self) -> str:
        """The test, as an i1."""
        return self.code.let(f"icmp ne i64 {self}, 0")

    def __getitem__(self, index: Word) -> "Integer":
        """Of the array of i64 at this address."""
        return Integer(self.code, self.code.load("i64", self + index * 8))

    def __setitem__(self, index: Word, value: Word) -> None:
        self.code.store("i64", value, self + index * 8)


class Function:
    """Its parameters and its result are i64."""

    def __init__(self, name: str, *parameters: str) -> None:
        self.parameters = [Integer(self, f"%{each}") for each in parameters]
        listed = ", ".join(f"i64 {each}" for each in self.parameters)
        self._head = [f"define i64 @{name}({listed}) nounwind noinline {{", "entry:"]
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self.block = "entry"  # the one being written

    def returning(self, value: Word = 0) -> str:
        """The function's text."""
        return "\n".join([*self._head, *self._lines, f"ret i64 {value}", "}\n"])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        """The name of its result."""
        self.do(f"{(name := f'%v{next(self._numbers)}')} = {instruction}")
        return name

    def integer(self, instruction: str) -> Integer:
        return Integer(self, self.let(instruction))

    def flag(self, bit: str) -> Integer:
        return self.integer(f"zext i1 {bit} to i64")

    def call(self, function: "str | Word", *arguments: Word) -> Integer:
        """By its name or by its address."""
        target = f"@{function}" if isinstance(function, str) else self.pointer(function)
        return self.integer(f"call i64 {target}({', '.join(f'i64 {x}' for x in arguments)})")

    def pointer(self, address: Word) -> str:
        return self.let(f"inttoptr i64 {address} to ptr")

    def load(self, kind: str, address: Word) -> str:
        return self.let(f"load {kind}, ptr {self.pointer(address)}, align 1")

    def store(self, kind: str, value: object, address: Word) -> None:
        self.do(f"store {kind} {value}, ptr {self.pointer(address)}, align 1")

    def prefetch(self, address: Word) -> None:
        """Any address will do."""
        self.do(f"call void @llvm.prefetch(ptr {self.pointer(address)}, i32 0, i32 3, i32 1)")

    def space(self, size: Word) -> Integer:
        """The address of so many bytes on the stack."""
        return self.integer(f"ptrtoint ptr {self.let(f'alloca i8, i64 {size}, align 64')} to i64")

    def cell(self, kind: str, value: object, wrap: Callable[[str], Held]) -> "Cell[Held]":
        cell = Cell(self, kind, f"%v{next(self._numbers)}", wrap)
        self._head.append(f"{cell.pointer} = alloca {kind}")
        cell.set(value)
        return cell

    def counter(self, value: Word) -> "Cell[Integer]":
        return self.cell("i64", value, lambda name: Integer(self, name))

    def require(self, test: Integer, status: int) -> None:
        """Return `status` unless the test holds."""
        failed, after = self._label(), self._label()
        self._enter(failed, f"br i1 {test.bit()}, label %{after}, label %{failed}")
        self._enter(after, f"ret i64 {status}")

    @contextmanager
    def when(self, test: Integer) -> Iterator[None]:
        inside, after = self._label(), self._label()
        self._enter(inside, f"br i1 {test.bit()}, label %{inside}, label %{after}")
        yield
        self._enter(after)

    @contextmanager
    def repeat(self, test: Callable[[], Integer]) -> Iterator[None]:
        """As `while`."""
        top, after = self._label(), self._label()
        self._enter(top, f"br i1 {test().bit()}, label %{top}, label %{after}")
        yield
        self._enter(after, f"br i1 {test().bit()}, label %{top}, label %{after}")

    @contextmanager
    def loop(self, start: Word, stop: Word, step: Word = 1) -> Iterator[Integer]:
        """As `range`."""
        counter = self.counter(start)
        with self.repeat(lambda: counter.get() < stop):
            yield (index := counter.get())
            counter.set(index + step)

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _enter(self, block: str, jump: str = "") -> None:
        self._lines += [jump or f"br label %{block}", f"{block}:"]
        self.block = block


@dataclass(frozen=True)
class Cell(Generic[Held]):
    """A variable, which may be set again."""

    code: Function
    kind: str
    pointer: str
    wrap: Callable[[str], Held]

    def get(self) -> Held:
        return self.wrap(self.code.let(f"load {self.kind}, ptr {self.pointer}"))

    def set(self, value: object) -> None:
        self.code.do(f"store {self.kind} {value}, ptr {self.pointer}")

    def update(self, instruction: str, value: object) -> None:
        self.set(self.code.let(f"{instruction} {self.kind} {self.get()}, {value}"))
