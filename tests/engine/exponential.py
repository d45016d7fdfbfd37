"""Waiting times: columns that are independent and exponential, given z."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixtura._parts.part import Part


class Averages(NamedTuple):
    observed: np.ndarray  # (B, K, columns): the share of a component's cells that are no gap.
    time: np.ndarray  # The mean of x, with 0 for a gap.


@dataclass(frozen=True, eq=False)
class Exponential(Part):
    """p(x | z_k) = λ_k exp(−λ_k x). Its parameters are the (B, K, columns) rates λ."""

    def log_density(self, rates, x):
        return np.log(rates) @ ~np.isnan(x) - rates @ np.nan_to_num(x)

    def statistics(self, given, x, gamma, N):
        shares = gamma / N[..., None]
        return Averages(shares @ ~np.isnan(x).mT, shares @ np.nan_to_num(x).mT)

    def maximise(self, averages, N, previous):
        return (averages.observed + 1e-100) / (averages.time + 1e-100)

    def sample(self, rates, z, rng):
        return rng.exponential(1 / rates[z])

    def n_parameters(self, K):
        return K * len(self.columns)
