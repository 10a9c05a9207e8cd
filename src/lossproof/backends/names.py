"""Names for a program's steps: the user's own where one fits, else what the step is or is for."""

import builtins
import re

from lossproof.formula.functions import elementary
from lossproof.formula.reading import Formula
from lossproof.program.kernelset import Program, Result, kernel_of
from lossproof.program.meaning import MEANINGS, meaning
from lossproof.program.nodes import Node, Series, walk
from lossproof.program.operations import OF_A_SERIES
from lossproof.runtime.compiled import is_reserved

_LONGEST = 24  # characters in a name that is built from others
_LARGEST_DEFINITION = 8  # operations in a step that is compared with the user's definitions
_NUMBERS = {0.0: "zero", 0.5: "half", 1.0: "one", 2.0: "two", 3.0: "three", 4.0: "four"}
_PATTERNS = {
    "add": "{}_plus_{}",
    "sub": "{}_minus_{}",
    "mul": "{}_times_{}",
    "div": "{}_over_{}",
    "power": "{}_to_the_{}",
    "less": "{}_below_{}",
    "equal": "{}_is_{}",
    "neg": "neg_{}",
    "not": "not_{}",
    "total": "sum_{}",
    "at_label": "label_{}",
    **{f: f + "_{}" for f in ("abs", "sqrt", "exp", "expm1", "log", "log1p")},
    **{f: f + "_{}" for f in ("tanh", "arctan", "sin", "cos")},
}
# By the operation, and the names of its arguments in the alphabet's order
_OF_A_SOFTMAX: dict[tuple[str, ...], str] = {
    ("with_label", "label", "terms", "zero"): "other_terms",
    ("at_label", "label", "terms"): "label_term",
    ("total", "other_terms"): "others",
    ("total", "terms"): "whole",
    ("add", "label_term", "others"): "whole",
    ("div", "terms", "whole"): "p",
    ("div", "label_term", "whole"): "label_p",
    ("div", "others", "whole"): "label_q",
    ("div", "other_terms", "whole"): "other_p",
    ("equal", "one", "terms"): "is_top",
    ("indicator", "is_top"): "is_top",
    ("total", "is_top"): "ties",
    ("add", "sum_terms_minus_is_top", "ties_minus_one"): "excess",
    ("add", "excess", "one_minus_terms"): "rest",
    ("div", "rest", "whole"): "q",
    ("less", "excess", "one"): "has_leader",
    ("indicator", "has_leader"): "has_leader",
    ("mul", "has_leader", "is_top"): "leader",
}
_KINDS = {
    "exp": "exponential",
    "expm1": "exponential_less_one",
    "log": "logarithm",
    "log1p": "logarithm",
    "sqrt": "root",
    "power": "raised",
    "arctan": "angle",
    "sin": "sine",
    "cos": "cosine",
    "chord": "slope",
    "less": "is_below",
    "equal": "is_equal",
    "total": "sum",
    "greatest": "top",
}
_PARTS = {  # by the operation that first uses the step, and its place among the arguments
    "add": ("term", "term"),
    "sub": ("term", "term"),
    "mul": ("factor", "factor"),
    "div": ("numerator", "denominator"),
    "power": ("base", "exponent"),
    "exp": ("exponent",),
    "expm1": ("exponent",),
    "sqrt": ("radicand",),
}


def identifier(symbol: str) -> str:
    return symbol + "_" * is_reserved(symbol)


def fresh(stem: str, taken: set[str]) -> str:
    """`stem`, with a number if it is taken. The result is then taken too."""
    name, count = stem, 1
    while name in taken or hasattr(builtins, name):
        count += 1
        name = f"{stem}_{count}"
    taken.add(name)
    return name


