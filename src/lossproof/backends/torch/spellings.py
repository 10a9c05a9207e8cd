"""How PyTorch spells each operation."""

import sympy as sp

from lossproof.backends.names import identifier
from lossproof.backends.spelling import spelled
from lossproof.backends.tensors.framework import Framework, Speller
from lossproof.program.nodes import Node

# The clamps take a number or a tensor as their bound, as wide arithmetic needs.
FUNCTIONS = {
    "min": "torch.minimum",
    "max": "torch.maximum",
    "minimum": "torch.clamp_max",
    "maximum": "torch.clamp_min",
    "power": "torch.pow",
    "rint": "torch.round",
    "copysign": "_copysign",
}
_CLAMPS = {"min": FUNCTIONS["minimum"], "max": FUNCTIONS["maximum"]}


class _Speller(Speller):
    def operation(self, x: Node, args: list[sp.Expr]) -> sp.Expr:
        if x.op in _CLAMPS and any(arg.is_Number for arg in args):
            return spelled(_CLAMPS[x.op])(*sorted(args, key=lambda arg: arg.is_Number))
        if x.op == "div" and args[0].is_Float and abs(float(args[0])) != 1:
            return spelled("torch.div")(*args)  # c / x would be c * (1 / x), and round twice
        return super().operation(x, args)

    def typed(self, number: sp.Expr) -> sp.Expr:
        score = sp.Symbol(identifier(self.formula.scores[0].name))
        return spelled(".new_full")(score, sp.Symbol("()"), number)

    def indicator(self, test: sp.Expr) -> sp.Expr:
        return spelled(".to")(test, self.dtype)


TORCH = Framework(
    name="torch",
    title="PyTorch",
    library="torch",
    array="Tensor",
    functions=FUNCTIONS,
    speller=_Speller,
    flushes=False,
    compiles_each_shape=False,
)
