"""From a fitted estimator to report.html."""

from collections.abc import Iterable
from typing import Any

import jinja2
import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._estimators.density import MixtureDensity
from mixtura._files import PathLike, atomic
from mixtura._inference.errors import StandardErrors
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._kernel.block import Block
from mixtura._plots.palette import column_titles
from mixtura._plots.profiles import check_errors
from mixtura._plots.scene import SURE
from mixtura._report import findings, pictures, tables
from mixtura._report.analysis import Analysis
from mixtura._report.identities import identities
from mixtura._sources.opening import is_table
from mixtura._version import __version__
from mixtura._wording import counted, listed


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
    X, sample_weight, labels : what it was fitted to. A `Table` brings its weights and labels, its
        notes, and the ids by which the report names rows.
    title : the heading.
    notes : sentences on what was read and left out.
    command, seed : what reproduces the fit. The defaults are the estimator and its `random_state`.
    errors : from `standard_errors`, for intervals in the table of components and the profiles.
    tests : from `bootstrap_lrt`.
    """
    analysis = Analysis(estimator, _rows(estimator, X, sample_weight, labels), errors, tuple(tests))
    check_errors(errors, analysis.scene)
    if seed is None and isinstance(estimator.random_state, int | np.integer):
        seed = int(estimator.random_state)
    with atomic(path) as draft:
        page = _template().render(
            analysis=analysis,
            pictures=pictures.draw(analysis),
            title=title or "Gaussian mixture",
            notes=[*_notes(X), *([notes] if isinstance(notes, str) else notes)],
            own=_own_cells(analysis, X),
            command=command or repr(estimator),
            seed=seed,
        )
        # A file's name, which may be the title, can hold bytes that are not text.
        draft.write_text(page, encoding="utf-8", errors="replace")


def _rows(estimator: MixtureDensity, X: Any, sample_weight: Any, labels: Any) -> Block:
    if not isinstance(estimator, MixtureDensity):
        raise TypeError("save_report takes a fitted estimator of mixtura's.")
    opened = estimator._open_fitted(X, sample_weight, labels)
    if opened.rows is None:
        raise ValueError("The report is made in one process; pass an array or a file, not Dask.")
    data = Dataset.of(LocalSource.of(opened.rows), opened.columns, partial=True)
    if data.n_labelled > (K := estimator.mixture_.n_components):
        raise ValueError(f"The labels are out of range for {counted(K, 'component')}.")
    return opened.rows


def _notes(X: Any) -> Iterable[str]:
    """Only a `Table` knows whether anything was left out."""
    if not is_table(X):
        return ()
    if X._declined:
        return *X.notes, f"Left out on request: {listed(map(repr, X._declined), most=30)}."
    return X.notes or ["Nothing was left out."]


def _own_cells(analysis: Analysis, X: Any) -> dict[str, dict[int, str]]:
    if not is_table(X):
        return {}
    survey = analysis.survey
    listed_rows = np.append(survey.most_uncertain.index, survey.least_likely.index).tolist()
    return identities(X.cells(), column_titles(analysis.mixture), listed_rows)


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
        sure=SURE,
        version=__version__,
    )
    return environment.get_template("page.html")
