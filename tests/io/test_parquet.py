"""What Parquet files declare about their columns, and what their folders' names add."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from mixtura import read_table
from mixtura._io.formats.detection import open_grid
from mixtura._io.options import Options
from tests.io.files import NAMES, X, said

FRAME = pd.DataFrame(X, columns=NAMES)
ORDER = ["low", "medium", "high", "top"]
WORDS = [None, *["high", "low", "medium"] * 13]
RATED = FRAME.assign(kind=pd.Categorical(WORDS), rating=pd.Categorical(WORDS, ORDER, ordered=True))


def ordered_columns(path):
    with open_grid(path, Options()) as grid:
        return {grid.names[j]: grid.types[j].categories.to_list() for j in grid.ordered}


def by_arrow(frame, path):
    """With no word from pandas, and with a nested column in front."""
    table = pa.Table.from_pandas(frame).replace_schema_metadata()
    pq.write_table(table.add_column(0, "pair", [[{"a": 1, "b": 2}] * len(frame)]), path)


WRITERS = {
    "pandas": lambda frame, path: frame.to_parquet(path),
    "row groups": lambda frame, path: frame.to_parquet(path, row_group_size=2, compression="zstd"),
    "gzipped": lambda frame, path: path.write_bytes(gzip.compress(frame.to_parquet())),
    "Arrow": by_arrow,
    "Polars": lambda frame, path: (
        pl.from_pandas(frame).cast({"rating": pl.Enum(ORDER)}).write_parquet(path)
    ),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_file_keeps_its_order_of_categories(tmp_path, write):
    write(RATED, path := tmp_path / "a.parquet")
    assert ordered_columns(path) == {"rating": ORDER}
    table = read_table(path, categories=True)
    assert list(table.levels["rating"][:3]) == ORDER[:3]
    assert pl.concat(table.cells())["rating"].to_list() == WORDS


def test_a_folder_keeps_the_order_whoever_wrote_its_parts(tmp_path):
    RATED[:0].to_parquet(tmp_path / "0.parquet")
    RATED[:1].assign(rating=None).to_parquet(tmp_path / "1.parquet")
    fewer = RATED["rating"][1:3].cat.remove_unused_categories()
    RATED[1:3].assign(rating=fewer).to_parquet(tmp_path / "2.parquet")
    WRITERS["Polars"](RATED[3:20], tmp_path / "3.parquet")
    RATED[20:].to_parquet(tmp_path / "4.parquet")
    assert ordered_columns(tmp_path) == {"rating": ORDER}
    assert pl.concat(read_table(tmp_path).cells())["rating"].to_list() == WORDS


def test_no_order_is_made_up(tmp_path):
    RATED.to_parquet(plain := tmp_path / "plain.parquet", use_dictionary=False)
    (folder := tmp_path / "parts").mkdir()
    for index, order in enumerate([ORDER, ORDER[::-1]]):
        part = pl.from_pandas(RATED[20 * index :][:20]).cast({"rating": pl.Enum(order)})
        part.write_parquet(folder / f"{index}.parquet")
    for path in (plain, folder):
        table = read_table(path)
        assert ordered_columns(path) == {}
        assert "'rating' is marked as ordered, but" in said(table)
        assert pl.concat(table.cells())["rating"].to_list() == WORDS


@pytest.mark.parametrize("right", [True, False])
def test_intervals_are_ordered_categories(tmp_path, right):
    bands = pd.cut(FRAME["mass"], [-np.inf, -900, -10.5, 200, 1000, 4000], right=right)
    FRAME.assign(band=bands.astype("interval")).to_parquet(path := tmp_path / "a.parquet")
    used = bands.cat.remove_unused_categories().cat.categories
    assert ordered_columns(path) == {"band": list(map(str, used))}
    cells = pl.concat(read_table(path).cells())["band"]
    assert cells.to_list() == [None if pd.isna(band) else str(band) for band in bands]


def test_the_index_and_the_periods_of_pandas_are_no_measurements(tmp_path):
    frame = FRAME.assign(month=pd.period_range("2020-01", periods=len(X), freq="M"))
    frame.set_index(np.arange(len(X)) ** 3 % 47 // 2).to_parquet(path := tmp_path / "a.parquet")
    table = read_table(path)
    assert table.columns == NAMES
    assert next(table.cells()).write_csv().count("\n") == 1 + len(X)


@pytest.mark.parametrize("above", ["mass=7", "lot=7", "other=7"])
def test_only_folders_inside_the_table_give_columns(tmp_path, above):
    (folder := tmp_path / above / "table").mkdir(parents=True)
    lots = ["007"] * 10 + ["a/b c=d"] * 10 + [None] * 20
    FRAME.assign(lot=lots).to_parquet(folder, partition_cols=["lot"])
    table = read_table(folder)
    cells = pl.concat(table.cells())
    assert (table.columns, cells.columns) == (NAMES, [*NAMES, "lot"])
    assert_array_equal(np.sort(table.X, axis=0), np.sort(X, axis=0))
    assert dict(cells["mass", "lot"].rows()) == dict(zip(X[:, 1], lots, strict=True))


def test_a_stored_column_wins_over_a_folder_s_name(tmp_path):
    (inner := tmp_path / "mass=7" / "lot=1").mkdir(parents=True)
    FRAME[:20].to_parquet(tmp_path / "a.parquet")
    FRAME[20:].to_parquet(inner / "b.parquet")
    table = read_table(tmp_path)
    assert_array_equal(table.X, X)
    assert pl.concat(table.cells())["lot"].to_list() == [None] * 20 + ["1"] * 20
