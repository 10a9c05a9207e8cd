"""Writing a function in LLVM's text, with Python's `with` for its loops and branches."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

Integer = str | int  # an i64, by its name or its value


class Function:
    """It returns an i64. Its parameters are given as in LLVM, such as "ptr %x, i64 %n"."""

    def __init__(self, name: str, parameters: str) -> None:
        self._head = f"define i64 @{name}({parameters}) nounwind noinline {{\nentry:"
        self._cells: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self.block = "entry"  # the one being written

    def returning(self, value: Integer) -> str:
        """The function's text."""
        return "\n".join([self._head, *self._cells, *self._lines, f"ret i64 {value}\n}}\n"])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        """The name of its result."""
        self.do(f"{(name := f'%v{next(self._numbers)}')} = {instruction}")
        return name

    def integer(self, op: str, a: Integer, b: Integer) -> str:
        """`op` is an instruction such as "add" or "icmp slt", or else "smin" or "smax"."""
        if op in ("smin", "smax"):
            return self.let(f"call i64 @llvm.{op}(i64 {a}, i64 {b})")
        return self.let(f"{op} i64 {a}, {b}")

    def choose(self, test: str, kind: str, a: Integer, b: Integer) -> str:
        return self.let(f"select i1 {test}, {kind} {a}, {kind} {b}")

    def at(self, pointer: str, index: Integer, kind: str = "i8") -> str:
        return self.let(f"getelementptr {kind}, ptr {pointer}, i64 {index}")

    def load(self, kind: str, pointer: str) -> str:
        return self.let(f"load {kind}, ptr {pointer}, align 1")

    def store(self, kind: str, value: Integer, pointer: str) -> None:
        self.do(f"store {kind} {value}, ptr {pointer}, align 1")

    def item(self, kind: str, array: str, index: Integer) -> str:
        return self.load(kind, self.at(array, index, kind))

    def space(self, kind: str, count: int = 1) -> str:
        """An array on the stack."""
        name = f"%v{next(self._numbers)}"
        self._cells.append(f"{name} = alloca {kind}, i64 {count}, align 64")
        return name

    def cell(self, kind: str, value: Integer) -> "Cell":
        cell = Cell(self, kind, self.space(kind))
        cell.set(value)
        return cell

    def require(self, test: str, status: int) -> None:
        """Return `status` unless the test holds."""
        failed, after = self._label(), self._label()
        self._enter(failed, f"br i1 {test}, label %{after}, label %{failed}")
        self._enter(after, f"ret i64 {status}")

    @contextmanager
    def when(self, test: str) -> Iterator[None]:
        inside, after = self._label(), self._label()
        self._enter(inside, f"br i1 {test}, label %{inside}, label %{after}")
        yield
        self._enter(after)

    @contextmanager
    def loop(self, start: Integer, stop: Integer, step: "int | Cell" = 1) -> Iterator[str]:
        """As `range`. A step that is a cell is read at the end of each turn."""
        counter, top = self.cell("i64", start), self._label()
        with self.when(self.integer("icmp slt", start, stop)):
            self._enter(top)
            yield (index := counter.get())
            following = self.integer("add", index, step.get() if isinstance(step, Cell) else step)
            counter.set(following)
            goes_on, after = self.integer("icmp slt", following, stop), self._label()
            self._enter(after, f"br i1 {goes_on}, label %{top}, label %{after}")

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _enter(self, block: str, jump: str = "") -> None:
        self._lines += [jump or f"br label %{block}", f"{block}:"]
        self.block = block


@dataclass(frozen=True)
class Cell:
    """A variable, which may be set again."""

    function: Function
    kind: str
    pointer: str

    def get(self) -> str:
        return self.function.load(self.kind, self.pointer)

    def set(self, value: Integer) -> None:
        self.function.store(self.kind, value, self.pointer)

    def update(self, op: str, value: Integer) -> None:
        self.set(self.function.let(f"{op} {self.kind} {self.get()}, {value}"))
