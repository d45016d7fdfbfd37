"""The distribution of a row's missing cells given its observed ones."""

from collections.abc import Iterator

import numpy as np

from mixtura._arrays import Floats, Integers

_MOST_ENTRIES = 1 << 20


def batches_with_gaps(X: Floats) -> Iterator[tuple[Integers, Integers]]:
    """Rows (r,) that all lack the same number m of cells, and the columns (r, m) they lack."""
    missing = np.isnan(X)
    n_missing = missing.sum(axis=1)
    for m in np.unique(n_missing[n_missing > 0]):
        rows = np.flatnonzero(n_missing == m)
        size = max(_MOST_ENTRIES // (m * X.shape[1]), 1)
        for batch in np.split(rows, range(size, len(rows), size)):
            yield batch, np.nonzero(missing[batch])[1].reshape(-1, m)


def conditional(
    X: Floats, gaps: Integers, mean: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Per row, the mean μ_M − C Λ_MO (x_O − μ_O) and covariance C = (Λ_MM)⁻¹ of its gaps M."""
    covariance = np.linalg.inv(precision[gaps[:, :, None], gaps[:, None, :]])
    pull = np.take_along_axis(np.nan_to_num(X - mean) @ precision, gaps, axis=1)
    return mean[gaps] - (covariance @ pull[..., None])[..., 0], covariance
