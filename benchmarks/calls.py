"""Whole calls with default arguments, each beside its peer."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.mixture
from sklearn.datasets import load_digits

import mixtura
from benchmarks.measuring import milliseconds, print_table, timed
from benchmarks.synthetic import truth

# Means drawn with these spreads lie about 3, 6 and 12 standard deviations apart, whatever d is.
SEPARATIONS = (2, 4, 8)
# Rows, columns, K, covariance type, precision, and the tables drawn at each separation.
SHAPES = [
    (100, 1, 2, "full", np.float64, 10),
    (150, 2, 2, "full", np.float64, 10),
    (200, 3, 3, "full", np.float64, 10),
    (1_500, 4, 4, "full", np.float64, 6),
    (6_000, 9, 6, "full", np.float64, 4),
    (3_500, 120, 7, "full", np.float32, 2),
    (8_000, 640, 14, "diag", np.float32, 2),
    (300_000, 8, 10, "full", np.float64, 1),
]
HEADER = ["work", "mixtura", "scikit-learn", "ratio", "least lead per row"]


def tables(n: int, d: int, K: int, dtype: type, n_tables: int) -> Iterator[list[np.ndarray]]:
    """Some at each separation. Embeddings have their clusters further apart than narrow tables."""
    for separation in SEPARATIONS:
        spread = separation * (2 if d > 100 else 1) / np.sqrt(d)
        yield [truth(d, K, spread, s).sample(n, s)[0].astype(dtype) for s in range(n_tables)]


def objective(fit: Any, X: np.ndarray) -> float:
    """Per row, what the estimator maximises: the variational bound, or the log-likelihood."""
    if hasattr(fit, "weight_concentration_"):
        return fit.lower_bound_ / len(X)
    return fit.score(X.astype(float))


def compared(name: str, options: dict[str, Any], data: list[np.ndarray]) -> tuple[float, ...]:
    """The mean times of both libraries' estimators of this name, and our least lead."""
    seconds, scores = [], []
    for library in (mixtura, sklearn.mixture):
        make: Callable[..., Any] = partial(getattr(library, name), **options)
        make(random_state=0).fit(data[0])  # Loads the code, and lets the other's threads go idle.
        runs = [timed(make(random_state=seed).fit, X) for seed, X in enumerate(data)]
        seconds.append(np.mean([time for time, _ in runs]))
        scores.append([objective(fit, X) for (_, fit), X in zip(runs, data, strict=True)])
    return *seconds, np.subtract(*scores).min()


def row(title: str, found: list[tuple[float, ...]]) -> list[str]:
    ours, theirs, leads = np.transpose(found)
    each = " / ".join(f"{ratio:.1f}" for ratio in theirs / ours)
    ratio = f"{theirs.sum() / ours.sum():.1f}×" + f" ({each})" * (len(found) > 1)
    times = milliseconds(ours.mean()), milliseconds(theirs.mean())
    return [title, *times, ratio, f"{leads.min():+.0e}"]


def fits(divisor: int) -> None:
    def rows() -> Iterator[list[str]]:
        for n, d, K, family, dtype, n_tables in SHAPES:
            options = {"n_components": K, "covariance_type": family}
            drawn = tables(n, d, K, dtype, max(n_tables // divisor, 1))
            found = [compared("GaussianMixture", options, data) for data in drawn]
            yield row(f"{n:,} × {d}, {K} {family}", found)
        drawn = tables(1_200, 4, 3, np.float64, max(6 // divisor, 1))
        found = [compared("BayesianGaussianMixture", {"n_components": 3}, data) for data in drawn]
        yield row("variational, 1,200 × 4, 3 full", found)
        digits = [load_digits().data] * max(3 // divisor, 1)
        yield row("digits, 10 full", [compared("GaussianMixture", {"n_components": 10}, digits)])

    print_table(HEADER, rows())


def many(divisor: int) -> None:
    found, peer = [], partial(sklearn.mixture.GaussianMixture, 2, random_state=0)
    for data in tables(200, 1, 2, np.float64, 1_000 // divisor):
        ours, mine = timed(mixtura.fit_many, mixtura.GaussianMixture(2, random_state=0), data)
        theirs, looped = timed(lambda data=data: [peer().fit(X) for X in data])
        leads = [a.score(X) - b.score(X) for a, b, X in zip(mine, looped, data, strict=True)]
        found.append((ours, theirs, min(leads)))
    print_table(HEADER, [row(f"`fit_many`, {len(data):,} tables of 200 × 1, 2 full", found)])


PARTS = (fits, many)
