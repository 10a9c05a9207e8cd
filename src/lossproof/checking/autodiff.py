"""A loss in PyTorch or JAX as functions of NumPy arrays: its rows' values and derivatives."""

import functools
import importlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import cast

import numpy as np

from lossproof.backends.tests.probes import Row
from lossproof.checking.calling import Call, Labels, Malformed, numbers, raised
from lossproof.checking.findings import Slip
from lossproof.checking.grading import CLEAR
from lossproof.checking.grid import CENTRE, Grid
from lossproof.errors import LossproofError
from lossproof.formats import FLOAT64, Format
from lossproof.runtime import Array

OfScores = Callable[[Array], Array]  # here an Array is a framework's, which acts much the same

_COPIES = 2  # of a row, for a loss that reduces its rows: one alone might be squeezed away
_TRIED = 8  # rows, to tell a mean from a sum
_AGREEING = 1e-4  # the relative gap between two ways of adding them up, even in float32
_BATCH = 64  # rows at a time for JAX, which compiles anew for each shape
_MIXED = "It returns one number that is neither the mean nor the sum of its rows' own losses."


class Framework(ABC):
    """Each Call that it takes works on its own arrays."""

    def __init__(self, name: str, format: Format, fixed: Row) -> None:
        try:
            self.module = importlib.import_module(name)
        except ImportError:
            raise LossproofError(f"This needs {name}: pip install {name}") from None
        self.format, self.fixed = format, fixed

    @property
    @abstractmethod
    def arrays(self) -> ModuleType:
        """The functions that NumPy has too."""

    @abstractmethod
    def on_numpy(self, call: Call) -> Call: ...

    def in_batches(self, call: Call) -> Call:
        """As `on_numpy`, for a call that has results for each row."""
        return self.on_numpy(call)

    @abstractmethod
    def each(self, function: Callable[[Array, Array], Array], z: Array, y: Array) -> Array:
        """`function` of each row."""

    @abstractmethod
    def jacobian(self, function: OfScores, z: Array) -> Array: ...

    @abstractmethod
    def has_where(self, call: Call, z: Array, y: Array, values: Row) -> bool: ...


class _Torch(Framework):
    @property
    def arrays(self) -> ModuleType:
        return self.module

    def on_numpy(self, call: Call) -> Call:
        def run(z: Array, y: Labels, values: Row) -> object:
            return self._detached(self._run(call, z, y, values))

        return run

    def _run(self, call: Call, z: Array, y: Labels, values: Row) -> object:
        torch = self.module
        with torch.inference_mode(False), torch.enable_grad():
            return call(torch.tensor(z, requires_grad=True).clone(), torch.tensor(y), values)

    def _detached(self, result: object) -> object:
        if isinstance(result, tuple | list):
            return tuple(map(self._detached, result))
        is_tensor = isinstance(result, self.module.Tensor)
        return result.detach().cpu().double().numpy() if is_tensor else result  # type: ignore[attr-defined]

    def each(self, function: Callable[[Array, Array], Array], z: Array, y: Array) -> Array:
        return self.module.stack(list(map(function, z, y)))  # vmap refuses many sound losses

    def jacobian(self, function: OfScores, z: Array) -> Array:
        return self.module.autograd.functional.jacobian(function, z, create_graph=True)

    def has_where(self, call: Call, z: Array, y: Array, values: Row) -> bool:
        seen, waiting = set(), [getattr(self._run(call, z, y, values), "grad_fn", None)]
        while waiting:
            if (step := waiting.pop()) is not None and step not in seen:
                seen.add(step)
                waiting += [earlier for earlier, _ in step.next_functions]
        return any(step.name().startswith(("Where", "MaskedFill")) for step in seen)


class _Jax(Framework):
    @property
    def arrays(self) -> ModuleType:
        return self.module.numpy

    def on_numpy(self, call: Call) -> Call:
        jax = self.module
        compiled = jax.jit(lambda z, y, values: call(z, y, values | self.fixed))

        def run(z: Array, y: Labels, values: Row) -> object:
            nonlocal compiled
            with jax.enable_x64(self.format == FLOAT64):
                rows = self.arrays.asarray(z), self.arrays.asarray(y)
                try:
                    return jax.device_get(compiled(*rows, values))
                except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
                    compiled = call  # Python decides something by a value, so it cannot be traced
                    return jax.device_get(call(*rows, values))

        return run

    def in_batches(self, call: Call) -> Call:
        one_batch = self.on_numpy(call)

        def run(z: Array, y: Labels, values: Row) -> object:
            batches = np.resize(np.arange(len(z)), (math.ceil(len(z) / _BATCH), _BATCH))
            found = [numbers(one_batch(z[i], np.asarray(y)[i], values)) for i in batches]
            return np.concatenate(found)[: len(z)] if found[0].ndim else found[0]

        return run

    def each(self, function: Callable[[Array, Array], Array], z: Array, y: Array) -> Array:
        return self.module.vmap(function)(z, y)

    def jacobian(self, function: OfScores, z: Array) -> Array:
        return self.module.jacrev(function)(z)

    def has_where(self, call: Call, z: Array, y: Array, values: Row) -> bool:
        with self.module.enable_x64(self.format == FLOAT64):
            steps = self.module.make_jaxpr(lambda z, y: call(z, y, values))
            try:
                return "name=_where" in str(steps(z, y))
            except self.module.errors.JAXTypeError:
                return False


