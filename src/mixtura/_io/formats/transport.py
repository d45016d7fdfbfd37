"""Where the first data set of a SAS transport file ends, which pyreadstat does not check.

The file is a run of 80-byte records. A data set has header records, and then its rows, with
spaces to fill the last record. Only version 8 may say how many rows there are.
"""

import mmap
import re
from typing import IO, NamedTuple

_RECORD = 80
_HEADER = re.compile(rb"HEADER RECORD\*{7}(LIB|MEMB|OBS)[A-Z8 ]+HEADER RECORD!{7}")


class Extent(NamedTuple):
    n_rows: int  # Of the first data set.
    n_data_sets: int


def transport_extent(stream: IO[bytes], row_bytes: int) -> Extent:
    """Count the rows and the data sets, and refuse a file that was cut short."""
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        headers = [(m.start(), m[1]) for m in _HEADER.finditer(content) if not m.start() % _RECORD]
        start = next((place + _RECORD for place, kind in headers if kind == b"OBS"), len(content))
        end = next((place for place, _ in headers if place >= start), len(content))
        last = content[max(end - _RECORD + 1, start) : end]
        filled = end - start - (len(last) - len(last.rstrip(b" ")))
        declared = content[start - 32 : start - 17].strip()
        n_rows = (declared.isdigit() and int(declared)) or -(-filled // max(row_bytes, 1))
        if len(content) % _RECORD or start + n_rows * row_bytes > end:
            raise ValueError(
                "The xport file cannot be read: it was cut short; copy or save it again."
            )
    return Extent(n_rows, sum(kind == b"MEMB" for _, kind in headers))
