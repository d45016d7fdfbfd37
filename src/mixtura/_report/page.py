"""From a fitted estimator to report.html."""

from collections.abc import Iterable
from typing import Any

import jinja2
import numpy as np

from mixtura._estimators.density import MixtureDensity
from mixtura._files import PathLike, atomic
from mixtura._inference.errors import StandardErrors
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._plots.palette import column_titles
from mixtura._plots.profiles import check_errors
from mixtura._plots.scene import MOST_POINTS
from mixtura._report import findings, pictures, tables
from mixtura._report.analysis import Analysis
from mixtura._version import __version__
from mixtura._wording import counted


def save_report(
    estimator: MixtureDensity,
    X: Any,
    path: PathLike,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    title: str | None = None,
    notes: Iterable[str] = (),
    command: str | None = None,
    seed: int | None = None,
    errors: StandardErrors | None = None,
    tests: Iterable[LikelihoodRatioTest] = (),
) -> None:
    """Write one HTML file, which needs no network, on what a fit found and how far to trust it.

    Parameters
    ----------
    estimator : a fitted `GaussianMixture`, `GaussianMixtureSearch` or `BayesianGaussianMixture`.
    X, sample_weight, labels : what it was fitted to. A `Table` brings its weights, labels and notes.
    notes : sentences on what was read and left out.
    command, seed : what reproduces the fit. The defaults are the estimator and its `random_state`.
    errors : from `standard_errors`, for intervals in the table of components and the profiles.
    tests : from `bootstrap_lrt`.
    """
    if not isinstance(estimator, MixtureDensity):
        raise TypeError("save_report takes a fitted estimator of mixtura's.")
    if (rows := estimator._open_fitted(X, sample_weight, labels).rows) is None:
        raise ValueError("The report is made in one process; pass an array or a file, not Dask.")
    analysis = Analysis(estimator, rows, errors, tuple(tests))
    check_errors(errors, analysis.scene)
    if seed is None and isinstance(estimator.random_state, int | np.integer):
        seed = int(estimator.random_state)
    with atomic(path) as draft:
        page = _template().render(
            analysis=analysis,
            pictures=pictures.draw(analysis),
            title=title or "Gaussian mixture",
            notes=[*getattr(X, "notes", ()), *notes],
            own={},
            command=command or repr(estimator),
            seed=seed,
        )
        draft.write_text(page, encoding="utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mixtura._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    environment.globals.update(
        findings=findings,
        tables=tables,
        column_titles=column_titles,
        most_points=MOST_POINTS,
        version=__version__,
    )
    return environment.get_template("page.html")
