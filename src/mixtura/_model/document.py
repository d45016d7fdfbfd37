"""The model file. docs/files.md describes the format; every released version must stay readable."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mixtura._files import PathLike, atomic
from mixtura._model.noise import Noise

FORMAT, VERSION = "mixtura.mixture", 3
_FIELDS = ("columns", "classes", "weights", "means", "covariances", "noise")
_OPTIONAL_FIELDS = ("loadings", "uniquenesses", "degrees_of_freedom", "variables", "schema")


def write(path: PathLike, arguments: dict[str, Any], **sections: Any) -> None:
    """Save the arguments of a `Mixture`, a field to a line.

    Sections hold what the distribution does not depend on, such as how its data was read.
    """
    fields: dict[str, Any] = {"format": FORMAT, "format_version": VERSION}
    arguments = {name: v for name, v in arguments.items() if name != "schema" or v}
    for name in (name for name in (*_FIELDS, *_OPTIONAL_FIELDS) if name in arguments):
        value = arguments[name]
        fields[name] = value.tolist() if isinstance(value, np.ndarray) else value
    fields["noise"] = arguments["noise"] and asdict(arguments["noise"])
    fields |= {name: section for name, section in sections.items() if section}
    lines = (
        f'  "{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in fields.items()
    )
    with atomic(path) as draft:
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


@contextmanager
def opened(path: PathLike) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The arguments of a `Mixture`, and the file's sections. Faults in either blame the file."""
    try:
        yield _read(path)
    except (ValueError, TypeError) as error:
        raise ValueError(f"Cannot read the model file {path}: {error}") from None


def _read(path: PathLike) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        fields = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error}).") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f'it is not a mixtura model, whose "format" is "{FORMAT}".')
    if (version := fields.get("format_version")) not in range(1, VERSION + 1):
        advice = "; upgrade mixtura" if isinstance(version, int) and version > VERSION else ""
        raise ValueError(
            f"its format version is {version!r}, and this release reads 1 to {VERSION}{advice}."
        )
    names: tuple[str, ...] = _FIELDS
    if "loadings" in fields:
        names = tuple("uniquenesses" if name == "covariances" else name for name in _FIELDS)
    if absent := [name for name in names if name not in fields]:
        raise ValueError(f'its field "{absent[0]}" is missing.')
    noise = fields["noise"]
    if noise is not None:
        if not isinstance(noise, dict) or set(noise) != {"weight", "low", "high"}:
            raise ValueError('its "noise" must have just the fields "weight", "low" and "high".')
        noise = Noise(**noise)
    known = (*_FIELDS, *_OPTIONAL_FIELDS)
    arguments = {name: value for name, value in fields.items() if name in known}
    sections = {name: value for name, value in fields.items() if name not in known}
    return arguments | {"noise": noise}, sections
