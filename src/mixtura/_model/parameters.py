"""What makes a mixture's parameters valid."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mixtura._arrays import Floats
from mixtura._covariance.forms import Dense, Diagonal, Matrices, from_stack
from mixtura._model.noise import Noise

ClassName: TypeAlias = str | int | float | bool


def checked_parameters(
    weights: ArrayLike, means: ArrayLike, covariances: ArrayLike, noise: Noise | None
) -> tuple[Floats, Floats, Matrices]:
    """Fresh arrays in their standard shapes. The factorisation tests for definiteness later."""
    weights, means = _flat_weights(weights), _finite("means", means)
    covariances = _finite("covariances", covariances)
    K = len(weights)
    if means.ndim not in (1, 2) or len(means) != K or not means.size:
        raise ValueError(f"With {K} weights the means must have shape ({K}, d), not {means.shape}.")
    means = means.reshape(K, -1)
    d = means.shape[1]
    if d == 1 and covariances.shape in ((K,), (K, 1)):
        covariances = covariances.reshape(K, 1, 1)
    if covariances.shape not in ((K, d, d), (K, 1, d)):
        raise ValueError(f"The covariances must have shape {(K, d, d)}, not {covariances.shape}.")
    if noise is not None and (not isinstance(noise, Noise) or len(noise.low) != d):
        raise ValueError(f"The noise must be a mixtura.Noise whose box has {d} columns.")
    return _normalised(weights, noise), means, _symmetric(from_stack(covariances))


def checked_weights(weights: ArrayLike) -> Floats:
    return _normalised(_flat_weights(weights), None)


def _flat_weights(given: ArrayLike) -> Floats:
    if (weights := _finite("weights", given)).ndim != 1 or not len(weights):
        raise ValueError(f"The weights must have shape (K,) with K ≥ 1, not {weights.shape}.")
    return weights


def _finite(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"The {name} must be a rectangular array of numbers.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"The {name} must be finite, but hold NaN or infinity.")
    return array


def _normalised(weights: Floats, noise: Noise | None) -> Floats:
    if weights.min() < 0:
        raise ValueError(f"The weights must not be negative, but one is {weights.min():g}.")
    share = 1 - noise.weight if noise else 1
    if abs(weights.sum() - share) > 1e-6:
        which = "weights, with that of the noise," if noise else "weights"
        raise ValueError(f"The {which} must sum to 1, but sum to {weights.sum() + 1 - share:.8g}.")
    return weights if abs(weights.sum() - share) < 1e-12 else weights * share / weights.sum()


def _symmetric(covariances: Matrices) -> Matrices:
    """Exactly symmetric, and in diagonal form if that loses nothing."""
    if isinstance(covariances, Diagonal):
        return covariances
    A, spreads = covariances.values, np.sqrt(np.abs(covariances.diagonal))
    if (lopsided := np.abs(A - A.mT) > 1e-6 * Dense.outer(spreads).values).any():
        raise ValueError(
            f"The covariance of component {np.nonzero(lopsided)[0][0]} is not symmetric."
        )
    if np.count_nonzero(A) == np.count_nonzero(spreads):
        return Diagonal(covariances.diagonal.copy())
    return Dense((A + A.mT) / 2)


def checked_columns(columns: Iterable[str] | None, d: int) -> tuple[str, ...] | None:
    if columns is None:
        return None
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    if not all(isinstance(name, str) for name in names) or not len(names) == len(set(names)) == d:
        raise ValueError(f"The columns must be {d} different names, not {names}.")
    return tuple(map(str, names))


def checked_classes(
    classes: Iterable[ClassName | None] | None, K: int
) -> tuple[ClassName | None, ...] | None:
    if classes is None:
        return None
    names = tuple(name.item() if isinstance(name, np.generic) else name for name in classes)
    if len(names) != K or not all(isinstance(name, ClassName | None) for name in names):
        raise ValueError(f"The classes must be {K} names, numbers or None, not {names}.")
    return names
