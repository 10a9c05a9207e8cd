"""The user's X, y, weights and offsets, checked and turned into rows."""

import sys
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from lossproof.errors import LossproofError
from lossproof.runtime import Array
from lossproof.train.bound import Bound, check_domains
from lossproof.train.designs import Matrix
from lossproof.train.rows import Rows

if TYPE_CHECKING:
    import pandas as pd

# What a user may pass: these, and anything else that NumPy, scikit-learn or Dask takes as an array.
Features: TypeAlias = "ArrayLike | pd.DataFrame | sparse.sparray | sparse.spmatrix"
Values: TypeAlias = "ArrayLike | pd.Series | None"

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_LOOSELY = {"accept_sparse": "csr", "dtype": _FLOATS, "ensure_all_finite": False}


def is_dask(*values: object) -> bool:
    """Whether any of them is."""
    return any(hasattr(value, "__dask_graph__") for value in values)


def features(estimator: BaseEstimator, X: Features, reset: bool) -> Matrix:
    """X as a float array or CSR matrix, not copied if it is one. A pass finds any NaN later."""
    array, names = _unwrapped(X)
    if array is not None and array.ndim == 2 and array.size:
        known = getattr(estimator, "feature_names_in_", None)
        if reset:
            estimator.n_features_in_ = array.shape[1]
            if names is not None:
                estimator.feature_names_in_ = np.array(names, dtype=object)
            elif known is not None:
                del estimator.feature_names_in_
            return array
        same_names = names == (None if known is None else known.tolist())
        if same_names and array.shape[1] == estimator.n_features_in_:
            return array
    return _tidy(validate_data(estimator, X, reset=reset, **_LOOSELY))


def matrix(X: Features) -> Matrix:
    """`features` for a chunk of rows, which may be empty."""
    array = _unwrapped(X)[0]
    return _tidy(check_array(X, ensure_min_samples=0, **_LOOSELY)) if array is None else array


def _unwrapped(X: Features) -> tuple[NDArray | None, list[str] | None]:
    """The array and column names of an X that needs none of scikit-learn's slower checks."""
    if isinstance(X, np.ndarray) and type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "fiub":
        return np.asarray(X), None
    require_unmasked(X, "X")
    pandas, polars, arrow = map(sys.modules.get, ("pandas", "polars", "pyarrow"))
    if isinstance(X, np.ndarray) and X.dtype.kind in "Mm":
        raise LossproofError("X holds times. Convert them to numbers.")
    if arrow and isinstance(X, arrow.Table):
        coded = (arrow.types.is_dictionary, arrow.types.is_temporal)
        _refuse_columns([field.name for field in X.schema if any(f(field.type) for f in coded)])
    if polars and isinstance(X, polars.DataFrame):
        _refuse_columns(
            [k for k, v in X.schema.items() if not v.is_numeric() and v != polars.Boolean]
        )
    if pandas and isinstance(X, pandas.DataFrame):
        names, kinds = X.columns.tolist(), set(X.dtypes.values)
        if not all(map(_holds_numbers, kinds)):
            require_numbers(X)
        plain = all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in kinds)
        if plain and X.columns.is_unique and all(type(name) is str for name in names):
            return X.to_numpy(None if len(kinds) == 1 else np.float64), names
    return None, None


def require_numbers(frame: "pd.DataFrame") -> None:
    _refuse_columns([name for name, kind in frame.dtypes.items() if not _holds_numbers(kind)])


def _holds_numbers(kind: "np.dtype | pd.api.extensions.ExtensionDtype") -> bool:
    """A category does not, even of 1, 2 and 3. Objects are judged when they are converted."""
    return kind.kind in "fiubc" or kind.type in (np.object_, Decimal)


def _refuse_columns(names: list[str]) -> None:
    if names:
        raise LossproofError(
            f"The columns {names} do not hold numbers, but categories, text or times. Encode them, "
            "as with pandas.get_dummies, convert them to numbers, or drop them."
        )


def require_unmasked(values: object, name: str) -> None:
    """NumPy's conversions drop a mask, and leave whatever it hid."""
    parts = values if isinstance(values, (list, tuple)) else (values,)
    maskable = any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, parts)))
    if maskable and any(map(np.ma.is_masked, parts)):
        raise LossproofError(f"{name} has masked values. Drop or fill those rows.")


def _tidy(X: Matrix) -> Matrix:
    return sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else X


