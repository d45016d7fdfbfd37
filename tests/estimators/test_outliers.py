"""The outlier detector keeps its rate of false alarms, and says what is wrong with a row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import MixtureOutlierDetector, load
from mixtura._io.saved import SavedModel
from tests.support import blobs

NAMES = [f"x{j}" for j in range(20)]
MIXING = np.random.default_rng(0).normal(size=(20, 20))


def gaussian(rng, n):
    return rng.normal(size=(n, 20)) @ MIXING


def with_gaps(rng, n):
    return np.where(rng.random((n, 6)) < 0.15, np.nan, gaussian(rng, n)[:, :6])


def skewed(rng, n):
    return np.exp(gaussian(rng, n)[:, :3] / 4)


def heavy_tailed(rng, n):
    return gaussian(rng, n)[:, :3] / np.sqrt(rng.chisquare(2, (n, 1)))


def mixed(rng, n):
    z = rng.integers(2, size=n)
    amounts = rng.lognormal(3 + 2 * z, 1) * (rng.random(n) < 0.7)
    kinds = np.array([*"abcd"])[rng.binomial(3, 0.2 + 0.5 * z)]
    return pd.DataFrame({"x": rng.normal(4 * z), "amount": amounts, "kind": kinds})


@pytest.fixture(scope="module")
def detector():
    X = pd.DataFrame(gaussian(np.random.default_rng(1), 500), columns=NAMES)
    return MixtureOutlierDetector(random_state=0).fit(X)


def frame(X):
    return pd.DataFrame(X, columns=NAMES)


@pytest.mark.parametrize("draw", [gaussian, with_gaps, skewed, heavy_tailed, mixed])
def test_the_rate_holds_on_new_rows(draw):
    """With 500 rows, one fit's rate has a standard deviation of 0.45%, and that of ten 0.14%."""
    rng = np.random.default_rng(2)
    fits = [
        MixtureOutlierDetector(0.01, 0, n_components=[1, 3]).fit(draw(rng, 500)) for _ in range(10)
    ]
    p_values = np.array([fit.p_values(draw(rng, 2_000)) for fit in fits])
    assert 0.004 < (p_values <= 0.01).mean() < 0.017
    assert 0.08 < (p_values <= 0.1).mean() < 0.12


def test_a_row_between_clusters_is_an_outlier():
    X, z = blobs(600, d=2, spread=12)
    detector = MixtureOutlierDetector(random_state=0).fit(X)
    assert detector.n_components_ == 3
    assert detector.predict([(X[z == 0].mean(axis=0) + X[z == 1].mean(axis=0)) / 2]) == [-1]


def test_a_few_strays_among_the_training_rows_vouch_for_nothing():
    X = np.random.default_rng(0).normal(size=(800, 2))
    X[:3] += 1e4
    detector = MixtureOutlierDetector(random_state=0).fit(X)
    assert_array_equal(detector.predict([[1e4, 1e4], [7, 0], [1, 1]]), [-1, -1, 1])


@pytest.mark.parametrize(
    ("n_rows", "n_strays", "weight"), [(300, 1, None), (300, 2, None), (40, 1, None), (300, 1, 7.5)]
)
def test_a_saved_file_holds_no_stray_row(n_rows, n_strays, weight, tmp_path):
    strays = np.array([[500, 900], [502, 899]])[:n_strays]
    X = np.vstack([np.random.default_rng(0).normal(size=(n_rows, 2)), strays])
    weights = weight and np.append(np.ones(n_rows), weight)  # One person, in a survey.
    for sizes in ("auto", 2, 3):
        detector = MixtureOutlierDetector(0.1, 0, n_components=sizes).fit(X, sample_weight=weights)
        detector.save(path := tmp_path / "model.json")
        assert abs(load(path).means).max() < 100
        assert detector.n_components_ == load(path).n_components
        assert (detector.predict(strays) == -1).all()


@pytest.mark.parametrize(("n_rows", "n_fits"), [(300, 12), (60, 40)])
def test_the_rate_holds_when_strays_are_left_out(n_rows, n_fits):
    """The mean of these fits' rates has a standard deviation of 0.6%."""
    rng = np.random.default_rng(4)

    def draw(n):
        return rng.normal(size=(n, 2)) * np.where(rng.random((n, 1)) < 1 / n_rows, 500, 1)

    fits = [MixtureOutlierDetector(0.1, 0, n_components=2).fit(draw(n_rows)) for _ in range(n_fits)]
    assert any(fit.n_components_ == 1 for fit in fits)
    assert 0.08 < np.mean([fit.p_values(draw(2_000)) <= 0.1 for fit in fits]) < 0.12


def test_a_value_that_many_rows_share_keeps_its_component():
    X = np.vstack([np.random.default_rng(0).normal(size=(300, 2)), [[50, 90]] * 40])
    for weights in (None, np.random.default_rng(0).uniform(0.5, 2, 340)):
        detector = MixtureOutlierDetector(0.05, 0, n_components=2).fit(X, sample_weight=weights)
        assert detector.predict([[50, 90]]) == [1]