class Names:
    def __init__(self, formula: Formula, program: Program) -> None:
        self.symbols = [identifier(s.name) for s in formula.domains]
        self.tables: dict[Series, str] = {}
        self._formula = formula
        self._defined = {elementary(value): s.name for s, value in formula.meanings.items()}
        self._words: dict[Node, str] = {}  # empty for a step that no short name describes
        self._purposes: dict[Node, str] = {}
        self._served: dict[Node, list[str]] = {}
        for kernel in program.kernels:
            for x in walk(program.roots([kernel])):
                self._served.setdefault(x, []).append(kernel)
        for x in self._served:
            self._words[x] = word if len(word := self._describe(x)) <= _LONGEST else ""
            for arg, part in zip(x.args, self._parts(x), strict=False):
                self._purposes.setdefault(arg, part)
            if x.op in OF_A_SERIES and x.data not in self.tables:
                stem = "_" + re.sub(r"\W", "_", x.data.name, flags=re.ASCII).upper()
                self.tables[x.data] = fresh(stem, {*self.tables.values()})

    def __getitem__(self, x: Node) -> str:
        """Two steps may get one name, so pass it through `fresh`."""
        if self._words[x]:
            return self._words[x]
        noun = x.data.name if x.op == "series" else _KINDS.get(x.op, self._purposes.get(x, "part"))
        only, *others = self._served[x]
        is_form = noun.startswith(("if_", "unless_"))
        return noun if noun.startswith("is_") or (others and not is_form) else f"{only}_{noun}"

    def of_result(self, result: Result) -> str:
        """With several scores, as in hessian_mu_u."""
        if isinstance(result, str) or len(result) == 1:
            return kernel_of(result)
        return "_".join([kernel_of(result), *map(str, self._formula.signature.variables(result))])

    def is_the_users(self, x: Node) -> bool:
        return self._words[x] in map(identifier, self._defined.values())

    def _parts(self, x: Node) -> tuple[str, ...]:
        """What each argument is to `x`."""
        if x.op != "where":
            return _PARTS.get(x.op, ())
        test = self._words[x.args[0]].partition("is_")[2]
        return ("test", f"if_{test}", f"unless_{test}") if test else ("test", "inside", "outside")

    def _describe(self, x: Node) -> str:
        if not x.args:
            return identifier(x.data) if x.op == "var" else _NUMBERS.get(x.data, "")
        if own := self._by_meaning(x):
            return own
        score, label = (identifier(s.name) for s in (self._formula.scores[0], self._formula.label))
        words = [self._words[arg] for arg in x.args]
        if self._formula.over_classes and (key := (x.op, *sorted(words))) in _OF_A_SOFTMAX:
            return _OF_A_SOFTMAX[key]
        match x.op, words, [arg.op for arg in x.args]:
            case "label", _, _:
                return "label"
            case "sub", _, [_, "greatest"]:
                return "exponents"
            case "exp", _, _ if _is_shifted(x.args[0]):
                return "terms"
            case "mul", _, _ if {*words} in ({score, label}, {score, "sign"}):
                return "margin"
            case "sub", _, _ if words == [score, label]:
                return "residual"
            case "exp", _, ["neg"] if x.args[0].args[0].op == "abs":
                return "decay"
            case "mul", [word, _], _ if x.args[0] is x.args[1] and _is_one_word(word):
                return f"{word}_squared"
            case "less", [word, "zero"], _ if word:
                return f"{word}_is_negative"
            case "less", ["zero", word], _ if word:
                return f"{word}_is_positive"
            case "less", _, [_, "abs"]:
                return "_".join(filter(None, [self._words[x.args[1].args[0]], "is_large"]))
            case "less", _, ["abs", _]:
                return "_".join(filter(None, [self._words[x.args[0].args[0]], "is_small"]))
            case "less", [word, _], [_, "number" | "neg"] if word:
                return f"{word}_is_low"
            case "less", [_, word], ["number", _] if word:
                return f"{word}_is_high"
        is_clear = all(map(_is_one_word, words)) if len(words) > 1 else all(words)
        return _PATTERNS[x.op].format(*words) if x.op in _PATTERNS and is_clear else ""

    def _by_meaning(self, x: Node) -> str:
        """The user's name for this step, or "sign" for one that maps two labels to ±1."""
        steps = [step.op for step in walk([x]) if step.args]
        if len(steps) > _LARGEST_DEFINITION or not {*steps} <= MEANINGS.keys() - {"less", "equal"}:
            return ""
        formula, inputs = self._formula, {step.data for step in walk([x]) if step.op == "var"}
        if inputs == {formula.label.name} and len(formula.label_values) == 2:
            values = (meaning(x).subs(formula.label, y) for y in formula.label_values)
            if {*values} == {-1, 1}:
                return "sign"
        return identifier(self._defined.get(meaning(x), "")) if self._defined else ""


def _is_shifted(x: Node) -> bool:
    """Whether it is a multiple of the scores less their greatest."""
    if x.op in ("mul", "div"):
        return any(map(_is_shifted, x.args))
    return x.op == "sub" and x.args[1].op == "greatest"


def _is_one_word(name: str) -> bool:
    """a_plus_b_times_c could be read two ways."""
    return bool(name) and not re.search("_(plus|minus|times|over|to)_", name)
