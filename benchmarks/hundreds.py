"""Hundreds of diagonal components on float32 rows, as in speech."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import sklearn.mixture

from benchmarks.measuring import milliseconds, print_table, seconds_per_iteration, timed
from benchmarks.synthetic import textbook
from mixtura import GaussianMixture

ROWS, COLUMNS = 200_000, 40


def clusters(n: int, K: int, spread: float) -> np.ndarray:
    """K clusters of about unit variance, with means drawn from N(0, spread²)."""
    rng = np.random.default_rng(0)
    z = rng.choice(K, n, p=rng.dirichlet(np.full(K, 4.0)))
    means, sigmas = spread * rng.standard_normal((K, COLUMNS)), rng.uniform(0.6, 1.4, (K, COLUMNS))
    return (means[z] + sigmas[z] * rng.standard_normal((n, COLUMNS))).astype(np.float32)


def _loaded() -> partial[GaussianMixture]:
    make = partial(GaussianMixture, covariance_type="diag", random_state=0)
    make(64).fit(clusters(10_000, 64, 2))
    return make


def hundreds(divisor: int) -> None:
    """The whole default fit. scikit-learn takes minutes for each row of the table."""
    n, K, make = ROWS // min(divisor, 4), 512 // min(divisor, 4), _loaded()

    def rows() -> Iterator[list[str]]:
        for n_clusters, spread in [(K, 1), (K // 8, 2)]:
            X = clusters(n, n_clusters, spread)
            peer = sklearn.mixture.GaussianMixture(K, covariance_type="diag", random_state=0)
            (ours, mine), (theirs, _) = timed(make(K).fit, X), timed(peer.fit, X)
            lead = mine.score(X) - peer.score(X)
            times = f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}×"
            yield [f"{n:,} × {COLUMNS}, {K} diag", str(n_clusters), *times, f"{lead:+.2f}"]

    print_table(["work", "clusters", "mixtura", "scikit-learn", "ratio", "lead per row"], rows())


def components(divisor: int) -> None:
    """An iteration against K, on one table. Truncated EM's time includes making its lists."""
    X, make = clusters(ROWS // min(divisor, 4), 2_048, 0.7), _loaded()

    def rows() -> Iterator[list[str]]:
        first = None
        for K in (64, 128, 256, 512, 1_024):
            truncated = seconds_per_iteration(make(K, max_iter=50, tol=0), X, np.mean)
            exact = textbook(K, 4, covariance_type="diag", means_init=X[:K])
            first = first or truncated
            times = map(milliseconds, (seconds_per_iteration(exact, X), truncated))
            yield [f"{K:,}", f"{K // 64}×", *times, f"{truncated / first:.1f}×"]

    print_table(["K", "growth", "all components", "near components", "growth"], rows())


PARTS = (hundreds, components)
