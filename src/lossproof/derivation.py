"""`derive`, and the object that it returns."""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, overload

import sympy as sp

from lossproof.calculus.density import expanded
from lossproof.document import Block, Figure, Move, Section, Text, moves
from lossproof.errors import AccuracyError, LossproofError
from lossproof.formula.arguments import Assume, Keywords, Let, Names, Written, amends
from lossproof.formula.parse import symbol
from lossproof.formula.reading import Formula, amend, follow, read
from lossproof.formula.recipe import LABEL, SCORE, Recipe
from lossproof.guard import lazy
from lossproof.json_types import Json
from lossproof.progress import shown
from lossproof.render.handout import ERRORS, PLOT, SECTIONS, Handout, Parts, Target
from lossproof.render.ordering import Roles
from lossproof.runtime import Kernels

if TYPE_CHECKING:
    from lossproof.compiling import Compiled
    from lossproof.prove.convexity import Convexity
    from lossproof.render.contents import Contents
    from lossproof.targets.modules import Built, Standalone
    from lossproof.verify.report import Report


def derive(
    loss: "Written | Handout | Kernels",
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


class Derivation(Handout):
    """A loss with its derivatives, proof and code. Each is worked out when first asked for."""

    def __init__(self, understood: Formula, symbols: Mapping[sp.Symbol, sp.Symbol]) -> None:
        self.understood = expanded(understood)
        self.name, self.title = understood.name, understood.title
        self.roles = Roles.of(understood.scores, understood.signature.labels)
        self._symbols = {ours: theirs for ours, theirs in symbols.items() if ours != theirs}
        self._modules: dict[str, Built] = {}

    def __reduce__(self) -> tuple:
        return _followed, (self.understood.recipe, self._symbols)

    def __repr__(self) -> str:
        f = self.understood
        given: dict[str, object] = {
            "let": f.let,
            "assume": [*f.assume],
            "prediction": f.recipe.prediction,
        }
        named = {"scores": (f.recipe.scores, SCORE), "labels": (f.recipe.labels, LABEL)}
        given |= {key: list(names) for key, (names, usual) in named.items() if names != (usual,)}
        given["density"] = f.recipe.density
        extra = "".join(f", {key}={value!r}" for key, value in given.items() if value)
        return f"derive({f.text!r}{extra})"

    @property
    def formula(self) -> sp.Expr:
        """The loss in the scores, the labels and the parameters."""
        return self._theirs(self._contents.public(self.understood.expr))

    @property
    def symbols(self) -> dict[str, sp.Basic]:
        """The results' SymPy symbols, by name. They are real, so `Symbol("z")` is another one."""
        return {s.name: self._theirs(s) for s in self._contents.symbols}

    @property
    def definitions(self) -> dict[sp.Expr, sp.Expr]:
        """What each name stands for. Over classes, entry j of each softmax, which results name."""
        return {name: self._theirs(x) for name, x in self._contents.definitions.items()}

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
        return None if found is None else self._theirs(self._contents.public(found))

    @lazy
    def steps(self) -> tuple[Move, ...]:
        """From the formula to its gradient and its Hessian, in the names given by `let`."""
        from lossproof.render.notebook import Moves

        found = (
            m for where, chain in self._contents.calculus.chains() for m in moves(chain, where)
        )
        return Moves.of(found, self.roles)

    @lazy
    def convexity(self) -> "Convexity":
        """The verdict for all labels and parameters in their domains, with its evidence."""
        from lossproof.prove.convexity import decide
        from lossproof.render import notebook

        self.progress("Deciding convexity")
        return notebook.shown(notebook.Convexity, decide(self.understood))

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
            return self._compiled().kernels
        from lossproof.targets.modules import numpy_module

        return numpy_module(self._compiled()) if target == "numpy" else self._in(target).verified()

    def _parts(self, chosen: Collection[str]) -> Parts:
        from lossproof.render.prose import optimum, verdict

        parts: Parts = {
            "results": lambda: [Section("Results", tuple(self._results(chosen)))],
            "plot": self._plot,
            "convexity": lambda: [verdict.section(self.convexity)],
            "minimum": lambda: optimum.sections(self.understood, self.convexity),
            "code": self._code,
        }
        parts |= self._contents.parts(chosen)
        return {name: parts[name] for name in SECTIONS if name in parts}

    def _built(self, chosen: list[str]) -> list[Section]:
        return self._contents.with_definitions(super()._built(chosen), chosen)

    def _results(self, chosen: Collection[str]) -> Iterator[Block]:
        from lossproof.render.prose import verdict

        yield from self._contents.results()
        yield verdict.summary(self.convexity, "convexity" in chosen)
        if "code" in chosen and isinstance(self._outcome, AccuracyError):
            yield Text("No accurate code was found. The last section says why.")

    def _plot(self) -> list[Section]:
        figure = Figure(PLOT, self._contents.caption, is_tall=bool(self.understood.scores[1:]))
        return [] if isinstance(self._outcome, AccuracyError) else [Section("Plot", (figure,))]

    def _code(self) -> list[Section]:
        if isinstance(self._outcome, AccuracyError):
            return [Section("Code", (Text(str(self._outcome)),))]
        *code, last = self._outcome.sections()
        in_framework = [] if self.target == "numpy" else [self._in(self.target).section()]
        return [*code, Section(last.title, (*last.blocks, ERRORS)), *in_framework]

    @lazy
    def _contents(self) -> "Contents":
        from lossproof.render.contents import contents_of

        return contents_of(self.understood, lambda message: self.progress(message))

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

    def _summary(self, chosen: Collection[str]) -> Json:
        f = self.understood
        return {
            "formula": f.text,
            **({"density": True} if f.recipe.density else {}),
            "let": f.let,
            "assume": list(f.assume),
            "scores": list(f.recipe.scores),
            "labels": list(f.recipe.labels),
            "gradient": str(self.gradient),
            "hessian": str(self.hessian),
            "prediction": None if self.prediction is None else str(self.prediction),
            "steps": [{key: str(value) for key, value in vars(m).items()} for m in self.steps],
            **({"convexity": self.convexity.to_json()} if "convexity" in chosen else {}),
            **(self._verification() if "code" in chosen else {}),
        }

    def _verification(self) -> Json:
        found: Json = {"verification": self.verify().to_json()}
        if self.target != "numpy" and self.verify().ok:
            reports = self._in(self.target).reports
            found[self.target] = {dtype: report.to_json() for dtype, report in reports.items()}
        return found

    def _source(self) -> str:
        return self.compile(self.target).source

    def _tests(self) -> str:
        from lossproof.backends.tests.writer import write_tests

        if self.target != "numpy":
            return self._in(self.target).tests()
        return write_tests(self.understood, self.compile())

    def _figure(self, file: str) -> bytes:
        from lossproof.render import plots

        if file == PLOT:
            return plots.function_plot(self.compile())
        return plots.error_plot(**vars(self._compiled().error_curves()))


def _followed(recipe: Recipe, symbols: Mapping[sp.Symbol, sp.Symbol]) -> Derivation:
    """Stored pickles name this function."""
    return Derivation(follow(recipe), symbols)


def _restore(
    name: str, title: str, text: str, let: dict, assume: tuple, symbols: dict
) -> Derivation:
    """Opens a pickle of release 0.1.0."""
    return _followed(Recipe(name, title, text, tuple(let.items()), assume), symbols)
