"""From a user's choices and a data set to a rule, and from an estimate back to a Mixture."""

from dataclasses import dataclass

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._fitting.degeneracy import Inspector
from mixtura._fitting.rule import Estimate, MaximumLikelihood
from mixtura._fitting.starts import NOISE_SHARE
from mixtura._limits import check_size
from mixtura._model.families import Family
from mixtura._model.mixture import Mixture
from mixtura._model.noise import Noise
from mixtura._wording import counted


@dataclass(frozen=True)
class Specification:
    n_components: int
    family: Family
    ridge: float | None = None  # None: add nothing, and hold covariances at the data's resolution.
    noise: bool | float = False  # True, or its density.

    def n_parameters(self, d: int) -> int:
        """With noise, its weight counts, and so does its density if that came from the data."""
        K = self.n_components
        n_noise = 2 if self.noise is True else 1 if self.noise else 0
        return K - 1 + K * d + self.family.n_parameters(K, d) + n_noise

    def check(self, data: Dataset) -> None:
        K = self.n_components
        check_size(K, data.n_columns, self.family.is_diagonal)
        if data.n_weighted < K:
            raise ValueError(
                f"Expected n_samples >= n_components: {counted(K, 'component')} cannot be fitted "
                f"to {counted(data.n_weighted, 'row')}; ask for fewer."
            )
        if data.n_labelled > K:
            raise ValueError(
                f"The labels are out of range: they need {counted(data.n_labelled, 'component')}, "
                f"but n_components is {K}."
            )

    def rule(self, data: Dataset) -> MaximumLikelihood:
        floor = self.inspector(data, 1.0).floor if self.ridge is None else None
        return MaximumLikelihood(self.family, floor, self.ridge or 0.0, self.noise_box(data))

    def inspector(self, data: Dataset, unit: float) -> Inspector:
        return Inspector(self.family, data.resolution, unit, ridged=self.ridge is not None)

    def noise_box(self, data: Dataset) -> Noise | None:
        """The bounding box; for a given density, scaled about its middle to have that volume."""
        if not self.noise:
            return None
        low, high = data.extremes
        widths = np.maximum(high - low, np.sqrt(2 * np.pi * data.resolution.finest) * (high == low))
        if self.noise is not True:
            widths *= np.exp(-(np.log(self.noise) + np.log(widths).sum()) / len(widths))
        margin = (widths - (high - low)) / 2
        return Noise(NOISE_SHARE, low - margin, high + margin)


def as_mixture(estimate: Estimate, box: Noise | None, data: Dataset) -> Mixture:
    K = len(estimate.means)
    return Mixture(
        estimate.weights[:K],
        estimate.means,
        estimate.covariances,
        columns=data.columns,
        classes=data.classes and data.classes + (None,) * (K - len(data.classes)),
        noise=box and Noise(estimate.weights[K], box.low, box.high),
    )
