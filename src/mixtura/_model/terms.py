"""From parameters to what a pass needs."""

import math

import numpy as np

from mixtura._arrays import Floats, Stack
from mixtura._kernel.layout import Terms
from mixtura._kernel.matrices import whiten

LOG_2PI = math.log(2 * math.pi)
NO_NOISE = np.empty(0)


class SingularCovarianceError(ValueError):
    """A covariance is not positive definite."""

    def __init__(self, component: int) -> None:
        super().__init__(component)
        self.component = component

    def __str__(self) -> str:
        return f"The covariance of component {self.component} is not positive definite."


def gaussian_terms(
    log_weights: Floats, means: Floats, covariances: Stack, noise_log_widths: Floats = NO_NOISE
) -> tuple[Terms, Floats]:
    """The terms of log π_k + log N(x | μ_k, Σ_k), and log |Σ_k|."""
    whiteners, log_determinants = whiten(covariances)
    if math.isnan(sum(log_determinants.tolist())):
        raise SingularCovarianceError(int(np.isnan(log_determinants).argmax()))
    log_volumes = 0.5 * (means.shape[1] * LOG_2PI + log_determinants)
    if len(noise_log_widths):
        log_volumes = np.append(log_volumes, noise_log_widths.sum())
    return Terms(log_weights - log_volumes, means, whiteners, noise_log_widths), log_determinants
