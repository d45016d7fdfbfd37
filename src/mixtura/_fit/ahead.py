"""Compile every kernel ahead of its use, for images and servers."""

import itertools

import numpy as np

from mixtura import _progress
from mixtura._data.dataset import Dataset
from mixtura._em import compiled
from mixtura._em.stopping import Stop
from mixtura._engine import compiling
from mixtura._engine.terms import Terms
from mixtura._fit.problem import Problem
from mixtura._fit.specification import Specification
from mixtura._rows import Block
from mixtura._search.starts import from_partition


def compile_ahead() -> bool:
    """Compile all that a fit could use, and return whether later processes will find it on disk."""
    if not compiling.can_compile():
        return False
    compiling.always()
    kinds = [*itertools.product((np.float64, np.float32), (False, True))]
    for dtype, has_gaps in _progress.tracked("Compiling", kinds, len(kinds)):
        _run_kernels(dtype, has_gaps)
    compiling.is_compiled.cache_clear()
    return compiling.is_compiled(compiling.RUNS)


def _run_kernels(dtype: type, has_gaps: bool) -> None:
    from mixtura._engine.fused import deconvolution, near, passes

    X: np.ndarray = np.random.default_rng(0).normal(size=(20, 2)).astype(dtype)
    X[0, 0] = np.nan if has_gaps else 0
    problem = Problem.of([Dataset.in_memory(Block(X))], Specification((1,)))
    model, rows = problem.model, Block(X).stack
    start = from_partition(problem.sample, model, np.zeros((1, len(X)), int))
    estimate = compiled.run(problem.sample.rows, model, start, Stop(0.0, 1), 1).step.estimate
    passes.scores(rows, model.tables, terms := Terms.of(model, estimate), ())
    if has_gaps:  # The other kernels have no variant for them.
        return
    compiled.with_m_step(problem.source, model, 1).maximise(start)
    deconvolution.scores(Block(X, errors=np.ones_like(X)).stack, model, estimate, ())
    for scale in (1.0, 1e-20):  # Lists of near components are in single precision, where it serves.
        own = terms._replace(whiteners=scale * terms.whiteners)
        near.sums(Block(X), own, own, own.means)
