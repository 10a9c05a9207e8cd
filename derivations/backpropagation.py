"""Back-propagation through one hidden unit: the gradient of cross-entropy in all four weights."""

import sympy as sp

import lossproof as lp
from lossproof.algebra.box import Box
from lossproof.calculus.identities import justified
from lossproof.calculus.witness import Points
from lossproof.document import Chain, Section, Step, Table, Text
from lossproof.formula.functions import sigmoid
from lossproof.formula.reading import put_in
from lossproof.render.prose.wording import display, say
from lossproof.render.script import publish

x, y, w1, b1, a1, h, w2, b2, a2, p = sp.symbols("x y w_1 b_1 a_1 h w_2 b_2 a_2 p", real=True)
ell, delta1, delta2, rate = sp.symbols("ell delta_1 delta_2 alpha", real=True)
FORWARD = {a1: w1 * x + b1, h: sigmoid(a1), a2: w2 * h + b2, p: sigmoid(a2)}
LOSS = -y * sp.log(p) - (1 - y) * sp.log(1 - p)
ERRORS = {delta2: p - y, delta1: delta2 * w2 * h * (1 - h)}
GRADIENTS = {w2: delta2 * h, b2: delta2, w1: delta1 * x, b1: delta1}


def slope(top, variable):
    return sp.Derivative(top, variable)


def proved(variable, *lines):
    """The loss's derivative in `variable`, with each line proved equal to the one before."""
    later = {}
    for name, value in FORWARD.items():
        if value.has(variable, *later):
            later[name] = value
    let = {str(name): value for name, value in later.items()}
    formula = lp.derive(LOSS, let, "y in {0, 1}", scores=str(variable)).understood
    chain = Chain(slope(ell, variable), tuple(Step(*line) for line in lines))
    chain = justified(chain, Points(Box.around(formula), later), {ell: LOSS, **ERRORS})
    assert all(step.status == "proved" for step in chain.steps)
    return chain


def error(delta, inner, *lines):
    chain = proved(inner, *lines)
    return Chain(delta, (Step("definition", chain.start), *chain.steps))


def of_weight(weight, delta, inner):
    rule = f"{inner} is linear".replace("_1", "₁").replace("_2", "₂")
    return proved(weight, ("chain rule", delta * slope(inner, weight)), (rule, GRADIENTS[weight]))


forward = (
    say(
        "One input {} feeds one hidden unit {}, which feeds the output {}. That is the probability "
        "that the label {} is 1 and not 0. With {}, the forward pass works out",
        *(x, h, p, y, sp.Eq(sigmoid(x), sigmoid.definition(x), evaluate=False)),
    ),
    *(display(name, value) for name, value in FORWARD.items()),
    Text("The loss is the cross-entropy:"),
    display(ell, LOSS),
)
by_p = (1 - y) / (1 - p) - y / p
backward = (
    Text("A unit's error is the derivative of the loss in that unit's input. At the output it is"),
    error(
        delta2,
        a2,
        ("chain rule", by_p * slope(p, a2)),
        ("σ′ = σ(1 − σ)", by_p * p * (1 - p)),
        ("collect terms", ERRORS[delta2]),
    ),
    say("The loss depends on {} only through {}, so the hidden error reuses that one:", a1, a2),
    error(
        delta1,
        a1,
        ("chain rule", delta2 * slope(a2, a1)),
        ("a₂ is linear in h", delta2 * w2 * slope(h, a1)),
        ("σ′ = σ(1 − σ)", ERRORS[delta1]),
        ("the output's error", ERRORS[delta1].xreplace(ERRORS)),
    ),
)
weights = (
    Text("Each weight's gradient is its unit's error times the value that the weight multiplies."),
    *(of_weight(weight, delta2, a2) for weight in (w2, b2)),
    *(of_weight(weight, delta1, a1) for weight in (w1, b1)),
    say(
        "Every line is proved exactly. Over a data set, take the mean of each gradient. Gradient "
        "descent then subtracts {} times it from the weight. The factor {} is at most {}, which "
        "is why errors fade on their way back through many sigmoid layers.",
        *(rate, h * (1 - h), sp.Rational(1, 4)),
    ),
)

START = {x: 2, y: 1, w1: 0.5, b1: -0.5, w2: -1, b2: 0.25}
known = put_in({s: sp.Float(v) for s, v in START.items()} | FORWARD | {ell: LOSS} | ERRORS)
moved = {w: known[w] - gradient.xreplace(known) / 2 for w, gradient in GRADIENTS.items()}
after = put_in({x: known[x], y: known[y]} | moved | FORWARD | {ell: LOSS})


def number(value):
    return f"{float(value):.4f}".replace("-", "−")


example = (
    say(
        "Take {} and {}, with the weights in the second table.",
        *(sp.Eq(s, START[s]) for s in (x, y)),
    ),
    Table(("quantity", "value"), tuple((s, number(known[s])) for s in (*FORWARD, ell, *ERRORS))),
    say(
        "One step at the rate {} lowers the loss to {}:", sp.Eq(rate, sp.S.Half), number(after[ell])
    ),
    Table(
        ("weight", "before", "gradient", "after"),
        tuple(
            (w, *map(number, (known[w], gradient.xreplace(known), moved[w])))
            for w, gradient in GRADIENTS.items()
        ),
    ),
)
sections = {
    "The forward pass": forward,
    "The backward pass": backward,
    "The gradients in the weights": weights,
    "An example": example,
}
title = "Back-propagation through one hidden unit"
publish(__file__, title, [Section(*section) for section in sections.items()])
