"""Standard errors, tests and measures of fit at an unpenalised optimum."""

from lossproof.train.inference.tables import ERRORS, STATISTICS, UPPER_95, Fitted, Inference

__all__ = ["ERRORS", "STATISTICS", "UPPER_95", "Fitted", "Inference"]
