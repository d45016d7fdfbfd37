"""How good an optimum the defaults find, and how soon."""

import itertools
from unittest import mock

import numpy as np
import sklearn.mixture
from scipy.spatial.distance import cdist

from benchmarks import peers
from benchmarks.measuring import print_table, timed
from benchmarks.synthetic import truth
from mixtura import GaussianMixture, GaussianMixtureSearch

ESTIMATORS = GaussianMixture, sklearn.mixture.GaussianMixture


def pair_off(means: np.ndarray, centres: np.ndarray) -> bool:
    """Whether the centroid index is 0."""
    distances = cdist(means, centres)
    return all(len(set(distances.argmin(axis))) == len(centres) for axis in (0, 1))


def clusters(divisor: int) -> None:
    if not peers.has_references():
        return
    rows, n_seeds = [], 10 // divisor
    for path in sorted((peers.SHARED / "clusters").glob("*.data.gz")):
        name = path.name.removesuffix(".data.gz")
        X, z = np.loadtxt(path), np.loadtxt(path.with_name(f"{name}.labels0.gz"))
        centres = np.array([X[z == label].mean(axis=0) for label in np.unique(z)])
        rows.append([name, f"{len(X):,}", str(len(centres))])
        for estimator in ESTIMATORS:
            runs = [timed(estimator(len(centres), random_state=s).fit, X) for s in range(n_seeds)]
            n_found = sum(pair_off(fit.means_, centres) for _, fit in runs)
            rows[-1] += [f"{n_found} of {n_seeds}", f"{np.median([t for t, _ in runs]):.2f} s"]
    print_table(["set", "rows", "K", "mixtura", "time", "scikit-learn", "time"], rows)


def scattered(tails: float, gap: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """5,000 rows and their 15 centres in a plane, at least `gap` standard deviations apart.

    The clusters are Student's t, with `tails` degrees of freedom.
    """
    rng, centres = np.random.default_rng([seed, int(tails)]), np.empty((0, 2))
    while len(centres) < 15:
        centre = rng.uniform(0, 5 * gap, (1, 2))
        centres = np.vstack([centres, centre]) if (cdist(centre, centres) > gap).all() else centres
    z, factors = rng.integers(15, size=5_000), np.eye(2) + 0.2 * rng.standard_normal((15, 2, 2))
    noise = rng.standard_normal((5_000, 2)) * np.sqrt(
        (tails - 2) / rng.chisquare(tails, (5_000, 1))
    )
    return centres[z] + np.einsum("nij,nj->ni", factors[z], noise), centres


def tails(divisor: int) -> None:
    """On newly drawn sets, what it does to make a nested fit lead by more than chance."""
    rows, n_sets = [], max(20 // divisor, 2)
    for degrees, gap in itertools.product((4, 6, 10, 1_000), (3.5, 5)):
        found = []
        for seed in range(n_sets):
            X, centres = scattered(degrees, gap, seed)
            fits = [estimator(15, random_state=seed).fit(X) for estimator in ESTIMATORS]
            with mock.patch("mixtura._search.policy.SIGNIFICANT", 0.0):
                fits.insert(1, GaussianMixture(15, random_state=seed).fit(X))
            found.append([(pair_off(fit.means_, centres), fit.score(X)) for fit in fits])
        successes, (ruled, free, peer) = np.transpose(found)
        counts = (f"{n:.0f} of {n_sets}" for n in successes.sum(axis=1))
        leads = f"{(free - ruled).max():.3f}", f"{(ruled - peer).min():+.3f}"
        rows.append([f"{degrees:,}", f"{gap:g}", *counts, *leads])
    header = ["degrees of freedom", "gap", "found", "without the test", "scikit-learn"]
    print_table([*header, "most given up per row", "least lead per row"], rows)


def default(divisor: int) -> None:
    rows = []
    GaussianMixture(2).fit(truth(2, 2).sample(50_000, 0)[0])  # Loads the compiled code.
    for n, d, K, spreads in [(1_000_000, 2, 8, (8, 4, 2)), (200_000, 16, 16, (3, 1, 0.5))]:
        for spread in spreads:
            X = truth(d, K, spread).sample(n // divisor, 0)[0]
            runs = [[timed(e(K, random_state=s).fit, X) for e in ESTIMATORS] for s in range(3)]
            ours, theirs = np.sum([[t for t, _ in pair] for pair in runs], axis=0) / len(runs)
            lead = min(mine.score(X) - peer.score(X) for (_, mine), (_, peer) in runs)
            shape = f"{len(X):,} × {d}, {K}"
            rows.append([shape, f"{spread:g}", *peers.against(theirs, ours), f"{lead:+.1e}"])
    header = ["rows × columns, K", "spread of means", "mixtura", "scikit-learn", "ratio"]
    print_table([*header, "least lead per row"], rows)


def search(divisor: int) -> None:
    if not peers.has_references():
        return
    rows = []
    GaussianMixtureSearch([1, 2]).fit(peers.reference_rows("iris"))  # Loads the compiled code.
    for name, answer in peers.mclust_searches().items():
        X = peers.reference_rows(name)
        seconds, found = timed(GaussianMixtureSearch(random_state=0).fit, X)
        columns = (found.results_[key] for key in ("n_components", "covariance_type", "bic"))
        bic = {(K, family): value for K, family, value in zip(*columns, strict=True)}
        leads = np.array(
            [
                cell["bic"] - bic[cell["K"], cell["family"]]
                for cell in answer["cells"]
                if cell["smallest"] >= 2 * (X.shape[1] + 1)
            ]
        )
        K, family = found.best_params_.values()
        winners = {"K": K, "family": family, "bic": found.bic(X)}, answer["chosen"]
        rows.append(
            [
                f"{name}, {len(X):,} × {X.shape[1]}",
                *("{family} {K}: {bic:,.1f}".format(**w) for w in winners),
                f"{(leads >= -0.1).sum()} / {(leads > 1).sum()} / {len(leads)}",
                *peers.against(peers.mclust_seconds(X, "mclustBIC(X, verbose=FALSE)"), seconds),
            ]
        )
    header = ["set", "our winner: BIC", "mclust's", "cells as good / better / all"]
    print_table([*header, "mixtura", "mclust", "ratio"], rows)


PARTS = (clusters, tails, default, search)
