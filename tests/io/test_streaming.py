"""Large inputs, with batches and spools made small, and tables as the input of a fit."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixtura import GaussianMixture, _progress, read_table
from mixtura._io.spool import converted
from tests.io.files import said, with_cell
from tests.support import blobs

pytestmark = pytest.mark.usefixtures("small_batches")

X, z = blobs(n=300, d=2, K=2)
FRAME = pl.DataFrame({"id": np.random.default_rng(0).permutation(300), "a": X[:, 0], "b": X[:, 1]})
ROWS = FRAME.write_csv().splitlines()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_large_file_is_mapped_and_reports_progress(tmp_path, suffix):
    frame, heard = FRAME.with_columns(note=pl.format('a,\n"{}"', "id")), []
    getattr(frame, f"write_{suffix}")(path := tmp_path / f"a.{suffix}")
    with _progress.listening(lambda task, done, total: heard.append(done)):
        table = read_table(path)
    assert isinstance(table.X, np.memmap)
    assert_array_equal(table.X, X)
    assert heard[0] < heard[-1] == len(X)
    batches = list(table.cells())
    assert len(batches) > 1
    assert pl.concat(batches).cast(frame.schema).equals(frame)


def test_text_is_parsed_once(read, tmp_path):
    table = read([*ROWS, "Total,1,2"])
    (tmp_path / "data.csv").unlink()
    assert pl.concat(table.cells()).cast(FRAME.schema).equals(FRAME)


@pytest.mark.parametrize(
    ("cell", "message"),
    [("oops", "Line 290, column 'b'"), ("1,2", "Line 290 has 4"), ('"1', "Line 290 opens")],
)
def test_a_late_fault_is_found(read, cell, message):
    with pytest.raises(ValueError, match=message):
        read(with_cell(290, 2, cell, ROWS))


def test_late_rows_settle_what_the_first_left_open(read):
    rows = ["n;a;late", *(f"{i};1,{i + 100};" for i in range(200)), "7;2,5;3"]
    table = read(rows)
    assert table.columns == ("n", "a", "late")
    assert table.X[0, 1] == 1.1


def test_a_late_change_of_encoding_is_refused(read):
    with pytest.raises(ValueError, match="--encoding"):
        read([*ROWS, "출처: 통계청"], saved_as="cp949")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "cp949"])
def test_the_sample_for_the_encoding_ends_on_a_whole_character(read, encoding):
    table = read([f"{row},서울특별시 강남구" for row in ROWS], saved_as=encoding)
    assert "'서울특별시 강남구': text" in said(table)


def test_integers_become_floats_on_disk(tmp_path):
    np.save(tmp_path / "a.npy", whole := np.arange(600, dtype=np.int16).reshape(-1, 3))
    floats = converted(np.load(tmp_path / "a.npy", mmap_mode="r"), lambda rows: rows.astype(float))
    assert isinstance(floats, np.memmap)
    assert_array_equal(floats, whole.astype(float), strict=True)


@pytest.mark.filterwarnings("ignore:Left out")
def test_every_route_gives_the_fit_of_the_arrays(tmp_path):
    weights, labels = (
        1 + np.arange(300) % 3,
        [f"c{k}" if i % 9 == 0 else None for i, k in enumerate(z)],
    )
    frame = FRAME.with_columns(w=weights, kind=pl.Series(labels))
    frame.write_csv(text := tmp_path / "a.csv")
    frame.write_parquet(parquet := tmp_path / "a.parquet")

    def fit(X, weights=None, labels=None):
        return GaussianMixture(2, random_state=0).fit(X, sample_weight=weights, labels=labels)

    expected = fit(X, weights, labels)
    fits = [
        fit(source, "w", "kind")
        for source in (text, parquet, pl.scan_parquet(parquet), frame.lazy())
    ]
    for model in [*fits, fit(read_table(text, weights="w", labels="kind"))]:
        assert_allclose(model.means_, expected.means_, rtol=1e-9)
        assert (model.mixture_.columns, model.mixture_.classes) == (("a", "b"), ("c0", "c1"))
        assert_array_equal(
            model.predict(read_table(text, columns=["b", "w", "a"])), expected.predict(X)
        )


def test_a_late_letter_in_a_file_that_starts_as_ascii(read):
    table = read([f"{row},{'café' if i == 300 else 'bar'}" for i, row in enumerate(ROWS)])
    assert pl.concat(table.cells())["bar"][-1] == "café"
