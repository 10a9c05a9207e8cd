"""Which sections a loss has, and what makes each. Nothing is worked out until it is asked for."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import cast

import sympy as sp

from lossproof.calculus.abbreviating import abbreviated
from lossproof.calculus.classes.steps import ClassCalculus
from lossproof.calculus.steps import Calculus
from lossproof.document import Block, Section
from lossproof.errors import LossproofError
from lossproof.formula.classes import link_of
from lossproof.formula.reading import Formula
from lossproof.guard import lazy
from lossproof.prove.convexity import Convexity, decide
from lossproof.prove.facts.prediction import prediction as derived_prediction
from lossproof.render import notebook
from lossproof.render.prose import (
    classes,
    cost,
    derivatives,
    likelihood,
    optimum,
    prediction,
    shapes,
    verdict,
)
from lossproof.render.prose.joins import Joins
from lossproof.render.prose.notation import with_functions_defined
from lossproof.render.prose.wording import titled

_ORDER = (
    *("formula", "results", "plot", "link", "likelihood", "cases", "gradient", "hessian"),
    *("convexity", "prediction", "boundary", "cost", "binary", "information", "minimum", "code"),
)
_NOT_OVER_CLASSES = {"likelihood", "cases", "boundary", "information"}


class Contents:
    def __init__(self, formula: Formula, progress: Callable[[str], None]) -> None:
        self.formula, self._progress = formula, progress

    @lazy
    def calculus(self) -> Calculus:
        self._progress("Differentiating")
        formula = self.formula
        return ClassCalculus(formula) if formula.over_classes else Calculus(abbreviated(formula))

    @lazy
    def prediction(self) -> sp.Expr | None:
        return (link_of if self.formula.over_classes else derived_prediction)(self.formula)

    @lazy
    def convexity(self) -> Convexity:
        self._progress("Deciding convexity")
        return notebook.shown(notebook.Convexity, decide(self.formula))

    @property
    def over_classes(self) -> ClassCalculus | None:
        """The calculus, if it is of that kind."""
        return cast(ClassCalculus, self.calculus) if self.formula.over_classes else None

    @lazy
    def _joins(self) -> Joins:
        return Joins(self.formula)

    def chosen(self, choice: str | Iterable[str] | None) -> list[str]:
        """The names that `choice` picks, in the order of a course."""
        lacking = {"binary", "link", "boundary"} if self.formula.scores[1:] else {"binary"}
        lacking = _NOT_OVER_CLASSES if self.formula.over_classes else lacking
        known = [name for name in _ORDER if name not in lacking]
        if choice is None:
            return known
        given = choice if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
        words = [word for text in given for word in str(text).lower().replace(",", " ").split()]
        offer = f"The sections are {', '.join(known)}."
        if strange := [word for word in words if word.removeprefix("-") not in known]:
            raise LossproofError(f"There is no section {strange[0]!r}. {offer}")
        wanted = [word for word in words if word in known] or known
        if not words or not (chosen := [n for n in known if n in wanted and f"-{n}" not in words]):
            raise LossproofError(f"No section is chosen. {offer}")
        return chosen

    def sections(
        self, chosen: list[str], compiled: Mapping[str, Callable[[], list[Section]]]
    ) -> list[Section]:
        """`compiled` makes those that speak of the generated code."""
        made = (compiled[n]() if n in compiled else self._sections(n, chosen) for n in chosen)
        if not (found := [section for sections in made for section in sections]):
            raise LossproofError(f"For this loss there is nothing under {' or '.join(chosen)}.")
        if self.over_classes:
            found = classes.with_names_defined(found, self.over_classes)
        defined = self.calculus.atoms if "formula" in chosen else []
        return with_functions_defined(found, defined, self.calculus.argument)

    def results(self, chosen: Collection[str]) -> Iterator[Block]:
        yield from derivatives.results(self.calculus, self._joins)
        if self.prediction is not None:
            yield from prediction.stated(self.calculus, self.prediction, "prediction")
        yield from self._joins.summary()
        yield verdict.summary(self.convexity, "convexity" in chosen)

    def _sections(self, name: str, chosen: Collection[str]) -> list[Section]:
        """One may refer to another if that is `chosen`."""
        formula, calculus, vector = self.formula, self.calculus, self.over_classes
        match name:
            case "formula":
                blocks = (
                    classes.as_understood(vector) if vector else derivatives.as_understood(calculus)
                )
                return titled("The formula", blocks)
            case "link" if vector:
                return titled("The softmax", classes.softmaxes(vector))
            case "link":
                return shapes.link_sections(formula)
            case "likelihood" if formula.recipe.density:
                return [likelihood.section(calculus)]
            case "cases":
                return shapes.case_sections(formula)
            case "gradient" | "hessian":
                task = self._joins, 1 if name == "gradient" else 2, chosen
                blocks = (
                    classes.steps(vector, *task) if vector else derivatives.steps(calculus, *task)
                )
                return titled(name.capitalize(), blocks)
            case "convexity":
                return [verdict.section(self.convexity)]
            case "prediction" if self.prediction is not None:
                return titled("Prediction", prediction.explained(calculus, self.prediction))
            case "boundary":
                return titled("The decision boundary", shapes.boundary(formula))
            case "cost" if formula.has_label:
                return classes.cost_sections(vector) if vector else cost.sections(calculus)
            case "binary" if vector:
                return classes.binary_sections(vector)
            case "information" if formula.recipe.density:
                return likelihood.scoring(calculus)
            case "minimum":
                return titled("The minimum of the cost", optimum.minimum(formula, self.convexity))
        return []
