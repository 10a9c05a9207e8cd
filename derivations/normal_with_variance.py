"""The normal likelihood with a learned variance: two scores, block matrices and Fisher's matrix."""

import lossproof as lp
from lossproof.document import Figure, Section
from lossproof.render.plots import function_plot
from lossproof.render.script import publish

d = lp.derive(
    "exp(-(y-mu)^2 / (2*sigma^2)) / (sigma*sqrt(2*pi))",
    let={"sigma": "exp(u)"},
    scores=["mu", "u"],
    density=True,
)
caption = "The loss and its two derivatives along each score, with the other at 0."
plot = Section("Plot", (Figure("normal_with_variance.png", caption, is_tall=True),))
sections = [*d.sections("-results, -plot, -code"), plot]
title = "The normal likelihood with a learned variance"
figures = {"normal_with_variance.png": function_plot(d.compile())}
publish(__file__, title, sections, figures, d.roles)