def test_a_model_of_nothing_but_single_rows_is_not_saved(tmp_path):
    detector = MixtureOutlierDetector(0.5, 0).fit([[1.5, 2], [3, 7.5]])
    with pytest.raises(ValueError, match="give away"):
        detector.save(tmp_path / "model.json")
    assert not [*tmp_path.iterdir()]


def test_only_the_wrong_cells_are_blamed(detector):
    X = 0.5 * gaussian(np.random.default_rng(3), 3)
    X[0, 4] += 30
    X[1, [2, 11]] += 30, -40
    X[1, 0] = np.nan
    assert_array_equal(detector.predict(frame(X)), [-1, -1, 1])
    found = detector.unusual_columns(frame(X))
    assert [set(own) for own in found] == [{"x4"}, {"x2", "x11"}, set()]


def test_residuals_are_those_of_regressing_each_column_on_the_others(detector):
    X, mixture = 3 * gaussian(np.random.default_rng(3), 5), detector.mixture_
    precision = np.linalg.inv(mixture.covariances[0])
    expected = (X - mixture.means[0]) @ precision / np.sqrt(precision.diagonal())
    assert_allclose(detector.residuals(frame(X)), expected, atol=1e-6)


def test_too_few_rows_for_the_rate_are_reported():
    X, _ = blobs(50)
    with pytest.warns(UserWarning, match="too few.*at least 99 distinct rows"):
        detector = MixtureOutlierDetector(random_state=0).fit(X)
    assert detector.smallest_p_value_ == pytest.approx(1 / 51)
    assert (detector.predict(X + 100) == 1).all()


def test_copies_of_a_row_do_not_vouch_for_each_other():
    X = gaussian(np.random.default_rng(0), 1_120)[:, :8]
    once, thrice = (MixtureOutlierDetector(0.05, 0).fit(own) for own in (X[:120], [*X[:120]] * 3))
    assert_allclose(thrice.p_values(X[120:]), once.p_values(X[120:]))


def test_a_saved_detector_gives_the_same_p_values(detector, tmp_path):
    X = frame(gaussian(np.random.default_rng(3), 50))
    detector.save(path := tmp_path / "model.json")
    calibration = SavedModel.read(path).calibration  # As `mixtura predict` does.
    assert_array_equal(calibration.p_values(load(path), X.to_numpy()), detector.p_values(X))


@pytest.mark.parametrize("share_of_zeros", [0, 0.004, 0.3])
def test_an_amount_a_thousand_times_too_small_is_flagged_and_blamed(share_of_zeros):
    rng = np.random.default_rng(5)
    X = rng.lognormal(3, 1, (800, 3))
    X[:, 1] *= rng.random(800) >= share_of_zeros
    detector = MixtureOutlierDetector(random_state=0).fit(X)
    new = rng.lognormal(3, 1, (100, 3)) / [1, 1000, 1]
    assert np.mean([1 in own for own in detector.unusual_columns(new)]) > 0.9
    assert (detector.residuals(new)[:, 1] < 0).all() or share_of_zeros > 0.1


@pytest.mark.parametrize("centres", [[8], [8, -8]], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_clumps_among_the_fitted_rows_are_flagged_and_hide_no_other_outlier(centres, seed):
    rng = np.random.default_rng(seed)

    def draw():
        clumps = rng.normal(np.resize(centres, (20, 1)), 0.5, (20, 4))
        return np.vstack([rng.normal(size=(980, 4)), clumps])

    detector = MixtureOutlierDetector(0.05, seed).fit(X := draw())
    assert (detector.predict(X[-20:]) == -1).all()
    assert 0.03 < np.mean([detector.predict(draw()) == -1 for _ in range(3)]) < 0.07
    assert detector.p_values([[6, 0, 0, 0]]) < 0.01


def test_many_small_groups_are_no_clumps():
    rng = np.random.default_rng(0)
    small = np.repeat([[a, b] for a in (20, 40, 60) for b in (20, 40)], 40, axis=0)
    X = rng.normal(size=(1_000, 2)) + np.vstack([np.zeros((760, 2)), small])
    assert (MixtureOutlierDetector(0.05, 0, n_components=7).fit(X).predict(small) == 1).all()


def test_equal_answers_are_different_people_who_all_count():
    rng = np.random.default_rng(0)
    answers = np.array(["red", "blue"])[(rng.random((600, 1)) < 0.5).repeat(3, axis=1) * 1]
    detector = MixtureOutlierDetector(random_state=0).fit(answers)
    assert detector.smallest_p_value_ == pytest.approx(1 / 601)
    assert_array_equal(detector.predict([["red"] * 3, ["red", "blue", "red"]]), [1, -1])
