"""Compiled kernels, as the trainer and users hold them."""

import functools
import inspect
import keyword
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lossproof.facts import Facts
from lossproof.formula.recipe import Recipe
from lossproof.program.arrays import Array
from lossproof.program.kernelset import Program
from lossproof.runtime import pool

MOST_THREADS = 8  # beyond this, memory and the GIL leave nothing to gain
_USED_BY_MODULES = {
    *("np", "torch", "jax", "jnp"),
    *("float", "len", "range"),
    *("value", "gradient", "prediction", "cost_gradient"),
}


class Kernels(ABC):
    """A generated module with its source, and the same kernels as machine code and on threads.

    Each public name of the module is an attribute too.
    """

    OVER_CLASSES = False
    LABELS: tuple[float, ...]
    CONVEX: bool | None
    SMOOTH: bool
    cost: Callable[..., float]
    cost_gradient: Callable[..., tuple[Array, float]]
    gradient_descent: Callable[..., tuple[Array, float]]
    predict: Callable[..., Array]
    classify: Callable[..., Array]

    def __init__(
        self,
        module: ModuleType,
        source: str,
        recipe: Recipe,
        remake: "functools.partial[Kernels]",
        program: Program,
    ) -> None:
        self.module, self.source, self.recipe, self._remake = module, source, recipe, remake
        self.program, self._made = program, functools.cache(lambda make, *key: make(self, *key))
        self.LIMITS: dict[str, tuple[float, float]] = module.LIMITS
        self.NAME, self.FORMULA = recipe.name, recipe.text
        self.LET, self.ASSUME = dict(recipe.let), recipe.assume
        self.HAS_LABEL = recipe.labels[0] in self.LIMITS
        self.SCORE_NAMES, self.LABEL_NAMES = recipe.scores, recipe.labels if self.HAS_LABEL else ()
        self.PARAMETERS = tuple(s for s in self.LIMITS if s not in recipe.scores + recipe.labels)
        self.TAKES_CLASS_NUMBERS = getattr(module, "TAKES_CLASS_NUMBERS", False)
        self.facts = Facts(**getattr(module, "FACTS", {}))
        self.THREADS = min(pool.cores(), MOST_THREADS)  # for long arrays; 1 is none

    def __getattr__(self, name: str) -> Any:  # whatever the module holds
        found = getattr(self.module, name)
        return self.standalone(name) if inspect.isfunction(found) else found

    def standalone(self, name: str) -> Callable:
        """The module's own function, taking each symbol by the formula's name for it."""
        function = getattr(self.module, name)
        groups = self.SCORE_NAMES, self.LABEL_NAMES
        has_columns = any(group[1:] for group in groups)
        if not (has_columns or any(map(is_reserved, self.LIMITS))):
            return function

        @functools.wraps(function)
        def respelled(*args: ArrayLike, **named: ArrayLike) -> object:
            for group in groups[len(args) :] if has_columns else ():
                if columns := [named.pop(name) for name in group if name in named]:
                    args += (
                        np.stack(np.broadcast_arrays(*columns), -1) if group[1:] else columns[0],
                    )
            ours = {key for key in self.LIMITS if is_reserved(key)}
            return function(*args, **{key + "_" * (key in ours): x for key, x in named.items()})

        return respelled

    def __dir__(self) -> list[str]:
        return [name for name in {*super().__dir__(), *vars(self.module)} if name[0] != "_"]

    def __repr__(self) -> str:
        return f"<kernels for {self.recipe.text}>"

    def __reduce__(self) -> tuple:
        """A pickle holds the formula, and no code."""
        return self._remake.func, self._remake.args

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    @property
    def score_limits(self) -> tuple[float, float]:
        """The least and the greatest float that a score may be."""
        return self.LIMITS[self.recipe.scores[0]]

    @property
    def label_limits(self) -> tuple[float, float]:
        return self.LIMITS[self.recipe.labels[0]]

    def value(self, /, *rows: ArrayLike, **named: ArrayLike) -> Array:
        """The loss of each row. Scores and labels go by place or by name, parameters by name.

        By place, several scores are the columns of one array, and so are several labels.
        """
        return self._evaluate("value", rows, named)[0]

    def gradient(self, /, *rows: ArrayLike, **named: ArrayLike) -> Array:
        """Its first derivative in each score."""
        return self._evaluate("gradient", rows, named)[0]

    def hessian(self, /, *rows: ArrayLike, **named: ArrayLike) -> Array:
        """Its second derivatives in the scores."""
        return self._evaluate("hessian", rows, named)[0]

    def value_gradient_hessian(self, /, *rows: ArrayLike, **named: ArrayLike) -> tuple[Array, ...]:
        """All three, sharing the work."""
        return self._evaluate("value_gradient_hessian", rows, named)

    all = value_gradient_hessian

    @property
    def prediction(self) -> Callable[..., Array]:
        """What each score predicts. The attribute is absent where the module has no prediction."""
        self.module.prediction  # noqa: B018 (it raises AttributeError)
        return lambda *rows, **named: self._evaluate("prediction", rows, named)[0]

    @abstractmethod
    def check(self, y: ArrayLike, /, **parameters: float) -> None:
        """Raise ValueError if a label or a parameter is outside its domain."""

    @abstractmethod
    def unchecked(self, outputs: str, /, **parameters: float) -> Callable:
        """The kernels `outputs`, such as "value_gradient", for one block of checked rows.

        It takes an array for each score and label, or matrices of those, and gives an array for
        each distinct result.
        """

    @abstractmethod
    def _evaluate(
        self, outputs: str, rows: tuple[ArrayLike, ...], named: dict[str, ArrayLike]
    ) -> tuple[Array, ...]: ...

    def _parameters(self, given: dict) -> dict:
        """In order, and by the formula's own names."""
        expected = self.PARAMETERS
        given = {n if n in expected else n.removesuffix("_"): x for n, x in given.items()}
        if given.keys() != set(expected):
            raise ValueError(f"The parameters are {list(expected)}, but got {list(given)}.")
        return {name: given[name] for name in expected}

    def _threads(self) -> int:
        return min(self.THREADS, pool.allowed_lately()) if self.THREADS > 1 else 1


def is_reserved(name: str) -> bool:
    """Whether a module must spell this symbol with an underscore after it."""
    return keyword.iskeyword(stem := name.rstrip("_")) or stem in _USED_BY_MODULES
