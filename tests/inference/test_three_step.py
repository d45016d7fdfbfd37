from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression

from mixtura import (
    BayesianGaussianMixture,
    GaussianMixture,
    MixtureModel,
    read_table,
    relate_covariates,
    relate_outcomes,
    stability,
)
from mixtura._io.saved import SavedModel

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SLOPES, MEANS = np.array([[0, 0], [1.0, 0.5], [-0.8, 0.8]]), np.array([0.0, 1.0, -1.0])


def simulated(n, distance, seed=0):
    """Three groups that a measurement and a yes/no answer predict, numbered as in their fit."""
    rng = np.random.default_rng(seed)
    U = np.column_stack([rng.standard_normal(n), rng.integers(2, size=n)])
    z = (U @ SLOPES.T - [0, 0.9, 1.6] + rng.gumbel(size=(n, 3))).argmax(axis=1)
    X = distance / 2**0.5 * np.eye(3)[z] + rng.standard_normal((n, 3))
    model = GaussianMixture(3, covariance_type="EII", random_state=0).fit(X)
    assert_array_equal(model.means_.argmax(axis=1), [0, 1, 2])
    return SimpleNamespace(X=X, z=z, U=U, y=rng.normal(MEANS[z]), model=model)


@pytest.fixture(scope="module")
def overlapping():
    return simulated(4000, 2.4)


@pytest.fixture(scope="module")
def apart():
    return simulated(600, 30)


def effects_of(study, covariates, **options):
    return relate_covariates(study.model, study.X, covariates, **options)


def means_of(study, outcomes, **options):
    return relate_outcomes(study.model, study.X, outcomes, **options)


def test_separated_groups_give_the_plain_logistic_regression(apart):
    effects = effects_of(apart, apart.U)
    plain = LogisticRegression(C=1e10, tol=1e-10).fit(apart.U, apart.z)
    B = np.column_stack([plain.intercept_, plain.coef_])
    assert_allclose(effects.coefficients, B - B[0], atol=1e-4)

    U, p = np.column_stack([np.ones(600), apart.U]), plain.predict_proba(apart.U)[:, 1:]
    curvatures = p[:, :, None] * (np.eye(2) - p[:, None])
    information = np.einsum("nst,ni,nj->sitj", curvatures, U, U).reshape(6, 6)
    errors = np.sqrt(np.linalg.inv(information).diagonal())
    assert_allclose(effects.standard_errors[1:].ravel(), errors, rtol=0.12)
    z = effects.coefficients[1:] / effects.standard_errors[1:]
    assert_allclose(effects.p_values[1:], 2 * stats.norm.sf(abs(z)))
    assert_allclose(np.log(effects.odds_ratios_interval), effects.coefficients_interval)


def test_separated_groups_give_the_plain_means_and_welchs_test(apart):
    y = apart.y - 0.9 * MEANS[apart.z]
    found, groups = means_of(apart, y), [y[apart.z == k] for k in range(3)]
    assert_allclose(found.means[:, 0], [own.mean() for own in groups])
    assert_allclose(found.standard_errors[:, 0], [stats.sem(own, ddof=0) for own in groups])
    assert found.p_value[0] == pytest.approx(stats.alexandergovern(*groups).pvalue, rel=0.15)


def test_the_coefficients_maximise_vermunts_likelihood(overlapping):
    gamma = overlapping.model.predict_proba(overlapping.X)
    D, U = gamma.T @ gamma / gamma.sum(axis=0)[:, None], np.insert(overlapping.U, 0, 1, axis=1)

    def loss(free):
        B = np.vstack([np.zeros(3), free.reshape(2, 3)])
        return -np.mean(gamma * np.log(special.softmax(U @ B.T, axis=1) @ D))

    best = optimize.minimize(loss, np.zeros(6), tol=1e-9).x
    assert_allclose(effects_of(overlapping, overlapping.U).coefficients[1:].flat, best, atol=1e-3)


