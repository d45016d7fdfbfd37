"""Read a new file as the fitted one was read, wherever flags and its own cells leave that open."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mixtura._files import PathLike
from mixtura._io.options import Options, as_options
from mixtura._io.read_options import ReadOptions
from mixtura._io.table import Table, read_for
from mixtura._schema.schema import Schema
from mixtura._wording import listed


def read_alike(source: PathLike, schema: Schema, saved: ReadOptions, **keywords: Any) -> Table:
    """Read the schema's columns. The keywords are those of `read_table`."""
    options, notes = _with_gaps(replace(as_options(**keywords), saved=saved))
    if saved.keep_rows and not options.keep_rows:
        options = replace(options, keep_rows=True)
        notes.append("Kept any rows that look like totals or comments, as in the fitted file.")
    try:
        table = read_for(schema, source, options)
    except ValueError as error:
        # A new file is often laid out otherwise, so the old layout is only the second try.
        layout = _layout(options)
        if not layout or not Path(source).expanduser().is_file():  # A pipe has been used up.
            raise
        try:
            table = read_for(schema, source, replace(options, **layout))
        except ValueError:
            raise error from None
        flags = listed(f"--{name.replace('_', '-')} {value!r}" for name, value in layout.items())
        notes.append(f"Read the file with {flags}, as the fitted file was.")
    return replace(table, notes=(*notes, *table.notes))


def _with_gaps(options: Options) -> tuple[Options, list[str]]:
    missing = options.saved.missing
    gaps = listed(map(repr, missing), most=12)
    if set(missing) <= set(options.missing):
        return options, []
    if options.missing:
        return options, [f"The fitted file had {gaps} as missing, but --missing replaces that."]
    note = f"Read {gaps} as missing, as in the fitted file; --missing overrides that."
    return replace(options, missing=missing), [note]


def _layout(options: Options) -> dict[str, Any]:
    saved = options.saved.as_json()
    names = (name for name in ("encoding", "separator", "header_row") if name in saved)
    return {name: saved[name] for name in names if getattr(options, name) is None}
