"""From a mixture's components to its groups, each of which is a sum of components."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._inference.frames import Naming
from mixtura._model.marginals import Marginal
from mixtura._model.mixture import Mixture, arguments_of
from mixtura._model.posterior import cluster_responsibilities
from mixtura._types.variable import Summary

_QUANTILES = {"median": 0.5, "lower quartile": 0.25, "upper quartile": 0.75}
_BISECTIONS = 50
_BY_COMPONENT = ("weights", "means", "covariances", "loadings", "uniquenesses")


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each method takes values by component on the last axis, and gives them by group."""

    groups: Integers  # Of each component.
    weights: Floats  # Of each component.
    names: tuple[str, ...] | None = None  # Of each group.

    @staticmethod
    def of(mixture: Mixture, naming: Naming = Naming()) -> "Grouping":  # noqa: B008
        """Return the grouping. By default, each component is a group."""
        groups = np.array(naming.clusters or range(mixture.n_components))
        return Grouping(groups, mixture.weights, naming.names)

    @cached_property
    def is_regrouped(self) -> bool:
        return bool((self.groups != np.arange(len(self.groups))).any())

    @cached_property
    def is_joined(self) -> bool:
        return bool(self.groups.max() + 1 < len(self.groups))

    @cached_property
    def leaders(self) -> Integers:
        """The largest component of each group."""
        by_size = np.argsort(-self.weights, kind="stable")
        return by_size[np.unique(self.groups[by_size], return_index=True)[1]]

    @cached_property
    def sizes(self) -> Integers:
        """The number of components in each group."""
        return np.bincount(self.groups)

    def summed(self, values: Floats) -> Floats:
        """Add up probabilities. A last one for the noise stays as it is."""
        if not self.is_regrouped:
            return values
        sums = cluster_responsibilities(np.atleast_2d(values), self.groups)
        return sums[0] if values.ndim == 1 else sums

    def averaged(self, values: Floats) -> Floats:
        """Average by p(component | group)."""
        if not self.is_joined:
            return values[..., self.leaders] if self.is_regrouped else values
        weights = self.weights + np.finfo(float).tiny
        members = (self.groups == g for g in range(len(self.sizes)))
        return np.stack([np.average(values[..., own], -1, weights[own]) for own in members], -1)

    def pooled(self, gaussians: Mixture) -> Mixture:
        """Return the Gaussian mixture that has each group's weight, mean and covariance."""
        if not self.is_regrouped and not self.names:
            return gaussians
        known: list[list[str]] = [[] for _ in self.sizes]
        for g, name in zip(self.groups, gaussians.classes or (), strict=False):
            known[g] += [str(name)] * (name is not None)
        classes = self.names or (gaussians.classes and [", ".join(own) or None for own in known])
        if not self.is_joined:  # Diagonal matrices and factors keep their form.
            given = arguments_of(gaussians)
            moved = {name: given[name][self.leaders] for name in _BY_COMPONENT if name in given}
            given |= moved | {"classes": classes}
            return Mixture(**given)
        means = self.averaged(gaussians.means.T).T
        gaps = gaussians.means - means[self.groups]
        squares = gaussians.covariances + gaps[:, None] * gaps[..., None]
        return Mixture(
            self.summed(gaussians.weights),
            means,
            self.averaged(squares.T).T,
            columns=gaussians.columns,
            classes=classes,
            noise=gaussians.noise,
        )

    @np.errstate(invalid="ignore")
    def moments(self, marginal: Marginal) -> tuple[Floats, Floats]:
        """Return each group's mean and variance in a column."""
        if not self.is_joined:
            mean, variance = marginal.moments()
            return self.averaged(mean), self.averaged(variance)
        led = {name: own[self.leaders[self.groups]] for name, own in marginal.parameters.items()}
        means, variances = marginal.near(Marginal(marginal.variable, led)).moments()
        mean = self.averaged(means)
        return mean, self.averaged(variances + np.square(means - mean[self.groups]))

    def summaries(self, marginal: Marginal) -> list[Summary]:
        """Return the figures that the column's type asks for, of each whole group."""
        if not self.is_joined:
            return [own._replace(values=self.averaged(own.values)) for own in marginal.summaries()]
        mean, variance = self.moments(marginal)
        moments = {"mean": mean, "standard deviation": np.sqrt(variance)}

        def pooled(statistic: str, values: Floats) -> Floats:
            if statistic in _QUANTILES or statistic.startswith("median"):
                return self._quantile(marginal, values, _QUANTILES.get(statistic))
            return moments[statistic] if statistic in moments else self.averaged(values)

        each = marginal.summaries()
        return [own._replace(values=pooled(own.statistic, own.values)) for own in each]

    def _quantile(self, marginal: Marginal, values: Floats, level: Floats | float | None) -> Floats:
        """Find a group's quantile by bisection, since it lies between those of its components."""
        if level is None:  # That of a part of the values, such as those above zero.
            level = self.averaged(np.nan_to_num(marginal.cdf(values).diagonal(), nan=1))
        low, high = values[self.leaders], values[self.leaders]
        np.fmin.at(low, self.groups, values)
        np.fmax.at(high, self.groups, values)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_below = self.averaged(marginal.cdf(middle)).diagonal() < level
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return low
