"""How a fitted file was read, so that the next one is read alike. It is saved with the model."""

from dataclasses import asdict, dataclass, fields
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options that a fit was given, and a decimal mark that its cells showed."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None  # A model file has its name.
    keep_rows: bool = False
    keep_codes: bool = False

    def as_json(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in asdict(self).items()
            if value != getattr(ReadOptions, name)
        }

    @staticmethod
    def from_json(saved: object) -> "ReadOptions":
        """Read the model file's section, and ignore unknown fields."""
        if not isinstance(saved, dict):
            raise ValueError('its "reading" must be an object.')
        names = [field.name for field in fields(ReadOptions)]
        known = {name: saved[name] for name in names if saved.get(name) is not None}
        for name, value in known.items():
            if not _is_valid(name, value):
                raise ValueError(f'its "reading" cannot have {value!r} as "{name}".')
        return ReadOptions(missing=tuple(known.pop("missing", ())), **known)


def _is_valid(name: str, value: object) -> bool:
    if name == "missing":
        return isinstance(value, list) and all(isinstance(text, str) for text in value)
    if name == "decimal":
        return value in (".", ",")
    return type(value) is {"header_row": int, "keep_rows": bool, "keep_codes": bool}.get(name, str)
