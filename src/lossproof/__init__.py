"""From a textbook loss to its derivation, convexity proof and verified NumPy code."""

from importlib import import_module
from typing import Any

_HOMES = {
    "derive": "derivation",
    "check": "verify.check",
    "Classifier": "train.estimators",
    "Regressor": "train.estimators",
    "objective": "train.boosting",
    "LossproofError": "errors",
    "FormulaError": "errors",
    "AccuracyError": "errors",
    "SeparationError": "train.errors",
    "ConvergenceError": "train.errors",
    "InferenceError": "train.errors",
}
__all__ = list(_HOMES)

# Python binds a subpackage to its name when first imported, which would hide the function `derive`.
import_module("lossproof.derive")
del globals()["derive"]


def __getattr__(name: str) -> Any:
    """Import each public name on first use, so that `import lossproof` stays light."""
    if name not in _HOMES:
        raise AttributeError(f"module 'lossproof' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"lossproof.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
