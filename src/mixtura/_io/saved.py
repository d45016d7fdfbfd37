"""A model file with all its sections, and the file that lists one model for each level."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Integers
from mixtura._files import PathLike
from mixtura._fit.naming import checked_names
from mixtura._io.read_options import ReadOptions
from mixtura._model import document
from mixtura._model.calibration import Calibration
from mixtura._model.mixture import Mixture, arguments_of
from mixtura._model.training import Training

INDEX_FORMAT = "mixtura.index"

SURVEY = ("weights", "weight_type", "strata", "psu")

_SECTIONS = ("clusters", "cluster_names", "training", "calibration")


@dataclass(frozen=True, eq=False)
class SavedModel:
    mixture: Mixture
    reading: ReadOptions = ReadOptions()  # noqa: RUF009
    clusters: tuple[int, ...] | None = None  # Each component's group. None: each is its own.
    training: Training | None = None
    calibration: Calibration | None = None
    error_columns: Mapping[str, str] | None = None  # For each column that had measurement errors.
    names: tuple[str, ...] | None = None  # The user's, for each group.
    survey: Mapping[str, str] | None = None  # The fit's `SURVEY` flags, which `relate` repeats.

    @property
    def groups(self) -> Integers:
        return np.array(self.clusters or range(self.mixture.n_components))

    @staticmethod
    def read(path: PathLike) -> "SavedModel":
        with document.opened(path) as (arguments, sections):
            mixture = Mixture(**arguments)
            clusters, names, training, calibration = map(sections.get, _SECTIONS)
            K = mixture.n_components
            clusters = None if clusters is None else _checked_clusters(clusters, K)
            return SavedModel(
                mixture,
                ReadOptions.from_json(sections.get("reading", {})),
                clusters,
                None if training is None else Training.from_json(training, mixture.n_columns),
                None if calibration is None else Calibration.from_json(calibration),
                _texts(sections, "error_columns"),
                None if names is None else checked_names(names, max(clusters or [K - 1]) + 1),
                {key: own for key, own in _texts(sections, "survey").items() if key in SURVEY},
            )

    def write(self, path: PathLike) -> None:
        document.write(
            path,
            arguments_of(self.mixture),
            clusters=self.clusters,
            cluster_names=self.names,
            error_columns=self.error_columns,
            survey=self.survey,
            reading=self.reading.as_json(),
            training=self.training and self.training.as_json(),
            calibration=self.calibration and self.calibration.as_json(),
        )


class Index(NamedTuple):
    """What `mixtura fit --by` writes in the place of one model."""

    by: str
    models: Mapping[str, str]  # For each level, its file, from the index's own folder.

    @staticmethod
    def read(path: PathLike) -> "Index | None":
        """Return the index, or None for any other file."""
        if not Path(path).is_file():  # A pipe can be read only once.
            return None
        with open(path, "rb") as file:
            if INDEX_FORMAT.encode() not in (start := file.read(100)):
                return None
            try:
                fields = json.loads(start + file.read())
                (first, *others) = ((level, str(name)) for level, name in fields["models"].items())
                return Index(str(fields["by"]), dict([first, *others]))
            except (ValueError, KeyError, TypeError, AttributeError):
                raise ValueError(f"The list of models in {path} is damaged; fit again.") from None

    def write(self, path: Path) -> None:
        fields = {"format": INDEX_FORMAT, "format_version": 1} | self._asdict()
        path.write_text(json.dumps(fields, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _checked_clusters(clusters: object, K: int) -> tuple[int, ...]:
    if isinstance(clusters, list) and len(clusters) == K:  # noqa: SIM102
        if all(type(cluster) is int and 0 <= cluster < K for cluster in clusters):
            return tuple(clusters)
    raise ValueError(f'its "clusters" must give each component a number from 0 to {K - 1}.')


def _texts(sections: Mapping[str, object], section: str) -> dict[str, str]:
    names = sections.get(section, {})
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise ValueError(f'its "{section}" must be an object whose values are names.')
    return names
