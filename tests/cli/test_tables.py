"""models.csv, profiles.csv, clusters, and what predict says of rows of another kind."""

import json
import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import entr

import mixtura
from tests.cli.shell import (
    OUTPUT,
    columns,
    fit_gaussian,
    joint,
    numbers,
    refusal,
    save,
    succeed,
)
from tests.support import FAITHFUL, blobs, faithful

pytestmark = pytest.mark.usefixtures("reports")

MODEL = OUTPUT / "model.json"


def test_models_have_the_figures_of_a_paper():
    found = fit_gaussian(FAITHFUL, "-k", "1:4", "--covariance", "EEE,VVV", "--bootstrap", 19)
    models = pl.read_csv(OUTPUT / "models.csv")
    (chosen,) = models.filter("chosen").to_dicts()
    density = joint(mixtura.load(MODEL), faithful())
    log_likelihood, gamma = np.log(density.sum(1)).sum(), density / density.sum(1, keepdims=True)
    assert (len(models), chosen["n_components"], chosen["n_parameters"]) == (8, 3, 11)
    assert chosen["sabic"] == pytest.approx(-2 * log_likelihood + 11 * math.log(274 / 24))
    assert chosen["relative_entropy"] == pytest.approx(1 - entr(gamma).sum() / 272 / math.log(3))
    assert chosen["smallest_share"] == pytest.approx(gamma.mean(axis=0).min())
    tested = models.drop_nulls("p_value").select("n_components", "covariance_type", "p_value")
    assert tested.rows() == [(t["n_components"] + 1, "EEE", t["p_value"]) for t in found["tests"]]

    profiles = pl.read_csv(OUTPUT / "profiles.csv")
    assert profiles["column"].to_list() == ["eruptions", "waiting"] * 3
    assert profiles["mean"].to_list() == np.ravel(found["means"]).tolist()
    errors = found["standard_errors"]
    assert profiles["mean_standard_error"].to_list() == np.ravel(errors["means"]).tolist()
    assert profiles["share_high"].to_list()[::2] == errors["weights_interval"][1]


def test_python_gives_the_same_tables():
    fit_gaussian(FAITHFUL, "-k", "1:3", "--covariance", "VVV")
    search = mixtura.GaussianMixtureSearch(range(1, 4), "VVV", random_state=0).fit(FAITHFUL)
    models = mixtura.compare_models(search, FAITHFUL).to_frame()
    profiles = mixtura.profiles_table(search, errors=mixtura.standard_errors(search, FAITHFUL))
    assert set(search.results_) <= set(models.columns)
    assert_frame_equal(models, pl.read_csv(OUTPUT / "models.csv", schema=models.schema))
    assert_frame_equal(profiles, pl.read_csv(OUTPUT / "profiles.csv"))
    variances = search.mixture_.covariances.diagonal(axis1=1, axis2=2).ravel()
    np.testing.assert_allclose(profiles["standard_deviation"] ** 2, variances)


def test_one_model_has_one_row():
    found = fit_gaussian(FAITHFUL, "-k", 2)
    (row,) = pl.read_csv(OUTPUT / "models.csv").to_dicts()
    assert [row[name] for name in ("bic", "icl")] == pytest.approx([found["bic"], found["icl"]])
    assert (row["status"], row["chosen"]) == ("ok", True)
    for estimator in (mixtura.GaussianMixture(3), mixtura.GaussianMixture(3, algorithm="em")):
        (entropy,) = mixtura.models_table(estimator.fit(faithful()))["entropy"]
        assert entropy == pytest.approx(entr(estimator.predict_proba(faithful())).sum())


def test_clusters_reach_the_assignments_the_model_predict_and_sample():
    found = fit_gaussian(FAITHFUL, "-k", 3, "--covariance", "EEE", "--clusters", "auto")
    table = columns(OUTPUT / "assignments.csv")
    assert found["clusters"] == json.loads(MODEL.read_text())["clusters"] == [0, 1, 0]
    assert table["cluster"] == [str(int(x < 3)) for x in faithful()[:, 0]]
    assert columns(succeed("predict", MODEL, FAITHFUL).stdout) == table
    drawn = columns(succeed("sample", MODEL, "-n", 50, "--seed", 0).stdout)
    assert drawn["cluster"] == [str(int(z == "1")) for z in drawn["component"]]


def test_a_cluster_wins_by_the_sum_of_its_components(here):
    mixtura.Mixture([0.4, 0.3, 0.3], [0, 0, 0], [1, 1, 1], columns=["x"]).save("m.json")
    fields = json.loads((here / "m.json").read_text())
    (here / "m.json").write_text(json.dumps(fields | {"clusters": [0, 1, 1]}))
    table = columns(succeed("predict", "m.json", "-", stdin="x\n0.5\n").stdout)
    assert (table["component"], table["cluster"]) == (["0"], ["1"])
    for damage in ({"clusters": [0, 1]}, {"clusters": [0, 1, "a"]}, {"training": {"low": []}}):
        (here / "m.json").write_text(json.dumps(fields | damage))
        assert f'"{next(iter(damage))}"' in refusal("sample", "m.json", "-n", 1)


def test_more_clusters_than_components():
    assert "-k allows only 2" in refusal("fit", FAITHFUL, "-k", 2, "--clusters", 3)
    result = succeed("fit", FAITHFUL, "-k", "1:4", "--covariance", "VVV", "--clusters", 3)
    assert "only 2 components, so --clusters 3 merges none" in result.stderr
    table = columns(OUTPUT / "assignments.csv")
    assert table["cluster"] == table["component"]


class TestNewRows:
    HEADER = ("a", "b", "c")

    @pytest.fixture
    def rows(self):
        """Like the fitted ones, whose first two columns rise together."""
        X = blobs(1500, 3, 2)[0] + 50
        X[:, 1] = 1000 * (X[:, 0] + 0.05 * X[:, 1])
        fit_gaussian(save("old.csv", self.HEADER, X[:300]), "-k", 2)
        return X[300:]

    def warning(self, X):
        cells = np.where(np.isnan(X), "", X.astype(str))
        result = succeed("predict", MODEL, save("new.csv", self.HEADER, cells))
        assert len(numbers(columns(result.stdout), "component")) == len(X)
        return result.stderr

    def test_ordinary_rows_pass_also_with_gaps(self, rows):
        assert not self.warning(rows)
        rows[::3, 0] = rows[1::3, 1] = rows[::2, 2] = np.nan
        assert "Warning" not in self.warning(rows)

    @pytest.mark.parametrize("factor", [2.54, 0.001])
    @pytest.mark.parametrize("n_rows", [1, 1200])
    def test_other_units_name_their_column(self, rows, factor, n_rows):
        text = self.warning(rows[:n_rows] * [1, 1, factor])
        assert f"{n_rows:,} of {n_rows:,} row" in text
        assert [f"'{name}'" in text for name in self.HEADER] == [False, False, True]

    def test_a_few_codes_for_no_answer_are_found(self, rows):
        rows[:3, 0] = -999
        assert "3 of 1,200 rows lie far outside" in (text := self.warning(rows))
        assert "'a'" in text

    def test_usual_values_that_do_not_go_together(self, rows):
        rows[:, 1] = rows[::-1, 1]
        assert "No one column is out of range" in self.warning(rows)
