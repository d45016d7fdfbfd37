import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy.stats import chi2, norm

import mixtura
from mixtura import GaussianMixture, GaussianMixtureSearch, Mixture
from tests.plots.support import circle, key_colours, lines, places, points, scipy_responsibilities
from tests.support import blobs, faithful

ONE_PANEL = [mixtura.plot_density, mixtura.plot_projection, mixtura.plot_profiles]
SEVERAL_PANELS = [mixtura.plot_three_panels, mixtura.plot_pairs, mixtura.plot_marginals]


@pytest.mark.parametrize("plot", ONE_PANEL)
def test_one_panel_goes_into_the_given_axes(plot):
    figure = Figure()
    mine, other = figure.subplots(1, 2)
    assert plot(circle(3), ax=mine) is figure
    assert mine.has_data()
    assert not other.has_data()


@pytest.mark.parametrize("plot", ONE_PANEL + SEVERAL_PANELS)
def test_names_stay_text_and_colours_stay_with_their_components(plot):
    names, classes = [r"$\nosuch{$", "$x_1$ <b>"], ["$a$", "_b", None]
    settings, document = dict(matplotlib.rcParams), io.StringIO()
    figure = plot(circle(3, columns=names, classes=classes))
    assert {**matplotlib.rcParams, "backend": None} == {**settings, "backend": None}
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(document, format="svg")
    texts = [
        node.text for node in ElementTree.fromstring(document.getvalue()).iterfind(".//{*}text")
    ]
    assert any(names[0] in text for text in texts)
    assert {"0 ($a$)", "1 (_b)"} <= set(texts)

    holder = figure if figure.legends else figure.axes[0]
    others = key_colours(mixtura.plot_three_panels(circle(5)))
    np.testing.assert_array_equal(key_colours(holder), others[:3])


def test_an_ellipse_holds_95_percent():
    covariances = np.array([[[1e8, -0.9], [-0.9, 1e-8]], [[4e8, 1.0], [1.0, 1e-8]]])
    mixture = Mixture([0.5, 0.5], [[0, 0], [1e4, 1e-4]], covariances)
    ellipses = lines(mixtura.plot_pairs(mixture).axes[0]).get_segments()
    for ellipse, mean, covariance in zip(ellipses, mixture.means, covariances, strict=True):
        gaps = ellipse - mean
        distances = (gaps * np.linalg.solve(covariance, gaps.T).T).sum(axis=1)
        np.testing.assert_allclose(distances, chi2.ppf(0.95, 2))
        np.testing.assert_allclose(gaps[:-1].mean(axis=0) / np.abs(gaps).max(axis=0), 0, atol=1e-9)


def test_the_projection_finds_groups_that_a_wide_column_hides():
    rng = np.random.default_rng(0)
    z, X = rng.integers(2, size=600), rng.standard_normal((600, 8))
    X[:, 0] *= 1000
    X[:, 5] += 10 * z
    fit = GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)
    ax = mixtura.plot_projection(fit, X).axes[0]
    x = np.sort(places(ax)[:, 0])
    assert np.diff(x).argmax() + 1 == (z == 0).sum()
    assert ax.get_xlabel().endswith("column 5")


def test_the_projection_finds_groups_that_differ_only_in_spread():
    mixture = Mixture([0.5, 0.5], np.zeros((2, 4)), [np.eye(4), np.diag([1, 1, 9, 1])])
    assert mixtura.plot_projection(mixture).axes[0].get_xlabel().endswith("column 2")


def test_pairs_take_the_columns_that_tell_the_groups_apart():
    means, telling = np.zeros((2, 30)), [3, 8, 13, 21, 29]
    means[1, telling] = 3
    figure = mixtura.plot_pairs(Mixture([0.5, 0.5], means, [np.eye(30)] * 2))
    titles = {title for ax in figure.axes for title in (ax.get_xlabel(), ax.get_ylabel())}
    assert titles - {""} == {f"column {j}" for j in telling}


def test_constant_columns_are_left_out():
    X = np.insert(circle(2).sample(100, rng=0)[0], 1, 7.0, axis=1)
    figure = mixtura.plot_marginals(GaussianMixture(2, random_state=0).fit(X), X)
    assert [ax.get_xlabel() for ax in figure.axes] == ["column 0", "column 2"]


