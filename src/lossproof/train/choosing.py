"""From the arguments that describe an estimator's loss to a loss that it can train on."""

import functools
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Unpack

import numpy as np
from scipy.linalg import helmert

from lossproof.errors import LossproofError
from lossproof.formula.arguments import Assume, Keywords, Let, Written, declarations, plain_name
from lossproof.formula.catalogue import canonical
from lossproof.loading import LossLike, kernels_for
from lossproof.runtime import Kernels
from lossproof.train.bound import not_for_classes, require_trainable
from lossproof.train.bound_scores import BoundClasses
from lossproof.train.inference.families import value_of
from lossproof.train.losses import Loss, Softmax
from lossproof.train.several import ScoresLoss

Chosen = Loss | ScoresLoss | BoundClasses


def choose(
    loss: LossLike,
    let: Let,
    assume: Assume,
    parameters: Mapping[str, float] | None,
    classify: bool,
    **keywords: Unpack[Keywords],
) -> Chosen:
    for name, mapping in (("let", let), ("loss_params", parameters)):
        if mapping is not None and not isinstance(mapping, Mapping):
            raise LossproofError(f"{name} must be a dict, not {type(mapping).__name__}.")
    for name, value in (parameters or {}).items():
        if not isinstance(value, Real):
            raise LossproofError(f"loss_params[{name!r}] must be a number, not {value!r}.")
    chooser = _remembered if isinstance(loss, str) else _choose
    definitions, given = (tuple(each.items()) if each else () for each in (let, parameters))
    texts = (_texts(each) for each in (assume, keywords.get("scores"), keywords.get("labels")))
    prediction, density = keywords.get("prediction"), keywords.get("density", False)
    given = tuple((plain_name(str(name)), value) for name, value in given)
    return chooser(loss, definitions, given, classify, prediction, density, *texts)


def _texts(given: object) -> tuple[str, ...]:
    """One text or several, each of which may be a SymPy object."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return () if given is None else (str(given),)


def _choose(
    loss: LossLike,
    let: tuple,
    given: tuple,
    classify: bool,
    prediction: "Written | None",
    density: bool,
    assume: tuple[str, ...],
    scores: tuple[str, ...],
    labels: tuple[str, ...],
) -> Chosen:
    name = canonical(str(loss.NAME if isinstance(loss, Kernels) else getattr(loss, "name", loss)))
    named = Keywords(scores=scores, labels=labels, prediction=prediction, density=density)
    if isinstance(loss, str) and not name:  # a name with a value is no product
        assume += declarations([loss, *map(str, dict(let).values())], dict(given))
    if classify and (assume or not name):  # the catalogue's modules store what this derives
        from lossproof.derivation import derive
        from lossproof.prove.facts.orientation import implied_labels

        plain = derive(loss, dict(let), assume, **named)
        if not plain.understood.over_classes and (pair := implied_labels(plain.understood)):
            assume += (f"{plain.understood.label} in {{{pair[0]}, {pair[1]}}}",)
    kernels = kernels_for(loss, dict(let), assume, **named)
    if kernels.OVER_CLASSES and not classify:
        raise LossproofError(f"{kernels.FORMULA!r} is a loss over classes. Use Classifier.")
    if kernels.facts.family == "multinomial" and kernels.recipe.prediction is None:
        kernels = kernels_for("logistic")  # its form for two classes, which `multinomial` widens
    parameters = {name: float(value) for name, value in given}
    example = ", ".join(f"{name!r}: ..." for name in kernels.PARAMETERS)
    require_trainable(kernels, parameters, f"Pass loss_params={{{example}}}.")
    if kernels.OVER_CLASSES:
        return BoundClasses(kernels, parameters)
    if kernels.SCORE_NAMES[1:]:
        if classify and not kernels.LABELS:
            raise not_for_classes(kernels)
        return ScoresLoss(kernels, parameters)
    chosen = Loss(kernels, parameters)
    return Loss(chosen.kernels, parameters, _class_labels(chosen.kernels)) if classify else chosen


_remembered = functools.lru_cache(maxsize=64)(_choose)


def _class_labels(kernels: Kernels) -> tuple[float, ...]:
    """Labels that are only implied must suit the loss: 0 and 1 do not make Poisson a classifier."""
    facts = kernels.facts
    if facts.rising is None or not (
        kernels.LABELS or facts.has_probabilities or facts.boundary == 0
    ):
        raise not_for_classes(kernels)
    return kernels.LABELS or facts.implied


@functools.lru_cache(maxsize=64)
def multinomial(loss: Loss, classes: int, contrasts: bool = True) -> Softmax | None:
    """Softmax, if `loss` is its case of two classes in any spelling, up to a constant."""
    facts = loss.facts
    if (facts.family, facts.link) != ("Bernoulli", "logit") or value_of(facts.factor, loss) != 1:
        return None
    if classes > 2 and facts.predicts == "given":  # softmax would ignore it
        return None
    return Softmax(kernels_for("softmax"), helmert(classes) if contrasts else np.eye(classes))
