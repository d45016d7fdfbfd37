"""New rows that the fit did not foresee cost only themselves, and count as unusual."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mixtura import GaussianMixture, MixtureModel, UnseenLevelWarning
from mixtura._model.mixture import schema_of
from mixtura._model.surprise import surprise
from tests.support import blobs, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::mixtura.SelectionWarning")


@pytest.fixture(scope="module")
def fitted():
    frame, _, types = mixed_table()
    return pd.DataFrame(frame.to_dict()), MixtureModel(2, types, random_state=0).fit(frame)


@pytest.mark.filterwarnings("ignore::mixtura.UnseenLevelWarning")
@pytest.mark.parametrize(("column", "value"), [("town", "Rye"), ("rating", 9999), ("score", 500)])
def test_what_the_fit_never_saw_is_less_likely_than_any_fitted_row(fitted, column, value):
    frame, model = fitted
    scores = model.score_samples(frame)
    likeliest = frame.iloc[[scores.argmax()]]
    assert model.score_samples(likeliest.assign(**{column: value}))[0] < scores.min()


def test_an_unseen_category_keeps_the_group_of_the_other_columns(fitted):
    frame, model = fitted
    with pytest.warns(UnseenLevelWarning, match="'Rye'"):
        found = model.predict(frame.assign(town="Rye"))
    assert_array_equal(found, model.predict(frame.assign(town=None)))


@pytest.mark.parametrize("column", ["income", "spend", "visits", "town"])
def test_a_gap_is_not_unusual(fitted, column):
    frame, model = fitted
    whole, gappy = (
        surprise(model.mixture_, schema_of(model.mixture_).encode(own))
        for own in (frame, frame.assign(**{column: np.nan}))
    )
    assert (gappy > np.quantile(whole, 0.95)).mean() < 0.08


@pytest.mark.parametrize("value", ["twelve", np.inf])
def test_a_gaussian_mixture_scores_the_other_rows_of_a_frame(value):
    frame = pd.DataFrame(blobs(100, 2, 2)[0], columns=["a", "b"])
    model, new = GaussianMixture(2, random_state=0).fit(frame), frame.astype({"b": type(value)})
    new.loc[3, "b"] = value
    with pytest.warns(UserWarning, match="for 1 row"):
        found = model.predict(new)
    assert_array_equal(found, np.where(np.arange(100) == 3, -1, model.predict(frame)))
