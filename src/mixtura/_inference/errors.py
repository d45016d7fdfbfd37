"""Standard errors and intervals of a mixture's figures, by the sandwich or by the bootstrap."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import flat, joined, mapped, shaped, slices, take
from mixtura._covariance.forms import Dense, Diagonal, Matrices
from mixtura._fit.result import Result
from mixtura._inference import wald
from mixtura._inference.frames import Naming, by_group
from mixtura._inference.information import Information, TooManyParametersError, too_many
from mixtura._inference.refits import Refitter
from mixtura._inference.replicates import batch_size, check_count, draw_entropy, replicate
from mixtura._inference.study import Study
from mixtura._model.emissions import Emissions
from mixtura._model.marginals import Marginal
from mixtura._model.mixture import Column, Seed, emissions_of, matrices_of, variables_of
from mixtura._parts.model import Estimate, Model

if TYPE_CHECKING:
    from polars import DataFrame

_N_BOOT = 999
_MOST_SLOPES = 1 << 25
_NO_ROWS = 0.01  # A share that stands for fewer rows than this is on its boundary.
_CELLS_AT_ONCE = 1 << 22  # Of the replicates' covariances.


class SummaryName(NamedTuple):
    column: Column
    statistic: str  # Such as "mean", "median" or "share".
    level: str | None  # The category, for its share.


class GroupErrors(NamedTuple):
    """Of whole groups. On a first axis of three are the error, the low end and the high end."""

    weights: Floats  # (3, groups)
    means: Floats  # (3, groups, d)
    summaries: Floats  # (3, groups, m). Of several components, only means and shares have any.
    on_boundary: Flags  # (groups, m)


@dataclass(frozen=True, eq=False)
class StandardErrors:
    """The result of `standard_errors`. Its arrays are shaped as those of the `Mixture`.

    Attributes
    ----------
    weights, means, covariances : in the data's own units. Named categories have no mean, so NaN.
    summaries : (K, m), of the figures that describe each column in the terms of its type, such as
        the shares of categories, a median or the share of zeros. `summary_names` says which.
    on_boundary : (K, m), the summaries that lie at a limit, such as a share of 0 or 1 or a variance
        at its floor. Small changes to the rows do not move them, so their errors say nothing.
    degrees_of_freedom : of Student's tails, or None.
    weights_interval, means_interval, covariances_interval, summaries_interval,
        degrees_of_freedom_interval : the low ends at [0] and the high ends at [1], at this `level`.
    n_boot : the replicates, or 0 if the errors come from the information matrix.
    n_failed : replicates that collapsed or did not converge, which are left out.
    notes : a sentence for each thing that qualifies the result.
    """

    weights: Floats
    means: Floats
    covariances: Floats
    weights_interval: Floats = field(repr=False)
    means_interval: Floats = field(repr=False)
    covariances_interval: Floats = field(repr=False)
    level: float
    n_boot: int
    n_failed: int
    summary_names: tuple[SummaryName, ...] = field(repr=False)
    summaries: Floats = field(repr=False)
    summaries_interval: Floats = field(repr=False)
    degrees_of_freedom: float | None = field(repr=False)
    degrees_of_freedom_interval: Floats | None = field(repr=False)
    on_boundary: Flags = field(repr=False)
    notes: tuple[str, ...]
    _summaries: Floats = field(repr=False)  # The estimates.
    _members: tuple[tuple[int, ...], ...] = field(repr=False)  # Of each group of `_groups`.
    _groups: GroupErrors = field(repr=False)

    @property
    def of_components(self) -> GroupErrors:
        """The errors of the components, in the form of `of_groups`."""
        return self.of_groups(np.arange(len(self.weights)))

    def of_groups(self, groups: Integers) -> GroupErrors:
        """Return the errors of whole groups, given each component's, as `cluster_of_component_`.

        They are NaN for a set of components that was no group of the model.
        """
        known = {own: place for place, own in enumerate(self._members)}
        places = np.array([known.get(own, -1) for own in _members_of(groups)])
        *spreads, on_boundary = self._groups
        weights, means, summaries = (own[:, places] for own in spreads)
        weights[:, places < 0] = means[:, places < 0] = summaries[:, places < 0] = np.nan
        return GroupErrors(weights, means, summaries, on_boundary[places] & (places >= 0)[:, None])

    def to_frame(self) -> "DataFrame":
        """Return a Polars table, with a row for each component and summary."""
        columns, statistics, levels = np.array(self.summary_names, object).T
        return by_group(
            Naming(),
            column=columns,
            statistic=statistics,
            level=levels,
            estimate=self._summaries,
            standard_error=self.summaries,
            low=self.summaries_interval[0],
            high=self.summaries_interval[1],
            on_boundary=self.on_boundary,
        )


class _Figures(NamedTuple):
    """Of each candidate of a batch. In a spread, those are the error and the interval's ends.

    The components come first. In all but the matrices, the groups of several follow.
    """

    weights: Floats
    means: Floats
    summaries: Floats
    degrees: Floats | None
    matrices: Matrices


def standard_errors(
    estimator: Any,
    X: Any,
    n_boot: int | None = None,
    random_state: Seed = None,
    *,
    sample_weight: Any = None,
    strata: Any = None,
    psu: Any = None,
    labels: Any = None,
    errors: Any = None,
    level: float = 0.95,
    progress: bool = True,
) -> StandardErrors:
    """Return the `StandardErrors` and intervals of a model's shares and profiles.

    Parameters
    ----------
    estimator : a fitted estimator, a `Mixture`, or the path of a model file.
    X, labels, errors : the rows that it was fitted to.
    n_boot : 0 for sandwich errors from the information matrix, or a number of bootstrap refits
        for percentile intervals. By default 0, or 999 if the parameters are too many for that.
    random_state, progress : the seed of a bootstrap, and whether to show its progress.
    sample_weight, strata, psu : the survey's design, as arrays or names. By default, the fit's.
    level : of the intervals.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixture, standard_errors
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> standard_errors(model, X).weights.round(2)
    array([0.03, 0.03])
    """
    if n_boot:
        check_count(n_boot, 2)
    wald.check_level(level)
    study = Study.of(estimator, "standard_errors", X, sample_weight, labels, errors, strata, psu)
    result, n_failed = study.result, 0
    names, fitted = _figures(result, *result.density)
    if not n_boot:
        try:
            spread, notes = _sandwich(study, names, level)
        except TooManyParametersError as error:
            if n_boot == 0:
                raise TooManyParametersError(f"{error} Ask for a bootstrap.") from None
            n_boot = _N_BOOT
            warnings.warn(f"{error} The errors come from {n_boot} refits instead.", stacklevel=2)
    if n_boot:
        with _progress.progress_bar(progress):
            spread, n_failed = _bootstrap(study, n_boot, draw_entropy(random_state), level)
        notes = []
    weights, means, summaries, degrees, matrices = spread
    covariances, (values,) = matrices.dense, fitted.summaries
    n_rows = _effective_rows(study) * fitted.weights[0, :, None]
    is_extreme = _are_shares(names) & (n_rows * np.minimum(values, 1 - values) < _NO_ROWS)
    is_still = (summaries[0] <= 1e-9 * abs(values)) & (not result.specification.fixed)
    on_boundary = (is_extreme | is_still) & np.isfinite(values) & (n_rows > _NO_ROWS)
    K, members = result.mixture.n_components, _sets_of(result)
    for k, j, *_ in result.loans:  # EM goes back to the single rows that the loan hides.
        column = result.columns[j] if result.columns else j
        holders = [k in own for own in members]
        means[:, holders, j] = np.nan
        summaries[:, np.outer(holders, [name.column == column for name in names])] = np.nan
        covariances[:, k, j] = covariances[:, k, :, j] = np.nan
    groups = GroupErrors(weights, means, summaries, on_boundary & ~np.isnan(summaries[0]))
    weights, means, summaries = weights[:, :K], means[:, :K], summaries[:, :K]
    return StandardErrors(
        weights[0],
        means[0],
        covariances[0],
        weights[1:],
        means[1:],
        covariances[1:],
        level,
        n_boot or 0,
        n_failed,
        names,
        summaries[0],
        summaries[1:],
        None if degrees is None else float(degrees[0]),
        None if degrees is None else degrees[1:],
        groups.on_boundary[:K],
        (*study.design.notes, *notes),
        values[:K],
        members,
        groups,
    )


def _members_of(groups: Integers) -> list[tuple[int, ...]]:
    return [tuple(np.flatnonzero(groups == g).tolist()) for g in range(groups.max() + 1)]


def _sets_of(result: Result) -> tuple[tuple[int, ...], ...]:
    """Return each component alone, and then the components of each group that has several."""
    alone = ((k,) for k in range(len(result.groups)))
    return (*alone, *(own for own in _members_of(result.groups) if len(own) > 1))


@np.errstate(all="ignore")  # Under heavy tails a moment can be infinite.
def _sandwich(
    study: Study, names: Sequence[SummaryName], level: float
) -> tuple[_Figures, list[str]]:
    """Return the spread by the delta method, with Var θ = H⁻¹ Var(Σ w score) H⁻¹, and notes."""
    result, rows, design = study
    (K, d), p = result.mixture.means.shape, result.n_parameters
    if not isinstance(matrices_of(result.mixture), Diagonal) and p * K * d * d > _MOST_SLOPES:
        raise too_many(p, f"{K * d * d:,} covariances depend on them")
    information = Information.of(result, rows)

    def figures(model: Model, estimate: Estimate) -> _Figures:
        found = _figures(result, model, estimate)[1]
        is_diagonal = isinstance(found.matrices, Diagonal)
        return found if is_diagonal else found._replace(matrices=Dense(found.matrices.dense))

    fitted = figures(information.refitter.problem.model, information.refitter.start)
    slopes = information.slopes(lambda *batch: flat(figures(*batch)), flat(fitted).size)
    pull = information.inverse.T @ slopes.values
    variances = np.vecdot(pull.T, pull.T @ design.variance(information.scores))
    unbounded = slopes.undetermined | np.isinf(flat(fitted)[0])
    unbounded |= np.isnan(variances) & ~np.isnan(flat(fitted)[0])
    errors = shaped(np.where(unbounded, np.inf, np.sqrt(abs(variances)))[None], fitted)
    fitted, errors = take((fitted, errors), 0)

    z, n = wald.quantile(level, design.degrees), _effective_rows(study)
    ends = mapped(lambda x, error: np.array([x - z * error, x + z * error]), fitted, errors)
    shares = _share_interval(fitted.summaries, errors.summaries, n * fitted.weights[:, None], z)
    is_spread = np.array([name.statistic == "standard deviation" for name in names])
    spreads = _positive_interval(fitted.summaries, errors.summaries, z)
    (S,), (S_errors,) = fitted.matrices, errors.matrices
    is_variance = fitted.matrices.of_diagonal(np.ones(fitted.means.shape[1])).values > 0
    variances = np.where(is_variance, _positive_interval(S, S_errors, z), ends.matrices.values)
    ends = _Figures(
        _share_interval(fitted.weights, errors.weights, np.where(errors.weights, n, np.inf), z),
        ends.means,
        np.select([_are_shares(names), is_spread], [shares, spreads], ends.summaries),
        mapped(lambda x, error: _positive_interval(x, error, z), fitted.degrees, errors.degrees),
        type(fitted.matrices)(variances),
    )
    return joined([take(errors, None), ends]), information.notes


def _share_interval(p: Floats, error: Floats, n: Floats, z: float) -> Floats:
    """Return Wilson's interval for a share of n rows, widened by what overlap adds to its error.

    Its ends q solve (q − p)² = z² (q (1 − q) / n + excess). So a share of 0 has a width too.
    """
    excess = error**2 - p * (1 - p) / n
    is_sharper = (excess < 0) & (n * np.minimum(p, 1 - p) > 5)  # Strata can make it so.
    k = z**2 * np.where(is_sharper, error**2 / (p * (1 - p)), 1 / n)
    reach = np.sqrt(k * p * (1 - p) + k**2 / 4 + (1 + k) * z**2 * np.maximum(excess, 0))
    return (np.array([p + k / 2 - reach, p + k / 2 + reach]) / (1 + k)).clip(0, 1)


def _positive_interval(x: Floats, error: Floats, z: float) -> Floats:
    """Return the interval that is symmetric in the logarithm."""
    factor = np.exp(z * np.where((x > 0) & (x < np.inf), error / x, 0))
    return np.array([x / factor, x * factor])


def _are_shares(names: Sequence[SummaryName]) -> Flags:
    return np.array([name.statistic.startswith("share") for name in names])


def _effective_rows(study: Study) -> float:
    return float(study.design.weights.sum() ** 2 / study.design.squares.sum())


def _bootstrap(study: Study, n_boot: int, seed: int, level: float) -> tuple[_Figures, int]:
    """Return the spread of refits to resamples, and the number of those that failed."""
    result, rows, design = study
    refitter = Refitter.of(result.specification, result.density.estimate, rows)

    def refitted(rngs: Sequence[np.random.Generator]) -> _Figures:
        return _figures(result, refitter.problem.model, refitter.refits(design, rngs))[1]

    size = batch_size(len(rows), result.density.model.K, n_boot)
    draws = joined(replicate(refitted, n_boot, size, seed, "Resampling"))
    if (n_failed := n_boot - len(draws.weights)) > n_boot - 2:
        raise ValueError(f"{n_failed} of {n_boot} replicates collapsed; fit fewer components.")
    spreads: Any = mapped(lambda values: _spread(values, level), draws[:4])
    return _Figures._make([*spreads, Dense(_spread_of_matrices(draws.matrices, level))]), n_failed


def _spread_of_matrices(draws: Matrices, level: float) -> Floats:
    """Factor analysers are made dense a few columns at a time."""
    if isinstance(draws, Diagonal | Dense):
        return type(draws)(_spread(draws.values, level)).dense
    B, K, d = draws.diagonal.shape
    columns = (draws.times(np.eye(d)[:, some]) for some in slices(d, _CELLS_AT_ONCE // (B * K * d)))
    return np.concatenate([_spread(some, level) for some in columns], axis=-1)


@np.errstate(invalid="ignore")
def _figures(
    result: Result, model: Model, estimate: Estimate
) -> tuple[tuple[SummaryName, ...], _Figures]:
    """The names of the summaries, and what each candidate says in the data's own units."""
    found = Emissions.of(variables_of(result.mixture), model, estimate, slice(None))
    each = [*map(Marginal.near, found.marginals, emissions_of(result.mixture).marginals)]
    columns: Sequence[Column] = result.columns or range(len(each))
    summaries = {
        SummaryName(column, statistic, level): values
        for column, marginal in zip(columns, each, strict=True)
        for statistic, level, values in marginal.summaries()
    }
    degrees = found.correlated.degrees if found.correlated else None
    weights, joined_sets = estimate.weights[:, : model.K], _sets_of(result)[model.K :]

    def with_groups(values: Sequence[Floats], are_averages: Sequence[bool]) -> Floats:
        stacked = np.stack(values, axis=-1)
        averages = (
            (weights[:, own, None] * stacked[:, own]).sum(1) / weights[:, own, None].sum(1)
            for own in joined_sets
        )
        pooled = (np.where(are_averages, own, np.nan)[:, None] for own in averages)
        return np.concatenate([stacked, *pooled], axis=1)

    on_a_line = {c: own.variable.is_ordered for c, own in zip(columns, each, strict=True)}
    are_means = [name.statistic == "mean" and on_a_line[name.column] for name in summaries]
    return tuple(summaries), _Figures(
        np.column_stack([weights, *(weights[:, own].sum(axis=1) for own in joined_sets)]),
        with_groups([marginal.moments()[0] for marginal in each], [*on_a_line.values()]),
        with_groups([*summaries.values()], [*(_are_shares([*summaries]) | are_means)]),
        None if degrees is None else degrees[:, 0],
        found.covariances,
    )


@np.errstate(invalid="ignore", over="ignore")
def _spread(draws: Floats, level: float) -> Floats:
    """On a new first axis: the standard deviation, and the low and high percentiles.

    Those are at the ranks (B + 1) p, since NumPy's default rule is too narrow with few replicates.
    Under heavy tails a moment can be infinite.
    """
    largest, ends = np.finfo(float).max / 4, [(1 - level) / 2, (1 + level) / 2]
    interval = np.quantile(draws.clip(-largest, largest), ends, axis=0, method="weibull")
    error = np.where(np.isinf(draws).any(axis=0), np.inf, draws.std(axis=0, ddof=1))
    return np.array([error, *np.where(abs(interval) > 1e300, interval * np.inf, interval)])
