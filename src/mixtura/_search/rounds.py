"""The one loop of the search: propose, run EM, keep the best, and go on where that paid."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._arrays import Flags, Integers
from mixtura._batch import joined
from mixtura._search import policy
from mixtura._search.pool import Offers, Pool


class Round(NamedTuple):
    number: int
    cells: Integers  # Those that propose.
    failures: Integers  # For each of them, the rounds in a row that it gained nothing.


# What a cell is offered never depends on other tables, so neither may the use of the generator.
Proposal = Callable[[Pool, Round, np.random.Generator], Iterable[Offers]]
Persistence = Callable[[Pool, Round], Flags]  # Which cells go on to this round.


def while_gaining(pool: Pool, following: Round) -> Flags:
    return following.failures == 0


def challenged(
    pool: Pool,
    proposals: Sequence[Proposal],
    cells: Integers | None = None,
    n_rounds: int = 1,
    goes_on: Persistence = while_gaining,
    max_iter: int = policy.MOST_ITERATIONS,
) -> Pool:
    """Offer the pool what these cells propose, for up to so many rounds.

    A cell that gains from another's proposal joins the next round.
    """
    cells, failures = pool.cells if cells is None else cells, np.zeros(len(pool.models), int)
    for number in range(n_rounds):
        if not len(cells):
            break
        _progress.report("Trying starts and moves", number)
        now = Round(number, cells, failures[cells])
        offers = [
            own
            for place, propose in enumerate(proposals)
            for own in propose(pool, now, np.random.default_rng([*pool.seed, number, place]))
            if len(own.cells)
        ]
        if not offers:
            break
        before, pool = pool, pool.offered(joined(offers), max_iter)
        if number + 1 < n_rounds:
            gained = pool.has_gained(before) & (pool.scores > -np.inf)
            failures, cells = (
                np.where(gained, 0, failures + 1),
                np.union1d(cells, pool.cells[gained]),
            )
            cells = cells[goes_on(pool, Round(number + 1, cells, failures[cells]))]
    return replace(pool, seed=(*pool.seed[:-1], pool.seed[-1] + 1))  # New numbers for the next.
