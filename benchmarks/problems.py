"""Fits on which the search is judged: newly drawn tables of every shape, and real ones."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.synthetic import truth
from mixtura import GaussianMixture, Mixture, MixtureModel

Rng = np.random.Generator

# The data sets of R, MASS and mclust that hold measurements, with the columns that do.
_R_TABLES = {
    "crabs": "MASS::crabs[4:8]",
    "thyroid": "thyroid[-1]",
    "pima": "MASS::Pima.te[2:6]",
    "swiss": "swiss",
    "arrests": "USArrests",
    "quakes": "quakes[1:3]",
    "geyser": "MASS::geyser",
    "air": "na.omit(airquality[1:4])",
    "states": "state.x77[, 1:7]",
    "cats": "MASS::cats[2:3]",
    "cereal": "MASS::UScereal[2:8]",
    "gvhd": "GvHD.control[1:1500, ]",
}


class Case(NamedTuple):
    name: str
    X: np.ndarray
    K: int
    family: str  # Or "classes", for a latent class model.
    weights: np.ndarray | None = None

    def fitted(self, seed: int, **options: Any) -> Any:
        if self.family == "classes":
            model = MixtureModel(self.K, "categorical", random_state=seed, **options)
        else:
            model = GaussianMixture(self.K, covariance_type=self.family, random_state=seed)
        return model.set_params(**options).fit(self.X, sample_weight=self.weights)


def _rows(rng: Rng, n: int, d: int, K: int, gap: float) -> np.ndarray:
    """Rows of K clusters whose means lie about `gap` standard deviations apart."""
    seed = int(rng.integers(2**31))
    return truth(d, K, gap / np.sqrt(2 * d), seed).sample(n, seed)[0]


def _small(rng: Rng, gap: float) -> tuple[np.ndarray, int, str]:
    d, K = int(rng.integers(2, 9)), int(rng.integers(2, 7))
    n = int(K * (d + 2) * rng.uniform(10, 30))
    return _rows(rng, n, d, K, gap), K, str(rng.choice(["VVV", "EEE", "VVI", "VEV"]))


def clear(rng: Rng) -> tuple[Any, ...]:
    return _small(rng, 12)


def overlapping(rng: Rng) -> tuple[Any, ...]:
    return _small(rng, 4)


def skewed(rng: Rng) -> tuple[Any, ...]:
    X, K, family = _small(rng, 5)
    return np.exp(X / 4).round(2), K, family


def correlated(rng: Rng) -> tuple[Any, ...]:
    """One size factor rules all columns, and the rows have small whole weights."""
    K = int(rng.integers(2, 6))
    X = _rows(rng, 200, 5, K, 5) + rng.normal(0, 8, (200, 1)) * rng.uniform(0.5, 1.5, 5)
    return X, K, str(rng.choice(["VVV", "EEE"])), rng.integers(1, 5, 200)


def gaps(rng: Rng) -> tuple[Any, ...]:
    X, K, family = _small(rng, 5)
    return np.where(rng.random(X.shape) < 0.1, np.nan, X), K, family


def line(rng: Rng) -> tuple[Any, ...]:
    K = int(rng.integers(2, 6))
    return _rows(rng, int(rng.integers(150, 1500)), 1, K, 6), K, "VVV"


def many(rng: Rng) -> tuple[Any, ...]:
    d, K = int(rng.integers(2, 5)), int(rng.integers(10, 21))
    return _rows(rng, 200 * K, d, K, 20 / np.sqrt(d)), K, str(rng.choice(["VVV", "VVI"]))


def long(rng: Rng) -> tuple[Any, ...]:
    d, K = int(rng.integers(5, 13)), int(rng.integers(5, 11))
    return _rows(rng, 40_000, d, K, rng.uniform(2, 5)), K, "VVV"


def crossing(rng: Rng) -> tuple[Any, ...]:
    """Clusters so close that mostly their correlations tell them apart."""
    return _rows(rng, 40_000, 12, 8, 2), 8, "VVV"


def faint(rng: Rng) -> tuple[Any, ...]:
    """A long table in which a cluster of half a percent lies among the others."""
    base = truth(8, 10, 1.2, int(rng.integers(2**31)))
    weights = np.append(0.995 * base.weights[1:] / base.weights[1:].sum(), 0.005)
    return Mixture(weights, base.means, base.covariances).sample(200_000, rng)[0], 10, "VVV"


def wide(rng: Rng) -> tuple[Any, ...]:
    d, K = int(rng.integers(30, 120)), int(rng.integers(3, 9))
    return _rows(rng, 250 * K, d, K, rng.uniform(4, 8)), K, "VVI"


def classes(rng: Rng) -> tuple[Any, ...]:
    d, K, n = int(rng.integers(6, 11)), int(rng.integers(3, 7)), int(rng.integers(500, 3000))
    chances = rng.beta(0.8, 0.8, (K, d))[rng.choice(K, n, p=rng.dirichlet(np.full(K, 4)))]
    return (rng.random((n, d)) < chances).astype(float), K, "classes"


# Each shape, and how many tables of it are drawn.
SHAPES: dict[Callable[[Rng], tuple[Any, ...]], int] = {
    clear: 40,
    overlapping: 50,
    skewed: 50,
    correlated: 40,
    gaps: 20,
    line: 30,
    many: 16,
    long: 12,
    crossing: 12,
    faint: 6,
    wide: 12,
    classes: 30,
}


def drawn(shape: Callable[[Rng], tuple[Any, ...]], batch: int = 0) -> Iterator[Case]:
    """Each batch has other tables."""
    for i in range(SHAPES[shape]):
        rng = np.random.default_rng([batch, i, *shape.__name__.encode()])
        yield Case(f"{shape.__name__} {batch}.{i}", *shape(rng))


def labelled_rows(name: str) -> np.ndarray:
    return np.genfromtxt(peers.SHARED / "labelled" / f"{name}.csv", delimiter=",")[1:, :-1]


def r_tables() -> dict[str, np.ndarray]:
    """Empty where R and mclust are not installed."""
    program = "".join(
        f"write.table({rows}, row.names=FALSE, col.names=FALSE); cat(';');"
        for rows in _R_TABLES.values()
    )
    printed = peers.mclust_output(np.ones(1), "data(GvHD);" + program) or ""
    texts = zip(_R_TABLES, printed.split(";")[:-1], strict=False)
    return {name: np.loadtxt(text.splitlines()) for name, text in texts}


def real(tables: dict[str, np.ndarray]) -> Iterator[Case]:
    """Two to five components, where the rows are enough for them."""
    for (name, X), family, K in itertools.product(
        tables.items(), ("EEE", "VVI", "VVV"), range(2, 6)
    ):
        if len(X) >= K * (5 * (X.shape[1] + 1) if family == "VVV" else 15):
            yield Case(f"{name} {family} {K}", X, K, family)
