"""The box of the uniform component."""

import numpy as np

from mixtura._arrays import Floats
from mixtura._data.dataset import Dataset
from mixtura._model.noise import Noise
from mixtura._rows import Block
from mixtura._search.policy import NOISE_SHARE

# A value is a gross outlier if it lies this many ranges beyond the range of its column, taken
# without a few values at each end. It would widen the box until no stray row is likely under it.
_FAR, _MOST_TRIMMED, _ROWS_PER_TRIMMED = 2.0, 10, 50


def noise_box(noise: bool | float, data: Dataset, finest: Floats) -> Noise | None:
    """The bounding box; for a given density, scaled about its middle to have that volume."""
    if not noise:
        return None
    low, high = _without_gross_outliers(data)
    widths = np.maximum(high - low, np.sqrt(2 * np.pi * finest) * (high == low))
    if noise is not True:
        widths *= np.exp(-(np.log(noise) + np.log(widths).sum()) / len(widths))
    margin = (widths - (high - low)) / 2
    return Noise(NOISE_SHARE, low - margin, high + margin)


def _without_gross_outliers(data: Dataset) -> Floats:
    box, n_trimmed = (
        data.extremes.copy(),
        min(data.n_weighted // _ROWS_PER_TRIMMED + 1, _MOST_TRIMMED),
    )
    for j, ends in enumerate(zip(*data.source.map(_ends), strict=True)):
        values = np.unique(np.concatenate(ends))
        if len(values) > 2 * n_trimmed + 4:
            low, high = values[n_trimmed], values[-1 - n_trimmed]
            near = values[np.abs(values - (low + high) / 2) <= (_FAR + 0.5) * (high - low)]
            box[:, j] = near[0], near[-1]
    return box


def _ends(block: Block) -> list[Floats]:
    """The lowest and the highest distinct values of each column."""
    counted, n = block.row_weights > 0, _MOST_TRIMMED + 3
    columns = (np.unique(column[counted & ~np.isnan(column)]) for column in block.X.T)
    return [np.append(values[:n], values[-n:]).astype(np.float64) for values in columns]
