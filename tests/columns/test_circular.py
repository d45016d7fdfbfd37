"""A type that is one file and one line of the registry works all the way to the report."""

import re

import dask.array
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import mixtura
from mixtura import Mixture, MixtureModel
from tests.support import ROOT, agreement

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")

SOURCE = ROOT / "src" / "mixtura"


def hours(n=600, seed=0):
    """A group around midnight, and one around one in the afternoon."""
    rng = np.random.default_rng(seed)
    z = (rng.random(n) < 0.4).astype(int)
    return rng.vonmises(3.4 * z, 7 - 3 * z) * 12 / np.pi % 24, z


def apart(a, b, period=24):
    return np.abs((np.subtract(a, b) + period / 2) % period - period / 2)


@pytest.fixture(scope="module")
def fitted():
    x, z = hours()
    X = pl.DataFrame({"hour": x, "age": np.random.default_rng(1).normal(30 + 10 * z, 6)})
    return MixtureModel(range(1, 4), {"hour": "circular"}, "VVV", random_state=0).fit(X), X


@pytest.mark.parametrize("types", ["circular", "auto"])
@pytest.mark.parametrize("digits", [0, 3])
def test_hours_around_midnight_give_two_groups_for_two(types, digits):
    x, z = hours()
    X = x.round(digits)[:, None] % 24
    model = MixtureModel(range(1, 6), types, random_state=0).fit(X)
    assert (model.types_, model.best_params_["n_components"]) == ({0: "circular"}, 2)
    assert agreement(model.predict(X), z) > 0.98
    assert apart(model.mixture_.means[:, 0], [0, 13]).max() < 0.4


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=500),
        lambda rng: rng.normal(12, 3.5, 500).clip(0.1, 23.9),
        lambda rng: rng.negative_binomial(1.5, 0.25, 500).clip(max=23),
    ],
)
def test_values_that_merely_fit_in_a_turn_are_not_taken_for_angles(draw):
    X = draw(np.random.default_rng(0))[:, None]
    assert MixtureModel(range(1, 3), random_state=0).fit(X).types_ != {0: "circular"}


@pytest.mark.parametrize(
    ("period", "start", "types"),
    [
        (2 * np.pi, 0, "circular"),
        (2 * np.pi, -np.pi, "circular"),
        (24, 0, "circular"),
        (360, -180, "circular"),
        (1440, 0, "circular:1440"),
    ],
)
def test_one_component_is_scipy_s_fit_in_any_units(period, start, types):
    theta = np.random.default_rng(0).vonmises(-0.5, 1.5, 400)
    x = start + (theta * period / (2 * np.pi) - start) % period
    mixture = MixtureModel(1, types).fit(x[:, None]).mixture_
    kappa, mu, _ = stats.vonmises.fit(theta, fscale=1)
    assert mixture.parameters[0]["concentration"] == pytest.approx(kappa)
    assert mixture.means[0, 0] == pytest.approx(stats.circmean(x, start + period, start))
    assert mixture.covariances[0, 0, 0] == pytest.approx(
        stats.circstd(x, start + period, start) ** 2
    )
    assert_allclose(mixture.logpdf(x + period), mixture.logpdf(x))
    drawn = mixture.sample(2000, 0)[0][:, 0]
    assert start <= drawn.min() < drawn.max() <= start + period
    residuals = (drawn * 2 * np.pi / period - mu + np.pi) % (2 * np.pi) - np.pi
    assert stats.kstest(residuals, stats.vonmises(kappa).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ("circular", "give its period"),
        ("circular:0", "above 0"),
        ("circular:noon", "above 0"),
        ("count:3", "takes no argument"),
        ("spherical", "Unknown column type 'spherical'.*circular"),
    ],
)
def test_a_wrong_type_or_period_is_refused(types, message):
    with pytest.raises(ValueError, match=message):
        MixtureModel(1, types).fit(np.arange(1000.0)[:, None])


def test_an_unknown_type_in_a_file_is_refused():
    entry = {"type": "spherical", "distribution": "normal", "mean": [0], "variance": [1]}
    with pytest.raises(ValueError, match="no type 'spherical'"):
        Mixture([1], variables=[entry | {"limits": [0, None], "step": 0}])


def test_a_gap_gets_the_circular_mean():
    entry = {"type": "circular", "distribution": "von Mises", "period": 24}
    mixture = Mixture([0.5, 0.5], variables=[entry | {"mean": [22, 3], "concentration": [5, 5]}])
    assert mixture.impute([np.nan]) == pytest.approx(0.5)


def test_a_file_dask_and_the_model_file_give_the_same(fitted, tmp_path):
    model, X = fitted
    X.write_csv(tmp_path / "hours.csv")
    for rows in (tmp_path / "hours.csv", dask.array.from_array(X.to_numpy(), (170, 2))):
        other = MixtureModel(2, {0: "circular"}, "VVV", random_state=0).fit(rows)
        assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-3)
    model.mixture_.save(tmp_path / "model.json")
    assert mixtura.load(tmp_path / "model.json") == model.mixture_


def test_intervals_tables_and_the_report_do_not_break_at_midnight(fitted, tmp_path):
    model, X = fitted
    errors = mixtura.standard_errors(model, X, 40, 0, progress=False)
    low, high = errors.means_interval[:, 0, 0]
    assert low // 24 != high // 24
    assert errors.means[0, 0] == pytest.approx(1.5 / np.sqrt(360), rel=0.4)
    profile = mixtura.profiles_table(model).filter(column="hour")
    assert apart(profile["mean"].to_numpy(), [0, 13]).max() < 0.4
    assert profile["standard_deviation"].max() < 2.5
    mixtura.save_report(model, X, tmp_path / "report.html", errors=errors)
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "into 2 groups." in text
    assert f"a distinct hour (mean {profile['mean'][0]:.2f})" in text


def test_a_figure_draws_each_group_in_one_piece(fitted):
    model, X = fitted
    (ax,) = mixtura.plot_density(model, X, column="hour", ax=Figure().add_subplot()).axes
    y, curve = ax.lines[-1].get_data()
    of_hours = model.mixture_.marginal("hour")
    assert_allclose(curve, of_hours.pdf(y), atol=0.003)
    assert max(curve[0], curve[-1]) < 0.05 * curve.max()
    assert [float(label.get_text()) for label in ax.get_xticklabels()] == [*ax.get_xticks() % 24]


def test_only_its_file_and_the_registry_know_the_type():
    mentions = re.compile(r"""["']circular["']|Circular|VonMises""")
    knowing = {path for path in SOURCE.rglob("*.py") if mentions.search(path.read_text("utf-8"))}
    assert knowing == {SOURCE / "_types" / name for name in ("__init__.py", "circular.py")}


def test_the_architecture_page_shows_the_file():
    source = (SOURCE / "_types" / "circular.py").read_text("utf-8")
    assert source in (ROOT / "docs" / "architecture.md").read_text("utf-8")
