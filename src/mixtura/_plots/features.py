"""A model's columns as axes to draw on, and a Gaussian mixture that stands for it on them.

Each type chooses its axes: a skewed column is drawn in logarithms, and a category as 0 or 1. The
stand-in only places ellipses, profiles and projections. Colours and histograms come from the model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.forms import Diagonal
from mixtura._covariance.low_rank import LowRank
from mixtura._model.marginals import Marginal
from mixtura._model.mixture import Mixture, density_of, emissions_of, is_gaussian
from mixtura._model.noise import Noise
from mixtura._parts.uniform import Uniform
from mixtura._plots.grouping import Grouping
from mixtura._plots.palette import column_titles
from mixtura._types.axes import Axis, Indicator
from mixtura._types.variable import Summary, Variable

_N_DRAWS = 4_000  # From the model, to find each independent column's range.
_JITTER_VARIANCE = 0.03  # In squared steps. No component of a coarse column is drawn thinner.
_OUTSIDE_ELLIPSE = 0.05


@dataclass(frozen=True, eq=False)
class PlotFeature:
    """A column on one of its axes. Its marginal is by component, and its methods by group."""

    column: int
    name: str
    marginal: Marginal
    axis: Axis
    noise: Uniform | None
    grouping: Grouping

    @property
    def variable(self) -> Variable:
        return self.marginal.variable

    @property
    def title(self) -> str:
        return self.axis.title(self.name)

    @property
    def level(self) -> int | None:
        """The place of the level that the axis indicates, if it is such an axis."""
        return self.axis.level if isinstance(self.axis, Indicator) else None

    @property
    def is_normal(self) -> bool:
        """Whether each component is exactly Gaussian on the axis."""
        return self.variable.is_joint and "degrees" not in self.marginal.parameters

    def cdf(self, x: Floats) -> Floats:
        """Return the (n, states) probabilities of a value up to each of the x."""
        of_groups = self.grouping.averaged(self.marginal.cdf(x))
        return np.column_stack([of_groups, *([self.noise.cdf(x)] if self.noise else [])])

    def summaries(self) -> list[Summary]:
        return self.grouping.summaries(self.marginal)

    def masses_at(self, value: float) -> Floats:
        """Return each state's probability of just this value."""
        return np.diff(self.cdf(np.array([np.nextafter(value, -np.inf), value])), axis=0)[0]


def features_of(mixture: Mixture, grouping: Grouping) -> tuple[PlotFeature, ...]:
    """Return the axes of all columns, in the columns' order."""
    draws, marginals = _draws(mixture), emissions_of(mixture).marginals
    uniforms = density_of(mixture).uniforms(mixture.noise)
    return tuple(
        PlotFeature(j, name, own, axis, uniforms[j] if uniforms else None, grouping)
        for j, (name, own) in enumerate(zip(column_titles(mixture), marginals, strict=True))
        for axis in own.variable.axes(own.parameters, mixture.weights, draws[:, j])
    )


def for_model(features: Sequence[PlotFeature], mixture: Mixture) -> tuple[PlotFeature, ...]:
    """Return the same axes for another mixture of the same types."""
    marginals, grouping = emissions_of(mixture).marginals, Grouping.of(mixture)
    return tuple(
        replace(own, marginal=marginals[own.column], grouping=grouping) for own in features
    )


def on_axes(features: Sequence[PlotFeature], X: Floats) -> Floats:
    """Return the rows with a column for each feature."""
    if all(own.axis == Axis() for own in features):
        return X
    return np.column_stack([own.axis.drawn(X[:, own.column].astype(float)) for own in features])


def stand_in(mixture: Mixture, features: Sequence[PlotFeature]) -> Mixture:
    """Return the Gaussian mixture with the model's means and spreads on these axes."""
    if is_gaussian(mixture):
        return mixture
    draws = _draws(mixture)
    means, variances = np.transpose([_moments(f, draws[:, f.column]) for f in features], (1, 2, 0))
    if noise := mixture.noise:  # Only the correlated columns' curves are drawn from the stand-in.
        reach = 2 * np.sqrt(variances)
        around = np.array([(means - reach).min(axis=0), (means + reach).max(axis=0)])
        box = on_axes(features, np.array([noise.low, noise.high]))
        is_joint = [own.variable.is_joint for own in features]
        noise = Noise(noise.weight, *np.where(is_joint, box, around))
    return Mixture(
        mixture.weights,
        means,
        **_covariances(mixture, features, variances),
        columns=_distinct([feature.title for feature in features]),
        classes=mixture.classes,
        noise=noise,
    )


def _draws(mixture: Mixture) -> Floats:
    """Return as many rows from each component, or none if all columns are correlated."""
    if not emissions_of(mixture).independent:
        return np.empty((0, mixture.n_columns))
    K, rng = mixture.n_components, np.random.default_rng(0)
    return density_of(mixture).draw(np.arange(max(_N_DRAWS // K, 50) * K) % K, None, rng)


def _moments(feature: PlotFeature, draws: Floats) -> tuple[Floats, Floats]:
    """Return each component's mean and variance on the axis."""
    marginal, variable = feature.marginal, feature.variable
    if feature.level is not None:
        p = marginal["probabilities"][:, feature.level]
        return p, np.maximum(p * (1 - p), _JITTER_VARIANCE)
    if variable.is_joint:
        unit = math.log(10) if variable.is_logged else 1
        widening = _widening(marginal.parameters.get("degrees"))
        return marginal["mean"] / unit, marginal["variance"] * widening / unit**2
    x = variable.values if variable.levels else np.unique(draws)
    y, masses = feature.axis.drawn(x), np.diff(marginal.cdf(x), axis=0, prepend=0)
    masses[-1] += 1 - masses.sum(axis=0)
    mean = y @ masses
    step = float(np.diff(np.sort(y)).min()) if len(y) > 1 else 1
    least = max(_JITTER_VARIANCE * step**2, (float(np.ptp(y)) / 200) ** 2)
    return mean, np.maximum((masses * np.square(y[:, None] - mean)).sum(axis=0), least)


def _widening(degrees: Floats | None) -> Floats | float:
    """Return the factor on a t's scale that makes a Gaussian's ellipse hold 95% of the t."""
    if degrees is None:
        return 1.0
    return degrees * (_OUTSIDE_ELLIPSE ** (-2 / degrees) - 1) / (-2 * math.log(_OUTSIDE_ELLIPSE))


def _covariances(
    mixture: Mixture, features: Sequence[PlotFeature], variances: Floats
) -> dict[str, Any]:
    """Return the stand-in's arguments for these variances, with the model's correlations."""
    joint = np.flatnonzero([feature.variable.is_joint for feature in features])
    correlated = emissions_of(mixture).correlated
    if correlated is None or isinstance(S := correlated.matrices, Diagonal):
        return {"covariances": variances[:, None]}
    scales = np.sqrt(variances[:, joint] / S.diagonal)
    if isinstance(S, LowRank):
        W, psi = np.zeros((*variances.shape, S.rank)), variances.copy()
        W[:, joint], psi[:, joint] = S.loadings * scales[..., None], S.uniquenesses * scales**2
        return {"loadings": W, "uniquenesses": psi}
    covariances = Diagonal(variances).dense.copy()
    covariances[:, joint[:, None], joint] = S.dense * scales[:, None] * scales[..., None]
    return {"covariances": covariances}


def _distinct(titles: Sequence[str]) -> list[str]:
    """Return the titles made different, since a user's column may have a feature's name."""
    found = dict[str, None]()
    for title in titles:
        while title in found:
            title += " "
        found[title] = None
    return list(found)
