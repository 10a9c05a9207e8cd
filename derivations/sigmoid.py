"""The sigmoid: its derivatives, bounds, limits and symmetry."""

import lossproof as lp
from lossproof.document import Figure, Section
from lossproof.loading import kernels_for
from lossproof.render.plots import function_plot
from lossproof.render.script import publish

d = lp.derive("sigmoid")
plot = Section("Plot", (Figure("sigmoid.png", "The sigmoid and its two derivatives."),))
sections = [*d.sections("-results, -plot, -code"), plot]
publish(__file__, d.title, sections, {"sigmoid.png": function_plot(kernels_for("sigmoid"))})
