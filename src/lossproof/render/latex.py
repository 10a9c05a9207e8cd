"""Sections as LaTeX that needs only TeX Live's recommended packages."""

import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from sympy import Basic

from lossproof.document import Block, Chain, Code, Figure, Section, Table, Text
from lossproof.render.latex_lines import break_lines, width
from lossproof.render.latex_math import RELATIONS, escape, latex_math, with_names

PAGE = 40.0  # ems, a little less than the text's width
_CODE_COLUMNS = 92
_MORE = r"\qquad"  # starts a line that continues the one above
_PREAMBLE = r"""\documentclass[11pt,fleqn]{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern,microtype,amsmath,amssymb,graphicx,xcolor,booktabs,longtable,array,alltt}
\usepackage{parskip}
\usepackage[a4paper,margin=2.3cm]{geometry}
\allowdisplaybreaks
\raggedbottom
\sloppy
\setlength{\emergencystretch}{20em}
\setlength{\mathindent}{1em}
\setlength{\jot}{6pt}
% The rule that justifies a line, in the right margin.
\newcommand{\why}[1]{\tag*{\small\color{black!65}#1}}
% Maths that cannot be broken, shrunk to the width #1 if it is wider.
\newcommand{\fit}[2]{\resizebox{\ifdim\width>#1 #1\else\width\fi}{!}{$\displaystyle #2$}}
"""
# What a fragment may need of its host, by a sign of its use.
_PACKAGES = {
    "graphicx": r"\fit{",
    "array": r"\arraybackslash",
    "booktabs": r"\toprule",
    "longtable": "{longtable}",
    "alltt": "{alltt}",
}
_COMMANDS = {
    r"\why": r"\providecommand{\why}[1]{\tag*{\small #1}}",
    r"\fit": _PREAMBLE.splitlines()[-1].replace("newcommand", "providecommand"),
}


def latex(title: str, sections: Iterable[Section]) -> str:
    heading = [rf"\begin{{center}}\LARGE {escape(title)}\end{{center}}"] if title else []
    parts = [_PREAMBLE + r"\begin{document}", *heading]
    for section in sections:
        parts += _section(section, "section")
    return _joined([*parts, r"\end{document}"])


def latex_fragment(title: str, sections: Sequence[Section]) -> str:
    """For \\input in another document. A single section has no heading."""
    parts = [rf"\section*{{{escape(title)}}}"] if title else []
    for section in sections:
        parts += _section(section, "subsection*") if len(sections) > 1 else _blocks(section.blocks)
    body = _joined(parts)
    packages = ["amsmath", "amssymb", *(name for name, use in _PACKAGES.items() if use in body)]
    commands = [line for name, line in _COMMANDS.items() if f"{name}{{" in body]
    return "\n".join([rf"% Needs \usepackage{{{','.join(packages)}}}", *commands, body])


def _section(section: Section, command: str) -> list[str]:
    display_first = any(isinstance(block, Chain) for block in section.blocks[:1])
    closer = r"\vspace{-\baselineskip}" * display_first
    return [rf"\{command}{{{escape(section.title)}}}{closer}", *_blocks(section.blocks)]


def _joined(parts: Iterable[str]) -> str:
    """A blank line before a display would set an empty line of text."""
    return "\n\n".join(parts).replace("\n\n\\begin{align*}", "\n\\begin{align*}") + "\n"


def _left(chain: Chain) -> str:
    """What stands left of the first relation. A long start has lines of its own instead."""
    left = latex_math(chain.start)
    return left if chain.steps and width(left) <= PAGE / 5 else ""


def chain_rows(chain: Chain, room: float) -> list[tuple[str, str, str]]:
    """For each printed line: what stands left of the alignment, right of it, and its rule."""
    rows: list[tuple[str, str, str]] = []
    left = _left(chain)
    lines = [(RELATIONS.get(s.relation, s.relation), s.result, s.rule) for s in chain.steps]
    for relation, expr, rule in lines if left else [("", chain.start, ""), *lines]:
        first, *rest = break_lines(latex_math(expr, room - 3), room - 1.5)
        rows += [(left, f"{relation} {first}", ""), *(("", f"{_MORE} {r}", "") for r in rest)]
        rows[-1], left = (*rows[-1][:2], rule), ""
    return rows


def _blocks(blocks: Iterable[Block]) -> Iterator[str]:
    """Neighbouring chains share a display, and so an alignment."""
    for are_chains, run in itertools.groupby(blocks, lambda block: isinstance(block, Chain)):
        group: list = list(run)
        yield from [_chains(group)] if are_chains else map(_block, group)


def _block(block: Text | Table | Code | Figure) -> str:
    match block:
        case Text(parts):
            return "".join(_inline(part, PAGE) for part in parts)
        case Table():
            return _table(block)
        case Code(source):
            return _code(source)
        case Figure(file, caption, is_tall):
            size = f"width=\\linewidth,height={20 if is_tall else 9}cm,keepaspectratio"
            return (
                "\\begin{center}\\begin{minipage}{\\linewidth}\\centering\n"
                f"\\includegraphics[{size}]{{{file}}}\\par\n"
                f"\\small {escape(caption)}\n\\end{{minipage}}\\end{{center}}"
            )
    assert_never(block)


