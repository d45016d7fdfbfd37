"""Whether the groups come back when the rows are resampled (Hennig 2007)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats, Integers
from mixtura._fit.folds import fit_blocks, partial_table
from mixtura._fit.groups import groups_of, sample_for_groups
from mixtura._fit.result import Result
from mixtura._fit.specification import Procedure
from mixtura._inference.frames import Naming, by_group
from mixtura._inference.replicates import batch_size, check_count, draw_entropy, replicate
from mixtura._inference.study import Study
from mixtura._model.mixture import Seed
from mixtura._model.posterior import most_likely_cluster
from mixtura._rows import Block

if TYPE_CHECKING:
    from polars import DataFrame

_DRAWN = 1 - math.exp(-1)  # The chance that a bootstrap resample holds a given row.
_DISSOLVED = 0.5  # At this index or below, no group of the refit corresponds to the original.


@dataclass(frozen=True, eq=False)
class Stability:
    """The result of `stability`: how well each group comes back in refits.

    The Jaccard index of two groups is the share of the rows in either that are in both.

    Attributes
    ----------
    jaccard : each group's mean index with the most similar group of a refit. NaN for a group to
        which no row is assigned.
    dissolved : for each group, the share of refits in which that index was 0.5 or less.
    replicates : (n_boot − n_failed, groups), the index in each refit.
    n_boot, n_failed : the resamples, and those that could not be fitted and are left out.
    naming : how the groups are numbered and named.
    """

    jaccard: Floats
    dissolved: Floats
    replicates: Floats = field(repr=False)
    n_boot: int
    n_failed: int
    naming: Naming = field(default=Naming(), repr=False)

    def to_frame(self) -> "DataFrame":
        """A Polars table, with a row for each group."""
        return by_group(
            self.naming, jaccard=self.jaccard[:, None], dissolved=self.dissolved[:, None]
        )


def stability(
    model: Any,
    X: Any,
    n_boot: int = 100,
    random_state: Seed = None,
    *,
    sample_weight: Any = None,
    strata: Any = None,
    psu: Any = None,
    labels: Any = None,
    errors: Any = None,
    progress: bool = True,
) -> Stability:
    """Refit a model to resamples from fresh starts, and return the `Stability` of each group.

    Groups are compared on the rows that the resample holds, each of them once: a few repeated rows
    would pass for a tight group. With `psu`, whole units are kept or dropped. K, the family and the
    types stay as they are, even if a search chose them. Where the model joins components into
    groups, each refit joins its own.

    Parameters
    ----------
    model : a fitted estimator, a `Mixture`, or the path of a model file.
    X, labels, errors : the rows that it was fitted to, as `fit` took them.
    sample_weight, strata, psu : the survey's design, as arrays or names. By default, the fit's.
    n_boot : the number of resamples.
    random_state, progress : the seed, and whether to show the progress.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixture, stability
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> stability(model, X, n_boot=10, random_state=0).jaccard
    array([1., 1.])
    """
    check_count(n_boot, 1)
    study = Study.of(model, "stability", X, sample_weight, labels, errors, strata, psu)
    (result, rows, design), seed = study, draw_entropy(random_state)
    K, n_groups = result.density.model.K, int(result.groups.max()) + 1
    original = _assigned(result, rows, result.groups)

    def assigned(refit: Result, table: Block) -> Integers:
        if not result.is_joined:
            return _assigned(refit, rows, refit.groups)
        sample = sample_for_groups(partial_table(table), K)
        return _assigned(refit, rows, groups_of(refit.mixture, sample, n_groups))

    def of_batch(rngs: Sequence[np.random.Generator]) -> list[Floats]:
        drawn = [design.thinned(rng, _DRAWN) for rng in rngs]
        drawn = [weights for weights in drawn if weights.any()]
        tables = [replace(rows, weights=weights) for weights in drawn]
        refits = fit_blocks(tables, result.specification, Procedure(draw_entropy(rngs[0])))
        return [
            best_jaccard(original, assigned(refit, table), table.row_weights, K)[:n_groups]
            for table, refit in zip(tables, refits, strict=True)
            if refit
        ]

    with _progress.progress_bar(progress):
        batches = replicate(of_batch, n_boot, batch_size(len(rows), K, n_boot), seed, "Refitting")
    found = np.ma.masked_invalid([indices for batch in batches for indices in batch])
    if not len(found):
        raise ValueError("The model could not be fitted to any resample; fit fewer components.")
    return Stability(
        found.mean(axis=0).filled(np.nan),
        (found <= _DISSOLVED).mean(axis=0).filled(np.nan),
        found.filled(np.nan),
        n_boot,
        n_boot - len(found),
        study.naming,
    )


@np.errstate(invalid="ignore")
def best_jaccard(original: Integers, found: Integers, weights: Floats, K: int) -> Floats:
    """For each original group, the highest Jaccard index with any group found. State K is noise."""
    both = np.bincount(original * (K + 1) + found, weights, (K + 1) ** 2).reshape(K + 1, K + 1)
    sizes = both.sum(axis=1, keepdims=True)
    indices = both / (sizes + both.sum(axis=0) - both)
    return np.where(sizes > 0, indices, np.nan)[:K, :K].max(axis=1)


def _assigned(result: Result, rows: Block, groups: Integers) -> Integers:
    """Return each row's likeliest group, or K for the noise."""
    gamma = result.density.scores(rows.unweighted, "responsibilities").responsibilities
    found = most_likely_cluster(np.nan_to_num(gamma), groups)
    return np.where(found < 0, len(groups), found)
