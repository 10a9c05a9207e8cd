"""Multi-class cross-entropy: its gradient, Hessian and convexity, and the case of two classes."""

import lossproof as lp
from lossproof.render.script import publish

d = lp.derive("softmax")
publish(__file__, d.title, d.sections("-results, -plot, -code"))
