"""What the user asks to be fitted, before any file is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lossproof.formula.arguments import plain_name
from lossproof.tables.model import LossSpec
from lossproof.tables.model_formula import ModelFormula
from lossproof.tables.table import Note, TableError
from lossproof.tables.texts import listed, quoted
from lossproof.tables.variables import Use, Variable

Formulas = tuple[ModelFormula | None, ...]  # one for each score, where it was given


@dataclass(frozen=True)
class Columns:
    """The columns that the user names, in the user's spelling."""

    target: str | tuple[str | Variable, ...]  # one for each label
    features: tuple[str, ...] | None = None  # None: every other column
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weights: str | None = None
    trials: str | None = None
    offset: str | None = None
    positive: str | None = None
    degree: int = 1
    match_case: bool = False
    cluster: str | None = None
    order: tuple[str, ...] = ()
    failures: Variable | None = None  # beside a target that counts successes
    model: Formulas = (None,)
    against: Formulas = ()  # a smaller model

    @property
    def targets(self) -> tuple[Variable, ...]:
        each = (self.target,) if isinstance(self.target, str) else self.target
        return tuple(Variable(one) if isinstance(one, str) else one for one in each)

    @property
    def responses(self) -> list[str]:
        """The columns that the targets are made of."""
        every = (*self.targets, *filter(None, [self.failures]))
        return [*dict.fromkeys(name for variable in every for name in variable.columns)]

    @property
    def special(self) -> list[str]:
        others = (self.weights, self.trials, self.offset, self.cluster)
        return [*self.responses, *filter(None, others)]

    @property
    def variables(self) -> list[Variable]:
        """The features that are named."""
        formulas = filter(None, (*self.model, *self.against))
        return [*map(Variable, self.features or ()), *(v for f in formulas for v in f.variables)]

    @property
    def named(self) -> list[str]:
        return [*self.special, *(name for v in self.variables for name in v.columns)]


def with_formulas(
    columns: Columns,
    model: Sequence[str],
    against: Sequence[str],
    loss: LossSpec | None,
    note: Note,
) -> tuple[Columns, LossSpec | None]:
    """Add what the model formulas say, and hold the targets against the loss's labels."""
    formulas = [ModelFormula.read(text) for text in model]
    if loss is None and any(formula.group == "Surv" for formula in formulas):
        loss = LossSpec("censored_weibull")
        note("Fitted a Weibull model of the times. For another, use --loss censored_log_normal.")
    scores, group = loss.scores if loss else (), ""
    if not columns.targets:
        first = min(formulas, key=lambda formula: _score(formula, scores) is not None)
        if not first.left:
            raise TableError('Name the target left of the ~, as in --model "y ~ x".')
        columns, group = replace(columns, target=first.left), first.group
    smaller = [ModelFormula.read(text) for text in against]
    columns = replace(
        columns,
        model=_by_score(formulas, columns.targets, scores),
        against=_by_score(smaller, columns.targets, scores) if smaller else (),
    )
    if columns.model[0] and (columns.features is not None or columns.degree > 1):
        raise TableError("--model names the terms, so it takes no --features or --degree.")
    return _with_labels(columns, group, loss), loss


def _score(formula: ModelFormula, scores: Sequence[str]) -> int | None:
    """The place of the one that the left side names."""
    name = formula.left[0].source if len(formula.left) == 1 else ""
    name = plain_name(name) if name.isidentifier() else name
    return scores.index(name) if name in scores else None


def _by_score(
    formulas: list[ModelFormula], targets: tuple[Variable, ...], scores: Sequence[str]
) -> Formulas:
    found: list[ModelFormula | None] = [None] * max(len(scores), 1)
    for formula in formulas:
        place = 0 if formula.left in ((), targets) else _score(formula, scores)
        if place is None:
            further = f", or a further score: {listed(scores[1:])}" if scores[1:] else ""
            raise TableError(f"Left of the ~ in {quoted(formula.text)}, name the target{further}.")
        if earlier := found[place]:
            raise TableError(f"{listed([earlier.text, formula.text])} are for the same score.")
        found[place] = formula
    return tuple(found)


def _with_labels(columns: Columns, group: str, loss: LossSpec | None) -> Columns:
    labels, targets = [*loss.domains] if loss else ["y"], columns.targets
    if labels[1:] and not targets[1:] and targets[0].use is Use.COLUMN:
        targets = tuple(Variable(name.strip()) for name in targets[0].source.split(","))
    is_joint = loss is not None and loss.joint
    if group == "cbind" and (len(targets), len(labels)) == (2, 1) and not is_joint:
        if columns.trials:
            raise TableError("cbind(successes, failures) takes no --trials.")
        return replace(columns, target=targets[:1], failures=targets[1])
    if len(targets) != len(labels) and not is_joint:
        wanted = f"This loss needs a column for each of {listed(labels)}, in that order"
        if not labels[1:]:
            wanted = "Several targets need a --loss of as many labels, or one over classes"
        raise TableError(
            f'{wanted}, as in --model "Surv(time, status) ~ x" or with --target for each. '
            f"The target is {listed(v.source for v in targets)}."
        )
    if columns.order:
        if not targets[0].is_column:
            raise TableError("--order is for a target that is a column of classes.")
        first = Variable(targets[0].source, Use.CATEGORY, columns.order, contrasts="poly")
        targets = (first, *targets[1:])
    return replace(columns, target=targets)
