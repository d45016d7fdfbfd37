"""Sampling weights, strata and primary sampling units."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import (
    GaussianMixture,
    MixtureModel,
    bootstrap_lrt,
    read_table,
    relate_outcomes,
    stability,
    standard_errors,
)
from mixtura._data.design import SurveyDesign
from tests.inference.studies import answers, classes

DESIGN = {"sample_weight": "w", "strata": "region", "psu": "school"}


@pytest.fixture(scope="module")
def table():
    """PSU labels repeat across the strata, and the last stratum has only one."""
    rng = np.random.default_rng(0)
    school = rng.integers(17, size=300)
    x = rng.normal(rng.normal(size=17)[school] + school // 4)
    yes = rng.random(300) < rng.beta(3, 3, 17)[school]
    columns = x, np.where(yes, "yes", "no"), rng.lognormal(3, 0.5, 300), school // 4, school % 4
    return pl.DataFrame(columns, ["x", "agrees", "w", "region", "school"])


def one_group(X, **roles):
    return MixtureModel(1, {"x": "gaussian"}, tails="normal").fit(X, **roles)


@pytest.fixture(scope="module")
def model(table):
    return one_group(table, **DESIGN)


@pytest.mark.parametrize(
    ("roles", "expected"),
    [
        ((), [0.1097735499, 0.03229480362]),
        (("strata",), [0.09289502891, 0.0322361728]),
        (("psu",), [0.3395359006, 0.04420204031]),
        (("strata", "psu"), [0.2889718047, 0.04747280946]),
    ],
)
def test_one_component_has_the_errors_of_rs_survey(table, roles, expected):
    """From svymean in survey 4.1.1, with nest=TRUE and survey.lonely.psu="adjust"."""
    given = {"strata": table["region"], "psu": table["school"]}
    if roles == ("psu",):
        given["psu"] = [f"{a}-{b}" for a, b in table["region", "school"].iter_rows()]
    X, options = table["x", "agrees", "w"], {role: given[role] for role in roles}
    model = one_group(X, sample_weight="w")
    assert_allclose(standard_errors(model, X, **options).summaries[0, [0, -1]], expected, 1e-5)
    means = relate_outcomes(model, X, X["x", "agrees"], **options)
    assert_allclose(means.standard_errors[0, [0, -1]], expected, 1e-8)


def test_inference_follows_the_design_of_the_fit(table, model, tmp_path):
    table.write_csv(path := tmp_path / "survey.csv")
    read, X = read_table(path, weights="w", categories=True), table["x", "agrees"]
    arrays = {role: table[name].to_numpy() for role, name in DESIGN.items()}
    for fitted, rows in [
        (model, table),
        (model, table.reverse()),
        (pickle.loads(pickle.dumps(model)), X),
        (one_group(table.to_pandas(), **DESIGN), table.to_pandas()),
        (one_group(X, **arrays), X),
        (one_group(path, **DESIGN), path),
        (one_group(read, strata="region", psu="school"), read),
    ]:
        assert fitted.mixture_.columns == ("x", "agrees")
        errors = standard_errors(fitted, rows)
        # R's confint, with the 12 degrees of freedom of the design.
        assert_allclose(errors.means_interval[:, 0, 0], [0.662297647, 1.921528598], 1e-5)
        assert "1 stratum with only one" in errors.notes[0]
    with pytest.warns(UserWarning, match="other rows lack"):
        standard_errors(model, X.reverse())


def test_named_columns_are_neither_fitted_nor_needed_to_predict(table):
    numbers = table.drop("agrees").with_columns(w=pl.col("w").ceil() % 3 + 1)
    model = GaussianMixture(2, random_state=0)
    found = model.fit_predict(numbers, **DESIGN)
    assert (model.n_features_in_, model.weight_type_) == (1, "sampling")
    assert_array_equal(model.predict(numbers), found)
    assert_array_equal(model.predict(numbers.select("x")), found)


def test_the_bootstrap_resamples_whole_units_within_strata(table, model):
    quick, slow = standard_errors(model, table), standard_errors(model, table, 600, 0)
    assert_allclose(slow.summaries, quick.summaries, rtol=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_counts_are_repeated_rows_in_any_design(seed):
    rng = np.random.default_rng(seed)
    counts, values = rng.integers(1, 4, 9000), rng.normal(size=(9000, 2))
    labels = [rng.integers(n, size=9000) if seed & bit else None for n, bit in ((3, 1), (7, 2))]
    repeated = [own if own is None else own.repeat(counts) for own in labels]
    expected = SurveyDesign.of(np.ones(counts.sum()), True, *repeated).variance(
        values.repeat(counts, 0)
    )
    assert_allclose(SurveyDesign.of(1.0 * counts, True, *labels).variance(values), expected)


def test_copies_of_a_row_in_one_unit_add_no_evidence():
    X = answers(np.random.default_rng(1), 300)[0]
    copies, psu = X.repeat(4, axis=0), np.arange(300).repeat(4)
    once, model = classes(X), classes(copies, psu=psu)
    assert_allclose(standard_errors(model, copies).means, standard_errors(once, X).means, 0.01)
    test = bootstrap_lrt(copies, 1, None, 5, 0, model=model)
    assert test.design_effect == pytest.approx(4, rel=0.2)
    assert stability(model, copies, 3, 0).jaccard.min() > 0.6
    kept = SurveyDesign.of(np.ones(1200), True, None, psu).thinned(np.random.default_rng(0), 0.5)
    assert set(kept.reshape(300, 4).sum(axis=1)) == {0, 4}


def test_sampling_weights_get_a_test_of_k_whatever_their_scale():
    rng = np.random.default_rng(0)
    X, w = answers(rng, 500)[0], rng.lognormal(0, 0.5, 500)
    model = classes(X, sample_weight=w)
    one, two = (bootstrap_lrt(X, K, None, 19, 0, model=model) for K in (1, 2))
    assert one.p_value == 0.05 < two.p_value
    gain = model.log_likelihood_ - classes(X, 1, sample_weight=w).log_likelihood_
    scaled = bootstrap_lrt(X, 1, None, 1, 0, model=model, sample_weight=1000 * w)
    assert_allclose([one.statistic, scaled.statistic], 2 * gain, atol=0.05)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"strata": [None, *[1] * 299]}, "strata is missing in 1 row, first in row 1"),
        ({"psu": np.r_[np.arange(298), np.nan, np.nan]}, "psu is missing in 2 rows"),
        ({"psu": [1, 2]}, "one value for each of the 300 rows"),
        ({"psu": np.ones((300, 2))}, "one label for each row"),
        ({"psu": "class"}, "no column 'class'"),
        ({"strata": "school", "psu": "school"}, "No stratum has two"),
    ],
)
def test_a_bad_design_is_refused(table, roles, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture().fit(table.drop("agrees"), **roles)
