"""Whether `MixtureModel()` finds the groups: of newly drawn tables, and of real ones."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from numpy.random import Generator
from sklearn.metrics import adjusted_rand_score

import mixtura
from benchmarks.measuring import print_table, timed
from benchmarks.peers import SHARED, has_references, mclust_output

Table = tuple[np.ndarray, np.ndarray]  # The rows, and the group of each.
N_DRAWS, LEAST_INDEX = 20, 0.5


def _groups(rng: Generator, K: int, fewest: int = 500, most: int = 1_500) -> np.ndarray:
    """(n, 1), with shares that differ by up to a factor of two."""
    shares = rng.uniform(1, 2, K)
    return rng.choice(K, (rng.integers(fewest, most), 1), p=shares / shares.sum())


def _noise(rng: Generator, z: np.ndarray, fewest: int, most: int) -> np.ndarray:
    return rng.normal(size=(len(z), rng.integers(fewest, most + 1)))


def _yes_or_no(rng: Generator, z: np.ndarray) -> np.ndarray:
    chances = rng.uniform(0.1, 0.22, d := rng.integers(6, 10))
    is_high = np.array([[False] * d, [True] * d, np.arange(d) < d / 2])[z[:, 0]]
    return rng.random((len(z), d)) < np.where(is_high, 1 - chances, chances)


def _on_a_trait(rng: Generator, z: np.ndarray) -> np.ndarray:
    e = _noise(rng, z, 6, 10)
    loadings = rng.uniform(0.6, 0.85, e.shape[1])
    return loadings * rng.normal(size=z.shape) + np.sqrt(1 - loadings**2) * e


def flat_cube(rng: Generator) -> Table:
    z = _groups(rng, 1)
    return rng.uniform(-3, rng.uniform(0, 9), (len(z), rng.integers(2, 5))), z


def skewed_cloud(rng: Generator) -> Table:
    z, d = _groups(rng, 1), rng.integers(2, 5)
    return rng.gamma(rng.uniform(1.5, 4), 1, (len(z), d)) @ rng.normal(size=(d, d)), z


def two_skewed_groups(rng: Generator) -> Table:
    z, shape = _groups(rng, 2), rng.uniform(1.5, 4)
    X = rng.gamma(shape, shape**-0.5, (len(z), 3)) - 2 + rng.uniform(5.5, 8) * z * [1, 1, 0]
    return X * rng.choice([-1, 1], 3), z


def cytometry(rng: Generator) -> Table:
    z = _groups(rng, 2)
    e = _noise(rng, z, 2, 4)
    return 150 * np.sinh(rng.uniform(0.5, 0.8) * (e + 0.5 * e[:, ::-1]) + rng.uniform(4, 5) * z), z


def proportions(rng: Generator) -> Table:
    z, (a, b) = _groups(rng, 2), rng.uniform([1, 8], [3, 14])
    return rng.beta(np.where(z, a, b), np.where(z, b, a), (len(z), rng.integers(2, 5))), z


def crescents(rng: Generator) -> Table:
    z = _groups(rng, 2, 1_000)
    angle = rng.uniform(0, np.pi, z.shape)
    arcs = np.hstack([np.cos(angle) + z, np.sin(angle) * (1 - 2 * z) + 0.4 * z])
    return arcs + rng.uniform(0.05, 0.09) * rng.normal(size=arcs.shape), z


def gaussians_that_overlap(rng: Generator) -> Table:
    z = _groups(rng, 3, 1_000)
    e = _noise(rng, z, 3, 5)
    return e + rng.uniform(3, 3.6) / 2**0.5 * np.eye(e.shape[1])[z[:, 0]], z


def unrelated_columns(rng: Generator) -> Table:
    z = _groups(rng, 3, 400, 900)
    shape = len(z), rng.integers(2, 5)
    others = rng.random(shape), rng.gamma(1.5, 1, shape), rng.integers(2, size=shape)
    return np.hstack([_noise(rng, z, 3, 3) + rng.uniform(4, 5) * np.eye(3)[z[:, 0]], *others]), z


def scores_with_a_floor(rng: Generator) -> Table:
    z = _groups(rng, 2)
    scores = np.maximum(_noise(rng, z, 2, 5) + rng.uniform(0, 1) + rng.uniform(2.5, 4) * z, 0)
    return (10 * scores).round(rng.choice([0, 3])), z


def roots_of_small_counts(rng: Generator) -> Table:
    z, d = _groups(rng, 2), rng.integers(3, 6)
    return np.sqrt(rng.poisson(rng.uniform(0.7, 3, d) + rng.uniform(5, 8) * z)), z


def scale_scores(rng: Generator) -> Table:
    z = _groups(rng, 2, 400, 900)
    e = _noise(rng, z, 3, 5)
    items = (2.2 + 1.5 * z + 0.45 * e)[..., None] + rng.normal(
        0, 0.4, (*e.shape, rng.integers(4, 7))
    )
    return items.round().clip(1, 5).mean(axis=2), z


def prices_in_whole_numbers(rng: Generator) -> Table:
    z = _groups(rng, 2)
    logs = 0.2 * _noise(rng, z, 3, 3) + 0.3 * rng.normal(size=z.shape) + z * [1.3, 0, 0.5]
    heaps = np.where(rng.random(logs.shape) < 0.6, 50, 1)
    return (700 * np.exp(logs) / heaps).round() * heaps, z


def counts_with_extra_zeros(rng: Generator) -> Table:
    z, (low, high) = _groups(rng, 2, 400, 900), rng.uniform([2, 9], [3.5, 14])
    counts = rng.poisson(np.where(z == [0, 0, 1, 1], low, high))
    return counts * (rng.random(counts.shape) > rng.uniform(0.15, 0.35)), z


def profiles_of_ratings(rng: Generator) -> Table:
    z, top = _groups(rng, 3, 240, 600), rng.choice([5, 7, 10])
    e = _noise(rng, z, 10, 14)
    is_high = (z == 1) | ((z == 2) & (np.arange(e.shape[1]) % 2 == 0))
    return (top * (0.42 + 0.32 * is_high + 0.2 * e)).round().clip(1, top), z


def ratings_of_one_trait(rng: Generator) -> Table:
    cuts = np.linspace(-1.3, 1.3, rng.choice([3, 4, 6])) + rng.uniform(-0.4, 0.4)
    return np.digitize(_on_a_trait(rng, z := _groups(rng, 1)), cuts) + 1, z


def yes_or_no_of_one_trait(rng: Generator) -> Table:
    values = _on_a_trait(rng, z := _groups(rng, 1))
    return values > rng.uniform(-1, 1, values.shape[1]), z


def groups_and_a_trait(rng: Generator) -> Table:
    z = _groups(rng, rng.integers(2, 4))
    values = _on_a_trait(rng, z)
    places = np.arange(values.shape[1])
    profiles = np.where([places % 2, 1 - places % 2, places < len(places) / 2], 1, -1)
    return np.digitize(values + rng.uniform(0.7, 1) * profiles[z[:, 0]], [-1.5, -0.5, 0.5, 1.5]), z


def latent_classes(rng: Generator) -> Table:
    return _yes_or_no(rng, z := _groups(rng, rng.integers(2, 4), 300)), z


def classes_and_an_age(rng: Generator) -> Table:
    z = _groups(rng, 2)
    return np.hstack([_yes_or_no(rng, z), rng.integers(18, rng.integers(60, 90), z.shape)]), z


def classes_and_a_follow_up(rng: Generator) -> Table:
    z = _groups(rng, rng.integers(2, 4))
    ever = rng.random(z.shape) < rng.uniform(0.3, 0.6)
    return np.hstack([_yes_or_no(rng, z), ever, ever * rng.integers(1, 3, z.shape)]), z


KINDS: tuple[Callable[[Generator], Table], ...] = (
    *(flat_cube, skewed_cloud, two_skewed_groups, cytometry, proportions, crescents),
    *(gaussians_that_overlap, unrelated_columns, scores_with_a_floor, roots_of_small_counts),
    *(scale_scores, prices_in_whole_numbers, counts_with_extra_zeros, profiles_of_ratings),
    *(ratings_of_one_trait, yes_or_no_of_one_trait, latent_classes, classes_and_an_age),
    *(classes_and_a_follow_up, groups_and_a_trait),
)


def groups(divisor: int) -> None:
    """A draw is right if it gets the true number of groups, and they agree with the true ones."""

    def outcome(kind: Callable[[Generator], Table], seed: int) -> tuple[bool, float, float]:
        X, z = kind(np.random.default_rng([KINDS.index(kind), seed]))
        seconds, model = timed(mixtura.MixtureModel(random_state=seed).fit, X := X.astype(float))
        index = adjusted_rand_score(z[:, 0], model.predict(X))
        return model.n_clusters_ == z.max() + 1 and index > LEAST_INDEX, index, seconds

    def rows() -> Iterator[list[str]]:
        for kind in KINDS:
            draws = range(max(N_DRAWS // divisor, 1))
            right, index, seconds = np.transpose([outcome(kind, seed) for seed in draws])
            figures = f"{index.mean():.3f}", f"{seconds.mean():.1f} s"
            yield [kind.__name__.replace("_", " "), f"{right.sum():.0f} of {len(right)}", *figures]

    print_table(["tables", "right", "adjusted Rand index", "time"], rows())


def labelled(divisor: int) -> None:
    """The adjusted Rand index with the known classes, beside that of `Mclust(X)`."""

    def rows() -> Iterator[list[str]]:
        indices = []
        for path in sorted((SHARED / "labelled").glob("*.csv"))[::divisor]:
            table = pl.read_csv(path, infer_schema_length=None)
            X, z = table.drop("class"), table["class"].to_numpy()
            if X.width >= 20:  # On wdbc, mclust had not finished after eight minutes.
                continue
            ours = mixtura.MixtureModel(random_state=0).fit(X).predict(X)
            printed = mclust_output(X.to_numpy(), "cat(Mclust(X, verbose=FALSE)$classification)")
            theirs = (printed or "").split()
            indices.append(
                [adjusted_rand_score(z, own) if len(own) else np.nan for own in (ours, theirs)]
            )
            sizes = (str(len(set(own))) for own in (z, ours, theirs))
            yield [path.stem, *sizes, *(f"{index:.3f}" for index in indices[-1])]
        yield ["mean", "", "", "", *(f"{index:.3f}" for index in np.mean(indices, axis=0))]

    if has_references():
        header = ["table", "classes", "groups", "Mclust's groups", "index", "Mclust's index"]
        print_table(header, rows())


PARTS = (groups, labelled)
