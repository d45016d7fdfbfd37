"""A joint mixture of predictors and targets, chosen and widened for p(y | x)."""

from collections.abc import Sequence

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import joined
from mixtura._fit.scales import Scaled
from mixtura._fit.specification import Specification
from mixtura._fit.validation import HeldOut, fit_validated, row_weights
from mixtura._model.conditional import Conditionals
from mixtura._model.mixture import Mixture
from mixtura._search import prediction

_HALVINGS = 12  # They find the factor to a part in a thousand.
_LONG_TAIL = 2.5  # The 95th percentile over the median. It is 1.9 for a uniform law from zero.


def fit_regression(
    table: Scaled, n_targets: int, asked: Specification, seed: int
) -> tuple[Mixture, Floats, bool]:
    """Return the mixture, each target's factor on its deviations, and whether rows show in it."""
    targets = range(table.data.n_columns)[-n_targets:]
    density, held_out, _, reveals_rows = fit_validated(table.data, asked, seed, targets)
    spread = _spread(held_out, targets) if held_out else np.ones(n_targets)
    return table.as_given(density), spread, reveals_rows


def is_amount(y: Floats) -> bool:
    """Return whether values crowd towards zero from above, so that zero must be their bound."""
    median, high = np.nanquantile(y, [0.5, 0.95])
    return bool(np.nanmin(y) >= 0 and high > _LONG_TAIL * median)


def outline(mixture: Mixture) -> Mixture:
    """Return the Gaussian with the mixture's moments, a little thicker where that is flat.

    A row beyond its smallest ellipsoid around the fitted ones is an extrapolation.
    """
    mean = mixture.weights @ mixture.means
    offsets = mixture.means - mean
    S = np.average(mixture.covariances + offsets[:, None] * offsets[..., None], 0, mixture.weights)
    return Mixture([1], mean[None], (S + prediction.THICKNESS * np.diag(S.diagonal()))[None])


def _spread(held_out: HeldOut, targets: Sequence[int]) -> Floats:
    """Return the factors with which central intervals cover the right share of held-out rows.

    Fitted parameters are taken as true, so on few rows the mixture's own intervals are too narrow.
    """
    given = joined([Conditionals.of(density, rows.X, targets) for density, rows in held_out])
    y = np.concatenate([rows.X[:, targets] for _, rows in held_out])
    weights, coverages = row_weights(held_out)[:, None] * ~np.isnan(y), prediction.COVERAGES
    # As in conformal prediction, the new row counts too, and may lie outside.
    needed = np.minimum(np.mean(coverages) * (weights.sum(axis=0) + 1), weights.sum(axis=0) - 1e-9)
    low, high = (np.full(len(targets), bound) for bound in prediction.SPREAD_BOUNDS)
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high)
        inside = np.abs(2 * given.widened(middle).cdf(y) - 1)[..., None] <= coverages
        narrow = (weights * inside.mean(axis=2)).sum(axis=0) < needed
        low, high = np.where(narrow, middle, low), np.where(narrow, high, middle)
    return np.where(weights.any(axis=0), high, 1.0)
