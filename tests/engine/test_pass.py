"""The compiled pass: its sums, its memory, and the places it must run in."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mixtura
from mixtura import GaussianMixture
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


@given(
    n=st.integers(1, 700),
    K=st.integers(1, 11),
    d=st.integers(1, 37),
    diagonal=st.booleans(),
    layout=st.sampled_from(LAYOUTS),
)
def test_sums_match_numpy_for_any_shape_and_layout(n, K, d, diagonal, layout):
    mixture = random_mixture(n, K, d, diagonal)
    X, weights = layout(mixture.sample(n, rng=0)[0]), np.random.default_rng(0).random(n)
    height = 1 if diagonal else d
    scalars, first, second = Block(X, weights).sums(mixture._terms, mixture._means, height)

    gamma, log_likelihood = textbook.e_step(X.astype(float), parameters(mixture), weights)
    r = X - mixture.means[:, None]
    outer = (gamma.T[..., None] * r).mT @ r
    assert_allclose(scalars[:-1], [*gamma.sum(axis=0), log_likelihood], atol=1e-9)
    assert_allclose(first, np.einsum("nk,knd->kd", gamma, r), atol=1e-9)
    expected = outer.diagonal(axis1=1, axis2=2)[:, None] if diagonal else np.tril(outer)
    assert_allclose(second if diagonal else np.tril(second), expected, atol=1e-9)


def fitted_means(_=None):
    return GaussianMixture(3, random_state=0).fit(blobs(100_000, spread=2)[0]).means_


def test_results_do_not_depend_on_the_thread_count(monkeypatch):
    expected = fitted_means()
    for threads in "15":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        assert_array_equal(fitted_means(), expected)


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
    X, _ = blobs(spread=2)
    np.save(tmp_path / "X.npy", X)
    program = (
        "import os, mixtura, numpy as np; assert mixtura.__file__.startswith(os.getcwd());"
        "*_, last = mixtura.em_steps(np.load('X.npy'), 3, max_iter=5, random_state=0);"
        "print(last.log_likelihood)"
    )
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    environment = os.environ | places | {"NUMBA_CPU_NAME": "generic"}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    *_, last = mixtura.em_steps(X, 3, max_iter=5, random_state=0)
    assert float(output) == pytest.approx(last.log_likelihood, rel=1e-12)