def test_curves_are_the_weighted_components_and_bars_a_weighted_density():
    mixture, x = Mixture([0.7, 0.3], [0, 4], [1, 0.25]), np.repeat([0.0, 1, 2, 3, 4], 30)
    ax = mixtura.plot_density(mixture, x, sample_weight=x + 1).axes[0]
    for (at, height), w, mean, sd in zip(
        map(np.transpose, lines(ax).get_segments()), [0.7, 0.3], [0, 4], [1, 0.5], strict=True
    ):
        np.testing.assert_allclose(height, w * norm.pdf(at, mean, sd))
    heights, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(edges, np.arange(6) - 0.5)  # One bar for each recorded value.
    np.testing.assert_allclose(heights, np.arange(1, 6) / 15)


def test_profiles_are_standardised_means_with_their_intervals():
    X = faithful()
    fit = GaussianMixture(2, random_state=0).fit(X)
    errors = mixtura.standard_errors(fit, X, 30, 0, progress=False)
    ax = mixtura.plot_profiles(fit, errors=errors).axes[0]
    dots, ends = ([d.get_xdata() for d in ax.lines if d.get_marker() == mark] for mark in "o|")
    np.testing.assert_allclose(dots, (fit.means_ - X.mean(axis=0)) / X.std(axis=0), atol=1e-3)
    intervals = (errors.means_interval - X.mean(axis=0)) / X.std(axis=0)
    np.testing.assert_allclose(ends, intervals.swapaxes(0, 1).reshape(2, 4), atol=1e-3)
    with pytest.raises(ValueError, match="pass those of this model"):
        mixtura.plot_profiles(circle(3), errors=errors)


def test_many_profiles_stand_side_by_side():
    means = np.random.default_rng(0).standard_normal((12, 30))
    ax = mixtura.plot_profiles(Mixture(np.full(12, 1 / 12), means, [np.eye(30)] * 12)).axes[0]
    bars = np.array([np.diff(bar.get_segments(), axis=1)[:, 0, 0] for bar in ax.collections[:12]])
    expected = (means - means.mean(axis=0)) / np.sqrt(1 + means.var(axis=0))
    np.testing.assert_allclose(bars / bars.max(), expected / expected.max())
    assert np.abs(bars).max() < 0.5


@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
def test_criteria_show_every_fit_and_mark_the_excluded():
    search = GaussianMixtureSearch(range(1, 6), ["EII", "VVV"], random_state=0)
    results = search.fit(
        np.vstack([blobs(60, 3, 2)[0], [[50, 0, 0], [51, 2, 1], [52, 1, 0]]])
    ).results_
    ax = mixtura.plot_criteria(search).axes[0]
    ok = results["status"] == "ok"
    cells = np.column_stack([results["n_components"], results["bic"] - results["bic"][ok].min()])
    *curves, crosses, chosen = (line.get_xydata() for line in ax.lines)
    np.testing.assert_array_equal(crosses, cells[~ok])
    assert {*map(tuple, cells[ok])} <= {*map(tuple, np.vstack(curves))}
    assert chosen.tolist() == [[search.best_params_["n_components"], 0]]


def test_convergence_shows_each_step():
    steps = list(mixtura.em_steps(faithful(), 2, random_state=0))
    (trace,) = mixtura.plot_convergence(iter(steps)).axes[0].lines
    assert list(trace.get_ydata()) == [step.log_likelihood for step in steps]
    fit = GaussianMixture(2, random_state=0).fit(faithful())
    (trace,) = mixtura.plot_convergence(fit).axes[0].lines
    assert trace.get_ydata()[-1] == pytest.approx(-1130.26, abs=0.01)


