"""From a density to the cost, and on to Fisher's information and the step that it gives."""

from collections.abc import Iterator

import sympy as sp

from lossproof.calculus.layout import length, times
from lossproof.calculus.lettering import spelled
from lossproof.calculus.lift import Diagonal, Lift, is_short, matrix_product
from lossproof.calculus.smooth import MAX_LINE
from lossproof.calculus.steps import Calculus, Entry
from lossproof.document import Block, Chain, Nabla, Section, Step, Text
from lossproof.prove.information import Information, information, total
from lossproof.render.prose import cost
from lossproof.render.prose.wording import (
    display,
    equal,
    fits,
    listed,
    paragraph,
    phrase,
    say,
    titled,
)

_MEAN = sp.Function("E")


class _Notation(Lift):
    """The linear model's, with what a course on likelihood adds."""

    def __init__(self, calculus: Calculus) -> None:
        super().__init__(calculus)
        formula, size = calculus.formula, self.n + 1
        self.f = sp.Function(self.free("f", "P"))(*formula.labels, *formula.scores)
        self.L = sp.Symbol(self.free("L", "Lambda"), positive=True)
        self.info = sp.Function(self.free("I", "V"))(*formula.scores)
        self.U = sp.MatrixSymbol(self.free("U", "S"), size, 1)
        self.F = sp.MatrixSymbol(self.free("F", "H"), size, size)
        self.W = sp.MatrixSymbol(self.free("W", "Omega"), self.m, self.m)
        self.t = sp.MatrixSymbol(self.free("t", "q"), self.m, 1)
        self.new = sp.MatrixSymbol(f"{self.w.name}_new", size, 1)
        self.scores, self.labels = listed(formula.scores), listed(formula.labels)

    def information(self, entry: Entry) -> sp.Expr:
        return sp.IndexedBase(self.info.name)[entry] if self.calculus.has_blocks else self.info


def from_density(calculus: Calculus) -> Iterator[Block]:
    """What comes before the loss, in the section on the formula."""
    formula, f = calculus.formula, (n := _Notation(calculus)).f
    is_discrete = formula.label_values or formula.domains[formula.label].is_whole
    kind = "probability" if is_discrete else "probability or density"
    scores, labels = "scores" if formula.scores[1:] else "score", formula.labels[1:]
    words = f"At the {scores} {{}}, the {'labels {} have' if labels else 'label {} has'} the {kind}"
    yield say(words, n.scores, n.labels)
    yield display(f, formula.density)
    if formula.dropped == 1:
        yield say("The loss is {}, with the logarithm of each factor taken apart:", -sp.log(f))
        return
    words = (
        f"The factor {{}} is dropped: it is free of the {scores}, so it changes no derivative "
        "and no estimate. The loss is minus the logarithm of the rest, and so it differs from {} "
        "by a term without {}:"
    )
    cases = formula.dropped.args if isinstance(formula.dropped, sp.Piecewise) else ()
    factors = [value for value, _ in cases if value != 1] or [formula.dropped]
    yield say(words, listed(factors, "or"), -sp.log(f), n.scores)


def section(calculus: Calculus) -> Section:
    return Section("The likelihood", tuple(_likelihood(_Notation(calculus))))


def scoring(calculus: Calculus) -> list[Section]:
    n, found = _Notation(calculus), information(calculus)
    sections = titled("The score function", _score_function(n))
    if not found:
        return sections + titled("The observed information", _observed(n))
    expected = (_expected_matrix if calculus.has_blocks else _expected)(n, found)
    sections += titled("Fisher's information", [_premise(n), *expected])
    if calculus.has_blocks or n.squares():  # whose normal equations one step solves
        return sections
    return sections + titled("Iteratively reweighted least squares", _step(n, *found.values()))


def _likelihood(n: _Notation) -> Iterator[Block]:
    formula, log_l = n.calculus.formula, sp.log(n.L)
    is_shown = length(formula.density) + length(formula.written) < MAX_LINE
    terms = (n.f, formula.density) if is_shown else (n.f,)
    yield from cost.model(n)
    yield say("If the {} rows are independent, the likelihood of the weights is", n.m)
    yield display(n.L, *(sp.Product(n.in_row(term), (n.i, 1, n.m)) for term in terms))
    constant = sp.S.Zero if formula.dropped == 1 else sp.Symbol(n.free("c", "C"))
    steps = [Step("the logarithm of a product", n.total(sp.log(n.in_row(n.f))))]
    if is_shown:
        steps.append(Step("expand", n.total(n.in_row(-formula.written)) + constant))
    yield Text("Its logarithm is greatest at the same weights, and is a sum:")
    yield Chain(log_l, (*steps, Step("the loss", constant - n.total(n.loss))))
    if constant != 0:
        yield say("Here {} comes from the dropped factors, and is free of the weights.", constant)
    yield Text("So the likelihood is greatest where the cost, which is the mean loss, is least:")
    yield display(n.J, (constant - log_l) / n.m, n.cost)


