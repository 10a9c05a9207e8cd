"""Survival times of which some are censored: the Weibull model, with two scores and two labels."""

import sympy as sp

import lossproof as lp
from lossproof.document import Section
from lossproof.render.prose.wording import say
from lossproof.render.script import publish

d = lp.derive(
    "(exp(w)/(sigma*t))^delta * exp(-exp(w))",
    let={"w": "(log(t) - mu)/sigma", "sigma": "exp(u)"},
    assume=["t > 0", "delta in {0, 1}"],
    scores=["mu", "u"],
    labels=["t", "delta"],
    density=True,
)
t, delta, (w, sigma) = d.symbols["t"], d.symbols["delta"], sp.symbols("w sigma")
words = (
    "A subject is followed until the time {}. If the event happens then, {}. If the subject leaves "
    "the study first, the time is censored, and {}. Every row contributes the probability {} of "
    "lasting so long. A row with an event also contributes the hazard {} at that time."
)
lasting, hazard = sp.exp(-sp.exp(w)), sp.exp(w) / (sigma * t)
model = say(words, t, sp.Eq(delta, 1), sp.Eq(delta, 0), lasting, hazard)
sections = [Section("Censoring", (model,)), *d.sections("-results, -plot, -code")]
publish(__file__, "The Weibull model for censored times", sections, roles=d.roles)
