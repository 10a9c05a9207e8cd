"""The probit loss: cross-entropy on the normal distribution function, and why it is convex."""

import lossproof as lp
from lossproof.document import Figure, Section
from lossproof.loading import kernels_for
from lossproof.render.plots import function_plot
from lossproof.render.script import publish

d = lp.derive("probit")
plot = Section("Plot", (Figure("probit.png", "The loss and its two derivatives."),))
sections = [*d.sections("-results, -plot, -code"), plot]
publish(__file__, d.title, sections, {"probit.png": function_plot(kernels_for("probit"))})
