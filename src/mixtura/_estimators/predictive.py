"""What the classifier, the outlier detector and the regressor share."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from mixtura._arrays import Floats
from mixtura._covariance.families import FACTOR, family_named
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._estimators.iterative import SHARED_CONSTRAINTS
from mixtura._files import PathLike
from mixtura._fit.scales import Scaled
from mixtura._fit.specification import Specification
from mixtura._inputs import as_floats, check_finite, column_names, is_frame
from mixtura._limits import check_size, checked_sizes
from mixtura._model import document
from mixtura._model.mixture import Mixture, arguments_of
from mixtura._model.support import with_misfits_as_gaps
from mixtura._model.variables import AUTO as AUTO
from mixtura._model.variables import Types, Variable, asked_variables
from mixtura._rows import Block
from mixtura._schema.cells import as_cells, columns_of, stored_numbers
from mixtura._schema.schema import Schema
from mixtura._search import prediction
from mixtura._sources.opening import is_lazy_frame, is_path, is_table, open_rows
from mixtura._wording import counted, named_columns


class Predictor(BaseEstimator):
    """X is an array or a data frame. Its columns hold numbers or words, and may have gaps."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [StrOptions({AUTO}), Integral, list, tuple, range, np.ndarray],
        "covariance_type": [str],
        "random_state": SHARED_CONSTRAINTS["random_state"],
        "weight_type": SHARED_CONSTRAINTS["weight_type"],
    }
    _format: ClassVar[str]

    n_components: str | int | Iterable[int]
    covariance_type: str
    random_state: Any
    weight_type: str
    _schema: Schema  # Of X.
    _mixture: Mixture
    _reveals_rows: bool

    def save(self, path: PathLike) -> None:
        """Write a JSON file from which `load` gives back this fitted estimator."""
        check_is_fitted(self, "n_components_")
        if self._reveals_rows:
            raise ValueError(
                "A component holds only a row or two, which the file would give away; fit more "
                "rows, fewer components, or no class that is so small."
            )
        options = self.get_params()
        if isinstance(options.get("types"), Mapping):  # As pairs, since a key may be a number.
            options["types"] = [*options["types"].items()]
        if not isinstance(self.random_state, Integral):
            options["random_state"] = None
        names = ("n_features_in_", "feature_names_in_", "weight_type_")
        own = {"options": options} | {name: getattr(self, name, None) for name in names}
        sections = _plain({"estimator": own} | self._sections())
        document.write(path, arguments_of(self._mixture), self._format, **sections)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a fitted estimator from the file that `save` wrote. No code in it is run."""
        with document.opened(path, cls._format) as (arguments, sections):
            try:
                own = sections["estimator"]
                options = dict(own["options"])
                if isinstance(options.get("types"), list):
                    options["types"] = dict(options["types"])
                (self := cls(**options))._validate_params()
                self.n_features_in_ = int(own["n_features_in_"])
                self.weight_type_, self._reveals_rows = own["weight_type_"], False
                if own["feature_names_in_"]:
                    self.feature_names_in_ = np.array(own["feature_names_in_"], object)
                self._restore(Mixture(**arguments), sections)
            except KeyError as error:
                raise ValueError(f"it lacks the field {error}, which `save` writes.") from None
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _sections(self) -> dict[str, Any]:
        """Return what the file holds beside the mixture and the options."""
        raise NotImplementedError

    def _restore(self, mixture: Mixture, sections: dict[str, Any]) -> None:
        """The inverse of `_sections`."""
        raise NotImplementedError

    def _rows_to_fit(self, X: Any, types: Types = AUTO) -> Floats:
        """Find the schema of X, and return its rows. No column of numbers is ever left out."""
        self._validate_params()
        if (cells := self._cells(X)) is None or (types == AUTO and _holds_numbers(cells)):
            rows = self._numbers(X, reset=True)
            self._schema = Schema.of_numbers(column_names(X) or range(rows.shape[1]))
            return rows
        validate_data(self, cells, skip_check_array=True)
        columns = zip(column_names(cells) or range(cells.shape[1]), columns_of(cells), strict=True)
        kept = {name: AUTO for name, own in columns if stored_numbers(own) is not None}
        types = types if isinstance(types, Mapping) else {} if types == AUTO else types
        opened = open_rows(cells, types=types if isinstance(types, str) else {**kept, **types})
        opened.warn()
        assert opened.schema is not None
        assert opened.rows is not None
        self._schema = opened.schema
        return opened.rows.X.astype(np.float64)

    def _new_rows(self, X: Any) -> Floats:
        """Return the fitted columns of X. Those of a frame are found by their names."""
        check_is_fitted(self, "n_components_")
        cells, schema = self._cells(X), self._schema
        is_bare = not schema.names and not schema.has_levels and len(schema) == self.n_features_in_
        if cells is None and len(schema) < self.n_features_in_:
            cells = as_floats(X)
        if cells is None or (is_bare and _holds_numbers(cells)):
            return self._numbers(X, reset=False)
        if not (schema.names and column_names(cells)):
            validate_data(self, cells, reset=False, skip_check_array=True)
            if schema.names and len(schema) < cells.shape[1]:
                cells = np.asarray(cells)[:, np.isin(self.feature_names_in_, schema.names)]
        return schema.encode(cells).astype(np.float64, copy=False)

    def _cells(self, X: Any) -> Any:
        if is_path(X) or is_table(X) or is_lazy_frame(X):
            raise TypeError(
                f"{type(self).__name__} takes an array or a data frame; for a file, pass "
                "read_table(path).X."
            )
        cells = as_cells(X)
        return cells if cells is not None and all(cells.shape) else None

    def _numbers(self, X: Any, reset: bool) -> Floats:
        if is_frame(X) and all(X.shape):
            rows = as_floats(validate_data(self, X, reset=reset, skip_check_array=True))
        else:
            X = as_floats(X) if isinstance(X, np.ma.MaskedArray) else X
            rows = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        check_finite(Block(rows).extent.extremes, column_names(X))
        return rows.astype(np.float64, copy=False)

    def _dataset(self, rows: Block, schema: Schema) -> Dataset:
        data = Dataset.of(LocalSource.of(rows), schema, weight_type=self.weight_type)
        self.weight_type_ = data.weighting.type
        if data.weighting.is_doubtful:
            warnings.warn(data.weighting.note(data.n_weighted, data.weight), stacklevel=3)
        return data.with_levels_in_use()

    def _variables(self, types: Types) -> tuple[Variable, ...]:
        names = dict(enumerate(getattr(self, "feature_names_in_", ())))
        if isinstance(types, Mapping):  # A position counts the columns that were left out.
            types = {names.get(column, column): kind for column, kind in types.items()}
        return asked_variables(types, self._schema)

    def _specification(self, table: Scaled) -> Specification:
        d, family = sum(own.is_joint for own in table.variables), self.covariance_type
        if family == AUTO:
            family = "full" if d <= prediction.MOST_DENSE_COLUMNS else "diag"
        if family == FACTOR:
            raise ValueError(
                f"{type(self).__name__} takes no covariance type 'factor'. On wide tables, 'full' "
                "is shrunk as far as it needs, and 'diag' is quick."
            )
        check_size(1, d or 1, family_named(family, d or 1).is_diagonal)
        if isinstance(self.n_components, str):
            return table.specification(prediction.SIZES, family)
        return table.specification(checked_sizes(self.n_components, d or 1), family)


def known_cells(X: Floats, variables: Sequence[Variable], schema: Schema) -> Floats:
    """Return the rows with gaps for unseen levels, and with a warning for other such values."""
    known = with_misfits_as_gaps(X, variables)
    lost = np.isnan(known) & ~np.isnan(X) & [not own.levels for own in schema]
    if lost.any():
        where = named_columns(np.flatnonzero(lost.any(axis=0)), schema.names)
        warnings.warn(
            f"The fit cannot hold {counted(int(lost.sum()), 'value')} in {where}. Such a value "
            "counts as missing.",
            stacklevel=4,
        )
    return known


def _holds_numbers(cells: Any) -> bool:
    """Whether every column holds numbers, or true and false."""
    if not is_frame(cells):
        return cells.dtype == bool
    try:
        as_floats(cells)
    except ValueError:
        return False
    return True


def _plain(value: Any) -> Any:
    """Return a value as JSON can hold it."""
    if isinstance(value, Mapping):
        return {name: _plain(own) for name, own in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [*map(_plain, value)]
    return value.item() if isinstance(value, np.generic) else value
