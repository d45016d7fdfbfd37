"""Read a new file as the fitted one was read, wherever flags and its own cells leave that open."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mixtura._files import PathLike
from mixtura._io.options import Options, as_options
from mixtura._io.read_options import ReadOptions
from mixtura._io.table import Table, completed, read_present
from mixtura._schema.schema import Schema
from mixtura._wording import listed


def read_alike(source: PathLike, schema: Schema, saved: ReadOptions, **keywords: Any) -> Table:
    """Read the schema's columns. The keywords are those of `read_table`."""
    options, notes = replace(as_options(**keywords), saved=saved), []
    if not set(saved.missing) <= set(options.missing):
        gaps = listed(map(repr, saved.missing), most=12)
        notes.append(
            f"The fitted file had {gaps} as missing, but --missing replaces that."
            if options.missing
            else f"Read {gaps} as missing, as in the fitted file; --missing overrides that."
        )
        options = replace(options, missing=options.missing or saved.missing)
    if saved.keep_rows and not options.keep_rows:
        options = replace(options, keep_rows=True)
        notes.append("Kept any rows that look like totals or comments, as in the fitted file.")
    table, layout = _in_best_layout(source, schema, options)
    if flags := [f"--{name.replace('_', '-')} {value!r}" for name, value in layout.items()]:
        notes.append(f"Read the file with {listed(flags)}, as the fitted file was.")
    return replace(completed(table, schema), notes=(*notes, *table.notes))


def _in_best_layout(
    source: PathLike, schema: Schema, options: Options
) -> tuple[Table, dict[str, Any]]:
    """Read the file in its own layout, or in the fitted file's if that finds more columns."""
    saved = {
        name: value
        for name, value in sorted(options.saved.as_json().items())
        if name in ("encoding", "separator", "header_row") and getattr(options, name) is None
    }
    can_retry = saved and Path(source).expanduser().is_file()  # A pipe can be read only once.
    found, errors = [], []
    for layout in [{}, saved] if can_retry else [{}]:
        try:
            table = read_present(schema, source, replace(options, **layout))
        except ValueError as error:
            errors.append(error)
            continue
        if len(table.columns) >= len(schema):
            return table, layout
        found.append((table, layout))
    if not found:
        raise errors[0]
    return max(found, key=lambda pair: len(pair[0].columns))
