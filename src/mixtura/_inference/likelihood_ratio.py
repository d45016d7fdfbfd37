"""The parametric bootstrap test of K against K + 1 components (McLachlan 1987)."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, read_only
from mixtura._data.dataset import Dataset
from mixtura._data.design import SurveyDesign
from mixtura._data.labels import check_labels
from mixtura._data.source import LocalSource
from mixtura._data.weights import AUTO, SAMPLING
from mixtura._fit.entry import fit_each
from mixtura._fit.result import Result
from mixtura._fit.specification import DEFAULT_SIZES, Procedure, Specification
from mixtura._inference.frames import frame_of
from mixtura._inference.information import Information
from mixtura._inference.replicates import (
    batch_size,
    check_count,
    draw_entropy,
    drawn_like,
    replicate,
)
from mixtura._inference.score_test import orthonormal, residuals
from mixtura._inference.study import Study
from mixtura._model.mixture import Seed
from mixtura._refusals import Feature, refuse
from mixtura._rows import Block
from mixtura._search.degeneracy import DegenerateFitWarning
from mixtura._sources.opening import as_column_if_flat, open_rows
from mixtura._sources.strata import Surveyed, surveyed

if TYPE_CHECKING:
    from polars import DataFrame

_MOST_CELLS = 1 << 27
_ROUGH_STARTS = 4  # More would raise the statistics of the data and of its replicates alike.


@dataclass(frozen=True, eq=False)
class LikelihoodRatioTest:
    """The result of `bootstrap_lrt`. A small `p_value` says that `n_components` are too few.

    Attributes
    ----------
    statistic : 2 (log L of K + 1 components − log L of K).
    n_boot, n_failed : the replicates, and those that are left out for a degenerate fit.
    null_statistics : the statistic of each of the others.
    design_effect : of strata and PSUs. The null statistics are multiplied by it.
    """

    n_components: int
    statistic: float
    p_value: float
    n_boot: int
    n_failed: int
    null_statistics: Floats = field(repr=False)
    design_effect: float = 1.0

    @property
    def is_bound(self) -> bool:
        """Whether no replicate reached the statistic, so that the true p-value may be far lower."""
        return bool((self.null_statistics < self.statistic).all())

    @property
    def p_text(self) -> str:
        """The p-value as it follows a "p", such as "= 0.31" or, for a bound, "≤ 0.001"."""
        return f"{'≤' if self.is_bound else '='} {self.p_value:.2g}"

    def to_frame(self) -> "DataFrame":
        """Return a Polars table of one row."""
        return SequentialTests([self]).to_frame()


class SequentialTests(list[LikelihoodRatioTest]):
    """The result of `sequential_lrt`: a list with the `LikelihoodRatioTest` of each K in turn.

    Its `n_components` is the first K that was not rejected, or None.
    """

    n_components: int | None = None

    def to_frame(self) -> "DataFrame":
        """Return a Polars table, with a row for each test."""
        names = "n_components", "statistic", "p_value", "is_bound", "n_boot", "n_failed"
        return frame_of({name: [getattr(test, name) for test in self] for name in names})


def bootstrap_lrt(
    X: Any,
    n_components: int,
    covariance_type: str | None = None,
    n_boot: int = 999,
    random_state: Seed = None,
    *,
    model: Any = None,
    sample_weight: Any = None,
    strata: Any = None,
    psu: Any = None,
    labels: Any = None,
    errors: Any = None,
    noise: bool | float = False,
    progress: bool = True,
) -> LikelihoodRatioTest:
    """Test K against K + 1 components by the bootstrap, and return a `LikelihoodRatioTest`.

    Data sets are drawn from the fitted model of K components. Each keeps the gaps, sampling
    weights, labels and measurement errors of X, and is fitted by the same procedure as X.

    Parameters
    ----------
    X, sample_weight, labels, errors : as for `GaussianMixture.fit`.
    n_components : K.
    covariance_type : by default the model's, or without one "full".
    n_boot : the number of data sets. The least p-value is 1 / (n_boot + 1).
    random_state, progress : the seed, and whether to show the progress.
    model : a fitted estimator, whose column types, tails, prior, factors, ridge and noise both
        sides of the test take.
    strata, psu : the survey's design. Drawn rows are independent, so their statistic is multiplied
        by its design effect on what the larger model adds (Rao and Scott 1984).
    noise : as for `GaussianMixture`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import bootstrap_lrt
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> bootstrap_lrt(X, 1, n_boot=19, random_state=0).p_value
    0.05
    """
    check_count(n_boot, 1)
    if not isinstance(n_components, int | np.integer) or n_components < 1:
        raise ValueError(f"n_components must be a whole number from 1 up, not {n_components!r}.")
    if model is None:
        rows, design = _opened(Surveyed(X, sample_weight, labels, errors), strata, psu)
        kind = Specification(())
    else:
        roles = sample_weight, labels, errors, strata, psu
        result, rows, design = Study.of(model, "bootstrap_lrt", X, *roles)
        kind = result.specification
    families = (covariance_type,) if covariance_type else kind.covariance_types
    kind = replace(kind, covariance_types=families, noise=noise or kind.noise)
    with _progress.progress_bar(progress):
        return _test(rows, design, kind, n_components, n_boot, draw_entropy(random_state))


def sequential_lrt(
    model: Any,
    X: Any,
    n_boot: int = 999,
    random_state: Seed = None,
    *,
    alpha: float = 0.05,
    max_components: int | None = None,
    sample_weight: Any = None,
    strata: Any = None,
    psu: Any = None,
    labels: Any = None,
    errors: Any = None,
    progress: bool = True,
) -> SequentialTests:
    """Run `bootstrap_lrt` for K = 1, 2, … until one stands, and return the `SequentialTests`.

    Parameters
    ----------
    model : a fitted estimator, whose types and covariance family the tested models have.
    X, labels, errors : the rows that it was fitted to, as `fit` took them.
    sample_weight, strata, psu : the survey's design, as arrays or names. By default, the fit's.
    n_boot, random_state, progress : as for `bootstrap_lrt`.
    alpha : the tests end at the first p-value above this.
    max_components : the last K to test. By default 9, or the model's own if that is more.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixture, sequential_lrt
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> sequential_lrt(model, X, n_boot=19, random_state=0).n_components
    2
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, such as 0.05, not {alpha!r}.")
    check_count(n_boot, math.ceil(round(1 / alpha, 9)) - 1)  # Fewer could reject nothing.
    roles = sample_weight, labels, errors, strata, psu
    study = Study.of(model, "sequential_lrt", X, *roles)
    with _progress.progress_bar(progress):
        return each_in_turn(study, n_boot, random_state, max_components, alpha)


