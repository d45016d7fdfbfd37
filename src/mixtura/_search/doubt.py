"""Where more effort may pay: starts that disagree, and fits that look wrong."""

import numpy as np

from mixtura._arrays import Flags, Integers
from mixtura._search import policy, proposals
from mixtura._search.pool import Pool
from mixtura._search.rounds import Round, challenged


def starts_agree(pool: Pool) -> Flags:
    """Flag the cells in which most starts reached the best optimum."""
    needed = np.maximum(policy.AGREEING_SHARE * pool.n_starts, policy.FEWEST_AGREEING)
    return pool.n_agreeing >= needed


def doubtful(pool: Pool, cells: Integers) -> Flags:
    """Flag those of the cells that more starts or moves might improve."""
    agreed, found = starts_agree(pool), np.zeros(len(pool.models), bool)
    least_overlap = policy.SLIGHT_OVERLAP if pool.effort.is_cheap else policy.OVERLAP
    for some, fits in pool.components(cells):
        own = fits.look_wrong() | pool.diagnosis(fits.model, fits.step).suspect().any(axis=1)
        # Many starts that agree leave no doubt. A few may share the same spare component.
        if not (settled := own | (agreed[some] & pool.effort.is_cheap)).all():
            own |= ~settled & (
                fits.have_spares() | ((fits.overlap > least_overlap) & ~agreed[some])
            )
        found[some] = own
    return found[cells]


def improved(pool: Pool, cells: Integers, patience: int | None = None) -> Pool:
    """Challenge these cells with starts and moves, the longer the fewer starts reach their fits."""
    effort, models = pool.effort, pool.models
    most = patience or effort.most_patience

    def goes_on(pool: Pool, following: Round) -> Flags:
        is_confirmed = pool.n_agreeing[following.cells] >= policy.CONFIRMING_STARTS
        going = following.failures < np.where(is_confirmed, patience or effort.patience, most)
        if not effort.is_cheap and (gained := following.failures == 0).any():
            going[gained] = doubtful(pool, following.cells[gained])
        return going

    offers = (
        proposals.split_and_merge,
        proposals.perturb,
        proposals.k_means(effort.n_more, effort.n_starts),
    )
    cells = cells[(models.sizes[cells] > 1) | models.has_noise]
    return challenged(pool, offers, cells, most * (4 + models.K // 4), goes_on)
