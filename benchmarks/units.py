"""Rows that belong together: regressions, growth curves and chains, beside flexmix and hmmlearn."""

import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_table, timed
from mixtura import GrowthMixture, HiddenMarkovModel, LatentClassRegression

_FLEXMIX = """
suppressMessages(library(flexmix)); a <- commandArgs(TRUE); d <- read.csv(a[1]); set.seed(1)
t <- system.time(m <- stepFlexmix(y ~ ., data = d, k = 1:6, nrep = 3, verbose = FALSE,
                                  model = FLXMRglm(family = a[2])))
m <- getModel(m, "BIC"); cat(t[1] + t[2], m@k, BIC(m))
"""


def draw_lines(rng, n, p, K, family):
    X, z = rng.normal(size=(n, p)), rng.integers(K, size=n)
    eta = rng.normal(size=K)[z] + np.vecdot(X, rng.normal(size=(K, p))[z])
    if family == "poisson":
        return X, rng.poisson(np.exp(1 + eta / 2))
    return X, eta + rng.uniform(0.2, 0.5, K)[z] * rng.normal(size=n)


def regressions(divisor):
    """Choose K from 1 to 6, beside stepFlexmix with three starts. It needs R."""
    cases = [(200, 2, 2, "gaussian"), (500, 1, 2, "poisson"), (2000, 3, 3, "gaussian")]
    cases = [*cases, (10_000, 5, 4, "gaussian")][: 4 if divisor == 1 else 3]
    LatentClassRegression(2).fit(*draw_lines(np.random.default_rng(0), *cases[0]))

    def row(case):
        X, y = draw_lines(np.random.default_rng(case[0]), *case)
        seconds, model = timed(LatentClassRegression(random_state=0).fit, X, y)
        with tempfile.TemporaryDirectory() as folder:
            names = ",".join([*(f"x{j}" for j in range(X.shape[1])), "y"])
            path = Path(folder, "rows.csv")
            np.savetxt(path, np.c_[X, y], delimiter=",", header=names, comments="")
            Path(folder, "fit.R").write_text(_FLEXMIX)
            command = ["Rscript", Path(folder, "fit.R"), path, case[3]]
            theirs, K, bic = map(float, subprocess.check_output(command).split()[-3:])
        return [
            "{:,} × {}, K = {}, {}".format(*case),
            f"{seconds:.2f} s",
            f"{theirs / seconds:.1f}",
            f"{model.n_components_} and {K:.0f}",
            f"{model.bic_ - bic:+.1f}",
        ]

    print_table(
        ["table", "time", "times as fast", "our K and theirs", "BIC less theirs"], map(row, cases)
    )


def draw_chain(rng, n, d, K, stay):
    means, roots = 1.5 * rng.normal(size=(K, d)), np.eye(d) + 0.3 * rng.normal(size=(K, d, d))
    z = rng.integers(K, size=n)[np.maximum.accumulate(np.arange(n) * (rng.random(n) > stay))]
    return means[z] + np.vecdot(roots[z], rng.normal(size=(n, 1, d)))


def chains(divisor):
    """The default fit of K states, beside ten of hmmlearn's starts that are run to convergence."""
    from hmmlearn.hmm import GaussianHMM

    HiddenMarkovModel(2).fit(draw_chain(np.random.default_rng(0), 200, 2, 2, 0.9))

    def row(case):
        X, K = draw_chain(np.random.default_rng(case[0]), *case), case[2]
        seconds, model = timed(HiddenMarkovModel(K, random_state=0).fit, X)
        peers = (GaussianHMM(K, "full", n_iter=100, random_state=s) for s in range(10 // divisor))
        times, fits = zip(*(timed(peer.fit, X) for peer in peers), strict=True)
        best = max(own.score(X) for own in fits)
        return [
            "{:,} × {}, K = {}, kept {}".format(*case),
            f"{seconds:.2f} s",
            f"{seconds / np.mean(times):.2f}",
            f"{model.log_likelihood_ - best:+.2f} ({model.covariance_type_})",
            f"{np.nanmax(model.results_['log_likelihood']) - best:+.2f}",
        ]

    cases = [(2_000, 1, 3, 0.9), (20_000, 2, 4, 0.95), (100_000, 3, 4, 0.9)]
    print_table(
        ["series", "time", "share of one start's", "log L less their best", "in their family"],
        map(row, cases),
    )


def draw_study(rng, n, K, n_visits=6):
    """Draw visits at uneven times, with dropout, of people who have their own level and slope."""
    t = np.arange(n_visits) + rng.uniform(-0.3, 0.3, (n, n_visits))
    z, u = rng.choice(K, n, p=rng.dirichlet(np.full(K, 20))), t / (n_visits - 1)
    angles = rng.uniform(0, 2 * np.pi) + 2 * np.pi * np.arange(K) / K
    level, slope = (3 * f(angles)[z] + rng.normal(size=n) for f in (np.cos, np.sin))
    bend = rng.choice([0, 3]) * rng.normal(size=K)[z]
    y = level[:, None] + 1.5 * slope[:, None] * u + bend[:, None] * u * (1 - u)
    seen = np.arange(n_visits) <= rng.geometric(0.08, (n, 1))
    return t[seen], (y + 0.7 * rng.normal(size=t.shape))[seen], seen.nonzero()[0]


def trajectories(divisor):
    """How often the default fit finds the true K, in studies of 400 people."""

    def row(K):
        studies = (draw_study(np.random.default_rng([K, s]), 400, K) for s in range(25 // divisor))
        times, fits = zip(*(timed(GrowthMixture(random_state=0).fit, *own) for own in studies))  # noqa: B905
        found = sum(own.n_components_ == K for own in fits)
        return [str(K), f"{found} of {len(fits)}", f"{np.mean(times):.2f} s"]

    print_table(["true K", "found", "time of a study"], map(row, range(1, 5)))


def people(divisor):
    """The memory of a default fit to people with up to ten visits."""

    def row(n):
        study = draw_study(np.random.default_rng(0), n, 3, 10)
        tracemalloc.start()
        seconds, model = timed(GrowthMixture(random_state=0).fit, *study)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return [f"{n:,}", f"{peak / 1e6:,.0f} MB", f"{seconds:.1f} s", str(model.n_components_)]

    sizes = (25_000 // divisor, 100_000 // divisor)
    print_table(["people", "peak memory", "time", "K, of 3"], map(row, sizes))


PARTS = regressions, chains, trajectories, people
