"""The named functions, each defined where a document first uses it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import sympy as sp

from lossproof.calculus.rules import partial
from lossproof.calculus.smooth import ATOMS
from lossproof.document import Block, Chain, Section, Table, Text
from lossproof.formula.functions import POLYGAMMAS, Phi, Polygamma, phi, polygamma
from lossproof.render.prose.wording import Parts, equal, listed, paragraph, phrase


def definitions(atoms: Collection[sp.FunctionClass], z: sp.Symbol) -> Parts:
    """Sentences that define `atoms`, each after a space."""
    defined = [equal(a(z), a.definition(z)) for a in atoms if a not in (Phi, *POLYGAMMAS)]
    sentences = phrase(" As usual, {}.", listed(defined)) if defined else []
    if Phi in atoms:
        template = " The standard normal distribution function is {}, with slope {}."
        sentences += phrase(template, Phi(z), phi(z))
    highest = max((a.order for a in atoms if issubclass(a, Polygamma)), default=-1)
    for order, name in enumerate(("digamma", "trigamma")[: highest + 1]):
        slope = equal(polygamma(order)(z), partial(polygamma(order - 1)(z), z))
        sentences += phrase(f" The {name} function is {{}}.", slope)
    if highest > 1:
        template = " Each further one, up to {}, is the slope of the one before."
        sentences += phrase(template, polygamma(highest)(z))
    return sentences


def with_functions_defined(
    sections: Iterable[Section], defined: Iterable[sp.FunctionClass], z: sp.Symbol
) -> list[Section]:
    """A proof or a prediction may bring in σ where the formula has none."""
    known, found = set(defined), []
    for section in sections:
        used = maths(*section.blocks)
        heads = {call.func for call in used.atoms(sp.Function)}
        known |= {atom for atom in heads & ATOMS.keys() - known if used.has(atom.definition(z))}
        new = [atom for atom in ATOMS if atom in heads and atom not in known]
        known.update(new)
        found.append(Section(section.title, (*section.blocks, *paragraph(definitions(new, z)))))
    return found


def maths(*blocks: Block) -> sp.Tuple:
    """All the expressions in them."""
    found: list[sp.Basic] = []
    for block in blocks:
        rewritten(block, found.append)
    return sp.Tuple(*found)


def rewritten(block: Block, change: Callable[[sp.Basic], sp.Basic]) -> Block:
    """With `change` applied to each expression in it."""

    def cells(row: Iterable[str | sp.Basic]) -> tuple[str | sp.Basic, ...]:
        return tuple(cell if isinstance(cell, str) else change(cell) for cell in row)

    match block:
        case Text(parts):
            return Text(*cells(parts))
        case Chain(start, steps):
            return Chain(change(start), tuple(replace(s, result=change(s.result)) for s in steps))
        case Table(header, rows):
            return Table(header, tuple(map(cells, rows)))
    return block
