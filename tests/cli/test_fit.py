import math
import re

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture as Peer

import mixtura
from tests.cli.shell import (
    FILES,
    GAUSSIAN,
    OUTPUT,
    columns,
    fit_gaussian,
    joint,
    numbers,
    save,
    succeed,
)
from tests.support import FAITHFUL, agreement, blobs, faithful, reference

HEADER = ["a", "b"]


def test_old_faithful_from_file_to_folder():
    result = succeed("fit", FAITHFUL, "-k", 2, *GAUSSIAN)

    assert not result.stderr
    assert re.search(r"0 +64\.4% +175 +4\.29 ± 0\.41 +80\.0 ± 6\.0", result.stdout)
    assert sorted(path.name for path in OUTPUT.iterdir()) == FILES
    for name in ("three-panels.png", "profiles.png"):
        assert (OUTPUT / name).read_bytes().startswith(b"\x89PNG")
    assert "faithful.csv -k 2" in (OUTPUT / "report.html").read_text()

    mixture, table = mixtura.load(OUTPUT / "model.json"), columns(OUTPUT / "assignments.csv")
    assert mixture.columns == ("eruptions", "waiting")
    assert [*table][2:] == ["component", "cluster", "p_0", "p_1", "uncertainty", "log_density"]
    density = joint(mixture, faithful())
    gamma = density / density.sum(axis=1, keepdims=True)
    expected = [
        *faithful().T,
        *[gamma.argmax(1)] * 2,
        *gamma.T,
        1 - gamma.max(1),
        np.log(density.sum(1)),
    ]
    np.testing.assert_allclose(numbers(table, *table).T, expected, atol=1e-12)


