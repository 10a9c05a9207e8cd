"""A fit as JSON and as text."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from lossproof.formula.catalogue import CATALOGUE, SOFTMAX
from lossproof.runtime import Array
from lossproof.tables.dataset import Subset
from lossproof.tables.estimation import Fit
from lossproof.tables.features import Category, Date
from lossproof.tables.metrics import finite_or_none
from lossproof.tables.texts import listed, quoted

T = TypeVar("T")

_MAX_CONFUSED = 20  # classes
_METRICS = {"f1": "F1", "roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}


def as_json(fit: Fit, notes: Sequence[str]) -> dict[str, object]:
    """With more than two classes the lists run through the terms once for each `class`."""
    model, terms = fit.model, ["intercept", *fit.model.design.terms]
    content: dict[str, object] = {"loss": model.loss.formula, "target": model.target}
    if model.classes:
        content["classes"] = model.classes
    if len(model.classes) == 2:
        content["positive"] = model.classes[1]
    if fit.scored_classes:
        content["class"] = [label for label in fit.scored_classes for _ in terms]
    content["terms"] = terms * len(fit.table["estimate"])
    content |= {name: finite_or_none(values.ravel()) for name, values in fit.table.items()}
    if fit.ratio:
        content[fit.ratio] = finite_or_none(_exp(fit.table["estimate"]).ravel())
    content |= {k: v if k == "errors" else finite_or_none(v) for k, v in _known(fit.facts).items()}
    content["rows"] = fit.data.training.size
    measured = {
        name: {"measured_on": name, "rows": subset.measured_size, **fit.metrics[name]}
        for name, subset in _subsets(fit).items()
    }
    content["metrics"] = measured.get("held_out", measured["training"])
    if "held_out" in measured:
        content["training_metrics"] = measured["training"]
    return content | {"notes": notes}


def as_text(fit: Fit) -> str:
    blocks = [_heading(fit), *_coefficients(fit), _footing(fit), _metrics(fit), _confusion(fit)]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _heading(fit: Fit) -> str:
    model, roles, training, loss = fit.model, fit.data.roles, fit.training, fit.model.loss
    entry = CATALOGUE.get(loss.formula)
    name = "Softmax" if loss.formula == SOFTMAX else entry.title if entry else loss.formula
    name = f"The density {name}" if loss.density else name
    given = [f"{key} = {value}" for key, value in (loss.let | loss.parameters).items()]
    given += [f"predicting {loss.prediction}"] if loss.prediction else []
    if not training.is_penalised:
        penalty = "Firth's correction" if training.firth else "no penalty"
    else:
        kind = {0.0: "L2", 1.0: "L1"}.get(training.l1_ratio, f"{training.l1_ratio:.0%} L1")
        penalty = f"{kind} penalty with C = {training.C:g}"
    target = quoted(model.target)
    if roles.trials:
        target += f" successes out of {quoted(roles.trials)} trials"
    elif len(model.classes) == 2:
        target += f": the positive class is {listed(model.classes[1:])}"
        target += f", against {listed(model.classes[:1])}"
    elif model.classes:
        target += f": the classes are {listed(model.classes)}"
    rows = [f"{fit.data.training.size:,} fitted"]
    rows += [f"{fit.data.held_out.size:,} held out"] if fit.data.held_out else []
    rows += [f"weighted by {quoted(roles.weights)}"] if roles.weights else []
    rows += ["classes weighted equally"] if training.balanced else []
    rows += [f"offset by {quoted(roles.offset)}"] if roles.offset else []
    lines = {"Model": [name, *given, *loss.assume, penalty], "Target": [target], "Rows": rows}
    return "\n".join(f"{label:8}{', '.join(parts)}" for label, parts in lines.items())


def _coefficients(fit: Fit) -> Iterator[str]:
    table, classes = fit.table, fit.model.classes
    columns = {"estimate": (table["estimate"], ".6g")}
    if fit.facts:
        statistic = "t" if "degrees_of_freedom" in fit.facts else "z"
        columns |= {"std error": (table["std_error"], ".6g"), statistic: (table["z"], ".2f")}
        columns["p"] = (table["p_value"], "p")
    shown = _exp if fit.ratio else np.asarray
    if fit.ratio:
        columns[fit.ratio.replace("_", " ")] = (_exp(table["estimate"]), ".5g")
    if fit.facts:
        columns["95% from"] = (shown(table["lower"]), ".5g")
        columns["to"] = (shown(table["upper"]), ".5g")
    terms = ["intercept", *fit.model.design.terms]
    for k in range(len(table["estimate"])):
        cells = [[_number(v, form) for v in values[k]] for values, form in columns.values()]
        title = ""
        if fit.scored_classes:
            rest = "" if fit.model.loss.formula == SOFTMAX else " against the rest"
            has_base = len(fit.scored_classes) < len(classes)
            other = f" against {quoted(classes[0])}" if has_base else rest
            title = f"{quoted(fit.scored_classes[k])}{other}\n"
        yield title + _aligned([["term", *columns], *zip(terms, *cells, strict=True)])


def _footing(fit: Fit) -> str:
    facts, features = _known(fit.facts), fit.model.design.features
    sentences = [
        f"{quoted(f.name)} is compared with {quoted(f.levels[0])}."
        for f in features
        if isinstance(f, Category)
    ]
    sentences += [f"{quoted(f.name)} is in days since 1970." for f in features if type(f) is Date]
    if facts.get("errors") == "robust":
        sentences.append("Standard errors are robust (sandwich).")
    elif facts:
        sentences.append(f"Standard errors are from the {facts['errors']} information.")
    elif fit.training.is_penalised:
        sentences.append("A penalised fit has no standard errors.")
    if facts and (np.isnan(fit.table["std_error"]) & np.isfinite(fit.table["estimate"])).any():
        sentences.append("An error is missing where one row or tied values decide the estimate.")
    if math.isfinite(facts.get("aic", math.nan)):
        sentences.append(f"Log-likelihood {facts['log_likelihood']:.4f}, AIC {facts['aic']:.2f}.")
        sentences += ["Both count each trial as a row."] if fit.data.roles.trials else []
    return "\n".join(sentences)


def _metrics(fit: Fit) -> str:
    rows = [["measured on", *(_described(name, s) for name, s in _subsets(fit).items())]]
    form = ".4f" if fit.model.classes else ".6g"
    for name in fit.metrics["training"]:
        if name != "confusion_matrix":
            averaged = fit.scored_classes and name in ("precision", "recall", "f1", "roc_auc")
            label = _METRICS.get(name, name.replace("_", " ")) + " (class mean)" * bool(averaged)
            rows.append([label, *(_number(m.get(name), form) for m in fit.metrics.values())])
    return _aligned(rows)


def _confusion(fit: Fit) -> str:
    classes = fit.model.classes
    if not 0 < len(classes) <= _MAX_CONFUSED:
        return ""
    name, subset = _subsets(fit).popitem()
    rows = [["", *(f"predicted {label}" for label in classes)]]
    for label, counts in zip(classes, fit.metrics[name]["confusion_matrix"], strict=True):
        rows.append([f"actual {label}", *(f"{round(count, 2):,.12g}" for count in counts)])
    return f"Confusion matrix, on {_described(name, subset)}\n{_aligned(rows)}"


def _subsets(fit: Fit) -> dict[str, Subset]:
    return _known({"training": fit.data.training, "held_out": fit.data.held_out})


def _described(name: str, subset: Subset) -> str:
    sample = f"a random {subset.measured_size:,} of " * (subset.measured_size < subset.size)
    return f"{sample}{subset.size:,} {name.replace('_', '-')} rows"


def _known(items: Mapping[str, T | None]) -> dict[str, T]:
    return {key: value for key, value in items.items() if value is not None}


def _exp(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.exp(values)


def _number(value: float | None, form: str) -> str:
    if value is None or math.isnan(value):
        return "-"
    if form == "p":
        return f"{value:.4f}" if value >= 1e-4 else "<0.0001"
    return format(value + 0.0, form)


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
