"""What a trainer needs to know of a loss over classes. Each fact is an identity for every K."""

import sympy as sp

from lossproof.facts import Facts, Predicted
from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K, OverClasses, is_per_class, logsumexp, softmax, total


def over_classes(formula: Formula, predicts: Predicted | None) -> Facts:
    z, y, loss = formula.score, formula.label, _plain(formula.expr, formula)
    shifts = _plain(formula.expr.xreplace({z: z + sp.Dummy(real=True)}), formula) == loss
    is_cross_entropy = formula.takes_class_numbers and loss == logsumexp(z) - total(y * z)
    family = "multinomial" if is_cross_entropy else None
    return Facts(
        predicts, family=family, has_probabilities=predicts == "probability", shifts=shifts
    )


def _plain(expr: sp.Expr, formula: Formula) -> sp.Expr:
    """Multiplied out, with all that is the same for each class taken out of the sums."""
    vectors = formula.score, formula.label
    known = {sp.S.One: K} | ({formula.label: sp.S.One} if formula.takes_class_numbers else {})

    def split(x: sp.Expr, kind: type[sp.Add | sp.Mul]) -> tuple[sp.Expr, sp.Expr]:
        own, common = sp.sift(kind.make_args(x), lambda e: is_per_class(e, vectors), binary=True)
        return kind(*own), kind(*common)

    def visit(x: sp.Basic) -> sp.Basic:
        if not x.args:
            return x
        args = list(map(visit, x.args))
        if isinstance(x, total):
            terms = (split(term, sp.Mul) for term in sp.Add.make_args(args[0]))
            return sp.expand_mul(sp.Add(*(c * known.get(own, total(own)) for own, c in terms)))
        if isinstance(x, OverClasses):
            own, common = split(args[0], sp.Add)
            return softmax(own) if isinstance(x, softmax) else logsumexp(own) + common
        if isinstance(x, sp.log) and isinstance(args[0], softmax):
            return args[0].args[0] - logsumexp(args[0].args[0])
        if isinstance(x, sp.log) and isinstance(args[0], total) and formula.takes_class_numbers:
            own = args[0].args[0] / formula.label  # the label's own entry of it
            if isinstance(own, softmax):
                return visit(total(formula.label * sp.log(own)))
        built = x.func(*args)
        return sp.expand_mul(built, deep=False) if built.is_Mul else built

    return visit(expr)
