"""Regression, by conditioning a joint mixture of the predictors and the targets."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array

from mixtura._arrays import Floats
from mixtura._estimators.base import draw_seed
from mixtura._estimators.predictive import AUTO, Predictor
from mixtura._fit.regression import fit_regression
from mixtura._inputs import as_floats, as_weights, column_names, library_of
from mixtura._model.conditional import Conditionals, in_slices
from mixtura._model.mixture import density_of
from mixtura._rows import Block
from mixtura._search import prediction
from mixtura._threads import thread_pool
from mixtura._wording import counted


class MixtureRegressor(MultiOutputMixin, RegressorMixin, Predictor):
    """The whole distribution p(y | x), which may be skewed, change its spread, or have branches.

    A Gaussian mixture is fitted to x and y together. Given x, each component is a linear regression
    with a weight that depends on x. One component gives ridge regression.

    Parameters
    ----------
    random_state : a seed or a generator.
    n_components : "auto", a number, or several to choose from by cross-validation of p(y | x).
    covariance_type : as for `GaussianMixture`. "tied" gives all components the same slopes.
        Covariances are shrunk as far as cross-validation asks.
    weight_type : as for `GaussianMixture`.

    Attributes
    ----------
    mixture_, n_components_ : the `Mixture` over the columns of X and then those of y, and its K.
    spread_ : for each target, the factor on its components' standard deviations with which
        intervals covered the right share of held-out rows.
    """

    def __init__(
        self,
        random_state: Any = None,
        *,
        n_components: str | int | Iterable[int] = AUTO,
        covariance_type: str = "full",
        weight_type: str = AUTO,
    ) -> None:
        self.random_state = random_state
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.weight_type = weight_type

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """y is (n,) or (n, targets). It may have gaps too: such rows still show where x lies."""
        X = self._rows_to_fit(X)
        Y = _targets(y, len(X))
        if np.isnan(Y).all(axis=0).any():
            raise ValueError("A target in y has no values, only NaN.")
        rows = Block(np.column_stack([X, Y]), as_weights(sample_weight, len(X)))
        self._shape_of_y, d = Y.shape[1:], rows.X.shape[1]
        data = self._dataset(rows, self._joint_columns(y, d - X.shape[1]))
        sizes, seed = self._sizes(d) or prediction.SIZES, draw_seed(self.random_state)
        with thread_pool():
            self.mixture_, self.spread_ = fit_regression(
                data, range(X.shape[1], d), sizes, self._family(d), seed
            )
        self.n_components_ = self.mixture_.n_components
        return self

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The mean of y given each row, in the shape of y; and its standard deviation if asked."""
        both = self._for_rows(X, lambda given, _: np.stack([given.mean(), given.std()], axis=2))
        mean, std = np.moveaxis(self._shaped(both), -1, 0).copy()
        return (mean, std) if return_std else mean

    def predict_quantiles(self, X: Any, q: Any) -> Floats:
        """(n, len(q)), or (n, targets, len(q)). `q=[0.05, 0.95]` gives 90% intervals."""
        levels = np.atleast_1d(as_floats(q)).astype(np.float64)
        if levels.ndim > 1 or not len(levels) or not ((levels > 0) & (levels < 1)).all():
            raise ValueError("q must list levels between 0 and 1, such as [0.05, 0.5, 0.95].")

        def quantiles(given: Conditionals, _: slice) -> Floats:
            return np.stack([given.quantile(level) for level in levels], axis=2)

        return self._shaped(self._for_rows(X, quantiles))

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Draws of y given each row: (n, n_samples), or (n, targets, n_samples)."""
        if not isinstance(n_samples, int | np.integer) or n_samples < 1:
            raise ValueError(f"n_samples must be a whole number from 1 up, not {n_samples!r}.")
        rng = np.random.default_rng(random_state)
        return self._shaped(self._for_rows(X, lambda given, _: given.sample(n_samples, rng)))

    def logpdf(self, X: Any, y: Any) -> Floats:
        """log p(y | x) for each row, of all targets together. It is NaN where y has a gap."""
        Y = self._new_targets(y, len(self._new_rows(X)))
        return self._for_rows(X, lambda given, rows: given.logpdf(Y[rows]))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predicted means, over the rows that have the target; averaged over targets."""
        means = self._for_rows(X, lambda given, _: given.mean())
        Y, weights = self._new_targets(y, len(means)), as_weights(sample_weight, len(means))
        weights = np.ones(len(Y)) if weights is None else weights
        scores = [
            r2_score(Y[seen, j], means[seen, j], sample_weight=weights[seen])
            for j, seen in enumerate(~np.isnan(Y.T) & (weights > 0))
            if seen.any()
        ]
        if not scores:
            raise ValueError("y has no value to score, only NaN or rows of weight 0.")
        return float(np.mean(scores))

    def _new_targets(self, y: Any, n_rows: int) -> Floats:
        """(n, targets)"""
        Y = _targets(y, n_rows).reshape(n_rows, -1)
        if Y.shape[1] != len(self.spread_):
            raise ValueError(f"y must have {counted(len(self.spread_), 'column')}, as in the fit.")
        return Y

    def _for_rows(self, X: Any, function: Callable[[Conditionals, slice], Floats]) -> Floats:
        X = self._new_rows(X)
        joint = np.pad(X, [(0, 0), (0, len(self.spread_))])
        parts = in_slices(density_of(self.mixture_), joint, range(X.shape[1], joint.shape[1]))
        return np.concatenate([function(own.widened(self.spread_), rows) for rows, own in parts])

    def _shaped(self, values: Floats) -> Floats:
        """Without the axis of targets, if y had none."""
        return values.reshape(len(values), *self._shape_of_y, -1)

    def _joint_columns(self, y: Any, n_targets: int) -> tuple[str, ...] | None:
        """X's names and y's. Targets without names of their own are called y, or y0, y1, …"""
        plain = ("y",) if n_targets == 1 else tuple(f"y{j}" for j in range(n_targets))
        for names in (column_names(y) or (getattr(y, "name", None),), plain):
            joint = (*(self._columns or [None]), *names)
            if all(isinstance(name, str) and name for name in joint) and len({*joint}) == len(
                joint
            ):
                return joint
        return None


def _targets(y: Any, n_rows: int) -> Floats:
    if y is None:
        raise ValueError("MixtureRegressor requires y to be passed, but the target y is None.")
    if library_of(y) in ("pandas", "polars") or isinstance(y, np.ma.MaskedArray):
        y = as_floats(y.to_frame())[:, 0] if hasattr(y, "to_frame") else as_floats(y)
    Y = check_array(
        y, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y"
    )
    if len(Y) != n_rows:
        raise ValueError(f"X has {counted(n_rows, 'row')}, but y has {len(Y):,}.")
    return Y
