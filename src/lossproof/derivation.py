"""`derive`, and the object that it returns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import sympy as sp

from lossproof.calculus.density import expanded
from lossproof.calculus.rules import spelled
from lossproof.calculus.steps import Calculus
from lossproof.document import Figure, Move, Section, Text, moves
from lossproof.errors import AccuracyError, FormulaError
from lossproof.formula.arguments import Assume, Keywords, Let, Names, Written, amends
from lossproof.formula.catalogue import SOFTMAX, canonical
from lossproof.formula.parse import symbol
from lossproof.formula.reading import Formula, amend, follow, read
from lossproof.formula.recipe import LABEL, SCORE, Recipe
from lossproof.guard import exact_work, lazy
from lossproof.prove.facts.prediction import derived, prediction
from lossproof.render.handout import Handout
from lossproof.render.prose import cost, derivatives, likelihood
from lossproof.render.textbook import Roles
from lossproof.runtime import Kernels

if TYPE_CHECKING:
    from lossproof.compiling import Compiled
    from lossproof.prove.convexity import Convexity
    from lossproof.verify.report import Report

_PLOT, _ERROR_PLOT = "function.png", "error.png"


def derive(
    loss: "Written | Handout | Kernels",
    let: Let = None,
    assume: Assume = None,
    *,
    scores: Names = None,
    labels: Names = None,
    prediction: "Written | None" = None,
    density: bool = False,
) -> Any:
    """The derivation of a catalogue name, a formula in a score, or a SymPy expression.

    `let` defines names, as in {"p": "sigmoid(z)"}, and `assume` gives domains, as in
    ["y in {0, 1}", "gamma > 0"]. `scores` and `labels` name the score and the label, where they
    are not z and y. `prediction` is what a score predicts, in place of the derived one.
    With `density`, the formula is the probability or the density of the label.
    A derivation or kernels may be passed in, and the rest then amends them.
    """
    keywords = Keywords(scores=scores, labels=labels, prediction=prediction, density=density)
    amended = amends(let, assume, keywords)
    if isinstance(loss, Handout) and not amended:
        return loss
    name = loss.recipe.name if isinstance(loss, Kernels) else getattr(loss, "name", loss)
    if isinstance(name, str) and canonical(name) == SOFTMAX:
        if amended:
            raise FormulaError("softmax has no parameters, so it takes no let or assume.")
        from lossproof.softmax.derivation import SoftmaxDerivation

        return SoftmaxDerivation()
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
        self.roles = Roles(understood.score.name, understood.label.name)
        self._symbols = {ours: theirs for ours, theirs in symbols.items() if ours != theirs}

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
        """The loss in z, y and the parameters."""
        return self._theirs(self.understood.expr)

    @property
    def symbols(self) -> dict[str, sp.Symbol]:
        """The results' SymPy symbols, by name. They are real, so `Symbol("z")` is another one."""
        return {s.name: self._theirs(s) for s in self.understood.domains}

    @lazy
    def gradient(self) -> sp.Expr:
        """Its derivative in z."""
        return self._theirs(self._calculus.public(1))

    @lazy
    def hessian(self) -> sp.Expr:
        """Its second derivative in z."""
        return self._theirs(self._calculus.public(2))

    @property
    def prediction(self) -> sp.Expr | None:
        """What the score z predicts, if that can be derived: a probability, for two labels."""
        return None if self._prediction is None else self._theirs(self._prediction)

    @lazy
    def steps(self) -> tuple[Move, ...]:
        """From the formula to its gradient and its Hessian, in the names given by `let`."""
        return tuple(m for where, chain in self._calculus.chains() for m in moves(chain, where))

    @lazy
    def convexity(self) -> "Convexity":
        """The verdict for all labels and parameters in their domains, with its evidence."""
        from lossproof.prove.convexity import decide

        self.progress("Deciding convexity")
        return decide(self.understood)

    def verify(self) -> "Report":
        """Each generated kernel's status and error. Where no code is found, `ok` is False."""
        return self._outcome.report

    def compile(self) -> Kernels:
        """NumPy code, accurate over all of float64. Raises AccuracyError if none is found."""
        return self._compiled().kernels

    def calculus(self) -> list[Section]:
        """The sections with the formula, its derivatives, the prediction and the cost."""
        return list(self._derived)

    def proofs(self) -> list[Section]:
        """The sections on convexity, and on all else that is proved."""
        return list(self._proved)

    @exact_work()
    def sections(self) -> list[Section]:
        formula, *derived = self.calculus()
        wording = _VERDICTS[self.convexity.verdict, bool(self.convexity.strict)]
        verdict = Text(wording.format(spelled(self.understood.score)))
        results = [*derivatives.results(self._calculus, self._prediction), verdict]
        if isinstance(self._outcome, AccuracyError):
            results.append(Text("No accurate code was found. The last section says why."))
            code = [Section("Code", (Text(str(self._outcome)),))]
        else:
            results.append(Figure(_PLOT, "The function and its two derivatives."))
            errors = Figure(_ERROR_PLOT, "Error of the generated code and of the plain formula.")
            *code, last = self._outcome.sections()
            code.append(Section(last.title, (*last.blocks, errors)))
        return [formula, Section("Results", tuple(results)), *derived, *self.proofs(), *code]

    @lazy
    def _calculus(self) -> Calculus:
        self.progress("Differentiating")
        return Calculus(self.understood)

    @lazy
    def _prediction(self) -> sp.Expr | None:
        return prediction(self.understood)

    @lazy
    def _derived(self) -> list[Section]:
        calculus = self._calculus
        sections = [
            derivatives.formula_section(calculus),
            *([likelihood.section(calculus)] if self.understood.recipe.density else []),
            *derivatives.derivative_sections(calculus),
        ]
        if self._prediction is not None:
            found = derived(self.understood) if self.understood.prediction is None else None
            kind = found.kind if found else "given"
            sections.append(derivatives.prediction_section(calculus, self._prediction, kind))
        if self.understood.has_label:
            sections += cost.sections(calculus)
        if self.understood.recipe.density:
            sections += likelihood.scoring(calculus)
        return sections

    @lazy
    def _proved(self) -> list[Section]:
        from lossproof.render.prose.proofs import sections

        return sections(self.understood, self.convexity)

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

    def _theirs(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self._symbols)

    def _summary(self) -> dict[str, Any]:
        f = self.understood
        return {
            "formula": f.text,
            "let": f.let,
            "assume": list(f.assume),
            "scores": list(f.recipe.scores),
            "labels": list(f.recipe.labels),
            "gradient": str(self.gradient),
            "hessian": str(self.hessian),
            "prediction": None if self.prediction is None else str(self.prediction),
            "steps": [{key: str(value) for key, value in vars(m).items()} for m in self.steps],
            "convexity": self.convexity.to_json(),
            "verification": self.verify().to_json(),
        }

    def _tests(self) -> str:
        from lossproof.backends.tests.writer import write_tests

        return write_tests(self.understood, self.compile())

    def _figures(self) -> dict[str, bytes]:
        from lossproof.render import plots

        errors = self._compiled().error_curves()
        return {
            _PLOT: plots.function_plot(self.compile()),
            _ERROR_PLOT: plots.error_plot(**vars(errors)),
        }


_VERDICTS = {
    ("convex", True): "It is strictly convex in {}, as proved below.",
    ("convex", False): "It is convex in {}, as proved below.",
    ("not convex", False): "It is not convex in {}, as shown below.",
    ("unknown", False): "Whether it is convex in {} is unknown.",
}


def _followed(recipe: Recipe, symbols: Mapping[sp.Symbol, sp.Symbol]) -> Derivation:
    """Stored pickles name this function."""
    return Derivation(follow(recipe), symbols)


def _restore(
    name: str, title: str, text: str, let: dict, assume: tuple, symbols: dict
) -> Derivation:
    """Opens a pickle of release 0.1.0."""
    return _followed(Recipe(name, title, text, tuple(let.items()), assume), symbols)
