"""The generalised logarithm, which takes the skew out of a column of either sign."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mixtura._arrays import Floats

_LARGEST = 700  # The exponential of more would overflow.


@dataclass(frozen=True)
class Logarithm:
    """y = arcsinh((x − c) / s) + log(s / 2), so that x = c + e^y − (s / 2)² e^−y.

    It is linear within the width s of the centre c, and logarithmic beyond, on both sides. With no
    width, it is log(x − c). If y is Gaussian, x has Johnson's (1949) distribution S_U.
    """

    centre: float = 0.0
    width: float = 0.0

    @np.errstate(divide="ignore", invalid="ignore")
    def of(self, x: Any) -> Floats:
        if not self.width:
            return np.log(x - self.centre)
        return np.arcsinh((x - self.centre) / self.width) + math.log(self.width / 2)

    def inverse(self, y: Any) -> Floats:
        rising, falling = self.halves(np.clip(y, -_LARGEST, _LARGEST))
        return self.centre + rising - falling

    @np.errstate(invalid="ignore")
    def log_slope(self, y: Floats) -> Floats:
        """Return log dy/dx."""
        if not self.width:
            return -y
        t = np.abs(y - self._log_square / 2)  # dx/dy = s cosh t
        return -self._log_square / 2 - t - np.log1p(np.exp(-2 * t))

    @np.errstate(over="ignore")
    def halves(self, mean: Floats, variance: Any = 0.0) -> tuple[Floats, Floats]:
        """Return the means of e^y and of (s / 2)² e^−y, for a Gaussian y."""
        rising = np.exp(mean + variance / 2)
        if not self.width:
            return rising, np.zeros_like(rising)
        return rising, np.exp(self._log_square - mean + variance / 2)

    @np.errstate(over="ignore", invalid="ignore")
    def moments(self, mean: Floats, variance: Any) -> tuple[Floats, Floats]:
        """Return the mean and the variance of x, from those of a Gaussian y."""
        u, w = self.halves(mean, variance)
        cross = 2 * u * w * np.expm1(-variance) if self.width else 0
        return self.centre + u - w, (u**2 + w**2) * np.expm1(variance) - cross

    @property
    def _log_square(self) -> float:
        return 2 * math.log(self.width / 2)


NATURAL = Logarithm()
Logged: TypeAlias = Mapping[int, Logarithm]  # By column.


@np.errstate(all="ignore")
def on_scales(x: Floats, scales: Sequence[Logarithm | None]) -> tuple[Floats, Floats]:
    """Return y and log dy/dx, as (scales, n) arrays. None leaves x as it is."""
    if not all(own and own.width for own in scales):
        Y = np.array([own.of(x) if own else x for own in scales])
        pairs = zip(scales, Y, strict=True)
        return Y, np.array([own.log_slope(y) if own else 0 * y for own, y in pairs])
    c, s = np.array([(own.centre, own.width) for own in scales if own]).T[..., None]
    z = (x - c) / s
    root = np.sqrt(1 + z * z)  # NumPy's logarithm is several times as fast as its arcsinh.
    return np.copysign(np.log(np.abs(z) + root), z) + np.log(s / 2), -np.log(s * root)


def logarithms(X: Floats, logged: Logged) -> Floats:
    """Return a copy of the values (…, d), with these columns' logarithms in their place."""
    Y = np.array(X, np.float64)
    for j, logarithm in logged.items():
        Y[..., j] = logarithm.of(Y[..., j])
    return Y


def antilogarithms(Y: Floats, logged: Logged) -> Floats:
    """The inverse of `logarithms`."""
    X = np.array(Y, np.float64)
    for j, logarithm in logged.items():
        X[..., j] = logarithm.inverse(X[..., j])
    return X


def log_jacobian(Y: Floats, logged: Logged) -> Floats:
    """Return log |dy/dx| for each row of logarithms, over its observed cells."""
    total = np.zeros(Y.shape[:-1])
    for j, logarithm in logged.items():
        total += np.where(np.isnan(Y[..., j]), 0, logarithm.log_slope(Y[..., j]))
    return total
