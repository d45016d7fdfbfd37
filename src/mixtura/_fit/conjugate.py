"""The default prior of mclust (Fraley and Raftery 2007), which comes from the whole table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from mixtura._batch import joined, take
from mixtura._covariance.constraints import Constraints
from mixtura._covariance.families import FAMILIES, Family
from mixtura._covariance.forms import Matrices
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Model
from mixtura._parts.normal import Moments
from mixtura._parts.priors import Conjugate
from mixtura._search import starts

_KAPPA = 0.01


def conjugate_prior(tables: Sequence[Dataset], sample: Sample, model: Model) -> Conjugate:
    """For the Gaussian part of each candidate."""
    part = model.parts[0]
    assert isinstance(part, Gaussian)
    assert part.constraints is not None
    moments, families = table_moments(tables, sample, model), part.constraints.families
    flat = sample.lengths <= len(part.columns)
    return joined(
        [
            _of_candidate(take(moments, [t]), tables[t], flat[t], families[variant], int(K))
            for t, variant, K in zip(
                model.tables, part.constraints.variants, model.sizes, strict=True
            )
        ]
    )


def table_moments(tables: Sequence[Dataset], sample: Sample, model: Model) -> Moments:
    """(T, 1): the mean and covariance of each table's rows; by EM where there are gaps."""
    firsts, data = np.unique(model.tables, return_index=True)[1], tables[0]
    part, zeros = model.parts[0].take(firsts), np.zeros(len(tables), int)
    assert isinstance(part, Gaussian)
    part = Gaussian(part.columns, part.form, Constraints([FAMILIES["EEE"]], zeros, 1), part.floor)
    # A labelled row counts in its own component alone, so each class needs one.
    K = max(sample.n_labelled, 1)
    single = Model((part,), zeros + 1, 1, np.arange(len(tables)))
    z = np.zeros((len(tables), len(sample.rows)), int)
    statistics = starts.from_partition(sample, single, z)
    if data.has_gaps or not sample.is_whole:
        source = sample.source if sample.is_whole else data.source
        each = replace(single, sizes=zeros + K, K=K)
        start = statistics.components(np.zeros((len(tables), K), int), noise=False)
        stop = Stop(1e-10 * data.weight, 200 * data.has_gaps)
        found = run(source, each, start, stop, n_rows=data.n_weighted).step.statistics
        components = (found.components(zeros[:, None] + k, noise=False) for k in range(K))
        statistics = reduce(single.pooled, components)
    return statistics.parts[0]


def _of_candidate(table: Moments, data: Dataset, flat: bool, family: Family, K: int) -> Conjugate:
    """A table is `flat` if it has no more distinct rows than columns."""
    (mean, S), n, d = table, data.weight / data.unit, table.means.shape[2]
    scale: Matrices = S.scaled(np.array(n / max(n - 1, 1) / K ** (2 / d)))
    if family.is_diagonal:
        scale = S.of_diagonal(np.full(mean.shape, scale.diagonal.mean()))
    elif flat:
        scale = S.of_diagonal(scale.diagonal)
    share, rows = _mclust_weights(family, K, d)
    pull = 0.0 if family.name == "EEI" and K > 1 else _KAPPA
    row = np.full((1, 1), data.unit)
    return Conjugate(mean, pull * row, _KAPPA * row, scale.scaled(share * row), rows * row)


def _mclust_weights(family: Family, K: int, d: int) -> tuple[float, float]:
    """For each component, its share of Λ, and the rows that the prior adds to its count.

    They are those of `me` in mclust 6.0, which departs from the paper for several families. It has
    no prior for VEE, EVE, VVE and EVV, which get that of VVV.
    """
    nu, name = d + 2, family.name
    if d == 1:
        name = "EEE" if family.volume == "E" else "VVV"
    elif K == 1:  # Equal and variable are then the same.
        name = "VII" if family.shape == "I" else "VVI" if family.is_diagonal else "VVV"
    return {
        "EII": (0, 1 + (nu + 2) / (K * d)),
        "VII": (1 / d, 1 + (nu + 2) / d),
        "EEI": (1 / K, (nu + 2) / K),
        "VEI": (1, (nu + 3) / d),
        "EVI": (1, (nu + 2) / K),
        "VVI": (1, nu + 3),
        "EEE": (1 / K, 1 + (nu + d + 1) / K),
        "EEV": (1, (nu + d + 2) / K),
        "VEV": (1, 0),
    }.get(name, (1, nu + d + 2))
