"""All that a back end needs to know of a formula's kernels."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from lossproof.facts import Facts
from lossproof.program.nodes import Node
from lossproof.program.tree import Tree

# A result is keyed by how often it is differentiated in each score, or else by its name. Over
# classes those are value, gradient, diagonal, hessian, and left_r and right_r for r from 0: off its
# diagonal, the Hessian is the sum of their outer products. For "far" and "remote", see `classes`.
Result = tuple[int, ...] | str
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
    # Where the whole domain could not be served, the part that is. An input beyond it is refused.
    ranges: dict[str, Reach] = field(default_factory=dict)
    # Tests that an accepted row passes, for back ends that check rows as they compute them.
    guards: tuple[Node, ...] = ()
    has_slack: bool = False  # as a formula's

    def results(self, kernels: Iterable[str]) -> list[Result]:
        """Those of these kernels, such as "value" and "gradient", in order."""
        return [key for name in kernels for key in self.graphs if kernel_of(key) == name]

    def roots(self, kernels: Iterable[str]) -> list[Node]:
        return [self.graphs[key] for key in self.results(kernels)]

    @property
    def kernels(self) -> list[str]:
        return list(dict.fromkeys(map(kernel_of, self.graphs)))


def kernel_of(result: Result) -> str:
    return result.partition("_")[0] if isinstance(result, str) else DERIVATIVES[sum(result)]


def places(result: Result) -> list[tuple[int, ...]]:
    """Where a result stands in its row of the kernel's array: a mixed term stands twice."""
    if isinstance(result, str) or len(result) == 1:
        return [()]
    scores = tuple(i for i, times in enumerate(result) for _ in range(times))
    return list(dict.fromkeys([scores, scores[::-1]]))


def described(name: str, limits: Reach) -> str:
    low, high, least = limits
    ends = f"|{name}| <= {high:g}" if low == -high else f"{low:g} <= {name} <= {high:g}"
    return f"{ends}, and {name} = 0 or |{name}| >= {least:g}" if least else ends
