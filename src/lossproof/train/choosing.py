"""From an estimator's `loss`, `let`, `assume` and `loss_params` to a loss that it can train on."""

import functools
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy.linalg import helmert

from lossproof import loading
from lossproof.errors import LossproofError
from lossproof.formula.catalogue import SOFTMAX, canonical
from lossproof.formula.domain import read_domains
from lossproof.runtime import Kernels
from lossproof.train.bound import class_labels
from lossproof.train.losses import Loss, Softmax


def choose(loss: Any, let: Any, assume: Any, parameters: Any, classify: bool) -> Loss:
    for name, mapping in (("let", let), ("loss_params", parameters)):
        if mapping is not None and not isinstance(mapping, Mapping):
            raise LossproofError(f"{name} must be a dict, not {type(mapping).__name__}.")
    for name, value in (parameters or {}).items():
        if not isinstance(value, Real):
            raise LossproofError(f"loss_params[{name!r}] must be a number, not {value!r}.")
    assumptions = (assume,) if isinstance(assume, str) else tuple(assume or ())
    chooser = _remembered if isinstance(loss, str) else _choose
    definitions, given = (tuple(each.items()) if each else () for each in (let, parameters))
    return chooser(loss, assumptions, definitions, given, classify)


def _choose(loss: Any, assume: tuple, let: tuple, given: tuple, classify: bool) -> Loss:
    if classify and _is_bare(loss, assume):
        assume += _implied_labels(loss, dict(let), assume, dict(given))
    kernels = loading.kernels_for(loss, dict(let), assume)
    if kernels.NAME == SOFTMAX:
        if classify:  # its form for two classes, which `multinomial` widens again
            return _choose("logistic", (), (), given, classify)
        raise LossproofError("softmax is a loss for classes. Use Classifier.")
    if not kernels.HAS_LABEL:
        raise LossproofError(f"{kernels.FORMULA!r} has no label y, so there is nothing to fit.")
    parameters = {name: float(value) for name, value in given}
    if set(parameters) != set(kernels.PARAMETERS):
        example = ", ".join(f"{name!r}: ..." for name in kernels.PARAMETERS)
        raise LossproofError(
            f"The loss has the parameters {list(kernels.PARAMETERS)}, but was given "
            f"{list(parameters)}. Pass loss_params={{{example}}}."
        )
    check_domains(kernels, np.empty(0), parameters)
    chosen = Loss(kernels, parameters)
    with np.errstate(all="ignore"):
        return Loss(kernels, parameters, class_labels(chosen)) if classify else chosen


_remembered = functools.lru_cache(maxsize=64)(_choose)


def check_domains(kernels: Kernels, y: Any, parameters: dict[str, float]) -> None:
    try:
        kernels.check(y, **parameters)
    except ValueError as error:
        raise LossproofError(str(error)) from None


def _is_bare(loss: Any, assume: tuple[str, ...]) -> bool:
    """Whether this is a formula that leaves y undeclared."""
    if isinstance(loss, Kernels) or hasattr(loss, "compile") or canonical(str(loss)):
        return False
    return "y" not in read_domains(assume)


def _implied_labels(loss: Any, let: dict, assume: tuple, parameters: dict) -> tuple[str, ...]:
    """0 and 1, unless y = 0 favours neither sign of z, as in a loss of y·z or z − y."""
    from lossproof.formula.reading import Y, Z, read

    formula = read(loss, let, assume)
    if not formula.has_label or formula.label_values:
        return ()
    at_zero = formula.expr.subs({Y: 0} | {s: parameters.get(s.name, 1) for s in formula.parameters})
    lean = (at_zero.subs(Z, 0.5) - at_zero.subs(Z, -0.5)).evalf()
    return ("y in {0, 1}",) if lean.is_comparable and abs(lean) > 1e-12 else ("y in {-1, 1}",)


@functools.lru_cache(maxsize=64)
def multinomial(loss: Loss, classes: int, contrasts: bool = True) -> Softmax | None:
    """Softmax, if `loss` is its case of two classes in any spelling."""
    kernels = loading.kernels_for(SOFTMAX)
    z, y = np.tile(np.linspace(-6, 6, 9), 2), np.repeat([0, 1], 9)
    expected = kernels.value(np.column_stack([np.zeros_like(z), z]), y)
    same = np.allclose(loss.evaluate("value", z, loss.targets(y)), expected, rtol=1e-10, atol=0)
    return Softmax(kernels, helmert(classes) if contrasts else np.eye(classes)) if same else None
