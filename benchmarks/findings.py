"""Whether the report's claims hold, on simulated tables whose truth is known."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.measuring import print_table
from mixtura import GaussianMixture, GaussianMixtureSearch
from mixtura._fit.result import required_result
from mixtura._report.analysis import Analysis
from mixtura._rows import Block

Draw = Callable[[np.random.Generator], np.ndarray]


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
    both = np.eye(K)[analysis.mixture.predict(X)].T @ np.eye(K)[z]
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


def shapes(divisor: int) -> None:
    cases: dict[str, Draw] = {
        "one Gaussian, 60 × 3": lambda rng: groups(60, 3, 1, 0, rng)[0] + 10,
        "three Gaussians, 150 × 4": lambda rng: groups(150, 4, 3, 5, rng, 0.3)[0] + 10,
        "three that overlap, 1,000 × 3": lambda rng: groups(1000, 3, 3, 3, rng, 0.2)[0] + 10,
        "one lognormal, 60 × 2": lambda rng: rng.lognormal(size=(60, 2)),
        "one lognormal, 1,000 × 3": lambda rng: rng.lognormal(size=(1000, 3)),
        "two lognormals, 1,000 × 2": lambda rng: np.exp(0.8 * groups(1000, 2, 2, 5, rng)[0]),
        "a pile of zeros, 300 × 2": lambda rng: rng.normal(size=(300, 2)).clip(0),
    }
    rows, n_tables = [], max(20 // divisor, 2)
    for name, draw in cases.items():
        tables = (draw(np.random.default_rng([15, seed])) for seed in range(n_tables))
        found = [analysis_of(GaussianMixtureSearch(random_state=0), X) for X in tables]
        n_faulted = sum(bool(own.faults) for own in found)
        rows.append(
            [name, f"{np.mean([own.n_used for own in found]):.1f}", f"{n_faulted} of {n_tables}"]
        )
    print_table(["table", "mean K", "called not Gaussian"], rows)


PARTS = (misassignment, shapes)
