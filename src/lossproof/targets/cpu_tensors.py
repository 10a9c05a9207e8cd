"""Machine code for the CPU tensors of a loaded PyTorch module. Its source stands alone."""

import ctypes
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from lossproof.backends.tensors import parts
from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.machine.classes.kernel import ClassKernel
from lossproof.machine.entry import DONE
from lossproof.machine.jobs import address_of
from lossproof.machine.kernel import Kernel, Runnable
from lossproof.machine.processor import Unavailable
from lossproof.program.kernelset import DERIVATIVES, Program, Result
from lossproof.program.nodes import variable
from lossproof.runtime import pool

_GRAIN = (
    32_768  # scores up to which PyTorch itself starts no thread, as a forked child may count on
)


class _OnMachineCode(ABC):
    """Stands in for the module's `_terms`, and leaves to it what machine code cannot take."""

    def __init__(
        self, module: ModuleType, formula: Formula, programs: Mapping[Format, Program]
    ) -> None:
        self._module, self._standalone, self._formula = module, module._terms, formula
        self._formats = {getattr(torch, format.name): format for format in programs}
        self._programs, self._kernel = programs, functools.cache(self._compiled)

    def __call__(self, name: str, inputs: Sequence[Tensor]) -> list[Tensor]:
        is_traced = torch.compiler.is_compiling() or is_in_torch_dispatch_mode()
        is_served = not is_traced and all(map(_is_in_memory, inputs))
        terms = self._terms(name, inputs, self._formats[inputs[0].dtype]) if is_served else None
        return terms or self._standalone(name, inputs)

    @abstractmethod
    def _terms(self, name: str, inputs: Sequence[Tensor], format: Format) -> list[Tensor] | None:
        """None where the module must compute them."""

    def _compiled(self, make: Callable, format: Format, *arguments: object) -> object:
        try:
            return make(self._programs[format], *arguments, format)
        except Unavailable:
            return None


class OfScores(_OnMachineCode):
    def _terms(self, name: str, inputs: Sequence[Tensor], format: Format) -> list[Tensor] | None:
        formula, program, score = self._formula, self._programs[format], inputs[0]
        columns, numbers = {}, {}
        for symbol, x in zip(parts.inputs(formula), inputs, strict=False):
            if symbol in formula.parameters and not x.ndim:
                numbers[symbol.name] = x.item()
            else:
                columns[symbol.name] = x.expand(score.shape).reshape(-1).numpy(force=True)
        held = (*program.results(["prediction"] if name == "prediction" else DERIVATIVES),)
        kernel = self._kernel(Kernel, format, held, formula.recipe.scores, (*columns,), (*numbers,))
        if not isinstance(kernel, Kernel):
            return None
        results = program.results(parts.KERNELS[name])
        terms = [score.new_empty(score.shape) for _ in results]
        outputs = [term.numpy().reshape(-1) for term in terms]
        operands = *columns.values(), *numbers.values(), *outputs
        is_usual = _is_done(kernel, results, operands, score)
        return terms if is_usual else self._module._mended(name, terms, inputs)


class OverClasses(_OnMachineCode):
    """A batch with an unusual row is left to the module, and so is the whole Hessian."""

    def _terms(self, name: str, inputs: Sequence[Tensor], format: Format) -> list[Tensor] | None:
        formula, count = self._formula, 2 + len(self._formula.parameters)
        (score, *numbers), labels = inputs[:count], inputs[count:]
        label = variable(formula.label.name, True, not formula.takes_class_numbers)
        names = tuple(s.name for s in formula.parameters)
        kernel = self._kernel(ClassKernel, format, formula.score.name, label, names)
        if not isinstance(kernel, ClassKernel) or name == "hessian" or any(x.ndim for x in numbers):
            return None
        self._module._refuse_outside(inputs)
        rows, classes = score.shape[1:], len(score)

        def flat(x: Tensor, is_classwise: bool) -> np.ndarray:
            if is_classwise:
                return x.expand(score.shape).movedim(0, -1).reshape(-1, classes).numpy(force=True)
            return x.expand(rows).reshape(-1).numpy(force=True)

        keys = self._programs[format].results(parts.KERNELS[name])
        terms = {key: score.new_empty((*rows, *[classes] * (key != "value"))) for key in keys}
        terms = {key: x if key == "value" else x.movedim(-1, 0) for key, x in terms.items()}
        outputs = [flat(term, key != "value") for key, term in terms.items()]
        y = flat(labels[0] if labels else score.new_zeros(()), label.classwise)
        operands = flat(score, True), y, *(x.item() for x in numbers[:-1]), *outputs
        return [*terms.values()] if _is_done(kernel, keys, operands, score) else None


def _is_done(kernel: Runnable, results: list[Result], operands: tuple, scores: Tensor) -> bool:
    """Run the kernel, and say whether every row was an ordinary one."""
    wanted, work = kernel.wanted(results), scores.numel() * kernel.cost
    threads = torch.get_num_threads() if scores.numel() > _GRAIN else 1
    return pool.spread(kernel.run, operands, wanted, work, lambda: threads, _team()) == DONE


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
