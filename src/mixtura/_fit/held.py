"""A fit in which some parameters stay at their start."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mixtura._arrays import Integers
from mixtura._batch import take
from mixtura._covariance.forms import Matrices
from mixtura._fit.pairing import best_pairing
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure, Specification, Start
from mixtura._model.mixture import Mixture, matrices_of
from mixtura._parts.held import Known
from mixtura._search import policy

Fitter = Callable[[Specification, Procedure], Result | Exception]


def fit_held(
    fit: Fitter, specification: Specification, procedure: Procedure, n_labelled: int
) -> Result | Exception:
    """Return the best fit. Without given means, one more start is the fit with nothing held."""
    outcomes, known = [fit(specification, procedure)], specification.known
    searches = not procedure.textbook and procedure.max_iter >= policy.ENOUGH_TO_EXPLORE
    if searches and (given := procedure.start) and given.means is None and not given.estimate:
        free = fit(replace(specification, fixed=(), known=Known()), Procedure(procedure.seed))
        if isinstance(free, Result):
            own = replace(specification, n_factors=free.specification.n_factors)
            start = _start_from(free.mixture, known, n_labelled)
            outcomes.append(fit(own, replace(procedure, start=start, partition=None, n_init=1)))
    results = [outcome for outcome in outcomes if isinstance(outcome, Result)]
    if not results:
        return outcomes[0]
    excused = (_without_excused(result, known) for result in results)
    return max(excused, key=lambda result: (-len(result.causes), result.log_likelihood))


def _start_from(free: Mixture, known: Known, n_labelled: int) -> Start:
    order = _likeliest_order(free, known, n_labelled)
    return Start(
        free.weights[order] if known.weights is None else known.weights,
        free.means[order],
        take(matrices_of(free), order) if known.covariances is None else known.covariances,
    )


def _likeliest_order(free: Mixture, known: Known, n_labelled: int) -> Integers:
    """Return the free component for each known one, by its rows' expected log-likelihood there."""
    gains = np.zeros((free.n_components,) * 2)
    if known.weights is not None:
        gains += np.log(np.maximum(known.weights, 1e-300))[:, None]
    if known.covariances is not None:
        W, log_determinants = known.covariances.whitener()
        precisions: Matrices = take(W.gram(), np.s_[:, None])
        traces = precisions.trace_with(precisions.like(matrices_of(free)))
        gains -= (log_determinants[:, None] + traces) / 2
    return best_pairing(gains * free.weights, n_labelled)


def _without_excused(result: Result, known: Known) -> Result:
    """Return the result without the degeneracies that do not apply to known parameters."""
    if known.covariances is None or result.statistics is None:
        return result
    counts = result.statistics.counts[0]
    empty = (counts <= 0.5 * min(1, counts.sum() / result.n_rows)) & (known.means is None)
    return replace(result, causes={k: why for k, why in result.causes.items() if empty[k]})
