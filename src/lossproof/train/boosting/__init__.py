"""Any loss as an objective for XGBoost and LightGBM. Neither library is imported."""

from lossproof.train.boosting.objectives import Objective, SoftmaxObjective, objective

__all__ = ["Objective", "SoftmaxObjective", "objective"]
