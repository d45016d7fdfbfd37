"""What a fit says of each opened row, in its source's kind of array. U holds any covariates."""

from typing import Any

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._fit.result import Result
from mixtura._model.mixture import NOISE, as_z
from mixtura._model.posterior import cluster_responsibilities, most_likely_cluster
from mixtura._rows import Block
from mixtura._sources.opening import Opened


def likeliest(opened: Opened, result: Result, U: Floats | None = None) -> Any:
    """Return each row's likeliest group."""
    states = _scores(opened, result, "most_likely")
    if U is None and not result.is_regrouped:
        return as_z(result.mixture, states)
    found = most_likely_cluster(responsibilities(opened, result, U), result.groups)
    return found + (NOISE - found) * ((states if U is None else np.asarray(states)) < 0)


def probabilities(opened: Opened, result: Result, U: Floats | None = None) -> Any:
    """Return the probability of each group."""
    gamma = responsibilities(opened, result, U)
    return cluster_responsibilities(gamma, result.groups) if result.is_regrouped else gamma


def responsibilities(opened: Opened, result: Result, U: Floats | None) -> Any:
    """Return the probability of each component."""
    return (
        _scores(opened, result, "responsibilities") if U is None else _given(opened, result, U)[0]
    )


def log_densities(opened: Opened, result: Result, U: Floats | None = None) -> Any:
    """Return log p(x)."""
    found = _scores(opened, result, "log_density")
    if U is not None:
        return np.asarray(found) + np.nan_to_num(_given(opened, result, U)[1])
    return np.where(beyond, -np.inf, found) if (beyond := hidden(opened, result)).any() else found


def hidden(opened: Opened, result: Result, if_weighted: bool = False) -> Flags:
    """Flag the rows that lie beyond the limits of the fit, and so could not have been seen."""
    if (window := result.specification.window) is None:
        return np.zeros(1, bool)

    def of_block(rows: Block) -> Flags:
        return window.outside(rows.X).any(axis=1) & ((rows.row_weights > 0) | (not if_weighted))

    return np.concatenate(opened.source.map(of_block))


def _given(opened: Opened, result: Result, U: Floats) -> tuple[Floats, Floats]:
    assert result.conditional is not None
    gamma = np.asarray(_scores(opened, result, "responsibilities"))
    return result.conditional.updated(gamma, result.conditional.design.schema.decode(U))


def _scores(opened: Opened, result: Result, field: str) -> Any:
    return opened.source.scores(*result.density.for_errors(opened.has_errors), field)
