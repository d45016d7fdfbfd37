"""The estimators for mixtures of regressions and of growth curves."""

import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from mixtura._arrays import Floats, Integers
from mixtura._data.weights import WEIGHT_TYPES
from mixtura._estimators.base import degeneracy_warnings, draw_seed
from mixtura._files import PathLike
from mixtura._fit.curves import EFFECTS, RESIDUALS, FittedCurves, fit_growth, fit_regressions
from mixtura._fit.result import Result
from mixtura._fit.specification import Specification
from mixtura._limits import checked_sizes
from mixtura._model import document
from mixtura._model.regression import RegressionMixture, Visits
from mixtura._parts.regression import RESPONSES
from mixtura._search.criteria import CRITERIA, SelectionWarning
from mixtura._sources.units import open_growth, open_visits
from mixtura._types import AUTO

SIZES = range(1, 7)


class UnitEstimator(BaseEstimator):
    """What the estimators of rows that belong together share. `model_` is the fitted value."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Integral, Iterable],
        "random_state": ["random_state", np.random.Generator],
        "criterion": [StrOptions(set(CRITERIA))],
        "weight_type": [StrOptions(set(WEIGHT_TYPES))],
    }
    n_components: int | Iterable[int]
    random_state: Any
    criterion: str
    weight_type: str
    model_: Any

    @property
    def _model(self) -> Any:
        check_is_fitted(self, "model_")
        return self.model_

    def _specification(self) -> Specification:
        self._validate_params()
        return Specification(checked_sizes(self.n_components, 1), None, self.criterion)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(draw_seed(self.random_state))

    def _conclude(
        self, result: Result, notes: Sequence[str], remarks: Sequence[str], depth: int = 3
    ) -> None:
        """Set what the fit found beside its model, and warn of the notes."""
        selection = result.choice
        criteria = selection.entries[selection.winner].criteria
        self.log_likelihood_, self.n_parameters_ = result.log_likelihood, criteria.n_parameters
        self.bic_, self.results_ = criteria.bic, selection.columns()
        self.converged_, self.weight_type_ = result.converged, result.weighting.type
        self.notes_ = [*notes, *remarks, *selection.notes]
        guesses = remarks[:1] if result.weighting.is_doubtful else []
        doubts = [SelectionWarning(" ".join(selection.notes))] * bool(selection.notes)
        for own in [*map(UserWarning, [*notes, *guesses]), *degeneracy_warnings(result), *doubts]:
            warnings.warn(own, stacklevel=depth)

    def __mixtura_result__(self) -> Result:
        raise TypeError(
            f"That is for plain mixtures, whose rows are independent. A {type(self).__name__} has "
            "its errors in standard_errors_, and the command line draws its report."
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


class _Regressions(UnitEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = UnitEstimator._parameter_constraints | {
        "response": [StrOptions({AUTO, *RESPONSES})]
    }
    _format: ClassVar[str]
    response: str

    def coefficients_table(self) -> Any:
        """A Polars frame of each class's coefficients, with errors, 95% intervals and p-values."""
        return self._model.to_frame()

    def save(self, path: PathLike) -> None:
        """Write a JSON file from which `load` gives back the fitted model."""
        self._model.save(path, self._format)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model written by `save`. It predicts, scores and samples as it did."""
        model, loaded = RegressionMixture.load(path, cls._format), cls()
        loaded._adopt(model)
        return loaded.set_params(n_components=len(model.weights), response=model.response)

    def _adopt(self, model: RegressionMixture) -> None:
        self.model_, self.n_components_, self.weights_ = model, len(model.weights), model.weights
        self.intercept_, self.coef_ = model.coefficients[:, 0], model.coefficients[:, 1:]
        self.terms_, self.standard_errors_ = model.design.names, model.standard_errors
        self.response_ = model.response
        by_time = model.times is not None
        self.variances_ = model.variances if by_time else model.variances.ravel()

    def _fitted(self, visits: Visits, found: FittedCurves, notes: Sequence[str]) -> Integers:
        """Adopt the fit, and return each unit's class."""
        self._adopt(found.model)
        coding = [
            f"The response is modelled as the chance of {yes!r}."
            for yes in visits.outcome.levels[1:]
        ]
        self._conclude(found.result, [*notes, *found.left_out], [*found.result.remarks, *coding], 4)
        return found.model.memberships(visits).labels

    def _score(self, visits: Visits) -> float:
        found = self._model.memberships(visits)
        weights = found.is_seen * (1.0 if visits.weights is None else visits.weights)
        return float(np.average(found.log_density, weights=weights))