def test_both_methods_undo_the_bias_of_assignments(overlapping):
    _, _, U, y, model = vars(overlapping).values()
    effects, means = effects_of(overlapping, U), means_of(overlapping, y)
    assert (abs(effects.coefficients[:, 1:] - SLOPES) <= 3 * effects.standard_errors[:, 1:]).all()
    assert (abs(means.means[:, 0] - MEANS) < 3 * means.standard_errors[:, 0]).all()
    assigned = model.predict(overlapping.X)
    assert abs(y[assigned == 2].mean() - MEANS[2]) > 3 * means.standard_errors[2, 0]
    assert (effects.overall_p_value[1:] < 1e-3).all()


def test_both_methods_agree_with_stepmix(overlapping):
    """Its BCH means are the same estimates. Its regression rests on modal assignments."""
    stepmix = pytest.importorskip("stepmix")
    X, _, U, y, _ = vars(overlapping).values()

    def theirs(Y, **options):
        peer = stepmix.StepMix(
            3, measurement="gaussian_tied", n_steps=3, abs_tol=1e-9, progress_bar=0, **options
        )
        found = peer.set_params(random_state=0, init_params="kmeans").fit(X, Y).get_parameters()
        return found["structural"], found["measurement"]["means"].argmax(axis=0)

    model = GaussianMixture(3, covariance_type="tied", random_state=0).fit(X)
    found, order = theirs(
        y[:, None], structural="gaussian_unit", correction="BCH", assignment="soft"
    )
    assert_allclose(relate_outcomes(model, X, y).means, found["means"][order], atol=0.01)

    newton = {"method": "newton-raphson", "intercept": True, "lr": 1, "max_iter": 1}
    found, order = theirs(U, structural="covariate", structural_params=newton, correction="ML")
    effects, B = relate_covariates(model, X, U), found["beta"][order]
    assert (abs(effects.coefficients - (B - B[0])) <= effects.standard_errors).all()


def test_errors_include_the_uncertainty_of_the_mixture(overlapping):
    known, refitted = (effects_of(overlapping, overlapping.U, n_boot=B) for B in (0, None))
    assert (refitted.standard_errors[1:, 0] > 1.03 * known.standard_errors[1:, 0]).all()
    assert_array_equal(refitted.coefficients, known.coefficients)


def test_an_unrelated_variable_is_rejected_at_the_nominal_level(overlapping):
    unrelated = np.random.default_rng(1).standard_normal((4000, 300))
    assert stats.kstest(means_of(overlapping, unrelated, n_boot=0).p_value, "uniform").pvalue > 0.01
    p_values = effects_of(overlapping, unrelated[:, :60], n_boot=0).overall_p_value[1:]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame])
def test_categories_are_their_indicators_and_gaps_are_left_out(apart, table):
    codes = np.random.default_rng(2).integers(3, size=600)
    words = [None if i < 25 else "abc"[code] for i, code in enumerate(codes)]
    given = table({"x": apart.U[:, 0], "kind": words})
    plain = np.column_stack([apart.U[:, 0], np.eye(3)[codes]])
    plain[:25, 1:] = np.nan

    effects = effects_of(apart, given)
    assert effects.names == ("intercept", "x", "kind=b", "kind=c")
    assert (effects.baselines, effects.n_rows) == ({"kind": "a"}, 575)
    assert "25 rows" in effects.notes[0]
    assert_allclose(effects.coefficients, effects_of(apart, plain[:, [0, 2, 3]]).coefficients, 1e-5)
    assert effects.to_frame()["component"].to_list() == [1] * 4 + [2] * 4

    means = means_of(apart, given)
    assert means.n_rows.tolist() == [600, 575, 575, 575]
    expected = [np.nanmean(plain[apart.z == k], axis=0) for k in range(3)]
    assert_allclose(means.means, expected)
    counts = stats.contingency.crosstab(apart.z[25:], codes[25:]).count
    assert means.p_value[1] == pytest.approx(stats.chi2_contingency(counts).pvalue, abs=0.05)


def test_codes_and_declared_orders_are_categories(apart):
    codes = np.random.default_rng(2).choice([2, 10, 7], 600)
    assert effects_of(apart, {"c": codes}, categorical="c").names[1:] == ("c=7", "c=10")
    ordered = pd.Series(pd.Categorical(codes, [10, 99, 2, 7]), name="c")
    assert effects_of(apart, ordered).names[1:] == ("c=2", "c=7")


