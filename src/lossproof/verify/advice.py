"""Why a formula is refused, and the narrower domain that would avoid the trouble."""

import contextlib
import math
from collections.abc import Iterator

from lossproof import effort
from lossproof.errors import AccuracyError
from lossproof.formula.domain import read_domains
from lossproof.formula.reading import Formula
from lossproof.oracle.points import Point
from lossproof.verify.report import Report

# From the mildest to the most drastic.
_NARROWINGS = (
    "{} >= 0", "{} > 0", "{} > -1", "{} >= 1", "{} > 1",
    "{} <= 1", "{} < 1", "{} < 0", "{} > 2", "{} < 2",
    "{} in [0, 1]", "{} in (0, 1)", "{} in (-1, 1)", "{} in (1, 2)",
    "{} in [-1e100, 1e100]", "{} in [1e-100, 1e100]", "{} in [-700, 700]", "{} in [1e-6, 1e6]",
    "{} in [-30, 30]", "{} in [0.01, 100]", "{} in [0.1, 10]",
)  # fmt: skip


@contextlib.contextmanager
def refusing_long_work() -> Iterator[None]:
    try:
        with effort.limited():
            yield
    except effort.Exhausted:
        message = (
            "No accurate code was found within the limit on effort. Simplify the formula, or "
            "narrow the domains of its symbols with `assume`."
        )
        raise AccuracyError(message, Report({}, message)) from None


def refusal(formula: Formula, trouble: str, failures: list[Point], passes: list[Point]) -> str:
    """`trouble` completes a sentence that ends with the plainest of the failing points."""
    plainest = min(
        failures, key=lambda p: sum(abs(math.frexp(x)[1]) + len(repr(x)) / 4 for x in p.values())
    )
    place = ", ".join(f"{name} = {x!r}" for name, x in plainest.items())
    narrowed = _narrow(formula, failures, passes)
    if not narrowed:
        return f"{trouble} at {place}. Narrow the domain to leave out such inputs, with `assume`."
    options = " ".join(f"--assume '{text}'" for text in narrowed)
    return (
        f"{trouble} at {place}. Narrow the domain: try {options}, or in Python assume={narrowed!r}."
    )


def _narrow(formula: Formula, failures: list[Point], passes: list[Point]) -> list[str]:
    """A few assumptions that leave out every failure, chosen greedily to keep what passed."""
    options = {
        text: (s.name, read_domains([text])[s.name].float_limits(), place)
        for place, pattern in enumerate(_NARROWINGS)
        for s, domain in formula.domains.items()
        if not domain.values and (text := pattern.format(s.name))
    }

    def kept(points: list[Point], text: str) -> list[Point]:
        name, (low, high), _ = options[text]
        return [point for point in points if low <= point[name] <= high]

    def merit(text: str) -> float:
        """Failures left out for each pass lost. The order of the options breaks near ties."""
        left = len(kept(passes, text))
        if any(domain.values for domain in read_domains([*chosen, text] if left else []).values()):
            return 0  # z >= 1 with z <= 1 is no domain to offer
        excluded = len(failures) - len(kept(failures, text)) if left else 0
        return excluded / (len(passes) * 1.3 - left + 1) * 0.96 ** options[text][2]

    chosen: list[str] = []
    while failures and len(chosen) < 6 and merit(best := max(options, key=merit)) > 0:
        name, (low, high), _ = options[best]
        wider = [
            t
            for t in chosen
            if options[t][0] == name and options[t][1][0] <= low and high <= options[t][1][1]
        ]
        chosen = [text for text in chosen if text not in wider] + [best]
        failures, passes = kept(failures, best), kept(passes, best)
    return [] if failures else chosen
