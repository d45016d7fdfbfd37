"""What makes a mixture's parameters valid."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mixtura._arrays import Floats
from mixtura._covariance.forms import Dense, Diagonal, Matrices, as_stack, from_stack
from mixtura._covariance.low_rank import LowRank
from mixtura._model.noise import Noise

ClassName: TypeAlias = str | int | float | bool


def checked_weights(given: ArrayLike, noise: Noise | None) -> Floats:
    """Return fresh weights that sum to exactly 1 with that of the noise."""
    if (weights := _finite("weights", given)).ndim != 1 or not len(weights):
        raise ValueError(f"The weights must have shape (K,) with K ≥ 1, not {weights.shape}.")
    return _normalised(weights, noise)


def checked_means(K: int, given: ArrayLike) -> Floats:
    """Return a fresh (K, d) array."""
    if given is None:
        raise ValueError("The Gaussian and lognormal columns need their means.")
    means = _finite("means", given)
    if means.ndim not in (1, 2) or len(means) != K or not means.size:
        raise ValueError(f"With {K} weights the means must have shape ({K}, d), not {means.shape}.")
    return means.reshape(K, -1)


def checked_covariances(
    K: int, d: int, covariances: Any = None, loadings: Any = None, uniquenesses: Any = None
) -> Matrices:
    """Return fresh matrices. Only their factorisation, later, tests dense ones for definiteness."""
    if not (covariances is None) == (loadings is not None) == (uniquenesses is not None):
        raise ValueError("Give either covariances, or both loadings and uniquenesses.")
    if covariances is None:
        return _checked_factors(K, d, _finite("loadings", loadings), uniquenesses)
    covariances = _finite("covariances", covariances)
    if d == 1 and covariances.shape in ((K,), (K, 1)):
        covariances = covariances.reshape(K, 1, 1)
    if covariances.shape not in ((K, d, d), (K, 1, d)):
        raise ValueError(f"The covariances must have shape {(K, d, d)}, not {covariances.shape}.")
    return _symmetric(from_stack(covariances))


def covariance_arguments(matrices: Matrices) -> dict[str, Any]:
    """Return the arguments by which a `Mixture` takes these matrices."""
    if isinstance(matrices, LowRank):
        return {"loadings": matrices.loadings, "uniquenesses": matrices.uniquenesses}
    return {"covariances": as_stack(matrices)}


def _checked_factors(K: int, d: int, loadings: Floats, uniquenesses: ArrayLike) -> LowRank:
    uniquenesses = _finite("uniquenesses", uniquenesses)
    if loadings.ndim != 3 or loadings.shape[:2] != (K, d) or not loadings.size:
        raise ValueError(f"The loadings must have shape ({K}, {d}, q), not {loadings.shape}.")
    if uniquenesses.shape != (K, d):
        raise ValueError(f"The uniquenesses must have shape {(K, d)}, not {uniquenesses.shape}.")
    if (least := uniquenesses.min()) <= 0:
        raise ValueError(f"The uniquenesses must be above 0, but one is {least:g}.")
    return LowRank.of(loadings, uniquenesses)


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
    """Return them exactly symmetric, and in diagonal form if that loses nothing."""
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
