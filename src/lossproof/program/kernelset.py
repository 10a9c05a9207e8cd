"""All that a back end needs to know of a formula's kernels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from lossproof.facts import Facts
from lossproof.program.nodes import Node
from lossproof.program.tree import Tree

# A result is keyed by how often it is differentiated in each score.
Result = tuple[int, ...] | Literal["prediction"]
DERIVATIVES = ("value", "gradient", "hessian")
Reach = tuple[float, float, float]  # the least and greatest value, and the least size other than 0


@dataclass(frozen=True)
class Program:
    graphs: dict[Result, Node]
    # Plain arithmetic serves a row if each input named here is within its reach. Others go wide.
    reach: dict[str, Reach]
    trees: dict[Result, Tree] = field(default_factory=dict)  # the same results, region by region
    convex: bool | None = None
    smooth: bool = False
    facts: Facts = field(default_factory=Facts)

    def roots(self, kernels: Iterable[str]) -> list[Node]:
        """The graphs of these kernels, such as "value" and "gradient", in order."""
        return [x for name in kernels for key, x in self.graphs.items() if kernel_of(key) == name]

    @property
    def kernels(self) -> list[str]:
        return list(dict.fromkeys(map(kernel_of, self.graphs)))


def kernel_of(result: Result) -> str:
    return result if isinstance(result, str) else DERIVATIVES[sum(result)]
