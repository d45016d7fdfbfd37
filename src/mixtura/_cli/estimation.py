"""From a request and its tables to fitted results."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mixtura._cli.reading import Input
from mixtura._cli.request import ALL, Request
from mixtura._cli.scheduler import cluster_at
from mixtura._data.dataset import Dataset
from mixtura._engine import compiling
from mixtura._fit.entry import fit, fit_each
from mixtura._fit.result import Result
from mixtura._fit.specification import DEFAULT_SIZES, Priors, Procedure, Specification
from mixtura._fit.window import window_of
from mixtura._model.variables import AUTO
from mixtura._rows import UNKNOWN
from mixtura._schema.names import expand_keys, find_columns
from mixtura._search import policy
from mixtura._sources.checkpoint import resumable
from mixtura._sources.opening import Opened, open_rows
from mixtura._wording import counted

_NEW_CLASSES = 3  # A search may find so many beyond those that are labelled.


@contextmanager
def fitted(
    whole: Input, parts: Sequence[Input], request: Request, checkpoint: Path | None
) -> Iterator[list[Result | Exception]]:
    """Yield each part's result, or why it has none. A checkpoint lasts until the block ends."""
    specification, weight_type = specification_of(request, whole), request.kind_of_weights
    procedure = Procedure(
        request.seed, sets_strays_aside=True, joins_components=not request.names_model
    )
    if len(parts) > 1 and whole.table.weights is not None:  # They mean the same in every level.
        everything = Dataset.of(open_rows(whole.table).source, partial=True)
        weight_type = everything.weighted(weight_type).weighting.type or weight_type

    with ExitStack() as fitting:
        with cluster_at(request.scheduler) as send:
            opened = (open_rows(part.table, device=request.device, keep=True) for part in parts)
            found = [_dataset(send(rows), weight_type) for rows in opened]
            sound = [data for data in found if isinstance(data, Dataset)]
            results: list[Result | Exception]
            if len(parts) == len(sound) == 1:
                specification = _in_window(specification, sound[0], request, whole)
                data, _ = fitting.enter_context(resumable(sound[0], checkpoint, request.seed))
                work = data.n_weighted * specification.works(data.n_columns)[1]
                with compiling.avoided(not specification.criterion and work < policy.TINY_FIT):
                    results = [fit(data, specification, procedure)]
            elif request.bin_width or request.truncate:
                results = [_alone(own, specification, procedure, request, whole) for own in sound]
            else:
                results = fit_each(sound, specification, lambda: procedure)
        each = iter(results)
        yield [next(each) if isinstance(own, Dataset) else own for own in found]


def _in_window(
    asked: Specification, data: Dataset, request: Request, whole: Input
) -> Specification:
    """Return the specification with the bins and the limits of the flags."""

    def by_column(given: Mapping[str, Any]) -> Any:
        if not given or "" in given:
            return given.get("")
        named = expand_keys(given, whole.table._grid.names)
        return dict(zip(find_columns([*named], whole.table.columns), named.values(), strict=True))

    return replace(
        asked, window=window_of(data, by_column(request.bin_width), by_column(request.truncate))
    )


def _alone(
    data: Dataset, asked: Specification, procedure: Procedure, request: Request, whole: Input
) -> Result | Exception:
    try:
        return fit(data, _in_window(asked, data, request, whole), procedure)
    except ValueError as error:
        return error


def _dataset(rows: Opened, weight_type: str) -> Dataset | Exception:
    try:
        return Dataset.of(rows.source, rows.schema, rows.classes, weight_type=weight_type)
    except ValueError as error:
        return error


def _sizes(request: Request, data: Input) -> range:
    """Return the values of K to try: those of -k that the rows and their labels allow."""
    table, n_known = data.table, data.n_classes
    labels, _ = table.labels_among()
    n_rows = len(table.X) if table.weights is None else int(np.count_nonzero(table.weights))
    if not n_rows:
        raise ValueError("No row has a weight above zero; check the column of --weights.")
    if request.sizes is None:
        all_labelled = labels is not None and labels.min() != UNKNOWN
        most = n_known if all_labelled else max(DEFAULT_SIZES[-1], n_known + _NEW_CLASSES)
        return range(max(n_known, 1), max(min(most, n_rows), n_known) + 1)

    least, most = request.sizes[0], request.sizes[-1]
    if least > n_rows:
        raise ValueError(
            f"{counted(least, 'component')} cannot be fitted to {counted(n_rows, 'row')}; "
            "give a smaller -k."
        )
    if most < n_known:
        raise ValueError(
            f"The labels in {request.labels!r} need {counted(n_known, 'component')}, "
            f"but -k allows {most}; raise it, or leave it out."
        )
    return range(max(least, n_known), most + 1)


def specification_of(request: Request, data: Input) -> Specification:
    families, sizes = request.families, _sizes(request, data)
    if request.bayesian:
        return Specification((sizes[-1],), families, priors=Priors())
    is_one = len(sizes) == len(families) == 1 and ALL not in families
    is_one = is_one and not data.variables and not request.min_share
    return Specification(
        tuple(sizes),
        None if ALL in families else families,
        None if is_one else request.criterion or "bic",
        noise=request.noise,
        prior=request.prior,
        min_share=request.min_share or 0.0,
        n_factors=request.factors if isinstance(request.factors, int) else None,
        variables=data.variables,
        on_device=request.device is not None,
        tails=request.tails or (AUTO if data.variables else "normal"),
        structure=request.structure,
        is_open_ended=request.sizes is None and len(sizes) > 1 and not request.names_model,
    )
