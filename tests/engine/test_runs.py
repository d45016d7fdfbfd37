"""Whole runs in compiled code take the steps of the loop in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixtura._batch import flat
from mixtura._covariance.families import MCLUST_NAMES
from mixtura._data.dataset import Dataset
from mixtura._em import compiled
from mixtura._em.run import run_in_step
from mixtura._em.stopping import Stop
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
    with compiled.avoided():
        expected = in_step(model)
    assert_allclose(np.vstack(found.history), np.vstack(expected.history), rtol=1e-7)
    ends = [flat(model.trimmed(fit.step.statistics)) for fit in (found, expected)]
    assert_allclose(*ends, atol=1e-4)
