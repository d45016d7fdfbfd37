"""Whole calls with default arguments, each beside its peer."""

import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import sklearn.mixture
from sklearn.datasets import load_digits

import mixtura
from benchmarks import peers, problems, simulated
from benchmarks.measuring import in_new_process, memory_watched, milliseconds, print_table, timed
from benchmarks.synthetic import truth

# Means drawn with these spreads lie about 3, 6 and 12 standard deviations apart, whatever d is.
SEPARATIONS = (2, 4, 8)
# Rows, columns, K, covariance type, precision, and the tables drawn at each separation.
SHAPES = [
    (150, 1, 2, "full", np.float64, 10),
    (200, 3, 3, "full", np.float64, 10),
    (1_500, 4, 4, "full", np.float64, 6),
    (6_000, 9, 6, "full", np.float64, 4),
]
LARGE_SHAPES = [
    (300_000, 8, 10, "full", np.float64, 1),
    (3_500, 120, 7, "full", np.float32, 1),
    (8_000, 640, 14, "diag", np.float32, 1),
]
MIXED = [*simulated.TYPES, *[simulated.gaussian] * 12][:12]
_TIMED_FIT = (
    "import sys, time, polars, mixtura; X = polars.read_parquet(sys.argv[1]);"
    "mixtura.GaussianMixtureSearch([1, 2]).fit([[i % 7, i % 5] for i in range(50)]);"
    "start = time.perf_counter(); mixtura.MixtureModel(random_state=0).fit(X);"
    "print(time.perf_counter() - start)"
)
HEADER = ["work", "mixtura", "scikit-learn", "ratio", "least lead per row"]


def real_tables() -> dict[str, np.ndarray]:
    """Those of 150 rows or more and under 20 columns, on which mclust takes seconds."""
    paths = sorted((peers.SHARED / "labelled").glob("*.csv"))
    found = {path.stem: problems.labelled_rows(path.stem) for path in paths} | problems.r_tables()
    return {name: X for name, X in found.items() if len(X) >= 150 and X.shape[1] < 20}


def default_call(divisor: int) -> None:
    """`MixtureModel()` beside `Mclust()`."""
    rows, ratios = [], []
    for name, X in [*real_tables().items()][::divisor]:
        if not rows:
            mixtura.MixtureModel(random_state=1).fit(X)  # Loads the code.
        ours, _ = timed(mixtura.MixtureModel(random_state=0).fit, X)
        theirs = peers.mclust_seconds(X, "Mclust(X, verbose=FALSE)")
        rows.append([f"{name}, {len(X):,} × {X.shape[1]}", *peers.against(theirs, ours)])
        ratios += [theirs / ours] if theirs else []
    if ratios:
        rows.append(["geometric mean", "", "", f"{np.exp(np.log(ratios).mean()):.1f}×"])
    print_table(["table", "mixtura", "Mclust", "ratio"], rows)


def earlier_version(divisor: int) -> None:
    """`MixtureModel()` beside that of the checkout which MIXTURA_EARLIER names."""
    if not (earlier := os.environ.get("MIXTURA_EARLIER")) or not peers.has_references():
        print("Skipped: it needs the reference data, and a checkout in MIXTURA_EARLIER.\n")
        return
    frames = {
        name: pl.read_csv(peers.SHARED / f"{name}.csv", null_values="NA", infer_schema_length=None)
        for name in ("labelled/wdbc", "tables/cards", "tables/credit")
    } | {"drawn": pl.DataFrame(truth(40, 4, 0.8).sample(1_000, 0)[0])}

    def seconds(X: pl.DataFrame, source: Path) -> float:
        with tempfile.TemporaryDirectory() as folder:
            X.drop("class", strict=False).write_parquet(path := Path(folder, "X.parquet"))
            words = [sys.executable, "-W", "ignore", "-c", _TIMED_FIT, str(path)]
            return float(
                subprocess.check_output(words, env=os.environ | {"PYTHONPATH": str(source)})
            )

    sources = Path(earlier, "src"), Path(mixtura.__file__).parents[1]
    rows = (
        [
            f"{Path(name).name}, {len(X):,} rows",
            *peers.against(*(seconds(X, own) for own in sources)),
        ]
        for name, X in [*frames.items()][::divisor]
    )
    print_table(["table", "now", "earlier", "ratio"], rows)


def _mixed_fit(n: int) -> tuple[float, int]:
    X = simulated.Truth.of(MIXED, 4, 0).sample(n)[0]
    mixtura.MixtureModel(2, random_state=0).fit(X[:300])  # Loads the code.
    with memory_watched() as growth:
        seconds, _ = timed(mixtura.MixtureModel(random_state=0).fit, X)
    return seconds, max(growth)


