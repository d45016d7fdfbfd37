"""What each part of the search earns, and how the search compares with the best known optima."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import peers, problems
from benchmarks.calls import real_tables
from benchmarks.measuring import print_table
from benchmarks.problems import Case
from mixtura import GaussianMixtureSearch
from mixtura._data.dataset import Dataset
from mixtura._fit.entry import fit
from mixtura._fit.specification import DEFAULT_SIZES, Specification
from mixtura._rows import Block

_SMALL = "overlapping", "skewed", "correlated", "gaps", "line", "classes", "clear"


def _nothing(*_: Any) -> list[Any]:
    return []


# For each part: what stands in its place when it is off, and the shapes of table that it bears on.
PARTS_OFF: dict[str, tuple[str, Any, Sequence[str]]] = {
    "perturbations": ("_search.proposals.perturb", _nothing, (*_SMALL, "many")),
    "split and merge": ("_search.proposals.split_and_merge", _nothing, (*_SMALL, "many", "long")),
    "other kinds of start": ("_search.starts._KINDS", np.array([[0, 1]]), (*_SMALL, "wide")),
    "shared covariance": ("_fit.exploring._with_shared_covariance", lambda *_: None, ["many"]),
    "crossings": ("_search.proposals.part_crossings", _nothing, ["long", "crossing"]),
    "closer look": ("_fit.exploring.look_closer", lambda search: search, ["faint"]),
}


def _outcomes(cases: Sequence[Case], seed: int) -> np.ndarray:
    """For each case: the log-likelihood, whether the fit is sound, and the processor's seconds."""
    found = []
    for case in cases:
        start = time.process_time()
        fit = case.fitted(seed)
        seconds, rows = time.process_time() - start, fit.mixture_.weights.min() * len(case.X)
        enough = 10 if case.family == "VVI" else max(10, 2 * (case.X.shape[1] + 1))
        is_sound = case.family == "classes" or (rows >= enough and not fit.degenerate_.any())
        found.append((fit.log_likelihood_, is_sound, seconds))
    return np.array(found)


def _reached(runs: Sequence[np.ndarray], cases: Sequence[Case]) -> list[np.ndarray]:
    """Whether each run reached the best of all, for the cases in which that best is sound."""
    likelihoods, sound, _ = np.transpose(runs)
    judged = sound[np.arange(len(cases)), likelihoods.argmax(axis=1)] > 0
    margins = np.array([max(0.1, 1e-4 * len(case.X)) for case in cases])
    return [*(likelihoods > (likelihoods.max(axis=1) - margins)[:, None])[judged].T]


def stages(divisor: int) -> None:
    """Switch each part of the search off in turn."""
    rows, seeds = [], range(2)
    _outcomes([*problems.drawn(problems.gaps)][:2], 0)  # Loads the compiled code.
    for shape in problems.SHAPES:
        cases = [*problems.drawn(shape, batch=1)][::divisor]
        names = ["", *(name for name, off in PARTS_OFF.items() if shape.__name__ in off[2])]
        runs = []
        for name in names:
            target, stand_in, _ = PARTS_OFF.get(name, ("", None, ()))
            with mock.patch(f"mixtura.{target}", stand_in) if name else nullcontext():
                runs += [_outcomes(cases, seed) for seed in seeds]
        hits = np.reshape(_reached(runs, cases), (len(names), -1))
        seconds = np.reshape([run[:, 2].mean() for run in runs], (len(names), -1)).mean(axis=1)
        cells = {
            n: f"{h.mean():.0%}, {1e3 * s:,.0f} ms"
            for n, h, s in zip(names, hits, seconds, strict=True)
        }
        rows.append(
            [shape.__name__, str(len(cases)), *(cells.get(n, "") for n in ("", *PARTS_OFF))]
        )
    print_table(["shape", "tables", "default", *(f"no {name}" for name in PARTS_OFF)], rows)