def each_in_turn(
    study: Study, n_boot: int, random_state: Seed, last: int | None, alpha: float = 0.05
) -> SequentialTests:
    """Test until a K is not rejected. A p-value that is only a bound does not stop the tests."""
    (result, rows, design), tests, seed = study, SequentialTests(), draw_entropy(random_state)
    first = max(int(rows.row_labels.max()) + 1, 1)
    for K in range(first, (last or max(*DEFAULT_SIZES, result.cell.n_components)) + 1):
        try:
            tests.append(test := _test(rows, design, result.specification, K, n_boot, seed))
        except ValueError as error:
            if not tests:
                raise
            warnings.warn(f"The tests stop at K = {K}. {error}", stacklevel=3)
            break
        if test.p_value > alpha and not (test.is_bound and len(test.null_statistics)):
            tests.n_components = K
            break
    return tests


def _test(
    given: Block, design: SurveyDesign, kind: Specification, K: int, n_boot: int, seed: int
) -> LikelihoodRatioTest:
    if kind.priors is not None:
        raise ValueError(
            "A variational model has no likelihood ratio, since it empties the components that "
            "it does not need; test a fit by maximum likelihood."
        )
    refuse(Feature.BOOTSTRAP_TEST, *kind.features)
    rows = _observations(given, design)
    check_labels(rows.row_labels.max(initial=0) + 1, K)
    pair, data = replace(kind, sizes=(K, K + 1)), Dataset.in_memory(rows)
    for cell in pair.cells(data.n_columns):
        pair.check(cell, data)
    title = f"K = {K} against {K + 1}"
    (observed,) = compare([rows], pair, seed)
    if observed is None:
        raise ValueError(f"One of the models of {title} cannot be fitted to these rows.")
    effect = _design_effect(observed, given, design)

    def null_statistics(rngs: Sequence[np.random.Generator]) -> list[float]:
        tables = [drawn_like(rows, observed.smaller, rng) for rng in rngs]
        return [own.statistic for own in compare(tables, pair, seed) if own and own.is_sound]

    size = batch_size(len(rows), 2 * K + 2, n_boot)
    found = np.concatenate(replicate(null_statistics, n_boot, size, seed, f"Testing {title}"))
    found, statistic = read_only(effect * found), observed.statistic
    if not observed.is_sound:
        message = f"The test of {title} is unreliable, since one of its two fits is degenerate."
        warnings.warn(message, DegenerateFitWarning, stacklevel=3)
    p_value = (1 + int((found >= statistic).sum())) / (1 + len(found))
    return LikelihoodRatioTest(K, statistic, p_value, n_boot, n_boot - len(found), found, effect)


