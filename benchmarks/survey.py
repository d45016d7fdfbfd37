"""The levels of the tests that a latent class paper reports, where their hypotheses are true."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks.inference import TWO, rate
from benchmarks.measuring import print_table
from mixtura import (
    GaussianMixture,
    MixtureModel,
    bootstrap_lrt,
    fit_many,
    relate_covariates,
    relate_outcomes,
    standard_errors,
)
from mixtura._inference.comparison import compare_models
from mixtura._inference.dependence import bivariate_residuals
from mixtura._inference.invariance import invariance_test

YES = np.array([[0.2, 0.3, 0.2, 0.35, 0.15, 0.25], [0.8, 0.7, 0.75, 0.85, 0.6, 0.7]])
N_SCHOOLS, N_PUPILS = 60, 20


class Drawn(NamedTuple):
    X: np.ndarray
    weights: np.ndarray | None = None
    design: dict[str, Any] = {}  # noqa: RUF012


def _answers(shares: np.ndarray, rng: np.random.Generator, shifts: Any = 0.0) -> np.ndarray:
    """Six yes/no items, given each row's chance of the second class."""
    yes = YES[(rng.random(len(shares)) < shares).astype(int)]
    return 1.0 * (rng.random(yes.shape) < yes + shifts)


def plain(rng: np.random.Generator, n: int = 1000) -> Drawn:
    return Drawn(_answers(np.full(n, 0.4), rng))


def with_gaps(rng: np.random.Generator) -> Drawn:
    X = plain(rng).X
    return Drawn(np.where(rng.random(X.shape) < 0.15, np.nan, X))


def weighted(rng: np.random.Generator) -> Drawn:
    return Drawn(plain(rng).X, rng.lognormal(0, 0.6, 1000))


def schools(rng: np.random.Generator) -> Drawn:
    """Schools differ in their shares of the classes, and in each item within the classes."""
    school = np.arange(N_SCHOOLS).repeat(N_PUPILS)
    shifts = rng.uniform(-0.12, 0.12, (N_SCHOOLS, YES.shape[1]))[school]
    X = _answers(rng.beta(2, 3, N_SCHOOLS)[school], rng, shifts)
    weights = rng.lognormal(0, 0.3, N_SCHOOLS)[school]
    return Drawn(X, weights, {"strata": school % 5, "psu": school})


def measurements(rng: np.random.Generator) -> Drawn:
    z = rng.random(600) < TWO.weights[1]
    return Drawn(rng.normal(1.8 * z[:, None], 1, (600, 4)))


CASES: dict[str, Callable[[np.random.Generator], Drawn]] = {
    "1,000 × 6 items": plain,
    "with 15% gaps": with_gaps,
    "with weights": weighted,
    "60 schools of 20": schools,
    "600 × 4 measurements": measurements,
}


def _studies(draw: Any, n: int, K: Any = 2) -> Iterator[tuple[Any, Drawn, np.random.Generator]]:
    rngs = [np.random.default_rng([seed, 7]) for seed in range(n)]
    drawn = [*map(draw, rngs)]
    model: Any = MixtureModel(K, "categorical", structure="plain", random_state=0)
    if draw is measurements:
        model = GaussianMixture(K, covariance_type="VVI", random_state=0)
    weights = [own.weights for own in drawn]
    fits = fit_many(model, [own.X for own in drawn], sample_weight=weights)
    return zip(fits, drawn, rngs, strict=True)


def _rejected(p_values: Any) -> str:
    return rate(np.less_equal(p_values, 0.05))


def survey_design(divisor: int) -> None:
    """A covariate and an outcome of the schools that are unrelated to the classes."""
    found: dict[str, list[Any]] = {"ignored": [], "given": []}
    for fit, (X, weights, design), rng in _studies(schools, 300 // divisor):
        null = rng.normal(size=N_SCHOOLS)[design["psu"]]
        for name, own in ("ignored", {}), ("given", design):
            options = {"sample_weight": weights, **own}
            errors = standard_errors(fit, X, **options)
            order = fit.mixture_.means[:, 0].argsort()
            low, high = errors.means_interval[:, order]
            least, most = errors.weights_interval[:, order[1]]
            found[name].append(
                (
                    relate_covariates(fit, X, null, **options).p_values[1, 1] <= 0.05,
                    relate_outcomes(fit, X, null, **options).p_value[0] <= 0.05,
                    least <= 0.4 <= most,
                    np.mean((low <= YES) & (high >= YES)),
                )
            )
    header = ["design", "studies", "covariate significant", "outcome", "share covered", "profiles"]
    rows = ([name, str(len(own)), *map(rate, np.array(own).T)] for name, own in found.items())
    print_table(header, rows)


def score_tests(divisor: int) -> None:
    """The bivariate residuals, and the invariance of the classes in three unequal groups."""
    rows = []
    for name, draw in CASES.items():
        pairs, groups = [], []
        for fit, (X, weights, design), rng in _studies(draw, 200 // divisor):
            options = {"sample_weight": weights, **design}
            pairs.append(bivariate_residuals(fit, X, **options)["p_value"].to_numpy())
            if design:
                known = rng.choice(3, N_SCHOOLS, p=[0.5, 0.3, 0.2])[design["psu"]]
            else:
                known = rng.choice(3, len(X), p=[0.5, 0.3, 0.2])
            groups.append(invariance_test(fit, X, known, **options).p_value)
        rows.append([name, str(len(groups)), _rejected(pairs), _rejected(groups)])
    print_table(["data", "studies", "pairs rejected at 5%", "invariance rejected"], rows)


def vlmr(divisor: int) -> None:
    """Two classes are true. The shortcut compares the statistic with one χ²."""
    from scipy.stats import chi2

    rows = []
    for name in ("1,000 × 6 items", "with weights", "60 schools of 20"):
        found = []
        for fit, (X, weights, design), _ in _studies(CASES[name], 150 // divisor, (1, 2, 3)):
            _, two, three = compare_models(fit, X, sample_weight=weights, **design).rows
            gain = 2 * (three["log_likelihood"] - two["log_likelihood"])
            shortcut = chi2.sf(gain, three["n_parameters"] - two["n_parameters"])
            found.append((two["vlmr_p_value"], three["vlmr_p_value"], shortcut, 1 - two["chosen"]))
        *p_values, wrong = np.array(found).T
        rows.append([name, str(len(found)), *map(_rejected, p_values), rate(wrong)])
    header = ["data", "studies", "K = 1 rejected", "K = 2 rejected", "by the χ² shortcut"]
    print_table([*header, "BIC wrong"], rows)


def weighted_tests(divisor: int) -> None:
    """`bootstrap_lrt` of the true K. With 19 replicates, p ≤ 0.05 is a test at 5%."""
    rows = []
    for name in ("with weights", "60 schools of 20"):
        p_values = [
            bootstrap_lrt(
                X, 2, None, 19, rng, model=fit, sample_weight=weights, progress=False, **design
            ).p_value
            for fit, (X, weights, design), rng in _studies(CASES[name], 150 // divisor)
        ]
        rows.append([name, str(len(p_values)), _rejected(p_values)])
    print_table(["data", "studies", "true K rejected at 5%"], rows)


PARTS = (survey_design, score_tests, vlmr, weighted_tests)
