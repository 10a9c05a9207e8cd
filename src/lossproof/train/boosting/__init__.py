"""Any loss as an objective for XGBoost and LightGBM. Neither library is imported."""

from lossproof.train.boosting.choosing import objective
from lossproof.train.boosting.objectives import Objective, SoftmaxObjective

__all__ = ["Objective", "SoftmaxObjective", "objective"]
