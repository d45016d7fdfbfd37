"""The time of the bootstraps beside mclust's, and the levels of tests and intervals."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks import peers
from benchmarks.measuring import print_table, timed
from mixtura import GaussianMixture, Mixture, MixtureModel, bootstrap_lrt, standard_errors

ONE = Mixture([1], [[0, 0]], [[[1, 0.5], [0.5, 1]]])
TWO = Mixture([0.6, 0.4], [[0, 0], [4, 1]], [[[1, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 0.5]]])
YES = np.array([[0.2, 0.3, 0.2, 0.4, 0.1], [0.8, 0.7, 0.7, 0.9, 0.6]])  # By class and item.
SMALL_TESTS = [
    ("faithful", "VVV", 3),
    ("faithful", "EEE", 4),
    ("iris", "VEV", 3),
    ("diabetes", "VVV", 4),
    ("banknote", "EEE", 3),
    ("acidity", "V", 3),
]


def _tests_against_mclust(name: str, family: str, K: int, n_boot: int) -> list[str]:
    """mclust tests each K in turn from 1, so we do too."""
    X = peers.reference_rows(name)
    bootstrap_lrt(X, K - 1, family, 4, progress=False)  # Loads the compiled code.
    ours = sum(
        timed(bootstrap_lrt, X, null, family, n_boot, 0, progress=False)[0] for null in range(1, K)
    )
    call = f"mclustBootstrapLRT(X, '{family}', {n_boot}, level=0.999, maxG={K - 1}, verbose=FALSE)"
    return peers.against(peers.mclust_seconds(X, call), ours)


def small_tests(divisor: int) -> None:
    """`bootstrap_lrt` on tables of 150 to 300 rows."""
    if peers.has_references():
        n_boot = 499 // divisor
        rows = (
            [name, family, str(K), *_tests_against_mclust(name, family, K, n_boot)]
            for name, family, K in SMALL_TESTS
        )
        header = ["set", "family", f"{n_boot} replicates, up to K", "mixtura", "mclust", "ratio"]
        print_table(header, rows)


def bootstraps(divisor: int) -> None:
    if not peers.has_references():
        return
    rows, n_boot = [], 200 // divisor
    for name, K in [("faithful", 2), ("diabetes", 3), ("gvhd_positive", 2), ("gvhd_positive", 5)]:
        X = peers.reference_rows(name)
        rows.append([name, f"tests up to K = {K}", *_tests_against_mclust(name, "VVV", K, n_boot)])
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
            errors = standard_errors(fit, X)
            _, order = linear_sum_assignment(cdist(TWO.means, fit.means_))
            for name in names:
                low, high = getattr(errors, f"{name}_interval")[:, order]
                hits[name].append((low <= getattr(TWO, name)) & (getattr(TWO, name) <= high))
        rows.append([f"{n:,} × 2", str(seed + 1), *(rate(np.array(hits[name])) for name in names)])
    print_table(["data", "data sets", *names], rows)


def _latent_classes(n: int, rng: np.random.Generator) -> np.ndarray:
    return 1.0 * (rng.random((n, 5)) < YES[rng.choice(2, n, p=TWO.weights)])


def latent_classes(divisor: int) -> None:
    """The level of the test and the coverage of the intervals, for five yes/no items."""
    rejected, covered = [], []
    for seed in range(200 // divisor):
        X = _latent_classes(600, np.random.default_rng(seed))
        fit = MixtureModel(2, "categorical", random_state=seed).fit(X)
        rejected.append(bootstrap_lrt(X, 2, None, 19, seed, model=fit, progress=False).p_value)
        _, order = linear_sum_assignment(cdist(YES, fit.mixture_.means))
        low, high = standard_errors(fit, X).means_interval[:, order]
        covered.append((low <= YES) & (high >= YES))
    rates = [
        *(rate(np.less_equal(rejected, level)) for level in (0.05, 0.1)),
        rate(np.array(covered)),
    ]
    header = ["data", "data sets", "true K rejected at 5%", "at 10%", "shares of yes covered"]
    print_table(header, [["600 × 5, two classes", str(len(covered)), *rates]])


PARTS = (small_tests, bootstraps, size, coverage, latent_classes)
