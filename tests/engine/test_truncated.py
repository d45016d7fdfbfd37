"""The pass over lists of near components, against the array engine's pass over all of them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixtura import Mixture
from mixtura._engine import arrays, passes
from mixtura._engine.fused import near
from mixtura._model.mixture import density_of
from mixtura._model.noise import Noise
from mixtura._rows import Block


def scattered(K, d, diagonal, spread, offset=0.0, scale=1.0, noise=None):
    rng = np.random.default_rng([K, d])
    factors = np.eye(d) * rng.uniform(0.7, 1.3, (K, 1, d))
    factors += 0 if diagonal else 0.3 * rng.standard_normal((K, d, d)) / np.sqrt(d)
    weights = rng.dirichlet(np.full(K, 9.0)) * (1 - (noise.weight if noise else 0))
    means = offset + scale * spread * rng.standard_normal((K, d))
    return Mixture(weights, means, scale**2 * factors @ factors.mT, noise=noise)


def listed_and_exact(mixture, rows):
    model, estimate = density_of(mixture)
    listed = passes.expect(rows, replace(model, guide=estimate), estimate)
    return listed, arrays.expect(rows.stack, model, estimate)


def assert_agree(mixture, X, scale=1.0):
    weights = np.random.default_rng(0).random(len(X)) * (np.arange(len(X)) % 50 > 0)
    listed, exact = listed_and_exact(mixture, Block(X, weights))
    assert_allclose(listed.log_likelihood, exact.log_likelihood, 0, 1e-4 * len(X))
    assert_allclose(listed.statistics.counts, exact.statistics.counts, atol=0.01)
    used = exact.statistics.counts[:, : mixture.n_components] > 3
    (means, (S,)), (exact_means, (exact_S,)) = (t.statistics.parts[0] for t in (listed, exact))
    assert_allclose(means[used], exact_means[used], 0, 0.01 * scale)
    assert_allclose(S[used], exact_S[used], 0, 0.05 * scale**2)


@pytest.mark.parametrize("diagonal", [True, False])
@pytest.mark.parametrize(
    ("K", "d", "spread"), [(65, 1, 90), (70, 3, 8), (67, 17, 2), (130, 40, 1), (9, 101, 0.2)]
)
def test_the_sums_are_those_of_all_components(K, d, spread, diagonal):
    mixture = scattered(K, d, diagonal, spread)
    X = mixture.sample(2_111, 0)[0].astype(np.float32)
    assert_agree(mixture, np.asfortranarray(X) if diagonal else X)


def test_noise_is_in_every_list():
    mixture = scattered(70, 3, True, 8, noise=Noise(0.2, np.full(3, -30.0), np.full(3, 30.0)))
    assert_agree(mixture, mixture.sample(2_000, 0)[0])


@pytest.mark.parametrize(
    ("spread", "offset", "scale"), [(8, 1e9, 1), (1e8, 0, 1), (8, 0, 1e-30), (8, 0, 1e40)]
)
def test_float32_is_not_used_where_it_would_lose_the_answer(spread, offset, scale):
    mixture = scattered(70, 3, True, spread, offset, scale)
    assert_agree(mixture, mixture.sample(2_000, 0)[0], scale)


def test_crowded_rows_get_the_best_components_and_a_lower_bound():
    mixture = scattered(200, 4, True, 0.5)
    X = mixture.sample(500, 0)[0]
    listed, exact = listed_and_exact(mixture, Block(X))
    joint = np.sort(arrays.scores(Block(X).stack, *density_of(mixture), ["joint"]).joint[0], axis=0)
    half, whole = (np.logaddexp.reduce(joint[-m:]).sum() for m in (near.ROOM // 2, near.ROOM))
    assert half < listed.log_likelihood < whole + 1e-3 < exact.log_likelihood
    assert listed.statistics.counts.sum() == pytest.approx(len(X), rel=1e-4)
