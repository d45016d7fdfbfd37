"""From a request and its table to a fitted estimator, and to its bootstraps."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mixtura._cli.request import ALL, Request
from mixtura._cli.scheduler import placed
from mixtura._cli.terminal import warn
from mixtura._estimators.bayesian import BayesianGaussianMixture
from mixtura._estimators.conventions import NOT_CONVERGED
from mixtura._estimators.density import MixtureDensity
from mixtura._estimators.gaussian import GaussianMixture
from mixtura._estimators.search import GaussianMixtureSearch
from mixtura._fitting.criteria import SelectionWarning
from mixtura._inference.errors import StandardErrors, standard_errors
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest, bootstrap_lrt
from mixtura._io.table import Table
from mixtura._kernel.block import UNKNOWN
from mixtura._plots.scene import components_in_use
from mixtura._wording import counted

_MOST_COMPONENTS = 9  # Unless -k says otherwise.
_NEW_CLASSES = 3  # A search may find so many beyond those that are labelled.


def sizes_for(request: Request, table: Table) -> range:
    """The values of K to try: those of -k that the rows and their labels allow."""
    (labels, _), n_classes = table.labels_among(), _n_classes(table)
    n_rows = len(table.X) if table.weights is None else int(np.count_nonzero(table.weights))
    if not n_rows:
        raise ValueError("No row has a weight above zero; check the column of --weights.")
    if request.sizes is None:
        all_labelled = labels is not None and labels.min() != UNKNOWN
        most = n_classes if all_labelled else max(_MOST_COMPONENTS, n_classes + _NEW_CLASSES)
        return range(max(n_classes, 1), max(min(most, n_rows), n_classes) + 1)

    least, most = request.sizes[0], request.sizes[-1]
    if least > n_rows:
        raise ValueError(
            f"{counted(least, 'component')} cannot be fitted to {counted(n_rows, 'row')}; "
            "give a smaller -k."
        )
    if most < n_classes:
        raise ValueError(
            f"The labels in {request.labels!r} need {counted(n_classes, 'component')}, "
            f"but -k allows {most}; raise it, or leave it out."
        )
    return range(max(least, n_classes), most + 1)


def estimator_for(request: Request, sizes: range, checkpoint: Path | None) -> MixtureDensity:
    families = request.families
    shared: dict[str, Any] = {
        "random_state": request.seed,
        "device": request.device,
        "checkpoint": checkpoint,
    }
    if request.bayesian:
        return BayesianGaussianMixture(sizes[-1], covariance_type=families[0], **shared)
    if len(sizes) == len(families) == 1 and ALL not in families:
        return GaussianMixture(sizes[0], covariance_type=families[0], noise=request.noise, **shared)
    types, criterion = ALL if ALL in families else families, request.criterion or "bic"
    return GaussianMixtureSearch(sizes, types, criterion, noise=request.noise, **shared)


@contextmanager
def fitted(estimator: MixtureDensity, table: Table, request: Request) -> Iterator[None]:
    """The steps of `fit`, but the rows may go to a cluster, and a checkpoint outlives the block."""
    opened = estimator._open(table, None, None, reset=True)
    with ExitStack() as fitting:
        with placed(opened, request.scheduler) as rows, warnings.catch_warnings():
            warnings.filterwarnings("ignore", NOT_CONVERGED)  # Its advice is for Python.
            if not request.as_json:  # The summary says it, beside the models that it is about.
                warnings.simplefilter("ignore", SelectionWarning)
            estimator._fit(*fitting.enter_context(estimator._fitting(rows)))
        if not _chosen(estimator).converged_:
            warn("The fit did not converge; try fewer components or a simpler --covariance.")
        estimator.device = None  # What follows is done on the CPU, and need not move the rows.
        yield


def bootstraps(
    estimator: Any, table: Table, request: Request
) -> tuple[StandardErrors | None, tuple[LikelihoodRatioTest, ...]]:
    """Standard errors, and the tests of K − 1 against K and of K against K + 1."""
    n_boot, seed = request.bootstrap, request.seed
    if n_boot is None:
        return None, ()
    errors, tests = standard_errors(estimator, table, n_boot, seed), []
    K, family = len(components_in_use(estimator)), _chosen(estimator).covariance_type
    for null in range(max(K - 1, _n_classes(table), 1), K + 1):
        try:
            tests.append(bootstrap_lrt(table, null, family, n_boot, seed, noise=request.noise))
        except ValueError as error:  # The fit and its errors are worth having without the test.
            warn(f"K = {null} is not tested against {null + 1}. {error}")
    return errors, tuple(tests)


def _n_classes(table: Table) -> int:
    labels, classes = table.labels_among()
    return 0 if labels is None else max(len(classes or ()), int(labels.max()) + 1)


def _chosen(estimator: MixtureDensity) -> Any:
    return getattr(estimator, "best_estimator_", estimator)
