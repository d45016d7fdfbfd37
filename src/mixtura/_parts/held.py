"""Mixtures of which some parameters are known, and are held while EM fits the others."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import mapped
from mixtura._covariance.forms import Matrices
from mixtura._parts.model import Estimate, Model, Statistics


class Known(NamedTuple):
    """The parameters of one mixture that are held. What is None is free."""

    weights: Floats | None = None
    means: Floats | None = None
    covariances: Matrices | None = None
    independent: tuple[Any, ...] | None = None  # The parameters of every part but the joint one.


@dataclass(frozen=True, eq=False)
class Held(Model):
    """A model whose M step leaves the known parameters as they are."""

    known: Known = Known()  # noqa: RUF009

    @staticmethod
    def of(model: Model, known: Known) -> "Held":
        return Held(**{own.name: getattr(model, own.name) for own in fields(model)}, known=known)

    def maximise(self, statistics: Statistics, previous: Estimate | None = None) -> Estimate:
        """The M step. The covariances are taken about the means as held."""
        known = mapped(lambda array: array[None].repeat(len(self), 0), self.known)
        held = (_as_held(*own, known) for own in zip(self.parts, statistics.parts, strict=True))
        free = super().maximise(statistics._replace(parts=tuple(held)), previous)
        independent = iter(known.independent or ())
        parts = tuple(
            _with_known(part, found, known) if part.is_joint else next(independent, found)
            for part, found in zip(self.parts, free.parts, strict=True)
        )
        if known.weights is None:
            return Estimate.of(free.weights, parts, statistics)
        noise = free.weights[:, self.K :]  # It keeps its own share, and the rest their ratios.
        shares = known.weights / known.weights.sum(axis=1, keepdims=True)
        weights = np.hstack([shares * (1 - noise.sum(axis=1, keepdims=True)), noise])
        return Estimate.of(weights, parts, statistics)

    @property
    def is_plain(self) -> bool:
        return False


def _as_held(part: Any, averages: Any, known: Known) -> Any:
    """Return the statistics from which the part's free parameters follow."""
    if part.is_joint and known.means is not None:
        averages = averages.about(known.means)
    return averages if known.covariances is None else part.unexpanded(averages)


def _with_known(part: Any, found: Any, known: Known) -> Any:
    means = found.means if known.means is None else known.means
    if known.covariances is None:
        return found._replace(means=means)
    return found._replace(**part.given(means, known.covariances)._asdict())
