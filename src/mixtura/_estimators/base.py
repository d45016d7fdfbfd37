"""What every estimator does: hand its data to the one `fit`, and score by the result."""

import copy
import functools
import inspect
import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted, validate_data

from mixtura._arrays import Floats, Integers
from mixtura._data.dataset import Dataset, reweighted
from mixtura._data.design import Design, Sampling, signature_of
from mixtura._data.labels import check_labels, classes_among
from mixtura._data.weights import AUTO, SAMPLING
from mixtura._estimators.scores import (
    hidden,
    likeliest,
    log_densities,
    probabilities,
    responsibilities,
)
from mixtura._fit import online
from mixtura._fit.entry import fit, fit_each
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure, Specification
from mixtura._fit.window import window_of
from mixtura._inputs import as_floats, column_names, is_frame, library_of
from mixtura._io.columns.bare import doubts
from mixtura._model.error_columns import ErrorColumns
from mixtura._model.mixture import Mixture
from mixtura._parts.window import Window
from mixtura._refusals import Feature, refuse
from mixtura._schema.cells import columns_of, stored_numbers
from mixtura._schema.schema import Schema
from mixtura._search.criteria import Criteria
from mixtura._search.degeneracy import DegenerateFitWarning
from mixtura._sources.checkpoint import resumable
from mixtura._sources.fitted import open_for_mixture
from mixtura._sources.opening import (
    Opened,
    is_lazy_frame,
    is_path,
    is_table,
    open_rows,
    without_columns,
)
from mixtura._sources.strata import Surveyed, surveyed
from mixtura._threads import thread_pool

_FLOATS = [np.float64, np.float32]


