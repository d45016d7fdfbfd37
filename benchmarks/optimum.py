"""How good an optimum the defaults find, and how soon."""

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


PARTS = (clusters, default, search)
