"""What a module holds for one number format: its kernels, plain and wide, and their tables."""

import dataclasses
import textwrap

import sympy as sp

from lossproof.backends.names import Names, identifier
from lossproof.backends.source import listed, wrapped
from lossproof.backends.statements import body
from lossproof.backends.tensors.framework import Framework, dtype_name, shortest
from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K
from lossproof.program import classes, wide
from lossproof.program.kernelset import Program
from lossproof.program.nodes import Node, walk

# The results that each kernel gives. Over classes, autodiff takes the Hessian by its factors.
KERNELS = {
    "value": ("value",),
    "gradient": ("gradient",),
    "value_gradient": ("value", "gradient"),
    "hessian": ("hessian",),
    "factors": ("diagonal", "left", "right"),
    "prediction": ("prediction",),
}


class Part:
    """`program` is a lowered one, in the format of `formula`."""

    def __init__(
        self, framework: Framework, formula: Formula, program: Program, predicts: bool
    ) -> None:
        self.format, self.program, self.dtype = formula.format, program, dtype_name(formula.format)
        self._framework, self._formula = framework, formula
        self._suffix = formula.format.name.replace("float", "_")
        held = {*program.kernels} - {"prediction"} | ({"prediction"} if predicts else set())
        kernels = {name: results for name, results in KERNELS.items() if results[0] in held}
        far = {name: classes.far(program, program.roots(ks)) for name, ks in kernels.items()}
        tests = {f"far_{name}": test for name, test in far.items() if test}
        self._names = Names(formula, dataclasses.replace(program, graphs=program.graphs | tests))
        self._names.tables = {s: name + self._suffix for s, name in self._names.tables.items()}
        self.tables = [
            (name, wrapped(series.about), [shortest(c, self.format) for c in series.coefficients])
            for series, name in self._names.tables.items()
        ]
        self.kernels = {name: f"_{name}{self._suffix}" for name in kernels}
        self.sources = [self._plain(name, kernels[name], far[name]) for name in kernels]
        self.wide: dict[str, tuple[str, list[int]]] = {}  # a function, and which of its results
        self.wide_sources: list[str] = []
        self.wide_calls: list[str] = []
        for name, results in self._wide_groups().items() if program.reach or tests else ():
            served = {kernel: ks for kernel, ks in kernels.items() if ks[0] in results}
            if served:
                self._add_wide(name, results, served)

    def _wide_groups(self) -> dict[str, tuple[str, ...]]:
        """Wide steps take many lines, so one function serves several kernels."""
        apart = ("hessian", "prediction") if self._formula.over_classes else ("prediction",)
        together = ("value", "gradient", "hessian", *KERNELS["factors"])
        groups = {"wide": tuple(name for name in together if name not in apart)}
        return groups | {f"wide_{name}": (name,) for name in apart}

    def _plain(self, name: str, results: tuple[str, ...], far: Node | None) -> str:
        """Over classes, the last result says which rows must go the wide way."""
        if far is None:
            return self._function(name, self.program, results, is_wide=False)
        program = dataclasses.replace(self.program, graphs=self.program.graphs | {"far": far})
        return self._function(name, program, (*results, "far"), is_wide=False)

    def _add_wide(
        self, name: str, results: tuple[str, ...], served: dict[str, tuple[str, ...]]
    ) -> None:
        program, keys = self.program, self.program.results(results)
        for kernel, wanted in served.items():
            self.wide[kernel] = (
                f"_{name}{self._suffix}",
                [*map(keys.index, program.results(wanted))],
            )
        self.wide_sources.append(self._function(name, program, results, is_wide=True))
        steps = walk(map(wide.narrowed, wide.widened(program.roots(results)).values()))
        self.wide_calls += [x.data.__name__ for x in steps if x.op == "call"]

    def _function(
        self, name: str, program: Program, results: tuple[str, ...], is_wide: bool
    ) -> str:
        framework, formula = self._framework, self._formula
        unused = formula.labels if "prediction" in results else ()
        arguments = (
            f"{identifier(s.name)}: {framework.array}" for s in inputs(formula) if s not in unused
        )
        spell = framework.speller(framework, formula)
        statements = textwrap.indent(body(program, results, self._names, spell, is_wide), "    ")
        return f"{listed(f'def _{name}{self._suffix}(', arguments, ') -> list:')}\n{statements}"


def inputs(formula: Formula) -> tuple[sp.Symbol, ...]:
    """As kernels take them. The labels come last, since a prediction takes none."""
    count, labels = [K] * formula.over_classes, formula.labels * formula.has_label
    return (*formula.scores, *formula.parameters, *count, *labels)
