"""Machine code for the CPU tensors of a loaded PyTorch module. Its source stands alone."""

import functools
from collections.abc import Mapping, Sequence
from types import ModuleType

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from lossproof.backends.tensors import parts
from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.machine.entry import DONE
from lossproof.machine.kernel import Kernel
from lossproof.machine.processor import Unavailable
from lossproof.program.kernelset import DERIVATIVES, Program
from lossproof.runtime import pool

_ROWS_A_THREAD = 100_000  # fewer are done sooner than a thread wakes


class OnMachineCode:
    """Stands in for the module's `_terms`, and leaves to it what machine code cannot take."""

    def __init__(
        self, module: ModuleType, formula: Formula, programs: Mapping[Format, Program]
    ) -> None:
        self._module, self._standalone, self._formula = module, module._terms, formula
        self._programs = {getattr(torch, f.name): (f, program) for f, program in programs.items()}
        self._kernel = functools.cache(self._compiled)

    def __call__(self, name: str, inputs: Sequence[Tensor]) -> list[Tensor]:
        is_traced = torch.compiler.is_compiling() or is_in_torch_dispatch_mode()
        if is_traced or not all(map(_is_in_memory, inputs)):
            return self._standalone(name, inputs)
        formula, score = self._formula, inputs[0]
        columns, numbers = {}, {}
        for symbol, x in zip(parts.inputs(formula), inputs, strict=False):
            if symbol in formula.parameters and not x.ndim:
                numbers[symbol.name] = x.item()
            else:
                columns[symbol.name] = x.expand(score.shape).reshape(-1).numpy(force=True)
        kernel = self._kernel(score.dtype, name == "prediction", (*columns,), (*numbers,))
        if kernel is None:
            return self._standalone(name, inputs)
        results = self._programs[score.dtype][1].results(name.split("_"))
        terms, wanted = [score.new_empty(score.shape) for _ in results], kernel.wanted(results)
        outputs = [term.numpy().reshape(-1) for term in terms]

        def fill(part: Sequence[int]) -> bool:
            rows = slice(part[0], part[-1] + 1)
            read, written = ([x[rows] for x in group] for group in (columns.values(), outputs))
            return kernel.run((*read, *numbers.values(), *written), wanted) == DONE

        threads = min(torch.get_num_threads(), score.numel() // _ROWS_A_THREAD)
        if not all(pool.share(fill, range(score.numel()), threads)):
            terms = self._module._mended(name, terms, inputs)
        return terms

    def _compiled(
        self, dtype: torch.dtype, predicts: bool, columns: tuple[str, ...], numbers: tuple[str, ...]
    ) -> Kernel | None:
        format, program = self._programs[dtype]
        results = program.results(["prediction"] if predicts else DERIVATIVES)
        scores = [s.name for s in self._formula.scores]
        try:
            return Kernel(program, results, scores, columns, numbers, format)
        except Unavailable:
            return None


def _is_in_memory(x: Tensor) -> bool:
    """A subclass, such as a distributed tensor, may keep its numbers anywhere."""
    return type(x) in (Tensor, torch.nn.Parameter) and x.is_cpu and x.numel() > 0
