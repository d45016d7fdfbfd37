"""The Gaussian estimators fit a frame's numbers as they are, and say what looks wrong."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from mixtura import (
    GaussianMixture,
    GaussianMixtureSearch,
    MixtureClassifier,
    MixtureOutlierDetector,
    MixtureRegressor,
    fit_many,
)

rng = np.random.default_rng(0)
CLEAN = {
    "q1": rng.integers(1, 6, 200),
    "age": rng.integers(18, 100, 200),
    "x": rng.normal(size=200),
}
CODED = CLEAN | {
    "id": rng.permutation(200) + 1,
    "q1": np.where(np.arange(200) < 9, 99, CLEAN["q1"]),
}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("model", [GaussianMixture(1), GaussianMixtureSearch(1, "VVV")])
def test_codes_and_identifiers_are_fitted_with_a_warning(frame, model):
    with pytest.warns(UserWarning, match="Fitted") as caught:
        model.fit(frame(CODED))
    identifier, code = (str(own.message) for own in caught)
    assert "'id'" in identifier
    assert "99 as a number in column 'q1'," in code
    assert model.notes_[:2] == [identifier, code]
    assert_allclose(model.mixture_.means[0], [np.mean(x) for x in CODED.values()])
    with warnings.catch_warnings(action="error"):
        model.predict(frame(CODED))
        assert not model.fit(frame(CLEAN)).notes_


def test_a_clean_pandas_frame_does_not_load_polars():
    program = (
        "import sys, numpy, pandas, mixtura;"
        "X = pandas.DataFrame(numpy.random.default_rng(0).normal(size=(50, 2)), columns=[*'ab']);"
        "mixtura.GaussianMixture(2).fit(X).predict(X);"
        "assert 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("kind", [MixtureClassifier, MixtureRegressor, MixtureOutlierDetector])
def test_predictors_warn_of_whole_weights_that_are_taken_for_a_survey_s(kind):
    X, y = np.c_[CLEAN["x"], CLEAN["age"]], CLEAN["q1"] % 2
    with pytest.warns(UserWarning, match="as sampling weights"):
        model = kind(random_state=0, n_components=1).fit(X, y, 100 * CLEAN["q1"])
    assert model.weight_type_ == "sampling"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_empty_rows_and_the_scale_of_weights_change_no_classifier_and_none_of_many():
    y = (np.arange(200) % 2).astype(float)
    X, weights = np.c_[CLEAN["x"] + 3 * y, CLEAN["age"]], CLEAN["q1"] + 0.5
    padded = np.vstack([X, np.full((50, 2), np.nan)])
    heavy = np.append(1000 * weights, np.full(50, 700))
    plain = MixtureClassifier(0).fit(X, y, weights)
    other = MixtureClassifier(0).fit(padded, np.append(y, np.full(50, np.nan)), heavy)
    assert_allclose(other.predict_proba(X), plain.predict_proba(X), atol=1e-6)
    search = GaussianMixtureSearch(range(1, 4), "EEE", random_state=0)
    first, second = fit_many(search, [X, padded], sample_weight=[weights, heavy])
    assert_allclose(second.results_["bic"], first.results_["bic"], atol=0.01)
