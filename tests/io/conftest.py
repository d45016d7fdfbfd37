import pytest

from mixtura import read_table
from mixtura._io import spool
from mixtura._io.formats import text


@pytest.fixture
def read(tmp_path):
    """Save lines of text, and read them back."""

    def read(lines, *, saved_as="utf-8", ending="\n", **options):
        path = tmp_path / "data.csv"
        path.write_bytes("".join(line + ending for line in lines).encode(saved_as))
        return read_table(path, **options)

    return read


@pytest.fixture
def small_batches(monkeypatch):
    """Small files then take the way of large ones."""
    monkeypatch.setattr(spool, "_BATCH_CELLS", 64)
    monkeypatch.setattr(spool, "_MOST_BYTES_IN_MEMORY", 256)
    monkeypatch.setattr(text, "_MOST_BATCH_LINES", 32)
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 1024)
