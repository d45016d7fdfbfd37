"""What a fit says of opened rows, in its source's kind of array. U holds any covariates."""

import math
from typing import Any

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._data.dataset import Dataset
from mixtura._data.labels import check_labels
from mixtura._fit.result import Result
from mixtura._model.mixture import NOISE, as_z
from mixtura._model.posterior import cluster_responsibilities, most_likely_cluster
from mixtura._rows import Block
from mixtura._search.criteria import Criteria
from mixtura._sources.opening import Opened
from mixtura._threads import thread_pool


def likeliest(opened: Opened, result: Result, U: Floats | None = None) -> Any:
    """Return each row's likeliest group."""
    states = _scores(opened, result, "most_likely")
    if U is None and not result.is_regrouped:
        return as_z(result.mixture, states)
    found = most_likely_cluster(_responsibilities(opened, result, U), result.groups)
    return found + (NOISE - found) * ((states if U is None else np.asarray(states)) < 0)


def probabilities(opened: Opened, result: Result, U: Floats | None = None) -> Any:
    """Return the probability of each group."""
    gamma = _responsibilities(opened, result, U)
    return cluster_responsibilities(gamma, result.groups) if result.is_regrouped else gamma


def _responsibilities(opened: Opened, result: Result, U: Floats | None) -> Any:
    """Return the probability of each component."""
    return (
        _scores(opened, result, "responsibilities") if U is None else _given(opened, result, U)[0]
    )


def log_densities(opened: Opened, result: Result, U: Floats | None = None) -> Any:
    """Return log p(x)."""
    found = _scores(opened, result, "log_density")
    if U is not None:
        return np.asarray(found) + np.nan_to_num(_given(opened, result, U)[1])
    return np.where(beyond, -np.inf, found) if (beyond := _hidden(opened, result)).any() else found


def criteria_of(opened: Opened, result: Result, weight_type: str, U: Floats | None) -> Criteria:
    """Return the log-likelihood and the entropy of all the rows, from which criteria follow."""
    if n_impossible := opened.n_impossible or int(_hidden(opened, result, True).sum()):
        return Criteria(-math.inf, 0.0, result.n_parameters, n_impossible)
    kind = result.weighting.type or weight_type
    data = Dataset.of(opened.source, opened.schema, partial=True, weight_type=kind)
    if opened.rows is not None:  # The fit's own rows give the fit's own criteria.
        data = data.without(np.flatnonzero(result.strays.among(opened.rows.X)))
    check_labels(data.n_labelled, result.cell.n_components)
    if U is not None:  # As in the fit, a row that lacks a covariate does not count.
        gamma = np.nan_to_num(_responsibilities(opened, result, U))
        data = data.without(np.flatnonzero(np.isnan(U).any(axis=1)))
        weights = np.concatenate(data.source.map(lambda rows: rows.row_weights))
        total = weights @ np.where(weights > 0, log_densities(opened, result, U), 0)
        entropy = -weights @ np.vecdot(gamma, np.log(gamma + 1e-300))
        return Criteria(float(total), float(entropy), result.n_parameters, data.weight)
    density = result.density.for_errors(opened.has_errors)
    with thread_pool():
        _, (log_likelihood,), (entropy,) = data.source.expect(*density, statistics=False)
    return Criteria(float(log_likelihood), float(entropy), result.n_parameters, data.weight)


def _hidden(opened: Opened, result: Result, if_weighted: bool = False) -> Flags:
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
