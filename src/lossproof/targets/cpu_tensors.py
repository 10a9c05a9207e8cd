"""Machine code for the CPU tensors of a loaded PyTorch module. Its source stands alone."""

import ctypes
import functools
from collections.abc import Mapping, Sequence
from types import ModuleType

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from lossproof.backends.tensors import parts
from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.machine.classes.kernel import ClassKernel
from lossproof.machine.classes.tiles import MANY
from lossproof.machine.entry import DONE
from lossproof.machine.jobs import address_of
from lossproof.machine.kernel import Kernel, Runnable
from lossproof.machine.processor import Unavailable
from lossproof.program.kernelset import DERIVATIVES, Program
from lossproof.runtime import pool

_GRAIN = 32_768  # scores up to which PyTorch starts no thread, as a forked child may count on


class OnMachineCode:
    """Stands in for the module's `_terms`, and leaves to it what machine code cannot take.

    Over classes, that includes the whole Hessian, and any batch that has an unusual row.
    """

    def __init__(
        self, module: ModuleType, formula: Formula, programs: Mapping[Format, Program]
    ) -> None:
        self._module, self._standalone, self._formula = module, module._terms, formula
        self._programs = {getattr(torch, f.name): (f, program) for f, program in programs.items()}
        self._names = [s.name for s in parts.inputs(formula)]
        self._parameters = tuple(s.name for s in formula.parameters)
        self._kernel, self._plan = functools.cache(self._compiled), functools.cache(self._planned)

    def __call__(self, name: str, inputs: Sequence[Tensor]) -> list[Tensor]:
        is_traced = torch.compiler.is_compiling() or is_in_torch_dispatch_mode()
        if is_traced or not all(map(_is_in_memory, inputs)):
            return self._standalone(name, inputs)
        score, named = inputs[0], dict(zip(self._names, inputs, strict=False))
        numbers = {s: named.pop(s).item() for s in self._parameters if not named[s].ndim}
        has_many = self._formula.over_classes and len(score) >= MANY
        if not (plan := self._plan(name, score.dtype, (*named,), (*numbers,), has_many)):
            return self._standalone(name, inputs)
        kernel, keys, wanted = plan
        if isinstance(kernel, ClassKernel):
            self._module._refuse_outside(inputs)
            y, rows = named.get(self._formula.label.name, score.new_zeros(())), score.shape[1:]
            terms = [score.new_empty((*rows, *[len(score)] * (key != "value"))) for key in keys]
            terms = [x.movedim(-1, 0) if x.ndim > len(rows) else x for x in terms]
            read = [score, y.expand(rows if self._formula.takes_class_numbers else score.shape)]
        else:
            terms, rows = [score.new_empty(score.shape) for _ in keys], score.shape
            read = [x.expand(rows) for x in named.values()]
        arrays = [_flat(x, rows) for x in (*read, *terms)]
        operands = *arrays[: len(read)], *numbers.values(), *arrays[len(read) :]
        threads = torch.get_num_threads if score.numel() > _GRAIN else None
        work = score.numel() * kernel.cost
        if pool.spread(kernel.run, operands, wanted, work, threads, _team()) == DONE:
            return terms
        if isinstance(kernel, ClassKernel):
            return self._standalone(name, inputs)
        return self._module._mended(name, terms, inputs)

    def _planned(
        self, name: str, dtype: torch.dtype, columns: tuple, numbers: tuple, has_many: bool
    ) -> tuple[Runnable, list, int] | None:
        """The kernel, the results that are wanted of it, and their bits."""
        (format, program), formula = self._programs[dtype], self._formula
        names = parts.KERNELS[name]
        kernel: Runnable | None = None
        if not formula.over_classes:
            held = (name,) if name == "prediction" else DERIVATIVES
            kernel = self._kernel(dtype, held, columns, numbers)
        elif name != "hessian" and numbers == self._parameters:
            inputs = formula.score.name, formula.label.name, formula.takes_class_numbers
            kernel = ClassKernel.made(program, names, *inputs, numbers, has_many, format)
        keys = program.results(names)
        return (kernel, keys, kernel.wanted(keys)) if kernel else None

    def _compiled(
        self, dtype: torch.dtype, held: tuple, columns: tuple, numbers: tuple
    ) -> Kernel | None:
        (format, program), scores = self._programs[dtype], self._formula.recipe.scores
        return Kernel.made(program, program.results(held), scores, columns, numbers, format)


def _flat(x: Tensor, rows: torch.Size) -> np.ndarray:
    """With the rows on one axis, and any classes after it."""
    flat = x.movedim(0, -1).reshape(-1, len(x)) if x.ndim > len(rows) else x.reshape(-1)
    return flat.numpy(force=True)


@functools.cache
def _team() -> int:
    """PyTorch's own threads spin between its steps, and would leave no core for ours."""
    try:
        return address_of(ctypes.CDLL(torch._C.__file__), "GOMP_parallel")
    except (OSError, Unavailable):
        return 0


def _is_in_memory(x: Tensor) -> bool:
    """A subclass, such as a distributed tensor, may keep its numbers anywhere."""
    return type(x) in (Tensor, torch.nn.Parameter) and x.is_cpu and x.numel() > 0
