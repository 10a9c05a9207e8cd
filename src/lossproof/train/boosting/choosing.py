"""The objective that suits a loss."""

from lossproof.formula.arguments import Assume, Let, Names, Written
from lossproof.loading import LossLike, kernels_for
from lossproof.train.boosting.objectives import Objective, SoftmaxObjective
from lossproof.train.boosting.several import ScoresObjective


def objective(
    loss: LossLike,
    *,
    let: Let = None,
    assume: Assume = None,
    scores: Names = None,
    labels: Names = None,
    prediction: "Written | None" = None,
    density: bool = False,
    floor: bool = True,
    hessian_scale: float | None = None,
    **parameters: float,
) -> Objective:
    """The objective for `loss`: a name, a formula or a derivation, with its parameters' values.

    With `floor`, the derivatives are made fit to train on, in any unit of the label; without it
    they are the loss's own. `hessian_scale` multiplies every Hessian; the default is 1, and over
    classes the library's own factor.
    """
    kernels = kernels_for(
        loss, let, assume, scores=scores, labels=labels, prediction=prediction, density=density
    )
    kind = ScoresObjective if kernels.SCORE_NAMES[1:] or kernels.LABEL_NAMES[1:] else Objective
    kind = SoftmaxObjective if kernels.OVER_CLASSES else kind
    return kind(kernels, parameters, floor, hessian_scale)
