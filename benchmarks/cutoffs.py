"""How often the 95% interval of a cut-off holds the true one."""

import numpy as np

from benchmarks.measuring import print_table
from mixtura import GaussianMixture, Mixture, cut_offs

_DESIGNS = {
    "unequal spreads": (Mixture([0.7, 0.3], [0, 3.6], [1, 2]), 300, "V", {}),
    "much overlap": (Mixture([0.6, 0.4], [0, 2.5], [1, 1]), 200, "E", {}),
    "far apart": (Mixture([0.5, 0.5], [0, 7], [1, 2]), 200, "V", {}),
    "in bins": (Mixture([0.5, 0.5], [0, 3], [1, 1]), 2_000, "V", {"bin_width": 1}),
    "truncated": (Mixture([0.5, 0.5], [0, 4], [1, 1]), 1_000, "E", {"truncation": (-0.5, None)}),
}


def _holds(truth: Mixture, n: int, family: str, window: dict, seed: int) -> bool:
    X, counts = truth.sample(n, seed)[0], None
    if "bin_width" in window:
        X, counts = np.unique(np.rint(X), axis=0, return_counts=True)
    if "truncation" in window:
        X = X[X[:, 0] > window["truncation"][0]]
    model = GaussianMixture(2, covariance_type=family, random_state=0)
    found, cut = cut_offs(model.fit(X, sample_weight=counts, **window), X), truth.thresholds()[-1]
    if not len(found.thresholds):
        return False
    low, high = found.interval[:, np.abs(found.thresholds - cut).argmin()]
    return bool(low <= cut <= high)


def cutoffs(divisor: int) -> None:
    seeds = range(max(200 // divisor, 1))
    print_table(
        ["two groups", "rows", "coverage"],
        (
            [name, f"{own[1]:,}", f"{np.mean([_holds(*own, seed) for seed in seeds]):.1%}"]
            for name, own in _DESIGNS.items()
        ),
    )


PARTS = [cutoffs]
