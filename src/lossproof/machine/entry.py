"""The way into a kernel from Python, for arrays of any length and stride.

Strided columns and the last few rows go through a copy, so that every row meets the same code.
"""

from lossproof.formats import Format
from lossproof.machine.arrays import Column, Operands
from lossproof.machine.assembly import Function
from lossproof.machine.processor import host
from lossproof.machine.spellings import SCALARS

# What a run returns. An unusual row fails a guard, is beyond the reach or has a NaN score: its
# results are those of plain arithmetic, for the caller to mend. Unfit operands are left untouched.
DONE, UNUSUAL, UNFIT = range(3)

_STAGED = 256  # rows that are copied at a time


def entry(format: Format, columns: int, numbers: int, results: int) -> str:
    """The function "rows", which checks its operands and hands them to "block"."""
    code, scalar = Function("rows", "ptr %operands, i64 %wanted"), SCALARS[format]
    operands, lanes = Operands(code, "%operands", format), host().lanes(format)
    count = code.integer("add", columns, code.let("call i64 @llvm.ctpop(i64 %wanted)"))
    code.require(
        code.integer("icmp eq", operands.count, code.integer("add", count, numbers)), UNFIT
    )
    code.require(code.integer("icmp ult", "%wanted", 1 << results), UNFIT)
    given = operands.numbers(range(columns, columns + numbers), UNFIT)

    def array(i: str) -> str:
        skipped = code.choose(code.integer("icmp slt", i, columns), "i64", 0, numbers)
        return operands[code.integer("add", i, skipped)]

    def is_strided(x: str) -> str:
        return code.integer("icmp ne", operands.stride(x), format.bits // 8)

    longest = code.cell("i64", 2**62)
    with code.loop(0, count) as i:
        operands.require_array(x := array(i), 1, UNFIT)
        lengths = operands.length(x), operands.length(operands[0])
        code.require(code.integer("icmp eq", *lengths), UNFIT)
        longest.set(code.choose(is_strided(x), "i64", _STAGED, longest.get()))
    table = code.space("ptr", columns + results)
    stage = code.space(scalar, (columns + results) * _STAGED)
    rows, status, step = operands.length(operands[0]), code.cell("i64", DONE), code.cell("i64", 0)
    with code.loop(0, rows, step) as start:
        left = code.integer("smin", code.integer("sub", rows, start), longest.get())
        whole = code.integer("and", left, -lanes)
        is_tail = code.integer("icmp eq", whole, 0)
        step.set(taken := code.choose(is_tail, "i64", left, whole))
        padded, last = code.integer("smax", whole, lanes), code.integer("sub", taken, 1)

        def staged(i: str) -> tuple[Column, str, str]:
            """A column from this row on, the place for its copy, and whether it needs one."""
            x, copy = array(i), code.at(stage, code.integer("mul", i, _STAGED), scalar)
            return operands.column(x, start), copy, code.let(f"or i1 {is_tail}, {is_strided(x)}")

        with code.loop(0, count) as i:
            column, copy, is_copied = staged(i)
            chosen = code.choose(is_copied, "ptr", copy, column.first)
            code.store("ptr", chosen, code.at(table, i, "ptr"))
            is_input = code.integer("icmp slt", i, columns)
            with code.when(is_copied), code.when(is_input), code.loop(0, padded) as row:
                number = code.load(scalar, column.at(code.integer("smin", row, last)))
                code.store(scalar, number, code.at(copy, row, scalar))
        call = f"call i64 @block(ptr {given}, ptr {table}, i64 {padded}, i64 %wanted)"
        status.update("or", code.let(call))
        with code.loop(columns, count) as i:
            column, copy, is_copied = staged(i)
            with code.when(is_copied), code.loop(0, taken) as row:
                code.store(scalar, code.item(scalar, copy, row), column.at(row))
    return code.returning(status.get())
