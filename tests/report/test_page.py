import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib import rcParams, style
from matplotlib.figure import Figure
from scipy.special import entr
from sklearn.exceptions import NotFittedError

import mixtura
from mixtura import BayesianGaussianMixture, GaussianMixture, GaussianMixtureSearch, save_report
from tests.plots.support import scipy_responsibilities
from tests.report.support import numbers, report
from tests.support import FAITHFUL, blobs, faithful

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")


def fitted(K, X, **options):
    return GaussianMixture(K, random_state=0, **options).fit(X)


@pytest.fixture(scope="module")
def geyser(tmp_path_factory):
    X = pd.read_csv(FAITHFUL)
    search = GaussianMixtureSearch(range(1, 5), ["EEE", "VVV"], random_state=4).fit(X)
    errors = mixtura.standard_errors(search, X, 40, 0, progress=False)
    tests = [mixtura.bootstrap_lrt(X, K, "EEE", n, 0, progress=False) for K, n in ((2, 19), (3, 5))]
    page = report(tmp_path_factory.mktemp("geyser"), search, X, errors=errors, tests=tests)
    return page, search, errors


def test_the_sections_come_in_order(geyser):
    order = ["finding", "groups", "rows", "separation", "fit", "choice", "provenance"]
    assert list(geyser[0].sections) == order
    assert f"Seed 4 · mixtura {mixtura.__version__}" in geyser[0]["provenance"].text


def test_the_finding_is_in_plain_sentences(geyser):
    text = geyser[0]["finding"].text
    assert "The 272 rows fall into 3 groups" in text
    assert "35.6% of the rows, and has the lowest eruptions (mean 2.038)" in text
    assert "No gap divides groups 0 and 2, so there may be fewer real groups" in text
    assert not re.search("Warning|evidence|component|bootstrap", text)
    assert "chosen by BIC among 8 models" in geyser[0]["choice"].text
    tests = geyser[0]["choice"].tables[-1]
    assert (tests[1][0], tests[1][2]) == ("K = 2 against 3", "≤ 0.05")


def test_groups_are_in_the_datas_units_with_intervals(geyser):
    page, search, errors = geyser
    mixture, (_, shares, counts, *columns) = search.mixture_, page["groups"].tables[0]
    for k in range(3):
        share = [mixture.weights[k], *errors.weights_interval[:, k]]
        assert numbers(shares[k + 1]) == pytest.approx(100 * np.array(share), abs=0.051)
        assert int(counts[k + 1]) == (mixture.predict(faithful()) == k).sum()
        for j, line in enumerate(columns):
            sigma = np.sqrt(mixture.covariances[k, j, j])
            expected = [mixture.means[k, j], sigma, *errors.means_interval[:, k, j]]
            assert numbers(line[k + 1]) == pytest.approx(expected, abs=sigma / 100)


def test_the_criterion_is_given_for_every_fit(geyser):
    page, search, _ = geyser
    cells = {line[0]: line[1:] for line in page["choice"].tables[0]}
    for row in pd.DataFrame(search.results_).itertuples():
        (shown,) = numbers(cells[row.covariance_type][row.n_components - 1])
        assert shown == pytest.approx(row.bic - search.results_["bic"].min(), abs=0.05, rel=0.005)
    assert "BIC 2,314.3" in page["choice"].text


def test_separation_matches_scipy(geyser):
    page, mixture, X = geyser[0], geyser[1].mixture_, faithful()
    gamma = scipy_responsibilities(mixture, X)
    means, uncertain, unlikely = (table[1:] for table in page["separation"].tables)
    expected = [gamma[gamma.argmax(axis=1) == k].mean(axis=0) for k in range(3)]
    np.testing.assert_allclose(np.array(means, float)[:, 1:], expected, atol=0.0051)
    assert f"to groups is {entr(gamma).sum():.1f}," in page["choice"].text
    for table, score in ((uncertain, gamma.max(axis=1)), (unlikely, mixture.logpdf(X))):
        rows = [int(line[0]) - 1 for line in table]
        np.testing.assert_allclose(score[rows], np.sort(score)[:8])
        densities = [float(line[-1]) for line in table]
        np.testing.assert_allclose(densities, mixture.logpdf(X[rows]), atol=0.051)


