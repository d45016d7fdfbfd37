"""Fits whose p(z) is more than the weights. Each adds a latent part, and its columns, to `fit`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import take
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._engine import compiling
from mixtura._fit.entry import fit
from mixtura._fit.latent_errors import Figure, errors_of_chain, errors_under_latent
from mixtura._fit.likeness import with_likeness
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure, Specification
from mixtura._fit.typed import fit_typed
from mixtura._fit.typing import settled
from mixtura._latent.chain import Chain
from mixtura._latent.logit import Logit
from mixtura._model.covariates import ConditionalMixture
from mixtura._model.density import Density
from mixtura._model.design import Design
from mixtura._model.markov import HiddenMarkov
from mixtura._model.units import Steps, Units
from mixtura._parts.latent import Latent
from mixtura._parts.model import Estimate
from mixtura._parts.nodes import drawn_places
from mixtura._refusals import Feature
from mixtura._rows import Block
from mixtura._schema.schema import Schema
from mixtura._search import policy
from mixtura._types import AUTO
from mixtura._types.gaussian import GAUSSIAN
from mixtura._wording import counted

_STRETCH = 40  # Steps. A sample is made of such, spread evenly so that it meets every regime.
_STEPS_OF_A_PILOT, _STARTS_OF_A_PILOT = 2_000, 3


class FittedChain(NamedTuple):
    result: Result  # Of its states, as a plain mixture.
    model: HiddenMarkov
    errors: Callable[[], list[Figure]]  # They take about as long as the fit.


class OrderedDataset(Dataset):
    """Rows in time order, in one block, whose last column numbers their steps."""

    @cached_property
    def distinct_rows(self) -> Block:
        return self.all_rows()

    def sample(self, size: int) -> Block:
        """Return about so many rows, as whole units or long stretches of them."""
        rows = self.distinct_rows
        if self.fits_in(size):
            return rows
        places, starts = np.arange(len(rows)), np.diff(rows.X[:, -1], prepend=-np.inf) != 1
        ages = places - np.maximum.accumulate(places * starts)
        stretches = np.cumsum(ages % _STRETCH == 0) - 1
        every = len(rows) / size
        strata = np.arange((stretches[-1] + 1) / every)
        drawn = (every * (strata + np.random.default_rng(0).random(len(strata)))).astype(int)
        rows = rows[np.flatnonzero(np.isin(stretches, drawn))]
        return (
            rows
            if rows.weights is None
            else replace(rows, weights=rows.weights / rows.weights.mean())
        )


def fit_chain(
    rows: Block,
    schema: Schema | None,
    units: Units,
    steps: Steps,
    specification: Specification,
    seed: int,
    weight_type: str,
) -> FittedChain:
    """Fit a hidden Markov model.

    Without time, states that overlap would pass for one skewed or heavy-tailed group. So pilots
    try the types that suit each whole column, and Gaussians; and the types are then chosen given
    the states of the better one.
    """
    of_units = units.each(rows.weights)
    data = Dataset.of(LocalSource.of(rows), schema, weight_type=weight_type).with_levels_in_use()
    rows = Block.joined(data.source.map(lambda block: block))
    is_seen = np.bincount(units.of_rows, rows.row_weights) > 0
    weights = is_seen * (1.0 if of_units is None else of_units * data.weighting.factor)
    unit = np.cumsum(steps.starts) - 1

    def chained(asked: Specification, size: int | None = None) -> FittedChain:
        def series_of(working: Dataset) -> Dataset:
            X = np.concatenate(working.source.map(lambda block: block.X))
            X = np.column_stack([steps.spread(X, np.nan), np.arange(len(unit)) + unit])
            source = LocalSource((Block(X, None if (weights == 1).all() else weights[unit]),))
            series = OrderedDataset(source, (), weighting=data.weighting).over(source)
            return series.over(LocalSource((series.sample(size),))) if size else series

        chain = Chain((data.n_columns,), 2 * max(asked.sizes))
        procedure = Procedure(seed, rough_starts=_STARTS_OF_A_PILOT * (not asked.criterion))
        result, table, whole = _with_latent(data, asked, procedure, chain, series_of)
        parameters = chain.probabilities(whole.estimate.parts[-1], whole.estimate.weights)
        model = HiddenMarkov(result.mixture, *take(parameters, 0), steps.interval)
        return FittedChain(result, model, partial(errors_of_chain, result, table, whole))

    if max(specification.sizes) == 1:
        return chained(_settled(data, specification, seed))
    plain = replace(specification, sizes=(1,), covariance_types=_pilot_families(data))
    first = replace(_settled(data, plain, seed), sizes=specification.sizes)
    first = first if first.sizes[1:] else replace(first, criterion=None)

    def piloted(asked: Specification) -> tuple[float, Floats]:
        result, pilot, _ = chained(asked, _STEPS_OF_A_PILOT)
        gamma, log_p, _ = pilot.smoothed(rows, steps)
        return result.n_parameters * np.log(data.weight) - 2 * rows.row_weights @ log_p, gamma

    starts = [gaussian := _without_shapes(first, specification), first]
    has_joint = any(own.is_joint for own in first.variables or ())
    if first.sizes[1:] and specification.tails == AUTO and has_joint:
        starts.append(replace(gaussian, tails="student"))  # Or states would stand in for tails.
    pilots = map(piloted, dict.fromkeys(starts))
    gamma = min(pilots, key=lambda own: own[0])[1]
    states = drawn_places(gamma, np.random.default_rng(seed))
    states = np.cumsum(np.bincount(states) > 0)[states] - 1
    known = data.over(LocalSource.of(replace(rows.set_aside(rows.empty), labels=states)))
    given = replace(specification, sizes=(int(states.max()) + 1,))
    final, sizes = _settled(known, given, seed), specification.sizes
    near = sizes[: sizes.index(gamma.shape[1]) + 2]  # Larger ones only if the last one wins.
    found = chained(replace(final, sizes=near))
    is_done = near == sizes or len(found.model.initial) < near[-1]
    return found if is_done else chained(replace(final, sizes=sizes))


def _settled(data: Dataset, specification: Specification, seed: int) -> Specification:
    with compiling.avoided():  # Given the groups, its runs are too short to repay compiling.
        return settled(data, specification, seed)


def _without_shapes(found: Specification, asked: Specification) -> Specification:
    """Return the types that were found, less any transform or tails that nobody asked for."""
    variables = (
        GAUSSIAN if own.is_joint and own.type != GAUSSIAN.type and wish.type == AUTO else own
        for own, wish in zip(found.variables or (), asked.variables or (), strict=True)
    )
    tails = "normal" if asked.tails == AUTO else found.tails
    return replace(found, variables=tuple(variables), tails=tails)


def _pilot_families(data: Dataset) -> tuple[str, ...]:
    return ("full",) if data.n_columns <= policy.MOST_COLUMNS_OF_ONE_BATCH else ("diag",)


def fit_with_covariates(
    data: Dataset, U: Floats, schema: Schema, specification: Specification, seed: int
) -> tuple[Result, list[Figure], list[str]]:
    """Fit a mixture whose weights are a logit of the covariates U, in one step.

    The result is that of the components, as a plain mixture, with the logit as its `conditional`.
    Beside it are the errors of their profiles, and a note that counts the rows left out.
    """
    specification.refuse_conflicts(data, Feature.COVARIATES)
    if len(U) != data.n_rows:
        raise ValueError(f"The covariates have {len(U):,} rows, and X {data.n_rows:,}.")
    has_weight = np.concatenate(data.source.map(lambda block: block.row_weights > 0))
    lacks = has_weight & ~np.isfinite(U).all(axis=1)
    if lacks.sum() == has_weight.sum():
        raise ValueError("Every row lacks a covariate; leave out the one that is missing most.")
    design = Design.of(schema, U[has_weight & ~lacks])
    terms = np.split(np.nan_to_num(design.terms(U).T), data.starts[1:])
    data, p = data.without(np.flatnonzero(lacks)).with_levels_in_use(), len(design.names)

    def with_terms(working: Dataset) -> Dataset:
        return working.over(working.source.mapped(_with_columns, terms))

    logit = Logit(tuple(range(data.n_columns, data.n_columns + p)))
    result, table, (model, estimate) = _with_latent(
        data, specification, Procedure(seed), logit, with_terms
    )
    K, T = model.K, design.to_own_units

    def tilted(theta: Floats) -> Floats:
        changes = theta.reshape(len(theta), K - 1, p)
        return estimate.parts[-1] + np.pad(changes, ((0, 0), (1, 0), (0, 0)))

    def odds(own: Estimate) -> Floats:
        return ((own.parts[-1] - own.parts[-1][:, :1]) @ T.T).reshape(-1, K * p)

    profiles, errors = errors_under_latent(
        result, table, Density(model, estimate), tilted, odds, (K - 1) * p
    )
    errors = errors.reshape(K, p)
    beta = estimate.parts[-1][0] + np.log(estimate.weights.T + 1e-300) * np.eye(1, p)
    note = f"The fit leaves out {counted(int(lacks.sum()), 'row')} with a missing covariate."
    fitted = ConditionalMixture(result.mixture, design, (beta - beta[0]) @ T.T, errors)
    result = with_likeness(data, result, seed)
    marked = replace(result.specification, has_covariates=True)
    result = replace(result, specification=marked, conditional=fitted)
    return result, profiles, [note] * bool(lacks.any())


def _with_columns(rows: Block, columns: Floats) -> Block:
    return replace(rows, X=np.hstack([rows.X, columns]))


def _with_latent(
    data: Dataset,
    specification: Specification,
    procedure: Procedure,
    latent: Latent[Any, Any],
    widened: Callable[[Dataset], Dataset],
) -> tuple[Result, Dataset, Density]:
    """Return the result without the latent part, and the data and the density as EM saw them."""
    seen: list[tuple[Dataset, Density]] = []

    def inner(tables: Sequence[Dataset], asked: Specification, procedure: Procedure) -> list[Any]:
        names = data.columns and Schema.of_numbers([*data.columns, *map(str, latent.columns)])
        table = replace(widened(tables[0]), schema=names or None)
        result = fit(table, replace(asked, parts=(*asked.parts, latent)), procedure)
        (model, estimate), statistics = result.density, result.statistics
        seen.append((table, result.density))
        model = replace(model, parts=model.parts[:-1])
        return [
            replace(
                result,
                density=Density(model, Estimate.of(estimate.weights, estimate.parts[:-1])),
                fitted_model=model,
                statistics=statistics and statistics._replace(parts=statistics.parts[:-1]),
                schema=data.schema,
            )
        ]

    (result,) = fit_typed([data], specification, procedure, inner)
    assert isinstance(result, Result)
    return result, *seen[-1]
