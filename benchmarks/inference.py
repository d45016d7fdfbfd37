"""The bootstraps: their time beside mclust's, and whether they keep their nominal levels."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks import peers
from benchmarks.measuring import print_table, timed
from mixtura import GaussianMixture, Mixture, bootstrap_lrt, standard_errors

ONE = Mixture([1], [[0, 0]], [[[1, 0.5], [0.5, 1]]])
TWO = Mixture([0.6, 0.4], [[0, 0], [4, 1]], [[[1, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 0.5]]])


def bootstraps(divisor: int) -> None:
    if not peers.has_references():
        return
    rows, n_boot = [], 200 // divisor
    cases = [("faithful", 2), ("diabetes", 3), ("gvhd_positive", 2), ("gvhd_positive", 5)]
    bootstrap_lrt(TWO.sample(200, 0)[0], 2, n_boot=2, progress=False)  # Loads the compiled code.
    for name, K in cases:
        X = peers.reference_rows(name)
        # mclust tests each K in turn from 1, so we do too.
        ours = sum(
            timed(bootstrap_lrt, X, null, "VVV", n_boot, 0, progress=False)[0]
            for null in range(1, K)
        )
        call = f"mclustBootstrapLRT(X, 'VVV', {n_boot}, level=0.999, maxG={K - 1}, verbose=FALSE)"
        rows.append([name, f"tests up to K = {K}"])
        rows[-1] += peers.against(peers.mclust_seconds(X, call), ours)

        fit = GaussianMixture(K, random_state=0).fit(X)
        ours, _ = timed(standard_errors, fit, X, n_boot, 0, progress=False)
        call = f"MclustBootstrap(fit, {n_boot}, verbose=FALSE)"
        theirs = peers.mclust_seconds(X, call, f"fit <- Mclust(X, {K}, 'VVV', verbose=FALSE)")
        rows.append([name, f"errors, K = {K}", *peers.against(theirs, ours)])
    print_table(["set", f"{n_boot} replicates of", "mixtura", "mclust", "ratio"], rows)


def rate(hits: np.ndarray) -> str:
    """With its standard error over the data sets, which are the first axis."""
    each = hits.reshape(len(hits), -1).mean(axis=1)
    return f"{each.mean():.1%} ± {each.std() / np.sqrt(len(each)):.1%}"


def size(divisor: int) -> None:
    """With 19 replicates, p ≤ 0.05 is an exact 5% test if replicates and data are alike."""
    rows = []
    for null, n, missing, n_sets in [(ONE, 150, 0, 400), (ONE, 150, 0.1, 300), (TWO, 200, 0, 300)]:
        p_values = []
        for seed in range(n_sets // divisor):
            rng = np.random.default_rng(seed)
            X = null.sample(n, rng)[0]
            X[rng.random(X.shape) < missing] = np.nan
            test = bootstrap_lrt(X, null.n_components, "VVV", 19, rng, progress=False)
            p_values.append(test.p_value)
        case = str(null.n_components), f"{n} × 2", f"{missing:.0%}", str(len(p_values))
        rows.append([*case, *(rate(np.less_equal(p_values, level)) for level in (0.05, 0.1))])
    print_table(["true K", "data", "missing", "data sets", "rejected at 5%", "at 10%"], rows)


def coverage(divisor: int) -> None:
    rows, names = [], ("weights", "means", "covariances")
    for n in (300, 2000):
        hits: dict[str, list[np.ndarray]] = {name: [] for name in names}
        for seed in range(300 // divisor):
            X = TWO.sample(n, seed)[0]
            fit = GaussianMixture(2, random_state=seed).fit(X)
            errors = standard_errors(fit, X, 299, seed, progress=False)
            _, order = linear_sum_assignment(cdist(TWO.means, fit.means_))
            for name in names:
                low, high = getattr(errors, f"{name}_interval")[:, order]
                hits[name].append((low <= getattr(TWO, name)) & (getattr(TWO, name) <= high))
        rows.append([f"{n:,} × 2", str(seed + 1), *(rate(np.array(hits[name])) for name in names)])
    print_table(["data", "data sets", *names], rows)


PARTS = (bootstraps, size, coverage)
