"""The focal loss: its derivatives, its calibrated probability, and where it fails to be convex."""

import lossproof as lp
from lossproof.document import Figure, Section
from lossproof.loading import kernels_for
from lossproof.render.plots import function_plot
from lossproof.render.script import publish

d = lp.derive("focal")
plot = Section("Plot", (Figure("focal.png", "The loss and its two derivatives."),))
sections = [*d.sections("-results, -plot, -code"), plot]
publish(__file__, d.title, sections, {"focal.png": function_plot(kernels_for("focal"))})
