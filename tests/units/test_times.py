"""Long tables as people type them: the spellings of a time, and an odd cell in the first row."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from mixtura import GrowthMixture, read_table
from mixtura._model.units import Steps
from mixtura._sources.units import times_of, units_of

DAYS = [date(2020, 1, 6), date(2020, 2, 1), date(2020, 3, 25), date(2021, 1, 2)]
SPELLINGS = "%Y-%m-%d|%Y/%m/%d|%Y%m%d|%d/%m/%Y|%m/%d/%Y|%d.%m.%y|%d-%b-%Y|%B %d, %Y|%d/%m/%Y 00:00"


@pytest.mark.parametrize("spelling", SPELLINGS.split("|"))
def test_every_spelling_of_a_date_gives_the_same_curve(spelling, tmp_path):
    y = np.random.default_rng(0).normal(size=12)
    rows = pl.DataFrame({"who": np.arange(12) // 4, "day": DAYS * 3, "y": y})
    rows.write_csv(path := tmp_path / "rows.csv", date_format=spelling, quote_style="always")
    model = GrowthMixture(1, 1, "none").fit("day", "y", "who", data=path)
    line = np.polyfit(rows["day"].cast(int), y, 1)
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx(line)


def test_numbers_in_text_offsets_and_gaps():
    found = times_of(["1", "2.5", "NA", "2020"], 4, complete=False)
    assert found == pytest.approx([1, 2.5, np.nan, 2020], nan_ok=True)
    zoned = pd.Series(pd.to_datetime(["2020-01-06 01:00", None]).tz_localize("Europe/Paris"))
    for times in (zoned, ["2020-01-06T01:00+01:00", None], [DAYS[0], None]):
        wanted = np.array([DAYS[0], None], "datetime64[us]")
        assert np.array_equal(times_of(times, 2, complete=False), wanted, equal_nan=True)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["01/02/2020", "01/03/2020"], "whether the day or the month comes first"),
        (["13/02/2020", "02/13/2020"], "day comes first in the time '13/02/2020'"),
        (["1", "baseline"], "'baseline' in row 2"),
        (["2020-01-06", "7"], "'7' in row 2"),
        (["Dec", "Jan"], "or no time"),
        (["2020-01-06", "2020-02-30"], "'2020-02-30' in row 2"),
    ],
)
def test_unclear_times_are_named(times, cause):
    with pytest.raises(ValueError, match=cause):
        times_of(times, 2)


def test_a_first_row_with_an_odd_cell_is_no_header(tmp_path):
    rows = "".join(f"c{i // 3},2020-01-{i % 3 + 10},{40 + i / 7:.1f}\n" for i in range(1, 60))
    (path := tmp_path / "rows.csv").write_text(f"child,day,score\nc0,2020-01-10,about 46.9\n{rows}")
    with pytest.raises(ValueError, match=r"Line 2, column 'score' holds 'about 46\.9'"):
        read_table(path, columns=["score"])


@pytest.mark.parametrize("frequency", ["h", "D", "W", "4W", "MS", "ME", "QS", "YS"])
def test_a_skipped_date_is_a_step(frequency):
    kept = [0, 1, 2, 4, 5, 6, 7, 10, 11, 12, 13]
    dates = pd.date_range("2020-01-01", periods=14, freq=frequency).to_numpy()[kept]
    steps = Steps.of(units := units_of(None, 11, are_rows=False), dates)
    assert steps.of_rows.tolist() == kept
    assert Steps.of(units, dates, steps.interval).of_rows.tolist() == kept


def test_weekends_are_no_steps_of_a_series_of_weekdays():
    dates = pd.bdate_range("2020-01-01", periods=30).to_numpy()
    assert len(Steps.of(units_of(None, 30, are_rows=False), dates).starts) == 30
