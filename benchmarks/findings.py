"""Whether the report's claims hold, on simulated tables whose truth is known."""

import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.measuring import print_table
from mixtura import GaussianMixture
from mixtura._fit.result import required_result
from mixtura._report.analysis import Analysis
from mixtura._rows import Block


def groups(n: int, d: int, K: int, gap: float, rng: np.random.Generator, vary: float = 0.0):
    """Rows and their z. All means are `gap` standard deviations apart, or follow at that step."""
    means = np.eye(K, d) * gap / np.sqrt(2) if d >= K else gap * np.outer(range(K), np.eye(d)[0])
    z, shapes = rng.integers(K, size=n), np.eye(d) + vary * rng.normal(size=(K, d, d))
    return means[z] + np.einsum("nij,nj->ni", shapes[z], rng.normal(size=(n, d))), z


def analysis_of(estimator, X: np.ndarray) -> Analysis:
    with warnings.catch_warnings(action="ignore"):
        return Analysis(required_result(estimator.fit(X), "findings"), Block(X))


def error_rates(X: np.ndarray, z: np.ndarray, family: str) -> tuple[float, float, float]:
    """The true one, that from the responsibilities alone, and the report's."""
    K = z.max() + 1
    analysis = analysis_of(GaussianMixture(K, covariance_type=family, random_state=0), X)
    both = np.eye(K)[analysis.model.predict(X)].T @ np.eye(K)[z]
    true = 1 - both[linear_sum_assignment(both, maximize=True)].sum() / len(X)
    return true, analysis.survey.doubt / len(X), analysis.misassigned


def misassignment(divisor: int) -> None:
    rows = []
    for n, d, K, gap, family in [
        (120, 4, 3, 2.0, "full"),
        (120, 4, 3, 3.0, "full"),
        (120, 4, 3, 4.0, "full"),
        (120, 4, 3, 6.0, "full"),
        (120, 4, 3, 3.0, "tied"),
        (80, 8, 2, 3.5, "diag"),
        (300, 1, 2, 2.5, "full"),
        (600, 5, 4, 3.5, "full"),
    ]:
        rngs = (np.random.default_rng([14, seed]) for seed in range(max(40 // divisor, 4)))
        vary = 0.15 * (family == "full")
        rates = np.array([error_rates(*groups(n, d, K, gap, rng, vary), family) for rng in rngs])
        rows.append([f"{n} × {d}, {K}", f"{gap:g}", family, *(f"{x:.1%}" for x in rates.mean(0))])
    header = ["rows × columns, K", "gap", "family", "wrong", "by exact parameters", "reported"]
    print_table(header, rows)


PARTS = (misassignment,)
