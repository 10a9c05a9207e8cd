"""The pictures in a derivation, as PNG images."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
import sympy as sp
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lossproof.calculus.density import expanded
from lossproof.calculus.lettering import in_unicode
from lossproof.formula.functions import elementary
from lossproof.formula.pieces import leaves, split
from lossproof.formula.reading import Formula, follow
from lossproof.oracle.reference import Oracle
from lossproof.render.prose.code import ERROR_PLOT, PLOT
from lossproof.render.slices import Slice, slices
from lossproof.runtime import Array, Kernels
from lossproof.verify.measure import Reference

_TITLES = ("value", "gradient", "Hessian")
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")  # distinct for colour-blind readers too
_BROKEN = 19  # the height, in powers of ten, at which a result that is no number is drawn
_REACHES = (6, 4, 3, 2, 1.5)  # of the window in z: a fast-growing loss needs a narrower one
_TALLEST = 25  # a curve that passes this flattens the others
_JUMP = 20  # a rise that is this many times those beside it is a jump
_HEAD, _ROW, _FOOT = 0.64, 2.26, 0.46  # inches: above all panels, for a row, and below its axes
_TICKS = {-2: "≤ 0.01", 0: "1", 4: "10⁴", 8: "10⁸", 12: "10¹²", 16: "≥ 10¹⁶", _BROKEN: "inf, NaN"}
_SPECIAL = sp.erf, sp.erfc, sp.loggamma, sp.polygamma  # which NumPy lacks
_LINE, _HANDLE = 100, 8  # letters across the picture, and those that a legend's line stands for


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150, pil_kwargs={"compress_level": 3})
    return image.getvalue()


def _panels(scores: Sequence[str], shared: bool = False) -> tuple[Figure, list[list[Axes]]]:
    """A row for each score. Margins are fixed, since an automatic layout draws everything twice."""
    figure = Figure(figsize=(8.4, height := _HEAD + _ROW * len(scores)))
    margins = {"left": 0.1, "right": 0.985, "wspace": 0.26, "hspace": _FOOT / (_ROW - _FOOT)}
    margins |= {"bottom": _FOOT / height, "top": 1 - _HEAD / height}
    rows = figure.subplots(len(scores), 3, gridspec_kw=margins, sharey=shared, squeeze=False)
    for axes, title in zip(rows[0], _TITLES, strict=True):
        axes.set_title(title, fontsize=11, y=1.0)
    for score, row in zip(scores, rows, strict=True):
        for axes in row:
            axes.set_xlabel(in_unicode(score), style="italic")
            axes.tick_params(labelsize=9)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(color="0.92")
    return figure, list(map(list, rows))


def _equations(setting: Mapping[str, float]) -> str:
    return ", ".join(f"{in_unicode(name)} = {x:g}" for name, x in setting.items())


def _legend(figure: Figure, axes: Axes, setting: Mapping[str, float]) -> None:
    """What is fixed stands at the right, or under a legend that takes the whole line."""
    handles, labels = axes.get_legend_handles_labels()
    text = _equations(setting)
    is_long = len(text) + sum(len(label) + _HANDLE for label in labels) > _LINE
    size = "small" if is_long else "medium"
    if handles:
        style = {"frameon": False, "markerscale": 3, "fontsize": size}
        figure.legend(handles, labels, loc="upper left", ncols=len(labels), **style)
    top = 1 - (0.33 if is_long else 0.2) / figure.get_figheight()
    figure.text(0.985, top, text, ha="right", va="center", color="0.3", size=size)


def _window(limits: tuple[float, float], centre: float, reach: float) -> Array:
    low, high = limits
    centre = min(max(centre, low), high)
    reach *= max(1.0, abs(centre) / 20)
    z = np.linspace(max(low, centre - reach), min(high, centre + reach), 602)
    return z[1:-1] if z[0] > low else z[12:-1]  # an end of the domain is often a pole


def _without_risers(curve: Array) -> Array:
    """`curve` with a gap at each jump, so that no vertical line is drawn there."""
    rise = np.abs(np.diff(curve, prepend=curve[0], append=curve[-1]))
    beside = np.maximum(np.roll(rise, 1), np.roll(rise, -1))
    return np.where(((rise > _JUMP * beside) & (rise > 1e-9))[:-1], np.nan, curve)


def function_plot(kernels: Kernels) -> bytes:
    """The value and both derivatives along each score, for a few labels and typical parameters."""
    rows = slices(expanded(follow(kernels.recipe)), kernels)
    figure, panels = _panels([row[0].formula.score.name for row in rows])
    for row, three in zip(rows, panels, strict=True):
        for n, (one, (z, curves)) in enumerate(zip(row, _curves(row, row is rows[0]), strict=True)):
            for axes, curve in zip(three, curves, strict=True):
                with np.errstate(all="ignore"):
                    shown = _without_risers(np.where(np.abs(curve) < 1e300, curve, np.nan))
                style, name = "--" if n % 2 else "-", _equations(one.labels) or None
                axes.plot(z, shown, style, color=_COLOURS[n], label=name)
    fixed = {n: x for row in rows[::-1] for n, x in row[0].fixed.items() if n not in row[0].labels}
    _legend(figure, panels[0][0], fixed)
    return png(figure)


def _curves(row: Sequence[Slice], is_first: bool) -> list[tuple[Array, Sequence[Array]]]:
    """On the widest window in which none is too tall. A first score lies near its label."""
    formula = row[0].formula
    centre = float(is_first and formula.has_label and not formula.label_values)
    for reach in _REACHES:
        windows = [_window(one.limits, centre, reach) for one in row]
        curves = [one(z) for one, z in zip(row, windows, strict=True)]
        if not any(np.any(np.abs(three) > _TALLEST) for three in curves):
            break
    return list(zip(windows, curves, strict=True))


def error_plot(kernels: Kernels) -> bytes:
    """Errors along the first score, in units of ε. Infinite and NaN results lie along the top."""
    row = slices(formula := expanded(follow(kernels.recipe)), kernels)[0]
    one = row[-1 if formula.label_values and not formula.over_classes else 0]
    (low, high), score = one.limits, one.formula.score.name
    z = np.linspace(max(low, min(high, 50) - 100), min(high, max(low, -50) + 100), 402)[1:-1]
    reference = Reference(Oracle(one.formula), [{score: float(x)} | one.fixed for x in z])
    figure, (panels,) = _panels([score], shared=True)
    styles = (
        ("plain formula", _naive(one.formula, reference.columns), _COLOURS[1], 4),
        ("generated code", one(z), _COLOURS[0], 2),
    )
    for order, axes in enumerate(panels):
        for label, results, colour, size in styles:
            error = reference.errors(
                order, np.broadcast_to(results[order], len(z)), exact_above=0.0
            )
            digits = np.where(np.isfinite(error), np.log10(np.clip(error, 0.01, 1e16)), _BROKEN)
            axes.plot(z, digits, ".", markersize=size, color=colour, label=label)
        axes.axhline(np.log10(8), color="0.3", linewidth=0.8, linestyle="--", label="8 ε")
    panels[0].set_yticks(list(_TICKS), list(_TICKS.values()))
    panels[0].set(ylim=(-3, _BROKEN + 1), ylabel="error / ε")
    _legend(figure, panels[0], one.labels | one.fixed)
    return png(figure)


@np.errstate(all="ignore")
def _naive(formula: Formula, columns: Mapping[str, Array]) -> list[Array]:
    """The formula and SymPy's derivatives of it, lambdified as they stand."""
    pieces = [(elementary(piece), sp.And(*tests)) for tests, piece in leaves(split(formula.expr))]
    exprs = [
        sp.Piecewise(*((piece.diff(formula.score, order), test) for piece, test in pieces))
        for order in range(len(_TITLES))
    ]
    modules = ["scipy", "numpy"] if sp.Tuple(*exprs).has(*_SPECIAL) else "numpy"
    function = sp.lambdify(list(formula.domains), exprs, modules, dummify=True)
    return [np.asarray(x, float) for x in function(*(columns[s.name] for s in formula.domains))]


PLOTS = {PLOT: function_plot, ERROR_PLOT: error_plot}  # by their files