class MixtureEstimator(DensityMixin, BaseEstimator):
    """X may be an array, a frame, a `Table`, a path, a memory map, Dask or a tensor."""

    random_state: Any
    device: Any
    checkpoint: Any
    weight_type: str
    _result: Any
    _stream: online.Stream | None = None
    _variables: Any = None  # What the table that was last opened says about its columns' types.
    _window: Window | None = None  # Its bins and limits.
    _reading: tuple[str, ...] = ()  # The reader's notes on that table.
    _role_columns: frozenset[str] = frozenset()  # Its columns that were named for another use.

    def __mixtura_result__(self) -> Result:
        """The fit, as the fitted attributes now describe it."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._current_result()

    def _current_result(self) -> Result:
        raise NotImplementedError

    def _specification(self, n_columns: int) -> Specification:
        raise NotImplementedError

    def _procedure(self, n_columns: int, random_state: Any) -> Procedure:
        return Procedure(draw_seed(random_state))

    def _adopt(self, result: Result) -> None:
        """Set the fitted attributes."""
        raise NotImplementedError

    def _warnings(self, result: Result) -> list[Warning]:
        raise NotImplementedError

    @property
    def mixture_(self) -> Mixture:
        """The fitted distribution."""
        return self.__mixtura_result__().mixture

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        errors: Any = None,
        strata: Any = None,
        psu: Any = None,
        bin_width: Any = None,
        truncation: Any = None,
    ) -> Self:
        """Fit the model. `y` is ignored.

        `sample_weight` is read as `weight_type` says. `labels` gives z where it is known: component
        indices with −1 for unknown, or class names with None or NaN. For a table with named
        columns, either may be the name of a column.

        `errors` are the rows' known measurement errors: standard deviations (n, d), covariances
        (n, d, d), or a dict from a column's name to that of its standard deviations. The fit is
        then the distribution beneath them. Give them again to score or predict measured rows.

        `strata` and `psu` are a survey's strata and primary sampling units: a label for each row,
        or the name of a column, which is then not fitted. They change no estimate. Errors and
        tests on the same rows follow them and the weights, which then count as sampling weights.

        With `bin_width`, values are the centres of bins, whose counts may be the `sample_weight`,
        and the likelihood is that of the bins. With `truncation=(low, high)`, rows were seen only
        within those limits, of which either may be None, and the fit is the distribution before
        the cut. Each is one for all columns, a list with one for each, or a dict by column.
        """
        window = bin_width, truncation
        self._open_and_fit(X, sample_weight, labels, errors, None, strata, psu, window)
        return self

    def fit_predict(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        errors: Any = None,
        strata: Any = None,
        psu: Any = None,
        bin_width: Any = None,
        truncation: Any = None,
    ) -> Any:
        """Fit, and return each row's group. Labelled rows keep theirs."""
        window = bin_width, truncation
        opened = self._open_and_fit(X, sample_weight, labels, errors, None, strata, psu, window)
        return likeliest(*self._as_fitted(*opened))

    def _as_fitted(self, opened: Opened, data: Dataset) -> tuple[Opened, Result]:
        result = self.__mixtura_result__()
        source = data.with_levels_in_use().without(result.strays.places).source
        return opened._replace(source=source), result

    def predict(self, X: Any, *, errors: Any = None) -> Any:
        """The most likely group of each row, or −1 for noise and for a row without one."""
        return likeliest(*self._open_fitted(X, errors=errors))

    def predict_proba(self, X: Any, *, errors: Any = None) -> Any:
        """The probability of each group given x, with a last column for noise if there is any."""
        return probabilities(*self._open_fitted(X, errors=errors))

    def score_samples(self, X: Any, *, errors: Any = None) -> Any:
        """log p(x) for each row. After a fit with bins or limits, of the row as it is recorded."""
        return log_densities(*self._open_fitted(X, errors=errors))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, errors: Any = None
    ) -> float:
        """The mean of log p(x)."""
        criteria = self._criteria(X, sample_weight, None, errors)
        return criteria.log_likelihood / criteria.n

    def sample(self, n_samples: int = 1) -> tuple[Floats, Integers]:
        """Rows and their components, in random order."""
        return self.mixture_.sample(n_samples, self._seed_to_draw(n_samples))

    def _seed_to_draw(self, n_samples: int) -> int:
        if n_samples < 1:
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}; draw at least one row.")
        return as_random_state(self.random_state).randint(2**31)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "means_") or hasattr(self, "best_estimator_")

    def _validate_params(self) -> None:
        """Validate only the arguments that differ from their defaults, which is quicker."""
        constraints, defaults = self._parameter_constraints, _parameters_of(type(self).__init__)
        values = {
            name: value
            for name, value in vars(self).items()
            if name in constraints and (name not in defaults or value is not defaults[name].default)
        }
        validate_parameter_constraints(constraints, values, type(self).__name__)

    def _criteria(
        self, X: Any, sample_weight: Any, labels: Any, errors: Any, U: Floats | None = None
    ) -> Criteria:
        opened, result = self._open_fitted(X, sample_weight, labels, errors)
        if n_impossible := opened.n_impossible or int(hidden(opened, result, True).sum()):
            return Criteria(-math.inf, 0.0, result.n_parameters, n_impossible)
        kind = result.weighting.type or self.weight_type
        data = Dataset.of(opened.source, opened.schema, partial=True, weight_type=kind)
        if opened.rows is not None:  # The fit's own rows give the fit's own criteria.
            data = data.without(np.flatnonzero(result.strays.among(opened.rows.X)))
        check_labels(data.n_labelled, result.cell.n_components)
        if U is not None:  # As in the fit, a row that lacks a covariate does not count.
            gamma = np.nan_to_num(responsibilities(opened, result, U))
            data = data.without(np.flatnonzero(np.isnan(U).any(axis=1)))
            weights = np.concatenate(data.source.map(lambda rows: rows.row_weights))
            total = weights @ np.where(weights > 0, log_densities(opened, result, U), 0)
            entropy = -weights @ np.vecdot(gamma, np.log(gamma + 1e-300))
            return Criteria(float(total), float(entropy), result.n_parameters, data.weight)
        density = result.density.for_errors(opened.has_errors)
        with thread_pool():
            _, (log_likelihood,), (entropy,) = data.source.expect(*density, statistics=False)
        return Criteria(float(log_likelihood), float(entropy), result.n_parameters, data.weight)

    def _open_and_fit(
        self,
        X: Any,
        sample_weight: Any,
        labels: Any,
        errors: Any,
        classes: Any = None,
        strata: Any = None,
        psu: Any = None,
        window: tuple[Any, Any] = (None, None),
        fitter: Callable[[Dataset, Procedure], Result] | None = None,
        stacklevel: int = 3,
    ) -> tuple[Opened, Dataset]:
        self._validate_params()
        given = Surveyed(X, sample_weight, labels, errors)
        given = surveyed(given, strata, psu, types=getattr(self, "types", None))
        opened = self._open(*given[:3], classes=classes, errors=given.errors)
        opened._replace(notes=given.notes).warn()
        self._reading = (*given.notes, *self._reading)
        names = tuple(own if isinstance(own, str) else None for own in (sample_weight, strata, psu))
        self._role_columns |= {*filter(None, names[1:])}
        is_survey = strata is not None or psu is not None
        kind = SAMPLING if is_survey and self.weight_type == AUTO else self.weight_type
        whole = Dataset.of(opened.source, opened.schema, opened.classes, weight_type=kind)
        sampling, self._window = None, window_of(whole, *window)
        if (rows := opened.rows) is not None and (is_survey or rows.weights is not None):
            roles = rows.weights, given.strata, given.psu
            Design.of(
                rows.row_weights, whole.weighting.are_counts, *roles[1:]
            )  # Refuses a bad one.
            sampling = Sampling(roles, names, signature_of(rows.X, rows.weights))
        with resumable(whole, self.checkpoint, self.random_state) as (data, random_state):
            result = (fitter or self._fitted)(data, self._procedure(data.n_columns, random_state))
        for warning in self._conclude(replace(result, sampling=sampling) if sampling else result):
            warnings.warn(warning, stacklevel=stacklevel)
        return opened, whole

    def _fitted(self, data: Dataset, procedure: Procedure) -> Result:
        return fit(data, self._placed(data.n_columns), procedure)

    def _placed(self, n_columns: int) -> Specification:
        """Return the specification, with its window and whether it is to run on a device."""
        asked = self._specification(n_columns)
        return replace(asked, window=self._window, on_device=self.device is not None)

    def _conclude(self, result: Result) -> list[Warning]:
        """Take the result for this estimator's own, and return what to warn of."""
        known = isinstance(self.random_state, Integral)
        self._adopt(replace(result, seed=int(self.random_state)) if known else result)
        self.weight_type_ = result.weighting.type
        self.notes_ = [*self._reading, *result.remarks, *result.notes]
        guesses = result.remarks[:1] if result.weighting.is_doubtful else []
        return [*map(UserWarning, guesses), *self._warnings(result)]

    def _continued(self, known: Result, batch: Dataset, forgetting_rate: float) -> Result:
        """Return the fit after a later batch of `partial_fit`, and keep the stream's state."""
        with thread_pool():
            stream = self._stream or online.Stream.after(self._result)
            self._stream, result = online.update(stream, known, batch, forgetting_rate)
        if result.causes.keys() - known.causes.keys():
            warnings.warn(degeneracy_warnings(result)[0], stacklevel=3)
        return result

    def _begin_stream(
        self, X: Any, sample_weight: Any, labels: Any, errors: Any, classes: Any
    ) -> Dataset:
        """Fit the first batch of `partial_fit` in full, and return its data."""
        exact = (0, None)  # Later batches could not keep to bins that the first seems to have.
        names = None if classes is None else classes_among(Counter(np.asarray(classes).tolist()))
        return self._open_and_fit(X, sample_weight, labels, errors, names, window=exact)[1]

    def _next_batch(
        self, X: Any, sample_weight: Any, labels: Any, errors: Any
    ) -> tuple[Dataset, Result]:
        """Return a later batch of `partial_fit`, and the fit so far."""
        self._validate_params()
        refuse(Feature.PARTIAL_FIT, *self.__mixtura_result__().specification.features)
        opened, known = self._open_fitted(X, sample_weight, labels, errors)
        source, factor = opened.source, known.weighting.factor
        if factor != 1:  # Every batch's sampling weights keep the scale of the first.
            source = source.mapped(functools.partial(reweighted, factor=factor))
        return Dataset.of(source, known.schema, opened.classes, partial=True), known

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


