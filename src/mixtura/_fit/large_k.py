"""A Gaussian mixture with too many components for moves: placed by k-means, then truncated EM."""

from dataclasses import replace

import numpy as np

from mixtura._engine.terms import is_gaussian
from mixtura._fit.problem import Problem
from mixtura._fit.search import Search
from mixtura._search import policy
from mixtura._search.bulk import split_and_merged
from mixtura._search.placement import placed


def has_hundreds(problem: Problem) -> bool:
    """Whether it is one such mixture, on a table where that makes passes dear."""
    data = problem.tables[0]
    return (
        len(problem.tables) == len(problem.cells) == 1
        and problem.cells[0].n_components >= policy.HUNDREDS
        and data.n_weighted * problem.model.work >= policy.WORK_OF_HUNDREDS
        and is_gaussian(problem.model, data.n_columns)
        and not data.n_labelled
    )


def hundreds_apart(problem: Problem) -> list[Problem]:
    """The cells of a search that have hundreds each alone, after the others together."""
    if max(K for K, _ in problem.cells) < policy.HUNDREDS:
        return [problem]
    each = {cell: replace(problem, cells=[cell]) for cell in problem.cells}
    apart = {cell: alone for cell, alone in each.items() if has_hundreds(alone)}
    others = [cell for cell in problem.cells if cell not in apart]
    return [replace(problem, cells=others)] * bool(others) + [*apart.values()]


def place(search: Search) -> Search:
    """Place the components of one cell, and split and merge many of them at once."""
    problem, tol = search.problem, search.procedure.tol
    model, data = problem.model, problem.tables[0]
    rng = np.random.default_rng([search.procedure.seed, search.attempt])
    start = placed(problem.sample, model, rng)
    start = split_and_merged(problem.sample, model, start, policy.ROUNDS_OF_SPLITS, rng)
    gain = policy.least_gain_of_hundreds(model.n_parameters().item() * data.unit, data.weight)
    gain = gain if tol is None else tol * data.weight
    return replace(search, start=start.scaled_to(data.weight), least_gain=gain)
