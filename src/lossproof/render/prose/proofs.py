"""All that is proved about a formula, as sections of its document."""

from lossproof.document import Section
from lossproof.formula.reading import Formula
from lossproof.prove.convexity import Convexity, Verdict
from lossproof.render.prose import optimum, shapes, verdict
from lossproof.render.prose.narrate import Narrator


def sections(formula: Formula, convexity: Convexity) -> list[Section]:
    found = [] if convexity.has_gap else list(shapes.sections(formula, Narrator()))
    found.append(verdict.section(convexity, Narrator()))
    if convexity.verdict is Verdict.CONVEX and formula.has_label:
        found.append(optimum.section(formula, convexity))
    return found
