"""From a request and its table to a result, and to its bootstraps."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from mixtura import _progress
from mixtura._cli.reading import Input
from mixtura._cli.request import ALL, Request
from mixtura._cli.scheduler import placed
from mixtura._cli.terminal import note, warn
from mixtura._data.dataset import Dataset
from mixtura._em import compiled
from mixtura._fit.calibration import calibrate
from mixtura._fit.entry import fit
from mixtura._fit.result import Result
from mixtura._fit.specification import Priors, Procedure, Specification
from mixtura._fit.strays import FEWEST_ROWS_OF_A_GROUP
from mixtura._io.saved import SavedModel
from mixtura._io.table import Table
from mixtura._model.mixture import only, variables_of
from mixtura._model.support import marked
from mixtura._model.training import Training
from mixtura._model.variables import AUTO
from mixtura._report.analysis import Analysis
from mixtura._rows import UNKNOWN, Block
from mixtura._search import policy
from mixtura._sources.checkpoint import resumable
from mixtura._sources.fitted import as_in_the_fit
from mixtura._sources.opening import open_rows
from mixtura._wording import counted

_MOST_COMPONENTS = 9  # Unless -k says otherwise.
_NEW_CLASSES = 3  # A search may find so many beyond those that are labelled.
_MOST_ROWS_MEASURED = 20_000  # For what the fitted rows looked like.


def _sizes(request: Request, table: Table) -> range:
    """The values of K to try: those of -k that the rows and their labels allow."""
    (labels, _), n_known = table.labels_among(), n_classes(table)
    n_rows = len(table.X) if table.weights is None else int(np.count_nonzero(table.weights))
    if not n_rows:
        raise ValueError("No row has a weight above zero; check the column of --weights.")
    if request.sizes is None:
        all_labelled = labels is not None and labels.min() != UNKNOWN
        most = n_known if all_labelled else max(_MOST_COMPONENTS, n_known + _NEW_CLASSES)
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


def specification_for(request: Request, data: Input) -> Specification:
    families, sizes = request.families, _sizes(request, data.table)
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
    )


@contextmanager
def fitted(
    specification: Specification, table: Table, request: Request, checkpoint: Path | None
) -> Iterator[Result]:
    """The rows may go to a cluster, and the checkpoint is kept until the block ends."""
    opened = open_rows(table, device=request.device, keep=True)
    with ExitStack() as fitting:
        with placed(opened, request.scheduler) as rows:
            whole = Dataset.of(
                rows.source, rows.schema, rows.classes, weight_type=request.weight_type
            )
            data, _ = fitting.enter_context(resumable(whole, checkpoint, request.seed))
            work = data.n_weighted * specification.works(data.n_columns)[1]
            with compiled.avoided(not specification.criterion and work < policy.TINY_FIT):
                result = fit(data, specification, procedure_for(request))
        if error := fault_of_lone_components(result):
            raise error
        for sentence in cautions(result):
            warn(sentence)
        for sentence in result.remarks if request.as_json else ():
            note(sentence)
        if request.as_json and result.notes:  # The summary says it, beside the models.
            warn(" ".join(result.notes))
        yield result


def procedure_for(request: Request) -> Procedure:
    return Procedure(request.seed, sets_strays_aside=True)


def fault_of_lone_components(result: Result) -> ValueError | None:
    """Return the error for a model that would hold single rows, or None."""
    if result.n_rows < FEWEST_ROWS_OF_A_GROUP:
        return ValueError(
            f"A model of {counted(result.n_rows, 'row')} would be a copy of the data."
        )
    if not result.lone:
        return None
    if (k := result.lone[0]) < len(result.classes or ()):
        return ValueError(
            f"The class {(result.classes or ())[k]!r} holds only a row or two, which the files "
            "would give away; leave such rows without a label, or name another column as --labels."
        )
    return ValueError(
        f"With {counted(result.cell.n_components, 'component')}, one holds only a row or two. "
        "That is no group, and the files would give those rows away; give a smaller -k."
    )


def analysis_of(result: Result, rows: Block, request: Request) -> Analysis:
    """`rows` are encoded as the result's schema has them."""
    rows = marked(rows, variables_of(result.mixture))
    return Analysis(*as_in_the_fit(result, rows), n_clusters=request.clusters, by_command=True)


def to_save(analysis: Analysis, table: Table, request: Request) -> SavedModel:
    """The components that variational Bayes emptied come last, so the others keep their numbers."""
    result, sample = analysis.result, analysis.scene.head(_MOST_ROWS_MEASURED).table_rows
    mixture = only(result.mixture, result.used) if result.is_bayesian else result.mixture
    training = Training.of(mixture, sample, result.n_parameters / result.n_rows)
    clusters = analysis.clusters and analysis.clusters[: mixture.n_components]
    calibration = None
    if request.calibrate:
        _progress.report("Calibrating", 0)
        calibration = calibrate(result, Dataset.in_memory(analysis.rows), request.seed)
    return SavedModel(mixture, table._precedent, clusters, training, calibration, request.errors)


def cautions(result: Result) -> list[str]:
    advice = "Try fewer components, a simpler covariance type, or noise for stray rows."
    found = [f"{caution} {advice}" for caution in result.cautions]
    if not result.converged:
        found.append("The fit did not converge; try fewer components or a simpler --covariance.")
    return found


def n_classes(table: Table) -> int:
    labels, classes = table.labels_among()
    return 0 if labels is None else max(len(classes or ()), int(labels.max()) + 1)
