"""Errors that are the user's to fix. The command line prints them without a traceback."""


class LossproofError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


class FormulaError(LossproofError):
    """A formula, definition or assumption that cannot be read."""


class AccuracyError(LossproofError):
    """No accurate code was found for a formula on its declared domain."""