FRAMEWORKS: dict[str, type[Framework]] = {"torch": _Torch, "jax": _Jax}


class Autodiff:
    """A loss that returns each row's value, or their mean, or their sum."""

    def __init__(self, framework: Framework, loss: Call, grid: Grid) -> None:
        self._framework, self._loss, self._subject = framework, loss, grid.subject
        central = [s.row for s in grid.samples if CLEAR < s.distance <= CENTRE]
        central = central or [s.row for s in grid.samples]
        held = grid.subject.parameters(central[0])
        alike = [row for row in central if grid.subject.parameters(row) == held]
        self._rows = alike[:: len(alike) // _TRIED + 1]
        self._whole = framework.on_numpy(loss)

    def call(self, order: int) -> Call:
        """Raises Malformed if the loss cannot be taken row by row."""
        framework, share = self._framework, self._share
        loss = cast(Callable[..., Array], self._loss)

        def of_rows(z: Array, y: Array, values: Row) -> Array:
            def alone(*row: Array) -> Array:
                z, y = (framework.arrays.stack([x] * _COPIES) for x in row)
                return loss(z, y, values) * share

            if share and not order:
                return framework.each(alone, z, y)
            found = loss(z, y, values)  # the derivatives of the sum are each row's own
            return found[None] * (len(z) if share == 1 else 1) if share else found

        def slope(function: OfScores, z: Array) -> Array:
            found = framework.jacobian(lambda z: function(z * 1).sum(0), z)
            return framework.arrays.moveaxis(found, found.ndim - z.ndim, 0)

        def derivative(z: Array, y: Labels, values: Row) -> Array:
            function: OfScores = functools.partial(of_rows, y=y, values=values)  # type: ignore[arg-type]
            for _ in range(order):
                function = functools.partial(slope, function)
            return function(z)

        return framework.in_batches(derivative)

    def lacks_a_hessian(self) -> bool:
        """PyTorch has no second derivative for some of its own functions."""
        try:
            self.call(2)(*self._arrays(self._rows))
        except Exception as error:
            return "not implemented" in str(error)
        return False

    def is_finite(self, row: Row) -> bool:
        """Whether the loss is."""
        return bool(np.isfinite(self._total([row] * _COPIES)).all())

    @functools.cached_property
    def has_where(self) -> bool:
        return self._framework.has_where(self._loss, *self._arrays(self._rows))

    @functools.cached_property
    def _share(self) -> float:
        """Of the result for a row's copies, the part that is one row's. 0 if not reduced."""
        if (found := self._total(self._rows)).ndim:
            if found.shape != (len(self._rows),):
                raise Malformed(
                    f"For {len(self._rows)} rows it returns shape {found.shape}. Return each "
                    "row's loss, or their mean, or their sum."
                )
            return 0.0
        alone = [float(self._total([row] * _COPIES)) for row in self._rows]
        finite = [i for i, x in enumerate(alone) if math.isfinite(x)]
        if not finite:
            return 1.0
        found, sizes = self._total([self._rows[i] for i in finite]), np.take(alone, finite)
        for share, count in ((1.0, len(finite)), (1 / _COPIES, _COPIES)):
            if abs(found * count - sizes.sum()) <= _AGREEING * np.abs(sizes).sum():
                return share
        raise Malformed(_MIXED, Slip.ROWS)

    def _total(self, rows: Sequence[Row]) -> Array:
        try:
            result = self._whole(*self._arrays(rows))
        except Exception as error:
            raise Malformed(raised(error), Slip.EXCEPTION) from None
        return numbers(result)

    def _arrays(self, rows: Sequence[Row]) -> tuple[Array, Array, Row]:
        return self._subject.arrays(rows, self._framework.format.name)
