"""Regression, by conditioning a joint mixture of the predictors and the targets."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array

from mixtura._arrays import Floats
from mixtura._estimators.base import draw_seed
from mixtura._estimators.predictive import AUTO, Predictor, known_cells
from mixtura._fit.regressor import fit_regression, is_amount, outline
from mixtura._fit.scales import Scaled
from mixtura._inputs import as_floats, as_weights, column_names, library_of
from mixtura._model import document
from mixtura._model.conditional import Conditionals, in_slices
from mixtura._model.design import expanded, schema_as_json, schema_from_json, term_names
from mixtura._model.mixture import Mixture, density_of
from mixtura._model.surprise import deviances, ordinary
from mixtura._model.variables import Variable
from mixtura._rows import Block
from mixtura._schema.schema import Schema
from mixtura._threads import thread_pool
from mixtura._types.gaussian import GAUSSIAN
from mixtura._wording import counted


class MixtureRegressor(MultiOutputMixin, RegressorMixin, Predictor):
    """A regressor that predicts all of p(y | x), which may be skewed, vary in spread, or branch.

    A Gaussian mixture is fitted to x and y together. Given x, each component is a linear regression
    with a weight that depends on x. One component gives ridge regression. A column of words enters
    as an indicator for each level but its first. Beyond the fitted rows, intervals widen. For an
    amount, whose values crowd towards zero, no mean, quantile or draw is below zero.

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

    Examples
    --------
    >>> import numpy as np
    >>> from mixtura import MixtureRegressor
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> model = MixtureRegressor(random_state=0).fit(x[:, None], 5 * x + noise)
    >>> model.predict_quantiles([[1.0]], [0.05, 0.95]).round()
    array([[3., 7.]])
    """

    _format = document.REGRESSOR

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
        """Fit to y of shape (n,) or (n, targets). A row that lacks y still shows where x lies."""
        X = self._rows_to_fit(X)
        X = expanded(self._schema, X)
        Y = _targets(y, len(X))
        if np.isnan(Y).all(axis=0).any():
            raise ValueError("A target in y has no values, only NaN.")
        rows = Block(np.column_stack([X, Y]), as_weights(sample_weight, len(X)))
        self._shape_of_y, d = Y.shape[1:], rows.X.shape[1]
        names = self._joint_columns(y, n_targets := d - X.shape[1])
        data = self._dataset(rows, Schema.of_numbers(names or range(d)))
        asked = [Variable()] * X.shape[1] + [GAUSSIAN] * n_targets
        table, seed = Scaled.of(data, asked, n_targets), draw_seed(self.random_state)
        with thread_pool():
            mixture, self.spread_, self._reveals_rows = fit_regression(
                table, n_targets, self._specification(table), seed
            )
        self._amounts = [is_amount(own) for own in Y.reshape(len(Y), -1).T]
        self._hold(mixture)
        self._reach = float(self._distances(ordinary(mixture, data.all_rows().X)[1]).max())
        return self

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The mean of y given each row, in the shape of y; and its standard deviation if asked."""
        both = self._for_rows(X, lambda given, _: np.stack([given.mean(), given.std()], axis=2))
        mean, std = np.moveaxis(self._shaped(both), -1, 0).copy()
        return (mean, std) if return_std else mean

    def predict_quantiles(self, X: Any, q: Any) -> Floats:
        """The quantiles of y given each row, of shape (n, len(q)) or (n, targets, len(q)).

        `q=[0.05, 0.95]` gives 90% intervals.
        """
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
        means = np.reshape(self.predict(X), (-1, len(self.spread_)))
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
        X = expanded(self._schema, known_cells(X, [GAUSSIAN] * X.shape[1], self._schema))
        mixture, joint, _ = ordinary(self.mixture_, np.pad(X, [(0, 0), (0, len(self.spread_))]))
        factors = np.outer(np.maximum(self._distances(joint) / self._reach, 1), self.spread_)
        parts = in_slices(density_of(mixture), joint, range(X.shape[1], joint.shape[1]))
        return np.concatenate([function(own.widened(factors[rows]), rows) for rows, own in parts])

    def _distances(self, joint: Floats) -> Floats:
        """Return the Mahalanobis distance of each row's predictors from the centre of all rows."""
        X = joint[:, : self._outline.n_columns]
        return np.sqrt(np.maximum(deviances(self._outline, X)[0][:, 0], 1))

    def _hold(self, mixture: Mixture) -> None:
        self.mixture_ = self._mixture = mixture
        self.n_components_ = mixture.n_components
        normal = ordinary(mixture, np.empty((0, mixture.n_columns)))[0]
        self._outline = outline(normal.marginal(range(mixture.n_columns - len(self.spread_))))

    def _sections(self) -> dict[str, Any]:
        own = {"spread": self.spread_, "reach": self._reach, "is_flat": not self._shape_of_y}
        own |= {"amounts": self._amounts, "predictors": schema_as_json(self._schema)}
        return {"regressor": own}

    def _restore(self, mixture: Mixture, sections: dict[str, Any]) -> None:
        self._schema = schema_from_json((own := dict(sections["regressor"]))["predictors"])
        n_targets = mixture.n_columns - len(term_names(self._schema))
        self.spread_ = document.numbers(own, "spread", n_targets, least=0)
        self._reach = float(document.numbers(own, "reach", least=1))
        self._amounts = np.broadcast_to(own.get("amounts", False), n_targets).astype(bool).tolist()
        self._shape_of_y = () if own["is_flat"] else (n_targets,)
        self._hold(mixture)

    def _shaped(self, values: Floats) -> Floats:
        """Keep amounts from falling below zero, and drop the axis of targets if y had none."""
        values = np.maximum(values, np.where(self._amounts, 0, -np.inf)[:, None])
        return values.reshape(len(values), *self._shape_of_y, -1)

    def _joint_columns(self, y: Any, n_targets: int) -> tuple[str, ...] | None:
        """X's names and y's. Targets without names of their own are called y, or y0, y1, …"""
        plain = ("y",) if n_targets == 1 else tuple(f"y{j}" for j in range(n_targets))
        for names in (column_names(y) or (getattr(y, "name", None),), plain):
            joint = (*(term_names(self._schema) if self._schema.names else [None]), *names)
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
