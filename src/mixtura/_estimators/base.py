"""What every estimator does: hand its data to the one `fit`, and score by the result."""

import functools
import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted

from mixtura._arrays import Floats, Integers
from mixtura._data.dataset import Dataset, reweighted
from mixtura._data.design import Sampling, SurveyDesign, signature_of
from mixtura._data.labels import classes_among
from mixtura._data.weights import AUTO, SAMPLING
from mixtura._estimators.reading import RowReader
from mixtura._estimators.scores import (
    criteria_of,
    likeliest,
    log_densities,
    probabilities,
)
from mixtura._fit import online
from mixtura._fit.entry import fit
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure, Specification
from mixtura._fit.window import window_of
from mixtura._model.mixture import Mixture
from mixtura._parts.window import Window
from mixtura._refusals import Feature, refuse
from mixtura._search.criteria import Criteria
from mixtura._search.degeneracy import DegenerateFitWarning
from mixtura._sources.checkpoint import resumable
from mixtura._sources.opening import (
    Opened,
)
from mixtura._sources.strata import Surveyed, surveyed
from mixtura._threads import thread_pool


class MixtureEstimator(DensityMixin, RowReader):
    """X may be an array, a frame, a `Table`, a path, a memory map, Dask or a tensor."""

    random_state: Any
    checkpoint: Any
    weight_type: str
    _result: Any
    _stream: online.Stream | None = None
    _variables: Any = None  # What the table that was last opened says about its columns' types.
    _window: Window | None = None  # Its bins and limits.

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
        """The log density of each row. After a fit with bins or limits, as it is recorded."""
        return log_densities(*self._open_fitted(X, errors=errors))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, errors: Any = None
    ) -> float:
        """The mean log density of the rows."""
        criteria = self._criteria(X, sample_weight, None, errors)
        return criteria.log_likelihood / criteria.n

    def sample(self, n_samples: int = 1) -> tuple[Floats, Integers]:
        """Draw rows, and return them with their components, in random order."""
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
        return criteria_of(opened, result, self.weight_type, U)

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
            # It refuses a bad design, before the fit.
            SurveyDesign.of(rows.row_weights, whole.weighting.are_counts, *roles[1:])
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


class WithCriteria(MixtureEstimator):
    """Information criteria. Smaller is better; n is the total weight."""

    def _n_parameters(self) -> int:
        """The number of free parameters, under scikit-learn's name for it."""
        return self.__mixtura_result__().n_parameters

    def bic(
        self, X: Any, sample_weight: Any = None, *, labels: Any = None, errors: Any = None
    ) -> float:
        """The Bayesian information criterion on these rows, −2 log L + p log n. Lower is better."""
        return self._criteria(X, sample_weight, labels, errors).bic

    def aic(
        self, X: Any, sample_weight: Any = None, *, labels: Any = None, errors: Any = None
    ) -> float:
        """Akaike's information criterion on these rows, −2 log L + 2 p. Lower is better."""
        return self._criteria(X, sample_weight, labels, errors).aic

    def icl(
        self, X: Any, sample_weight: Any = None, *, labels: Any = None, errors: Any = None
    ) -> float:
        """The BIC plus twice the entropy of the responsibilities. It favours separated groups."""
        return self._criteria(X, sample_weight, labels, errors).icl


def degeneracy_warnings(result: Result) -> list[Warning]:
    advice = "Try fewer components, a simpler covariance type, a prior, or noise for stray rows."
    return [DegenerateFitWarning(f"{caution} {advice}") for caution in result.cautions]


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
