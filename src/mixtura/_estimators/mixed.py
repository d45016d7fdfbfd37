"""The estimator for columns of any type."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_array

from mixtura._arrays import Integers
from mixtura._estimators.base import as_random_state, is_array_like
from mixtura._estimators.search import GaussianMixtureSearch
from mixtura._fit.result import Result
from mixtura._fit.specification import Specification
from mixtura._inputs import column_names, library_of
from mixtura._model.mixture import Mixture, schema_of
from mixtura._model.variables import TAILS, Types, Variable, asked_variables
from mixtura._parts.deconvolution import NOT_WITH_TYPES
from mixtura._schema.cells import as_cells
from mixtura._schema.schema import Schema
from mixtura._sources.fitted import open_for_mixture
from mixtura._sources.opening import Opened, open_rows

_NOT_TAKEN = ("noise", "device", "reg_covar", "n_factors")


class MixtureModel(GaussianMixtureSearch):
    """A mixture of any columns. It chooses K, the covariance family, each type and the tails.

    Gaussian and lognormal columns are correlated within a component. Every other column is
    independent of the rest given the component. Densities are in the data's own units.

    Parameters
    ----------
    n_components : the values of K to try, or one value.
    types : "auto", one type for all columns, or a dict from a column's name or position to its
        type, with the others automatic. The types are "gaussian", "lognormal", "hurdle",
        "censored", "ordinal", "categorical" and "count".
    covariance_types : those of the Gaussian and lognormal columns.
    tails : "normal" or "student" for those columns, or "auto" to let the criterion choose.
    criterion, random_state, and the rest : as for `GaussianMixtureSearch`.

    Attributes
    ----------
    types_, type_reasons_ : for each fitted column, its type and why it has it.
    tails_, tails_reason_ : "normal" or "student", and why.
    degrees_of_freedom_ : of Student's tails, or None.
    weights_, log_likelihood_, n_parameters_ : of the winner.
    mixture_, best_estimator_, best_params_, results_ : as for `GaussianMixtureSearch`.
    notes_ : the columns that were left out, and what qualifies the choice.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **{
            name: constraint
            for name, constraint in GaussianMixtureSearch._parameter_constraints.items()
            if name not in _NOT_TAKEN
        },
        "types": [str, Mapping],
        "tails": [StrOptions(set(TAILS))],
    }
    noise, device, reg_covar, n_factors = False, None, "auto", "auto"

    def __init__(
        self,
        n_components: int | Iterable[int] = range(1, 10),
        types: str | Mapping[Any, str] = "auto",
        covariance_types: str | Iterable[str] = "all",
        tails: str = "auto",
        criterion: str = "bic",
        random_state: Any = None,
        *,
        prior: str | None = None,
        min_share: float = 0.0,
        checkpoint: Any = None,
        verbose: int = 0,
        weight_type: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.types = types
        self.covariance_types = covariance_types
        self.tails = tails
        self.criterion = criterion
        self.random_state = random_state
        self.prior = prior
        self.min_share = min_share
        self.checkpoint = checkpoint
        self.verbose = verbose
        self.weight_type = weight_type

    def sample(self, n_samples: int = 1) -> tuple[Any, Integers]:
        """Rows and their components. Rows with named levels are a table like the fitted one."""
        result = self.__mixtura_result__()
        if n_samples < 1:
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}; draw at least one row.")
        rng = as_random_state(self.random_state).randint(2**31)
        X, z = Mixture.sample(result.mixture, n_samples, rng)
        return schema_of(result.mixture).decode(X, self._library), z

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _open(
        self,
        X: Any,
        sample_weight: Any,
        labels: Any,
        fitted: Result | None = None,
        classes: Any = None,
        errors: Any = None,
    ) -> Opened:
        if errors is not None:
            raise ValueError(NOT_WITH_TYPES)
        if is_array_like(X) and as_cells(X) is None:
            X = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else X
            X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
        if fitted is not None:
            return open_for_mixture(fitted.mixture, X, sample_weight, labels)
        types = _by_name(self.types, X, sample_weight, labels)
        opened = open_rows(X, sample_weight, labels, types=types, keep=True)
        schema = opened.schema or Schema.of_numbers(range(opened.n_columns))
        self._variables, self._reading = asked_variables(types, schema), opened.notes
        self._library = "pandas" if library_of(X) in ("pandas", "dask") else "polars"
        self.n_features_in_ = opened.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if opened.columns:
            self.feature_names_in_ = np.array(opened.columns, object)
        elif (cells := as_cells(X)) is not None:  # Some of its columns may be left out.
            self.n_features_in_ = cells.shape[1]
        opened.warn()
        return opened

    def _specification(self, n_columns: int) -> Specification:
        plain = super()._specification(n_columns)
        return replace(plain, variables=self._variables, tails=self.tails)

    def _current_result(self) -> Result:
        return self._result if self._result.specification.is_typed else super()._current_result()

    def _adopt(self, result: Result) -> None:
        specification, variables = result.specification, result.specification.variables
        assert variables is not None
        self._result, self._variables = result, variables
        names = [column.name for column in schema_of(result.mixture)]
        pairs: list[tuple[Any, Variable]] = list(zip(names, self._variables, strict=True))
        self.types_ = {name: variable.type for name, variable in pairs}
        self.type_reasons_ = {name: variable.reason for name, variable in pairs}
        self.tails_, self.tails_reason_ = specification.tails, specification.tails_reason
        self.degrees_of_freedom_ = getattr(result.mixture, "degrees_of_freedom", None)
        self.weights_, self.converged_ = result.mixture.weights, result.converged
        self.log_likelihood_, self.n_parameters_ = result.log_likelihood, result.n_parameters
        super()._adopt(result)

    def _winner(self, result: Result) -> Any:
        """A typed winner is this model, with its choices as its parameters."""
        if not result.specification.is_typed:
            return super()._winner(result)
        winner, (K, family) = object.__new__(type(self)), result.cell
        winner.__dict__.update(vars(self), n_components=K, types=self.types_, tails=self.tails_)
        winner.covariance_types, winner.best_estimator_ = family, winner
        return winner


def _by_name(types: Types, X: Any, *roles: Any) -> Types:
    """Return the types with a frame's positions as its names, since columns may be left out."""
    present = column_names(getattr(X, "_meta", X))
    if isinstance(types, str) or not present:
        return types
    taken = [role for role in roles if isinstance(role, str)]
    names = dict(enumerate(name for name in present if name not in taken))
    return {names.get(column, column): kind for column, kind in types.items()}
