"""Where a run of EM starts, if no search is to find that."""

from dataclasses import replace

import numpy as np

from mixtura._batch import mapped, take
from mixtura._fit.problem import Problem
from mixtura._fit.specification import Procedure, Start
from mixtura._model.mixture import Mixture, matrices_of
from mixtura._parts.factor import Factor
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Statistics
from mixtura._parts.normal import Moments
from mixtura._search import policy, starts
from mixtura._search.coordinates import coordinates

_MOST_CELLS_FOR_A_GIVEN_METHOD = 1 << 26


def start_at(mixture: Mixture) -> Start:
    noise_share = mixture.noise.weight if mixture.noise else None
    return Start(mixture.weights, mixture.means, matrices_of(mixture), noise_share)


def first_estimate(problem: Problem, procedure: Procedure, attempt: int = 0) -> Estimate:
    """The user's start, with what it lacks taken from a partition."""
    model, (weights, means, covariances, noise_share, estimate) = (
        problem.model,
        procedure.start or Start(),
    )
    if estimate is not None:
        return estimate
    if weights is None or means is None or covariances is None:
        statistics = first_partition(problem, procedure, attempt)
        # Where a variational fit starts from K rows, just those are its evidence so far.
        unscaled = (
            model.is_bayesian and procedure.textbook and statistics.counts.sum() < model.K + 1e-6
        )
        rest = model.maximise(statistics if unscaled else statistics.scaled_to(problem.weight))
        if procedure.start is None:
            return rest
        normal = take(rest.parts[0], 0)
        weights = rest.weights[0, : model.K] if weights is None else weights
        means = normal.means if means is None else means
        covariances = normal.covariances.matrices if covariances is None else covariances

    weights = weights / weights.sum()
    if model.has_noise:
        share = noise_share or policy.NOISE_SHARE
        weights = np.append((1 - share) * weights, share)
    (part,) = model.parts
    assert isinstance(part, Gaussian | Factor)
    return Estimate.of(weights[None], (part.given(np.array(means)[None], take(covariances, None)),))


def first_partition(problem: Problem, procedure: Procedure, attempt: int) -> Statistics:
    model, sample, data = problem.model, problem.sample, problem.tables[0]
    if procedure.partition is not None:
        small = data.n_rows * data.n_columns <= _MOST_CELLS_FOR_A_GIVEN_METHOD
        rows = data.all_rows() if small else sample.rows.table(0)
        filled = np.where(np.isnan(rows.X), sample.resolution.centre, rows.X)
        statistics = procedure.partition(replace(rows, X=filled, reused=False).stack, model)
        return starts.with_noise(statistics, model)

    if procedure.start is not None and (means := procedure.start.means) is not None:
        counts, (moments,) = starts.from_partition(sample, model, starts.nearest_to(sample, means))
        if not isinstance(moments, Moments):
            return Statistics(counts + sample.unit, (moments,))
        # One pooled scatter, since some of the means may have no row near them.
        pooled = mapped(
            lambda S: S.repeat(model.K, axis=1), moments.scatter.pooled(counts[:, : model.K])
        )
        return Statistics(counts + sample.unit, (Moments(means[None], pooled),))

    Z, rng = coordinates(sample, model.K), np.random.default_rng([procedure.seed, attempt])
    return starts.from_k_means(sample, Z, model, range(1), policy.Effort(1), rng)[0]
