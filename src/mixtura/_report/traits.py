"""What sets a component apart, in words."""

import numpy as np

from mixtura._arrays import Floats
from mixtura._plots.features import Feature
from mixtura._plots.scene import Scene
from mixtura._plots.separation import contrasts
from mixtura._wording import listed, percent, to_precision

_MOST_TRAITS = 3
_NOTABLE_GAP = 0.5  # Standard deviations.
_NOTABLE_LOG_RATIO = 0.3  # Of standard deviations.


def distinction(scene: Scene, k: int) -> str:
    """Return the end of a sentence that starts with the name of component k, one of several.

    It is compared with each other one and not with their mean, which a middle group would equal.
    """
    mixture, others = scene.core, scene.used != k
    shares = mixture.weights[others] / mixture.weights[others].sum()
    gaps, log_ratios = (own[others] for own in contrasts(mixture, int(others.argmin())))

    def mean(j: int) -> str:
        rank = _rank(gaps[:, j], shares, ("low", "middling", "high"), _NOTABLE_GAP)
        return _trait(scene.features[j], k, rank)

    def spread(j: int) -> str:
        rank = _rank(log_ratios[:, j], shares, ("narrow", "middling", "broad"), _NOTABLE_LOG_RATIO)
        feature = scene.features[j]
        figures = {own.statistic: own.values[k] for own in feature.marginal.summaries()}
        sigma = figures.get("standard deviation")
        size = f" (standard deviation {to_precision(sigma, sigma)})" if sigma else ""
        return f"{rank} spread in {feature.name}{size}"

    traits = [*map(mean, _strongest(shares @ np.abs(gaps), _NOTABLE_GAP))]
    traits = traits or [*map(spread, _strongest(shares @ np.abs(log_ratios), _NOTABLE_LOG_RATIO))]
    if traits:
        return f"has {listed(traits)}"
    together = ", and differs in how the columns vary together" * (mixture.n_columns > 1)
    return f"is much like the others in each column's mean and spread{together}"


def _trait(feature: Feature, k: int, rank: str) -> str:
    """Return where component k lies on the feature, in the terms of the column's type."""
    variable, parameters = feature.variable, feature.marginal.parameters
    if feature.level is not None:
        share = percent(parameters["probabilities"][k, feature.level])
        return f"{rank} share with {feature.title} ({share})"
    rank = rank if variable.is_ordered else "a distinct"
    return f"{rank} {feature.name} ({variable.trait(parameters, k)})"


def _strongest(strengths: Floats, least: float) -> list[int]:
    order = np.argsort(-strengths, kind="stable")[:_MOST_TRAITS].tolist()
    return [j for j in order if strengths[j] >= max(least, strengths.max() / 3)]


def _rank(leads: Floats, shares: Floats, words: tuple[str, str, str], notable: float) -> str:
    """Where a component stands, given its lead over each of the others."""
    low, middling, high = words
    if (leads > 0).all() or (leads < 0).all():
        return f"the {high if leads[0] > 0 else low}{'er' if len(leads) == 1 else 'est'}"
    balance = shares @ (leads > notable) - shares @ (leads < -notable)
    return high if balance > 0.45 else low if balance < -0.45 else middling
