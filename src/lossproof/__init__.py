"""From a textbook loss to its derivation, convexity proof and verified NumPy code."""

import importlib
from typing import TYPE_CHECKING

from lossproof.errors import AccuracyError, FormulaError, LossproofError

if TYPE_CHECKING:
    from lossproof.checking.checker import check
    from lossproof.derivation import derive
    from lossproof.train.boosting import objective
    from lossproof.train.comparing import likelihood_ratio
    from lossproof.train.errors import ConvergenceError, InferenceError, SeparationError
    from lossproof.train.estimators import Classifier, Regressor

__all__ = [
    "AccuracyError",
    "Classifier",
    "ConvergenceError",
    "FormulaError",
    "InferenceError",
    "LossproofError",
    "Regressor",
    "SeparationError",
    "check",
    "derive",
    "likelihood_ratio",
    "objective",
]

_HOMES = {
    "derive": "derivation",
    "check": "checking.checker",
    "Classifier": "train.estimators",
    "Regressor": "train.estimators",
    "objective": "train.boosting",
    "likelihood_ratio": "train.comparing",
    "SeparationError": "train.errors",
    "ConvergenceError": "train.errors",
    "InferenceError": "train.errors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import each of these on first use: SymPy and scikit-learn take a second each."""
        if name not in _HOMES:
            raise AttributeError(f"module 'lossproof' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"lossproof.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
