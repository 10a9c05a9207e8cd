"""Cross-entropy is convex, and the conditions under which its minimum exists and is unique."""

import lossproof as lp
from lossproof.render.script import publish

d = lp.derive("logistic")
sections = d.sections("formula, link, cases, hessian, convexity, minimum")
publish(__file__, "Why cross-entropy is convex", sections)
