import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mixtura import GaussianMixture, Mixture, Noise, plot_three_panels
from tests.plots.support import circle, key_colours, places, points, scipy_responsibilities
from tests.support import ROOT, blobs


@pytest.mark.parametrize("K", [2, 3, 7, 12])
def test_points_blend_by_their_responsibilities(K):
    figure = plot_three_panels(circle(K))
    drawn = points(figure.axes[2])
    gamma = scipy_responsibilities(circle(K), places(figure.axes[2]))
    np.testing.assert_allclose(
        drawn.get_facecolors()[:, :3], gamma @ key_colours(figure), atol=1e-9
    )

    doubtful = gamma.max(axis=1) < 0.9
    assert 20 < doubtful.sum() < 480
    np.testing.assert_array_equal(drawn.get_edgecolors()[:, 3] > 0, doubtful)
    assert drawn.get_linewidths()[0] > 0


def test_the_first_panel_shows_the_true_z_and_the_second_nothing_of_it():
    X, z = circle(4).sample(300, rng=1)
    figure = plot_three_panels(circle(4), X, z)
    joint, marginal, blended = figure.axes
    rows = [np.flatnonzero((place == X).all(axis=1))[0] for place in places(joint)]
    assert sorted(rows) == list(range(300))
    np.testing.assert_allclose(points(joint).get_facecolors()[:, :3], key_colours(figure)[z[rows]])
    assert "true z" in joint.get_title()
    assert len(np.unique(points(marginal).get_facecolors(), axis=0)) == 1
    np.testing.assert_array_equal(places(joint), places(marginal))
    np.testing.assert_array_equal(places(joint), places(blended))


def test_real_rows_show_the_most_likely_component_and_say_so():
    figure = plot_three_panels(circle(3), circle(3).sample(200, rng=1)[0])
    ax = figure.axes[0]
    likeliest = scipy_responsibilities(circle(3), places(ax)).argmax(axis=1)
    assert "Most likely" in ax.get_title()
    np.testing.assert_allclose(points(ax).get_facecolors()[:, :3], key_colours(figure)[likeliest])


def test_noise_has_its_own_colour():
    mixture = Mixture([0.5], [[0, 0]], [np.eye(2)], noise=Noise(0.5, (-9, -9), (9, 9)))
    figure = plot_three_panels(mixture, [[8.0, 8.0]], [-1])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["0", "noise"]
    for ax in figure.axes[::2]:
        np.testing.assert_allclose(points(ax).get_facecolors()[0, :3], key_colours(figure)[1])


def test_one_column_lies_under_its_density():
    mixture = Mixture([0.6, 0.4], [0, 3], [1, 0.5])
    x, height = places(plot_three_panels(mixture).axes[1]).T
    assert (height <= mixture.pdf(x) + 1e-3).all()


def test_many_rows_are_sampled_evenly_and_the_figure_says_so():
    X, z = circle(2).sample(50_000, rng=0)
    order = np.argsort(z)
    figure = plot_three_panels(circle(2), X[order], z[order])
    assert figure.get_supxlabel() == "4,000 of 50,000 rows"
    assert (places(figure.axes[0])[:, 0] > 0).mean() == pytest.approx(0.5, abs=0.04)


def test_weight_is_area_and_rows_without_any_are_left_out():
    X = np.column_stack([np.arange(4.0), np.zeros(4)])
    ax = plot_three_panels(circle(2), X, columns=[0, 1], sample_weight=[0, 1, 2, 3]).axes[0]
    weights, areas = places(ax)[:, 0], points(ax).get_sizes()
    assert sorted(weights) == [1, 2, 3]
    np.testing.assert_allclose(areas / weights, areas[0] / weights[0])


def test_a_gap_is_a_hollow_point_at_its_conditional_mean():
    mixture = Mixture([1], [[0, 0]], [[[1, 0.5], [0.5, 1]]])
    ax = plot_three_panels(mixture, [[2.0, np.nan], [-1.0, 0.3], [0.0, 0.1]]).axes[0]
    hollow = points(ax).get_facecolors()[:, 3] == 0
    np.testing.assert_allclose(places(ax)[hollow], [[2, 1]])


def test_a_gross_outlier_is_counted_and_does_not_set_the_scale():
    X = np.vstack([circle(3).sample(200, rng=0)[0], [[1e7, 0]]])
    ax = plot_three_panels(circle(3), X).axes[1]
    assert ax.get_xlim()[1] < 10
    assert [text.get_text() for text in ax.texts] == ["1 row off the scale"]


def test_coarse_columns_are_jittered_within_their_cells():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(-2, 3, 200), rng.standard_normal(200)])
    ax = plot_three_panels(circle(2), X).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("column 0 (jittered)", "column 1")
    drawn, X = (rows[np.argsort(rows[:, 1])] for rows in (places(ax), X))
    np.testing.assert_array_equal(drawn[:, 0].round(), X[:, 0])
    np.testing.assert_array_equal(drawn[:, 1], X[:, 1])
    assert len(np.unique(drawn[:, 0])) == 200


def test_a_frames_columns_are_found_by_name():
    frame = pd.DataFrame(blobs(100, 3, 2)[0], columns=["a", "b", "c"])
    fit = GaussianMixture(2, random_state=0).fit(frame)
    shuffled = frame[["c", "a", "b"]].assign(note="text")
    ax = plot_three_panels(fit, shuffled, columns=["b", "a"]).axes[0]
    np.testing.assert_array_equal(np.sort(places(ax), axis=0), np.sort(frame[["b", "a"]], axis=0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.zeros((3, 5))}, "expecting 2 features"),
        ({"X": np.zeros((0, 2))}, "no rows"),
        ({"X": [[np.inf, 0]]}, "infinity"),
        ({"X": np.zeros((2, 2)), "z": [0]}, "each of the 2 rows"),
        ({"X": np.zeros((2, 2)), "z": [0, 3]}, "from 0 to 2"),
        ({"z": [0]}, "pass X too"),
        ({"sample_weight": [1]}, "pass X too"),
        ({"columns": ["height"]}, "no column 'height'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        plot_three_panels(circle(3), **arguments)


def test_an_unfitted_estimator_is_refused():
    with pytest.raises(TypeError, match="fit an estimator before"):
        plot_three_panels(GaussianMixture(2))


def test_the_demo_draws_a_picture_in_colour(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples" / "demo.py"], cwd=tmp_path, check=True)
    with Image.open(tmp_path / "mixtura-output" / "sampled-three-panels.png") as picture:
        assert (np.ptp(np.asarray(picture.convert("RGB")), axis=2) > 100).mean() > 0.02
