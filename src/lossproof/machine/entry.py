"""The way into any kernel of scores from Python, for arrays of any length and stride.

Strided columns and the last few rows go through a copy, so that every row meets the same code.
"""

from lossproof.formats import Format
from lossproof.machine.assembly import Integer, Word
from lossproof.machine.copying import Copy, Way
from lossproof.machine.jobs import Job
from lossproof.machine.processor import host
from lossproof.machine.spellings import SCALARS

# What a run returns. An unusual row fails a guard, is beyond the reach or has a NaN score: its
# results are those of plain arithmetic, for the caller to mend. Unfit operands are left untouched.
DONE, UNUSUAL, UNFIT = range(3)

_STAGED = 256  # rows that are copied at a time


def entry(format: Format) -> str:
    """Its settings are a kernel's "block", and how many columns, numbers and results that has."""
    code, size, lanes = Job(), format.bits // 8, host().lanes(format)
    block, inputs, numbers, results = (code.settings[i] for i in range(4))
    count, operands = inputs + code.call("llvm.ctpop", code.wanted), code.operands
    code.require((code.wanted >> results).equals(0) & (operands.count() > 0), UNFIT)
    operands[0].require_array(format, None, UNFIT)
    rows, given = operands[0].length(), code.space(numbers * size)

    # List the numbers, and each column's first address and stride.
    firsts, strides, table = (code.space(count * 8) for _ in range(3))
    columns, floats = code.counter(0), code.counter(0)
    with code.loop(0, operands.count()) as i:
        x, seen, read = operands[i], columns.get(), floats.get()
        with code.when(is_number := x.is_a(float)):
            code.require(seen.equals(inputs) & (read < numbers), UNFIT)
            code.store(SCALARS[format], x.number(format), given + read * size)
            floats.set(read + 1)
        with code.when(is_number.equals(0)):
            x.require_array(format, rows, UNFIT)
            width, limit = x.columns(), (seen < inputs).pick(inputs, count)
            code.require((width > x.last_axis()) & (seen + width <= limit), UNFIT)
            with code.loop(0, width) as j:
                firsts[seen + j], strides[seen + j] = x.at(0, j), x.stride()
            columns.set(seen + width)
    code.require(columns.get().equals(count) & floats.get().equals(numbers), UNFIT)

    longest, stage = code.counter(rows), code.space(count * (_STAGED * size))
    with code.loop(0, count) as i:
        longest.set(strides[i].equals(size).pick(longest.get(), _STAGED))
    first, stop = code.share(rows, lanes)
    start, status = code.counter(first), code.counter(DONE)

    def stage_each(way: Way, since: Word, until: Integer) -> None:
        with code.loop(since, until) as i, code.when(is_tail | strides[i].differs(size)):
            theirs = firsts[i] + row * strides[i]
            Copy(table[i], padded, theirs, taken, strides[i]).make(way, format)

    with code.repeat(lambda: start.get() < stop):
        left = (stop - (row := start.get())).at_most(longest.get())
        is_tail = left < lanes
        taken, padded = is_tail.pick(left, left & -lanes), is_tail.pick(lanes, left & -lanes)
        with code.loop(0, count) as i:
            is_copied = is_tail | strides[i].differs(size)
            table[i] = is_copied.pick(stage + i * (_STAGED * size), firsts[i] + row * size)
        stage_each("gather", 0, inputs)
        status.update("or", code.call(block, given, table, padded, code.wanted))
        stage_each("scatter", inputs, count)
        start.set(row + taken)
    return code.returning(status.get())
