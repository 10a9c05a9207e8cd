"""Measures a softmax module against Arb, on rows chosen to be hard."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from types import ModuleType

import numpy as np

from lossproof.program.kernelset import DERIVATIVES
from lossproof.render.prose.code import ErrorCurves
from lossproof.runtime import Array
from lossproof.softmax.reference import entries, formulas, function
from lossproof.verify.report import KernelReport, Report

_LARGEST = sys.float_info.max
# Around these gaps between scores a term is lost in a sum, a shift starts, or exp leaves its range.
_EDGES = (0.7, 16.6, 36.04, 36.75, 37.5, 346.6, 700.0, 708.4, 709.8, 745.1, 1e3, 1e16, 1e308)


class Scores(tuple):
    """A row of scores, which prints briefly."""

    def __str__(self) -> str:
        runs = [(x, len(list(equal))) for x, equal in itertools.groupby(self)]
        shown = [f"{n} of " * (n > 1) + f"{x:.4g}" for x, n in runs[:3]]
        return f"({', '.join(shown + ['…'] * (len(runs) > 3))})"


def hard_rows(seed: int = 0) -> Iterator[Array]:
    """Blocks of scores, one for each number of classes."""
    rng = np.random.default_rng(seed)
    for classes, count in [(2, 150), (3, 150), (7, 40), (16, 10), (31, 10), (128, 3)]:
        sizes = rng.choice([1e-3, 0.3, 1, 3, 10, 40, 300, 1e3], (count, 1))
        rows = list(sizes * rng.standard_normal((count, classes)))
        rows += list(rng.choice([-1, 1], (count // 3, classes)) * _any_size(rng, count, classes))
        yield np.array([*rows, *_few_levels(rng, classes, count)])
    for classes in (129, 1000, 20_000):
        yield np.array(list(_few_levels(rng, classes, 0)))


def _any_size(rng: np.random.Generator, count: int, classes: int) -> Array:
    return 2.0 ** rng.uniform(-1074, 1023.9, (count // 3, classes))


def _few_levels(rng: np.random.Generator, classes: int, extra: int) -> Iterator[Array]:
    """Ties, and one or two classes ahead of the others. Equal terms also round the same way."""
    levels = [(0.0, 0.0), (1e-3, 0.01), (_LARGEST, _LARGEST), (-_LARGEST, -_LARGEST)]
    levels += [(_LARGEST, -_LARGEST), (1e308, -1e308), *((0.0, -gap) for gap in _EDGES)]
    for _ in range(extra):
        offset, gap = rng.choice(_EDGES[:-2], 2) * rng.uniform(0.998, 1.002, 2)
        top = offset * rng.integers(-1, 2)
        levels.append((top, top - gap))
    for place, (top, others) in enumerate(levels):
        row = np.full(classes, others)
        row[: 1 + (classes > 2 and place % 3 == 2)] = top
        yield rng.permutation(row) if place % 2 else row


def measure(module: ModuleType, seed: int = 0) -> Report:
    """The worst error of each kernel. A NumPy warning raises FloatingPointError."""
    rng = np.random.default_rng(seed)
    errors: dict[str, list[tuple[float, Array, int]]] = {}
    for block in hard_rows(seed):
        count, classes = block.shape
        by_chance = rng.integers(classes, size=count)
        labels = np.where(rng.random(count) < 0.5, block.argmax(axis=1), by_chance)
        with np.errstate(all="raise"):
            computed = _results(module, block, labels)
        for row, (scores, label) in enumerate(zip(block, labels.tolist(), strict=True)):
            notable = list(dict.fromkeys([label, *np.argsort(scores)[[-1, -2, 0]].tolist()]))
            for entry in entries(scores.tolist(), label, notable):
                for number in _numbers(computed, entry.kernel, row, entry.index):
                    errors.setdefault(entry.kernel, []).append((entry.error(number), scores, label))
    worst = {name: max(found, key=lambda each: each[0]) for name, found in errors.items()}
    return Report(
        {
            name: KernelReport(error, {"z": Scores(z.tolist()), "y": y}, len(errors[name]))
            for name, (error, z, y) in worst.items()
        }
    )


def error_curves(module: ModuleType) -> ErrorCurves:
    """The errors along the true class's score z, where two other classes have the score 0."""
    z = np.linspace(-50, 50, 400)
    scores = np.outer(z, [1, 0, 0])
    truths = [{each.kernel: each for each in entries(row.tolist(), 0, [0])} for row in scores]

    def errors(results: Iterable[Array]) -> dict[str, Array]:
        return {
            name: np.array(
                [at[name].error(x) for at, x in zip(truths, curve.tolist(), strict=True)]
            )
            for name, curve in zip(DERIVATIVES, results, strict=True)
        }

    p = np.exp(scores.T) / np.exp(scores).sum(axis=1)
    naive = (function(formulas()[name][1], np.log)(p, 0, 0, 0, 0) for name in DERIVATIVES)
    return ErrorCurves(
        z, "z", {"K": 3, "y": 0}, errors(along_first_score(module, z, 0)), errors(naive)
    )


def along_first_score(module: ModuleType, z: Array, y: float) -> tuple[Array, Array, Array]:
    """The loss of the scores (z, 0, 0), and its two derivatives in z."""
    value, gradient, hessian = module.value_gradient_hessian(np.outer(z, [1, 0, 0]), y)
    return value, gradient[:, 0], hessian[:, 0, 0]


def _results(module: ModuleType, z: Array, y: Array) -> dict[str, Array]:
    found = {"value": module.value(z, y), "prediction": module.prediction(z)}
    found["gradient"], found["diagonal"] = module.gradient_diagonal(z, y)
    if z.shape[1] < 1000:  # beyond that, whole Hessians would fill the memory
        found["hessian"] = module.hessian(z, y)
    return found


def _numbers(found: dict[str, Array], kernel: str, row: int, index: tuple[int, ...]) -> list[float]:
    """Where the module's results hold this entry: a diagonal one is in two places."""
    numbers = [found[kernel][row, *index]] if kernel in found else []
    if kernel == "hessian" and index[0] == index[1]:
        numbers.append(found["diagonal"][row, index[0]])
    return list(map(float, numbers))