def _fitted(line: str, room: float) -> str:
    """The estimate of a width is rough, so TeX itself measures whatever comes near the limit."""
    if width(line) < 0.85 * room:
        return line
    operand = "" if line.startswith("-") else "{}"  # keeps the space round a leading relation
    return rf"\fit{{{room:.1f}em}}{{{operand}{line}}}"


def _inline(part: str | Basic, room: float) -> str:
    if isinstance(part, str):
        return _text(part)
    first, *rest = break_lines(latex_math(part, room * 0.7), room * 0.7)
    lines = first, *("{}" + line for line in rest)  # so that a leading + is spaced as in a sum
    return " ".join(f"${_fitted(line, room)}$" for line in lines)


def _chains(chains: list[Chain]) -> str:
    room = PAGE - 1 - max(width(_left(chain)) for chain in chains)
    displays = []
    for chain in chains:
        rows, lines = chain_rows(chain, room), []
        for place, (left, right, rule) in enumerate(rows):
            continued = right.startswith(_MORE) and len(rows) < 20
            tied = continued or place in (1, len(rows) - 1)  # to the line above, on one page
            line_break = "" if not place else " \\\\*\n" if tied else " \\\\\n"
            lines.append(f"{line_break}{left} &{_fitted(right, room + 1)}{_why(rule)}")
        displays.append("".join(lines))
    return "\\begin{align*}\n" + " \\\\[1.5ex]\n".join(displays) + "\n\\end{align*}"


def _text(text: str) -> str:
    """Plain text, in which a letter that stands alone is a variable."""
    pieces = re.split(
        r"(?<![A-Za-z\d_'’.\\])(d[a-z]/d[a-z]|[b-zB-HJ-Z])(?![A-Za-z\d_'’]|\.\w)", text
    )
    return "".join(f"${piece}$" if n % 2 else escape(piece) for n, piece in enumerate(pieces))


def _why(rule: str) -> str:
    text = with_names(rule, _text)
    if len(rule) > 70:
        text = rf"\parbox[t]{{0.8\linewidth}}{{\raggedleft {text}}}"
    return rf" \why{{{text}}}" if rule else ""


def _table(table: Table) -> str:
    def natural(cell: str | Basic) -> float:
        if isinstance(cell, str):
            typical = 0.6 + sum(0.52 if letter.isascii() else 1.0 for letter in cell)
            return max(typical, 0.5 * len(cell) + 0.35 * len(re.findall("[mwA-Z]", cell)))
        return (0.3 + width(latex_math(cell))) * 1.1

    wanted = [max(map(natural, column)) for column in zip(table.header, *table.rows, strict=True)]
    shares, left = [0.0] * len(wanted), PAGE + 2 - 1.2 * len(wanted)
    for served, column in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        shares[column] = min(wanted[column], left / (len(wanted) - served))
        left -= shares[column]

    def cell(content: str | Basic, share: float) -> str:
        if isinstance(content, str):  # a long word, such as a number, may have to break
            pieces = re.split(rf"(\S{{{max(4, int(share * 1.9))}}}(?=\S))", content)
            return (
                _text(content) if len(pieces) == 1 else r"\allowbreak{}".join(map(escape, pieces))
            )
        lines = break_lines(latex_math(content, share - 1), share)
        return r"\newline".join(rf"$\displaystyle {_fitted(line, share)}$" for line in lines)

    def row(cells: Iterable[str | Basic]) -> str:
        return r"\relax " + " & ".join(map(cell, cells, shares)) + r" \\"

    columns = "".join(rf">{{\raggedright\arraybackslash}}p{{{share:.1f}em}}" for share in shares)
    rows = list(map(row, table.rows))
    tall = any(r"\frac" in line for line in rows)
    body = ("\n\\addlinespace" * tall + "\n").join(rows)
    head = rf"{{@{{}}{columns}@{{}}}}" + "\n" + rf"\toprule {row(table.header)} \midrule"
    if len(body) < 2500 and len(rows) <= 12:  # short enough to keep on one page
        whole = _environment("tabular", f"{head}\n{body}\n\\bottomrule")
        return _environment("center", whole) + r"\smallskip"
    return _environment("longtable", f"{head} \\endhead\n\\bottomrule \\endfoot\n{body}")


def _environment(name: str, content: str) -> str:
    return f"\\begin{{{name}}}{content}\n\\end{{{name}}}"


def _code(source: str) -> str:
    def verbatim(letter: str) -> str:
        if letter == "'":
            return r"\textquotesingle{}"
        if letter.isascii() and letter.isprintable() and letter not in "\\{}":
            return letter
        spelled = escape(letter)
        return rf"\({spelled[1:-1]}\)" if spelled.startswith("$") else spelled

    lines = (
        "".join(map(verbatim, piece))
        for line in source.strip("\n").splitlines()
        for piece in textwrap.wrap(line, _CODE_COLUMNS, subsequent_indent=" " * 8) or [""]
    )
    return "{\\footnotesize\\begin{alltt}\n" + "\n".join(lines) + "\n\\end{alltt}}"
