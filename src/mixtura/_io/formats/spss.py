"""The weight variable of an SPSS file (WEIGHT BY), which pyreadstat does not report.

The layouts are those of the PSPP Developers Guide, under "System File Format" and "Portable
File Format".
"""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from typing import IO

_SAV_HEADER = 176  # Bytes.
_VARIABLE_RECORD = 2
_POR_FIELD = re.compile(r" *([0-9A-T]+)/")  # A number in base 30, or the length of a string.


def sav_weight(stream: IO[bytes], numeric: Sequence[str]) -> str | None:
    """Find the weight variable among the names of the numeric ones, in the file's order."""
    stream.seek(0)
    header = stream.read(_SAV_HEADER)
    order = "<" if struct.unpack_from("<i", header, 64)[0] in (2, 3) else ">"
    (weight_slot,) = struct.unpack_from(f"{order}i", header, 76)
    slots = (slot for slot, width in enumerate(_widths(stream, order), 1) if width == 0)
    return dict(zip(slots, numeric, strict=False)).get(weight_slot)


def por_weight(stream: IO[bytes]) -> str | None:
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
