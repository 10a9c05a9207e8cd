"""Sections as plain Unicode text."""

import re
import shutil
import textwrap
from collections.abc import Iterable
from typing import assert_never

from sympy import Basic, MatrixBase, Piecewise, true

from lossproof.document import Block, Chain, Code, Figure, Section, Table, Text
from lossproof.render.ordering import cases
from lossproof.render.unicode_math import RELATIONS, unicode_math

_GLUE = "\xa0"  # a space at which a line is not broken
_NARROWEST, _WIDEST = 40, 110  # columns in which a calculation still reads well
_BOLD, _DIM, _PLAIN = "\x1b[1m", "\x1b[2m", "\x1b[0m"


def terminal(
    title: str, sections: Iterable[Section], columns: int = 100, styled: bool = False
) -> str:
    """`styled` adds bold headings and dim rules, as ANSI codes, and fits the terminal's width."""
    if styled:
        columns = max(_NARROWEST, min(shutil.get_terminal_size((columns, 0)).columns, _WIDEST))
    parts = [_heading(title, "═")] if title else []
    for section in sections:
        parts += [_heading(section.title, "─"), *(_block(b, columns) for b in section.blocks)]
    text = "\n\n".join(parts).replace(_GLUE, " ") + "\n"
    return text if styled else re.sub(r"\x1b\[\dm", "", text)


def _heading(title: str, rule: str) -> str:
    return f"{_BOLD}{_inline(title)}{_PLAIN}\n{rule * len(title)}"


def _inline(part: str | Basic) -> str:
    if isinstance(part, str):
        return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", part)
    if len(text := unicode_math(part)) < 30:
        return text.replace(" ", _GLUE)
    text, opened = re.sub(r"(?<!;) (?![+−=·] |and |or )", _GLUE, text), []
    for place, letter in enumerate(text):  # a short bracket is never broken
        if letter == "(":
            opened.append(place)
        elif letter == ")" and opened and place - (start := opened.pop()) < 40:
            text = text[:start] + text[start:place].replace(" ", _GLUE) + text[place:]
    return text


def _wrap(text: str, columns: int, first: str = "", later: str = "") -> list[str]:
    lines = textwrap.wrap(
        text, columns, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )
    return lines or [first]


def _block(block: Block, columns: int) -> str:
    match block:
        case Text(parts):
            return "\n".join(_wrap("".join(map(_inline, parts)), columns))
        case Chain():
            return _chain(block, columns)
        case Table():
            return _table(block, columns)
        case Code(source):
            return textwrap.indent(source.strip("\n"), "    ")
        case Figure(file, caption):
            return "\n".join(_wrap(_inline(f"[{file}] {caption}"), columns))
    assert_never(block)


def _display(expr: Basic, columns: int, lead: str) -> list[str]:
    """`expr` after `lead`, with each of its cases or rows on a line of its own."""
    indent = " " * len(lead)
    if isinstance(expr, MatrixBase) and len(lead + (rows := _matrix(expr))[0]) <= columns:
        return [lead + rows[0], *(indent + row for row in rows[1:])]
    if not isinstance(expr, Piecewise):
        return _wrap(_inline(expr), columns, lead, indent + "  ")
    values = [_inline(value) for value, _ in cases(expr)]
    widest = max((len(value) for value in values if len(value) < columns / 2), default=0)
    lines = []
    for value, (_, test) in zip(values, cases(expr), strict=True):
        when = "otherwise" if test == true else f"if{_GLUE}{_inline(test)}"
        lines += _wrap(f"{value.ljust(widest)}   {when}", columns - len(lead) - 2, "", "  ")
    braces = "⎧" + "⎪" * (len(lines) - 2) + "⎩"
    leads = [lead, *[indent] * len(lines)]
    return [f"{a}{brace} {line}" for a, brace, line in zip(leads, braces, lines, strict=False)]


def _matrix(matrix: MatrixBase) -> list[str]:
    rows = [list(map(_inline, row)) for row in matrix.tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ["⎡⎤", *["⎢⎥"] * (len(rows) - 2), "⎣⎦"]
    lines = ("   ".join(map(str.ljust, row, widths)) for row in rows)
    return [f"{side[0]} {line} {side[1]}" for side, line in zip(sides, lines, strict=True)]


def _chain(chain: Chain, columns: int) -> str:
    left = _inline(chain.start)
    rows: list[tuple[str, str]] = []
    if not chain.steps or len(left) > columns / 4:
        rows, left = [(line, "") for line in _wrap(left, columns, "  ", " " * 6)], " "
    for step in chain.steps:
        lead = f"  {left} {RELATIONS.get(step.relation, step.relation)} "
        *lines, last = _display(step.result, columns, lead)
        rows += [*((line, "") for line in lines), (last, _inline(step.rule))]
        left = " " * len(left)
    longest = max(len(rule) for _, rule in rows)
    tab = min(max(len(line) for line, _ in rows) + 3, max(columns - longest, 0))
    printed = []
    for line, rule in rows:
        if rule and len(line) + 2 <= tab:
            printed.append(f"{line.ljust(tab)}{_DIM}{rule}{_PLAIN}")
        else:
            below = _wrap(rule, columns, " " * tab, " " * tab) if rule else []
            printed += [line, *(_DIM + piece + _PLAIN for piece in below)]
    return "\n".join(printed)


def _table(table: Table, columns: int) -> str:
    rows = [list(map(_inline, row)) for row in (table.header, *table.rows)]
    widths = [max(1, *map(len, column)) for column in zip(*rows, strict=True)]
    while sum(widths) + 2 * len(widths) > columns and max(widths) > 8:
        widths[widths.index(max(widths))] -= 1
    lines = []
    for row in (rows[0], ["─" * n for n in widths], *rows[1:]):
        cells = list(map(_wrap, row, widths))
        for i in range(max(map(len, cells))):
            parts = ("".join(c[i : i + 1]).ljust(n) for c, n in zip(cells, widths, strict=True))
            lines.append(f"  {'  '.join(parts)}".rstrip())
    return "\n".join(lines)
