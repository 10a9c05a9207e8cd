"""Survival times of which some are censored: the Weibull model, with two scores and two labels."""

import sympy as sp

import lossproof as lp
from lossproof.document import Section, Text
from lossproof.render.script import publish

d = lp.derive(
    "(exp(w)/(sigma*t))^delta * exp(-exp(w))",
    let={"w": "(log(t) - mu)/sigma", "sigma": "exp(u)"},
    assume=["t > 0", "delta in {0, 1}"],
    scores=["mu", "u"],
    labels=["t", "delta"],
    density=True,
)
t, delta = d.symbols["t"], d.symbols["delta"]
model = Text(
    "A subject is followed until the time ", t, ". If the event happens then, ", sp.Eq(delta, 1),
    ". If the subject leaves the study first, the time is censored, and ", sp.Eq(delta, 0),
    ". Every row contributes the probability of lasting until ", t, ", which is the second factor "
    "below. A row with an event also contributes the hazard at that time, which is the first.",
)  # fmt: skip
sections = [Section("Censoring", (model,)), *d.sections("-results, -plot, -code")]
publish(__file__, "The Weibull model for censored times", sections)
