"""Conformal p-values, as they are saved with a model."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from mixtura import Mixture, MixtureModel
from mixtura._data.dataset import Dataset
from mixtura._fit.conformal import calibrate
from mixtura._fit.entry import fit
from mixtura._fit.result import result_of
from mixtura._fit.specification import Priors, Specification
from mixtura._model.calibration import Calibration
from mixtura._model.surprise import surprise
from mixtura._rows import Block
from tests.support import blobs

STANDARD = Mixture([1], np.zeros((1, 6)), np.eye(6)[None])


@pytest.mark.parametrize(("n", "slack"), [(300, 1e-12), (50_000, 0.01)])
def test_p_values_are_the_share_of_rows_that_are_as_surprising(n, slack):
    held_out, new = STANDARD.sample(n, 0)[0], 1.3 * STANDARD.sample(200, 1)[0]
    calibration = Calibration.of(surprise(STANDARD, held_out), np.ones(n), 0.0)
    further = np.square(held_out).sum(axis=1) >= np.square(new).sum(axis=1)[:, None]
    exact, found = (1 + further.sum(axis=1)) / (1 + n), calibration.p_values(STANDARD, new)
    assert_allclose(found, exact, slack)
    assert (found >= exact - 1e-12).all()
    assert_array_equal(
        calibration.surprise(STANDARD, new) > calibration.threshold(0.1), found <= 0.1
    )


def test_surprise_is_the_tail_probability_whichever_cells_are_missing():
    scales = np.logspace(-3, 3, 6)
    scaled = Mixture([1], np.zeros((1, 6)), np.diag(scales**2)[None])
    Z = STANDARD.sample(500, 0)[0]
    Z[:, :4][np.random.default_rng(0).random((500, 4)) < 0.4] = np.nan
    exact = stats.chi2.sf(np.nansum(Z**2, axis=1), np.isfinite(Z).sum(axis=1))
    assert_allclose(np.exp(-surprise(scaled, Z * scales)), exact, atol=0.015)


@pytest.mark.parametrize(
    "options", [{}, {"noise": True}, {"criterion": "bic"}, {"priors": Priors()}], ids=str
)
def test_any_fit_can_be_calibrated_and_saved(options):
    X, _ = blobs(6_000)
    data = Dataset.in_memory(Block(X[:1_000]))
    result = fit(data, Specification((3,), **options))
    calibration = calibrate(result, data)
    assert Calibration.from_json(json.loads(json.dumps(calibration.as_json()))) == calibration
    assert stats.kstest(calibration.p_values(result.mixture, X[1_000:]), "uniform").statistic < 0.06


@pytest.mark.parametrize(
    "fields",
    [
        [],
        {"surprises": [1]},
        {"surprises": [1], "levels": [1]},
        {"surprises": [2, 1], "levels": [1, 0.5, 0.2]},
        {"surprises": [1], "levels": [0.5, 0.7]},
    ],
)
def test_a_damaged_calibration_is_refused(fields):
    with pytest.raises(ValueError, match="calibration"):
        Calibration.from_json(fields)


def test_columns_of_other_types_are_calibrated_too():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=4_000), rng.poisson(3, 4_000), rng.normal(size=4_000)])
    model = MixtureModel(1, {0: "lognormal", 1: "count"}, "VVV", random_state=0).fit(X[:800])
    calibration = calibrate(result_of(model), Dataset.in_memory(Block(X[:800])))
    assert stats.kstest(calibration.p_values(model.mixture_, X[800:]), "uniform").statistic < 0.06


def test_an_older_file_ranks_typed_rows_as_it_did():
    X = np.random.default_rng(0).lognormal(size=(200, 1))
    mixture = MixtureModel(1, "lognormal", random_state=0).fit(X).mixture_
    older = Calibration.from_json({"surprises": [1, 2], "levels": [1, 0.5, 0.1]})
    assert_allclose(older.surprise(mixture, X), -mixture.logpdf(X))


def test_items_on_a_trait_are_calibrated_too():
    rng = np.random.default_rng(0)
    X = 1.0 * (1.5 * rng.normal(size=(4_000, 1)) + rng.logistic(size=(4_000, 8)) > 0)
    model = MixtureModel(range(1, 3), random_state=0).fit(X[:700])
    assert model.mixture_.trait_columns
    calibration = calibrate(result_of(model), Dataset.in_memory(Block(X[:700])))
    assert 0.025 < np.mean(calibration.p_values(model.mixture_, X[700:]) <= 0.05) < 0.075
