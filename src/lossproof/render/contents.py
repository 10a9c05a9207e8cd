"""Which sections of calculus a loss has. Each result is worked out when first asked for."""

from collections.abc import Callable, Collection, Iterable, Iterator

import sympy as sp

from lossproof.calculus.abbreviating import abbreviated
from lossproof.calculus.classes.steps import ClassCalculus
from lossproof.calculus.steps import Calculus
from lossproof.document import Block, Section
from lossproof.formula.classes import probabilities
from lossproof.formula.reading import Formula
from lossproof.guard import lazy
from lossproof.prove.facts.prediction import prediction as predicted
from lossproof.render.handout import Parts
from lossproof.render.prose import classes, cost, derivatives, likelihood, prediction, shapes
from lossproof.render.prose.joins import Joins
from lossproof.render.prose.notation import with_functions_defined


class Contents:
    """Of a loss of one score, or of a few."""

    def __init__(self, formula: Formula, progress: Callable[[str], None]) -> None:
        self.formula, self._progress = formula, progress

    @lazy
    def calculus(self) -> Calculus:
        self._progress("Differentiating")
        return Calculus(abbreviated(self.formula))

    @lazy
    def prediction(self) -> sp.Expr | None:
        return predicted(self.formula)

    @property
    def symbols(self) -> Iterable[sp.Basic]:
        return self.formula.domains

    @property
    def definitions(self) -> dict[sp.Expr, sp.Expr]:
        return self.calculus.formula.meanings

    @property
    def caption(self) -> str:
        """Of the plot."""
        if self.formula.scores[1:]:
            return "The loss and its two derivatives along each score, with the others fixed."
        return "The function and its two derivatives."

    def public(self, expr: sp.Expr) -> sp.Expr:
        """The loss or the prediction, as ordinary SymPy."""
        return expr

    def parts(self, chosen: Collection[str]) -> Parts:
        formula, density = self.formula, self.formula.recipe.density
        of_one: Parts = {
            "link": lambda: shapes.link_sections(formula),
            "boundary": lambda: shapes.boundary_sections(formula),
        }
        return {
            "formula": lambda: [derivatives.formula_section(self.calculus)],
            "likelihood": lambda: [likelihood.section(self.calculus)] if density else [],
            "cases": lambda: shapes.case_sections(formula),
            "gradient": lambda: [derivatives.section(self.calculus, self._joins, 1, chosen)],
            "hessian": lambda: [derivatives.section(self.calculus, self._joins, 2, chosen)],
            "prediction": lambda: prediction.sections(self.calculus, self.prediction),
            "cost": lambda: cost.sections(self.calculus) if formula.has_label else [],
            "information": lambda: likelihood.scoring(self.calculus) if density else [],
            **({} if formula.scores[1:] else of_one),
        }

    def results(self) -> Iterator[Block]:
        yield from derivatives.results(self.calculus, self._joins)
        yield from prediction.result(self.calculus, self.prediction)
        yield from self._joins.summary()

    def with_definitions(self, sections: list[Section], chosen: Collection[str]) -> list[Section]:
        defined = self.calculus.atoms if "formula" in chosen else []
        return with_functions_defined(sections, defined, self.calculus.argument)

    @lazy
    def _joins(self) -> Joins:
        return Joins(self.formula)


class _OverClasses(Contents):
    @lazy
    def calculus(self) -> ClassCalculus:  # type: ignore[override]
        self._progress("Differentiating")
        return ClassCalculus(self.formula)

    @lazy
    def prediction(self) -> sp.Expr | None:
        given = self.formula.prediction
        return probabilities(self.formula) if given is None else given

    @property
    def symbols(self) -> Iterable[sp.Basic]:
        return self.calculus.symbols

    @property
    def definitions(self) -> dict[sp.Expr, sp.Expr]:
        return self.calculus.meanings

    @property
    def caption(self) -> str:
        return "The loss of three classes and its two derivatives, along the first class's score."

    def public(self, expr: sp.Expr) -> sp.Expr:
        return self.calculus.indexed(expr, self.calculus.notation.j)

    def parts(self, chosen: Collection[str]) -> Parts:
        return {
            "formula": lambda: [classes.formula_section(self.calculus)],
            "link": lambda: classes.softmax_sections(self.calculus),
            "gradient": lambda: [classes.section(self.calculus, 1, chosen)],
            "hessian": lambda: [classes.section(self.calculus, 2, chosen)],
            "prediction": lambda: classes.prediction_sections(self.calculus, self.prediction),
            "cost": lambda: classes.cost_sections(self.calculus) if self.formula.has_label else [],
            "binary": lambda: classes.binary_sections(self.calculus),
        }

    def results(self) -> Iterator[Block]:
        return classes.results(self.calculus, self.prediction)

    def with_definitions(self, sections: list[Section], chosen: Collection[str]) -> list[Section]:
        return super().with_definitions(classes.with_names_defined(sections, self.calculus), chosen)


def contents_of(formula: Formula, progress: Callable[[str], None]) -> Contents:
    return (_OverClasses if formula.over_classes else Contents)(formula, progress)
