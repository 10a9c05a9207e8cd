"""Sections as a complete LaTeX document that needs only TeX Live's recommended packages."""

import re
import textwrap
from collections.abc import Iterable
from typing import assert_never

from sympy import Basic

from lossproof.document import Block, Chain, Code, Figure, Section, Table, Text
from lossproof.render.latex_lines import break_lines, width
from lossproof.render.latex_math import RELATIONS, escape, latex_math

PAGE = 40.0  # ems, a little less than the text's width
_CODE_COLUMNS = 92
_PREAMBLE = r"""\documentclass[11pt,fleqn]{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern,microtype,amsmath,amssymb,graphicx,xcolor,booktabs,longtable,array,alltt}
\usepackage{parskip}
\usepackage[a4paper,margin=2.3cm]{geometry}
\allowdisplaybreaks
\raggedbottom
\setlength{\emergencystretch}{12em}
\setlength{\mathindent}{1em}
\setlength{\jot}{6pt}
% The rule that justifies a line, in the right margin.
\newcommand{\why}[1]{\tag*{\small\color{black!65}#1}}
% Maths that cannot be broken, shrunk to the width #1 if it is wider.
\newcommand{\fit}[2]{\resizebox{\ifdim\width>#1 #1\else\width\fi}{!}{$\displaystyle #2$}}
"""


def latex(title: str, sections: Iterable[Section]) -> str:
    parts = [
        _PREAMBLE + r"\begin{document}",
        rf"\begin{{center}}\LARGE {escape(title)}\end{{center}}",
    ]
    for section in sections:
        parts += [rf"\section{{{escape(section.title)}}}", *map(_block, section.blocks)]
    # A blank line before a display would set an empty line of text.
    body = "\n\n".join(parts).replace("\n\n\\begin{align*}", "\n\\begin{align*}")
    return body + "\n\n\\end{document}\n"


def chain_rows(chain: Chain, room: float) -> list[tuple[str, str, str]]:
    """For each printed line: what stands left of the alignment, right of it, and its rule."""
    left = latex_math(chain.start, room - 4)
    rows = []
    if not chain.steps or width(left) > room / 4:
        first, *rest = break_lines(left, room - 2)
        rows, left = [("", first, ""), *(("", rf"\qquad {line}", "") for line in rest)], ""
    room -= width(left) + 2
    for step in chain.steps:
        first, *rest = break_lines(latex_math(step.result, room - 4), room)
        lines = [f"{RELATIONS.get(step.relation, step.relation)} {first}"]
        lines += [rf"\qquad {line}" for line in rest]
        rows += [(left if i == 0 else "", line, "") for i, line in enumerate(lines)]
        rows[-1], left = (*rows[-1][:2], step.rule), ""
    return rows


def _block(block: Block) -> str:
    match block:
        case Text(parts):
            return "".join(_inline(part, PAGE) for part in parts)
        case Chain():
            return _chain(block)
        case Table():
            return _table(block)
        case Code(source):
            return _code(source)
        case Figure(file, caption):
            return (
                "\\begin{center}\\begin{minipage}{\\linewidth}\\centering\n"
                f"\\includegraphics[width=\\linewidth,height=9cm,keepaspectratio]{{{file}}}\\par\n"
                f"\\small {escape(caption)}\n\\end{{minipage}}\\end{{center}}"
            )
    assert_never(block)


def _fitted(line: str, room: float) -> str:
    """The estimate of a width is rough, so TeX itself measures whatever comes near the limit."""
    if width(line) < 0.85 * room:
        return line
    return rf"\fit{{{room:.1f}em}}{{{{}}{line}}}"


def _inline(part: str | Basic, room: float) -> str:
    if isinstance(part, str):
        return escape(part)
    lines = break_lines(latex_math(part, room * 0.7), room * 0.7)
    return " ".join(f"${_fitted(line, room)}$" for line in lines)


def _chain(chain: Chain) -> str:
    rows = chain_rows(chain, PAGE - 3)
    room = PAGE - max(width(left) for left, _, _ in rows)
    lines = []
    for left, right, rule in rows:
        reason = escape(rule)
        if len(rule) > 70:
            reason = rf"\parbox[t]{{0.8\linewidth}}{{\raggedleft {reason}}}"
        lines.append(f"{left} &{_fitted(right, room)}" + (rf" \why{{{reason}}}" if rule else ""))
    return "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}"


def _table(table: Table) -> str:
    def natural(cell: str | Basic) -> float:
        return 0.5 + (0.55 * len(cell) if isinstance(cell, str) else width(latex_math(cell)))

    wanted = [max(map(natural, column)) for column in zip(table.header, *table.rows, strict=True)]
    shares, left = [0.0] * len(wanted), PAGE + 2 - 1.2 * len(wanted)
    for served, column in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        shares[column] = min(wanted[column] * 1.1, left / (len(wanted) - served))
        left -= shares[column]

    def cell(content: str | Basic, share: float) -> str:
        if isinstance(content, str):  # a long word, such as a number, may have to break
            word = rf"\S{{{max(4, int(share * 1.8))}}}(?=\S)"
            pieces = re.split(f"({word})", content)
            return r"\allowbreak{}".join(map(escape, filter(None, pieces)))
        lines = break_lines(latex_math(content, share - 1), share)
        return r"\newline".join(rf"$\displaystyle {_fitted(line, share)}$" for line in lines)

    def row(cells: Iterable[str | Basic]) -> str:
        return r"\relax " + " & ".join(map(cell, cells, shares)) + r" \\"

    columns = "".join(rf">{{\raggedright\arraybackslash}}p{{{share:.1f}em}}" for share in shares)
    tall = any(r"\frac" in row(cells) for cells in table.rows)
    return "\n".join(
        [
            rf"\begin{{longtable}}{{@{{}}{columns}@{{}}}}",
            rf"\toprule {row(table.header)} \midrule \endhead",
            *(row(cells) + r" \addlinespace" * tall for cells in table.rows),
            r"\bottomrule \end{longtable}",
        ]
    )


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
