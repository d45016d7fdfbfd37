"""How well each candidate type fits its column within given groups. Smaller scores are better."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.sample import Sample
from mixtura._equations import TINY_COUNT, effective_counts
from mixtura._model.variables import Variable, separate_parts
from mixtura._rows import Block

_ROWS_PER_COLUMN = 5  # With fewer, correlations are mostly noise.


class _Normal(NamedTuple):
    log_likelihood: float
    residuals: Floats  # (n,), weighted and of length 1, with 0 for a gap.


def column_scores(
    sample: Sample,
    gamma: Floats,
    options: Sequence[Sequence[Variable]],
    now: Sequence[Variable] | None,
    charge: float,
) -> list[Floats]:
    """For each column's options, −2 Σ γ log p(x | z) plus the charge for each parameter.

    Only Gaussian and lognormal columns can be correlated given z. With the types that the columns
    have `now`, those two are credited with what the other columns say about them.
    """
    X, weights = sample.rows.X[0].astype(np.float64), sample.weights[0] / sample.unit[0]
    gamma, steps = gamma * weights, sample.resolution.step[0]
    normals = {
        (j, variable.type): _normal(X[:, j], gamma, steps[j], variable.is_logged)
        for j, own in enumerate(options)
        for variable in own
        if variable.is_joint
    }
    credits = _credits(normals, now, weights.sum(), charge) if now else {}

    def score(j: int, variable: Variable) -> float:
        if not variable.is_joint:
            log_likelihood, n_parameters = _separate(X[:, j], gamma, variable)
            return -2 * log_likelihood + charge * n_parameters
        key = j, variable.type
        return -2 * normals[key].log_likelihood + charge * 2 * len(gamma) - credits.get(key, 0)

    return [
        np.nan_to_num([score(j, v) for v in own], nan=np.inf) if len(own) > 1 else np.zeros(1)
        for j, own in enumerate(options)
    ]


def _normal(x: Floats, gamma: Floats, step: float, logarithmic: bool) -> _Normal:
    observed = ~np.isnan(x)
    y, gamma = np.log(x[observed]) if logarithmic else x[observed], gamma[:, observed]
    N = effective_counts(gamma)
    means = gamma @ y / N
    residuals = y - means[:, None]
    variances = np.vecdot(gamma, residuals**2) / N
    # As if each group had one more row, of the pooled variance, so that a tiny one says little.
    pooled = N @ variances / N.sum() + TINY_COUNT
    rounding = step / 2 / (np.exp(means) if logarithmic else 1)
    sound = np.maximum((N * variances + np.minimum(pooled, 100 * variances)) / (N + 1), rounding**2)
    sound += 1e-6 * pooled
    log_likelihood = -0.5 * N @ (np.log(2 * np.pi * sound) + variances / sound)
    weights, standardised = gamma.sum(axis=0), np.zeros(len(x))
    standardised[observed] = (gamma * residuals).T @ sound**-0.5 / np.sqrt(weights + TINY_COUNT)
    standardised /= np.linalg.norm(standardised) + TINY_COUNT
    return _Normal(log_likelihood - (weights @ y if logarithmic else 0), standardised)


def _credits(
    normals: dict[tuple[int, str], _Normal], now: Sequence[Variable], n: float, charge: float
) -> dict[tuple[int, str], float]:
    """−n log(1 − R²) of a regression on the other columns' residuals, if that pays its charge."""
    present = {
        j: own for (j, kind), own in normals.items() if kind == now[j].type or not now[j].is_joint
    }
    if not 1 < len(present) <= n / _ROWS_PER_COLUMN:
        return {}
    R, places = np.array([own.residuals for own in present.values()]), list(present)
    P = np.linalg.inv(R @ R.T + 1e-6 * np.eye(len(R)))

    def credit(j: int, residuals: Floats) -> float:
        i, correlations = places.index(j), R @ residuals
        correlations[i] = 0
        slopes = P @ correlations
        explained = correlations @ slopes - slopes[i] ** 2 / P[i, i]
        return max(-n * np.log(max(1 - explained, 1e-6)) - charge * (len(R) - 1), 0)

    return {key: credit(key[0], own.residuals) for key, own in normals.items()}


@np.errstate(all="ignore")
def _separate(x: Floats, gamma: Floats, variable: Variable) -> tuple[float, int]:
    (part,), gamma = separate_parts([variable]), gamma[None]
    encoded, N = part.encode(Block(x[None, :, None])), effective_counts(gamma)
    parameters: Any = None
    for _ in range(variable.n_steps):
        parameters = part.maximise(part.statistics(parameters, encoded, gamma, N), N, parameters)
    log_likelihood = float(np.vdot(gamma, part.log_density(parameters, encoded)))
    return log_likelihood, int(part.n_parameters(np.array([gamma.shape[1]]))[0])
