"""Gaussian mixtures as plain arrays, as the compiled pass and the PyTorch pass take them."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.forms import as_stack, from_stack
from mixtura._engine.results import Totals
from mixtura._equations import TINY_COUNT
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.normal import Moments

# A mean that moved further than this many standard deviations has cost its variance digits.
FAR = 300.0


class Terms(NamedTuple):
    """log p(x, z_k = 1) = constant_k − ½ |W_k (x − μ_k)|², for one candidate or for a batch."""

    constants: Floats  # One per state of z: the K components, then noise if there is any.
    means: Floats
    whiteners: Floats  # (K, d, d) and lower triangular, or (K, 1, d) if diagonal.
    noise_log_widths: Floats  # Sides of the noise box; empty without noise.

    @staticmethod
    def of(model: Model, estimate: Estimate) -> "Terms":
        (normal,) = estimate.parts
        widths = np.empty((len(model), 0)) if model.noise is None else model.noise
        log_peaks = normal.log_peak
        if model.has_noise:
            log_peaks = np.column_stack([log_peaks, -widths.sum(axis=1)])
        W = as_stack(normal.covariances.whiteners)
        with np.errstate(invalid="ignore"):
            constants = estimate.log_weights + log_peaks
        return Terms(
            *(np.array(array, order="C") for array in (constants, normal.means, W, widths))
        )


# From terms and centres (B, K, d) to three sums, each over the batch: Σ γ for each state followed
# by the log-likelihood and the entropy; Σ γ r; and Σ γ r rᵀ, with r = x − centre.
Sums: TypeAlias = Callable[[Terms, Floats], tuple[Floats, Floats, Floats]]


def is_gaussian(model: Model, n_columns: int) -> bool:
    """Whether the model is one Gaussian part over all columns, so that terms describe it."""
    first = model.parts[0]
    return type(first) is Gaussian and first.columns == tuple(range(n_columns))


@np.errstate(all="ignore")
def totals_from(sums: Sums, model: Model, estimate: Estimate, statistics: bool) -> Totals:
    """Moments are summed about the current means, which keeps data at 1e9 ± 1 exact."""
    terms = Terms.of(model, estimate)
    centres = terms.means if statistics else terms.means[:, :0].copy()
    scalars, first, second = sums(terms, centres)
    failed = ~(terms.constants < np.inf).all(axis=1)
    N, log_likelihood = scalars[:, :-2] + TINY_COUNT, np.where(failed, np.nan, scalars[:, -2])
    if not statistics:
        return Totals(Statistics(N, ()), log_likelihood, scalars[:, -1])

    sizes = N[:, : model.K]
    found = _central(sizes, centres, first, second)
    jumped = np.square(found.means - centres) > FAR**2 * found.scatter.diagonal
    # A component that has next to none of these rows adds next to nothing to the whole.
    if (jumped.any(axis=2) & (sizes > 1e-9 * sizes.max())).any():
        found = _central(sizes, found.means, *sums(terms, found.means)[1:])
    return Totals(Statistics(N, (found,)), log_likelihood, scalars[:, -1])


def _central(N: Floats, centres: Floats, first: Floats, second: Floats) -> Moments:
    shift, about_centres = first / N[..., None], from_stack(second / N[..., None, None])
    S = type(about_centres)(about_centres.values - about_centres.outer(shift).values)
    return Moments(centres + shift, S).resolvable()
