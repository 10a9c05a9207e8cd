"""`derive`, and the object that it returns."""

import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, TypeVar, overload

import sympy as sp

from lossproof.calculus.density import expanded
from lossproof.document import Figure, Move, Section, Text
from lossproof.errors import AccuracyError, LossproofError
from lossproof.formula.arguments import Assume, Keywords, Let, Names, Written, amends
from lossproof.formula.calls import call_of, usual_recipe
from lossproof.formula.parse import symbol
from lossproof.formula.reading import Formula, amend, follow, read
from lossproof.formula.recipe import Recipe
from lossproof.guard import exact_work, lazy
from lossproof.json_types import Json
from lossproof.progress import shown, unwatched
from lossproof.runtime import Kernels, shipped

if TYPE_CHECKING:
    from lossproof.compiling import Compiled
    from lossproof.prove.convexity import Convexity
    from lossproof.render.contents import Contents
    from lossproof.render.ordering import Roles
    from lossproof.targets.modules import Built, Standalone
    from lossproof.verify.report import Report

Choice: TypeAlias = str | Iterable[str] | None
Target: TypeAlias = Literal["numpy", "torch", "jax"]
Printed = TypeVar("Printed")

_PROOFS = {"link", "cases", "convexity", "boundary", "minimum", "binary"}


def derive(
    loss: "Written | Derivation | Kernels",
    let: Let = None,
    assume: Assume = None,
    *,
    scores: Names = None,
    labels: Names = None,
    prediction: "Written | None" = None,
    density: bool = False,
) -> "Derivation":
    """The derivation of a catalogue name, a formula in a score, or a SymPy expression.

    `let` defines names, as in {"p": "sigmoid(z)"}, and `assume` gives domains, as in
    ["y in {0, 1}", "gamma > 0"]. `scores` and `labels` name the score and the label, where they
    are not z and y. `prediction` is what a score predicts, in place of the derived one.
    With `density`, the formula is the probability or the density of the label.
    A derivation or kernels may be passed in, and the rest then amends them.
    """
    keywords = Keywords(scores=scores, labels=labels, prediction=prediction, density=density)
    if isinstance(loss, Derivation) and not amends(let, assume, keywords):
        return loss
    if isinstance(loss, Derivation | Kernels):
        recipe = loss.recipe if isinstance(loss, Kernels) else loss.understood.recipe
        formula = amend(recipe, let, assume, **keywords)
        return Derivation(formula, loss._symbols if isinstance(loss, Derivation) else {})
    formula = read(loss, let, assume, **keywords)
    given = [e for e in (*(let or {}).values(), loss) if isinstance(e, sp.Expr)]
    return Derivation(formula, {symbol(s.name): s for e in given for s in e.free_symbols})