def _score_function(n: _Notation) -> Iterator[Block]:
    calculus = n.calculus
    stacked = phrase("Stack all the weights in one vector {}. ", n.weights) * calculus.has_blocks
    words = "In statistics, the gradient of the log-likelihood is called the score function:"
    yield Text(*stacked, words)
    lines = [Nabla(sp.log(n.L), 1), -n.m * Nabla(n.J, 1)]
    if not calculus.has_blocks:
        slope = calculus.result(1)
        rise = n.summed(calculus.tidy(-slope), sp.S.One)
        lines.append(rise if is_short(slope) else n.block(calculus.scores, sp.S.NegativeOne))
    yield display(n.U, *lines)
    yield Text("Where the likelihood is smooth, the most likely weights make it 0.")


def _premise(n: _Notation) -> Text:
    if total(n.calculus) == "proved":
        words = "The probabilities of the labels are proved to add up to 1 for every {}."
        return say(words, n.scores)
    words = (
        "Assume, as is not proved here, that the total of {} over all labels does not change with "
        "{}. Assume too that the labels' range does not, and that the total may be differentiated "
        "term by term."
    )
    return say(words, n.f, listed(n.calculus.scores, "or"))


def _mean(n: _Notation, entry: Entry, found: Information, lead: str = "") -> Iterator[Block]:
    """One entry of the information. `lead` comes first where the argument is about the Hessian."""
    formula, curvature = n.calculus.formula, n.calculus.name_of(entry)
    z, y = entry[0], formula.label
    steps = [Step("", _MEAN(curvature))]
    if found.argument == "fixed Hessian":
        yield from [say(lead + " The Hessian is free of {}, so", y)] if lead else ()
        steps.append(Step("the Hessian" if lead else f"it is free of {spelled(y)}", found.value))
    elif found.argument == "zero means":
        parts = phrase(lead)
        for zero in (zero for _, zero in found.zeros if y in zero.free_symbols):
            words = " The density is a function of {}, so integrating by parts gives {}."
            parts += phrase(words, y - z, equal(_MEAN(zero), 0))
        if parts:
            parts.append(" Write the Hessian in terms whose means are now known:")
            yield from paragraph(parts)
        terms = (found.value, *(times(*term) for term in found.zeros))
        line = sp.Add(*(term for term in terms if term != 0), evaluate=False)
        steps += [Step("the Hessian", _MEAN(line)), Step("drop what has mean 0", found.value)]
    elif found.argument == "fixed square":
        square = "square of the slope" if z == entry[1] else "product of the two slopes"
        yield say(f"The {square} is free of {{}}, so", y)
        steps = [Step("the gradient", found.value)]
    else:
        chances = [n.f.xreplace({y: label}) for label in formula.label_values]
        line = sp.Add(*(sp.Mul(*(sp.Derivative(f, x) for x in entry)) / f for f in chances))
        if entry == n.calculus.entries(2)[0]:
            words = "The slope is {}, and the labels are few, so add over them:"
            yield say(words, -n.f.diff(z) / n.f)
        steps = [Step("", line), Step("the probabilities", found.value)]
    yield Chain(n.information(entry), tuple(steps))


def _expected(n: _Notation, entries: dict[Entry, Information]) -> Iterator[Block]:
    ((entry, found),), y = entries.items(), n.calculus.formula.label
    slope = n.calculus.name_of(n.calculus.scores)
    words = (
        "Differentiating that total gives {}, where the mean is over {}. The information in one "
        "row is the variance of this slope, {}."
    )
    yield say(words, equal(_MEAN(slope), 0), y, equal(n.info, _MEAN(slope**2)))
    yield from _mean(n, entry, found, "Differentiating again shows it to be the mean Hessian.")
    yield say("The rows are independent, so their variances add. The covariance of {} is", n.U)
    forms = [sp.MatMul(n.X.T, n.W, n.X)]
    if not found.value.has(*n.by_row):
        forms.append(matrix_product(found.value, n.X.T, n.X))
    yield display(n.F, *forms)
    yield display(n.W, Diagonal(found.value if is_short(found.value) else n.in_row(n.info), n.m))
    yield say("In large samples, the most likely weights have about the covariance {}.", n.F.I)


