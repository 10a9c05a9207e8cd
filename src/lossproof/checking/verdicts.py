"""What is found of a claim: proved, refuted with its slip, or unknown."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

from lossproof.algebra import sampling
from lossproof.algebra.box import Box, Undecided
from lossproof.calculus.steps import Entry
from lossproof.checking import slips
from lossproof.checking.answers import Answers
from lossproof.checking.claims import Claim
from lossproof.checking.explaining import Explanation
from lossproof.checking.findings import Finding
from lossproof.checking.judging import Judgement
from lossproof.checking.one_class import OneClass
from lossproof.checking.subject import Subject
from lossproof.errors import LossproofError
from lossproof.formula.vectors import K, is_per_class
from lossproof.program.kernelset import DERIVATIVES

_UNKNOWN = "It was not proved, and no point was found at which it differs. This is not a pass."
_COUNTS = 3  # of classes, at which a counterexample is sought


def of_entries(claims: Mapping[Entry, Claim], subject: Subject, answers: Answers) -> Finding:
    """The finding is about the first entry that is refuted, or else the first that is unknown."""
    judged = {e: Judgement(x, subject.formula, e, subject.box) for e, x in claims.items()}
    doubtful = [entry for entry, judgement in judged.items() if not judgement.is_proved()]
    if not doubtful:
        return _proved(len(next(iter(claims))), [*claims.values()])
    refuted = [entry for entry in doubtful if judged[entry].counterexample]
    at_fault = refuted or doubtful
    found = _failed(judged[at_fault[0]], answers)
    mixed = [entry for entry in claims if len({*entry}) > 1]
    if refuted and refuted[0] in mixed and all(claims[entry].expr == 0 for entry in mixed):
        found = found.after(*slips.DIAGONAL)
    return replace(found, entries=subject.names(at_fault))


def of_one_class(claim: Claim, order: int, subject: Subject, answers: Answers) -> Finding:
    """A proof holds for every number of classes, and a counterexample has a few."""

    def judgement(count: int | None) -> Judgement:
        one = OneClass(subject, count)
        claimed, formula = one.claim(claim), one.formula()
        return Judgement(claimed, formula, formula.scores * order, Box.around(formula))

    z, y = subject.understood.score, subject.understood.label
    if not order and is_per_class(claim.expr, (z, y)):
        raise LossproofError(
            f"The value needs every class. Write it with sum(...) or as in {z}_{y}, or give it "
            "as a function."
        )
    with contextlib.suppress(Undecided):
        if judgement(None).is_proved():
            return _proved(order, [claim])
    for count in _counts(subject):
        if (few := judgement(count)).counterexample:
            break
    found = _failed(few, answers)
    if few.counterexample:
        note = f"Here K = {count}. This class has {z} and {y}, and the next has {z}_1."
    else:
        note = f"It is proved for K = {count}, but not for every K." * few.is_proved()
    return replace(found, notes=tuple(filter(None, (*found.notes, note))))


def _counts(subject: Subject) -> Iterator[int]:
    yield (usual := len(subject.formula.scores))
    others = sorted({*sampling.values_in(subject.understood.domains[K])} - {usual})
    yield from map(int, others[: _COUNTS - 1])


def _proved(order: int, claims: list[Claim]) -> Finding:
    maths = {} if claims[1:] else {"Yours": claims[0].written}
    return Finding(DERIVATIVES[order], True, status="proved", maths=maths)


def _failed(judgement: Judgement, answers: Answers) -> Finding:
    order = len(judgement.entry)
    found = Finding(DERIVATIVES[order], False, notes=(_UNKNOWN,), status="unknown")
    if example := judgement.counterexample:
        diagnoses = Explanation(judgement, answers).diagnoses(example)
        found = replace(Finding.failed(order, diagnoses, example), status="refuted")
    return answers.beside(replace(found, maths={"Yours": judgement.claim.written}), judgement.entry)
