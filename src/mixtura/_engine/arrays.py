"""The pass in NumPy. It runs any part, and is the reference for the other passes."""

import functools
import itertools
import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from mixtura import _equations
from mixtura._arrays import Floats, Integers
from mixtura._batch import along, joined, mapped, slices, take
from mixtura._engine.results import Scores, Totals
from mixtura._parts.latent import Posterior
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._parts.part import Part
from mixtura._rows import UNKNOWN, Block

Result = TypeVar("Result")

_MOST_ENTRIES = 1 << 17  # Of γ at once. Larger arrays fall out of the cache.
_MOST_RESIDUALS = 1 << 20
_ROWS_OF_A_PIECE, _MOST_PRODUCTS_KEPT = 1 << 14, 1 << 25  # Under a latent part.


def expect(rows: Block, model: Model, estimate: Estimate, statistics: bool = True) -> Totals:
    """The E step, and the sums that the M step needs."""

    def of_some(rows: Block, model: Model, estimate: Estimate) -> Totals:
        x, weights = encoded(rows, model), _of_candidates(rows.weights, model)
        joint = log_joint(rows, x, model, estimate)
        gamma, log_p = _equations.responsibilities(joint, _precision(model))
        if model.rough:
            surprise = log_p[:, :0]
        else:  # −Σ_k γ log γ. An impossible state counts as 0 × a large number.
            surprise = log_p - np.einsum("bkn,bkn->bn", gamma, np.maximum(joint, -1e300))
        if weights is not None:
            gamma *= weights[:, None]
            log_p, surprise = weights * log_p, weights[:, : surprise.shape[1]] * surprise
        N = _equations.effective_counts(gamma)
        parts = _averages(model, estimate.parts, x, gamma, N) if statistics else ()
        return Totals(Statistics(N, parts), log_p.sum(axis=1), np.maximum(surprise.sum(axis=1), 0))

    def total(parts: Iterator[Totals], model: Model) -> Totals:
        return functools.reduce(lambda a, b: a.plus(b, model), parts)

    function = functools.partial(_expect_latent, statistics) if model.latent else of_some
    return _in_pieces(function, total, _without_masked_rows(rows), model, estimate)


def _expect_latent(statistics: bool, rows: Block, model: Model, estimate: Estimate) -> Totals:
    """The same where a latent part gives γ, for which it sees all the rows together."""
    gamma, log_p, sums = _posterior(rows, model, estimate)
    weights, emissions = rows.row_weights[0], replace(model, parts=model.parts[:-1])
    entropy = np.zeros(len(model))
    if not model.rough:
        entropy -= np.einsum("bkn,bkn->bn", gamma, np.log(gamma + 1e-300)) @ weights
    if rows.weights is not None:
        gamma *= weights
    N = _equations.effective_counts(gamma)
    if not statistics:
        return Totals(Statistics(N, ()), log_p @ weights, entropy)

    def of_piece(some: slice, own: Block) -> Statistics:
        x, M = encoded(own, emissions), _equations.effective_counts(gamma[..., some])
        return Statistics(M, _averages(emissions, estimate.parts[:-1], x, gamma[..., some], M))

    found = functools.reduce(emissions.pooled, itertools.starmap(of_piece, _pieces(rows)))
    averages = mapped(lambda own: own / along(N, own), sums)
    return Totals(Statistics(N, (*found.parts, averages)), log_p @ weights, entropy)


def _posterior(rows: Block, model: Model, estimate: Estimate) -> Posterior:
    assert model.latent is not None
    emissions = replace(model, parts=model.parts[:-1])
    flat = Estimate(estimate.weights, np.where(model.used, 0, -np.inf), estimate.parts[:-1])
    log_densities = np.empty((len(model), model.K, len(rows)))
    for some, own in _pieces(rows):
        log_densities[..., some] = log_joint(own, encoded(own, emissions), emissions, flat)
    (x,) = encoded(rows, replace(model, parts=model.parts[-1:]))
    return model.latent.posterior(
        estimate.parts[-1], estimate.weights, log_densities, x, rows.row_weights[0]
    )


def _pieces(rows: Block) -> list[tuple[slice, Block]]:
    """Cut the rows so that the arrays of their densities stay small."""
    if len(rows) <= _ROWS_OF_A_PIECE:
        return [(slice(None), rows)]
    reused = rows.X.size * rows.X.shape[-1] <= _MOST_PRODUCTS_KEPT
    cuts = slices(len(rows), _ROWS_OF_A_PIECE)
    return rows.kept("pieces", lambda: [(own, replace(rows[own], reused=reused)) for own in cuts])


def scores(rows: Block, model: Model, estimate: Estimate, wanted: Collection[str]) -> Scores:
    def of_some(rows: Block, model: Model, estimate: Estimate) -> Scores:
        if model.latent:
            gamma, log_p, _ = _posterior(rows, model, estimate)
            joint = np.log(gamma) + log_p[:, None]
        else:
            joint = log_joint(rows, encoded(rows, model), model, estimate)
        found = {"joint": joint}
        if "most_likely" in wanted:
            found["most_likely"] = joint.argmax(axis=1)
        if "responsibilities" in wanted or "log_density" in wanted:
            found["responsibilities"], found["log_density"] = _equations.responsibilities(
                joint, _precision(model)
            )
        return Scores(**{name: found[name] for name in wanted})

    return _in_pieces(of_some, lambda parts, _: joined([*parts], -1), rows, model, estimate)


def statistics_of(rows: Block, model: Model, gamma: Floats) -> Statistics:
    """Those of components with these (B, m, n) weighted responsibilities, and no parameters yet."""
    model = replace(model, K=gamma.shape[1])
    if _rows_at_once(rows, model) < len(rows):
        return _one_by_one(rows, model, lambda b, k: gamma[b, k])
    return _in_pieces(_unconditioned, lambda parts, _: next(parts), rows, model, gamma)


