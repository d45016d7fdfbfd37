"""Typed columns as axes to draw on, and a Gaussian mixture that stands for the model on them.

A skewed column is drawn in logarithms, and a category as 0 or 1. The stand-in only places
ellipses, profiles and projections. Colours and histograms come from the model itself.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._covariance.forms import Diagonal
from mixtura._model.marginals import Marginal
from mixtura._model.mixture import Mixture, density_of
from mixtura._model.typed import marginals_of
from mixtura._plots.palette import column_titles
from mixtura._schema.spelling import text_of

_MOST_CATEGORIES = 8  # Of one column: those in which the components differ most.
_N_DRAWS = 4_000  # From the model, to find each column's range.
_LONG_TAIL = 30  # A count that reaches this, far beyond its median, is drawn in logarithms.
_JITTER_VARIANCE = 0.03  # In squared steps. No component of a coarse column is drawn thinner.
_OUTSIDE_ELLIPSE = 0.05


@dataclass(frozen=True, eq=False)
class Feature:
    """One axis: a column, its logarithm, or whether it has one level."""

    column: int
    name: str
    marginal: Marginal
    shift: float | None = None  # It is drawn as log₁₀(x + shift).
    level: int | None = None

    @property
    def title(self) -> str:
        if self.level is not None:
            return f"{self.name} = {self.level_names[self.level]}"
        return self.name + " (log scale)" * (self.shift is not None)

    @cached_property
    def level_names(self) -> list[str]:
        variable = self.marginal.variable
        return [str(v) if variable.has_names else text_of(v) for v in variable.levels]

    @np.errstate(all="ignore")
    def drawn(self, x: Floats) -> Floats:
        if self.level is not None:
            return np.where(np.isnan(x), x, x == self.marginal.variable.values[self.level])
        return x if self.shift is None else np.log10(np.maximum(x + self.shift, 1e-300))

    def in_units(self, y: Floats) -> Floats:
        return y if self.shift is None else 10.0 ** np.minimum(y, 300) - self.shift

    def ticks(self, low: float, high: float, most: int) -> dict[float, str] | None:
        """Places with their labels in the data's own terms, unless plain numbers will do."""
        variable = self.marginal.variable
        if self.level is not None:
            return {0: "no", 1: "yes"}
        if variable.has_names:
            return dict([*enumerate(self.level_names)][:: -(-len(variable.levels) // most)])
        if self.shift is None:
            return None
        ends, ticks = self.in_units(np.array([low, high])), dict[float, str]()
        powers = 10.0 ** np.arange(math.floor(low), min(math.ceil(high), 300) + 1)
        rounded = (np.outer(powers, steps).ravel() for steps in ([1], [1, 3], [1, 2, 5]))
        unit = 10 ** math.floor(math.log10(max(float(np.ptp(ends)), 1e-300) / 2))
        for values in (*rounded, unit * (ends[0] // unit + np.arange(22))):
            values = values[values >= self.shift]
            places = self.drawn(values := np.append([0.0] * (self.shift > 0), values))
            if (inside := (low <= places) & (places <= high)).sum() >= 3:
                break
        room = (high - low) / (most + 0.5)
        for place, value in zip(places[inside].tolist(), values[inside], strict=True):
            if not ticks or place - max(ticks) >= room:
                ticks[place] = _brief(value)
        return ticks


def features_of(mixture: Mixture) -> tuple[tuple[Feature, ...], Mixture]:
    """The axes, and the stand-in."""
    (K, density), rng = (mixture.n_components, density_of(mixture)), np.random.default_rng(0)
    draws = density.draw(np.arange(max(_N_DRAWS // K, 50) * K) % K, None, rng)
    each = zip(column_titles(mixture), marginals_of(mixture), strict=True)
    features = tuple(
        feature
        for j, (name, marginal) in enumerate(each)
        for feature in _of_column(j, name, marginal, draws[:, j], mixture.weights)
    )
    means, variances = np.transpose([_moments(f, draws[:, f.column]) for f in features], (1, 2, 0))
    titles = _distinct([feature.title for feature in features])
    covariances = _covariances(mixture, features, variances)
    return features, Mixture(
        mixture.weights, means, covariances, columns=titles, classes=mixture.classes
    )


def _of_column(
    j: int, name: str, marginal: Marginal, draws: Floats, weights: Floats
) -> Iterator[Feature]:
    variable = marginal.variable
    if variable.type == "categorical" or len(variable.levels) in (1, 2):
        yield from (Feature(j, name, marginal, level=c) for c in _telling_levels(marginal, weights))
    elif variable.type == "count":
        median, top = np.quantile(draws, [0.5, 0.99])
        yield Feature(j, name, marginal, 1.0 if top > max(_LONG_TAIL, 5 * median) else None)
    elif variable.type == "hurdle" or variable.distribution == "lognormal":
        has_zeros = variable.type == "hurdle" or variable.limits[0] == 0
        small = np.quantile(draws[draws > 0], 0.03) if draws.any() else 1
        yield Feature(j, name, marginal, float(small) * has_zeros)
    else:
        yield Feature(j, name, marginal)


def _telling_levels(marginal: Marginal, weights: Floats) -> list[int]:
    shares = marginal["probabilities"]
    if (n_levels := shares.shape[1]) <= 2:  # The first of two says nothing more.
        return [n_levels - 1]
    overall = weights @ shares
    if marginal.variable.distribution == "common levels":  # No level tells the components apart.
        return [int(overall.argmax())]
    differences = weights @ np.abs(shares - overall) + 1e-6 * overall
    return sorted(np.argsort(-differences, kind="stable")[:_MOST_CATEGORIES].tolist())


def _moments(feature: Feature, draws: Floats) -> tuple[Floats, Floats]:
    """Each component's mean and variance on the axis."""
    marginal, variable = feature.marginal, feature.marginal.variable
    if feature.level is not None:
        p = marginal["probabilities"][:, feature.level]
        return p, np.maximum(p * (1 - p), _JITTER_VARIANCE)
    if variable.is_joint:
        unit = 1 if feature.shift is None else math.log(10)
        widening = _widening(marginal.parameters.get("degrees"))
        return marginal["mean"] / unit, marginal["variance"] * widening / unit**2
    x = variable.values if variable.levels else np.unique(draws)
    y, masses = feature.drawn(x), np.diff(marginal.cdf(x), axis=0, prepend=0)
    masses[-1] += 1 - masses.sum(axis=0)
    mean = y @ masses
    step = float(np.diff(y).min()) if len(y) > 1 else 1
    least = max(_JITTER_VARIANCE * step**2, (float(np.ptp(y)) / 200) ** 2)
    return mean, np.maximum((masses * np.square(y[:, None] - mean)).sum(axis=0), least)


def _widening(degrees: Floats | None) -> Floats | float:
    """So that an ellipse holds 95% of Student's t too, whose variance may be infinite."""
    if degrees is None:
        return 1.0
    return degrees * (_OUTSIDE_ELLIPSE ** (-2 / degrees) - 1) / (-2 * math.log(_OUTSIDE_ELLIPSE))


def _covariances(mixture: Mixture, features: Sequence[Feature], variances: Floats) -> Floats:
    """Only the Gaussian and lognormal columns are correlated."""
    joint: Integers = np.flatnonzero([feature.marginal.variable.is_joint for feature in features])
    matrices = len(joint) > 1 and density_of(mixture).estimate.parts[0].covariances.matrices
    if matrices is False or isinstance(matrices, Diagonal):
        return variances[:, None]
    covariances = Diagonal(variances).dense.copy()
    scales = np.sqrt(variances[:, joint] / matrices.diagonal[0])
    covariances[:, joint[:, None], joint] = matrices.dense[0] * scales[:, None] * scales[..., None]
    return covariances


def _distinct(titles: Sequence[str]) -> list[str]:
    """A user's own column may have the name of a feature."""
    found = dict[str, None]()
    for title in titles:
        while title in found:
            title += " "
        found[title] = None
    return list(found)


def _brief(value: float) -> str:
    """As 0.5, 30, 2k or 1M."""
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= value < 1000 * size:
            return f"{value / size:.6g}{letter}"
    return f"{value:.6g}"
