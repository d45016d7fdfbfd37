"""Maximum a posteriori adaptation (Reynolds, Quatieri and Dunn 2000)."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import take
from mixtura._covariance.forms import Matrices
from mixtura._data.dataset import Dataset
from mixtura._data.labels import check_labels
from mixtura._fit.result import required_result
from mixtura._fit.specification import parameter_names
from mixtura._model.mixture import Mixture, arguments_of, density_of, is_gaussian, matrices_of
from mixtura._model.parameters import covariance_arguments
from mixtura._parts.analyser import JointMoments
from mixtura._parts.factor import Factor
from mixtura._parts.normal import Moments
from mixtura._sources.fitted import open_for_mixture
from mixtura._threads import thread_pool


def adapt(
    mixture: Any,
    X: Any,
    relevance: float = 16,
    *,
    parameters: str | Iterable[str] = "means",
    sample_weight: Any = None,
    labels: Any = None,
    errors: Any = None,
) -> Mixture:
    """Return a mixture moved towards a few new rows. A component that they miss stays put.

    A component that takes N of the rows moves the share N / (N + relevance) of the way to them.

    Parameters
    ----------
    mixture : a `Mixture`, or a fitted estimator. It is not changed.
    X, sample_weight, labels, errors : anything that `GaussianMixture.fit` takes.
    relevance : the number of rows that each component's old parameters are worth.
    parameters : those to move, of "weights", "means" and "covariances".

    Examples
    --------
    >>> from mixtura import Mixture, adapt
    >>> general = Mixture([0.5, 0.5], [0, 10], [1, 1])
    >>> adapt(general, [1.0] * 16).means.ravel().round(2)
    array([ 0.5, 10. ])
    """
    if not isinstance(mixture, Mixture):
        mixture = required_result(mixture, "adapt").mixture
    if not is_gaussian(mixture):
        raise ValueError("adapt takes a Gaussian mixture, without column types or Student's tails.")
    if not isinstance(relevance, Real) or not float(relevance) >= 0:
        raise ValueError(f"relevance must be a number of rows, 0 or more, not {relevance!r}.")
    moved, K = parameter_names("parameters", parameters), mixture.n_components

    opened = open_for_mixture(mixture, X, sample_weight, labels, errors)
    data = Dataset.of(opened.source, opened.schema, partial=True)
    check_labels(data.n_labelled, K)
    model, estimate = density_of(mixture).for_errors(opened.has_errors)
    with thread_pool():
        counts, (found,) = data.source.expect(model, estimate).statistics
    N, part = counts[:, :K], model.parts[0]
    alpha = N / (N + max(relevance, 1e-30))

    arguments, means = arguments_of(mixture), mixture.means[None]
    old = _moments_of(part, means, take(matrices_of(mixture), None))
    pooled = part.pooled(old, found, alpha)
    if "weights" in moved:
        weights = (alpha * N / counts.sum() + (1 - alpha) * mixture.weights)[0]
        arguments["weights"] = weights * (mixture.weights.sum() / weights.sum())
    if "means" in moved:
        arguments["means"] = pooled.means[0]
    if "covariances" in moved:
        about_means = pooled if "means" in moved else pooled.about(means)
        arguments |= covariance_arguments(take(_covariances_of(part, about_means, N), 0))
    return Mixture(**arguments)


def _moments_of(part: Any, means: Floats, covariances: Any) -> Moments | JointMoments:
    """Those that the components' own rows would have."""
    if isinstance(part, Factor):
        return JointMoments.implied(means, covariances)
    return Moments(means, covariances)


def _covariances_of(part: Any, moments: Any, N: Floats) -> Matrices:
    if isinstance(part, Factor):
        return replace(part, floor=np.zeros(1)).maximise(moments, N, None).covariances
    return moments.scatter
