"""What the NumPy module of a loss over classes has of its own."""

from collections.abc import Mapping, Sequence

from lossproof.program.classes import alarm_of
from lossproof.program.kernelset import Program, kernel_of
from lossproof.program.nodes import walk

Functions = Mapping[str, Sequence[str]]  # the kernels that each function computes together

_TOGETHER = {  # a call takes the first that serves
    "value": ("value",),
    "gradient": ("gradient",),
    "value_gradient": ("value", "gradient"),
    "gradient_diagonal": ("gradient", "diagonal"),
    "factored": ("value", "gradient", "diagonal", "left", "right"),
    "all": ("value", "gradient", "hessian"),
    "prediction": ("prediction",),
}
_WIDE = ("factored", "all", "prediction")


def functions(program: Program) -> tuple[Functions, Functions]:
    """The plain ones, which also say which rows are far, and the wide ones."""
    served = {name: kernels for name, kernels in _TOGETHER.items() if kernels[0] in program.kernels}
    if "far" not in program.graphs:
        return served, {}
    plain = {name: [*ks, *alarm_of(program, ks[0])] for name, ks in served.items()}
    return plain, {f"wide_{name}": served[name] for name in _WIDE if name in served}


def returned(program: Program, functions: Functions) -> list[str]:
    """Entries of a table, from each function to the names of the results in its list."""
    names = {f: "_".join(map(kernel_of, program.results(ks))) for f, ks in functions.items()}
    return [f'_{function}: "{results}"' for function, results in names.items()]


def has_softmax_hessian(program: Program) -> bool:
    """Whether it is diag(p) - p pᵀ for the prediction p, as its one pair of factors shows."""
    factors = program.roots(["left", "right"])
    if len(factors) != 2 or "prediction" not in program.graphs:
        return False
    left, right = factors
    is_opposite = left.op == "neg" and left.args == (right,)
    return (
        is_opposite and right.op == "div" and right.args[0] in walk(program.roots(["prediction"]))
    )
