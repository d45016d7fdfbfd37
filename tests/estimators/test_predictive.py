"""What the classifier, the outlier detector and the regressor have in common."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixtura import MixtureClassifier, MixtureOutlierDetector, MixtureRegressor, UnseenLevelWarning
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


def customers(n=240, seed=0):
    """A frame with words, gaps, counts and skew, and a target that depends on all of them."""
    rng = np.random.default_rng(seed)
    z = rng.integers(2, size=n)
    X = pd.DataFrame(
        {
            "age": rng.normal(40 + 25 * z, 5),
            "income": rng.lognormal(7 + z / 2, 1),
            "town": np.where(rng.random(n) < 0.4, np.array(["Ayr", "Ely"])[z], "Rye"),
            "visits": rng.poisson(2 + 3 * z),
            "spend": rng.lognormal(4, 1, n) * (rng.random(n) < 0.7),
            "member": rng.random(n) < 0.3 + 0.4 * z,
        }
    )
    X[["age", "town"]] = X[["age", "town"]].mask(rng.random((n, 2)) < 0.05)
    return X, z


@pytest.fixture(scope="module", params=QUICK, ids=lambda own: type(own).__name__)
def fitted(request):
    return clone(request.param).fit(*customers())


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


def test_no_prediction_depends_on_the_order_of_the_columns(fitted):
    (X, z), new = customers(), customers(50, 1)[0]
    for seed in range(2):
        order = np.random.default_rng(seed).permutation(X.columns)
        other = clone(fitted).fit(X[order], z)
        assert_allclose(output(other, new), output(fitted, new), atol=1e-7)


@each_estimator
def test_nor_does_it_in_an_array_whose_columns_have_the_same_values(estimator):
    X, z = blobs(150, d=4, spread=2)
    X = X.argsort(axis=0).argsort(axis=0)
    first, second = (output(clone(estimator).fit(own, z), own) for own in (X, X[:, [2, 0, 3, 1]]))
    assert_allclose(first, second, atol=1e-7)


def test_polars_frames_and_arrays_of_objects_give_the_same(fitted):
    X, z = customers()
    cells = X.astype(object).where(X.notna(), None)
    for same in (pl.DataFrame(cells.to_dict("list")), cells.to_numpy()):
        assert_allclose(output(clone(fitted).fit(same, z), same), output(fitted, X), atol=1e-7)


def test_names_of_people_are_left_out_with_a_warning_but_no_numbers_are(fitted):
    X, z = customers()
    X = X.assign(id=range(len(X)), who=[f"P{i:04}" for i in range(len(X))])
    with pytest.warns(UserWarning, match="Left out column 'who'"):
        model = clone(fitted).fit(X, z)
    mixture = model.mixture_ if hasattr(model, "mixture_") else model.mixtures_[0]
    assert "id" in mixture.columns
    assert_array_equal(output(model, X), output(model, X.drop(columns="who")))


def test_an_unseen_level_is_an_outlier_and_otherwise_a_gap(fitted):
    X = customers(20, 1)[0]
    with pytest.warns(UnseenLevelWarning, match="'Deal'"):
        found = output(fitted, X.assign(town="Deal"))
    if isinstance(fitted, MixtureOutlierDetector):
        assert found.max() <= 0.01
    else:
        assert_allclose(found, output(fitted, X.assign(town=None)), atol=1e-9)


def test_a_word_among_numbers_costs_only_its_own_row(fitted):
    X = customers(20, 1)[0]
    wrong = X.astype({"income": object})
    wrong.loc[0, "income"] = "plenty"
    if isinstance(fitted, MixtureOutlierDetector):
        assert fitted.unusual_columns(wrong)[0] == ["income"]
        assert_array_equal(output(fitted, wrong)[1:], output(fitted, X)[1:])
    else:
        with pytest.warns(UserWarning, match="1 value in column 'income'"):
            found = output(fitted, wrong)
        assert_allclose(found, output(fitted, X.assign(income=X.income.mask(X.index == 0))))


def test_all_of_it_comes_back_from_its_file(fitted, tmp_path):
    fitted.save(tmp_path / "model.json")
    loaded, X = type(fitted).load(tmp_path / "model.json"), customers(50, 1)[0]
    assert_array_equal(output(loaded, X), output(fitted, X))
    assert vars(loaded).keys() == vars(fitted).keys()
    for name in (name for name in vars(fitted) if not name.startswith("_")):
        assert_array_equal(getattr(loaded, name), getattr(fitted, name))


def test_a_file_of_this_release_still_gives_its_predictions(fitted):
    folder, name = Path(__file__).parent / "saved", type(fitted).__name__
    expected = json.loads((folder / "predictions.json").read_text())
    loaded = type(fitted).load(folder / f"{name}.json")
    assert_allclose(output(loaded, pd.DataFrame(expected["rows"])), expected[name], rtol=1e-8)


def test_a_damaged_file_or_another_model_is_refused(fitted, tmp_path):
    fitted.save(path := tmp_path / "model.json")
    for kind in {type(own) for own in QUICK} - {type(fitted)}:
        with pytest.raises(ValueError, match="open it with"):
            kind.load(path)
    fields = json.loads(path.read_text())
    for section in [*fields][-2:]:
        for damage in (None, [], {}, "text"):
            path.write_text(json.dumps(fields | {section: damage}))
            with pytest.raises(ValueError, match="Cannot read the model file"):
                type(fitted).load(path)


@pytest.mark.parametrize("kind", [MixtureClassifier, MixtureOutlierDetector])
@pytest.mark.parametrize("as_array", [False, True])
def test_types_can_be_asked_for_and_are_saved(kind, as_array, tmp_path):
    X, z = customers()
    X = X[["visits", "age", "spend"]].to_numpy() if as_array else X[["visits", "town", "spend"]]
    kind(random_state=0, n_components=2, types={0: "count", 2: "hurdle"}).fit(X, z).save(
        path := tmp_path / "model.json"
    )
    model = kind.load(path)
    mixture = model.mixture_ if hasattr(model, "mixture_") else model.mixtures_[0]
    assert [*mixture.types.values()][::2] == ["count", "hurdle"]
    assert model.types == {0: "count", 2: "hurdle"}
    assert np.isfinite(output(model, X)).all()
