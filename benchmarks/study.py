"""Covariates, outcomes and stability, on simulated tables whose truth is known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

from benchmarks.inference import rate
from benchmarks.measuring import print_table
from mixtura import GaussianMixture, relate_covariates, relate_outcomes, stability

# Against group 0: an intercept, a measurement and a yes/no covariate.
COEFFICIENTS = np.array([[0, 0, 0], [-0.3, 1.0, 0.5], [-0.2, -0.7, 0.8]])
OUTCOME_MEANS = np.array([0.0, 1.0, -1.0])
CORNERS = np.kron(np.eye(3), np.ones(2)) / 2  # Three points in six columns, each pair 1 apart.


class Study(NamedTuple):
    X: np.ndarray
    covariates: np.ndarray
    outcome: np.ndarray


def simulated(n: int, distance: float, rng: np.random.Generator) -> Study:
    covariates = np.column_stack([rng.standard_normal(n), rng.integers(2, size=n)])
    logits = COEFFICIENTS[:, 0] + covariates @ COEFFICIENTS[:, 1:].T
    z = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    X = distance * CORNERS[z] + rng.standard_normal((n, CORNERS.shape[1]))
    return Study(X, covariates, rng.normal(OUTCOME_MEANS[z], 1 + z / 2))


def _one_study(n: int, distance: float, seed: int) -> dict[str, np.ndarray]:
    """The errors of each method, and whether its intervals hold the truth."""
    X, covariates, outcome = simulated(n, distance, np.random.default_rng(seed))
    fit = GaussianMixture(3, covariance_type="EEI", random_state=seed).fit(X)
    order = linear_sum_assignment(cdist(distance * CORNERS, fit.means_))[1]
    assigned = order.argsort()[fit.predict(X)]
    effects = relate_covariates(fit, X, covariates, reference=order[0])
    means = relate_outcomes(fit, X, outcome)
    slopes, truth = np.s_[..., order[1:], 1:], COEFFICIENTS[1:, 1:]
    naive = LogisticRegression(C=1e9).fit(covariates, assigned).coef_

    def covers(interval: np.ndarray, value: np.ndarray) -> np.ndarray:
        return (interval[0] <= value) & (value <= interval[1])

    return {
        "wrong": 1 - fit.predict_proba(X).max(axis=1).mean(),
        "slopes, naive": naive[1:] - naive[0] - truth,
        "slopes": effects.coefficients[slopes] - truth,
        "slopes, covered": covers(effects.coefficients_interval[slopes], truth),
        "means, naive": np.bincount(assigned, outcome) / np.bincount(assigned) - OUTCOME_MEANS,
        "means": means.means[order, 0] - OUTCOME_MEANS,
        "means, covered": covers(means.means_interval[:, order, 0], OUTCOME_MEANS),
    }


def three_step(divisor: int) -> None:
    header = ["data", "assigned wrongly", "studies", "estimate", "naive bias", "our bias", "ratio"]
    print_table([*header, "95% intervals cover"], _three_step_rows(divisor))


def _three_step_rows(divisor: int) -> Iterator[list[str]]:
    """The bias is the mean error over the studies, averaged in size over the estimates."""
    for n, distance, n_studies in [(500, 3.0, 200), (1000, 2.5, 200), (2000, 2.0, 100)]:
        studies = [_one_study(n, distance, seed) for seed in range(n_studies // divisor)]
        found = {name: np.array([study[name] for study in studies]) for name in studies[0]}
        for name in ("slopes", "means"):
            naive, ours = (abs(found[key].mean(axis=0)).mean() for key in (f"{name}, naive", name))
            case = f"{n:,} × 6", f"{found['wrong'].mean():.0%}", str(len(studies)), name
            bias = f"{naive:.3f}", f"{ours:.3f}", f"{ours / naive:.2f}"
            yield [*case, *bias, rate(found[f"{name}, covered"])]


def stable_groups(divisor: int) -> None:
    """Each group's Jaccard index, where the three groups are real and where they are not."""
    cases = {
        "three groups, 6 apart": lambda rng: simulated(300, 6, rng).X,
        "three groups, 4 apart": lambda rng: simulated(300, 4, rng).X,
        "one Gaussian cloud": lambda rng: rng.standard_normal((300, 6)),
        "one cloud in two columns": lambda rng: rng.standard_normal((300, 2)),
        "one uniform square": lambda rng: rng.random((300, 2)),
    }
    rows = []
    for name, draw in cases.items():
        for family in ("EII", "VVV"):
            found = []
            for seed in range(10 // divisor):
                X = draw(np.random.default_rng(seed))
                fit = GaussianMixture(3, covariance_type=family, random_state=seed).fit(X)
                found.extend(stability(fit, X, 50, seed, progress=False).jaccard)
            rows.append([name, family, *(f"{q:.2f}" for q in np.nanquantile(found, [0, 0.5, 1]))])
    print_table(["300 rows of", "family", "lowest index", "median", "highest"], rows)


PARTS = (three_step, stable_groups)
