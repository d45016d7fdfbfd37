"""`MixtureModel`: its time beside StepMix, and what it finds on tables of known truth."""

import multiprocessing
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import mixtura
from benchmarks import simulated
from benchmarks.measuring import milliseconds, print_table, timed
from benchmarks.simulated import TYPES, Truth

LSAT = Path(__file__).parents[2] / "shared" / "tables" / "lsat7.csv"
# Those that StepMix has too.
MIXED = [simulated.gaussian] * 3 + [simulated.categorical] * 4 + [simulated.ordinal] * 2
N_ROWS, N_HELD_OUT, N_COLUMNS = 1_000, 4_000, 6


def best_of_stepmix(X: pl.DataFrame, K: int) -> tuple[float, float]:
    """The time and the log-likelihood of 20 starts, with its other arguments at their defaults."""
    from stepmix import StepMix

    floats = X.select(pl.col(pl.Float64))
    codes = X.drop(floats.columns).select(pl.all().rank("dense") - 1)
    kinds = {"continuous": floats, "binary" if codes.to_numpy().max() < 2 else "categorical": codes}
    kinds = {kind: own.to_numpy() for kind, own in kinds.items() if own.width}
    measurement = {kind: {"model": kind, "n_columns": own.shape[1]} for kind, own in kinds.items()}
    model = StepMix(K, measurement=measurement, n_init=20, random_state=0, progress_bar=0)
    seconds, _ = timed(model.fit, rows := np.hstack([*kinds.values()]))
    return seconds, model.score(rows) * len(rows)


def stepmix(divisor: int) -> None:
    tables = [("lsat7", pl.read_csv(LSAT), 2)] if LSAT.exists() else []
    for n in (1_000, 100_000 // divisor):
        for title, types, K in (("mixed", MIXED, 4), ("categories", MIXED[3:4] * 8, 3)):
            tables.append((title, Truth.of(types, K, seed=n).sample(n)[0], K))

    def row(title: str, X: pl.DataFrame, K: int) -> list[str]:
        mixtura.MixtureModel(K, random_state=1).fit(X[:300])  # Loads the code.
        ours, model = timed(mixtura.MixtureModel(K, random_state=0, structure="plain").fit, X)
        theirs, log_likelihood = best_of_stepmix(X, K)
        times = milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.0f}×"
        lead = f"{model.log_likelihood_ - log_likelihood:+.3f}"
        return [f"{title}, {len(X):,} × {X.width}, K = {K}", *times, lead]

    header = ["table", "mixtura", "StepMix, 20 starts", "ratio", "lead in log-likelihood"]
    print_table(header, (row(*table) for table in tables))


@threadpool_limits.wrap(1)
def outcome(types: Sequence[Any], seed: int) -> tuple[bool, float, float]:
    """Whether the default call finds K, its loss on new rows, and its time on one core."""
    truth = Truth.of(types, 2 + seed % 3, seed)
    (X, _), (new, _) = truth.sample(N_ROWS), truth.sample(N_HELD_OUT)
    seconds, model = timed(mixtura.MixtureModel(random_state=0).fit, X)
    loss = truth.logpdf(new).mean() - model.score(new)
    return model.best_params_["n_components"] == len(truth.weights), loss, seconds


def column_types(divisor: int) -> None:
    def rows() -> Iterator[list[str]]:
        kinds = {own.__name__: [own] * N_COLUMNS for own in TYPES} | {"all together": TYPES}
        for title, types in kinds.items():
            outcomes = pool.map(partial(outcome, types), range(100 // divisor))
            found, losses, seconds = np.transpose([*outcomes])
            worst = f"{losses.mean():.3f} ({losses.max():.3f})"
            yield [title, f"{found.sum():.0f} of {len(found)}", worst, f"{seconds.mean():.1f} s"]

    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(None, spawn, warnings.simplefilter, ("ignore",)) as pool:
        print_table(["columns", "true K", "loss per new row: mean (worst)", "time"], rows())


PARTS = (stepmix, column_types)
