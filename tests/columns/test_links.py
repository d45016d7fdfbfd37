"""Columns that depend on each other within a group: a follow-up question, and a trait."""

import functools
import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import mixtura
from benchmarks import groups
from mixtura import Mixture, MixtureModel
from tests.columns import oracle
from tests.support import agreement

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


def fitted(X, sizes=range(1, 5), **options):
    return MixtureModel(sizes, random_state=0, **options).fit(X)


def with_gaps(X, rng):
    return np.where(rng.random(X.shape) < 0.05, np.nan, X)


@functools.cache
def follow_up():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=(900, 1))
    ever = rng.random(z.shape) < 0.4 + 0.2 * z
    items = rng.random((900, 5)) < 0.15 + 0.7 * z
    X = with_gaps(np.hstack([items, ever * rng.integers(1, 3, z.shape), ever]), rng)
    return fitted(X), X, z[:, 0]


@functools.cache
def trait():
    """Three ratings, of which one is reversed, and two items of yes or no."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(700, 1)) * [1.2, 1, -1.5, 1, 0.8] + rng.normal(size=(700, 5))
    X = with_gaps(
        np.hstack([np.digitize(values[:, :3], [-1, 0, 1.5]) + 1, values[:, 3:] > 0.3]), rng
    )
    return fitted(X), X, None


@functools.cache
def shifted():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=(700, 1))
    values = (2 * z - 1) * [1, -1, 1, -1, 1] + rng.normal(size=z.shape) + rng.normal(size=(700, 5))
    X = np.digitize(values, [-0.8, 0.8]).astype(float)
    return MixtureModel(range(1, 6), random_state=0).fit(X), X, z[:, 0]


def patterns(mixture):
    return np.array([*itertools.product(*mixture.levels.values())], float)


def test_a_follow_up_does_not_double_the_classes():
    model, X, z = follow_up()
    assert (model.n_clusters_, model.mixture_.joined_columns) == (2, [(6, 5)])
    assert model.mixture_.trait_columns == []
    assert model.n_parameters_ == 1 + 2 * (5 + 2 + 1) + 2
    assert agreement(model.predict(X), z) > 0.94
    assert "joined to 6" in model.type_reasons_[5]
    assert fitted(X, structure="plain").n_clusters_ > 2
    assert fitted(X, 2, types="categorical").mixture_.joined_columns == []


def test_two_follow_ups_of_one_question_are_joined_to_it():
    _, X, _ = follow_up()
    second = X[:, 6] * np.random.default_rng(1).integers(1, 4, len(X))
    model = fitted(np.column_stack([X, second]))
    assert (model.n_clusters_, model.mixture_.joined_columns) == (2, [(6, 5, 7)])


def test_a_joined_pair_has_one_odds_ratio_and_the_highest_likelihood():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=(1500, 1))
    values = rng.normal(size=(1500, 6)) + 1.6 * z - 0.8
    values[:, 4:] += 2 * rng.normal(size=z.shape)
    model = fitted(X := (values > 0).astype(float))
    assert model.mixture_.joined_columns == [(4, 5)]
    every, places = patterns(model.mixture_), (X @ 2 ** np.arange(6)[::-1]).astype(int)

    def loss(p):  # The log-linear model, by direct maximisation.
        tables = np.exp(every @ p[:12].reshape(6, 2) + p[12] * every[:, 4:5] * every[:, 5:])
        return -np.log(tables / tables.sum(axis=0) @ [p[13], 1 - p[13]])[places].sum()

    bounds = [(-9, 9)] * 13 + [(0.1, 0.9)]
    best = optimize.minimize(loss, [-1, 1] * 6 + [0, 0.5], bounds=bounds)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=0.02)


def test_items_of_one_trait_are_one_group_with_their_slopes():
    model, X, _ = trait()
    assert (model.n_clusters_, model.mixture_.trait_columns) == (1, [0, 1, 2, 3, 4])
    assert model.n_parameters_ == 3 * 4 + 2 * 2
    slopes = [own["slope"][0] for own in model.mixture_.parameters.values()]
    assert_allclose(slopes, [1.2, 1, -1.5, 1, 0.8], rtol=0.25)
    assert "trait" in model.type_reasons_[0]
    assert fitted(X, structure="plain").n_clusters_ > 1


def test_the_trait_s_density_is_the_integral():
    model, X, _ = trait()
    entries = oracle.saved_form(model.mixture_)["variables"]

    def integrand(t, row):
        found = stats.norm.pdf(t)
        for entry, x in zip(entries, row, strict=True):
            below = stats.norm.cdf(
                [-np.inf, *entry["thresholds"][0], np.inf], entry["slope"][0] * t
            )
            found *= 1 if np.isnan(x) else np.diff(below)[entry["levels"].index(x)]
        return found

    rows = np.vstack([X[:2], X[np.isnan(X).any(axis=1)][:2]])
    expected = [integrate.quad(integrand, -8, 8, (row,), epsrel=1e-6)[0] for row in rows]
    assert_allclose(model.mixture_.pdf(rows), expected, rtol=1e-5)


def test_a_trait_within_groups_buys_none_and_has_the_highest_likelihood():
    model, X, z = shifted()
    assert (model.n_clusters_, model.n_parameters_) == (2, 1 + 5 * 4)
    assert agreement(model.predict(X), z) > 0.93
    t, w = np.polynomial.hermite_e.hermegauss(40)
    rows, counts = np.unique(X.astype(int), axis=0, return_counts=True)

    def loss(p):  # Each item has a slope, a first threshold in each group, and a gap to the second.
        a, firsts, gap = p[:5], p[5:15].reshape(2, 1, 5), p[15:20]
        low = firsts - np.outer(t, a)
        theta = np.diff(stats.norm.cdf(np.stack([low, low + gap], -1)), prepend=0, append=1)
        return -counts @ np.log(
            [p[20], 1 - p[20]] @ (w / w.sum() @ theta[..., range(5), rows].prod(-1))
        )

    start = [1] * 5 + [0, -2] * 5 + [1.5] * 5 + [0.5]
    bounds = [(0, 3)] * 5 + [(-4, 4)] * 10 + [(0.5, 4)] * 5 + [(0.2, 0.8)]
    best = optimize.minimize(loss, start, bounds=bounds)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=0.05)


def test_groups_far_apart_on_a_trait_stay_groups():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=(800, 1))
    values = rng.normal(5 * z - 2.5) + rng.normal(size=(800, 6))
    model = fitted(X := np.digitize(values, [-3.5, -2, 0, 2, 3.5]) + 1)
    assert (model.n_clusters_, len(model.mixture_.trait_columns)) == (2, 6)
    assert agreement(model.predict(X), z[:, 0]) > 0.97


@pytest.mark.parametrize("draw", [groups.latent_classes, groups.profiles_of_ratings])
@pytest.mark.parametrize("seed", range(2))
def test_real_classes_stay_classes(draw, seed):
    X, z = draw(np.random.default_rng(seed))
    model = fitted(X.astype(float))
    assert model.n_clusters_ == z.max() + 1
    assert (model.mixture_.trait_columns, model.mixture_.joined_columns) == ([], [])


@pytest.mark.parametrize("case", [follow_up, trait, shifted])
def test_marginals_conditionals_and_draws_follow_from_the_density(case):
    mixture = case()[0].mixture_
    every, last = patterns(mixture), mixture.n_columns - 1
    p = mixture.pdf(every)
    assert p.sum() == pytest.approx(1)
    for kept in ([last], [last - 1, 0], [last, last - 1]):
        alike = (every[:, kept] == every[-1, kept]).all(axis=1)
        assert mixture.marginal(kept).pdf(every[-1:, kept]) == pytest.approx(p[alike].sum())
    own = every[:, last] == 1
    rest = mixture.condition({last: 1})
    assert_allclose(rest.pdf(every[own, :last]), p[own] / p[own].sum(), atol=1e-9)

    row = np.array([[np.nan] * last + [1]])
    filled = mixture.sample_missing(row.repeat(20_000, axis=0), 0)
    for X, weights in ((mixture.sample(20_000, 0)[0], p), (filled, p * own)):
        assert_allclose(np.cov(X.T), np.cov(every.T, aweights=weights, ddof=0), atol=0.03)


def test_imputing_uses_the_linked_answers():
    ever = follow_up()[0].mixture_.impute([[np.nan] * 5 + [often, np.nan] for often in (0, 1, 2)])
    assert ever[:, 6].tolist() == [0, 1, 1]
    rows = [[np.nan, 1, 4, 0, 0], [np.nan, 4, 1, 1, 1]]
    assert trait()[0].mixture_.impute(rows)[:, 0].tolist() == [1, 4]


@pytest.mark.parametrize("case", [follow_up, trait, shifted])
def test_the_file_a_start_a_stream_the_errors_and_the_report_cover_them(case, tmp_path):
    model, X, _ = case()
    model.mixture_.save(path := tmp_path / "model.json")
    assert mixtura.load(path) == model.mixture_
    again = MixtureModel(start=mixtura.load(path)).fit(X)
    assert again.log_likelihood_ == pytest.approx(model.score(X) * len(X), abs=0.02)
    assert again.partial_fit(X).score(X) == pytest.approx(model.score(X), abs=1e-3)
    assert mixtura.standard_errors(model, X, 20, 0, progress=False).n_failed == 0
    mixtura.save_report(model, X, tmp_path / "report.html")


def test_a_file_that_contradicts_itself_is_refused():
    entries = oracle.saved_form(trait()[0].mixture_)["variables"]
    for change, message in [
        ({"slope": [0.1]}, "mean of those at its nodes"),
        ({"thresholds": [[1, 0, 2]]}, "must rise"),
        ({"nodes": [[1]]}, "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            Mixture([1], variables=[entries[0] | change])


def test_words_are_joined_under_their_names():
    _, X, _ = follow_up()
    often = pl.Series(X[:, 5]).replace_strict(
        {0: "n/a here", 1: "daily", 2: "weekly"}, default=None
    )
    frame = pl.DataFrame(X, [*"abcde", "often", "ever"], nan_to_null=True).with_columns(often=often)
    assert fitted(frame).mixture_.joined_columns == [("ever", "often")]