def assemble(X: Matrix, y: Values, weight: Values, offset: Values) -> Rows:
    """Rows from a checked X and the user's other arrays."""
    n = X.shape[0]
    require_unmasked(y, "y")
    kind = getattr(y, "dtype", None)
    plain = isinstance(kind, np.dtype) and kind.kind != "c" and np.asarray(y).ndim == 1
    is_table = not plain and np.asarray(y).shape[1:] > (1,)  # of several labels
    labels = np.asarray(y) if plain or is_table else column_or_1d(y, warn=True)
    weight, offset = vector(weight, n, "sample_weight"), vector(offset, n, "offset", tables=True)
    if len(labels) != n:
        check_consistent_length(X, labels)
    if weight is not None and (weight < 0).any():
        raise LossproofError("sample_weight has negative values.")
    return Rows(X, labels, weight, offset)


def vector(values: Values, n: int, name: str, tables: bool = False) -> Array | None:
    if values is None:
        return None
    require_unmasked(values, name)
    array = _floats(np.asarray(values), f"{name} must hold numbers.")
    if not array.ndim:
        array = np.full(n, array)
    if len(array) != n or array.ndim > 1 + tables:
        raise LossproofError(f"{name} has shape {array.shape}, but X has {n} rows.")
    if not np.isfinite(array).all():
        raise LossproofError(f"{name} contains NaN or infinity.")
    return array


def _floats(array: NDArray, complaint: str) -> Array:
    """Times are refused, since their unit would be a guess and a missing one would be −9e18."""
    if array.dtype.kind not in "Mmc":
        with suppress(TypeError, ValueError):
            return array.astype(np.float64, copy=False)
    raise LossproofError(complaint)


def require_finite(rows: Rows, names: NDArray | None = None) -> None:
    X = rows.X
    if np.isfinite((X if isinstance(X, np.ndarray) else X.data).sum(dtype=np.float64)):
        return
    found = sparse.coo_array(X) if rows.is_sparse else None
    bad = np.argwhere(~np.isfinite(X if found is None else found.data))[:1]
    for place in bad:
        i, j = place if found is None else (found.row[place[0]], found.col[place[0]])
        what = "NaN" if np.isnan(X[i, j]) else "infinity"
        column = int(j) if names is None else names[j]
        raise LossproofError(f"X contains {what}, in column {column!r}. Drop or fill those rows.")


def numeric(loss: Bound, rows: Rows) -> Rows:
    """With y as floats in the loss's domain."""
    if not loss.kernels.OVER_CLASSES:
        require_labels(loss.kernels.LABEL_NAMES, rows)
    y = _floats(rows.y, "y must hold numbers. For classes, use Classifier.")
    if not np.isfinite(y).all():
        raise LossproofError("y contains NaN or infinity. Drop those rows.")
    check_domains(loss.kernels, y, loss.parameters)
    return rows if y is rows.y else replace(rows, y=y)


def require_labels(names: tuple[str, ...], rows: Rows) -> Rows:
    if rows.y.shape[1:] != ((len(names),) if names[1:] else ()):
        wanted = f"a column for each of {', '.join(names)}" if names[1:] else "one value a row"
        raise LossproofError(f"y has shape {rows.y.shape}, but needs {wanted}.")
    return rows


def in_label_order(names: tuple[str, ...], y: Values) -> Values:
    """A frame whose columns bear the labels' names is read by those."""
    columns = list(getattr(y, "columns", ()))
    if not names[1:] or len(columns) != len(names):
        return y
    if {*columns} == {*names}:
        return y[list(names)]  # type: ignore[index, call-overload]
    if misplaced := [c for c, name in zip(columns, names, strict=True) if c in names and c != name]:
        raise LossproofError(
            f"The labels are {list(names)}, but y has {misplaced[0]!r} in another place: {columns}."
        )
    return y


def offsets(offset: Array, count: int, for_classes: bool) -> Array:
    """A column for each of `count` classes or scores. One offset a row goes to the first score."""
    if offset.ndim == 1 < count and not for_classes:
        return np.pad(offset[:, None], ((0, 0), (0, count - 1)))
    if offset.shape[1:] != (count,)[: count - 1]:
        parts = "classes" if for_classes else "scores"
        wanted = f"a column for each of the {count} {parts}" if count > 1 else "one value a row"
        raise LossproofError(f"offset has shape {offset.shape}, but needs {wanted}.")
    return offset


def with_offsets(count: int, for_classes: bool, rows: Rows) -> Rows:
    if rows.offset is None:
        return rows
    return replace(rows, offset=offsets(rows.offset, count, for_classes))
