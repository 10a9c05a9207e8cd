"""Errors that are the user's to fix. The command line prints them without a traceback."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lossproof.verify.report import Report


class LossproofError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


class FormulaError(LossproofError):
    """A formula, definition or assumption that cannot be read."""


class UnusedName(FormulaError):
    """A definition or an assumption of a name that the formula does not use."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class AccuracyError(LossproofError):
    """No accurate code was found for a formula on its declared domain."""

    def __init__(self, message: str, report: "Report") -> None:
        super().__init__(message)
        self.report = report  # what verification found
