"""Whole runs in compiled code take the steps of the loop in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixtura._batch import flat
from mixtura._covariance.constraints import Constraints
from mixtura._covariance.families import FAMILIES, MCLUST_NAMES
from mixtura._covariance.forms import Dense
from mixtura._data.dataset import Dataset
from mixtura._em import compiled, stopping
from mixtura._em.run import run_in_step
from mixtura._em.stopping import Stop
from mixtura._engine import compiling
from mixtura._engine.fused.batches import CompiledConstraints
from mixtura._fit.problem import Problem
from mixtura._fit.specification import Specification
from mixtura._rows import Block
from mixtura._search import starts
from tests.support import blobs


def clean():
    return Block(blobs(240, spread=2.0)[0])


def real():
    (X, z), rng = blobs(240, spread=2.0), np.random.default_rng(1)
    X[rng.random(X.shape) < 0.1] = np.nan
    labels = np.where((rng.random(len(X)) < 0.1) & (z < 2), z, -1).astype(np.int32)
    return Block(X, rng.uniform(0.5, 2, len(X)), labels)


@pytest.mark.parametrize("plain_iterations", [1, 6], ids=["accelerated", "plain"])
@pytest.mark.parametrize(("rows", "noise"), [(clean, False), (real, True)])
@pytest.mark.parametrize("families", [MCLUST_NAMES, MCLUST_NAMES[:6]], ids=["dense", "diagonal"])
@pytest.mark.parametrize("tails", ["normal", "student"])
@pytest.mark.parametrize("is_whole", [True, False], ids=["whole runs", "M step"])
def test_both_take_the_same_steps(families, rows, noise, plain_iterations, tails, is_whole):
    grid = Specification((2, 3), tuple(families), "bic", noise=noise, tails=tails)
    problem = Problem.of([Dataset.in_memory(rows())], grid)
    model, sample, stop = problem.model, problem.sample, Stop(0.0, 6)
    thirds = np.arange(len(sample.rows)) * model.sizes[:, None] // len(sample.rows)
    start = starts.from_partition(sample, model, thirds)

    def in_step(model):
        first = model.maximise(start)
        return run_in_step(sample.source, model, first, stop, len(sample.rows), plain_iterations)

    if is_whole:
        found = compiled.run(sample.rows, model, start, stop, plain_iterations)
    else:
        found = in_step(compiled.with_m_step(sample.source, model, stop.max_iter))
    with compiling.avoided():
        expected = in_step(model)
    assert_allclose(np.vstack(found.history), np.vstack(expected.history), rtol=1e-7)
    ends = [flat(model.trimmed(fit.step.statistics)) for fit in (found, expected)]
    assert_allclose(*ends, atol=1e-4)


@pytest.mark.parametrize("avoided", [False, True], ids=["compiled", "NumPy"])
def test_a_run_that_only_creeps_has_converged(avoided):
    rows = Block(np.random.default_rng(0).normal(size=(500, 1)))
    problem = Problem.of([Dataset.in_memory(rows)], Specification((3,)))
    start = starts.from_partition(problem.sample, problem.model, np.arange(500)[None] // 167)
    with compiling.avoided(avoided):
        whole, brief = (
            problem.run(problem.model, start, Stop(0.0, 400, creep=own), plain_iterations=400)
            for own in (-np.inf, 0.5)
        )
    (history,), span = whole.history, stopping.SPAN
    assert (len(history), whole.converged[0], brief.converged[0]) == (401, False, True)
    assert len(brief.history[0]) == span + 1 + np.argmax(history[span:] - history[:-span] < 0.5)


@pytest.mark.parametrize("d", [2, 7, 8, 13, 33])
def test_the_compiled_m_step_agrees_on_matrices_of_any_size(d):
    rng, K = np.random.default_rng(d), 10
    rows = rng.normal(size=(14, K, 3 * d, d)) * 10 ** rng.uniform(-1, 1, d)
    S, N = Dense(rows.mT @ rows), rng.uniform(1, 9, (14, K))
    floor = np.minimum(S.diagonal.min(axis=1, keepdims=True), 1) / 2
    settings = [FAMILIES[name] for name in MCLUST_NAMES], np.arange(14), 1
    found, expected = (
        kind(*settings).maximise(S, N, floor, None) for kind in (CompiledConstraints, Constraints)
    )
    assert_allclose(flat(found), flat(expected), rtol=1e-6, atol=1e-7)
