"""Estimate the width of LaTeX maths, and break it into lines where a typesetter would."""

import re

# One unit that no line break may enter: an environment's end, a command, or a character.
_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\}|\\\\(?:\[[^\]]*\])?|\\[A-Za-z]+|\\.|.", re.DOTALL)
_SPACED = ("+", "-", "=", "<", ">", r"\le", r"\leq", r"\ge", r"\geq", r"\ne", r"\neq", r"\in")
_WIDTHS = (
    dict.fromkeys(_SPACED, 1.23)
    | dict.fromkeys((r"\left", r"\right", r"\bigl", r"\bigr", r"\biggl", r"\biggr"), 0.08)
    | dict.fromkeys((" ", r"\text", r"\mathrm", r"\mathit", r"\mathbb", r"\operatorname"), 0.0)
    | dict.fromkeys((r"\hat", r"\bar", r"\tilde"), 0.0)
    | dict.fromkeys((r"\log", r"\exp", r"\lim", r"\sum", r"\to", r"\quad", r"\sqrt"), 1.5)
    | dict.fromkeys((r"\sinh", r"\cosh", r"\tanh", r"\max", r"\min", r"\iff", r"\qquad"), 2.2)
    | {
        r"\,": 0.17,
        ",": 0.45,
        "(": 0.4,
        ")": 0.4,
        "'": 0.3,
        r"\lvert": 0.2,
        r"\rvert": 0.2,
        r"\arctan": 3.0,
    }
)


def width(latex: str) -> float:
    """About how many ems `latex` takes in a display."""
    return _run(_TOKEN.findall(latex)[::-1])


def _run(tokens: list[str]) -> float:
    """Consume a group or an environment from the stack `tokens`, and give its width."""
    columns, column, cell = [0.0], 0, 0.0
    while tokens and tokens[-1] != "}" and not tokens[-1].startswith(r"\end"):
        if tokens[-1] == "&" or tokens[-1].startswith(r"\\"):
            column, cell = column + 1 if tokens.pop() == "&" else 0, 0.0
            columns += [0.0] * (column + 1 - len(columns))
        else:
            cell += _unit(tokens)
            columns[column] = max(columns[column], cell)
    del tokens[-1:]
    return sum(columns) + len(columns) - 1


def _unit(tokens: list[str]) -> float:
    token = tokens.pop() if tokens else " "
    if token == "{" or token.startswith(r"\begin"):
        return _run(tokens) + 1.2 * (token != "{")
    if token in (r"\frac", r"\dfrac"):
        return max(_unit(tokens), _unit(tokens)) + 0.3
    if token in ("^", "_"):
        return 0.75 * _unit(tokens)
    return _WIDTHS.get(token, 0.8 if token.isupper() or token in "mw" else 0.52)


def break_lines(latex: str, room: float) -> list[str]:
    """Lines of at most `room` ems if possible, broken as far outside brackets as can be."""
    if width(latex) <= room:
        return [latex]
    chunks = _chunks(latex)
    # best[j]: the cost of setting the first j chunks, and where the last of its lines starts
    best = [(0.0, 0)]
    widths = [width(text) for _, text in chunks]
    for end in range(1, len(chunks) + 1):
        options: list[tuple[float, int]] = []
        used = 0.0
        for start in range(end - 1, -1, -1):
            used += widths[start]
            if used > room - 2 and options:
                break
            slack = (1 - used / room) ** 2
            options.append((best[start][0] + 3 + chunks[start][0] + slack, start))
        best.append(min(options))
    lines, end = [], len(chunks)
    while end:
        start = best[end][1]
        line = "".join(text for _, text in chunks[start:end]).strip()
        lines.append(_detach(re.sub(r"^\\(,|cdot)", r"\\times", line)))
        end = start
    return lines[::-1]


def _chunks(latex: str) -> list[tuple[float, str]]:
    """The text between places where a line may break, each with the cost of a break before it."""
    chunks: list[tuple[float, str]] = [(0.0, "")]
    groups = brackets = 0
    for found in _TOKEN.finditer(latex):
        token, between = found[0], latex[found.start() - 1 : found.start()] == " "
        if not groups and between and token in (*_SPACED, r"\text", r"\,", r"\cdot"):
            chunks.append((4 * brackets + 5 * (token in (r"\,", r"\cdot")), ""))
        groups += token == "{" or token.startswith(r"\begin")
        groups -= token == "}" or token.startswith(r"\end")
        brackets += (token in ("(", r"\lvert")) - (token in (")", r"\rvert"))
        chunks[-1] = (chunks[-1][0], chunks[-1][1] + token)
        if token in (")", r"\rvert") and len(chunks) > 1 and not groups:
            cost, text = chunks[-1]  # the last term of a short bracket stays with the rest
            chunks[-1] = (cost + 6 * (cost >= 4 and width(text) < 6), text)
    return chunks


def _detach(line: str) -> str:
    """Give a fixed size to each bracket whose partner is on another line."""
    tokens, opened = _TOKEN.findall(line), []
    for place, token in enumerate(tokens):
        if token == r"\left":
            opened.append(place)
        elif token == r"\right" and opened:
            opened.pop()
        elif token == r"\right":
            tokens[place] = r"\biggr"
    return "".join(r"\biggl" if place in opened else t for place, t in enumerate(tokens))
