"""What the classifier, the outlier detector and the regressor have in common."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixtura import MixtureClassifier, MixtureOutlierDetector, MixtureRegressor
from tests.support import FAITHFUL, blobs

# The checks make hundreds of fits, so they choose between two sizes only.
QUICK = [
    kind(random_state=0, n_components=(1, 2))
    for kind in (MixtureClassifier, MixtureOutlierDetector, MixtureRegressor)
]
each_estimator = pytest.mark.parametrize("estimator", QUICK, ids=lambda own: type(own).__name__)
pytestmark = pytest.mark.filterwarnings("ignore:The rows are too few")


def output(model, X):
    names = ("predict_proba", "p_values", "predict")
    return next(getattr(model, name)(X) for name in names if hasattr(model, name))


@parametrize_with_checks(QUICK)
def test_estimator_checks(estimator, check):
    check(estimator)


@each_estimator
def test_pipelines_and_grid_search(estimator):
    X, z = blobs(90)
    pipeline = Pipeline([("scale", StandardScaler()), ("mixture", estimator)])
    scoring = None if hasattr(estimator, "score") else lambda own, X, y: own.score_samples(X).min()
    grid = {"mixture__n_components": [1, 3], "mixture__covariance_type": ["tied"]}
    search = GridSearchCV(pipeline, grid, scoring=scoring, cv=2, error_score="raise").fit(X, z)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@each_estimator
def test_the_units_of_columns_and_of_weights_do_not_matter(estimator):
    (X, z), rng = blobs(150, spread=2), np.random.default_rng(0)
    weights, moved = rng.uniform(0.5, 2, 150), X * [1e-6, 1, 1e6] + [0, 1e3, 0]
    expected = output(clone(estimator).fit(X, z, weights), X)
    assert_allclose(
        output(clone(estimator).fit(moved, z, weights / 4e3), moved), expected, atol=1e-4
    )


@each_estimator
def test_bad_input_is_refused_by_name(estimator):
    X, z = blobs(30)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    for bad, message in [
        (frame.assign(b="text"), "not numeric in column 'b'"),
        (frame.assign(b=np.inf), "infinity in column 'b'"),
        (frame.assign(b=np.nan), "Nothing is observed in column 'b'"),
        (FAITHFUL, "read_table"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            clone(estimator).fit(bad, z)
    for options, message in [
        ({"n_components": 0}, "whole numbers"),
        ({"n_components": 31}, "31 components"),
        ({"covariance_type": "factor"}, "factor"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(estimator).set_params(**options).fit(frame, z)
