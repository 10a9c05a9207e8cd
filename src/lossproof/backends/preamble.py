"""What a module says of its formula, whatever the target: its statement, and its domain's tests."""

import sympy as sp

from lossproof.backends.names import identifier
from lossproof.backends.source import wrapped
from lossproof.formula import relations
from lossproof.formula.classes import CLASS_NUMBERS, COUNTS
from lossproof.formula.domain import REALS, Domain
from lossproof.formula.printing import as_text
from lossproof.formula.reading import Formula
from lossproof.formula.vectors import K
from lossproof.program.kernelset import Program, places


def statement(formula: Formula) -> list[str]:
    """The loss, its definitions and its assumptions, as lines of a docstring."""
    loss = formula.text if formula.density is None else as_text(formula.written)
    definitions = (f"{name} = {text}" for name, text in formula.recipe.let)
    return [line for text in (loss, *definitions, *formula.assume) for line in wrapped(text)]


def predicted(formula: Formula, program: Program) -> str:
    """The docstring of the function `prediction`, or nothing where there is none."""
    y, greatest = formula.label, float(max(formula.label_values, default=1))
    return {
        None: "",
        "probability": "The probability of each class, shape (n, K)."
        if formula.over_classes
        else f"The probability that {y} is {greatest:g}.",
        "mean": f"The mean of {y}.",
        "best label": f"The {y} for which each score is the best.",
        "given": "The prediction that was given with the loss.",
    }[program.facts.predicts if "prediction" in program.kernels else None]


def given(formula: Formula) -> dict[sp.Symbol, Domain]:
    """The domain of each input as a caller gives it: a class number whole, and K not at all."""
    if not formula.over_classes:
        return formula.domains
    numbers = {formula.label: CLASS_NUMBERS} if formula.takes_class_numbers else {}
    return {s: domain for s, domain in (formula.domains | numbers).items() if s != K}


def domain_tests(formula: Formula, library: str) -> dict[str, tuple[str, str]]:
    """By each input's name. A score that may be any number has none, so it may be NaN too."""
    return {
        s.name: _domain_test(s.name, domain, library)
        for s, domain in formula.domains.items()
        if (s not in formula.scores or domain != REALS) and not _is_of_shapes(formula, s)
    }


def _is_of_shapes(formula: Formula, s: sp.Symbol) -> bool:
    """Whether its domain is tested with the scores' shape, as those of K and a class number are."""
    is_number = formula.takes_class_numbers and s == formula.label
    return is_number or (formula.over_classes and (s, formula.domains[s]) == (K, COUNTS))


def relation_tests(formula: Formula) -> dict[str, tuple[tuple[str, ...], str]]:
    return dict(map(_relation_test, formula.relations))


def upper_triangle(program: Program) -> list[list[int]]:
    """For each entry of the Hessian, which of its distinct terms it is."""
    terms = {
        place: i for i, key in enumerate(program.results(["hessian"])) for place in places(key)
    }
    size = range(len(program.results(["gradient"])))
    return [[terms[row, column] for column in size] for row in size]


def _domain_test(name: str, domain: Domain, library: str) -> tuple[str, str]:
    """The domain in words, and as a test of the array x."""
    if domain.values:
        return domain.describe(name), " | ".join(f"(x == {float(v)!r})" for v in domain.values)
    if domain == REALS:
        return "finite numbers", f"{library}.isfinite(x)"
    tests = [
        f"x >{'=' * domain.low_closed} {float(domain.low)!r}",
        f"x <{'=' * domain.high_closed} {float(domain.high)!r}",
        *(f"x != {float(hole)!r}" for hole in domain.holes),
        *[f"x == {library}.floor(x)"] * domain.is_whole,
    ]
    joined = " & ".join(f"({test})" for test in tests)
    return domain.describe(name), joined.replace("inf", f"{library}.inf")


def _relation_test(tie: sp.Rel) -> tuple[str, tuple[tuple[str, ...], str]]:
    """The relation in words, then its symbols and a function of them that tests it."""

    def total(side: sp.Expr) -> str:
        terms = (
            f"{c!r} * ".removeprefix("1.0 * ") + identifier(name) if name else repr(c)
            for c, name in relations.summands(side)
        )
        return " + ".join(terms)

    names = tuple(sorted(s.name for s in tie.free_symbols))
    test = f"{total(tie.lhs)} {tie.rel_op} {total(tie.rhs)}"
    return relations.spelled(tie), (names, f"lambda {', '.join(map(identifier, names))}: {test}")
