"""The word 'none' among numbers is 0 where the column shows it, and otherwise a gap."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import MixtureModel, load, read_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COUNTS = [1, 1, 1, 1, 2, 2, 3, 5]


def written(tmp_path, word, **columns):
    frame = pd.DataFrame(
        {name: np.array([word, *own] * 6, object) for name, own in columns.items()}
    )
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    return frame, path


@pytest.mark.parametrize(
    ("word", "values", "expected"),
    [
        ("none", COUNTS, 0),
        ("Nil", [5, 10, 20, 40], 0),
        ("None", COUNTS, 0),
        ("None", [1, 2, 3, 4, 5], np.nan),
        ("none", [0, *COUNTS], np.nan),
        ("none", [18, 25, 47, 80], np.nan),
        ("none", [1.5, 2, 7.25], np.nan),
        ("unknown", COUNTS, np.nan),
    ],
)
def test_a_file_and_a_frame_read_the_word_by_its_column(tmp_path, word, values, expected):
    for source in written(tmp_path, word, visits=values):
        table = read_table(source)
        assert_array_equal(table.X[:, 0], [expected, *values] * 6)
        assert any(" as 0, " in note for note in table.notes) == (expected == 0)
        assert np.isnan(read_table(source, missing=[word]).X[0, 0])


def test_python_s_none_is_a_gap_in_all_columns_if_it_is_one_in_any(tmp_path):
    _, path = written(tmp_path, "None", visits=COUNTS, height=np.linspace(1.5, 1.9, 8))
    assert np.isnan(read_table(path).X[0]).all()


def test_a_saved_model_reads_the_word_in_new_rows_as_the_fit_did(tmp_path):
    frame, _ = written(tmp_path, "none", visits=COUNTS)
    model = MixtureModel(1, "count").fit(frame)
    model.mixture_.save(tmp_path / "model.json")
    new, path = written(tmp_path, "nil", visits=[0, 7])
    expected = model.score_samples(np.array([[0.0], [0], [7]] * 6))
    assert_allclose(load(tmp_path / "model.json").logpdf(new), expected)
    assert_allclose(model.score_samples(path), expected)


@pytest.mark.parametrize(("names", "gaps"), [("height", "NA"), ("height,weight", "NA,unknown")])
def test_a_first_row_of_gaps_is_no_header(tmp_path, names, gaps):
    rows = (",".join([f"{1.5 + i / 10:.1f}"] * len(names.split(","))) for i in range(5))
    (path := tmp_path / "table.csv").write_text("\n".join([names, gaps, *rows]))
    table = read_table(path)
    assert table.columns == tuple(names.split(","))
    assert_allclose(table.X[:, 0], [np.nan, 1.5, 1.6, 1.7, 1.8, 1.9])
