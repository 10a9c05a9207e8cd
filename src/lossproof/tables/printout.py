"""A fit as JSON and as text."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from lossproof.json_types import Json
from lossproof.program.arrays import Array
from lossproof.tables.dataset import Subset
from lossproof.tables.estimation import OWN_ERRORS, Fit
from lossproof.tables.features import Category, Date
from lossproof.tables.metrics import finite_or_none
from lossproof.tables.ordered import cuts_of
from lossproof.tables.texts import listed, quoted

_MAX_CONFUSED = 20  # classes; a larger confusion matrix is too wide to read, and is left to JSON
_LEAST_P = 1e-4  # that is printed
_FIGURES = (  # those `attrs` of a summary that the JSON holds
    *("log_likelihood", "dispersion", "aic", "observations", "clusters", "pearson_dispersion"),
    *("deviance", "residual_freedom", "null_deviance", "null_freedom", "degrees_of_freedom"),
)
_METRICS = {"f1": "F1", "roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}


def as_json(fit: Fit, notes: Sequence[str]) -> Json:
    """With several classes or scores, the lists run through the terms of each in turn."""
    model, table, attrs = fit.model, fit.table, fit.table.attrs
    content: Json = {"loss": model.loss.formula, "target": model.target}
    if model.classes:
        content["classes"] = model.classes
    if len(model.classes) == 2:
        content["positive"] = model.classes[1]
    if model.blocks:
        content["score" if model.loss.scores[1:] else "class"] = [
            model.blocks[block] for block, _ in table.index
        ]
    content["terms"] = [model.terms[term] for _, term in table.index]
    content |= finite_or_none(table.to_dict("list"))
    if fit.ratio:
        content |= finite_or_none({fit.ratio: _exp(table.estimate)})
    if (cuts := cuts_of(model.loss, model.coefficients)) is not None:
        content["cuts"] = cuts.tolist()
    if attrs:
        content["errors"] = attrs["errors"]
        content |= finite_or_none({name: attrs[name] for name in _FIGURES if name in attrs})
    if "pearson_dispersion" in attrs:
        content["overdispersed"] = "overdispersed" in attrs
    if fit.test:
        content["likelihood_ratio"] = fit.test._asdict()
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
    if (trials := roles.target.trials) and roles.target.has_failures:
        target += f" successes and {quoted(trials.name)} failures"
    elif trials:
        target += f" successes out of {quoted(trials.name)} trials"
    elif len(loss.domains) > 1:
        labels = zip(roles.target.features, loss.domains, strict=True)
        target = ", ".join(f"{quoted(feature.name)} as {label}" for feature, label in labels)
    elif len(model.classes) == 2:
        target += f": the positive class is {listed(model.classes[1:])}"
        target += f", against {listed(model.classes[:1])}"
    elif model.classes:
        target += f": the classes are {listed(model.classes)}"
    rows = [f"{fit.data.training.size:,} fitted"]
    rows += [f"{fit.data.held_out.size:,} held out"] if fit.data.held_out else []
    rows += [f"weighted by {quoted(roles.weights)}"] if roles.weights else []
    rows += ["classes weighted equally"] if training.balanced else []
    rows += [f"offset by {quoted(offset.feature.name)}" for offset in model.design.offsets]
    is_ordered = cuts_of(loss, model.coefficients) is not None
    title = ["The ordered logit"] if is_ordered else [loss.title, *given, *loss.assume]
    lines = {"Model": [*title, penalty], "Target": [target], "Rows": rows}
    return "\n".join(f"{label:8}{', '.join(parts)}" for label, parts in lines.items())


def _coefficients(fit: Fit) -> Iterator[str]:
    model, attrs, blocks = fit.model, fit.table.attrs, fit.table.groupby(level=0)
    shown = _exp if fit.ratio else np.asarray
    for block, table in blocks:
        columns = {"estimate": (table.estimate, ".6g")}
        if attrs:
            statistic = "t" if "degrees_of_freedom" in attrs else "z"
            columns |= {"std error": (table.std_error, ".6g"), statistic: (table.z, ".2f")}
            columns["p"] = (table.p_value, "p")
        if fit.ratio:
            columns[fit.ratio.replace("_", " ")] = (_exp(table.estimate), ".5g")
        if attrs:
            columns |= {"95% from": (shown(table.lower), ".5g"), "to": (shown(table.upper), ".5g")}
        title = ""
        if model.loss.scores[1:]:
            title = f"The score {model.blocks[block]}\n"
        elif len(blocks) < len(model.blocks):
            title = f"{quoted(model.blocks[block])} against {quoted(model.classes[0])}\n"
        elif model.blocks:
            rest = "" if model.loss.joint else " against the rest"
            title = f"{quoted(model.blocks[block])}{rest}\n"
        terms = [model.terms[term] for _, term in table.index]
        cells = ([_number(value, form) for value in values] for values, form in columns.values())
        yield title + _aligned([["term", *columns], *zip(terms, *cells, strict=True)])


def _footing(fit: Fit) -> str:
    attrs, model, design = fit.table.attrs, fit.model, fit.model.design
    sentences = []
    for place, feature in enumerate(design.features):
        levels = {f.level for term in design.terms for f in term.factors if f.feature == place}
        if isinstance(feature, Category) and levels.isdisjoint({0, None}):
            sentences.append(
                f"{quoted(feature.name)} is compared with {quoted(feature.levels[0])}."
            )
    dates = dict.fromkeys(feature.name for feature in design.inputs if type(feature) is Date)
    sentences += [f"{quoted(name)} is in days since 1970." for name in dates]
    if (cuts := cuts_of(model.loss, model.coefficients)) is not None:
        sentences.append(f"The cuts are {', '.join(f'{cut:.6g}' for cut in cuts)}.")
    if not attrs:
        sentences += ["A penalised fit has no standard errors."] * fit.training.is_penalised
        return "\n".join(sentences)
    if cluster := fit.data.roles.cluster:
        count = attrs["clusters"]
        sentences.append(f"Standard errors allow for {count:,} clusters in {quoted(cluster)}.")
    elif attrs["errors"] == "robust":
        sentences.append("Standard errors are robust (sandwich).")
    else:
        sentences.append(f"Standard errors are from the {attrs['errors']} information.")
    if (fit.table.std_error.isna() & fit.table.estimate.notna()).any():
        sentences.append("An error is missing where one row or tied values decide the estimate.")
    return "\n".join([*sentences, *_goodness(fit)])


def _goodness(fit: Fit) -> Iterator[str]:
    figures, trials = fit.table.attrs, fit.data.roles.target.trials
    if math.isfinite(figures.get("aic", math.nan)):
        yield f"Log-likelihood {figures['log_likelihood']:.4f}, AIC {figures['aic']:.2f}."
    for kind, key in (("residual", "deviance"), ("null", "null_deviance")):
        if key in figures:
            freedom = _freedom(figures[f"{kind}_freedom"])
            yield f"{kind.title()} deviance {figures[key]:.7g} on {freedom}."
    if trials and "aic" in figures and "pearson_dispersion" not in figures:
        yield "These count each trial as a row."
    if "pearson_dispersion" in figures:
        yield f"Pearson's dispersion is {figures['pearson_dispersion']:.4g}, where the model has 1."
    if "overdispersed" in figures:
        remedy = "" if trials else ", or fit --loss negative_binomial_dispersion"
        use = "Use --errors robust" if figures["errors"] in OWN_ERRORS else "Keep these errors"
        yield f"The counts are overdispersed. {use}{remedy}."
    if test := fit.test:
        p = "p " + ("= " * (test.p_value >= _LEAST_P)) + _number(test.p_value, "p")
        freedom = _freedom(test.degrees_of_freedom)
        yield f"Likelihood-ratio test of the smaller model: {test.statistic:.6g} on {freedom}, {p}."


def _freedom(degrees: float) -> str:
    return f"{degrees:,.12g} degree{'s' * (degrees != 1)} of freedom"


def _metrics(fit: Fit) -> str:
    rows = [["measured on", *(_described(name, s) for name, s in fit.data.subsets.items())]]
    form = ".4f" if fit.model.classes else ".6g"
    for name in fit.metrics["training"]:
        if name != "confusion_matrix":
            averaged = fit.model.classes[2:] and name in ("precision", "recall", "f1", "roc_auc")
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


def _exp(values: ArrayLike) -> Array:
    with np.errstate(all="ignore"):
        return np.exp(values)


def _number(value: object, form: str) -> str:
    if not isinstance(value, float) or math.isnan(value):
        return "-"
    if form == "p":
        return f"{value:.4f}" if value >= _LEAST_P else f"<{_LEAST_P}"
    return format(value + 0.0, form)


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
