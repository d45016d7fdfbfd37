"""The model file. docs/model-file.md describes it; every released version must stay readable."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mixtura._arrays import Floats, read_only
from mixtura._files import PathLike, atomic
from mixtura._model.noise import Noise

FORMAT, VERSION = "mixtura.mixture", 3
CHAIN, LOGIT = "mixtura.hidden-markov", "mixtura.mixture-with-covariates"
REGRESSION, GROWTH = "mixtura.regression", "mixtura.growth"
CLASSIFIER, REGRESSOR = "mixtura.classifier", "mixtura.regressor"
# What each format holds, and what opens it. Read as a plain mixture, it would be another model.
_KINDS = {
    FORMAT: ("a plain mixture", "mixtura.load"),
    CHAIN: ("a hidden Markov model", "HiddenMarkovModel.load"),
    LOGIT: ("a mixture with covariates", "ConditionalMixture.load"),
    REGRESSION: ("a mixture of regressions", "LatentClassRegression.load"),
    GROWTH: ("a growth mixture", "GrowthMixture.load"),
    CLASSIFIER: ("a classifier", "MixtureClassifier.load"),
    REGRESSOR: ("a regressor", "MixtureRegressor.load"),
}
_FIELDS = ("columns", "classes", "weights", "means", "covariances", "noise")
_OPTIONAL_FIELDS = (
    "loadings",
    "uniquenesses",
    "degrees_of_freedom",
    "variables",
    "schema",
    "likeness",
)


def write(path: PathLike, arguments: dict[str, Any], kind: str = FORMAT, **sections: Any) -> None:
    """Save the arguments of a `Mixture`.

    Sections hold the rest: how its data was read, or in another kind of file, its p(z).
    """
    arguments = {name: v for name, v in arguments.items() if name != "schema" or v}
    fields = {name: arguments[name] for name in (*_FIELDS, *_OPTIONAL_FIELDS) if name in arguments}
    fields["noise"] = arguments["noise"] and asdict(arguments["noise"])
    write_fields(path, kind, fields | {name: own for name, own in sections.items() if own})


def write_fields(path: PathLike, kind: str, fields: dict[str, Any]) -> None:
    """Save a model file of this kind, a field to a line."""
    lines = (
        f'  "{name}": {json.dumps(value, ensure_ascii=False, default=np.ndarray.tolist)}'
        for name, value in ({"format": kind, "format_version": VERSION} | fields).items()
    )
    with atomic(path) as draft:
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


@contextmanager
def opened(path: PathLike, kind: str = FORMAT) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The arguments of a `Mixture`, and the file's sections. Faults in either blame the file."""
    with fields_of(path, kind) as fields:
        yield _arguments_and_sections(fields)


@contextmanager
def fields_of(path: PathLike, *kinds: str) -> Iterator[dict[str, Any]]:
    """The fields of a model file of one of these kinds. Faults in them blame the file."""
    try:
        yield _read(path, kinds)
    except (ValueError, TypeError) as error:
        raise ValueError(f"Cannot read the model file {path}: {error}") from None


def numbers(fields: dict[str, Any], name: str, *shape: int, least: float = -np.inf) -> Floats:
    """Return a field as finite numbers of this shape, in which −1 stands for any length."""
    values = np.array(fields.get(name), float)
    fits = values.ndim == len(shape) and all(map(lambda a, b: b in (a, -1), values.shape, shape))
    if not fits or not (np.isfinite(values) & (values >= least)).all():
        raise ValueError(f'its field "{name}" is missing or damaged.')
    return read_only(values)


def probabilities(fields: dict[str, Any], name: str, *shape: int) -> Floats:
    """Return a field whose last axis holds probabilities."""
    values = numbers(fields, name, *shape, least=0)
    if not np.allclose(values.sum(axis=-1), 1):
        raise ValueError(f'the probabilities in its field "{name}" do not sum to 1.')
    return values


def _read(path: PathLike, kinds: tuple[str, ...]) -> dict[str, Any]:
    try:
        fields = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error}).") from None
    if not isinstance(fields, dict) or (kind := str(fields.get("format"))) not in _KINDS:
        raise ValueError(f'it is not a mixtura model, whose "format" is "{kinds[0]}".')
    if kind not in kinds:
        raise ValueError("it holds {}; open it with {}.".format(*_KINDS[kind]))
    if (version := fields.get("format_version")) not in range(1, VERSION + 1):
        advice = "; upgrade mixtura" if isinstance(version, int) and version > VERSION else ""
        raise ValueError(
            f"its format version is {version!r}, and this release reads 1 to {VERSION}{advice}."
        )
    return fields


def _arguments_and_sections(fields: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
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
