"""Which columns are related to no other. Two columns that separate the same groups are related."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, xlogy

from mixtura._arrays import Floats, Integers
from mixtura._data.sample import Sample

_N_BINS, _ROWS_PER_BIN = 4, 10
_FALSE_ALARMS = 0.002  # The chance that a column which is unrelated passes for related.
_MOST_COLUMNS = 500  # The tables of all pairs are held at once.


def unrelated_columns(sample: Sample, is_nominal: Sequence[bool], design_effect: float) -> set[int]:
    """Return the columns for which no G² test of independence from another is significant."""
    X, weights = sample.rows.X[0], sample.weights[0] / sample.unit[0] / design_effect
    if not 1 < (d := X.shape[1]) <= _MOST_COLUMNS:
        return set()
    m = int(np.clip(np.sqrt(weights.sum() / _ROWS_PER_BIN), 2, _N_BINS))
    bins = np.array([_bins(x, weights, m, own) for x, own in zip(X.T, is_nominal, strict=True)])
    cells = (bins[:, None] == np.arange(m)[:, None]).reshape(d * m, -1)
    tables = ((cells * weights) @ cells.T).reshape(d, m, d, m).swapaxes(1, 2)
    rows, columns = tables.sum(axis=3), tables.sum(axis=2)
    G2 = 2 * (
        _n_log_n(tables).sum(axis=(2, 3))
        - _n_log_n(rows).sum(axis=2)
        - _n_log_n(columns).sum(axis=2)
        + _n_log_n(rows.sum(axis=2))
    )
    degrees = ((rows > 0).sum(axis=2) - 1) * ((columns > 0).sum(axis=2) - 1)
    p_values = chdtrc(np.maximum(degrees, 1), np.maximum(G2, 0)) + np.eye(d)
    return set(np.flatnonzero(p_values.min(axis=1) > _FALSE_ALARMS / (d - 1)).tolist())


def _bins(x: Floats, weights: Floats, m: int, is_nominal: bool) -> Integers:
    """Return each cell's bin: of its quantile, or its level if that is common. A gap has −1."""
    observed, bins = ~np.isnan(x), np.full(len(x), -1)
    places = np.unique(x[observed], return_inverse=True)[1]
    if len(counts := np.bincount(places, weights[observed])) <= m:
        bins[observed] = places
    elif is_nominal:
        bins[observed] = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), m - 1)[places]
    else:
        bins[observed] = (m * (counts.cumsum() - counts / 2) / counts.sum())[places]
    return bins


def _n_log_n(counts: Floats) -> Floats:
    return xlogy(counts, counts)
