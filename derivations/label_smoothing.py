"""Cross-entropy against a label that gives a share ε of its weight to all classes alike."""

import lossproof as lp
from lossproof.render.script import publish

d = lp.derive(
    "-sum(q*log(p))",
    let={"p": "softmax(z)", "q": "(1-epsilon)*y + epsilon/K"},
    assume="0 <= epsilon <= 1",
)
publish(__file__, "Label smoothing", d.sections("-results, -plot, -code"))
