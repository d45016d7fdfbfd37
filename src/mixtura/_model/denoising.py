"""The true rows beneath measured ones."""

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import slices
from mixtura._model.density import Density
from mixtura._model.noise import Noise
from mixtura._rows import Block

_MOST_ENTRIES = 1 << 20


def denoised(density: Density, noise: Noise | None, rows: Block) -> Floats:
    """E[v | x] = Σ_k γ_k E[v | x, z_k = 1]. Noise leaves a row where it was measured."""
    part, parameters = density.for_errors(True).joint
    found, K, d = np.empty(rows.X.shape), density.model.K, len(part.columns)
    for some in slices(len(rows), _MOST_ENTRIES // (K * max(part.room(), d))):
        own = rows[some]
        gamma = density.scores(own, "responsibilities").responsibilities
        (expected,) = part.expected(parameters, part.encode(own.stack))
        found[some] = np.einsum("nk,knd->nd", gamma[:, :K], expected)
        if noise:
            centre = np.add(noise.low, noise.high) / 2
            found[some] += gamma[:, K:] * np.where(np.isnan(own.X), centre, own.X)
    return found