def test_columns_of_the_table_can_be_named(apart):
    frame = pl.DataFrame(np.column_stack([apart.X, apart.y]), list("abcy"))
    model = GaussianMixture(3, covariance_type="EII", random_state=0).fit(frame.drop("y"))
    assert_allclose(relate_outcomes(model, frame, "y").means, means_of(apart, apart.y).means)


def test_columns_of_a_file_can_be_named_or_read(apart, tmp_path):
    beside = pl.DataFrame({"y": apart.y, "kind": np.array(["u", "v", "w"])[np.arange(600) % 3]})
    pl.DataFrame(apart.X, list("abc")).hstack(beside).write_csv(path := tmp_path / "a.csv")
    table, names = read_table(path, columns=list("abc")), ["y", "kind"]
    model = GaussianMixture(3, covariance_type="EII", random_state=0).fit(table)
    read = read_table(path, columns=names, categories=True)
    for X, given in (path, names), (table, names), (table, read):
        found = relate_outcomes(model, X, given)
        assert found.names == ("y", "kind=u", "kind=v", "kind=w")
        assert_allclose(found.means, means_of(apart, beside).means)


def test_units_and_the_reference_only_restate_the_effects(overlapping):
    U = overlapping.U
    plain, other = effects_of(overlapping, U), effects_of(overlapping, 1e6 + 1e3 * U, reference=2)
    slopes = plain.coefficients[:, 1:]
    assert_allclose(1e3 * other.coefficients[:, 1:], slopes - slopes[2], atol=1e-5)
    assert_allclose(1e3 * other.standard_errors[0, 1:], plain.standard_errors[2, 1:], rtol=1e-3)
    assert_allclose(other.overall_p_value, plain.overall_p_value, rtol=0.01)


def test_counts_are_repeated_rows(overlapping):
    X, _, U, y, model = vars(overlapping).values()
    counts = np.arange(len(X)) % 3
    for relate, Y, name in (relate_covariates, U, "coefficients"), (relate_outcomes, y, "means"):
        weighted = relate(model, X, Y, sample_weight=counts)
        repeated = relate(model, X.repeat(counts, 0), Y.repeat(counts, 0))
        assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-6)
        assert_allclose(weighted.standard_errors, repeated.standard_errors, rtol=1e-4)


def test_an_effect_that_the_rows_do_not_bound_says_so(apart):
    effects = effects_of(apart, {"x": apart.U[:, 0], "rare": (apart.z == 0) & (apart.y > 1)})
    assert np.isinf(effects.standard_errors[1:, 2]).all()
    assert np.isfinite(effects.standard_errors[:, 1]).all()
    assert "do not bound" in effects.notes[0]


def test_emptied_components_and_noise_keep_their_places(apart):
    X, _, U, y, _ = vars(apart).values()
    bayesian = BayesianGaussianMixture(5, random_state=0).fit(X)
    means = relate_outcomes(bayesian, X, y).means
    assert_allclose(means[:3], means_of(apart, y).means, atol=1e-3)
    assert np.isnan(means[3:]).all()

    X = np.vstack([np.random.default_rng(0).uniform(-40, 60, (30, 3)), X[30:]])
    noisy = GaussianMixture(3, noise=True, random_state=0).fit(X)
    effects = relate_covariates(noisy, X, U)
    assert_allclose(effects.coefficients, effects_of(apart, U).coefficients, atol=0.2)


def test_pairs_of_groups_are_compared_as_a_change_of_reference_would(overlapping):
    given = {"x": overlapping.U[:, 0], "kind": np.array(list("abc"))[np.arange(4000) % 3]}
    effects, other = effects_of(overlapping, given), effects_of(overlapping, given, reference=1)
    x, kind = effects.pairwise().filter(first=1, second=2).to_dicts()
    assert x["difference"] == pytest.approx(other.coefficients[2, 1], rel=1e-4)
    assert x["statistic"] == pytest.approx(stats.chi2.isf(other.p_values[2, 1], 1), rel=1e-3)
    assert (x["df"], kind["df"], kind["difference"]) == (1, 2, None)
    assert effects.overall_df.tolist() == [0, 2, 4, 4]
    assert_allclose(effects.overall_p_value[2], stats.chi2.sf(effects.overall_statistic[2], 4))


