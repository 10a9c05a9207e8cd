"""Sections as Markdown with LaTeX maths, for GitHub and notebooks."""

import re
from collections.abc import Iterable
from typing import assert_never

from sympy import Basic

from lossproof.document import Block, Chain, Code, Figure, Section, Table, Text
from lossproof.render.latex import PAGE, chain_rows
from lossproof.render.latex_math import escape, latex_math, with_names


def markdown(title: str, sections: Iterable[Section]) -> str:
    parts = [f"# {_inline(title)}\n"] if title else []
    for section in sections:
        parts += [f"## {_inline(section.title)}\n", markdown_blocks(section.blocks)]
    return "\n".join(parts)


def markdown_blocks(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _block(block: Block) -> str:
    match block:
        case Text(parts):
            return "".join(map(_inline, parts))
        case Chain():
            rows = (
                f"{left} &{right}" + (f" && {_rule(rule)}" if rule else "")
                for left, right, rule in chain_rows(block, PAGE - 8)
            )
            body = " \\\\\n".join(row.strip() for row in rows)
            return f"$$\n\\begin{{aligned}}\n{body}\n\\end{{aligned}}\n$$"
        case Table(header, cells):
            lines = [map(_inline, header), ["---"] * len(header), *(map(_inline, r) for r in cells)]
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
        case Code(source):
            fence = max(["``", *re.findall("`+", source)], key=len) + "`"
            return f"{fence}python\n{source.strip()}\n{fence}"
        case Figure(file, caption):
            return f"![{_inline(caption)}]({file})\n\n*{_inline(caption)}*"
    assert_never(block)


def _rule(rule: str) -> str:
    """MathJax and KaTeX share few commands inside \\text, so signs stand outside it."""
    text = with_names(rule, lambda words: escape(re.sub(r"[\\^~_$#%&{}]", " ", words)))
    pieces = re.split(r"(?<!\\)\$", text.replace("$|$", r"$\vert$"))
    return " ".join(p if i % 2 else rf"\text{{{p}}}" for i, p in enumerate(pieces) if p)


def _inline(part: str | Basic) -> str:
    if isinstance(part, str):
        return re.sub(r"[\\`*_\[\]|$#~&]|<(?! )", r"\\\g<0>", re.sub(r"\s", " ", part))
    # GitHub reads a backslash before punctuation as its own escape, and | as the end of a cell.
    spelled = {r"\,": "", r"\{": r"\lbrace ", r"\}": r"\rbrace ", r"\|": r"\Vert ", "|": r"\vert "}
    text = re.sub(r"\\\\|\\[,{}|]|\|", lambda m: spelled.get(m[0], m[0]), latex_math(part))
    return f"${' '.join(text.split())}$"
