"""Runs a module in PyTorch."""

import copyreg
import inspect
from collections.abc import Iterator, Mapping
from types import ModuleType

import numpy as np
import torch

from lossproof.backends.source import load_source
from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.program.arrays import Array
from lossproof.program.kernelset import Program
from lossproof.targets.cpu_tensors import OnMachineCode
from lossproof.verify.running import Run


def adopt(module: ModuleType, formula: Formula, programs: Mapping[Format, Program]) -> None:
    """What a module gains by being loaded here: machine code, and losses that can be pickled."""
    vars(module)["_terms"] = OnMachineCode(module, formula, programs)
    forward = module._Kernel.forward  # PyTorch would work out its signature at every call
    forward.__signature__ = inspect.signature(forward)
    copyreg.pickle(module.Loss, lambda loss: (blank_loss, (module,), loss.__getstate__()))


def blank_loss(module: ModuleType) -> torch.nn.Module:
    """Stored pickles name this function."""
    return module.Loss.__new__(module.Loss)


def setting(format: Format) -> str:
    return f"It was run in PyTorch {torch.__version__} on the CPU, with machine code and without."


def run_of(module: ModuleType) -> Run:
    """The gradient comes by autodiff, as a training step gets it."""
    routes = module._evaluate, load_source(module.__name__, module.source)._evaluate

    @torch.inference_mode(False)
    @torch.enable_grad()
    def run(kernel: str, rows: list[np.ndarray], given: list[np.ndarray]) -> Iterator[Array]:
        for evaluate in routes:
            tensors, parameters = ([*map(torch.from_numpy, group)] for group in (rows, given))
            if kernel == "gradient":
                scores = tensors[0].requires_grad_()
                total = evaluate("value", tensors, parameters).sum()
                (result,) = torch.autograd.grad(total, scores)
            else:
                result = evaluate(kernel, tensors, parameters)
            yield result.double().numpy()

    return run
