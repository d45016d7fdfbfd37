"""The share of rows that are assigned wrongly, with the uncertainty of the parameters included.

The responsibilities alone take the fit as the truth. But a fit to few rows is shaped to them, and
separates them more cleanly than the truth does. So other fits judge its assignments: those to
random parts of the rows, from fresh starts. Each stands for a truth that the rows leave possible.

Resampling with replacement would overstate the error, since repeated rows pass for tight groups.
Refits that start from the original understate it, since they never leave its optimum.
"""

from dataclasses import replace

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats
from mixtura._em import compiled
from mixtura._engine import compiling
from mixtura._fit.folds import fit_blocks
from mixtura._fit.pairing import best_pairing
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure
from mixtura._inference.refits import thinned
from mixtura._model.posterior import cluster_responsibilities, posterior
from mixtura._rows import Block
from mixtura._search import policy

_KEPT = 0.75  # Of the rows, in each refit. benchmarks/findings.py compares the result with truth.
# The number of refits, by the most multiply-adds that a pass over the rows may take.
_N_REFITS = {5e5: 12, 1e7: 4}
_STARTS = 12  # Of each refit that gets no moves.
_ENOUGH = 3  # With fewer rows for each parameter, chance alone makes groups look clear.
_PLENTY = 500  # With so many rows for each parameter, the fit is as good as the truth.


def misassigned_share(result: Result, rows: Block) -> float | None:
    """Return the share, or None if refits would cost much or show little, or if none succeeds."""
    rows = rows if rows.weights is None else rows[np.flatnonzero(rows.weights)]
    work = len(rows) * result.density.model.work
    n_refits = next((n for most, n in _N_REFITS.items() if work <= most), 0)
    if not n_refits or len(rows) > max(_PLENTY * result.n_parameters, 10_000):
        return None
    # Simulated rows may have come from the plain seed, and thinning would then drop whole groups.
    rng, weights = np.random.default_rng([0, 1]), rows.row_weights
    gamma = posterior(rows, result.density)[0]
    # Starts alone may miss one of many clear groups, so those get fewer refits with the whole
    # search. Where groups overlap, that would lead every refit to one peak, perhaps of chance.
    is_clear = np.average(gamma.max(axis=1), weights=weights) >= policy.CLEAR_PARTITION
    if is_clear and len(rows) >= _ENOUGH * result.n_parameters:
        n_refits, procedure = min(_N_REFITS.values()), Procedure()
    else:
        procedure = Procedure(rough_starts=_STARTS)
    drawn = (thinned(rows, result.weighting, rng, _KEPT) for _ in range(n_refits))
    parts = [replace(rows, weights=own) for own in drawn if own.any()]
    in_numpy = not result.selection and (work < policy.TINY_FIT or not compiled.is_ready())
    with _progress.listening(None), compiling.avoided(in_numpy):
        refits = [*filter(None, fit_blocks(parts, result.specification, procedure))]
    if not refits:
        return None
    gamma = cluster_responsibilities(gamma, result.groups)
    assigned = np.eye(gamma.shape[1])[gamma.argmax(axis=1)].T * (weights / weights.sum())
    shared = [assigned @ posterior(rows, own.density)[0] for own in refits]
    return float(1 - np.mean([*map(_agreement, shared)]))


def _agreement(shared: Floats) -> float:
    """Return the share of the rows on which the groups and a refit's components agree.

    Each group gets a component of its own, and any others go to the group that they overlap most.
    """
    n_spare = shared.shape[1] - len(shared)
    table = np.vstack([shared, *[shared.max(axis=0)] * n_spare])
    return float(table[:, best_pairing(table)].trace())