def mixed_rows(divisor: int) -> None:
    """`MixtureModel()` on a million mixed rows, and on a tenth of them."""
    found = {n: in_new_process(_mixed_fit, n) for n in (100_000 // divisor, 1_000_000 // divisor)}
    least = min(found.values())[0]
    rows = [
        [
            f"{n:,} × {len(MIXED)}",
            f"{seconds:.1f} s",
            f"{seconds / least:.1f}×",
            f"{size / 1e6:.0f} MB",
        ]
        for n, (seconds, size) in found.items()
    ]
    print_table(["table", "time", "ratio", "memory beyond the data"], rows)


def one_row(divisor: int) -> None:
    """`predict` of one row of a mixed frame, beside scikit-learn's on a numeric frame as wide."""
    mixed = simulated.Truth.of(MIXED, 3, 0).sample(600)[0]
    numeric = pl.DataFrame(truth(mixed.width, 3).sample(600, 0)[0])
    pairs = (mixtura.MixtureModel(3), mixed), (sklearn.mixture.GaussianMixture(3), numeric)
    ours, theirs = (
        min(timeit.repeat(partial(model.fit(X).predict, X[:1]), number=1, repeat=500 // divisor))
        for model, X in pairs
    )
    times = (f"{1e6 * seconds:,.0f} µs" for seconds in (ours, theirs))
    print_table(HEADER[:4], [["`predict` of one row", *times, f"{theirs / ours:.1f}×"]])


def tables(n: int, d: int, K: int, dtype: type, n_tables: int) -> Iterator[list[np.ndarray]]:
    """Some at each separation. Embeddings have their clusters further apart than narrow tables."""
    for separation in SEPARATIONS:
        spread = separation * (2 if d > 100 else 1) / np.sqrt(d)
        yield [truth(d, K, spread, s).sample(n, s)[0].astype(dtype) for s in range(n_tables)]


def objective(fit: Any, X: np.ndarray) -> float:
    """Per row, what the estimator maximises: the variational bound, or the log-likelihood."""
    if hasattr(fit, "weight_concentration_"):
        return fit.lower_bound_ / len(X)
    return fit.score(X.astype(float))


def compared(name: str, options: dict[str, Any], data: list[np.ndarray]) -> tuple[float, ...]:
    """The mean times of both libraries' estimators of this name, and our least lead."""
    seconds, scores = [], []
    for library in (mixtura, sklearn.mixture):
        make: Callable[..., Any] = partial(getattr(library, name), **options)
        make(random_state=0).fit(data[0][:20_000])  # Loads the code, and the other's threads idle.
        runs = [timed(make(random_state=seed).fit, X) for seed, X in enumerate(data)]
        seconds.append(np.mean([time for time, _ in runs]))
        scores.append([objective(fit, X) for (_, fit), X in zip(runs, data, strict=True)])
    return *seconds, np.subtract(*scores).min()


def row(title: str, found: list[tuple[float, ...]]) -> list[str]:
    ours, theirs, leads = np.transpose(found)
    each = " / ".join(f"{ratio:.1f}" for ratio in theirs / ours)
    ratio = f"{theirs.sum() / ours.sum():.1f}×" + f" ({each})" * (len(found) > 1)
    times = milliseconds(ours.mean()), milliseconds(theirs.mean())
    return [title, *times, ratio, f"{leads.min():+.0e}"]


def _of_shapes(shapes: list[Any], divisor: int) -> Iterator[list[str]]:
    for n, d, K, family, dtype, n_tables in shapes:
        options = {"n_components": K, "covariance_type": family}
        drawn = tables(n, d, K, dtype, max(n_tables // divisor, 1))
        found = [compared("GaussianMixture", options, data) for data in drawn]
        yield row(f"{n:,} × {d}, {K} {family}", found)


def fits(divisor: int) -> None:
    def rows() -> Iterator[list[str]]:
        yield from _of_shapes(SHAPES, divisor)
        drawn = tables(1_200, 4, 3, np.float64, max(6 // divisor, 1))
        found = [compared("BayesianGaussianMixture", {"n_components": 3}, data) for data in drawn]
        yield row("variational, 1,200 × 4, 3 full", found)
        digits = [load_digits().data] * max(3 // divisor, 1)
        yield row("digits, 10 full", [compared("GaussianMixture", {"n_components": 10}, digits)])

    print_table(HEADER, rows())


def large_fits(divisor: int) -> None:
    print_table(HEADER, _of_shapes(LARGE_SHAPES[::divisor], divisor))


def many(divisor: int) -> None:
    found, peer = [], partial(sklearn.mixture.GaussianMixture, 2, random_state=0)
    for data in tables(200, 1, 2, np.float64, 1_000 // divisor):
        ours, mine = timed(mixtura.fit_many, mixtura.GaussianMixture(2, random_state=0), data)
        theirs, looped = timed(lambda data=data: [peer().fit(X) for X in data])
        leads = [a.score(X) - b.score(X) for a, b, X in zip(mine, looped, data, strict=True)]
        found.append((ours, theirs, min(leads)))
    print_table(HEADER, [row(f"`fit_many`, {len(data):,} tables of 200 × 1, 2 full", found)])


PARTS = (default_call, earlier_version, mixed_rows, one_row, fits, large_fits, many)