def _design_effect(fits: "Comparison", rows: Block, design: SurveyDesign) -> float:
    """Return the mean effect of strata and PSUs on the scores that only the larger model has."""
    if design.strata is None and design.psu is None:
        return 1.0
    smaller, larger = (Information.of(own, rows).scores() for own in fits)
    added = residuals(larger, smaller, design.weights)
    n_added = fits.larger.n_parameters - fits.smaller.n_parameters
    effects = design.variance(orthonormal(added, design.squares, n_added))
    return float(effects.diagonal().mean()) if len(effects) else 1.0


class Comparison(NamedTuple):
    """The fits of K and of K + 1 components to one table."""

    smaller: Result
    larger: Result

    @property
    def statistic(self) -> float:
        return max(2 * (self.larger.log_likelihood - self.smaller.log_likelihood), 0.0)

    @property
    def is_sound(self) -> bool:
        return not (self.smaller.causes or self.larger.causes or math.isnan(self.statistic))


def compare(tables: Sequence[Block], pair: Specification, seed: int) -> list[Comparison | None]:
    """Fit both sizes to each table roughly, and in full where the larger then wins by the BIC.

    So large a ratio may rest on a poor fit of the smaller model. It is rare under the null, which
    keeps replicates cheap; and since they follow the same rule, the p-value is not biased.
    """

    def fitted(some: Sequence[Block], procedure: Procedure) -> list[Comparison | None]:
        own = [*map(Dataset.in_memory, some)]
        fits = (fit_each(own, replace(pair, sizes=(K,)), lambda: procedure) for K in pair.sizes)
        return [
            Comparison(a, b) if isinstance(a, Result) and isinstance(b, Result) else None
            for a, b in zip(*fits, strict=True)
        ]

    n, d = tables[0].X.shape
    charge = np.ptp([pair.n_parameters(cell, d) for cell in pair.cells(d)]) * math.log(n)
    found = fitted(tables, Procedure(seed, rough_starts=_ROUGH_STARTS))
    large = [t for t, own in enumerate(found) if own and own.statistic > charge]
    for t, own in zip(large, fitted([tables[t] for t in large], Procedure(seed)), strict=True):
        found[t] = own
    return found


def _opened(given: Surveyed, strata: Any, psu: Any) -> tuple[Block, SurveyDesign]:
    """Return the rows and their design, where no model says how to read them."""
    given = surveyed(given, strata, psu)
    opened = open_rows(as_column_if_flat(given.X), *given[1:3], errors=given.errors)
    opened._replace(notes=(*given.notes, *opened.notes)).warn()
    if opened.rows is None:
        raise ValueError("The bootstrap runs in one process; pass an array or a file, not Dask.")
    kind = AUTO if strata is None and psu is None else SAMPLING
    data = Dataset.of(LocalSource((opened.rows,)), weight_type=kind)
    (rows,) = data.source.map(lambda block: block)
    return rows, SurveyDesign.of(
        rows.row_weights, data.weighting.are_counts, given.strata, given.psu
    )


def _observations(rows: Block, design: SurveyDesign) -> Block:
    """Return one row for each observation, since the replicates are drawn one by one."""
    rows = Dataset.in_memory(rows).all_rows()
    if rows.weights is None or not design.are_counts:
        return rows
    if (rows.weights != np.rint(rows.weights)).any():
        raise ValueError(
            "The bootstrap test needs frequencies that are whole counts, since a model cannot draw "
            "others; if the weights are those of a survey, give the weight type 'sampling'."
        )
    if rows.weights.sum() * rows.X.shape[1] > _MOST_CELLS:
        raise ValueError(
            f"The weights count {rows.weights.sum():,.0f} observations, too many for the bootstrap "
            f"test to draw (the limit is {_MOST_CELLS:,} cells); choose K by the BIC."
        )
    return rows[np.repeat(np.arange(len(rows)), rows.weights.astype(np.int64))].unweighted
