"""Every pair of flags gives a result that shows both, or the refusal from the one table."""

import functools
import itertools
import json

import numpy as np
import polars as pl
import pytest

import mixtura
from mixtura._cli.request import REFUSED
from tests.cli.shell import OUTPUT, fit, refusal

pytestmark = pytest.mark.usefixtures("reports")

N_ROWS = 160
FLAGS = {
    "by": "--by site",
    "weights": "--weights n",
    "labels": "--labels kind",
    "errors": "--errors a=da",
    "types": "--types a=lognormal,b=gaussian,c=gaussian,d=gaussian --tails normal",
    "tails": "--tails student",
    "prior": "--prior conjugate",
    "factors": "--factors 1",
    "noise": "--noise",
    "bayesian": "--bayesian",
    "criterion": "--criterion aic -k 2:3",
    "min_share": "--min-share 0.34 -k 2:3",
    "clusters": "--clusters 1",
    "bootstrap": "--bootstrap 4",
    "covariates": "--covariates age",
    "outcomes": "--outcomes grade",
    "calibrate": "--calibrate",
    "device": "--device cpu",
    "bin_width": "--bin-width a=2",
    "truncate": "--truncate a=24.9:",
    "scheduler": "--scheduler",
}
# Each of these makes another model, and so another likelihood.
OF_THE_MODEL = {
    "weights",
    "labels",
    "errors",
    "types",
    "tails",
    "prior",
    "factors",
    "noise",
    "bayesian",
    "bin_width",
    "truncate",
}


@pytest.fixture(autouse=True)
def data(here, monkeypatch):
    """Two groups in each site, with heavy tails. Some of the labels are against the values."""
    monkeypatch.setattr("mixtura._inference.misassignment._N_REFITS", {1e7: 1})  # For speed.
    rng, rows = np.random.default_rng(0), np.arange(N_ROWS)
    z = rows // 2 % 2
    X = 30 + 9 * z[:, None] + rng.standard_t(4, (N_ROWS, 4)) + rng.normal(size=(N_ROWS, 1))
    kind = [("uv"[z[i]] if i < 20 else "vu"[z[i]] if i < 22 else None) for i in rows]
    pl.DataFrame(X, list("abcd")).with_columns(
        site=np.array(["P", "Q"])[rows % 2],
        n=1 + rows % 3,
        kind=pl.Series(kind),
        da=rng.uniform(0.2, 0.6, N_ROWS),
        age=rng.normal(40 + 5 * z, 9),
        grade=rng.normal(3 * z),
    ).write_csv("x.csv")


@pytest.fixture(scope="module")
def cluster():
    with pytest.importorskip("distributed").LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


def words(names, address=None):
    flags = " ".join(FLAGS[name] for name in names).replace("--scheduler", f"--scheduler {address}")
    if "clusters" in names and {"bootstrap", "covariates", "outcomes"} & {*names}:
        flags += " -k 3 --clusters 2"  # These need groups to compare.
    family = "factor" if "factors" in names else "full"
    return f"x.csv --columns a,b,c,d -k 2 --covariance {family} {flags}".split()


@functools.cache
def likelihoods_under(name):
    found = fit(*words({name} - {"device", "scheduler"}), "-o", "alone")
    return [own["log_likelihood"] for own in found.get("levels", [found])]


def shows(name, pair, found, path, table):
    """Whether one model's JSON, file and tables show the flag."""
    saved = json.loads(path.read_text())
    mixture, models = mixtura.load(path), table("models")
    allowed = models.filter(status="ok")
    return {
        "by": lambda: found["n_rows"] == N_ROWS // 2,
        "labels": lambda: mixture.classes[:2] == ("u", "v"),
        "errors": lambda: saved["error_columns"] == {"a": "da"},
        "types": lambda: "lognormal" in table("profiles")["type"],
        "tails": lambda: mixture.degrees_of_freedom > 0,
        "factors": lambda: mixture.loadings.shape[1:] == (4, 1),
        "noise": lambda: "p_noise" in table("assignments").columns,
        "criterion": lambda: models.filter("chosen")["aic"].item() == allowed["aic"].min(),
        "min_share": lambda: {*allowed["n_components"]} == {2} != {*models["n_components"]},
        "clusters": lambda: (
            table("assignments")["cluster"].max() + 1 == found["n_clusters"] < found["n_components"]
        ),
        "bootstrap": lambda: (
            bool(found["tests"]) != bool({"bayesian", "bin_width", "truncate"} & {*pair})
            and found["stability"]
            and table("profiles")["share_standard_error"].min() > 0
        ),
        "covariates": lambda: found["covariates"] and "age" in table("covariates")["term"],
        "outcomes": lambda: found["outcomes"] and table("outcomes")["p_value"].max() < 0.001,
        "calibrate": lambda: 0 < table("assignments")["p_value"].min() < 0.2,
    }.get(name, lambda: name in {*OF_THE_MODEL, "device", "scheduler"})()


def table_of(level, name):
    table = pl.read_csv(OUTPUT / f"{name}.csv", infer_schema_length=None)
    return table.filter(site=level) if level else table


@pytest.mark.parametrize("pair", [*itertools.combinations(FLAGS, 2)], ids="+".join)
def test_a_pair_gives_both_or_is_refused(pair, request, monkeypatch):
    if reason := REFUSED.get(pair) or REFUSED.get(pair[::-1]):
        error = refusal("fit", *words(pair))
        assert all(text in error for text in (reason, *(FLAGS[name].split()[0] for name in pair)))
        return

    address, passes = None, []
    if "scheduler" in pair:
        cluster = request.getfixturevalue("cluster")
        address, worker = cluster.scheduler_address, cluster.workers[0].state
        n_tasks = worker.executed_count
    if "device" in pair:
        pytest.importorskip("torch")
        from mixtura._sources.device import TorchSource

        usual = TorchSource._sums
        monkeypatch.setattr(TorchSource, "_sums", lambda *a: passes.append(1) or usual(*a))

    found = fit(*words(pair, address))
    assert "device" not in pair or passes
    assert "scheduler" not in pair or worker.executed_count > n_tasks + 5
    models = found.get("levels", [found])
    assert len(models) == 1 + ("by" in pair)
    for name, own in itertools.product(pair, models):
        table = functools.partial(table_of, own.get("level"))
        assert shows(name, pair, own, OUTPUT / own.get("model", "model.json"), table), name
    for name, other in (pair, pair[::-1]):
        if name in OF_THE_MODEL:
            gaps = np.subtract([own["log_likelihood"] for own in models], likelihoods_under(other))
            assert (abs(gaps) > 1e-3).all(), name


@pytest.mark.parametrize("name", ["by", "labels", "clusters", "bootstrap", "outcomes", "calibrate"])
def test_a_flag_shows_in_the_default_model(name):
    found = fit("x.csv", "--columns", "a,b", "-k", 2, *FLAGS[name].split())
    for own in found.get("levels", [found]):
        table = functools.partial(table_of, own.get("level"))
        assert shows(name, [name], own, OUTPUT / own.get("model", "model.json"), table)
        assert own["n_clusters"] == 2 - (name == "clusters")


def test_the_table_names_only_flags_that_are_tested():
    assert {name for pair in REFUSED for name in pair} <= {*FLAGS, "plot_format"}
