from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat
import pytest

from mixtura import Mixture, Noise, read_table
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

X = np.random.default_rng(0).normal(1, 2, (50, 2))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("mixtura._io.results._BATCH_CELLS", 64)


@pytest.mark.usefixtures("small_batches")
def test_predict_finds_columns_by_name_and_keeps_the_others(model):
    rows = [[f"{i:03}", b, "x, y", a] for i, (a, b) in enumerate(X)]
    data = save("new.csv", ["id", "b", "remark", "a"], rows)
    table = columns(succeed("predict", "model.json", data).stdout)
    assert [*table][:5] == ["id", "b", "remark", "a", "component"]
    assert table["id"] == [row[0] for row in rows]
    np.testing.assert_allclose(numbers(table, "log_density")[:, 0], np.log(joint(model, X).sum(1)))


def test_predict_names_the_absent_column(model):
    done = succeed("predict", "model.json", save("new.csv", ["a", "c"], X))
    assert "no column 'b'" in done.stderr
    expected = model.logpdf(X * [1, np.nan])
    np.testing.assert_allclose(numbers(columns(done.stdout), "log_density")[:, 0], expected)
    assert "'b'" in refusal("predict", "model.json", save("new.csv", ["a", "b_"], X))


def test_other_columns_can_stand_for_the_model_s(model):
    data = save("new.csv", ["second", "first"], X[:, ::-1])
    table = columns(succeed("predict", "model.json", data, "--columns", "first,second").stdout)
    assert table["component"] == [*map(str, joint(model, X).argmax(axis=1))]
    assert "2 columns" in refusal("predict", "model.json", data, "--columns", "first")


def test_a_model_without_names_takes_columns_in_order(model):
    Mixture(model.weights, model.means, model.covariances).save("bare.json")
    table = columns(succeed("predict", "bare.json", save("new.csv", ["u", "v"], X)).stdout)
    assert table["component"] == [*map(str, joint(model, X).argmax(axis=1))]
    wide = save("wide.csv", ["u", "v", "w"], np.c_[X, X[:, 0] ** 2])
    assert "--columns" in refusal("predict", "bare.json", wide)


def test_predict_takes_one_row_and_a_column_that_is_all_gaps(model):
    table = columns(succeed("predict", "model.json", "-", stdin="a,b\n1.5,\n").stdout)
    density = joint(model.marginal("a"), [1.5])
    assert numbers(table, "p_0")[0, 0] == pytest.approx(density[0] / density.sum())


def test_fitted_numbers_get_a_decimal_point_and_other_cells_stay(model):
    data = "a;b;code\n1.234,5;2;1,2,3\n-0,25;NA;007\n1.000;0,5;x\n"
    table = columns(succeed("predict", "model.json", "-", "--decimal", ",", stdin=data).stdout)
    assert table["a"] == ["1234.5", "-0.25", "1000.0"]
    assert (table["b"], table["code"]) == (["2", "NA", "0.5"], ["1,2,3", "007", "x"])


def test_our_columns_give_way_to_the_user_s(model):
    data = save("new.csv", ["a", "b", "Component"], [[*x, "mine"] for x in X])
    result = succeed("predict", "model.json", data)
    table = columns(result.stdout)
    assert set(table["Component"]) == {"mine"}
    assert set(table["mixtura_component"]) == {"0", "1"}
    assert result.stderr.count("'mixtura_component'") == 1


def test_predict_writes_any_kind_of_parquet_column(model):
    frame = pl.DataFrame({"a": [0.5, 3.5], "b": [0.25, 2.5], "on": ["2024-02-29", None]})
    frame.with_columns(
        pl.col("on").str.to_date(),
        tags=pl.Series([["x", "y"], None]),
        point=pl.struct("a"),
        raw=pl.Series([b"\xff\x00", None]),
        took=pl.duration(seconds=90),
        kind=pl.Series(["=a", "b"], dtype=pl.Categorical),
    ).write_parquet("new.parquet")
    table = columns(succeed("predict", "model.json", "new.parquet").stdout)
    assert (table["on"], table["kind"]) == (["2024-02-29", ""], ["'=a", "b"])
    assert table["component"] == ["0", "1"]
    assert all(table[name][0] for name in ("tags", "point", "raw", "took"))


