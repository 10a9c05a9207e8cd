"""Runs a module in PyTorch."""

import copyreg
from collections.abc import Iterator, Mapping
from types import ModuleType

import torch

from lossproof.backends.source import load_source
from lossproof.formats import Format
from lossproof.formula.reading import Formula
from lossproof.program.formats import Array
from lossproof.program.kernelset import Program
from lossproof.targets.arguments import arguments
from lossproof.targets.cpu_tensors import OnMachineCode


def adopt(module: ModuleType, formula: Formula, programs: Mapping[Format, Program]) -> None:
    """What a module gains by being loaded here: machine code, and losses that can be pickled."""
    if not formula.over_classes:
        vars(module)["_terms"] = OnMachineCode(module, formula, programs)
    copyreg.pickle(module.Loss, lambda loss: (blank_loss, (module,), loss.__getstate__()))


def blank_loss(module: ModuleType) -> torch.nn.Module:
    """Stored pickles name this function."""
    return module.Loss.__new__(module.Loss)


def setting(format: Format) -> str:
    return f"It was run in PyTorch {torch.__version__} on the CPU, with machine code and without."


@torch.inference_mode(False)
@torch.enable_grad()
def run(
    module: ModuleType, formula: Formula, kernel: str, columns: Mapping[str, Array]
) -> Iterator[Array]:
    """Called for itself, and as a training step gets it: the value and gradient in one pass."""
    rows, named = arguments(formula, kernel, columns)
    for each in (module, load_source(module.__name__, module.source)):
        scores, *labels = map(torch.from_numpy, rows)
        parameters = {name: torch.from_numpy(x) for name, x in named.items()}
        results = [getattr(each, kernel)(scores, *labels, **parameters)]
        if kernel in ("value", "gradient"):
            value = each.value(scores.requires_grad_(), *labels, **parameters)
            (gradient,) = torch.autograd.grad(value, scores, torch.ones_like(value))
            results.append(value if kernel == "value" else gradient)
        yield from (x.detach().double().numpy() for x in results)
