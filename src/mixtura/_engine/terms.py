"""The correlated columns as plain arrays, as the compiled pass and the PyTorch pass take them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.forms import as_stack, from_stack
from mixtura._engine.results import Totals
from mixtura._equations import TINY_COUNT
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.normal import Moments, Normal
from mixtura._parts.part import Part

# A mean that moved further than this many standard deviations has cost its variance digits.
FAR = 300.0


class Terms(NamedTuple):
    """log p(x, z_k = 1) = constant_k − ½ |W_k (x − μ_k)|², for one candidate or for a batch."""

    constants: Floats  # One per state of z: the K components, then noise if there is any.
    means: Floats
    whiteners: Floats  # (K, d, d) and lower triangular, or (K, 1, d) if diagonal.
    noise_log_widths: Floats  # Sides of the noise box; empty without noise.
    degrees: Floats  # Each component's ν, if Student's t takes the Gaussian's place; or empty.

    @staticmethod
    def of(model: Model, estimate: Estimate) -> "Terms":
        B, K, joint = len(model), model.K, model.parts[0]
        if not joint.is_joint:
            shapes = (K, 0), (K, 1, 0), (0,), (0,)
            return Terms(estimate.log_weights.copy(), *(np.empty((B, *own)) for own in shapes))
        normal = Normal(*estimate.parts[0][:2])
        degrees = estimate.parts[0].degrees if joint.has_tails else np.empty((B, 0))
        widths = np.empty((B, 0)) if model.noise is None else model.noise
        log_peaks = normal.log_peak
        if model.has_noise:
            log_peaks = np.column_stack([log_peaks, -widths.sum(axis=1)])
        W = as_stack(normal.covariances.whiteners)
        with np.errstate(invalid="ignore"):
            constants = estimate.log_weights + log_peaks
        return Terms(
            *(np.array(array, order="C") for array in (constants, normal.means, W, widths, degrees))
        )


# From terms and centres (B, K, d) to three sums, each over the batch: Σ γ for each state followed
# by the log-likelihood and the entropy; Σ γ r; and Σ γ r rᵀ, with r = x − centre. For Student's t,
# γ E[u] weighs the last two, and the first ends with Σ γ E[u] and Σ γ E[log u] of each component.
Sums: TypeAlias = Callable[[Terms, Floats], tuple[Floats, Floats, Floats]]


def is_gaussian(model: Model, n_columns: int) -> bool:
    """Whether the model is one Gaussian part over all columns, so that terms describe it."""
    return is_elliptical(model, n_columns) and not model.parts[0].has_tails


def is_elliptical(model: Model, n_columns: int) -> bool:
    """The same, where the part may also be Student's t."""
    return has_terms(first := model.parts[0]) and first.columns == tuple(range(n_columns))


def has_terms(part: Part[Any, Any]) -> bool:
    return type(part) is Gaussian or part.has_tails


@np.errstate(all="ignore")
def totals_from(sums: Sums, model: Model, estimate: Estimate, statistics: bool) -> Totals:
    """Moments are summed about the current means, which keeps data at 1e9 ± 1 exact."""
    terms = Terms.of(model, estimate)
    centres = terms.means if statistics else terms.means[:, :0].copy()
    (scalars, first, second), n_scalars = sums(terms, centres), terms.constants.shape[1] + 2
    scalars, of_tails = scalars[:, :n_scalars], scalars[:, n_scalars:]
    failed = ~(terms.constants < np.inf).all(axis=1)
    N, log_likelihood = scalars[:, :-2] + TINY_COUNT, np.where(failed, np.nan, scalars[:, -2])
    if not statistics or not model.parts[0].is_joint:
        return Totals(Statistics(N, ()), log_likelihood, scalars[:, -1])

    counts = N[:, : model.K]
    sizes = of_tails[:, ::2] + TINY_COUNT if of_tails.size else counts
    found: Any = _central(sizes, centres, first, second)
    jumped = np.square(found.means - centres) > FAR**2 * found.scatter.diagonal
    # A component that has next to none of these rows adds next to nothing to the whole.
    if (jumped.any(axis=2) & (sizes > 1e-9 * sizes.max())).any():
        found = _central(sizes, found.means, *sums(terms, found.means)[1:])
    if of_tails.size:
        from mixtura._parts.student import ScaledMoments  # It needs SciPy, which is slow to load.

        found = ScaledMoments.of(found, counts, sizes, of_tails[:, 1::2])
    return Totals(Statistics(N, (found,)), log_likelihood, scalars[:, -1])


def _central(N: Floats, centres: Floats, first: Floats, second: Floats) -> Moments:
    shift, about_centres = first / N[..., None], from_stack(second / N[..., None, None])
    S = type(about_centres)(about_centres.values - about_centres.outer(shift).values)
    return Moments(centres + shift, S).resolvable()