class Derivation:
    """A loss with its derivatives, proof and code. Each is worked out when first asked for.

    `sections` are names, in a list or between commas, as in "formula,gradient". "-code" leaves
    that one out. A `title` is plain text. Plots appear only in what `write` writes.
    """

    target: Target = "numpy"  # whose module is written, and reported on
    progress: Callable[[str], None] = staticmethod(unwatched)

    def __init__(self, understood: Formula, symbols: Mapping[sp.Symbol, sp.Symbol]) -> None:
        self.understood = expanded(understood)
        self.name, self.title = understood.name, understood.title
        self._symbols = {ours: theirs for ours, theirs in symbols.items() if ours != theirs}
        self._modules: dict[str, Built] = {}

    def __reduce__(self) -> tuple:
        return _followed, (self.understood.recipe, self._symbols)

    def __repr__(self) -> str:
        return call_of(self.understood.recipe)

    @property
    def formula(self) -> sp.Expr:
        """The loss in the scores, the labels and the parameters."""
        return self._public(self.understood.expr)

    @property
    def symbols(self) -> dict[str, sp.Basic]:
        """The results' SymPy symbols, by name. They are real, so `Symbol("z")` is another one."""
        vector = self._contents.over_classes
        symbols = vector.symbols if vector else self.understood.domains
        return {s.name: self._theirs(s) for s in symbols}

    @property
    def definitions(self) -> dict[sp.Expr, sp.Expr]:
        """What each name stands for. Over classes, entry j of each softmax, which results name."""
        return {name: self._theirs(x) for name, x in self._contents.calculus.meanings.items()}

    @lazy
    def gradient(self) -> sp.Expr:
        """Its derivative in the score. For several, a column matrix. Over classes, entry j."""
        return self._theirs(self._contents.calculus.public(1))

    @lazy
    def hessian(self) -> sp.Expr:
        """Its second derivative. For several scores, a matrix. Over classes, entry j, k."""
        return self._theirs(self._contents.calculus.public(2))

    @property
    def prediction(self) -> sp.Expr | None:
        """What the score z predicts, if that can be derived: a probability, for two labels."""
        found = self._contents.prediction
        return None if found is None else self._public(found)

    @lazy
    def steps(self) -> tuple[Move, ...]:
        """From the formula to its gradient and its Hessian, in the names given by `let`."""
        from lossproof.render.notebook import Moves

        return Moves.of(self._contents.calculus.chains(), self.roles)

    @property
    def convexity(self) -> "Convexity":
        """The verdict for all labels and parameters in their domains, with its evidence."""
        return self._contents.convexity

    @property
    def roles(self) -> "Roles":
        from lossproof.render.ordering import Roles

        return Roles.of(self.understood.scores, self.understood.signature.labels)

    def verify(self, target: Target = "numpy", dtype: str | None = None) -> "Report":
        """Each generated kernel's status and error. Where no code is found, `ok` is False.

        A framework's module is measured in float32 unless `dtype` is "float64".
        """
        from lossproof.render import notebook

        if target == "numpy" and dtype not in (None, "float64"):
            raise LossproofError(f"NumPy's kernels are float64. For {dtype}, name a framework.")
        if target == "numpy" or isinstance(self._outcome, AccuracyError):
            return notebook.shown(notebook.Report, self._outcome.report)
        return notebook.shown(notebook.Report, self._in(target).report(dtype or "float32"))

    @overload
    def compile(self) -> Kernels: ...
    @overload
    def compile(self, target: Target) -> "Standalone": ...
    def compile(self, target: Target | None = None) -> "Kernels | Standalone":
        """Verified kernels, or else the stand-alone module for "numpy", "torch" or "jax".

        Raises AccuracyError if no accurate code is found.
        """
        if target is None:
            name = (recipe := self.understood.recipe).name
            is_shipped = recipe == usual_recipe(name)
            return shipped(name) if is_shipped else self._compiled().kernels
        from lossproof.targets.modules import numpy_module

        return numpy_module(self._compiled()) if target == "numpy" else self._in(target).verified()

    def for_target(self, target: Target) -> Self:
        """The same derivation, whose section "code" goes on to that target's module."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), target=target)
        return twin

    @exact_work()
    def sections(self, names: Choice = None) -> list[Section]:
        """The derivation as data, in the order of a course."""
        chosen = self._contents.chosen(names)
        own = {"results": lambda: self._results(chosen), "plot": self._plot, "code": self._code}
        return self._contents.sections(chosen, own)

    def calculus(self) -> list[Section]:
        """The sections with the formula, its derivatives, the prediction and the cost."""
        return self.sections({*self._contents.chosen("-results,-plot,-code")} - _PROOFS)

    def proofs(self) -> list[Section]:
        """The sections on convexity, and on all else that is proved."""
        return self.sections({*self._contents.chosen(None)} & _PROOFS)

    def text(
        self, styled: bool = False, *, sections: Choice = None, title: str | None = None
    ) -> str:
        """Unicode for a terminal. `styled` adds ANSI codes and fits the terminal's width."""
        from lossproof.render.terminal import terminal

        return self._printed(functools.partial(terminal, styled=styled), sections, title)

    def latex(
        self, *, sections: Choice = None, title: str | None = None, fragment: bool = False
    ) -> str:
        """A complete document for pdflatex, or a `fragment` to put into another."""
        from lossproof.render.latex import latex, latex_fragment

        if fragment:
            return self._printed(latex_fragment, sections, title or "")
        return self._printed(latex, sections, title)

    def markdown(self, *, sections: Choice = None, title: str | None = None) -> str:
        """For GitHub or a notebook."""
        from lossproof.render.markdown import markdown

        return self._printed(markdown, sections, title)

    __str__, _repr_markdown_ = text, markdown

    def to_json(self, *, sections: Choice = None, title: str | None = None) -> Json:
        """The results, and each section with its maths as text and as LaTeX."""
        from lossproof.render.as_json import as_json

        chosen = self._contents.chosen(sections)
        printed = self._printed(as_json, chosen, title)
        return self._report(self._title(title), chosen) | printed

    @exact_work()
    def write(
        self,
        folder: str | os.PathLike[str],
        *,
        sections: Choice = None,
        title: str | None = None,
        target: Target | None = None,
    ) -> list[Path]:
        """Write the documents, plots, report, module and tests, and return their paths.

        The module and its tests go with the section "code". They are for `target`, or for NumPy.
        """
        from lossproof.render.folder import write_folder
        from lossproof.render.script import documents

        if target is not None:
            return self.for_target(target).write(folder, sections=sections, title=title)
        chosen, title, code = self._contents.chosen(sections), self._title(title), {}
        if "code" in chosen:
            code[f"{self.name}.py"] = self.compile(self.target).source.encode()
            self.progress("Writing the tests")
            code[f"test_{self.name}.py"] = self._tests().encode()
        found = self.sections(chosen)
        files = documents("derivation", title, found, self.roles) | code
        for figure in (b for section in found for b in section.blocks if isinstance(b, Figure)):
            from lossproof.render.plots import PLOTS

            self.progress("Plotting")
            files[figure.file] = PLOTS[figure.file](self.compile())
        return write_folder(Path(folder), files, self._report(title, chosen))

    def _printed(
        self, printer: Callable[[str, list[Section]], Printed], choice: Choice, title: str | None
    ) -> Printed:
        from lossproof.render.ordering import printing

        if not (names := [name for name in self._contents.chosen(choice) if name != "plot"]):
            raise LossproofError("A plot is a file. It is made by write(folder), or by --out.")
        title, sections = self._title(title), [s.without_figures() for s in self.sections(names)]
        with printing(self.roles):
            return printer(title, sections)

    def _title(self, title: str | None) -> str:
        if not isinstance(title, str | None):
            raise LossproofError(f"A title is text, not {type(title).__name__}.")
        return self.title if title is None else " ".join(title.split())

    def _results(self, chosen: Collection[str]) -> list[Section]:
        blocks = tuple(self._contents.results(chosen))
        if "code" in chosen and isinstance(self._outcome, AccuracyError):
            blocks += (Text("No accurate code was found. The last section says why."),)
        return [Section("Results", blocks)]

    def _plot(self) -> list[Section]:
        from lossproof.render.prose import code

        return [] if isinstance(self._outcome, AccuracyError) else [code.plot(self.understood)]

    def _code(self) -> list[Section]:
        from lossproof.render.prose import code

        if isinstance(found := self._outcome, AccuracyError):
            return [Section("Code", (Text(str(found)),))]
        in_framework = [] if self.target == "numpy" else [self._in(self.target).section()]
        return code.sections(found.formula, found.program, found.report) + in_framework

    @lazy
    def _contents(self) -> "Contents":
        from lossproof.render.contents import Contents

        return Contents(self.understood, lambda message: self.progress(message))

    @lazy
    def _outcome(self) -> "Compiled | AccuracyError":
        from lossproof.compiling import compile_formula

        try:
            return compile_formula(self.understood, self.progress)
        except AccuracyError as error:
            return error

    def _compiled(self) -> "Compiled":
        if isinstance(self._outcome, AccuracyError):
            raise self._outcome
        return self._outcome

    def _in(self, framework: str) -> "Built":
        from lossproof.targets.modules import build

        if framework not in self._modules:
            with shown(self.progress) as progress:
                self._modules[framework] = build(self.understood, framework, progress)
        return self._modules[framework]

    def _theirs(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self._symbols)

    def _public(self, expr: sp.Expr) -> sp.Expr:
        vector = self._contents.over_classes
        return self._theirs(vector.indexed(expr) if vector else expr)

    def _report(self, title: str, chosen: Collection[str]) -> Json:
        """The verdict and the code's errors go with their sections."""
        from lossproof.render.as_json import results

        verdict: Json = {"convexity": self.convexity.to_json()} if "convexity" in chosen else {}
        return results(self, title) | verdict | (self._verification() if "code" in chosen else {})

    def _verification(self) -> Json:
        found: Json = {"verification": self.verify().to_json()}
        if self.target != "numpy" and self.verify().ok:
            reports = self._in(self.target).reports
            found[self.target] = {dtype: report.to_json() for dtype, report in reports.items()}
        return found

    def _tests(self) -> str:
        from lossproof.backends.tests.writer import write_tests

        if self.target != "numpy":
            return self._in(self.target).tests()
        return write_tests(self.understood, self.compile())


def _followed(recipe: Recipe, symbols: Mapping[sp.Symbol, sp.Symbol]) -> Derivation:
    """Stored pickles name this function."""
    return Derivation(follow(recipe), symbols)


def _restore(
    name: str, title: str, text: str, let: dict, assume: tuple, symbols: dict
) -> Derivation:
    """Opens a pickle of release 0.1.0."""
    return _followed(Recipe(name, title, text, tuple(let.items()), assume), symbols)
