"""Tables as people have them: names of categories, identifiers, and values that do not fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixtura import MixtureModel, UnseenLevelWarning

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


def survey(n=240):
    rng = np.random.default_rng(0)
    z = np.arange(n) % 2
    return pd.DataFrame(
        {
            "smokes": np.where(rng.random(n) < 0.1 + 0.8 * z, "Yes", "No"),
            "treatment": np.where(z, "None", rng.choice(["drug", "None", "diet"], n)),
            "insured": rng.random(n) < 0.2 + 0.6 * z,
            "income": rng.lognormal(9 + 2 * z, 0.7),
            "visits": rng.poisson(1 + 5 * z),
        }
    )


def fitted(X, **options):
    return MixtureModel(2, random_state=0, **options).fit(X)


@pytest.fixture(scope="module")
def model():
    return fitted(survey())


def test_the_result_says_what_each_column_is(model):
    expected = ["categorical", "categorical", "categorical", "lognormal", "count"]
    assert model.types_ == dict(zip(survey(), expected, strict=True))
    assert model.mixture_.levels["treatment"] == ("diet", "drug", "None")
    assert "better than gaussian" in model.type_reasons_["income"]


@pytest.mark.parametrize("form", ["polars", "objects", "categories", "csv", "parquet", "xlsx"])
def test_every_form_of_the_table_gives_the_same_fit(model, form, tmp_path):
    X = survey()
    if form in ("csv", "parquet", "xlsx"):
        frame, X = X, tmp_path / f"survey.{form}"
        if form == "parquet":
            pl.DataFrame(frame.to_dict("list")).write_parquet(X)
        else:
            getattr(frame, "to_csv" if form == "csv" else "to_excel")(X, index=False)
    elif form == "polars":
        X = pl.DataFrame(X.to_dict("list"))
    else:
        X = X.to_numpy() if form == "objects" else X.astype({"smokes": "category"})
    other = fitted(X)
    assert other.log_likelihood_ == pytest.approx(model.log_likelihood_)
    assert_allclose(other.predict_proba(X), model.predict_proba(survey()), atol=1e-5)


def test_spellings_of_one_answer_are_one_level(model):
    X = survey()
    X.loc[::7, "smokes"] = X["smokes"].str.lower() + " "
    assert fitted(X).mixture_.levels["smokes"] == ("No", "Yes")
    assert_allclose(model.score_samples(X), model.score_samples(survey()))


def test_a_file_of_words_alone_keeps_its_header(tmp_path):
    survey()[["smokes", "treatment"]].to_csv(tmp_path / "words.csv", index=False)
    levels = fitted(tmp_path / "words.csv").mixture_.levels
    assert levels == {"smokes": ("No", "Yes"), "treatment": ("diet", "drug", "None")}


def test_an_unseen_category_counts_as_a_gap(model):
    with pytest.warns(UnseenLevelWarning, match="'surgery' in column 'treatment'"):
        found = model.predict_proba(survey().assign(treatment="surgery"))
    assert_allclose(found, model.predict_proba(survey().assign(treatment=None)))


def test_identifiers_and_free_text_are_left_out(model):
    X = survey()
    X = X.assign(id=X.index + 1, remark=[f"Called on day {i}, no answer" for i in X.index])
    with pytest.warns(UserWarning, match="Left out column"):
        other = fitted(X)
    assert other.types_ == model.types_
    assert all(f"'{name}'" in " ".join(other.notes_) for name in ("id", "remark"))
    assert (other.predict(X) == model.predict(survey())).all()


def test_an_ordered_category_is_ordinal():
    X = survey()
    X["treatment"] = pd.Categorical(X["treatment"], ["None", "diet", "drug"], ordered=True)
    mixture = fitted(X).mixture_
    assert mixture.types["treatment"] == "ordinal"
    assert mixture.levels["treatment"] == ("None", "diet", "drug")


@pytest.mark.parametrize(
    ("column", "kind", "value"),
    [
        ("income", "lognormal", 0),
        ("income", "hurdle", -3),
        ("visits", "count", 2.5),
        ("visits", "count", -1),
        ("visits", "count", "many"),
    ],
)
def test_a_value_that_its_type_cannot_hold_is_named(model, column, kind, value):
    X = survey().astype({column: object if isinstance(value, str) else float})
    X.loc[17, column] = value
    with pytest.raises(
        ValueError, match=rf"column '{column}'.*{value}|{value}.* column '{column}'"
    ):
        fitted(X, types={column: kind})
    with pytest.warns(UserWarning, match=rf"for 1 row .* in column '{column}', row 1[78]"):
        z, log_density = model.predict(X), model.score_samples(X)
    assert (z[17], log_density[17]) == (-1, -np.inf)
    assert_allclose(np.delete(log_density, 17), model.score_samples(X.drop(17)))


@pytest.mark.parametrize(
    ("types", "message"),
    [("poisson", "use one of"), ({"incme": "count"}, "incme"), ({"smokes": "count"}, "'smokes'")],
)
def test_wrong_types_are_refused(types, message):
    with pytest.raises(ValueError, match=message):
        fitted(survey(), types=types)


def test_samples_and_imputations_use_the_names(model):
    rows, z = model.sample(2_000)
    assert list(rows) == list(survey())
    assert set(rows["treatment"]) == {"diet", "drug", "None"}
    assert (model.predict(rows) == z).mean() > 0.95

    X = survey().astype({"visits": float})
    X.loc[:39, "smokes"], X.loc[20:59, ["income", "visits"]] = None, np.nan
    for filled in (model.mixture_.impute(X), model.mixture_.sample_missing(X, 0)):
        assert filled.where(X.notna()).compare(X).empty
        assert (filled["smokes"] == survey()["smokes"])[:40].mean() > 0.65
        assert (filled["income"] > 0).all()
        assert not (filled["visits"] % 1).any()


def test_conditioning_agrees_with_the_joint(model):
    mixture, X = model.mixture_, survey()[:1]
    given, rest = ["smokes", "income"], ["treatment", "insured", "visits"]
    conditional = mixture.condition(X[given].iloc[0].to_dict()).logpdf(X[rest])
    assert_allclose(conditional + mixture.marginal(given).logpdf(X[given]), mixture.logpdf(X))


def test_thousands_of_levels_do_not_hide_the_groups():
    X = survey(30_000)
    X["shop"] = [f"P{code}" for code in np.random.default_rng(1).integers(6_000, size=len(X))]
    model = MixtureModel(range(1, 4), {"shop": "categorical"}, random_state=0).fit(X)
    assert model.best_params_["n_components"] == 2
    shares = X["shop"].value_counts(normalize=True)[list(model.mixture_.levels["shop"])]
    assert_allclose(model.mixture_.parameters["shop"]["probabilities"], [shares] * 2, 1e-6)
    assert model.mixture_.logpdf(X).sum() == pytest.approx(model.log_likelihood_)
    assert model.n_parameters_ == fitted(X.drop(columns="shop")).n_parameters_ + len(shares) - 1


@parametrize_with_checks(
    [MixtureModel(range(1, 3), covariance_types="diag")],
    expected_failed_checks=lambda _: {
        "check_parameters_default_constructible": "it allows no range as a default",
        "check_fit1d": "a flat array is one column",
    },
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)
