"""What sets a component apart, in words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mixtura._arrays import Floats
from mixtura._model.display import to_precision
from mixtura._model.mixture import Mixture
from mixtura._plots.palette import column_titles
from mixtura._plots.separation import contrasts, spreads
from mixtura._wording import listed, percent

if TYPE_CHECKING:
    from mixtura._plots.features import Feature

_MOST_TRAITS = 3
_NOTABLE_GAP = 0.5  # Standard deviations.
_NOTABLE_LOG_RATIO = 0.3  # Of standard deviations.


def distinction(mixture: Mixture, k: int, features: Sequence["Feature"] = ()) -> str:
    """The end of a sentence that starts with the component's name. There must be other components.

    It is compared with each other one and not with their mean, which a middle group would equal.
    For a typed model, `mixture` is its stand-in over these `features`.
    """
    others = np.arange(mixture.n_components) != k
    shares = mixture.weights[others] / mixture.weights[others].sum()
    gaps, log_ratios = (contrast[others] for contrast in contrasts(mixture, k))
    titles, sigma = column_titles(mixture), spreads(mixture)[k]

    def mean(j: int) -> str:
        rank = _rank(gaps[:, j], shares, ("low", "middling", "high"), _NOTABLE_GAP)
        if features:
            return f"{rank} {_in_its_terms(features[j], k, sigma[j])}"
        return f"{rank} {titles[j]} (mean {to_precision(mixture.means[k, j], sigma[j])})"

    def spread(j: int) -> str:
        rank = _rank(log_ratios[:, j], shares, ("narrow", "middling", "broad"), _NOTABLE_LOG_RATIO)
        if features:
            return f"{rank} spread in {features[j].name}"
        deviation = to_precision(sigma[j], sigma[j])
        return f"{rank} spread in {titles[j]} (standard deviation {deviation})"

    traits = [*map(mean, _strongest(shares @ np.abs(gaps), _NOTABLE_GAP))]
    traits = traits or [*map(spread, _strongest(shares @ np.abs(log_ratios), _NOTABLE_LOG_RATIO))]
    if traits:
        return f"has {listed(traits)}"
    together = ", and differs in how the columns vary together" * (mixture.n_columns > 1)
    return f"is much like the others in each column's mean and spread{together}"


def _in_its_terms(feature: "Feature", k: int, spread: float) -> str:
    marginal, name = feature.marginal, feature.name
    if feature.level is not None:
        share = percent(marginal["probabilities"][k, feature.level])
        return f"share with {name} = {feature.level_names[feature.level]} ({share})"
    if feature.level_names:
        median = int(np.argmax(marginal["probabilities"][k].cumsum() >= 0.5))
        return f"{name} (median {feature.level_names[median]})"
    figures = {own.statistic: float(own.values[k]) for own in marginal.summaries()}
    if (zeros := figures.get("share of zeros", 0)) >= 0.5:
        return f"{name} (zero in {percent(round(zeros, 4))})"
    statistic = next(own for own in figures if not own.startswith("share"))
    size = spread if feature.shift is None else figures[statistic]
    value = to_precision(figures[statistic], max(size, 0.5 * (marginal.variable.type == "count")))
    condition = " if not zero" * (zeros > 0.005)
    return f"{name} ({statistic.removesuffix(' of the rest')} {value}{condition})"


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