class WithCriteria(MixtureEstimator):
    """Information criteria. Smaller is better; n is the total weight."""

    def _n_parameters(self) -> int:
        """The number of free parameters, under scikit-learn's name for it."""
        return self.__mixtura_result__().n_parameters

    def bic(
        self, X: Any, sample_weight: Any = None, *, labels: Any = None, errors: Any = None
    ) -> float:
        """−2 log L + p log n."""
        return self._criteria(X, sample_weight, labels, errors).bic

    def aic(
        self, X: Any, sample_weight: Any = None, *, labels: Any = None, errors: Any = None
    ) -> float:
        """−2 log L + 2 p."""
        return self._criteria(X, sample_weight, labels, errors).aic

    def icl(
        self, X: Any, sample_weight: Any = None, *, labels: Any = None, errors: Any = None
    ) -> float:
        """The BIC plus twice the entropy of the responsibilities. It favours separated groups."""
        return self._criteria(X, sample_weight, labels, errors).icl


def degeneracy_warnings(result: Result) -> list[Warning]:
    advice = "Try fewer components, a simpler covariance type, a prior, or noise for stray rows."
    return [DegenerateFitWarning(f"{caution} {advice}") for caution in result.cautions]


def fitted_clones(
    estimator: MixtureEstimator, jobs: Iterable[tuple[Any, Any, Any]]
) -> list[tuple[Any, list[Warning]]]:
    """Fit each table with its weights and labels. Return each clone or error, with its warnings."""
    template = clone(estimator)
    template._validate_params()
    outcomes: list[tuple[Any, list[Warning]]] = []
    alike: dict[tuple[int, Any], dict[int, Dataset]] = {}
    for place, (X, sample_weight, labels) in enumerate(jobs):
        own = object.__new__(type(template))
        vars(own).update(vars(template))
        try:
            opened = own._open(X, sample_weight, labels)
            data = Dataset.of(
                opened.source, opened.schema, opened.classes, weight_type=own.weight_type
            )
            if getattr(own, "start", None) is not None:  # Each is fitted from there, alone.
                first = own._procedure(data.n_columns, copy.deepcopy(own.random_state))
                outcomes.append((own, own._conclude(own._fitted(data, first))))
                continue
            alike.setdefault((data.n_columns, own._variables), {})[place] = data
            outcomes.append((own, []))
        except (ValueError, TypeError, OSError) as error:
            outcomes.append((error, []))

    for (d, _), tables in alike.items():

        def procedure(d: int = d) -> Procedure:
            return template._procedure(d, copy.deepcopy(template.random_state))

        specification = outcomes[next(iter(tables))][0]._placed(d)
        results = fit_each([*tables.values()], specification, procedure)
        for place, result in zip(tables, results, strict=True):
            if isinstance(result, Exception):
                outcomes[place] = result, []
            else:
                own = outcomes[place][0]
                outcomes[place] = own, own._conclude(result)
    return outcomes


def _is_read_by_schema(X: Any, schema: Schema | None) -> bool:
    """Whether to read X by the schema. A plain frame gets scikit-learn's check of names instead."""
    if schema is None or not schema.names:
        return False
    if is_frame(X):
        is_plain = schema == Schema.of_numbers(schema.names)
        return not is_plain or (column_names(X) == schema.names and _has_misfits(X))
    return is_path(X) or is_lazy_frame(X) or is_table(X) or hasattr(X, "npartitions")


def as_random_state(seed: Any) -> np.random.RandomState:
    if isinstance(seed, np.random.Generator):
        return np.random.RandomState(seed.bit_generator)
    return check_random_state(seed)


@functools.cache
def _parameters_of(function: Callable[..., None]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def draw_seed(random_state: Any) -> int:
    """A number is its own seed, so that the command line's --seed gives the same fit."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(as_random_state(random_state).randint(2**31))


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