def _expected_matrix(n: _Notation, found: dict[Entry, Information]) -> Iterator[Block]:
    calculus, (a, b, *_) = n.calculus, n.calculus.scores
    first, second = (calculus.name_of((z,)) for z in (a, b))
    words = (
        "Differentiating that total shows that each slope has mean 0, over {}. The information in "
        "one row is the covariance matrix of the slopes, with entries such as {}. Differentiating "
        "again shows that, where the loss is smooth, each is the mean of the Hessian's entry."
    )
    yield say(words, calculus.formula.label, equal(n.information((a, b)), _MEAN(first * second)))
    for entry, one in found.items():
        yield from _mean(n, entry, one)
    if left := [n.information(e) for e in calculus.entries(2) if e not in found]:
        yield say("No exact form was found for {}.", listed(left))
    values = {e: found[e].value if e in found else n.information(e) for e in calculus.entries(2)}
    if fits(matrix := calculus.arranged(values, 2)):
        yield Text("So the information matrix is")
        yield display(n.info, matrix)

    def block(entry: Entry) -> sp.MatrixExpr:
        whole = sp.MatMul(n.X.T, n.part(n.W, entry), n.X)
        return sp.ZeroMatrix(*whole.shape) if values[entry] == 0 else whole

    words = (
        "The rows are independent, so their covariances add. The covariance {} of {} has a block "
        "such as {} for each pair of scores, where {}."
    )
    diagonal = sp.Eq(n.part(n.W, (a, a)), Diagonal(n.information((a, a)), n.m), evaluate=False)
    yield say(words, n.F, n.U, block((a, a)), diagonal)
    if (whole := cost.as_matrix(n, block)) is not None:
        yield display(n.F, whole)
    words = (
        "In large samples, the most likely weights have about the covariance {}. Fisher scoring is "
        "Newton's method with {} in place of minus the Hessian of {}. Its step leads to"
    )
    yield say(words, n.F.I, n.F, sp.log(n.L))
    yield display(n.new, sp.MatAdd(n.weights, sp.MatMul(n.F.I, n.U)))


def _step(n: _Notation, found: Information) -> Iterator[Block]:
    X, W, w = n.X, n.W, n.weights
    inverse = sp.Inverse(sp.MatMul(X.T, W, X))
    is_newton = found.argument == "fixed Hessian"
    words = "Fisher scoring is Newton's method with {} in place of minus the Hessian of {}."
    yield Text(*say(words, n.F, sp.log(n.L)).parts, " Here the two are equal." * is_newton)
    response = [Step("", n.z - n.loss.diff(n.z) / n.in_row(n.info))]
    move = n.calculus.tidy(-n.calculus.result(1) / found.value)
    if is_short(move):
        move = sp.together(move) if move.is_Add else move  # (y - μ)/μ, not y/μ - 1
        response.append(Step("the results above", n.z + n.in_row(move)))
    yield Text("Give each row the working response")
    yield Chain(sp.IndexedBase(n.t.name)[n.i], tuple(response))
    balance = equal(n.U, sp.MatMul(X.T, W, sp.MatAdd(n.t, sp.MatMul(-1, X, w))))
    yield say("Then {}. If the columns of {} are independent, a step leads to", balance, X)
    lines = sp.MatAdd(w, sp.MatMul(n.F.I, n.U)), sp.MatMul(inverse, X.T, W, n.t)
    yield Chain(n.new, (Step("", lines[0]), Step("a common factor", lines[1])))
    words = (
        "That is the least-squares fit of {} on {} in which the rows count as much as {} says. "
        "Work out {} and {} again at the new scores, and repeat."
    )
    yield say(words, n.t, X, W, W, n.t)
    if n.has_kinks:
        yield Text("The loss has a kink, so the steps may have to be shortened to settle.")


def _observed(n: _Notation) -> Iterator[Block]:
    calculus = n.calculus
    if total(calculus) == "refuted":
        words = (
            "The formula does not add up to 1 over one fixed set of labels for every {}, so the "
            "usual argument for Fisher's information does not apply."
        )
        yield say(words, n.scores)
    else:
        words = "Fisher's information is a mean over {}, and no exact form of it was found."
        yield say(words, n.labels)
    if all(calculus.slopes[entry] == 0 for entry in calculus.entries(2)):
        yield Text("The Hessian is 0 wherever it exists, so there is no Newton step either.")
        return
    lines = [-Nabla(sp.log(n.L), 2), n.m * Nabla(n.J, 2)]
    observed = n.F if calculus.has_blocks else n.block(calculus.scores * 2, sp.S.One)
    yield Text("The observed information is minus the Hessian of the log-likelihood:")
    yield display(*([observed, *lines] if calculus.has_blocks else [*lines, observed]))
    yield Text("Where this is positive definite, Newton's step leads uphill, to")
    yield display(n.new, sp.MatAdd(n.weights, sp.MatMul(sp.Inverse(observed), n.U)))
