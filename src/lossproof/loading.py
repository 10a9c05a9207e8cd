"""Kernels for whatever a user passes as `loss`."""

from typing import TYPE_CHECKING, TypeAlias, Unpack

from lossproof.formula.arguments import Assume, Keywords, Let, Written, amends
from lossproof.formula.catalogue import canonical
from lossproof.runtime import Kernels, shipped

if TYPE_CHECKING:
    from lossproof.derivation import Derivation

LossLike: TypeAlias = "Written | Derivation | Kernels"


def kernels_for(
    loss: LossLike, let: Let = None, assume: Assume = None, **keywords: Unpack[Keywords]
) -> Kernels:
    """`loss` is a name, a formula, a SymPy expression, a derivation or kernels."""
    if not amends(let, assume, keywords):
        if isinstance(loss, Kernels):
            return loss
        if isinstance(loss, str) and (name := canonical(loss)):
            return shipped(name)
    from lossproof.derivation import derive

    return derive(loss, let, assume, **keywords).compile()


def load(loss: str, let: Let = None, assume: Assume = None) -> Kernels:
    """Opens the kernels in a pickle or a model file of release 0.1.0."""
    if canonical(loss) and not (let or assume):
        return kernels_for(loss)
    from lossproof.compiling import kernels_of
    from lossproof.formula.reading import read_stored

    return kernels_of(read_stored(loss, let, assume).recipe)
