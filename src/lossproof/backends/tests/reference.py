"""The rows that a generated test file lists: those with their true results, and those to refuse."""

import itertools
import math
from collections.abc import Iterator, Sequence

import sympy as sp

from lossproof.algebra import sampling
from lossproof.algebra.box import Box
from lossproof.backends.names import identifier
from lossproof.backends.tests import probes, properties
from lossproof.backends.tests.probes import Row
from lossproof.formula.reading import Formula
from lossproof.oracle.reference import ALLOWED, EPSILON, FORGIVEN, Oracle, Truth, allow
from lossproof.program.kernelset import DERIVATIVES

_SETTINGS = 6  # of all but the score that moves
_BESIDE = (0.0, 1e-6, 0.125, 0.75)  # distances from zero, the label, each kink and each end
_TAILS = (1e-300, 1e-17, 0.3, 1, 1.5, 2.5, 4, 7, 12, 20, 37, 90, 700, 1e3, 1e5, 1e17, 1e160, 1e300)
_SHORT, _STEPS_ACROSS = 100, 7  # a domain this short is crossed in even steps too
_MARGIN = 1.5  # on a tolerance, so that printing it with one digit never tightens it
_UNKNOWN = "nan nan"


def settings(formula: Formula, score: sp.Symbol) -> list[Row]:
    return sampling.settings(probes.along(Box.around(formula), score), _SETTINGS)


def table(formula: Formula, links: Sequence[sp.Expr], columns: Sequence[str]) -> str:
    """A line for each row: its inputs, then each entry of each kernel with its tolerance."""
    rows = [row for row in _rows(formula) if _is_served(formula, row)]
    loss, *predicted = (Oracle(formula, x).over(rows) for x in (None, *links))
    allow(itertools.chain(loss, *predicted))
    orders = (probes.entries(formula, order) for order in range(len(DERIVATIVES)))
    positions = [[probes.position(formula, entry) for entry in entries] for entries in orders]
    lines = [[" ".join(identifier(s.name) for s in formula.domains), *columns]]
    for row, truth, *each in zip(rows, loss, *predicted, strict=True):
        cells = [[_entry(truth, row, i) for i in kernel] for kernel in positions]
        cells += [[_entry(link, row, 0) for link in each]] if each else []
        if {*itertools.chain(*cells)} != {_UNKNOWN} and not truth.is_on_a_cliff():
            inputs = [repr(x).removesuffix(".0") for x in row.values()]
            lines.append([" ".join(cell) for cell in (inputs, *cells)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(" | ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines)


def refused(formula: Formula) -> list[Row]:
    """A typical row with one symbol changed, once for each limit that this takes it past."""
    box = Box.around(formula)
    usual = {s.name: sampling.plain(s, box)[0] for s in formula.domains}
    found = []
    for s, domain in formula.domains.items():
        low, high, least = formula.ranges.get(s.name, (*domain.float_limits(), 0.0))
        beyond = [low - max(1, abs(low)), high + max(1, abs(high)), least / 2]
        beyond += map(float, domain.holes)
        beyond += [usual[s.name] + 1 / 4] * domain.is_discrete
        for tie in (tie for tie in formula.relations if tie.has(s)):
            others = [usual[x.name] for x in tie.free_symbols]
            beyond += [min(others) - 1, max(others) + 1]
        rows = (usual | {s.name: x} for x in dict.fromkeys(beyond) if math.isfinite(x))
        found += [row for row in rows if not _is_served(formula, row)]
    return found


def _is_served(formula: Formula, row: Row) -> bool:
    ranges = ((row[name], *limits) for name, limits in formula.ranges.items())
    inside = all(low <= x <= high and not 0 < abs(x) < least for x, low, high, least in ranges)
    return inside and formula.assumed.admits(row)


def _rows(formula: Formula) -> Iterator[Row]:
    """The scores share the settings, and those take turns in the tails, to keep the table short."""
    for place, z in enumerate(formula.scores):
        low, high = formula.domains[z].float_limits()
        origin, every = min(max(0.0, low), high), settings(formula, z)
        own = every[place % len(every) :: len(formula.scores)]
        turns = max(1, len(own) // 2)
        for i, setting in enumerate(own):
            landmarks = probes.landmarks(formula, z, setting)
            scores = {c + side * d for c in landmarks for d in _BESIDE for side in (1, -1)}
            scores |= {origin + side * d for d in _TAILS[i % turns :: turns] for side in (1, -1)}
            if high - low < _SHORT:
                scores |= {low + (high - low) * k / _STEPS_ACROSS for k in range(_STEPS_ACROSS)}
            # Where two classes tie, an entry may be exactly 0 with no allowance.
            ties = {setting.get(other.name) for other in formula.scores}
            for x in sorted({float(f"{x:.15g}") + 0.0 for x in scores} - ties):
                yield {s.name: setting.get(s.name, x) for s in formula.domains}


def _entry(truth: Truth, row: Row, position: int) -> str:
    """A kernel may miss the promised bound, as long as it meets ROUNDING."""
    true, bound = truth.values[position], truth.tolerances()[position]
    allowed = max(bound * (properties.ROUNDING / (ALLOWED * EPSILON)), FORGIVEN)
    least, greatest = probes.span(truth, row, position)
    is_known = abs(true) + allowed < 1e308 and greatest - least <= allowed
    return f"{true!r} {_MARGIN * allowed:.0e}" if is_known else _UNKNOWN