class LatentClassRegression(_Regressions):
    """A mixture of regressions: each class has its own regression of y on X.

    X is an array, a frame, a `Table`, a path or Dask, and its words are categories. In a table with
    named columns, y, `units` and `sample_weight` may be names. All rows of a unit share a class.

    Parameters
    ----------
    n_components : the values of K to try, or one value.
    response : "gaussian", "count" (Poisson, log link), "binary" (logit link), or "auto". Then two
        values are binary, and the criterion decides whether whole numbers are counts.
    random_state, criterion, weight_type : as for `GaussianMixtureSearch`.

    Attributes
    ----------
    n_components_, weights_, response_ : the classes, from the largest down, and the response.
    intercept_, coef_ : (K,) and (K, p), with a column for each category but the first.
    terms_, standard_errors_ : the 1 + p names, and the (K, 1 + p) errors, with the intercept first.
    variances_ : (K,) residual variances, of a Gaussian response.
    labels_ : each row's class, or −1 if its unit has no complete row.
    log_likelihood_, n_parameters_, bic_, results_, notes_ : of the fit. The BIC's n counts units.

    Examples
    --------
    >>> import numpy as np
    >>> from mixtura import LatentClassRegression
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 90))
    >>> y = np.where(np.arange(90) < 60, 2 * x, 5 - x) + noise / 10
    >>> model = LatentClassRegression([1, 2, 3], random_state=0).fit(x, y)
    >>> model.coef_.round(1).tolist()
    [[2.0], [-1.0]]
    """

    _format = document.REGRESSION

    def __init__(
        self,
        n_components: int | Iterable[int] = SIZES,
        response: str = AUTO,
        random_state: Any = None,
        *,
        criterion: str = "bic",
        weight_type: str = AUTO,
    ) -> None:
        self.n_components = n_components
        self.response = response
        self.random_state = random_state
        self.criterion = criterion
        self.weight_type = weight_type

    def fit(self, X: Any, y: Any, units: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. A row that lacks a predictor is left out, with a warning."""
        asked = self._specification(), draw_seed(self.random_state), self.weight_type
        visits, notes = open_visits(X, y, units, sample_weight, self.response)
        found = fit_regressions(visits, self.response, *asked)
        self.labels_ = self._fitted(visits, found, notes)[visits.units.of_rows]
        return self

    def predict(self, X: Any, y: Any = None, units: Any = None) -> Floats:
        """Each row's mean response, over the classes. Any known y of its unit weigh them."""
        return self._model.expected(self._open(X, y, units))

    def predict_components(self, X: Any) -> Floats:
        """(n, K): each class's mean response."""
        return self._model.means(self._open(X).X)

    def predict_proba(self, X: Any, y: Any = None, units: Any = None) -> Floats:
        """(n, K): the probability of each row's class, given the responses of its unit."""
        visits = self._open(X, y, units)
        return self._model.memberships(visits).probabilities[visits.units.of_rows]

    def score(self, X: Any, y: Any, units: Any = None, sample_weight: Any = None) -> float:
        """The mean over the units of log p(y | X)."""
        return self._score(self._open(X, y, units, sample_weight))

    def sample(self, X: Any, units: Any = None) -> tuple[Any, Integers]:
        """Draw a response for each row. Returns them and their classes."""
        visits = self._open(X, None, units)
        return self._model.sample(visits.X, visits.units, self._rng())

    def _open(self, X: Any, y: Any = None, units: Any = None, weights: Any = None) -> Visits:
        return open_visits(X, y, units, weights, self.response, self._model)[0]

    def _adopt(self, model: RegressionMixture) -> None:
        super()._adopt(model)
        self.n_features_in_ = len(model.design.schema)


class GrowthMixture(_Regressions):
    """Classes of trajectories: polynomials of time, about which each unit may have its own line.

    A long table gives `time`, y and `units` for each visit. A wide y has a row for each unit and a
    column for each time. With `data`, a frame or a path, the arguments may name its columns.

    Parameters
    ----------
    n_components : the values of K to try, or one value.
    degree : of the curves, or "auto" for 1 to 3.
    random_effects : "none", "intercept", "slope" for an intercept and a slope, or "auto". Only
        "auto" may also give each class its own covariance of them.
    residuals : what the residual variance depends on: "equal" for nothing, "class", "time" (for at
        most 12 times), "both", or "auto".
    response, random_state, criterion, weight_type : as for `LatentClassRegression`. Only a Gaussian
        response has random effects.

    Attributes
    ----------
    intercept_, coef_ : (K,) at time 0, and (K, degree) for its powers. Dates count days from 1970.
    degree_, random_effects_ : what was chosen.
    effects_covariance_ : (K, q, q), of a unit's own intercept and slope.
    variances_, times_ : (K,) residual variances and None, or (K, times) and those times.
    units_, labels_ : each unit in the order of their first rows, and its class or −1.
    The rest : as for `LatentClassRegression`.

    Examples
    --------
    >>> import numpy as np
    >>> from mixtura import GrowthMixture
    >>> age, slopes = np.arange(4), np.repeat([1, 3], [40, 20])
    >>> scores = 10 + np.outer(slopes, age) + np.random.default_rng(0).normal(0, 0.5, (60, 4))
    >>> model = GrowthMixture([1, 2, 3], random_state=0).fit(age, scores)
    >>> model.curves([0, 3]).round().tolist()
    [[10.0, 10.0], [13.0, 19.0]]
    """

    _format = document.GROWTH
    _parameter_constraints: ClassVar[dict[str, Any]] = _Regressions._parameter_constraints | {
        "degree": [Interval(Integral, 0, 6, closed="both"), StrOptions({AUTO})],
        "random_effects": [StrOptions({AUTO, *EFFECTS}), "boolean", None],
        "residuals": [StrOptions({AUTO, *RESIDUALS})],
    }

    def __init__(
        self,
        n_components: int | Iterable[int] = SIZES,
        degree: int | str = AUTO,
        random_effects: str | bool | None = AUTO,
        random_state: Any = None,
        *,
        residuals: str = AUTO,
        response: str = AUTO,
        criterion: str = "bic",
        weight_type: str = AUTO,
    ) -> None:
        self.n_components = n_components
        self.degree = degree
        self.random_effects = random_effects
        self.random_state = random_state
        self.residuals = residuals
        self.response = response
        self.criterion = criterion
        self.weight_type = weight_type

    def fit(
        self, time: Any, y: Any, units: Any = None, sample_weight: Any = None, *, data: Any = None
    ) -> Self:
        """Fit the model. A missing y is a visit that did not take place."""
        asked = self._specification(), draw_seed(self.random_state), self.weight_type
        visits, notes = open_growth(time, y, units, sample_weight, data, self.response)
        effects = self.random_effects
        effects = effects if isinstance(effects, str) else EFFECTS[2 * bool(effects)]
        found = fit_growth(visits, self.response, *asked, self.degree, effects, self.residuals)
        self.units_, self.labels_ = visits.units.names, self._fitted(visits, found, notes)
        return self

    def curves(self, time: Any) -> Floats:
        """(times, K): each class's mean trajectory."""
        return self._model.means(self._open(time).X)

    def predict(self, time: Any, y: Any, units: Any = None, *, data: Any = None) -> Integers:
        """Each unit's likeliest class, in the order of their first rows. −1 if it has no y."""
        return self._model.memberships(self._open(time, y, units, data)).labels

    def predict_proba(self, time: Any, y: Any, units: Any = None, *, data: Any = None) -> Floats:
        """(units, K): the probability of each unit's class."""
        return self._model.memberships(self._open(time, y, units, data)).probabilities

    def impute(self, time: Any, y: Any, units: Any = None, *, data: Any = None) -> Floats:
        """y with each gap, past or future, filled from its unit's classes and own line."""
        visits = self._open(time, y, units, data)
        filled = np.where(np.isnan(visits.y), self._model.expected(visits), visits.y)
        shape = np.shape(y) if data is None else (-1, *np.shape(y))
        return filled.reshape(shape or -1)

    def score(
        self, time: Any, y: Any, units: Any = None, sample_weight: Any = None, *, data: Any = None
    ) -> float:
        """The mean over the units of log p(y)."""
        return self._score(self._open(time, y, units, data, sample_weight))

    def sample(self, time: Any, units: Any = None) -> tuple[Any, Integers]:
        """Draw a response for each visit. Returns them and their classes."""
        visits = self._open(time, None, units)
        return self._model.sample(visits.X, visits.units, self._rng())

    def _open(
        self, time: Any, y: Any = None, units: Any = None, data: Any = None, weights: Any = None
    ) -> Visits:
        return open_growth(time, y, units, weights, data, self.response, self._model)[0]

    def _adopt(self, model: RegressionMixture) -> None:
        super()._adopt(model)
        self.degree_, self.random_effects_ = model.design.degree, EFFECTS[model.effects.shape[1]]
        self.effects_covariance_, self.times_ = model.effects, model.times
