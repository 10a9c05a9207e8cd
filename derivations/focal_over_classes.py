"""The focal loss over K classes: its gradient, its Hessian, and where it fails to be convex."""

import lossproof as lp
from lossproof.render.script import publish

d = lp.derive("-sum(y*(1-p)^gamma*log(p))", let={"p": "softmax(z)"}, assume="gamma >= 0")
publish(__file__, "The focal loss over classes", d.sections("-results, -plot, -code"))
