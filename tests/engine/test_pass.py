"""The compiled pass: its sums, its memory, and the places it must run in."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import mixtura
from mixtura import GaussianMixture, Mixture
from mixtura._batch import flat
from mixtura._engine import arrays
from mixtura._engine.fused import passes as fused
from mixtura._engine.terms import totals_from
from mixtura._model.mixture import density_of
from mixtura._rows import Block
from tests import textbook
from tests.model.test_mixture import parameters, random_mixture
from tests.support import blobs

LAYOUTS = [
    np.asarray,
    np.asfortranarray,
    lambda X: X.astype(np.float32),
    lambda X: X.repeat(2, axis=1)[:, ::2],
    lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
]


def sums_by_textbook(mixture, X, weights):
    gamma, log_likelihood = textbook.e_step(X.astype(float), parameters(mixture), weights)
    N = gamma.sum(axis=0)
    means = gamma.T @ X / N[:, None]
    r = X - means[:, None]
    return log_likelihood, N, means, (gamma.T[..., None] * r).mT @ r / N[:, None, None]


def fused_totals(rows, mixture):
    model, estimate = density_of(mixture)
    return totals_from(partial(fused.sums, rows.stack, model.tables), model, estimate, True)


def array_totals(rows, mixture):
    return arrays.expect(rows.stack, *density_of(mixture))


@pytest.mark.parametrize("totals_of", [fused_totals, array_totals])
@given(
    n=st.integers(1, 700),
    K=st.integers(1, 11),
    d=st.integers(1, 37),
    diagonal=st.booleans(),
    layout=st.sampled_from(LAYOUTS),
)
def test_sums_match_numpy_for_any_shape_and_layout(totals_of, n, K, d, diagonal, layout):
    mixture = random_mixture(n, K, d, diagonal)
    X, weights = layout(mixture.sample(n, rng=0)[0]), np.random.default_rng(0).random(n)
    ((counts,), (moments,)), found, _ = totals_of(Block(X, weights), mixture)

    with np.errstate(invalid="ignore"):
        log_likelihood, N, means, S = sums_by_textbook(mixture, X, weights)
    S, used = S * np.eye(d) if diagonal else S, N > 1e-6
    assert_allclose([*counts, *found], [*N, log_likelihood], atol=1e-9)
    assert_allclose(moments.means[0, used], means[used], atol=1e-9)
    assert_allclose(moments.scatter.dense[0, used], S[used], atol=1e-9)


@pytest.mark.parametrize("missing", [0, 0.02])
@pytest.mark.parametrize(("d", "diagonal"), [(129, False), (300, False), (517, False), (770, True)])
def test_the_kernel_agrees_with_the_array_engine_on_wide_tables(d, diagonal, missing):
    rng = np.random.default_rng(d)
    W = rng.standard_normal((d, 5))
    # Components this close share their rows, even in hundreds of columns.
    covariance = np.diag(rng.uniform(0.5, 2, d)) + (0 if diagonal else W @ W.T)
    means = rng.standard_normal((3, d)) / np.sqrt(d)
    mixture = Mixture([0.5, 0.3, 0.2], means, [covariance * s for s in (1, 1.02, 0.98)])
    X = mixture.sample(150, rng)[0]
    X[rng.random(X.shape) < missing] = np.nan
    rows = Block(X, rng.random(len(X)), np.where(rng.random(len(X)) < 0.1, 1, -1).astype(np.int32))

    found, expected = fused_totals(rows, mixture), array_totals(rows, mixture)
    assert expected.entropy[0] > 10
    assert_allclose(flat(found), flat(expected), rtol=1e-8, atol=1e-9)


def fitted_means(_=None):
    return GaussianMixture(3, random_state=0).fit(blobs(100_000, spread=2)[0]).means_


def test_results_do_not_depend_on_the_thread_count(monkeypatch):
    expected = fitted_means()
    for threads in "15":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        assert_array_equal(fitted_means(), expected)


def test_threadpoolctl_limits_our_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    threads, sweep = set(), fused.sweep
    monkeypatch.setattr(fused, "sweep", lambda *a: (threads.add(threading.get_ident()), sweep(*a)))
    with threadpool_limits(1):
        fitted_means()
    assert len(threads) == 1
    with threadpool_limits(2):
        fitted_means()
        assert {library["num_threads"] for library in threadpool_info()} == {2}
    assert len(threads) > 1


def test_several_threads_can_fit_at_once():
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(fitted_means, range(3))), [fitted_means()] * 3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_after_fork():
    expected = fitted_means()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fitted_means).get(timeout=120), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fit_holds_no_table_and_no_copy(dtype):
    X = blobs(1_000_000, d=8, K=4)[0].astype(dtype)
    GaussianMixture(4).fit(X[:20_000])
    tracemalloc.start()
    GaussianMixture(4, random_state=0).fit(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(X) * 4 * 4


def test_it_runs_on_a_plain_cpu_with_nowhere_to_cache(tmp_path):
    """A file stands where each cache folder would go, which stops even the root user."""
    install, blocked = tmp_path / "mixtura", tmp_path / "blocked"
    source = Path(mixtura.__file__).parent
    shutil.copytree(source, install, ignore=shutil.ignore_patterns("__pycache__"))
    for file in [blocked, *(path.parent / "__pycache__" for path in install.rglob("__init__.py"))]:
        file.touch()
    X, _ = blobs(20_000, spread=2)  # So many rows take the compiled pass.
    np.save(tmp_path / "X.npy", X)
    program = (
        "import os, sys, mixtura, numpy as np; assert mixtura.__file__.startswith(os.getcwd());"
        "*_, last = mixtura.em_steps(np.load('X.npy'), 3, max_iter=5, random_state=0);"
        "assert 'numba' in sys.modules; print(last.log_likelihood)"
    )
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    environment = os.environ | places | {"NUMBA_CPU_NAME": "generic"}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    *_, last = mixtura.em_steps(X, 3, max_iter=5, random_state=0)
    assert float(output) == pytest.approx(last.log_likelihood, rel=1e-12)