def test_entropy_marks_the_suggested_level():
    mixture = Mixture([0.3, 0.3, 0.4], [0, 1, 20], [1, 1, 1])
    levels = mixtura.merge_components(mixture, mixture.sample(300, rng=0)[0])
    curve, ring = mixtura.plot_entropy(levels).axes[0].lines
    assert list(curve.get_ydata()) == [level.entropy for level in levels]
    assert list(ring.get_xdata()) == [2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mixtura.plot_criteria(GaussianMixtureSearch()), TypeError, "fitted"),
        (lambda: mixtura.plot_convergence(GaussianMixture()), TypeError, "fitted"),
        (lambda: mixtura.plot_convergence(circle(2)), TypeError, "fitted"),
        (lambda: mixtura.plot_convergence([]), ValueError, "no steps"),
        (lambda: mixtura.plot_entropy(circle(2)), TypeError, "merge_components"),
        (lambda: mixtura.plot_pairs(Mixture([1], [0], [1])), ValueError, "plot_density"),
        (lambda: mixtura.plot_density(circle(2), column=[0, 1]), ValueError, "plot_marginals"),
    ],
)
def test_wrong_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("columns", [None, 0])
def test_the_animation_has_a_different_frame_for_each_step(tmp_path, columns):
    X, path = faithful(), tmp_path / "em.gif"
    steps = list(mixtura.em_steps(X, 2, max_iter=3, random_state=0))
    mixtura.save_animation(iter(steps), X, path, columns=columns)
    with Image.open(path) as gif:
        assert gif.n_frames == len(steps) > 2  # Pillow would have joined equal frames.


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("em.mp4", {}, r"\.gif"), ("em.gif", {"fps": 0}, "fps"), ("em.gif", {}, "no steps")],
)
def test_a_refused_animation_leaves_no_file(tmp_path, name, options, message):
    with pytest.raises(ValueError, match=message):
        mixtura.save_animation([], faithful(), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_odds_ratios_and_outcomes_are_drawn_at_their_values():
    X, z = blobs(300, 2, 3, spread=4)
    related = {"$age$": np.random.default_rng(0).normal(z), "town": ["a", "b"] * 150}
    model = mixtura.GaussianMixture(3, random_state=0).fit(X)
    effects = mixtura.relate_covariates(model, X, related, n_boot=0)
    (ax,) = mixtura.plot_covariates(effects).axes
    dots = [line.get_xdata() for line in ax.lines if line.get_marker() == "o"]
    np.testing.assert_allclose(dots, effects.odds_ratios[1:, 1:])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$age$", "town=b"]

    outcomes = mixtura.relate_outcomes(model, X, related, n_boot=0)
    for j, ax in enumerate(mixtura.plot_outcomes(outcomes).axes):
        whiskers = np.array(ax.collections[0].get_segments())[..., 0]
        np.testing.assert_allclose(whiskers.T, outcomes.means_interval[..., j])
    with pytest.raises(TypeError, match="relate_covariates"):
        mixtura.plot_covariates(outcomes)


def test_figures_of_a_model_draw_its_groups():
    X = faithful()
    model = mixtura.MixtureModel(range(1, 5), "gaussian", "EEE", "normal", random_state=0).fit(X)
    mixture, members = model.mixture_, np.eye(2)[model.cluster_of_component_]
    assert mixture.n_components == 3

    figure = mixtura.plot_three_panels(model, X)
    gamma = scipy_responsibilities(mixture, places(figure.axes[2])) @ members
    faces = points(figure.axes[2]).get_facecolors()[:, :3]
    np.testing.assert_allclose(faces, gamma @ key_colours(figure), atol=1e-9)
    sampled = points(mixtura.plot_three_panels(model).axes[0]).get_facecolors()
    assert len(np.unique(sampled, axis=0)) == 2

    curves = lines(mixtura.plot_density(model, X).axes[0]).get_segments()
    for (at, height), own in zip(map(np.transpose, curves), members.T, strict=True):
        each = norm.pdf(at[:, None], mixture.means[:, 0], np.sqrt(mixture.covariances[:, 0, 0]))
        np.testing.assert_allclose(height, each @ (own * mixture.weights))

    ellipses = lines(mixtura.plot_pairs(model).axes[0]).get_segments()
    centres = [X[model.predict(X) == g].mean(axis=0) for g in range(2)]
    np.testing.assert_allclose([own[:-1].mean(axis=0) for own in ellipses], centres, rtol=0.01)


def test_ratings_on_one_scale_are_profiled_on_that_scale():
    shares = np.array([[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]])
    item = {"type": "ordinal", "distribution": "levels", "levels": [1, 2, 3]}
    items = [item | {"probabilities": own} for own in (shares, shares[::-1])]
    ax = mixtura.plot_profiles(Mixture([0.5, 0.5], variables=items)).axes[0]
    dots = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "o"]
    labels = [float(label.get_text()) for label in ax.get_xticklabels()]
    np.testing.assert_allclose(np.interp(dots, ax.get_xticks(), labels), shares @ [1, 2, 3])