def statistics_of_partition(rows: Block, model: Model, z: Integers) -> Statistics:
    """The same, where the (B, n) z give each row to one component."""
    weights = _of_candidates(rows.row_weights, model)
    if _rows_at_once(rows, model) < len(rows):
        return _one_by_one(rows, model, lambda b, k: (z[b] == k) * weights[b % len(weights)])
    return statistics_of(
        rows, model, (z[:, None] == np.arange(model.K)[:, None]) * weights[:, None]
    )


def _unconditioned(rows: Block, model: Model, gamma: Floats) -> Statistics:
    N, given = _equations.effective_counts(gamma), (None,) * len(model.parts)
    return Statistics(N, _averages(model, given, encoded(rows, model), gamma, N))


@np.errstate(all="ignore")
def _one_by_one(rows: Block, model: Model, gamma_of: Callable[[int, int], Floats]) -> Statistics:
    """On a large table, each component looks at just the rows that it has a share of."""

    def of_component(b: int, k: int) -> Statistics:
        gamma = gamma_of(b, k)
        own = gamma.nonzero()[0] if gamma.any() else np.zeros(1, int)
        return _unconditioned(rows.table(model.tables[b])[own].stack, model, gamma[None, None, own])

    components = range(model.K)
    return joined([joined([of_component(b, k) for k in components], 1) for b in range(len(model))])


def log_joint(rows: Block, x: list[Any], model: Model, estimate: Estimate) -> Floats:
    """(B, states, n): log p(x, z_k = 1) = log π_k + Σ over the parts of log p(x_part | z_k = 1)."""
    densities = map(lambda part, *own: part.log_density(*own), model.parts, estimate.parts, x)
    joint = functools.reduce(operator.iadd, densities)
    if model.noise is not None:
        X, widths = _of_candidates(rows.X, model), model.noise
        noise = sum(
            own.log_noise(X[..., own.columns], widths[:, own.columns]) for own in model.parts
        )
        joint = np.concatenate([joint, noise], axis=1)
    joint += estimate.log_weights[..., None]
    if rows.labels is not None:  # A labelled row can have come from its own component only.
        labels, states = _of_candidates(rows.labels, model)[:, None], np.arange(joint.shape[1])
        joint = np.where((labels == UNKNOWN) | (labels == states[:, None]), joint, -np.inf)
    return joint


def encoded(rows: Block, model: Model) -> list[Any]:
    """For each part, the rows of each candidate's table in the part's own form."""

    def of(part: Part[Any, Any]) -> Any:
        return (
            rows.kept(part.encoding, lambda: part.encode(rows))
            if rows.reused
            else part.encode(rows)
        )

    return [_of_candidates(of(part), model) for part in model.parts]


def _averages(
    model: Model, given: tuple[Any, ...], x: list[Any], gamma: Floats, N: Floats
) -> tuple[Any, ...]:
    if model.has_noise:
        gamma, N = gamma[:, : model.K], N[:, : model.K]
    parts = zip(model.parts, given, x, strict=True)
    return tuple(part.statistics(parameters, own, gamma, N) for part, parameters, own in parts)


def _precision(model: Model) -> type:
    return np.float32 if model.rough else np.float64


def _of_candidates(tree: Any, model: Model) -> Any:
    """From arrays over the tables to arrays that broadcast over the candidates."""
    return mapped(lambda array: array if len(array) == 1 else array[model.tables], tree)


def _without_masked_rows(rows: Block) -> Block:
    """A row of no weight may hold anything, and 0 × ∞ is NaN. Samples hold no such rows."""
    if rows.reused or rows.weights is None or rows.n_tables > 1 or rows.weights.all():
        return rows
    return rows[rows.weights[0].nonzero()[0]]


def _rows_at_once(rows: Block, model: Model) -> int:
    return max(_MOST_RESIDUALS // (model.K * sum(part.room() for part in model.parts)), 16)


@np.errstate(all="ignore")  # A candidate that has failed shows it by a likelihood of NaN.
def _in_pieces(
    function: Callable[[Block, Model, Any], Result],
    combine: Callable[[Iterator[Result], Model], Result],
    rows: Block,
    model: Model,
    batch: Any,
) -> Result:
    """Call the function on so few candidates and rows at a time that its arrays stay small."""
    # Rows that are reused stay whole for longer, since each piece would be encoded again.
    n, B, at_once = len(rows), len(model), _rows_at_once(rows, model) * (8 if rows.reused else 1)
    is_whole = n <= at_once or model.latent is not None  # It may link the rows.
    if not is_whole and B > 1 and rows.n_tables == 1 and not rows.reused:
        # Rows first, so that each is encoded once for all candidates.
        pieces = (replace(rows[some], reused=True) for some in slices(n, at_once // 4))
        return combine((_in_pieces(function, combine, own, model, batch) for own in pieces), model)
    size = min(_MOST_ENTRIES // (model.K * n + 1), at_once // (n + 1))
    if rows.has_gaps and len(rows.X) > 1:  # Each table has its own patterns.
        size = 1

    def of_candidates(model: Model, batch: Any) -> Result:
        own = rows.table(model.tables[0]).stack if len(model) == 1 and len(rows.X) > 1 else rows
        if is_whole:
            return function(own, model, batch)
        return combine((function(own[some], model, batch) for some in slices(n, at_once)), model)

    if max(size, 1) >= B:
        return of_candidates(model, batch)
    size = -(-B // -(-B // max(size, 1)))
    return joined([of_candidates(model.take(some), take(batch, some)) for some in slices(B, size)])
