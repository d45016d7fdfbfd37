"""How a fitted file was read, so that the next one is read alike. It is saved with the model."""

from dataclasses import asdict, dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Precedent:
    """What was given in flags, and a decimal mark that the cells showed and a new file may not."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    keep_rows: bool = False
    keep_codes: bool = False

    def as_json(self) -> dict[str, Any]:
        return {
            name: value for name, value in asdict(self).items() if value != getattr(Precedent, name)
        }

    @staticmethod
    def from_json(saved: object) -> "Precedent":
        """Unknown fields are ignored, as in the rest of the model file."""
        if not isinstance(saved, dict):
            raise ValueError('its "reading" must be an object.')
        names = [field.name for field in fields(Precedent)]
        known = {name: saved[name] for name in names if saved.get(name) is not None}
        for name, value in known.items():
            if not _is_valid(name, value):
                raise ValueError(f'its "reading" cannot have {value!r} as "{name}".')
        return Precedent(tuple(known.pop("missing", ())), **known)


def _is_valid(name: str, value: object) -> bool:
    if name == "missing":
        return isinstance(value, list) and all(isinstance(text, str) for text in value)
    if name == "decimal":
        return value in (".", ",")
    return type(value) is {"header_row": int, "keep_rows": bool, "keep_codes": bool}.get(name, str)
