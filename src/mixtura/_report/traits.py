"""What sets a group apart, in words."""

from functools import partial

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._plots.features import Feature
from mixtura._plots.scene import Scene
from mixtura._plots.separation import contrasts
from mixtura._wording import listed, to_precision

MOST_TRAITS = 3

_SLIGHT = 0.2  # A small effect, in standard deviations (Cohen 1988) or their log ratio.
_SETTLED = 0.01  # What a group still counts for, once it has been told apart.
_MOST_COMPARED = 20
_NOTABLE_GAP = 0.5  # Standard deviations.
_NOTABLE_LOG_RATIO = 0.3  # Of standard deviations.


def distinction(scene: Scene, k: int, most: int = MOST_TRAITS) -> str:
    """Return the end of a sentence that starts with the name of group k, one of several.

    It is compared with each other one and not with their mean, which a middle group would equal.
    """
    mixture, others = scene.core, scene.used != k
    shares = mixture.weights[others] / mixture.weights[others].sum()
    gaps, log_ratios = (own[others] for own in contrasts(mixture, int(others.argmin())))

    def mean(j: int) -> tuple[str, str]:
        rank = _rank(gaps[:, j], shares, ("low", "middling", "high"), _NOTABLE_GAP)
        return _trait(scene.features[j], k, rank, scene.mixture.means[k, j])

    def spread(j: int) -> tuple[str, str]:
        rank = _rank(log_ratios[:, j], shares, ("narrow", "middling", "broad"), _NOTABLE_LOG_RATIO)
        feature = scene.features[j]
        figures = {own.statistic: own.values[k] for own in feature.summaries()}
        sigma = figures.get("standard deviation")
        size = f" (standard deviation {to_precision(sigma, sigma)})" if sigma else ""
        return f"{rank} spread in", f"{_quoted(feature.name)}{size}"

    strongest = partial(_strongest, scene.sources, shares, most)
    # Of several categories, the one that a group has says more than one that it lacks.
    is_lacked = (np.bincount(scene.sources)[scene.sources] > 1) & (gaps < 0)
    traits = [*map(mean, strongest(np.where(is_lacked, gaps / 2, gaps), _NOTABLE_GAP))]
    if traits := traits or [*map(spread, strongest(log_ratios, _NOTABLE_LOG_RATIO))]:
        ranks = dict.fromkeys(rank for rank, _ in traits)
        each = [f"{rank} {listed(own for r, own in traits if r == rank)}" for rank in ranks]
        return f"has {', and '.join(each) if 1 < len(each) < len(traits) else listed(each)}"
    together = ", and differs in how the columns vary together" * (mixture.n_columns > 1)
    return f"is much like the others in each column's mean and spread{together}"


def alike_columns(scene: Scene) -> list[int]:
    """Return the table's columns in which no two groups differ much, if they do in others."""
    if (n_groups := len(scene.used)) > _MOST_COMPARED:
        return []
    largest = np.abs([contrasts(scene.core, k) for k in range(n_groups)]).max(axis=(0, 1, 2))
    telling = scene.sources[largest >= _SLIGHT]
    return np.setdiff1d(scene.sources[scene.varying], telling).tolist() if len(telling) else []


def _strongest(
    sources: Integers, shares: Floats, most: int, leads: Floats, least: float
) -> list[int]:
    """Return the features with the largest leads, at most one for each of the table's columns.

    Once a feature tells another group apart, the next turn to those that are still alike.
    """
    leads, found = np.abs(leads), list[int]()
    is_strong = (strengths := shares @ leads) >= max(least, strengths.max() / 3)
    while len(found) < most and is_strong.any():
        alike = leads[:, found].max(axis=1, initial=0) < least
        is_open = (is_strong | (leads[alike] >= least).any(axis=0)) & ~np.isin(
            sources, sources[found]
        )
        if not is_open.any():
            break
        found.append(int((is_open * (shares * (alike + _SETTLED) @ leads)).argmax()))
    return found


def _trait(feature: Feature, k: int, rank: str, mean: float) -> tuple[str, str]:
    """Return how group k ranks on the feature, and where it lies in the terms of its type."""
    variable, grouping = feature.variable, feature.grouping
    if feature.level is not None:
        article = "" if rank.startswith("the") else "a "
        return (
            f"{article}{rank} share of",
            f"{feature.axis.title(_quoted(feature.name))} ({mean:.0%})",
        )
    place = variable.trait(feature.marginal.parameters, grouping.leaders[k])
    if grouping.sizes[k] > 1:
        place = _pooled_place(feature, k) or place
    return rank if variable.is_ordered else "a distinct", f"{_quoted(feature.name)} ({place})"


def _quoted(name: str) -> str:
    """A name of several words, such as a question, would run into the sentence."""
    return f"“{name}”" if " " in name else name


def _pooled_place(feature: Feature, k: int) -> str | None:
    """Return the same for a group of several components."""
    if names := feature.variable.level_names:
        return f"median {names[np.argmax(feature.cdf(feature.variable.values)[:, k] >= 0.5)]}"
    figures = {own.statistic: own.values[k] for own in feature.summaries()}
    name = next((own for own in figures if own.startswith(("mean", "median"))), None)
    if name is None:
        return None
    spread = figures.get("standard deviation", abs(figures[name]))
    return f"{name} {to_precision(figures[name], spread)}"


def _rank(leads: Floats, shares: Floats, words: tuple[str, str, str], notable: float) -> str:
    """Where a group stands, given its lead over each of the others."""
    low, middling, high = words
    if (leads > _SLIGHT).all() or (leads < -_SLIGHT).all():
        return f"the {high if leads[0] > 0 else low}{'er' if len(leads) == 1 else 'est'}"
    above, below = shares @ (leads > notable), shares @ (leads < -notable)
    balance = above - below if above and below else np.sign(above - below)
    return high if balance > 0.45 else low if balance < -0.45 else middling
