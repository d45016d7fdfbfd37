"""Mixtures of which some parameters are known, and are held while EM fits the others."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import mapped
from mixtura._covariance.forms import Matrices
from mixtura._parts.model import Estimate, Model, Statistics


class Known(NamedTuple):
    """Of one mixture. What is None is free."""

    weights: Floats | None = None
    means: Floats | None = None
    covariances: Matrices | None = None


@dataclass(frozen=True, eq=False)
class Held(Model):
    """It has one part, which is Gaussian or a factor analyser."""

    known: Known = Known()  # noqa: RUF009

    @staticmethod
    def of(model: Model, known: Known) -> "Held":
        return Held(**{own.name: getattr(model, own.name) for own in fields(model)}, known=known)

    def maximise(self, statistics: Statistics, previous: Estimate | None = None) -> Estimate:
        """Only the covariances depend on another parameter: they are about the means as held."""
        weights, means, covariances = mapped(lambda a: a[None].repeat(len(self), 0), self.known)
        part: Any = self.parts[0]
        moments = statistics.parts[0] if means is None else statistics.parts[0].about(means)
        free = super().maximise(statistics._replace(parts=(moments,)), previous)
        found = free.parts[0] if means is None else free.parts[0]._replace(means=means)
        if covariances is not None:
            found = part.given(found.means, covariances)
        if weights is None:
            return Estimate.of(free.weights, (found,), statistics)
        noise = free.weights[:, self.K :]  # It keeps its own share, and the rest their ratios.
        weights = weights / weights.sum(axis=1, keepdims=True) * (1 - noise.sum(axis=1))[:, None]
        return Estimate.of(np.hstack([weights, noise]), (found,), statistics)

    @property
    def is_plain(self) -> bool:
        return False
