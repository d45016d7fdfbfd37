"""Dates and times of SPSS, Stata and SAS: numbers that only their display format tells apart."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

_DAY, _SECOND, _MILLISECOND = timedelta(days=1), timedelta(seconds=1), timedelta(milliseconds=1)
_MICROSECOND = timedelta(microseconds=1)
_GREGORIAN, _SIXTIES, _UNIX = datetime(1582, 10, 14), datetime(1960, 1, 1), datetime(1970, 1, 1)


class Clock(NamedTuple):
    """A column counts steps since an origin, and is shown as `dtype`."""

    origin: datetime
    step: timedelta
    dtype: pl.DataType

    def holds(self, counts: pl.Series) -> pl.Series:
        """Whether each count lies in the years 1 to 9999. A duration may be as long."""
        first, last = datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59)
        low, high = ((end - self.origin) / self.step for end in (first, last))
        return counts.is_between(low, high)

    def within_a_day(self, counts: pl.Series) -> bool:
        return counts.is_between(0, _DAY / self.step, closed="left").all()

    def read(self, counts: pl.Series) -> pl.Series:
        """Convert the counts, with null for those that the calendar does not hold."""
        counts = counts.cast(pl.Float64)
        counts, size = counts.set(~self.holds(counts), None), self.step // _MICROSECOND
        # A float has too few digits for all the microseconds since 1582.
        elapsed = counts.floor().cast(pl.Int64) * size + (counts % 1 * size).round().cast(pl.Int64)
        if self.dtype == pl.Duration:
            return elapsed.cast(self.dtype)
        moments = elapsed + (self.origin - _UNIX) // _MICROSECOND
        return moments.cast(pl.Datetime()).cast(self.dtype)


# For each family of display formats, its clock. Weekdays, months and the like stay numbers.
_SPSS = {
    "[AEJS]?DATE|MOYR|QYR|WKYR": Clock(_GREGORIAN, _SECOND, pl.Date()),
    "DATETIME|YMDHMS": Clock(_GREGORIAN, _SECOND, pl.Datetime()),
    "[DM]?TIME": Clock(_GREGORIAN, _SECOND, pl.Duration()),
    "WKDAY|MONTH": None,
}
_STATA = {
    "%-?T?D.*": Clock(_SIXTIES, _DAY, pl.Date()),
    "%-?TC.*": Clock(_SIXTIES, _MILLISECOND, pl.Datetime()),
    "%-?T[^CD].*": None,
}
_ISO = "([BEN]|IS|ND)8601"
_SAS = {
    "DATE|DAY|DOWNAME|JUL(DATE|DAY|IAN)|MON(NAME|TH|YY)|QTRR?|YEAR|YYMON|WORDDAT[EX]"
    "|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYQZ|WEEK(DAT[EX]|DAY)|(YY)?WEEK[UVW]"
    f"|{_ISO}DA|NLDATE[A-Z]*|[A-Z]{{3}}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|PDJUL[GI]|HE?B?DATE|MINGUO"
    "|NENGO|JNENGOW?|JDATE(MDW?|MON|QRW|SEMW?|WK|YDW?|YMD?W?)": Clock(_SIXTIES, _DAY, pl.Date()),
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|TOD|TIMEAMPM|TWMDY"
    f"|{_ISO}(D[NTXZ]|LX)|NLDATM[A-Z]*|NLTIMAP|[A-Z]{{3}}DFDT|J(DATEY|NENGO)TW?": Clock(
        _SIXTIES, _SECOND, pl.Datetime()
    ),
    f"TIME|HHMM|HOUR|MMSS|{_ISO}(T[MXZ]|LZ)|NLTIME|JTIME(H|HM|HMS|HW|MW|SW)": Clock(
        _SIXTIES, _SECOND, pl.Duration()
    ),
}
_FAMILIES: dict[str, Mapping[str, Clock | None]] = {
    "sav": _SPSS,
    "por": _SPSS,
    "dta": _STATA,
    "sas7bdat": _SAS,
    "xport": _SAS,
}


def clocks_of(kind: str, formats: dict[int, str]) -> dict[int, Clock | None]:
    """Pick the columns whose display format shows a date or a time, with their clocks."""
    return {
        j: clock
        for j, form in formats.items()
        for family, clock in _FAMILIES[kind].items()
        if re.fullmatch(rf"({family})\d*\.?\d*", form.upper())
    }