def test_sample_has_the_moments_of_the_model(model):
    succeed("sample", "model.json", "-n", 20_000, "--seed", 1, "-o", "drawn.csv")
    table = columns(Path("drawn.csv"))
    rows, z = numbers(table, "a", "b"), np.array(table["component"], int)
    assert len(z) == 20_000
    for k in range(2):
        assert (z == k).mean() == pytest.approx(model.weights[k], abs=0.015)
        np.testing.assert_allclose(rows[z == k].mean(axis=0), model.means[k], atol=0.08)
        np.testing.assert_allclose(np.cov(rows[z == k].T), model.covariances[k], atol=0.15)


@pytest.mark.usefixtures("model", "small_batches")
def test_a_seed_repeats_a_sample_and_its_batches_differ():
    def drawn(*flags):
        return succeed("sample", "model.json", "-n", 100, *flags).stdout

    assert drawn("--seed", 5) == drawn("--seed", 5, "-o", "-")
    assert drawn() != drawn()
    assert len(set(drawn("--seed", 5).splitlines())) == 101


@pytest.mark.usefixtures("model")
def test_no_rows_still_have_a_header():
    assert succeed("sample", "model.json", "-n", 0).stdout == "a,b,component,cluster\n"


def test_sample_names_classes_and_noise():
    noise = Noise(0.3, [-5], [5])
    Mixture([0.4, 0.3], [0, 1], [1, 1], classes=["wren", None], noise=noise).save("birds.json")
    table = columns(succeed("sample", "birds.json", "-n", 200, "--seed", 0).stdout)
    pairs = set(zip(table["component"], table["class"], strict=True))
    assert pairs == {("0", "wren"), ("1", ""), ("-1", "")}


@pytest.mark.usefixtures("reports")
@pytest.mark.parametrize("name", ["^cost$", "-ln(q)", "@home", "# of calls", "# calls", "#"])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_name_comes_through_fit_sample_and_predict(name, kind):
    frame = pl.DataFrame({name: X[:, 0], "b": X[:, 1]})
    frame.write_csv("old.csv", quote_style="non_numeric")
    frame.write_parquet("old.parquet")
    assert fit_gaussian(f"old.{kind}", "-k", 2)["columns"] == [name, "b"]
    succeed("sample", OUTPUT / "model.json", "-n", 30, "-o", "drawn.csv")
    assert read_table("drawn.csv", exclude=["component", "cluster"]).columns == (name, "b")
    again = columns(succeed("predict", OUTPUT / "model.json", OUTPUT / "assignments.csv").stdout)
    assert again["mixtura_component"] == again["component"]


@pytest.mark.usefixtures("model")
def test_numbers_get_their_point_under_a_name_in_another_letter_case():
    table = columns(succeed("predict", "model.json", "-", stdin="A;B\n1,5;2\n").stdout)
    assert table["A"] == ["1.5"]


@pytest.mark.usefixtures("reports")
def test_assignments_of_an_spss_file_have_numbers_where_fitted_and_labels_elsewhere():
    frame = pl.DataFrame({"a": X[:, 0], "q": np.arange(50) % 3 + 1.0, "town": [1.0, 2.0] * 25})
    labels = {"q": {1: "least", 3: "most"}, "town": {1: "Ely", 2: "=Hull"}}
    pyreadstat.write_sav(frame, "old.sav", variable_value_labels=labels)
    fit_gaussian("old.sav", "-k", 1)
    table = columns(OUTPUT / "assignments.csv")
    assert numbers(table, "q")[:3, 0].tolist() == [1, 2, 3]
    assert table["town"][:2] == ["Ely", "'=Hull"]
