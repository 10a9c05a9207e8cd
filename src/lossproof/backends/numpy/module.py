"""A stand-alone Python module for a formula's kernels."""

import dataclasses
import textwrap
from collections.abc import Sequence

from lossproof.backends.names import Names, fresh, identifier
from lossproof.backends.numpy import classes
from lossproof.backends.numpy.spellings import FUNCTIONS, spell
from lossproof.backends.preamble import (
    domain_tests,
    given,
    predicted,
    relation_tests,
    statement,
    upper_triangle,
)
from lossproof.backends.source import TEMPLATES, excerpt, listed, wrapped
from lossproof.backends.statements import body
from lossproof.formula.domain import Domain
from lossproof.formula.reading import Formula
from lossproof.program import primitives, reductions, unbounded, wide
from lossproof.program.kernelset import DERIVATIVES, Program, Reach, described
from lossproof.program.nodes import walk
from lossproof.program.operations import OF_A_SERIES

# The arguments and variables of the training functions, which give way to the formula's own names.
TRAINING_NAMES = (
    *("X", "w", "b", "alpha", "iterations", "dw", "db", "losses", "shares", "greater", "terms"),
    "v",
)


def module_source(formula: Formula, program: Program) -> str:
    """`program` is a lowered one."""
    names = Names(formula, program)
    plain, far = (classes.functions if formula.over_classes else _functions)(program)

    def function(name: str, kernels: Sequence[str], is_wide: bool = False) -> str:
        unused = formula.labels if kernels[0] == "prediction" else ()
        arguments = (f"{identifier(s.name)}: Array" for s in formula.domains if s not in unused)
        statements = textwrap.indent(body(program, kernels, names, spell, is_wide), "    ")
        return f"{listed(f'def _{name}(', arguments, ') -> list:')}\n{statements}"

    used = {x.op for x in walk(program.graphs.values())}
    needs = {
        **{FUNCTIONS[op]: op in used for op in OF_A_SERIES},
        "_is_extreme": program.reach or program.ranges,
        "_columns": formula.scores[1:] or formula.labels[1:],
    }
    helpers = excerpt(primitives, [name for name, is_needed in needs.items() if is_needed])
    if formula.over_classes:
        helpers += "\n\n\n" * bool(helpers)
        helpers += excerpt(reductions, ["_order", "_greatest", *(f"_{op}" for op in used)])
    steps = walk(wide.widened(program.roots(ks for f in far.values() for ks in f)).values())
    calls = [x.data.__name__ for x in steps if x.op == "call"]
    taken = set(names.symbols)
    scores, labels = (tuple(s.name for s in group) for group in (formula.scores, formula.labels))
    z = fresh("scores", taken) if scores[1:] else identifier(scores[0])
    y = fresh("labels", taken) if labels[1:] else identifier(formula.label.name)
    template = "classes" if formula.over_classes else "module"
    return TEMPLATES.get_template(f"backends/numpy/{template}.py.jinja").render(
        formula=formula,
        statement=statement(formula),
        identifier=identifier,
        z=z,
        y=y,
        score_names=scores,
        label_names=labels,
        counts={name: len(program.results([name])) for name in program.kernels},
        upper=upper_triangle(program) if scores[1:] else None,
        own={name: fresh(name, taken) for name in TRAINING_NAMES},
        intercept="Array" if scores[1:] or formula.over_classes else "float",
        penalty="l2_penalty" if "l2" in taken else "l2",
        limits={s.name: _limits(d, program.ranges.get(s.name)) for s, d in given(formula).items()},
        ranges={name: (described(name, r), r) for name, r in program.ranges.items()},
        parameter_names=tuple(s.name for s in formula.parameters),
        labels=() if formula.over_classes else tuple(map(float, formula.label_values)),
        domains=domain_tests(formula, "np"),
        relations=relation_tests(formula),
        convex=program.convex,
        smooth=program.smooth,
        facts=program.facts,
        stored={
            field.name: value
            for field in dataclasses.fields(program.facts)
            if (value := getattr(program.facts, field.name)) != field.default
        },
        reach=program.reach,
        predicts=predicted(formula, program),
        kernels=[function(name, kernels) for name, kernels in plain.items()],
        wide_kernels=[function(name, kernels, is_wide=True) for name, kernels in far.items()],
        returned=classes.returned(program, plain),
        wide_returned=classes.returned(program, far),
        has_softmax_hessian=classes.has_softmax_hessian(program),
        tables=[(name, wrapped(s.about), s.coefficients) for s, name in names.tables.items()],
        helpers=helpers,
        wide_helpers=excerpt(unbounded, ["_rounded", *calls]),
    )


def _functions(program: Program) -> tuple[classes.Functions, classes.Functions]:
    """The plain ones, and the wide ones. A score that is its own prediction needs no wide one."""
    plain = {name: (name,) for name in program.kernels} | {"all": DERIVATIVES}
    predicts = "prediction" in program.kernels and program.graphs["prediction"].args
    far = ["all", *["prediction"] * bool(predicts)] if program.reach else []
    return plain, {f"wide_{name}": plain[name] for name in far}


def _limits(domain: Domain, served: Reach | None) -> tuple[float, float]:
    low, high = domain.float_limits()
    return (max(low, served[0]), min(high, served[1])) if served else (low, high)
