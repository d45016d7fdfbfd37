"""Wide tables, few rows, and measurements with errors."""

import time
import tracemalloc
from collections.abc import Iterator
from unittest import mock

import numpy as np
import sklearn.mixture
from sklearn.metrics import adjusted_rand_score

from benchmarks.measuring import (
    milliseconds,
    print_table,
    seconds_per_iteration,
    timed,
)
from benchmarks.synthetic import overlapping, start_at, textbook, truth
from mixtura import GaussianMixture, GaussianMixtureSearch, Mixture


def analysers(d: int, K: int, rank: int, spread: float, seed: int = 0) -> Mixture:
    """In each column the factors give a variance of about 1, and the means one of spread²."""
    rng = np.random.default_rng(seed)
    return Mixture(
        np.full(K, 1 / K),
        spread * rng.standard_normal((K, d)),
        loadings=rng.standard_normal((K, d, rank)) / np.sqrt(rank),
        uniquenesses=rng.uniform(0.3, 1, (K, d)),
    )


def float32_rows(mixture: Mixture, n: int) -> tuple[np.ndarray, np.ndarray]:
    parts = (mixture.sample(n // 20, seed) for seed in range(20))
    X, z = zip(*((X.astype(np.float32), z) for X, z in parts), strict=True)
    return np.concatenate(X), np.concatenate(z)


def factors(divisor: int) -> None:
    """5,000 × 512 from 8 components of rank 12. With a spread of 0 all have the same mean."""

    def rows() -> Iterator[list[str]]:
        for spread in (1, 0.1, 0)[: 3 if divisor == 1 else 1]:
            true = analysers(512, 8, 12, spread)
            (X, z), held_out = float32_rows(true, 5_000), true.sample(2_000, 99)[0]
            for name, estimator in {
                "factor": GaussianMixture(8, covariance_type="factor"),
                "scikit-learn, diag": sklearn.mixture.GaussianMixture(8, covariance_type="diag"),
            }.items():
                seconds, fit = timed(estimator.set_params(random_state=0).fit, X)
                loss = true.logpdf(held_out).mean() - fit.score(held_out)
                found = f"{adjusted_rand_score(z, fit.predict(X)):.2f}", f"{loss:.1f}"
                yield [
                    str(spread),
                    name,
                    str(getattr(fit, "n_factors_", "")),
                    *found,
                    f"{seconds:.1f} s",
                ]

    header = ["spread of means", "fit", "rank", "adjusted Rand", "nats a row below truth", "time"]
    print_table(header, rows())


def embeddings(divisor: int) -> None:
    """The whole default factor fit beside scikit-learn's diagonal one."""
    n, K = 100_000 // min(divisor, 4), 32 // min(divisor, 4)

    def rows() -> Iterator[list[str]]:
        for spread in (1, 0.2):
            X, z = float32_rows(analysers(768, K, 12, spread), n)
            estimator = GaussianMixture(K, covariance_type="factor", random_state=0)
            ours, fit = timed(estimator.fit, X)
            tracemalloc.start()
            estimator.fit(X)
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            peer = sklearn.mixture.GaussianMixture(K, covariance_type="diag", random_state=0)
            theirs, _ = timed(peer.fit, X)
            times = f"{ours:.1f} s", f"{theirs:.1f} s", f"{ours / theirs:.2f}"
            rand = " and ".join(
                f"{adjusted_rand_score(z, own.predict(X)):.2f}" for own in (fit, peer)
            )
            yield [
                f"{n:,} × 768, K = {K}",
                str(spread),
                *times,
                f"{peak / 1e6:.0f} MB",
                rand,
            ]

    header = ["work", "spread of means", "factor", "scikit-learn, diag", "our time over theirs"]
    print_table([*header, "our memory beyond the data", "adjusted Rand"], rows())


def wide_search(divisor: int) -> None:
    """The default search, on rows from 4 components of rank 5."""

    def rows() -> Iterator[list[str]]:
        for n, d in [(1_000, 40), (2_000, 200), (5_000, 512)][: 3 if divisor == 1 else 1]:
            X, z = float32_rows(analysers(d, 4, 5, 0.5), n)
            seconds, search = timed(GaussianMixtureSearch(random_state=0).fit, X)
            chosen = (*search.best_params_.values(), search.best_estimator_.n_factors)
            rand = adjusted_rand_score(z, search.predict(X))
            yield [f"{n:,} × {d}", *map(str, chosen), f"{rand:.2f}", f"{seconds:.1f} s"]

    print_table(["data", "K", "covariances", "rank", "adjusted Rand", "time"], rows())


def few_rows(divisor: int) -> None:
    """Nats a held-out row below the truth, with 3 groups of 40 rows in 30 columns."""
    fits = {
        'prior="auto"': {"prior": "auto"},
        'prior="conjugate"': {"prior": "conjugate"},
        **{name: {"covariance_type": name} for name in ("full", "tied", "diag")},
    }
    kinds = {
        "weak correlations": lambda seed: truth(30, 3, 1.5, seed),
        "four factors": lambda seed: analysers(30, 3, 4, 1.5, seed),
    }

    def rows() -> Iterator[list[str]]:
        for kind, make in kinds.items():
            losses = []
            for seed in range(20 // divisor):
                own = make(seed)
                true = Mixture(np.full(3, 1 / 3), own.means, own.covariances)
                X, held_out = true.sample(120, seed)[0], true.sample(2_000, 99)[0]
                found = (GaussianMixture(3, random_state=0, **o).fit(X) for o in fits.values())
                losses.append([true.logpdf(held_out).mean() - f.score(held_out) for f in found])
            wins = f"{(np.argmin(losses, axis=1) == 0).sum()} of {len(losses)}"
            yield [kind, *(f"{loss:,.1f}" for loss in np.median(losses, axis=0)), wins]

    print_table(["covariances", *fits, '"auto" is best'], rows())


def measured(mixture: Mixture, n: int, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Rows with correlated errors, whose variance in each column is about scale²."""
    rng, d = np.random.default_rng(0), mixture.n_columns
    A = scale * rng.standard_normal((n, d, d)) / np.sqrt(d)
    return mixture.sample(n, rng)[0] + np.vecdot(A, rng.standard_normal((n, 1, d))), A @ A.mT


def pygmmis_iteration(start: Mixture, X: np.ndarray, errors: np.ndarray) -> float:
    """The median time of its EM steps, so that its start is not counted."""
    import pygmmis

    model, step, ticks = pygmmis.GMM(*start.means.shape), pygmmis._EMstep, []
    model.amp[:], model.mean[:], model.covar[:] = start.weights, start.means, start.covariances

    def ticking(*arguments: object, **options: object) -> object:
        ticks.append(time.perf_counter())
        return step(*arguments, **options)

    with mock.patch.object(pygmmis, "_EMstep", ticking):
        pygmmis.fit(model, X, errors, init_method="none", tol=0, maxiter=5)
    return float(np.median(np.diff(ticks)))


def deconvolution(divisor: int) -> None:
    """An iteration beside pyGMMis's, and how well the default fit recovers the covariances."""

    def iterations() -> Iterator[list[str]]:
        for n, d, K in [(20_000, 2, 3), (100_000, 3, 8), (100_000, 6, 8), (20_000, 12, 4)]:
            true, n = overlapping(d, K), n // min(divisor, 4)
            X, errors = measured(true, n)
            ours = seconds_per_iteration(textbook(K, **start_at(true, "full")), X, errors=errors)
            theirs = pygmmis_iteration(true, X, errors)
            yield [
                f"{n:,} × {d}, K = {K}",
                *map(milliseconds, (ours, theirs)),
                f"{theirs / ours:.0f}×",
            ]

    print_table(["an iteration of", "mixtura", "pyGMMis", "ratio"], iterations())

    def miss(fit: GaussianMixture, true: Mixture) -> str:
        order = np.square(true.means[:, None] - fit.means_).sum(axis=2).argmin(axis=1)
        norms = (
            np.linalg.norm(S, axis=(1, 2))
            for S in (fit.covariances_[order] - true.covariances, true.covariances)
        )
        return f"{np.divide(*norms).max():.0%}"

    def recoveries() -> Iterator[list[str]]:
        for d, K in [(2, 2), (3, 3), (6, 3)]:
            true, estimator = truth(d, K, 4), GaussianMixture(K, random_state=0)
            X, errors = measured(true, 20_000)
            plain = miss(estimator.fit(X), true)
            seconds, fit = timed(estimator.fit, X, errors=errors)
            yield [f"20,000 × {d}, K = {K}", miss(fit, true), plain, f"{seconds:.2f} s"]

    print_table(["data", "worst covariance is off by", "without the errors", "time"], recoveries())


PARTS = (factors, embeddings, wide_search, few_rows, deconvolution)