def test_pairs_of_separated_groups_get_welchs_statistic(apart):
    for pair in means_of(apart, apart.y).pairwise().to_dicts():
        a, b = (apart.y[apart.z == pair[end]] for end in ("first", "second"))
        assert pair["difference"] == pytest.approx(b.mean() - a.mean())
        welch = stats.ttest_ind(a, b, equal_var=False).statistic
        assert pair["statistic"] == pytest.approx(welch**2, rel=0.01)


def test_adjusted_means_of_separated_groups_are_those_of_a_regression(apart):
    y = apart.y + apart.U @ [2, -1]
    Z = np.hstack([np.eye(3)[apart.z], apart.U - apart.U.mean(axis=0)])
    found, pull = means_of(apart, y, covariates=apart.U), np.linalg.pinv(Z)
    assert_allclose(found.means[:, 0], (pull @ y)[:3])
    robust = np.linalg.norm(pull * (y - Z @ pull @ y), axis=1)
    assert_allclose(found.standard_errors[:, 0], robust[:3])


def test_covariates_take_a_confounder_out_of_an_outcome(overlapping):
    y, U = overlapping.y + 2 * overlapping.U[:, 0], overlapping.U
    given = {"x": np.where(np.arange(4000) < 9, np.nan, U[:, 0]), "code": U[:, 1]}
    adjusted = means_of(overlapping, y, covariates=given, categorical=["code"])
    assert (abs(adjusted.means[:, 0] - MEANS) < 3 * adjusted.standard_errors[:, 0] + 0.05).all()
    assert abs(means_of(overlapping, y).means[1, 0] - MEANS[1]) > 1
    assert (adjusted.adjusted_for, adjusted.n_rows[0]) == (("x", "code"), 3991)


def test_a_saved_model_serves_for_its_own_rows_and_for_new_ones(overlapping, tmp_path):
    X, _, U, _, model = vars(overlapping).values()
    model.mixture_.save(path := tmp_path / "model.json")
    expected = effects_of(overlapping, U).standard_errors
    for saved in model.mixture_, path:
        assert_allclose(relate_covariates(saved, X, U).standard_errors, expected, rtol=1e-3)

    rng = np.random.default_rng(1)  # Next year, the shares are others.
    z = rng.choice(3, 6000, p=[0.1, 0.2, 0.7])
    found = relate_outcomes(path, rng.normal(model.means_[z]), rng.normal(MEANS[z]))
    assert (abs(found.means[:, 0] - MEANS) < 3 * found.standard_errors[:, 0]).all()
    assert "other rows" in found.notes[0]


@pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")
def test_joined_components_are_one_group(tmp_path):
    rng, z = np.random.default_rng(0), np.arange(900) % 3 == 0
    X = rng.normal(30 * z, np.where(np.arange(900) % 3 == 1, 4, 0.7))[:, None]
    model = MixtureModel(range(1, 4), "gaussian", "V", "normal", random_state=0).fit(X)
    assert (model.mixture_.n_components, model.n_clusters_) == (3, 2)
    y, groups = rng.normal(z), model.predict(X)
    SavedModel(model.mixture_, clusters=(*model.cluster_of_component_.tolist(),)).write(
        path := tmp_path / "model.json"
    )
    for fitted in model, path:
        means = relate_outcomes(fitted, X, y)
        assert_allclose(means.means[:, 0], np.bincount(groups, y) / np.bincount(groups), atol=1e-4)
    assert relate_covariates(model, X, y).to_frame()["cluster"].to_list() == [1, 1]
    assert_allclose(stability(model, X, 3, 0).jaccard, [1, 1], atol=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda U: U[1:], "the same rows"),
        (lambda U: U[:, [0, 0]], "follows from"),
        (lambda U: np.ones(len(U)), "only one value"),
        (lambda U: U + np.inf, "infinite"),
        (lambda U: {"id": [f"person {i}" for i in range(len(U))]}, "600 categories"),
        (lambda U: {}, "at least one"),
    ],
)
def test_bad_covariates_are_refused(apart, change, message):
    with pytest.raises(ValueError, match=message):
        effects_of(apart, change(apart.U))
