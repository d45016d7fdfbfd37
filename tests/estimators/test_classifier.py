"""The classifier, beside discriminant analysis."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score

from mixtura import MixtureClassifier
from tests.support import blobs


def chessboard(rng, n, n_noise, size=2):
    """Modes on a grid, which belong to two classes in turn."""
    corners = rng.integers(size, size=(n, 2))
    X = np.hstack([6 * corners, np.zeros((n, n_noise))])
    return X + rng.normal(size=X.shape), corners.sum(axis=1) % 2


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
def test_it_is_as_accurate_as_discriminant_analysis(load):
    ours, *theirs = (
        cross_val_score(model, *load(return_X_y=True)).mean()
        for model in (
            MixtureClassifier(0),
            LinearDiscriminantAnalysis(),
            QuadraticDiscriminantAnalysis(),
        )
    )
    assert ours > max(theirs) - 0.01


@pytest.mark.parametrize("n_noise", [0, 28])
def test_it_finds_the_modes_of_each_class(n_noise):
    rng = np.random.default_rng(0)
    (X, y), new = (chessboard(rng, n, n_noise, size=3) for n in (600, 2_000))
    model = MixtureClassifier(0).fit(X, y)
    assert model.score(*new) > 0.97 > 0.7 > QuadraticDiscriminantAnalysis().fit(X, y).score(*new)


def test_probabilities_follow_from_the_fitted_attributes_even_with_gaps():
    rng = np.random.default_rng(0)
    X, y = chessboard(rng, 300, 1)
    X[rng.random(X.shape) < 0.2] = np.nan
    model = MixtureClassifier(0).fit(X, y)
    likelihoods = np.column_stack([mixture.logpdf(X) for mixture in model.mixtures_])
    expected = softmax(np.log(model.class_prior_) + likelihoods / model.temperature_, axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    assert_allclose(model.predict_proba([[np.nan] * 3]), [np.bincount(y) / len(y)])


def test_skewed_classes_do_not_make_it_too_sure():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2_300)
    X = np.exp(rng.normal(size=(2_300, 8)) + 0.7 * y[:, None])
    ours, theirs = (
        log_loss(y[300:], model.fit(X[:300], y[:300]).predict_proba(X[300:]))
        for model in (MixtureClassifier(0, n_components=1), QuadraticDiscriminantAnalysis())
    )
    assert ours < 0.7 * theirs


@pytest.mark.parametrize("kind", ["one mode", "two modes"])
def test_rows_without_a_label_help(kind):
    rng = np.random.default_rng(0)
    if kind == "one mode":
        y = rng.integers(2, size=1_600)
        X = rng.normal(size=(1_600, 12)) + 1.2 * y[:, None]
    else:
        X, y = chessboard(rng, 1_600, 3)
    some = np.where(np.arange(600) < 14, y[:600], np.nan)
    alone, helped = (MixtureClassifier(0).fit(X[:n], some[:n]) for n in (14, 600))
    errors = [1 - model.score(X[600:], y[600:]) for model in (alone, helped)]
    assert errors[1] < min(0.04, errors[0])


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "c", None],
        ["a", "b", "c", np.nan],
        ["a", "b", "c", -1],
        [0, 1, 2, -1],
        [3, 5, 7, None],
        [-1, 1, 2, None],
        pd.Series(["a", "b", "c", None], dtype="category"),
        pd.Series([3, 5, 7, None], dtype="Int64"),
        pl.Series(["a", "b", "c", None]),
    ],
    ids=lambda labels: f"{type(labels).__name__} {list(labels)}",
)
def test_the_ways_to_leave_out_a_label(labels):
    X, z = blobs(60)
    places = np.where(np.arange(60) < 30, z, 3).tolist()
    y = [labels[k] for k in places] if isinstance(labels, list) else labels[places]
    model = MixtureClassifier(0, n_components=1).fit(X, y)
    assert model.predict(X).tolist() == [labels[k] for k in z.tolist()]
    assert model.score(X, y) == 1


@pytest.mark.parametrize(
    "classes", [[-1, 1, 1], [-1, 0, 0], [-2, -1, 0], [-1, 1, 2], [-1.0, 5.0, 9.0]], ids=str
)
def test_minus_one_is_a_class_unless_the_others_count_from_zero(classes):
    X, z = blobs(60)
    y = np.array(classes)[z]
    model = MixtureClassifier(0, n_components=1).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.score(X, np.full(60, -1)) == pytest.approx(np.mean(y == -1))


def test_minus_one_beside_zero_and_one_must_be_explained():
    X, z = blobs(60)
    with pytest.raises(ValueError, match=r"unlabelled=None.*unlabelled=-1"):
        MixtureClassifier(0).fit(X, z - 1)
    for marker, classes in ((None, [-1, 0, 1]), (-1, [0, 1])):
        assert MixtureClassifier(0, unlabelled=marker).fit(X, z - 1).classes_.tolist() == classes


def test_a_class_that_the_fit_never_saw_is_not_skipped_in_silence():
    X, z = blobs(60)
    seen, y = z > 0, np.array([-1, 1, 2])[z]
    model = MixtureClassifier(0, n_components=1)
    assert model.fit(X[seen], y[seen]).score(X, y) == pytest.approx(seen.mean())
    with pytest.raises(ValueError, match="unlabelled="):
        model.fit(X[seen], z[seen] - 1).score(X, z - 1)
    with pytest.warns(UserWarning, match="not scored"):
        assert model.fit(X, z).score(X, np.where(seen, z, -1)) == 1
    with pytest.raises(ValueError, match="none is scored"):
        model.score(X, np.full(60, np.nan))


def test_tiny_classes_and_more_columns_than_rows():
    X, z = blobs(400, d=40, spread=3)
    X[:, 0] = 7
    rows = np.concatenate([np.flatnonzero(z == k)[:n] for k, n in enumerate((1, 2, 20))])
    assert MixtureClassifier(0).fit(X[rows], z[rows]).score(X, z) > 0.99


def test_it_ranks_credit_risks_as_well_as_logistic_regression(shared):
    X = pd.read_csv(shared / "tables/credit.csv")
    y, terms = X.pop("Status"), pd.get_dummies(X, dtype=float)
    terms = ((terms - terms.mean()) / terms.std()).fillna(0)
    ours, theirs = (
        roc_auc_score(y[1_500:], model.fit(T[:1_500], y[:1_500]).predict_proba(T[1_500:])[:, 1])
        for model, T in ((MixtureClassifier(0), X), (LogisticRegression(), terms))
    )
    assert ours > theirs - 0.01


@pytest.mark.parametrize("n_numbers", [0, 2])
def test_it_finds_classes_that_only_two_answers_together_show(n_numbers):
    rng = np.random.default_rng(0)
    first, second = rng.integers(2, size=(2, 600))
    X = pd.DataFrame(rng.normal(size=(600, n_numbers))).add_prefix("x")
    X = X.assign(a=np.array(["red", "blue"])[first], b=np.array(["cup", "jug"])[second])
    y = first == second
    assert MixtureClassifier(0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


def test_a_level_that_a_class_has_not_shown_does_not_rule_it_out():
    y = np.arange(200) % 2
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(5 * y), "colour": "red"})
    X.loc[[0, 2], "colour"] = "blue"
    new = pd.DataFrame({"x": [5.0], "colour": ["blue"]})
    assert MixtureClassifier(0).fit(X, y).predict(new) == [1]


@pytest.mark.parametrize("labels", [["a", "b", "c"], [3, 5, 7], [True, False, False]], ids=str)
def test_labels_keep_their_type_in_a_file_which_holds_no_class_of_one_row(labels, tmp_path):
    (X, z), path = blobs(60), tmp_path / "model.json"
    MixtureClassifier(0, n_components=1).fit(X, y := np.array(labels)[z]).save(path)
    assert_array_equal(MixtureClassifier.load(path).predict(X), y, strict=True)
    with pytest.raises(ValueError, match="give away"):
        MixtureClassifier(0, n_components=1).fit(X, np.arange(60) == 0).save(path)
