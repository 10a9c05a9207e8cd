"""How JAX spells each operation, and where XLA must be kept from rearranging them."""

import sympy as sp

from lossproof.backends.spelling import spelled
from lossproof.backends.tensors.framework import Framework, Speller
from lossproof.program.nodes import Node, walk

FUNCTIONS = {"min": "jnp.minimum", "max": "jnp.maximum", "log1p": "_accurate_log1p"}
# XLA rewrites an operation whose argument is one of these, as a / b / c to a / (b * c).
_REWRITTEN = {
    "div": {"div", "exp", "power", "sqrt"},
    "log": {"exp", "power", "sqrt"},
    "power": {"exp", "power"},
}
# It also gathers the constants in each of these families, as (a + 1e8) - 1e8 to a.
_FAMILIES = ({"add", "sub", "series"}, {"mul", "div", "series"})


class _Speller(Speller):
    def operation(self, x: Node, args: list[sp.Expr]) -> sp.Expr:
        if x.op in ("where", "with_label"):  # which would take a Python number for a float64
            args = [self.typed(arg) if arg.is_Number else arg for arg in args]
        fenced = (
            spelled("_fenced")(text) if self._is_rewritten(x, arg, text) else text
            for arg, text in zip(x.args, args, strict=False)
        )
        return super().operation(x, [*fenced, *args[len(x.args) :]])

    def typed(self, number: sp.Expr) -> sp.Expr:
        return spelled(f"jnp.{self.formula.format.name}")(number)

    def indicator(self, test: sp.Expr) -> sp.Expr:
        return spelled(".astype")(test, self.dtype)

    def _is_rewritten(self, x: Node, arg: Node, text: sp.Expr) -> bool:
        if x.op in ("add", "sub") and arg.op in ("mul", "div") and text.is_Symbol:
            return True  # of two copies of this sum, XLA might fuse a shared product into only one
        if x.op == "div" and arg is x.args[0] and arg.op in _REWRITTEN["div"] - {"div"}:
            return False  # only as a divisor
        if arg.op in _REWRITTEN.get(x.op, ()):
            return True
        if x.op == "mul" and all(factor.op == "exp" for factor in x.args):
            return arg is x.args[0]
        is_akin = any({x.op, arg.op} <= family for family in _FAMILIES)
        return is_akin and self._has_constant(x) and self._has_constant(arg)

    def _has_constant(self, x: Node) -> bool:
        """Under `jit`, any argument that does not depend on a score may be one."""
        scores = {s.name for s in self.formula.scores}
        return x.op == "series" or any(
            not any(step.op == "var" and step.data in scores for step in walk([arg]))
            for arg in x.args
        )


JAX = Framework(
    name="jax",
    title="JAX",
    library="jnp",
    array="Array",
    functions=FUNCTIONS,
    speller=_Speller,
    flushes=True,
    compiles_each_shape=True,
)
