"""Figures, tables and the report of a model with column types."""

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats

import mixtura
from mixtura._plots import marks
from mixtura._plots.scene import Scene
from mixtura._plots.views import along_columns
from tests.report.support import numbers, report
from tests.support import mixed_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")


@pytest.fixture(scope="module")
def fitted():
    X, _, types = mixed_table()
    model = mixtura.MixtureModel(2, types, "VVV", "normal", random_state=0).fit(X)
    return model, X, mixtura.standard_errors(model, X, 10, 0, progress=False)


def test_the_report_shows_each_type_in_its_own_terms(fitted, tmp_path):
    model, X, errors = fitted
    page = report(tmp_path, model, X, errors=errors)
    lines = {line[0]: line[1:] for line in page["groups"].tables[0]}
    for k, own in enumerate(X.filter(model.predict(X) == k) for k in range(2)):
        share, low, high = numbers(lines["town = <b>Ely"][k])
        assert share == pytest.approx(100 * (own["town"] == "<b>Ely").mean(), abs=1)
        assert low < share < high
        assert numbers(lines["income, median"][k])[0] == pytest.approx(
            own["income"].median(), rel=0.1
        )
        zeros = numbers(lines["spend, share of zeros"][k])[0]
        assert zeros == pytest.approx(100 * (own["spend"] == 0).mean(), abs=1)
        assert numbers(lines["visits"][k])[0] == pytest.approx(own["visits"].mean(), rel=0.03)
    assert {line[0]: line[1] for line in page["choice"].tables[-1][1:]} == model.types_
    assert "income (log scale)" in page["fit"].text
    assert 'class="caution"' not in page.source


def test_merged_components_are_described_as_one_group_in_the_same_terms(fitted, tmp_path):
    model, X, errors = fitted
    page = report(tmp_path, model, X, errors=errors, clusters=1)
    assert "form one group" in page["finding"].text
    lines = {line[0]: numbers(line[1]) for line in page["groups"].tables[0]}
    drawn = model.mixture_.sample(100_000, 0)[0]
    spend = drawn["spend"]
    for name, expected in {
        "height": [drawn["height"].mean(), drawn["height"].std()],
        "income, median": np.quantile(drawn["income"], [0.5, 0.25, 0.75]),
        "spend, share of zeros": [100 * (spend == 0).mean()],
        "spend, median of the rest": [spend.filter(spend > 0).median()],
        "score, median": [drawn["score"].median()],
        "town = =Hull": [100 * (drawn["town"] == "=Hull").mean()],
    }.items():
        assert lines[name] == pytest.approx(expected, rel=0.02), name
    assert page["choice"].tables[0][:2] == [["component", "0", "1"], ["group", "0", "0"]]


def test_the_table_of_profiles_has_a_row_for_each_category(fitted):
    model, _, errors = fitted
    profiles = mixtura.profiles_table(model, errors=errors)
    towns = profiles.filter(column="town", component=1)
    assert towns["level"].to_list() == list(model.mixture_.levels["town"])
    np.testing.assert_allclose(
        towns["probability"], model.mixture_.parameters["town"]["probabilities"][1]
    )
    incomes = profiles.filter(column="income")
    np.testing.assert_allclose(
        np.log(incomes["median"]), model.mixture_.parameters["income"]["mean"]
    )
    for name in ("median", "probability", "share_of_zeros", "mean"):
        own = profiles.drop_nulls(name).filter(pl.col(name) > 0.01)
        assert (own[f"{name}_low"] < own[name] + own[f"{name}_standard_error"]).all()
        assert (own[f"{name}_high"] > own[name] - own[f"{name}_standard_error"]).all()
    assert len(mixtura.models_table(model)) == 1


def test_every_public_figure_takes_the_model_with_or_without_rows(fitted):
    model, X, errors = fitted
    for rows in (X, None):
        mixtura.plot_three_panels(model, rows, figure=Figure())
        mixtura.plot_projection(model.mixture_, rows, ax=Figure().add_subplot())
        marginals = mixtura.plot_marginals(model, rows, figure=Figure())
        assert [ax.get_xlabel().split()[0] for ax in marginals.axes] == X.columns
    (ax,) = mixtura.plot_pairs(model, X, columns=["town", "income"], figure=Figure()).axes
    assert ax.get_xlabel().startswith("town = ")
    for place, label in zip(ax.get_yticks(), ax.get_yticklabels(), strict=True):
        assert float(label.get_text().replace("k", "e3")) == pytest.approx(10**place)
    for column in X.columns:
        mixtura.plot_three_panels(model, X, columns=column, figure=Figure())
    ax = Figure().add_subplot()
    mixtura.plot_profiles(model, errors=errors, columns=["town"], ax=ax)
    dots = np.array([line.get_xdata() for line in ax.lines if line.get_marker() == "o"])
    np.testing.assert_allclose(dots, model.mixture_.parameters["town"]["probabilities"])
    assert mixtura.merge_components(model.mixture_, X).suggested_n_clusters == 2


@pytest.mark.parametrize("name", ["income", "spend", "score", "visits"])
def test_a_curve_and_its_piles_hold_all_the_probability(fitted, name):
    scene = Scene.of(*fitted[:2])
    view = along_columns(scene, scene.axes(1, name), exact=True)
    x, feature = np.linspace(*view.limits(0), 2000), view.feature(0)
    piles = sum(map(feature.masses_at, feature.variable.piles))
    areas = np.trapezoid(marks.joint_densities(view, x), x, axis=0) / scene.mixture.weights
    np.testing.assert_allclose(areas + piles, 1, atol=0.12 if name == "visits" else 0.02)


def test_students_tails_are_drawn_as_they_are():
    x = stats.t(3).rvs((500, 1), np.random.default_rng(0))
    model = mixtura.MixtureModel(1, "gaussian", tails="student", random_state=0).fit(x)
    grid, curve = (
        mixtura.plot_density(model, x, ax=Figure().add_subplot()).axes[0].lines[-1].get_data()
    )
    own = {name: values[0] for name, values in model.mixture_.parameters[0].items()}
    expected = stats.t(own["degrees"], own["mean"], np.sqrt(own["variance"])).pdf(grid)
    np.testing.assert_allclose(curve, expected, atol=0.01)


def test_lognormal_components_without_a_valley_merge():
    x = np.exp(np.random.default_rng(0).normal(size=(900, 1)) + np.c_[[0, 1, 9] * 300])
    model = mixtura.MixtureModel(3, "lognormal", "E", "normal", random_state=0).fit(x)
    assert mixtura.merge_components(model.mixture_, x).suggested_n_clusters == 2