def test_excluded_fits_are_marked_with_their_reasons(tmp_path):
    X = blobs(14, 2, 2)[0]
    search = GaussianMixtureSearch(range(1, 8), "VVV", random_state=0).fit(X)
    choice, statuses = report(tmp_path, search, X)["choice"], search.results_["status"]
    assert [cell.startswith("×") for cell in choice.tables[0][1][1:]] == list(statuses != "ok")
    assert statuses[statuses != "ok"][0] in choice.text


def test_emptied_bayesian_components_are_left_out(tmp_path):
    X = blobs(900, 2, 3)[0]
    page = report(tmp_path, BayesianGaussianMixture(n_components=8, random_state=0).fit(X), X)
    assert "into 3 groups" in page["finding"].text
    assert "allowed up to 8 groups, and kept 3" in page["finding"].text
    assert page["groups"].tables[0][0] == ["group", "0", "1", "2"]
    assert "Warning" not in page["finding"].text


def test_gaps_weights_labels_noise_and_a_constant_column(tmp_path):
    (X, z), rng = blobs(300, 3, 2), np.random.default_rng(0)
    X[:20], X[:, 2], X[20:50, 0] = rng.uniform(-30, 30, (20, 3)), 7, np.nan
    weights, labels = np.arange(300) % 3, np.full(300, None)
    labels[-40:] = np.array(["<cat>", "dog"])[z[-40:]]
    known = {"sample_weight": weights, "labels": labels}
    fit = GaussianMixture(2, noise=True, random_state=0)
    assigned = fit.fit_predict(X, **known)
    page = report(tmp_path, fit, X, **known)

    header, _, counts, *_, constant = page["groups"].tables[0]
    assert header == ["group", "0 (<cat>)", "1 (dog)", "noise"]
    assert counts[1:] == [str((assigned == k).sum()) for k in (0, 1, -1)]
    assert constant[:3] == ["column 2", "always 7", "always 7"]
    for fact in ("count as 300", "count: 100", "keep: 40", "values: 30", "same value in column 2"):
        assert fact in page["provenance"].text
    assert f"BIC {fit.n_parameters_ * np.log(300) - 2 * fit.log_likelihood_:,.2f}" in page.source
    assert all(weights[int(line[0]) - 1] for line in page["separation"].tables[-1][1:])
    assert "Warning" not in page["finding"].text


def test_a_degenerate_fit_is_flagged_and_an_outlier_sets_no_scale(tmp_path):
    X = np.vstack([blobs(200, 2, 2)[0], [[1e6, 1e6]]])
    page = report(tmp_path, fitted(3, X), X)
    assert "Warning. The fit is degenerate" in page["finding"].text
    assert "an arrow marks a mean beyond ±10" in page["groups"].text
    assert "1 row off the scale" in page["rows"].text


def test_an_unfinished_fit_and_other_rows_are_flagged(tmp_path):
    x = faithful()[:, :1]
    page = report(tmp_path, fitted(3, x, algorithm="em", max_iter=1), x[:100])
    assert "stopped before it converged" in page["finding"].text
    assert "not the rows, weights and labels of the fit" in page["finding"].text


@pytest.mark.parametrize(
    ("K", "X"),
    [
        (1, np.ones((20, 3))),
        (1, np.array([[1.0, 2.0]])),
        (2, np.column_stack([np.zeros(272), faithful()[:, 0], np.ones(272)])),
        (2, np.column_stack([faithful(), faithful().sum(axis=1)])),
        (2, faithful() * [1e100, 1e-100]),
        (2, (faithful() + 1e4).astype(np.float32)),
    ],
    ids=["all constant", "one row", "one varies", "a total", "wild units", "float32"],
)
def test_odd_tables_get_a_report_of_real_numbers(tmp_path, K, X):
    page = report(tmp_path, fitted(K, X), X)
    words = " ".join(section.text for section in page.sections.values()).split()
    assert not {"nan", "inf", "-inf"} & {word.strip(".,%()") for word in words}
    assert sum(map(int, page["groups"].tables[0][2][1:])) == len(X)


