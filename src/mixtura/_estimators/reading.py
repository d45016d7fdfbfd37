"""Open an estimator's rows, and set or check its columns in scikit-learn's way."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from mixtura._arrays import Floats
from mixtura._fit.result import Result
from mixtura._inputs import as_floats, column_names, is_frame, library_of
from mixtura._io.columns.bare import doubts
from mixtura._model.error_columns import ErrorColumns
from mixtura._refusals import Feature, refuse
from mixtura._schema.cells import columns_of, stored_numbers
from mixtura._schema.schema import Schema
from mixtura._sources.fitted import open_for_mixture
from mixtura._sources.opening import (
    Opened,
    is_lazy_frame,
    is_path,
    is_table,
    open_rows,
    without_columns,
)

_FLOATS = [np.float64, np.float32]


class RowReader(BaseEstimator):
    """It keeps `n_features_in_` and `feature_names_in_`, and what the reader said of the rows."""

    device: Any
    _reading: tuple[str, ...] = ()  # The reader's notes on that table.
    _role_columns: frozenset[str] = frozenset()  # Its columns that were named for another use.

    def __mixtura_result__(self) -> Result:
        raise NotImplementedError

    def _open_fitted(
        self, X: Any, sample_weight: Any = None, labels: Any = None, errors: Any = None
    ) -> tuple[Opened, Result]:
        result = self.__mixtura_result__()
        if self.device is not None:
            refuse(Feature.DEVICE, *result.specification.features)
        opened = self._open(X, sample_weight, labels, result, errors=errors)
        d = result.mixture.n_columns  # Its attributes may have been set by hand.
        if opened.n_columns != d:
            raise ValueError(
                f"X has {opened.n_columns} features, but {type(self).__name__} is expecting {d} "
                "features as input."
            )
        return opened, result

    def _open(
        self,
        X: Any,
        sample_weight: Any,
        labels: Any,
        fitted: Result | None = None,
        classes: Any = None,
        errors: Any = None,
    ) -> Opened:
        """Open the rows, and set or check the columns in scikit-learn's way."""
        roles = {role for role in (sample_weight, labels) if isinstance(role, str)}
        if isinstance(errors, Mapping):
            roles |= set(ErrorColumns.of(errors).names)
        if reset := fitted is None:
            self._role_columns = frozenset(roles)
        elif _is_read_by_schema(X, fitted.schema):
            return open_for_mixture(fitted.mixture, X, sample_weight, labels, errors, self.device)
        else:
            classes = fitted.classes
            if unused := (self._role_columns - roles) & set(column_names(X) or ()):
                X = without_columns(X, unused)

        if ready := type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS:
            self._check_columns(X, reset)
        elif ready := is_array_like(X):
            X = as_floats(X) if isinstance(X, np.ma.MaskedArray) else X
            X = validate_data(self, X, reset=reset, dtype=_FLOATS, ensure_all_finite=False)
        opened = open_rows(
            X,
            sample_weight,
            labels,
            errors=errors,
            classes=classes,
            device=self.device,
            keep=reset,
        )
        if reset and is_frame(X) and opened.columns and opened.rows:
            rows = opened.rows
            opened = opened._replace(notes=(*doubts(rows.X, rows.extent.extremes, opened.columns),))
        opened.warn()
        if reset:
            self._reading = opened.notes
        if not ready:
            validate_data(self, _stand_in(opened, X), reset=reset, skip_check_array=True)
        return opened

    def _check_columns(self, X: Floats, reset: bool) -> None:
        if reset and not hasattr(self, "feature_names_in_"):
            self.n_features_in_ = X.shape[1]
        else:
            validate_data(self, X, reset=reset, skip_check_array=True)


def _is_read_by_schema(X: Any, schema: Schema | None) -> bool:
    """Whether to read X by the schema. A plain frame gets scikit-learn's check of names instead."""
    if schema is None or not schema.names:
        return False
    if is_frame(X):
        is_plain = schema == Schema.of_numbers(schema.names)
        return not is_plain or (column_names(X) == schema.names and _has_misfits(X))
    return is_path(X) or is_lazy_frame(X) or is_table(X) or hasattr(X, "npartitions")


def is_array_like(X: Any) -> bool:
    tabular = is_frame(X) or is_path(X) or is_lazy_frame(X) or is_table(X)
    return not (tabular or library_of(X) in ("dask", "torch") or isinstance(X, np.memmap))


def _stand_in(opened: Opened, X: Any) -> Any:
    """Return a table with the fitted columns, for scikit-learn to check."""
    if opened.columns is None:
        return np.empty((1, opened.n_columns))
    if len(set(opened.columns)) < len(opened.columns):
        raise ValueError("The data has columns of the same name; rename them.")
    if column_names(X) == opened.columns:
        return X
    import polars

    return polars.DataFrame({name: [0.0] for name in opened.columns})


def _has_misfits(frame: Any) -> bool:
    """Whether a frame holds words or infinity, which cost new rows only their own group."""
    columns = map(stored_numbers, columns_of(frame))
    return any(x is None or np.isinf(x).any() for x in columns)
