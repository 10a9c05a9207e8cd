"""What `derive("softmax")` returns."""

from collections.abc import Collection

import sympy as sp

from lossproof import runtime
from lossproof.document import Figure, Move, Section, moves
from lossproof.formula.reading import read
from lossproof.guard import lazy
from lossproof.json_types import Json
from lossproof.kernels import softmax as shipped
from lossproof.render import notebook
from lossproof.render.handout import ERRORS, PLOT, Handout, Parts
from lossproof.render.markdown import markdown_blocks
from lossproof.render.slices import slices
from lossproof.runtime import Kernels
from lossproof.softmax import convexity, explain, measure, module, slopes
from lossproof.softmax.notation import K, S, definition, ell, j, k, p, y, z
from lossproof.softmax.slopes import result
from lossproof.verify.report import Report


class Convexity(convexity.Convexity):
    def _repr_markdown_(self) -> str:
        return markdown_blocks(explain.convex().blocks)


class SoftmaxDerivation(Handout):
    """Multi-class cross-entropy, with the attributes of any derivation. j and k are classes."""

    name, title = "softmax", "Softmax cross-entropy"

    def __reduce__(self) -> tuple:
        return SoftmaxDerivation, ()

    def __repr__(self) -> str:
        return "derive('softmax')"

    @property
    def formula(self) -> sp.Expr:
        """The loss in the scores z[k] and the one-hot label y[k]."""
        return definition(ell).xreplace({p[k]: self.prediction.subs(j, k)})

    @property
    def symbols(self) -> dict[str, sp.Basic]:
        """The results' SymPy symbols, by name."""
        return {str(s): s for s in (z, y, p, j, k, K)}

    @property
    def gradient(self) -> sp.Expr:
        """Its derivative in z[j], in the probabilities p."""
        return result(slopes.gradient())

    @property
    def hessian(self) -> sp.Expr:
        """Its second derivative in z[j] and z[k]."""
        return result(slopes.hessian())

    @property
    def prediction(self) -> sp.Expr:
        """The probability of class j, in the scores."""
        return definition(slopes.prediction()).subs(S, definition(S))

    @property
    def steps(self) -> tuple[Move, ...]:
        """From the formula to its gradient and its Hessian."""
        chains = slopes.softmax_slope(), slopes.gradient(), slopes.hessian()
        found = (move for chain in chains for move in moves(chain))
        return notebook.Moves.of(found, self.roles)

    @property
    def convexity(self) -> convexity.Convexity:
        """The verdict for every number of classes and every label, with its evidence."""
        return notebook.shown(Convexity, convexity.decide())

    def verify(self) -> Report:
        """Each generated kernel's status and error, as measured on this machine."""
        return self._measured

    def compile(self) -> Kernels:
        """NumPy code on (n, K) scores that is accurate over all of float64."""
        return runtime.shipped(self.name)

    def _parts(self, chosen: Collection[str]) -> Parts:
        caption = "The loss of the scores (z, 0, 0) when class y is true, and its derivatives in z."
        return {
            "formula": lambda: [explain.formula()],
            "results": lambda: [explain.results("convexity" in chosen)],
            "plot": lambda: [Section("Plot", (Figure(PLOT, caption),))],
            "link": lambda: [explain.softmax()],
            "gradient": lambda: [explain.gradient()],
            "hessian": lambda: [explain.hessian("gradient" in chosen)],
            "convexity": lambda: [explain.convex()],
            "prediction": lambda: [explain.prediction()],
            "cost": lambda: [explain.cost()],
            "binary": lambda: [explain.logistic()],
            "code": lambda: [
                explain.stable_forms(),
                Section("Verification", (*self.verify().blocks(), ERRORS)),
            ],
        }

    @lazy
    def _measured(self) -> Report:
        self.progress("Verifying against Arb")
        return notebook.shown(notebook.Report, measure.measure(shipped))

    def _summary(self, chosen: Collection[str]) -> Json:
        return {
            "formula": shipped.FORMULA,
            "let": shipped.LET,
            "assume": list(shipped.ASSUME),
            **{name: str(getattr(self, name)) for name in ("gradient", "hessian", "prediction")},
            "steps": [{key: str(value) for key, value in vars(m).items()} for m in self.steps],
            **({"convexity": self.convexity.to_json()} if "convexity" in chosen else {}),
            **({"verification": self.verify().to_json()} if "code" in chosen else {}),
        }

    def _tests(self) -> str:
        return module.tests()

    def _figure(self, file: str) -> bytes:
        from lossproof.render import plots

        if file == PLOT:
            formula = read("-sum(y*log(softmax(z)))")
            return plots.slices_plot(slices(formula, self.compile()))
        return plots.error_plot(**vars(measure.error_curves(shipped)))
