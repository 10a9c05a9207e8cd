"""Kernels for whatever a user passes as `loss`. A catalogue name costs one small import."""

import functools
import importlib
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from lossproof.formula.catalogue import canonical
from lossproof.runtime import Kernels


def load(
    loss: Any, let: Mapping[str, Any] | None = None, assume: Iterable[str] | str | None = None
) -> Kernels:
    """`loss` is a name, a formula, a SymPy expression, a derivation or kernels."""
    if not (let or assume):
        if isinstance(loss, Kernels):
            return loss
        if isinstance(loss, str) and (name := canonical(loss)):
            return _shipped(name)
    from lossproof.derivation import derive

    return derive(loss, let, assume).compile()


@functools.cache
def _shipped(name: str) -> Kernels:
    module = importlib.import_module(f"lossproof.kernels.{name}")
    return Kernels(module, inspect.getsource(module))
