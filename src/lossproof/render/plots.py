"""The pictures in a derivation, as PNG images."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lossproof.algebra import sampling
from lossproof.algebra.box import Box
from lossproof.calculus.lettering import in_unicode
from lossproof.formula.reading import follow
from lossproof.runtime import Array, Kernels

_TITLES = ("value", "gradient", "Hessian")
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")  # distinct for colour-blind readers too
_BROKEN = 19  # the height, in powers of ten, at which a result that is no number is drawn
_REACHES = (6, 4, 3, 2, 1.5)  # of the window in z: a fast-growing loss needs a narrower one
_TALLEST = 25  # a curve that passes this flattens the others
_JUMP = 20  # a rise that is this many times those beside it is a jump


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150, pil_kwargs={"compress_level": 3})
    return image.getvalue()


def _panels(score: str, shared: bool = False) -> tuple[Figure, list[Axes]]:
    """Fixed margins, since an automatic layout draws everything twice."""
    figure = Figure(figsize=(8.4, 2.9))
    margins = {"left": 0.1, "right": 0.985, "bottom": 0.16, "top": 0.78, "wspace": 0.26}
    panels = list(figure.subplots(1, 3, gridspec_kw=margins, sharey=shared))
    for axes, title in zip(panels, _TITLES, strict=True):
        axes.set_title(title, fontsize=11, y=1.0)
        axes.set_xlabel(in_unicode(score), style="italic")
        axes.tick_params(labelsize=9)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
    return figure, panels


def _legend(figure: Figure, axes: Axes, setting: dict[str, float]) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        figure.legend(
            handles, labels, loc="upper left", ncols=len(labels), frameon=False, markerscale=3
        )
    text = ", ".join(f"{in_unicode(name)} = {x:g}" for name, x in setting.items())
    figure.text(0.985, 0.93, text, ha="right", va="center", color="0.3")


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


def function_plot(k: Kernels) -> bytes:
    return curves_plot(k.all, Box.around(follow(k.recipe)))


def curves_plot(kernels: Callable[..., Sequence[Array]], box: Box) -> bytes:
    """The value and both derivatives, for a few labels and typical parameters."""
    setting = {s.name: sampling.plain(s, box)[0] for s in box if s not in (box.score, box.label)}
    labels: list[tuple[float, ...]] = [()]
    is_continuous = box.label in box and not box[box.label].values
    if box.label in box:
        chosen = sorted(sampling.plain(box.label, box)[: 2 if is_continuous else len(_COLOURS)])
        labels = [(y,) for y in chosen]
    for reach in _REACHES:
        z = _window(box.score_domain.float_limits(), float(is_continuous), reach)
        curves = [kernels(z, *label, **setting) for label in labels]
        if not np.any(np.abs(curves) > _TALLEST):
            break
    figure, panels = _panels(box.score.name)
    with np.errstate(all="ignore"):
        for n, (label, three) in enumerate(zip(labels, curves, strict=True)):
            for axes, curve in zip(panels, three, strict=True):
                name = f"{in_unicode(box.label.name)} = {label[0]:g}" if label else None
                shown = _without_risers(np.where(np.abs(curve) < 1e300, curve, np.nan))
                axes.plot(z, shown, "--" if n % 2 else "-", color=_COLOURS[n], label=name)
    _legend(figure, panels[0], setting)
    return png(figure)


def error_plot(
    z: Array,
    score: str,
    generated: dict[str, Array],
    naive: dict[str, Array],
    setting: dict[str, float],
) -> bytes:
    """Errors in units of ε for each kernel. Infinite and NaN results are drawn along the top."""
    figure, panels = _panels(score, shared=True)
    styles = (
        ("plain formula", naive, _COLOURS[1], 4),
        ("generated code", generated, _COLOURS[0], 2),
    )
    for axes, kernel in zip(panels, generated, strict=True):
        for label, errors, colour, size in styles:
            error = errors[kernel]
            digits = np.where(np.isfinite(error), np.log10(np.clip(error, 0.01, 1e16)), _BROKEN)
            axes.plot(z, digits, ".", markersize=size, color=colour, label=label)
        axes.axhline(np.log10(8), color="0.3", linewidth=0.8, linestyle="--", label="8 ε")
    ticks = {
        -2: "≤ 0.01",
        0: "1",
        4: "10⁴",
        8: "10⁸",
        12: "10¹²",
        16: "≥ 10¹⁶",
        _BROKEN: "inf, NaN",
    }
    panels[0].set_yticks(list(ticks), list(ticks.values()))
    panels[0].set(ylim=(-3, _BROKEN + 1), ylabel="error / ε")
    _legend(figure, panels[0], setting)
    return png(figure)
