"""How a table holds rows that belong together, and the model files that record it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mixtura._arrays import Floats, Integers
from mixtura._io.read_options import ReadOptions
from mixtura._model import document
from mixtura._model.covariates import ConditionalMixture
from mixtura._model.design import schema_as_json, schema_from_json
from mixtura._model.markov import HiddenMarkov
from mixtura._model.regression import RegressionMixture, Visits
from mixtura._model.units import Steps, Units
from mixtura._rows import Block
from mixtura._schema.schema import Schema

KINDS = document.REGRESSION, document.GROWTH, document.CHAIN, document.LOGIT


@dataclass(frozen=True)
class Layout:
    """The columns that have a role. In a wide table, each row is a unit with all its visits."""

    response: Sequence[str] = ()  # Several, if it is wide.
    waves: Sequence[Sequence[str]] = ()  # The columns of each time, in a wide table of a chain.
    unit: str | None = None
    time: str | None = None
    times: Sequence[float] = ()  # Of a wide table's responses, or typical ones of a long table.
    are_dates: bool = False  # Whether a trajectory's times count the days from 1970.
    n_visits: int = 0  # Of a typical unit, or 0 for one series.

    @property
    def n_in_a_row(self) -> int:
        """The visits in a row of the table."""
        return max(len(self.response), len(self.waves), 1)

    @staticmethod
    def from_json(fields: Any) -> "Layout":
        own = Layout(**fields)
        names = [*own.response, *(name for wave in own.waves for name in wave)]
        names += [name for name in (own.unit, own.time) if name is not None]
        is_sound = all(isinstance(name, str) for name in names) and type(own.n_visits) is int
        if not is_sound or not all(type(time) in (int, float) for time in own.times):
            raise ValueError('its "layout" is damaged.')
        return own


class Series(NamedTuple):
    units: Units
    steps: Steps
    time: Any  # Of each row, or None.


class Found(NamedTuple):
    """What a model says of each unit, or in a chain or a mixture of each row."""

    labels: Integers  # −1 for one without a group.
    gamma: Floats
    rows: Block | None = None
    visits: Visits | None = None
    series: Series | None = None


class SavedUnits(NamedTuple):
    """A model that is more than a plain mixture, with how its table was read."""

    kind: str
    model: Any  # A `RegressionMixture`, a `HiddenMarkov` or a `ConditionalMixture`.
    layout: Layout = Layout()
    schema: Schema | None = None  # Of all the columns that were read. Python's `save` has none.
    reading: ReadOptions = ReadOptions()

    @staticmethod
    def read(path: str) -> "SavedUnits | None":
        """Return the file's content, or None if it is of none of these kinds."""
        if not Path(path).is_file():  # A pipe can be read only once.
            return None
        with open(path, "rb") as file:
            start = file.read(100)
        if not any(kind.encode() in start for kind in KINDS):
            return None
        with document.fields_of(path, *KINDS) as fields:
            kind, layout = fields["format"], Layout.from_json(fields.get("layout", {}))
            schema = schema_from_json(fields["table"]) if "table" in fields else None
            reading = ReadOptions.from_json(fields.get("reading", {}))
        loaders: dict[str, Any] = {document.CHAIN: HiddenMarkov, document.LOGIT: ConditionalMixture}
        model = loaders[kind].load(path) if kind in loaders else RegressionMixture.load(path, kind)
        return SavedUnits(kind, model, layout, schema, reading)

    def write(self, path: Path) -> None:
        """Write the model's own file, and add the sections that the command line reads."""
        assert self.schema
        self.model.save(path, *[self.kind] * isinstance(self.model, RegressionMixture))
        more = {"layout": asdict(self.layout), "table": schema_as_json(self.schema)}
        fields = json.loads(path.read_bytes()) | more | {"reading": self.reading.as_json()}
        document.write_fields(path, self.kind, fields)
