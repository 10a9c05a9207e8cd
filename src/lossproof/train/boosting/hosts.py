"""What the libraries' scikit-learn classes do not pass on to their objective.

Their `set_params` keeps `objective__gamma` for itself, so a search would fit one model throughout.
All they do with the objective before a fit is to call its `get_params`, with no arguments. So it
finds the estimator there, among its callers.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass

_PREFIX = "objective__"
_CONFIGURING = {"get_xgb_params", "_process_params"}  # they collect options for the C++ core
_METRIC = {"metric", "metrics", "metric_types"}  # one option of LightGBM


@dataclass(frozen=True)
class Host:
    estimator: object  # of XGBoost or LightGBM, which we do not import
    calls: Mapping[str, Mapping[str, object]]  # its running methods, and their variables

    @property
    def is_configuring(self) -> bool:
        return not _CONFIGURING.isdisjoint(self.calls)

    def take_changes(self) -> dict[str, object]:
        """Remove the objective's parameters from the estimator, and return them."""
        own, changes = vars(self.estimator), {}
        for kept in (own, own.get("kwargs", {}), own.get("_other_params", {})):
            for name in [name for name in kept if name.startswith(_PREFIX)]:
                changes[name.removeprefix(_PREFIX)] = kept.pop(name)
        return changes

    def drop_default_metric(self, ours: type) -> None:
        """Beside a metric of `ours`, LightGBM would take its own of raw scores, and stop on it."""
        metric = self.calls.get("fit", {}).get("eval_metric")
        metrics = metric if isinstance(metric, list) else [metric]
        is_ours = any(isinstance(getattr(m, "__self__", None), ours) for m in metrics)
        options = getattr(self.estimator, "_other_params", None)
        if is_ours and options is not None and _METRIC.isdisjoint(options):
            options["metric"] = "None"


def asking(objective: object) -> Host | None:
    """The estimator that holds `objective`, if one of its methods led to this call."""
    estimator, calls = None, {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        caller = frame.f_locals.get("self") if "self" in frame.f_code.co_varnames else None
        if getattr(caller, "__dict__", {}).get("objective") is objective:
            estimator = caller  # the outermost, since `get_params` also asks copies of itself
            calls[frame.f_code.co_name] = frame.f_locals
        elif estimator is not None:
            break
    return None if estimator is None else Host(estimator, calls)