def optima(divisor: int) -> None:
    """Compare default fits on real tables with the best that is known."""
    rows = []
    if peers.has_references():
        known = json.loads((peers.SHARED / "reference" / "optima.json").read_text())[::divisor]
        cases = [Case("", problems.labelled_rows(o["table"]), o["K"], o["family"]) for o in known]
        best = np.array([own["log_likelihood"] for own in known])
        hits = [_outcomes(cases, seed)[:, 0] > best - 0.1 for seed in range(10, 14)]
        rows.append(["the reference optima", str(len(cases)), f"{np.mean(hits):.1%}"])
    if cases := [*problems.real(problems.r_tables())][::divisor]:
        hits = _reached([_outcomes(cases, seed) for seed in range(10, 22)], cases)
        rows.append(
            ["the best of 12 seeds on R's tables", str(len(hits[0])), f"{np.mean(hits):.1%}"]
        )
    print_table(["against", "models", "default fits within 0.1"], rows)


_MCLUST_CELLS = (
    "b <- mclustBIC(X, verbose=FALSE); for (k in 1:9) for (f in colnames(b)) if (!is.na(b[k, f]))"
    "cat(k, f, -b[k, f], min(summary(b, X, G=k, modelNames=f)$parameters$pro) * nrow(X), '\\n')"
)


def cells(divisor: int) -> None:
    """Compare every cell of a search with mclust's, where that has no tiny component."""
    rows, every = [], []
    for name, X in [*problems.r_tables().items()][::divisor]:
        search = GaussianMixtureSearch(random_state=10).fit(X)
        if any("stray" in note for note in search.notes_):  # Then it fitted other rows.
            continue
        keys = zip(search.results_["n_components"], search.results_["covariance_type"], strict=True)
        ours = dict(zip(keys, search.results_["bic"], strict=True))
        theirs = map(str.split, (peers.mclust_output(X, _MCLUST_CELLS) or "").splitlines())
        as_good = [
            ours[int(K), family] <= float(bic) + 0.1
            for K, family, bic, smallest in theirs
            if float(smallest) >= 2 * (X.shape[1] + 1)
        ]
        rows.append([f"{name}, {len(X):,} × {X.shape[1]}", f"{sum(as_good)} of {len(as_good)}"])
        every += as_good
    print_table(["table", "cells as good as mclust's"], [*rows, ["all", f"{np.mean(every):.1%}"]])


def race(divisor: int) -> None:
    """Compare the winner of the default search with that of the whole grid, on Gaussian models."""
    shapes = problems.clear, problems.overlapping, problems.skewed, problems.correlated
    drawn = [case.X for shape in shapes for case in [*problems.drawn(shape, batch=3)][:10]]
    rows = []
    for name, tables in {"drawn": drawn, "real": [*real_tables().values()]}.items():
        found = [_raced_and_whole(X) for X in tables[::divisor]]
        if found:
            lags, ratios = np.transpose(found)
            counts = len(lags), (lags < -2).sum(), (lags > 2).sum(), (lags > 10).sum()
            rows.append([name, *map(str, counts), f"{np.exp(np.log(ratios).mean()):.1f}×"])
    print_table(["tables", "number", "better by 2", "worse by 2", "worse by 10", "speed"], rows)


def _raced_and_whole(X: np.ndarray) -> tuple[float, float]:
    """By how much the race's score is worse than the whole grid's, and how many times as fast."""
    data, found = Dataset.in_memory(Block(X)), []
    for races in (True, False):
        start = time.process_time()
        asked = Specification(tuple(DEFAULT_SIZES), None, "bic", skips_laggards=races)
        choice = fit(data, replace(asked, is_open_ended=races)).choice
        found.append((choice.entries[choice.winner].score, time.process_time() - start))
    return found[0][0] - found[1][0], found[1][1] / found[0][1]


PARTS: tuple[Callable[[int], None], ...] = (stages, optima, cells, race)
