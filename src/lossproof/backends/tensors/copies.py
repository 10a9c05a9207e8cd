"""Our NumPy helpers, respelled for a framework. One copy of each serves every format."""

import re
from collections.abc import Iterable, Sequence
from types import ModuleType

from lossproof.backends.source import excerpt
from lossproof.backends.tensors.framework import Framework, shortest
from lossproof.formats import ByFormat, Format

_HEADING = re.compile(r'^def \w+\(.*?(\w+): (Wide|Array).*\n(?: +""".*"""\n)?')


def copies(
    module: ModuleType, names: Iterable[str], framework: Framework, formats: Sequence[Format]
) -> str:
    """The definitions `names` of `module`, with those that they rest on."""
    rules = {name: x.rule for name, x in vars(module).items() if isinstance(x, ByFormat)}

    def table(found: re.Match[str]) -> str:
        if found[1] not in rules:
            return found[0]
        values = (repr(shortest(rules[found[1]](format), format)) for format in formats)
        comment = f"# {found[2][0].upper()}{found[2][1:]}.\n" if found[2] else ""
        return f"{comment}{found[1]} = _by_dtype({', '.join(values)})"

    def function(text: str) -> str:
        """It reads each constant by the dtype of its first array."""
        read = re.sub(r"\b\w+", lambda word: word[0] + "[dtype]" * (word[0] in rules), text)
        if read == text or not (heading := _HEADING.match(read)):
            return text
        dtype = f"    dtype = {heading[1]}{'[0]' * (heading[2] == 'Wide')}.dtype\n"
        return heading[0] + dtype + read[heading.end() :]

    text = "\n\n\n".join(map(function, excerpt(module, names).split("\n\n\n")))
    text = re.sub(r"^(\w+) = \S+(?:  # (.*))?$", table, text, flags=re.MULTILINE)
    text = text.replace(".astype(np.int32)", "").replace("np.ufunc", "Callable")
    text = re.sub(r"np\.full\(\(\), (.+?)\)", r"\1", text)  # a plain number takes any dtype
    text = re.sub(r"\b(Array|Mask)\b", framework.array, text).replace("in float64", "as a float")
    return re.sub(r"\bnp\.(\w+)", lambda call: framework.function(call[1]), text)
