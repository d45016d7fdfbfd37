import numpy as np
import polars as pl
import pytest

from mixtura import GaussianMixtureSearch, Mixture, Noise
from mixtura._plots.scene import Scene
from mixtura._report.findings import percent
from mixtura._report.identities import identities
from mixtura._report.traits import alike_columns, distinction
from mixtura._wording import to_precision
from tests.report.support import AWKWARD_NAMES, Page
from tests.support import faithful


def notebook_tables(value):
    return Page(f'<section id="cell">{value._repr_html_()}</section>')["cell"].tables


def test_a_mixture_shows_as_a_table_with_its_names_as_text():
    noise = Noise(0.25, (0,) * 5, (1,) * 5)
    mixture = Mixture(
        [0.75], [np.arange(5)], [4 * np.eye(5)], columns=AWKWARD_NAMES, classes=["<u>"], noise=noise
    )
    ((header, component, stray),) = notebook_tables(mixture)
    assert header == ["component", "weight", *AWKWARD_NAMES]
    assert component[:4] == ["0 (<u>)", "75.0%", "0.00 ± 2.00", "1.00 ± 2.00"]
    assert stray[:2] == ["noise", "25.0%"]


def test_a_search_shows_its_ranking_and_its_winner():
    search = GaussianMixtureSearch([1, 2], "VVV", random_state=0).fit(faithful())
    ranking, components = notebook_tables(search)
    assert [line[:2] for line in ranking[1:]] == [["2", "VVV"], ["1", "VVV"]]
    assert [line[1] for line in components[1:]] == ["64.4%", "35.6%"]


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (1234.5678, 2.0, "1,234.57"),
        (1234.5678, 900.0, "1,235"),
        (-0.0001, 1.0, "0.00"),
        (1e9 + 0.25, 1.0, "1,000,000,000.25"),
        (3.14159e-12, 2e-12, "3.14e-12"),
        (1e6, 1e-15, "1,000,000"),
        (2.5, 0.0, "2.5"),
    ],
)
def test_a_number_has_the_digits_that_its_spread_supports(value, spread, text):
    assert to_precision(value, spread) == text


def test_a_share_is_never_rounded_to_none_or_all():
    texts = [*map(percent, [0, 1e-5, 0.25, 0.99999, 1])]
    assert texts == ["0.0%", "under 0.1%", "25.0%", "over 99.9%", "100%"]


def test_what_sets_a_component_apart():
    means = [[0, 5], [10, 5], [20, 5]]
    apart = Mixture(np.ones(3) / 3, means, [np.eye(2)] * 3, columns=["age", "height"])
    assert [distinction(Scene.of(apart), k) for k in range(3)] == [
        "has the lowest age (mean 0.00)",
        "has middling age (mean 10.00)",
        "has the highest age (mean 20.00)",
    ]
    nested = Mixture([0.5, 0.5], [0, 0], [1, 9], columns=["age"])
    assert (
        distinction(Scene.of(nested), 1)
        == "has the broader spread in age (standard deviation 3.00)"
    )
    crossed = Mixture([0.5, 0.5], np.zeros((2, 2)), [[[1, r], [r, 1]] for r in (0.9, -0.9)])
    assert distinction(Scene.of(crossed), 0).endswith("differs in how the columns vary together")


def test_ids_are_found_across_batches(monkeypatch):
    frame = pl.DataFrame({"x": range(8), "id": [None, *"bcdefg", "h" * 300]})
    monkeypatch.setattr("mixtura._report.identities._batches", lambda *_: frame.iter_slices(3))
    found = identities(frame, "ID", ["x"], [7, 0, 3, 5])
    assert found == ("id", {0: "", 3: "d", 5: "f", 7: "h" * 200 + "…"})


def test_columns_in_which_the_groups_are_alike():
    means, spreads = [[0, 5, 1], [4, 5.1, 1]], [np.eye(3), np.diag([1, 1, 4])]
    assert alike_columns(Scene.of(Mixture([0.5, 0.5], means, spreads))) == [1]