@pytest.mark.usefixtures("reports")
class TestFlags:
    def test_json_agrees_with_scikit_learn(self):
        found, X = fit_gaussian("-", "-k", 2, stdin=FAITHFUL.read_bytes()), faithful()
        peer = Peer(2, tol=1e-10, reg_covar=0, random_state=0).fit(X)
        order = np.argsort(-peer.weights_)
        assert (found["n_rows"], found["columns"]) == (272, ["eruptions", "waiting"])
        assert (found["n_components"], found["covariance_type"]) == (2, "full")
        assert found["log_likelihood"] == pytest.approx(272 * peer.score(X), abs=1e-3)
        assert found["bic"] == pytest.approx(peer.bic(X), abs=2e-3)
        np.testing.assert_allclose(found["weights"], peer.weights_[order], rtol=1e-3)
        np.testing.assert_allclose(found["means"], peer.means_[order], rtol=1e-3)

    def test_a_named_search_finds_the_model_of_mclust_and_joins_nothing(self):
        text = " ".join(succeed("fit", FAITHFUL, "--covariance", "all").stdout.split())
        assert re.search(r"3 Gaussian .* “EEE”.* -1,126\.3\d with 11 .* 2,314\.3\d", text)
        assert "fall into 3 groups" in text
        assert "No gap divides groups 0 and 2" in text
        assert len(columns(OUTPUT / "models.csv")["bic"]) == 126

    def test_an_edge_is_remarked_once_and_a_rival_with_as_many_groups_is_not(self):
        result = succeed("fit", FAITHFUL, "-k", "1:2", "--covariance", "vve,VVV")
        assert " ".join(result.stdout.split()).count("no more than 2 were tried; widen -k") == 1
        assert not re.search("rival|uncertain|VVV", result.output)
        assert not result.stderr

    def test_json_lists_the_models_by_the_criterion_with_null_for_the_unfitted(self):
        data = save("few.csv", HEADER, blobs(14, 2, 2, spread=20)[0])
        found = fit_gaussian(data, "-k", "1:5", "--covariance", "full", "--criterion", "AIC")
        models = found["search"]["models"]
        sound = [row["aic"] for row in models if row["status"] == "ok"]
        assert sound == sorted(sound)
        assert found["aic"] == pytest.approx(sound[0])
        assert [row["aic"] for row in models if row["n_components"] == 5] == [None]

    def test_columns_are_chosen_and_excluded(self):
        data = save("x.csv", ["a", "b, c", "d"], blobs(60)[0])
        assert fit_gaussian(data, "-k", 1, "--columns", 'a, "b, c"')["columns"] == ["a", "b, c"]
        assert fit_gaussian(data, "-k", 1, "--exclude", "a", "--exclude", "d")["columns"] == [
            "b, c"
        ]

    def test_weights_count_as_repeated_rows(self):
        X, counts = blobs(90, 2, 2)[0], np.random.default_rng(0).integers(4, size=90)
        repeated = fit_gaussian(save("long.csv", HEADER, X.repeat(counts, axis=0)), "-k", 2)
        rows = [[*x, n] for x, n in zip(X, counts, strict=True)]
        weighted = fit_gaussian(save("short.csv", [*HEADER, "n"], rows), "-k", 2, "--weights", "n")
        assert weighted["bic"] == pytest.approx(repeated["bic"], abs=1e-3)
        assert len(columns(OUTPUT / "assignments.csv")["component"]) == 90

    def test_labels_name_the_components_and_rows_keep_them(self):
        X, z = blobs(150, 2, 3, spread=12)
        names = np.where(np.arange(150) < 60, np.array(["wren", "crow", ""])[z], "")
        stray = np.flatnonzero(names == "wren")[0]
        names[stray] = "crow"
        data = save("x.csv", [*HEADER, "bird"], zip(*X.T, names, strict=True))
        found = fit_gaussian(data, "-k", 3, "--labels", "bird", "--covariance", "tied")
        table = columns(OUTPUT / "assignments.csv")
        assert found["classes"] == ["crow", "wren", None]
        expected = np.array(["wren", "crow", ""])[z]
        expected[stray] = "crow"
        assert table["class"] == expected.tolist()
        assert table["p_0"][stray] == "1.0"

    def test_a_search_makes_room_for_more_than_nine_classes(self):
        X, z = blobs(240, 2, 11)
        data = save("x.csv", [*HEADER, "kind"], zip(*X.T, map("k{}".format, z), strict=True))
        assert fit_gaussian(data, "--labels", "kind", "--covariance", "EII")["n_components"] == 11

    def test_noise_takes_the_stray_rows_and_empty_cells_keep_theirs(self):
        rows = [*blobs(200, 2, 2)[0].tolist(), [60, -50], [-40, 70], [0.5, ""]]
        found = fit_gaussian(save("x.csv", HEADER, rows), "-k", 2, "--noise")
        table = columns(OUTPUT / "assignments.csv")
        assert found["n_rows"] == 203
        assert sum(found["weights"]) + found["noise"]["weight"] == pytest.approx(1)
        assert table["component"][200:202] == ["-1", "-1"]
        assert (table["b"][-1], table["component"][-1] in "01") == ("", True)
        np.testing.assert_allclose(numbers(table, "p_0", "p_1", "p_noise").sum(axis=1), 1)

    def test_bayesian_saves_only_the_components_that_it_keeps(self):
        X, z = blobs(900, 2, 3, spread=10)
        found = fit_gaussian(save("x.csv", HEADER, X), "--bayesian", "-k", 8)
        table = columns(OUTPUT / "assignments.csv")
        assert found["n_components"] == mixtura.load(OUTPUT / "model.json").n_components == 3
        assert found["weights"] == pytest.approx(sorted(found["weights"], reverse=True), abs=1e-5)
        assert agreement(np.array(table["component"], int), z) > 0.99
        assert columns(succeed("predict", OUTPUT / "model.json", "x.csv").stdout) == table

    def test_bootstrap_gives_errors_and_tests_both_neighbours(self, reports):
        data = save("x.csv", HEADER, blobs(120, 2, 2, spread=12)[0])
        found = fit_gaussian(data, "-k", 2, "--covariance", "EII", "--bootstrap", 24)
        fewer, more = found["tests"]
        assert (fewer["n_components"], fewer["p_value"]) == (1, 1 / 25)
        assert more["n_components"] == 2
        assert more["p_value"] > fewer["p_value"]
        binomial = math.sqrt(math.prod(found["weights"]) / 120)
        assert found["standard_errors"]["weights"][0] == pytest.approx(binomial, rel=0.4)
        assert reports[0]["given_errors"].n_boot == 24
        assert [test.n_components for test in reports[0]["tests"]] == [1, 2]

    def test_the_summary_shows_intervals_and_one_component_has_one_neighbour(self):
        text = succeed("fit", FAITHFUL, "-k", 1, "--bootstrap", 20, *GAUSSIAN).stdout
        assert re.search(r"95% interval .* 3\.\d+ to 3\.\d+ +\d\d\.\d+ to 7\d\.\d+", text)
        assert " ".join(text.split()).count("bootstrap test") == 1

    def test_bootstrap_skips_the_tests_that_labels_or_fractional_counts_rule_out(self):
        X, z = blobs(80, 2, 2, spread=12)
        rows = [[*X[i], "uv"[z[i]] * (i < 20), 1 + i % 2 / 2] for i in range(80)]
        flags = [save("x.csv", [*HEADER, "kind", "w"], rows), "-k", 2, "--bootstrap", 3]
        labelled = fit_gaussian(*flags, "--labels", "kind", "--exclude", "w")
        assert [test["n_components"] for test in labelled["tests"]] == [2]
        weighted = succeed("fit", *flags, "--weights", "w", *GAUSSIAN)
        assert "95% interval" in weighted.stdout
        assert "not tested" not in weighted.stderr
        counts = "--weights", "w", "--weight-type", "frequency", *GAUSSIAN
        assert "K is not tested." in succeed("fit", *flags, *counts).stderr

    def test_the_same_command_writes_the_same_files(self):
        data = save("x.csv", HEADER, blobs(200, 2, 4, spread=1)[0])
        for folder in ("one", "two/deep"):
            fit_gaussian(data, "-k", 4, "-o", folder)
        assert mixtura.load("one/model.json") == mixtura.load("two/deep/model.json")

    def test_a_warning_of_the_library_is_one_plain_line(self):
        rows = [*blobs(80, 2, 1)[0].tolist(), *[[9.5, 9.5]] * 30]
        result = succeed("fit", save("x.csv", HEADER, rows), "-k", 2, *GAUSSIAN)
        assert re.fullmatch(r"Warning: The fit is degenerate: .* 30 rows .*\n", result.stderr)

    def test_a_wide_table_fits_the_terminal(self, monkeypatch):
        monkeypatch.setenv("COLUMNS", "60")
        data = save("x.csv", [f"측정값{j}" for j in range(30)], blobs(300, 30, 2)[0])
        lines = succeed("fit", data, "-k", 2, "--covariance", "diag").stdout.splitlines()
        assert max(len(line) + len(re.findall("[가-힣]", line)) for line in lines) <= 60
        assert re.search(r"\d of 30 columns", " ".join(lines))
        assert len(lines) <= 24 + 5  # The last are on the model that was named.

    def test_every_messy_file_gives_the_clean_fit(self, shared):
        clean = fit_gaussian(shared / "messy" / "clean.csv", "-k", 2)
        assignments = columns(OUTPUT / "assignments.csv")["component"]
        for path in sorted((shared / "messy").iterdir()):
            assert fit_gaussian(path, "-k", 2)["bic"] == pytest.approx(clean["bic"]), path.name
            assert columns(OUTPUT / "assignments.csv")["component"] == assignments, path.name

    def test_gaps_and_noise_reach_the_reference(self, shared):
        extras, data = reference("extras"), shared / "reference" / "data"
        gaps = fit_gaussian(data / "airquality.csv", "-k", len(extras["missing"]["weights"]))
        noise = fit_gaussian(data / "faithful_noise.csv", "-k", 2, "--noise")
        assert gaps["log_likelihood"] >= extras["missing"]["loglik"] - 0.01
        assert noise["log_likelihood"] >= extras["noise"]["loglik"] - 0.01
