"""What the classifier, the outlier detector and the regressor share."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from mixtura._arrays import Floats
from mixtura._covariance.families import FACTOR, family_named
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._estimators.iterative import SHARED_CONSTRAINTS
from mixtura._inputs import as_floats, check_finite, is_frame
from mixtura._limits import check_size, checked_sizes
from mixtura._rows import Block
from mixtura._schema.schema import Schema
from mixtura._search import prediction
from mixtura._sources.opening import is_lazy_frame, is_path, is_table

AUTO = "auto"


class Predictor(BaseEstimator):
    """X is an array or a data frame. NaN is a missing value."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [StrOptions({AUTO}), Integral, list, tuple, range, np.ndarray],
        "covariance_type": [str],
        "random_state": SHARED_CONSTRAINTS["random_state"],
        "weight_type": SHARED_CONSTRAINTS["weight_type"],
    }

    n_components: str | int | Iterable[int]
    covariance_type: str
    random_state: Any
    weight_type: str

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _columns(self) -> tuple[str, ...] | None:
        return tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _rows_to_fit(self, X: Any) -> Floats:
        self._validate_params()
        return self._checked(X, reset=True)

    def _dataset(self, rows: Block, names: tuple[str, ...] | None) -> Dataset:
        schema = Schema.of_numbers(names) if names else None
        data = Dataset.of(LocalSource.of(rows), schema, weight_type=self.weight_type)
        self.weight_type_ = data.weighting.type
        if data.weighting.is_doubtful:
            warnings.warn(data.weighting.note(data.n_weighted, data.weight), stacklevel=3)
        return data

    def _new_rows(self, X: Any) -> Floats:
        check_is_fitted(self, "n_components_")
        return self._checked(X, reset=False)

    def _checked(self, X: Any, reset: bool) -> Floats:
        if is_path(X) or is_table(X) or is_lazy_frame(X):
            raise TypeError(
                f"{type(self).__name__} takes an array or a data frame; for a file, pass "
                "read_table(path).X."
            )
        if is_frame(X) and all(X.shape):
            rows = as_floats(validate_data(self, X, reset=reset, skip_check_array=True))
        else:
            X = as_floats(X) if isinstance(X, np.ma.MaskedArray) else X
            rows = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        check_finite(Block(rows).extent.extremes, self._columns)
        return rows.astype(np.float64, copy=False)

    def _sizes(self, n_columns: int) -> tuple[int, ...] | None:
        """Return the numbers of components that the user named, or None for "auto"."""
        if isinstance(self.n_components, str):
            return None
        return checked_sizes(self.n_components, n_columns)

    def _family(self, n_columns: int) -> str:
        if self.covariance_type == AUTO:
            return "full" if n_columns <= prediction.MOST_DENSE_COLUMNS else "diag"
        if self.covariance_type == FACTOR:
            raise ValueError(
                f"{type(self).__name__} takes no covariance type 'factor'. On wide tables, 'full' "
                "is shrunk as far as it needs, and 'diag' is quick."
            )
        check_size(1, n_columns, family_named(self.covariance_type, n_columns).is_diagonal)
        return self.covariance_type
