"""A part that the package has never seen works with all that real rows have."""

import dask.array
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from mixtura._data.dataset import Dataset
from mixtura._fit.entry import fit
from mixtura._fit.specification import Specification
from mixtura._sources.opening import open_rows
from tests.engine import exponential
from tests.support import ROOT

RATES = np.array([[1.0, 0.1], [0.1, 2.0]])
WAITS = exponential.Exponential((1, 2))


@pytest.fixture(scope="module")
def table():
    """A Gaussian column and two waiting times, with gaps, weights and a few labels."""
    rng = np.random.default_rng(0)
    z = (rng.random(600) < 0.4).astype(int)
    X = np.column_stack([rng.normal(2.0 * z), rng.exponential(1 / RATES[z])])
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, rng.uniform(0.5, 1.5, 600), np.where(rng.random(600) < 0.05, z, -1)


def fitted(*rows, sizes=(2,), criterion=None):
    opened = open_rows(*rows)
    return fit(Dataset.of(opened.source), Specification(sizes, ("V",), criterion, parts=(WAITS,)))


def log_likelihood(theta, X, weights, labels):
    means, spreads, rates = theta[1:3], np.exp(theta[3:5]), np.exp(theta[5:]).reshape(2, 1, 2)
    joint = np.log(special.softmax([0, theta[0]]))[:, None]
    joint = joint + np.nan_to_num(stats.norm.logpdf(X[:, 0], means[:, None], spreads[:, None]))
    joint += np.nansum(stats.expon.logpdf(X[:, 1:], scale=1 / rates), axis=2)
    possible = (labels < 0) | (labels == [[0], [1]])
    return weights @ special.logsumexp(joint, axis=0, b=possible)


def test_it_reaches_the_numerical_maximum(table):
    truth = np.concatenate([[-0.4, 0, 2, 0, 0], np.log(RATES).ravel()])
    best = optimize.minimize(lambda theta: -log_likelihood(theta, *table), truth)
    result = fitted(*table)
    assert result.log_likelihood == pytest.approx(-best.fun, abs=1e-3)
    assert_allclose(result.density.estimate.parts[1].ravel(), np.exp(best.x[5:]), rtol=2e-3)
    assert result.n_parameters == len(truth)


def test_a_search_finds_its_groups(table):
    assert fitted(*table, sizes=(2, 3, 4), criterion="bic").cell.n_components == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_and_dask_give_the_same_fit(table, tmp_path):
    X, weights, labels = table
    frame = pl.DataFrame(X, ["x", "first", "second"]).fill_nan(None)
    frame.with_columns(w=weights, z=labels).write_csv(tmp_path / "waits.csv")
    expected = fitted(*table).log_likelihood
    assert fitted(tmp_path / "waits.csv", "w", "z").log_likelihood == pytest.approx(expected)
    in_parts = dask.array.from_array(X, (170, 3))
    assert fitted(in_parts, weights, labels).log_likelihood == pytest.approx(expected)


def test_the_architecture_page_shows_this_part():
    source = (ROOT / "tests" / "engine" / "exponential.py").read_text("utf-8")
    assert source in (ROOT / "docs" / "architecture.md").read_text("utf-8")