def test_a_table_brings_its_notes_weights_and_ids(tmp_path):
    frame = pd.read_csv(FAITHFUL).assign(count=2, name=[f"<i>e{row}</i>" for row in range(272)])
    frame.loc[99, "waiting"] = 140
    frame.to_csv(tmp_path / "data.csv", index=False)
    table = mixtura.read_table(tmp_path / "data.csv", weights="count")
    page = report(
        tmp_path, fitted(2, table), table, id="name", notes=["<My> note."], command="a > b"
    )
    assert table.notes
    for fact in (*table.notes, "<My> note.", "a > b", "count as 544"):
        assert fact in page["provenance"].text
    assert "Nothing was left out" not in page["provenance"].text
    least_likely = dict(zip(*page["separation"].tables[-1][:2], strict=True))
    assert (least_likely["row"], least_likely["name"]) == ("100", "<i>e99</i>")


@pytest.mark.parametrize("choice", [{"columns": ["waiting"]}, {"exclude": ["eruptions"]}])
def test_columns_left_out_on_request_are_named(tmp_path, choice):
    table = mixtura.read_table(FAITHFUL, **choice)
    text = report(tmp_path, fitted(1, table), table)["provenance"].text
    assert "Left out on request: 'eruptions'." in text
    assert "Nothing was left out" not in text


def test_a_large_memory_map_needs_no_table_of_responsibilities(tmp_path):
    n, K, rng = 1_000_000, 40, np.random.default_rng(0)
    X = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float32, (n, 1))
    X[:, 0] = 10 * rng.integers(K, size=n) + rng.standard_normal(n)
    X[987_653] = -30
    start = {"means_init": 10.0 * np.arange(K)[:, None], "algorithm": "em", "max_iter": 2}
    fit = fitted(K, X[:4000], **start)
    tracemalloc.start()
    try:
        page = report(tmp_path, fit, X)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * n * K / 2
    assert len(page.source.encode()) < 5e6
    counts = [cell for table in page["groups"].tables for cell in table[2][1:]]
    assert numbers(" ".join(counts)) == np.bincount(fit.predict(X)).tolist()
    assert page["separation"].tables[-1][1][0] == "987,654"
    assert "random sample of 4,000 rows" in page["rows"].text


def test_the_same_fit_gives_the_same_bytes_whatever_the_users_style(tmp_path):
    x = faithful()[:, :1]
    plain = report(tmp_path, fitted(2, x), x).source
    with style.context(["dark_background", {"text.usetex": True}]):
        assert report(tmp_path, fitted(2, x), x).source == plain
        assert rcParams["text.usetex"]


def test_a_refused_report_leaves_the_old_one(tmp_path):
    X, path = faithful(), tmp_path / "report.html"
    fit = fitted(2, X)
    path.write_text("old")
    for arguments, options, error, message in [
        ((GaussianMixture(), X), {}, NotFittedError, "not fitted"),
        ((fit.mixture_, X), {}, TypeError, "fitted estimator"),
        ((fit, X[:, :1]), {}, ValueError, "expecting 2 features"),
        ((fit, X * [1, np.inf]), {}, ValueError, "infinity"),
        ((fit, X), {"sample_weight": 0}, ValueError, "weight is zero"),
        ((fit, X), {"labels": np.full(272, 5)}, ValueError, "out of range"),
    ]:
        with pytest.raises(error, match=message):
            save_report(*arguments, path, **options)
    with pytest.raises(FileNotFoundError, match="create it first"):
        save_report(fit, X, tmp_path / "absent" / "report.html")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_wide_table_shows_the_columns_that_separate_the_groups(tmp_path):
    rng, telling = np.random.default_rng(0), [5, 300, 767]
    X = rng.normal(size=(200, 768))
    X[:80, telling] += 6
    fit = fitted(2, X, covariance_type="diag", means_init=[X[:80].mean(0), X[80:].mean(0)])
    page = report(tmp_path, fit, X)
    names = {f"column {j}" for j in telling}
    shown = [line[0] for line in page["groups"].tables[0][3:]]
    assert (len(shown), names <= set(shown)) == (30, True)
    assert len(page["provenance"].text) < 2000
    labels = mixtura.plot_profiles(fit, ax=Figure().add_subplot()).axes[0].get_yticklabels()
    assert (len(labels), names <= {label.get_text() for label in labels}) == (40, True)
