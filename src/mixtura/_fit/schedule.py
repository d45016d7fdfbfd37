"""The stages through which a fit goes. They follow from the model and the table's shape alone."""

from functools import partial

from mixtura._fit import converging, exploring, grid, large_k, rank, simpler
from mixtura._fit.problem import Problem
from mixtura._fit.search import Stage
from mixtura._fit.specification import Procedure


def schedule(problem: Problem, procedure: Procedure, has_free_rank: bool = False) -> list[Stage]:
    """Return the stages that take a problem from its first starts to EM on every row."""
    if procedure.rough_starts:
        return [exploring.start_roughly, converging.converge_unless_whole]
    if not procedure.searches or problem.specification.fixed:
        return [converging.from_one_start, converging.revive_dead_components]
    if large_k.has_hundreds(problem) and procedure.partition is None:
        return [large_k.place, converging.converge]
    if problem.specification.criterion:
        explore: list[Stage] = [exploring.start, grid.exchange, grid.improve_leaders]
        converge: Stage = grid.converge
        if (latent := problem.model.latent) and latent.is_conditional and problem.variants.any():
            explore, converge = [simpler.in_one_family(explore)], partial(grid.converge, n_close=2)
        return [*explore, converge, grid.resize, grid.keep_rising]
    if problem.has_factors:
        choose = [rank.choose] * has_free_rank
        return [exploring.start, *choose, rank.regroup, *choose, converging.converge]
    if simpler.is_wide(problem) and procedure.partition is None:
        explore = [simpler.start_from_projection]
    else:
        explore = [
            exploring.start,
            exploring.enlarge_sample,
            exploring.improve,
            exploring.look_closer,
            simpler.prefer,
        ]
    if problem.model.is_bayesian:
        return [simpler.by_likelihood(explore), exploring.prune, converging.converge]
    return [*explore, exploring.cover_rare_rows, converging.converge, converging.widen_small]
