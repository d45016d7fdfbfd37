"""The compiled pass over column types gives what NumPy gives."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixtura import MixtureModel
from mixtura._batch import flat, joined
from mixtura._engine import arrays, compiling
from mixtura._engine.fused import patterns
from mixtura._model.mixture import density_of
from mixtura._rows import Block

TYPES = ["gaussian", "gaussian", "count", "categorical", "categorical", "hurdle", "bounded"]
MODELS = {
    "Gaussian": (range(7), "normal"),
    "Student": (range(7), "student"),
    "independent": (range(2, 7), "normal"),
    "answers": ([3, 4], "normal"),
}


def table(n=600, missing=0.0):
    rng = np.random.default_rng(0)
    z = rng.integers(3, size=n)
    columns = [
        *(rng.standard_t(4, (2, n)) + 2 * z),
        rng.negative_binomial(2, 1 / (2 + 3 * z)),
        rng.binomial(2, 0.2 + 0.3 * z),
        rng.binomial(3, 0.7 - 0.2 * z),
        rng.lognormal(z) * (rng.random(n) < 0.7),
        rng.beta(2 + 3 * z, 4),
    ]
    return np.where(rng.random((n, 7)) < missing, np.nan, np.transpose(columns))


@cache
def density(name):
    columns, tails = MODELS[name]
    types = {i: TYPES[j] for i, j in enumerate(columns)}
    model = MixtureModel(3, types=types, tails=tails, structure="plain", random_state=0)
    with compiling.avoided():
        return density_of(model.fit(table(300)[:, columns]).mixture_)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("reused", [False, True])
@pytest.mark.parametrize("is_messy", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_totals_and_scores_agree_with_numpy(name, is_messy, reused, monkeypatch):
    monkeypatch.setattr(patterns, "_MOST_ROWS", 250)
    monkeypatch.setattr(patterns, "_MOST_ENTRIES", 1_000)
    (model, estimate), rng = density(name), np.random.default_rng(1)
    rows = Block(table(missing=0.1 * is_messy)[:, MODELS[name][0]], reused=reused)
    if is_messy:
        weights = rng.random(600) * (reused | (np.arange(600) > 260))  # A whole piece has none.
        labels = np.where(rng.random(600) < 0.1, 1, -1).astype(np.int32)
        rows = replace(rows, weights=weights, labels=labels)
    model = replace(model, sizes=np.array([3, 2]), tables=np.zeros(2, int))
    estimate = joined([estimate, estimate])
    estimate.log_weights[1, 2] = -np.inf

    found, expected = (own.expect(rows.stack, model, estimate, True) for own in (patterns, arrays))
    found, expected = (own._replace(statistics=model.trimmed(own[0])) for own in (found, expected))
    assert_allclose(flat(found), flat(expected), rtol=1e-9, atol=1e-10)
    wanted = ["joint", "responsibilities", "log_density", "most_likely"]
    found, expected = (
        own.scores(rows.stack, model, estimate, wanted) for own in (patterns, arrays)
    )
    assert_allclose(flat(found), flat(expected), rtol=1e-9, atol=1e-10)


def test_a_far_row_keeps_its_say_in_the_scatter_of_a_t():
    (model, estimate), X = density("Student"), table()
    X[:128, 0] = 1e13  # Their E[u] is below 1e-24.
    found, expected = (
        own.expect(Block(X).stack, model, estimate, True) for own in (patterns, arrays)
    )
    assert_allclose(flat(found), flat(expected), rtol=1e-8, atol=1e-10)


def test_both_engines_give_the_same_fit(monkeypatch):
    def fitted():
        model = MixtureModel(3, types=dict(enumerate(TYPES)), tails="student", random_state=0)
        return model.set_params(covariance_types="VVV").fit(X)

    X, calls, expect = table(missing=0.03), [], patterns.expect
    monkeypatch.setattr(patterns, "expect", lambda *own: calls.append(1) or expect(*own))
    with monkeypatch.context() as own:
        own.setattr(compiling, "can_compile", lambda: False)
        expected = fitted()
    assert not calls
    found = fitted()
    assert calls
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, abs=1e-4)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-3)


def test_a_mapped_file_leaves_nothing_in_memory(tmp_path):
    np.save(path := tmp_path / "X.npy", table())
    rows = Block(np.load(path, mmap_mode="r")).stack
    patterns.expect(rows, *density("Gaussian"), True)
    assert not vars(rows).get("_kept")
