"""Outliers, as rows with a small conformal p-value under a fitted mixture."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils._param_validation import Interval

from mixtura._arrays import Floats, Integers
from mixtura._estimators.base import draw_seed
from mixtura._estimators.predictive import AUTO, Predictor
from mixtura._fit.conformal import cross_conformal
from mixtura._fit.scales import Scaled
from mixtura._fit.validation import fit_validated
from mixtura._inputs import as_weights
from mixtura._model import document, explanation
from mixtura._model.calibration import Calibration
from mixtura._model.mixture import Column, Mixture, schema_of
from mixtura._model.variables import Types
from mixtura._rows import Block
from mixtura._search import prediction
from mixtura._threads import thread_pool
from mixtura._wording import counted


class MixtureOutlierDetector(OutlierMixin, Predictor):
    """Flag rows that are less likely than all but a chosen share of ordinary ones.

    It is fitted to ordinary rows. Each of those is also scored by a fit that did not see it, and a
    new row's p-value is its rank among these scores. So the rate holds for any distribution.

    Parameters
    ----------
    false_alarm_rate : the share of new ordinary rows to flag.
    random_state : a seed or a generator.
    n_components : "auto", a number, or several to choose from by cross-validation.
    covariance_type : as for `GaussianMixture`. "auto" is "full", or "diag" beyond 300 columns.
        Covariances are shrunk as far as cross-validation asks.
    types : "auto", one type for all columns, or a dict from some columns to their types, as for
        `MixtureModel`. "auto" gives words their levels, and numbers a scale that removes skew.
    weight_type : as for `GaussianMixture`.

    Attributes
    ----------
    mixture_, n_components_ : the fitted `Mixture`, and its K. A component of one or two stray rows
        is left out.
    smallest_p_value_ : 1 / (n + 1) for n rows. With a lower rate, no row is flagged.
    offset_ : rows whose `score_samples` is below this are flagged.

    Examples
    --------
    >>> import numpy as np
    >>> from mixtura import MixtureOutlierDetector
    >>> amounts = np.random.default_rng(0).lognormal(3, 1, (500, 2))
    >>> MixtureOutlierDetector(random_state=0).fit(amounts).predict([[20, 30], [0.02, 30]])
    array([ 1, -1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Predictor._parameter_constraints,
        "false_alarm_rate": [Interval(Real, 0, 1, closed="neither")],
        "types": [str, Mapping],
    }
    _format = document.FORMAT  # So `mixtura predict` gives its p-values too.

    def __init__(
        self,
        false_alarm_rate: float = 0.01,
        random_state: Any = None,
        *,
        n_components: str | int | Iterable[int] = AUTO,
        covariance_type: str = AUTO,
        types: Types = AUTO,
        weight_type: str = AUTO,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.random_state = random_state
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.types = types
        self.weight_type = weight_type

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit and calibrate. `y` is ignored."""
        X, seed = self._rows_to_fit(X, self.types), draw_seed(self.random_state)
        data = self._dataset(Block(X, as_weights(sample_weight, len(X))), self._schema)
        table, rate = Scaled.of(data, self._variables(self.types)), self.false_alarm_rate

        def refit(blocks: Sequence[Block]) -> list[Mixture | None]:
            found = map(fitted.refit, range(len(blocks)), blocks)
            return [own and table.as_fitted(own) for own in found]

        with thread_pool():
            fitted = fit_validated(table.data, self._specification(table), seed)
            n_folds = prediction.ROUGH_FOLDS_TO_CALIBRATE
            calibration = cross_conformal(refit, table.data, seed, rate, n_folds)
        self._reveals_rows = fitted.reveals_rows
        self._hold(table.as_given(fitted.density), calibration)
        if rate < self.smallest_p_value_:
            warnings.warn(
                f"The rows are too few for false_alarm_rate={rate:g}, so none will be flagged: "
                f"they allow no p-value below {self.smallest_p_value_:.3g}. Raise the rate, or fit "
                f"at least {counted(math.ceil(1 / rate) - 1, 'distinct row')}.",
                stacklevel=2,
            )
        return self

    @property
    def offset_(self) -> float:
        """The `score_samples` below which a row is flagged."""
        return -self._calibration.threshold(self.false_alarm_rate)

    def p_values(self, X: Any) -> Floats:
        """For each row, the share of ordinary rows that are at least as unlikely."""
        X = self._new_rows(X)
        return self._calibration.p_values(self.mixture_, X)

    def predict(self, X: Any) -> Integers:
        """Flag rows: −1 where the p-value is at most `false_alarm_rate`, and 1 elsewhere."""
        return np.where(self.p_values(X) <= self.false_alarm_rate, -1, 1)

    def score_samples(self, X: Any) -> Floats:
        """A score for each row, lower if more unusual. It also ranks rows of equal p-value.

        It is the logarithm of the p-value that the mixture itself implies, before calibration.
        """
        X = self._new_rows(X)
        return -self._calibration.surprise(self.mixture_, X)

    def decision_function(self, X: Any) -> Floats:
        """The score of each row less `offset_`, which is negative for the flagged rows."""
        return self.score_samples(X) - self.offset_

    def residuals(self, X: Any) -> Floats:
        """How unusual each cell is given the row's others, as (n, d) signed z-scores."""
        X = self._new_rows(X)
        return explanation.residuals(self.mixture_, self._calibration, X)

    def unusual_columns(self, X: Any, most: int = 5) -> list[list[Column]]:
        """For each flagged row, the columns that make it so, worst first; for the others, none.

        Each is the most unusual given the rest, once those before it are set aside. So a wrong
        cell does not put the blame on the columns that it is correlated with.
        """
        X = self._new_rows(X)
        found = explanation.culprits(
            self.mixture_, self._calibration, X, self.false_alarm_rate, most
        )
        names = [column.name for column in self._schema]
        return [[names[j] for j in columns] for columns in found]

    def _hold(self, mixture: Mixture, calibration: Calibration) -> None:
        self.mixture_ = self._mixture = mixture
        self._schema, self._calibration = schema_of(mixture), calibration
        self.n_components_ = mixture.n_components
        self.smallest_p_value_ = calibration.smallest_p_value

    def _sections(self) -> dict[str, Any]:
        return {"calibration": self._calibration.as_json()}

    def _restore(self, mixture: Mixture, sections: dict[str, Any]) -> None:
        self._hold(mixture, Calibration.from_json(sections["calibration"]))
