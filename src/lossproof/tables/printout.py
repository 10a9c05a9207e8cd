"""A fit as JSON and as text."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from lossproof.json_types import Json
from lossproof.runtime import Array
from lossproof.tables.dataset import Subset
from lossproof.tables.estimation import Fit
from lossproof.tables.features import Category, Date
from lossproof.tables.metrics import finite_or_none
from lossproof.tables.texts import listed, quoted

_MAX_CONFUSED = 20  # classes; a larger confusion matrix is too wide to read, and is left to JSON
_METRICS = {"f1": "F1", "roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}


def as_json(fit: Fit, notes: Sequence[str]) -> Json:
    """With more than two classes the lists run through the terms once for each `class`."""
    model, terms = fit.model, fit.model.terms
    content: Json = {"loss": model.loss.formula, "target": model.target}
    if model.classes:
        content["classes"] = model.classes
    if len(model.classes) == 2:
        content["positive"] = model.classes[1]
    if fit.scored_classes:
        content["class"] = [label for label in fit.scored_classes for _ in terms]
    content["terms"] = terms * len(fit.table["estimate"])
    content |= finite_or_none({name: values.ravel() for name, values in fit.table.items()})
    if fit.ratio:
        content |= finite_or_none({fit.ratio: _exp(fit.table["estimate"]).ravel()})
    if fit.inferred:
        known = {key: x for key, x in fit.inferred._asdict().items() if x is not None}
        content |= {"errors": known.pop("errors"), **finite_or_none(known)}
    content["rows"] = fit.data.training.size
    measured: dict[str, Json] = {
        name: {"measured_on": name, "rows": subset.measured_size, **fit.metrics[name]}
        for name, subset in fit.data.subsets.items()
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
    lines = {"Model": [loss.title, *given, *loss.assume, penalty], "Target": [target], "Rows": rows}
    return "\n".join(f"{label:8}{', '.join(parts)}" for label, parts in lines.items())


def _coefficients(fit: Fit) -> Iterator[str]:
    table, classes = fit.table, fit.model.classes
    columns = {"estimate": (table["estimate"], ".6g")}
    if fit.inferred:
        statistic = "z" if fit.inferred.degrees_of_freedom is None else "t"
        columns |= {"std error": (table["std_error"], ".6g"), statistic: (table["z"], ".2f")}
        columns["p"] = (table["p_value"], "p")
    shown = _exp if fit.ratio else np.asarray
    if fit.ratio:
        columns[fit.ratio.replace("_", " ")] = (_exp(table["estimate"]), ".5g")
    if fit.inferred:
        columns["95% from"] = (shown(table["lower"]), ".5g")
        columns["to"] = (shown(table["upper"]), ".5g")
    terms = fit.model.terms
    for k in range(len(table["estimate"])):
        cells = [[_number(v, form) for v in values[k]] for values, form in columns.values()]
        title = ""
        if fit.scored_classes:
            rest = "" if fit.model.loss.joint else " against the rest"
            has_base = len(fit.scored_classes) < len(classes)
            other = f" against {quoted(classes[0])}" if has_base else rest
            title = f"{quoted(fit.scored_classes[k])}{other}\n"
        yield title + _aligned([["term", *columns], *zip(terms, *cells, strict=True)])


def _footing(fit: Fit) -> str:
    inferred, features = fit.inferred, fit.model.design.features
    sentences = [
        f"{quoted(f.name)} is compared with {quoted(f.levels[0])}."
        for f in features
        if isinstance(f, Category)
    ]
    sentences += [f"{quoted(f.name)} is in days since 1970." for f in features if type(f) is Date]
    if not inferred:
        sentences += ["A penalised fit has no standard errors."] * fit.training.is_penalised
        return "\n".join(sentences)
    if inferred.errors == "robust":
        sentences.append("Standard errors are robust (sandwich).")
    else:
        sentences.append(f"Standard errors are from the {inferred.errors} information.")
    if (np.isnan(fit.table["std_error"]) & np.isfinite(fit.table["estimate"])).any():
        sentences.append("An error is missing where one row or tied values decide the estimate.")
    if inferred.aic is not None and math.isfinite(inferred.aic):
        sentences.append(f"Log-likelihood {inferred.log_likelihood:.4f}, AIC {inferred.aic:.2f}.")
        sentences += ["Both count each trial as a row."] if fit.data.roles.trials else []
    return "\n".join(sentences)


def _metrics(fit: Fit) -> str:
    rows = [["measured on", *(_described(name, s) for name, s in fit.data.subsets.items())]]
    form = ".4f" if fit.model.classes else ".6g"
    for name in fit.metrics["training"]:
        if name != "confusion_matrix":
            averaged = fit.scored_classes and name in ("precision", "recall", "f1", "roc_auc")
            label = _METRICS.get(name, name.replace("_", " ")) + " (class mean)" * bool(averaged)
            values = (figures.get(name) for figures in fit.metrics.values())
            rows.append([label, *(_number(value, form) for value in values)])
    return _aligned(rows)


def _confusion(fit: Fit) -> str:
    classes = fit.model.classes
    if not 0 < len(classes) <= _MAX_CONFUSED:
        return ""
    name, subset = fit.data.subsets.popitem()
    rows = [["", *(f"predicted {label}" for label in classes)]]
    matrix = fit.metrics[name]["confusion_matrix"]
    assert isinstance(matrix, list)
    for label, counts in zip(classes, matrix, strict=True):
        rows.append([f"actual {label}", *(f"{round(count, 2):,.12g}" for count in counts)])
    return f"Confusion matrix, on {_described(name, subset)}\n{_aligned(rows)}"


def _described(name: str, subset: Subset) -> str:
    sample = f"a random {subset.measured_size:,} of " * (subset.measured_size < subset.size)
    return f"{sample}{subset.size:,} {name.replace('_', '-')} rows"


def _exp(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.exp(values)


def _number(value: object, form: str) -> str:
    if not isinstance(value, float) or math.isnan(value):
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
