"""Fits of rows that are the centres of bins, or that were seen only within limits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._data.weights import FREQUENCY
from mixtura._fit.result import Result
from mixtura._fit.specification import Specification
from mixtura._inputs import require_columns
from mixtura._parts.window import Window, Windowed
from mixtura._refusals import Feature, conflict
from mixtura._search import policy
from mixtura._types import AUTO
from mixtura._types.gaussian import GAUSSIAN, Lognormal
from mixtura._types.variable import Variable
from mixtura._wording import named_columns, percent

_BINS_OF_A_HISTOGRAM = range(6, 8_000)  # Fewer cannot show two groups.
_HARDLY_SEEN = 0.1  # Of a component. With less within the limits, its centre is a guess.


def window_of(data: Dataset, bin_width: Any = None, truncation: Any = None) -> Window | None:
    """Return the window that these arguments of `fit` describe, if any. Refuse rows outside it."""
    if bin_width is None and truncation is None:
        return None
    widths = _by_column(data, "bin_width", bin_width, np.ndim(bin_width) == 0)
    is_pair = isinstance(truncation, tuple | list | np.ndarray) and all(map(_is_end, truncation))
    limits = [*map(_limits, _by_column(data, "truncation", truncation, is_pair))]
    if not all(
        own is None or (isinstance(own, Real) and 0 <= float(own) < math.inf) for own in widths
    ):
        raise ValueError(f"bin_width must be above 0, or 0 for no bins, but it is {bin_width!r}.")
    width, (low, high) = np.array([own or 0 for own in widths], float), np.array(limits).T
    least, most = data.extremes
    if len(beyond := np.flatnonzero((least < low) | (most > high))):
        j = beyond[0]
        raise ValueError(
            f"The values in {named_columns([j], data.columns)} run from {least[j]:g} to "
            f"{most[j]:g}, beyond the truncation at {low[j]:g} and {high[j]:g}. Leave those rows "
            "out, or give the limits within which rows were seen."
        )
    # A bin whose centre is a limit was seen whole.
    low, high = low - (least == low) * width / 2, high + (most == high) * width / 2
    return Window(tuple(width.tolist()), tuple(low.tolist()), tuple(high.tolist()))


def _is_end(value: Any) -> bool:
    return value is None or isinstance(value, Real)


def _by_column(data: Dataset, argument: str, given: Any, is_for_all: bool) -> list[Any]:
    d = data.n_columns
    if isinstance(given, Mapping):
        names = data.columns or [column.name for column in data.schema or ()] or range(d)
        if data.columns:
            require_columns([own for own in given if isinstance(own, str)], data.columns)
        places: dict[Any, int] = {name: j for j, name in enumerate(names)}
        places |= {j: j for j in range(d) if data.columns}
        if unknown := [own for own in given if own not in places]:
            raise ValueError(f"{argument} has the column {unknown[0]!r}, but that is not fitted.")
        return [*map({places[name]: own for name, own in given.items()}.get, range(d))]
    if is_for_all or not hasattr(given, "__len__"):
        return [given] * d
    if len(given) != d:
        raise ValueError(
            f"{argument} must be one for all columns, one for each of the {d}, or a dict by column."
        )
    return list(given)


def _limits(pair: Any) -> tuple[float, float]:
    pair = (None, None) if pair is None else pair
    if hasattr(pair, "__len__") and len(pair) == 2 and all(map(_is_end, pair)):
        low, high = -math.inf if pair[0] is None else pair[0], pair[1]
        if low < (high := math.inf if high is None else high):
            return float(low), float(high)
    raise ValueError(
        f"truncation must be (low, high) with low below high, and None for no limit, not {pair!r}."
    )


def with_evident_bins(data: Dataset, specification: Specification) -> Specification:
    """Return the specification with bins, if the table is a histogram whose type is left open.

    That is one column of evenly spaced values, each once and with its count. Whole numbers one
    apart may be ratings or counts, so they stay as they are.
    """
    (own, *others) = specification.variables or (GAUSSIAN,)
    if others or own.type != AUTO or specification.window or data.weighting.type != FREQUENCY:
        return specification
    if data.n_rows not in _BINS_OF_A_HISTOGRAM or data.has_errors or data.n_labelled:
        return specification
    x = np.sort(np.concatenate(data.source.map(lambda rows: rows.X[:, 0]))).astype(float)
    width = float(x[-1] - x[0]) / (len(x) - 1)
    is_even = width > 0 and np.allclose(np.diff(x), width, rtol=0.01, atol=0)
    if not is_even or (width == 1 and not (x % 1).any()):
        return specification
    if conflict(Feature.WINDOW, *specification.features):
        return specification
    reason = "they are evenly spaced, and each has its count"
    return replace(specification, window=Window((width,), (-math.inf,), (math.inf,), reason))


def fit_in_window(
    data: Dataset, specification: Specification, fit: Callable[[Dataset, Specification], Result]
) -> Result:
    """Fit with the window's open columns Gaussian, or lognormal if that is decisively better."""
    assert specification.window is not None
    specification.refuse_conflicts(data)
    window, asked = specification.window, specification.variables or ()
    columns = np.flatnonzero(window.is_binned | window.is_cut).tolist() if asked else []
    if other := [j for j in columns if asked[j].type not in (AUTO, GAUSSIAN.type, Lognormal.type)]:
        raise ValueError(
            f"bin_width and truncation are for Gaussian and lognormal columns, but "
            f"{named_columns(other[:1], data.columns)} is {asked[other[0]].type}. Change its type, "
            "or give them as a dict of the columns that they hold for."
        )
    families = (
        specification.family(own, data.n_columns) for own in specification.cells(data.n_columns)
    )
    if window.is_cut.sum() > 2 and not all(own.is_diagonal for own in families):
        raise ValueError(
            "At most two correlated columns can be truncated; give truncation as a dict of those, "
            "or ask for the covariance type 'diag'."
        )
    free = [j for j in columns if asked[j].type == AUTO]
    positive = [j for j in free if data.extremes[0, j] > 0]

    def fitted(logged: list[int]) -> Result:
        kinds: dict[int, Variable] = dict.fromkeys(free, GAUSSIAN)
        kinds |= dict.fromkeys(logged, Lognormal("lognormal"))
        reason = "it is binned or truncated, and " + (
            "fits decisively better than gaussian" if logged else "lognormal is no better choice"
        )
        typed = (replace(kinds[j], reason=reason) if j in kinds else v for j, v in enumerate(asked))
        return fit(data, replace(specification, variables=tuple(typed) or None))

    result = fitted([])
    if positive and _score(rival := fitted(positive)) < _score(result) - policy.DECISIVE:
        result = rival
    return replace(result, causes=_hardly_seen(result) | result.causes)


def _score(result: Result) -> float:
    return result.choice.entries[result.choice.winner].score


def _hardly_seen(result: Result) -> dict[int, str]:
    part = result.fitted_model.parts[0]
    assert isinstance(part, Windowed)
    (shares,) = part.shares_seen(result.density.estimate.parts[0])
    return {
        k: f"has only {percent(share)} of its rows within the limits, too few to place it"
        for k, share in enumerate(shares.tolist())
        if share < _HARDLY_SEEN
    }
