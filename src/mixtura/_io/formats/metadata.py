"""What pyreadstat does not report: SPSS's weight variable, and where a SAS data set ends.

SPSS's layouts are in the PSPP Developers Guide: "System File Format" and "Portable File Format".
"""

import io
import mmap
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

_SAV_HEADER = 176  # Bytes.
_VARIABLE_RECORD = 2
_POR_FIELD = re.compile(r" *([0-9A-T]+)/")  # A number in base 30, or the length of a string.
_RECORD = 80
_HEADER = re.compile(rb"HEADER RECORD\*{7}(LIB|MEMB|OBS)[A-Z8 ]+HEADER RECORD!{7}")


def weight_variable(kind: str, stream: IO[bytes], numeric: Mapping[int, str]) -> dict[int, str]:
    """Give the reason to set aside the column that SPSS weights by, if there is one."""
    if kind not in ("sav", "por"):
        return {}
    weight = _sav_weight(stream, list(numeric.values())) if kind == "sav" else _por_weight(stream)
    reason = f"the file's weight variable, which --weights {weight} applies"
    return {j: reason for j, name in numeric.items() if name == weight}


def _sav_weight(stream: IO[bytes], numeric: Sequence[str]) -> str | None:
    """Find the weight variable among the names of the numeric ones, in the file's order."""
    stream.seek(0)
    header = stream.read(_SAV_HEADER)
    order = "<" if struct.unpack_from("<i", header, 64)[0] in (2, 3) else ">"
    (weight_slot,) = struct.unpack_from(f"{order}i", header, 76)
    slots = (slot for slot, width in enumerate(_widths(stream, order), 1) if width == 0)
    return dict(zip(slots, numeric, strict=False)).get(weight_slot)


def _por_weight(stream: IO[bytes]) -> str | None:
    """Find the name of the weight variable in a portable file."""
    stream.seek(0)
    text = "".join(line.decode("latin-1").ljust(80) for line in stream.read(2048).splitlines())
    # The date and the time have no tag. Of the tagged records, 4 and 5 are bare numbers.
    rest, tags = text.partition("SPSSPORT")[2][1:], ["date", "time"]
    while True:
        tag, rest = (tags.pop(0), rest) if tags else (rest[:1], rest[1:])
        if tag == "7" or not (field := _POR_FIELD.match(rest)):  # The variables have begun.
            return None
        end = field.end() + (0 if tag in ("4", "5") else int(field[1], 30))
        if tag == "6":
            return rest[field.end() : end]
        rest = rest[end:]


def _widths(stream: IO[bytes], order: str) -> Iterator[int]:
    """Yield the width that is declared for each 8 bytes of a row. A number has 0."""
    while stream.read(4) == struct.pack(f"{order}i", _VARIABLE_RECORD):
        width, has_label, n_missing = struct.unpack(f"{order}3i16x", stream.read(28))
        (label,) = struct.unpack(f"{order}i", stream.read(4)) if has_label else (0,)
        stream.seek(label + -label % 4 + 8 * abs(n_missing), io.SEEK_CUR)
        yield width


def first_data_set(stream: IO[bytes], header: Any) -> tuple[int, list[str]]:
    """Count the rows of a transport file's first data set, and refuse a file that was cut short.

    The file is a run of 80-byte records. A data set has header records, and then its rows, with
    spaces to fill the last record. Only version 8 may say how many rows there are.
    """
    row_bytes = sum(header.variable_storage_width.values())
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
    n_data_sets = sum(kind == b"MEMB" for _, kind in headers)
    note = (
        f"Read only {header.table_name!r}, the first of the file's {n_data_sets:,} data sets; "
        "to read another, save it in a file of its own."
    )
    return n_rows, [note] if n_data_sets > 1 else []
