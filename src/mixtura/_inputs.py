"""Turn what users pass into arrays, or say what is wrong with it."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._batch import slices
from mixtura._forks import refuse_fork
from mixtura._wording import listed, named_columns

_ERRORS_AT_ONCE = 1 << 18
_LARGEST_ERROR = 1e140  # As for the values: sums of squares must stay finite.
_ROUNDING = 1e-5  # Of a correlation between errors, which may have been computed in float32.


def library_of(value: object) -> str:
    """Return 'pandas', 'polars', 'dask', 'torch' and so on, without importing any of them.

    Every input comes by here, so this is where Polars data is refused if using it would hang.
    """
    kind: type = type(value)
    library = _library_of_type(kind)
    if library == "polars" and not hasattr(value, "collect"):  # A new process reads a lazy frame.
        refuse_fork()
    return library


@functools.lru_cache
def _library_of_type(kind: type) -> str:
    roots = [parent.__module__.partition(".")[0] for parent in kind.__mro__]
    return next((root for root in roots if root in ("pandas", "polars", "dask", "torch")), roots[0])


def is_frame(X: object) -> bool:
    """A lazy frame, which has columns but no shape, is not one."""
    kind, library = type(X), library_of(X)
    return library in ("pandas", "polars") and hasattr(kind, "columns") and hasattr(kind, "shape")


def column_names(X: Any) -> tuple[str, ...] | None:
    """Return a data frame's column names, if they are all text."""
    if not is_frame(X):
        return None
    names = tuple(X.columns.tolist() if library_of(X) == "pandas" else X.columns)
    return names if all(isinstance(name, str) for name in names) else None


def require_columns(wanted: Sequence[str], present: Sequence[str]) -> None:
    if absent := [name for name in wanted if name not in present]:
        raise ValueError(
            f"The data has no {named_columns(range(len(absent)), absent)}; "
            f"its columns are {listed(map(repr, present), most=12)}."
        )


def as_floats(X: Any) -> Floats:
    """float32 or float64 with NaN for what is missing, and no copy if it is that already."""
    if is_frame(X):
        return _frame_as_floats(X)
    if library_of(X) == "torch":
        X = X.detach().cpu()
        X = X.float() if X.is_floating_point() and X.itemsize < 4 else X  # NumPy has no bfloat16.
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = np.asarray(X)
        if array.dtype.kind in "cmM":
            raise ValueError(f"its type is {array.dtype}")
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except ValueError as error:
        raise ValueError(f"The data must be a table of numbers: {error}.") from None


def _frame_as_floats(frame: Any) -> Floats:
    if library_of(frame) == "polars":
        numeric = [t.is_numeric() or str(t) in ("Boolean", "Null") for t in frame.dtypes]
    else:
        numeric = [
            t.kind in "biuf" or _holds_numbers(frame.iloc[:, j]) for j, t in enumerate(frame.dtypes)
        ]
    if not all(numeric):
        others = named_columns(np.flatnonzero(np.logical_not(numeric)), [*map(str, frame.columns)])
        raise ValueError(f"The data is not numeric in {others}; select the numeric columns first.")
    single = all(str(dtype).lower() == "float32" for dtype in frame.dtypes)
    if library_of(frame) == "polars":
        return frame.to_numpy() if single else frame.cast(float).to_numpy()
    return frame.to_numpy(np.float32 if single else np.float64, na_value=np.nan)


def _holds_numbers(series: Any) -> bool:
    """pandas keeps numbers mixed with None as objects."""
    return series.dtype == object and all(
        isinstance(v, numbers.Number | np.number) for v in series.dropna()
    )


def check_finite(extremes: Floats, names: Sequence[str] | None) -> None:
    """Refuse infinity, given each column's lowest and highest value."""
    infinite = np.flatnonzero((extremes[0] == -np.inf) | (extremes[1] == np.inf))
    if len(infinite):
        raise ValueError(
            f"The data holds infinity in {named_columns(infinite, names)}; "
            "remove those rows, or mark the cells as missing (NaN)."
        )


def as_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = as_floats(sample_weight).astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one weight for each of the {n_rows:,} rows, "
            f"but its shape is {weights.shape}."
        )
    if n_rows and not 0 <= weights.min() <= weights.max() < np.inf:
        wrong = weights[~((weights >= 0) & (weights < np.inf))][0]
        fault = "missing" if np.isnan(wrong) else "negative" if wrong < 0 else "infinite"
        raise ValueError(
            f"A row's weight is {fault} ({wrong}); every weight must be finite and at least 0."
        )
    return weights


def as_errors(errors: Any, X: Floats, names: Sequence[str] | None = None) -> Floats | None:
    """Standard deviations (n, d) or covariances (n, d, d), checked against the rows X.

    A frame that has the data's names is matched by them. A missing cell may have NaN for its error.
    """
    if errors is None:
        return None
    (n, d), given = X.shape, column_names(errors)
    if names and given and set(names) <= set(given):
        errors = errors[list(names)]
    try:
        errors = as_floats(errors)
    except (ValueError, TypeError):
        raise ValueError(f"errors must be numbers: {_shapes_of_errors(n, d)}.") from None
    errors = errors[:, None] if d == 1 and errors.ndim == 1 else errors
    if errors.shape not in ((n, d), (n, d, d)):
        raise ValueError(f"errors must be {_shapes_of_errors(n, d)}, not of shape {errors.shape}.")
    for some in slices(n, _ERRORS_AT_ONCE * n // max(errors.size, 1)):
        _check_errors(errors[some], ~np.isnan(X[some]), names)
    return errors


def _shapes_of_errors(n: int, d: int) -> str:
    return f"standard deviations of shape {(n, d)}, or covariances of shape {(n, d, d)}"


def _check_errors(errors: Floats, seen: Flags, names: Sequence[str] | None) -> None:
    full = errors.ndim == 3
    errors = np.where(seen[:, :, None] & seen[:, None] if full else seen, errors, np.float64(0))
    spreads = errors.diagonal(0, 1, 2) if full else errors
    faults = {
        "is missing (NaN); give it, or mark the value itself as missing": np.isnan(errors),
        "is infinite or too large; mark the value itself as missing (NaN)": (
            np.abs(errors) > _LARGEST_ERROR ** (1 + full)
        ),
        "is negative; errors are standard deviations or covariances, so give its size": spreads < 0,
    }
    for fault, cells in faults.items():
        if cells.any():
            where = named_columns(np.unique(cells.nonzero()[1]), names)
            raise ValueError(f"A measurement error in {where} {fault}.")
    if full:
        sigma = np.sqrt(np.where(spreads > 0, spreads, 1e-300))
        correlations = (errors / sigma[:, :, None] / sigma[:, None]).clip(-2, 2)
        if (np.abs(correlations - correlations.mT) > _ROUNDING).any():
            raise ValueError("A row's errors are not symmetric, as a covariance matrix must be.")
        try:
            np.linalg.cholesky(correlations + _ROUNDING * np.eye(errors.shape[1]))
        except np.linalg.LinAlgError:
            raise ValueError(
                "A row's errors are not positive semi-definite, as a covariance matrix must be; "
                "check that it holds covariances, and not correlations or standard deviations."
            ) from None
