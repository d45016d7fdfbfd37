"""From a fitted estimator to report.html."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mixtura._files import PathLike, atomic
from mixtura._fit.result import required_result
from mixtura._inference.errors import StandardErrors
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._inference.study import Study
from mixtura._plots.palette import column_titles
from mixtura._plots.scene import SURE, check_errors
from mixtura._report import doubts, findings, profiles, relations, tables
from mixtura._report.analysis import Analysis, regrouped
from mixtura._report.gallery import Pictures, Subject
from mixtura._report.identities import Identities, identities
from mixtura._sources.opening import is_table
from mixtura._version import __version__
from mixtura._wording import counted, listed

if TYPE_CHECKING:
    import jinja2

    from mixtura._inference.covariates import CovariateEffects
    from mixtura._inference.invariance import InvarianceTest
    from mixtura._inference.outcomes import OutcomeMeans
    from mixtura._inference.stability import Stability


def save_report(
    estimator: Any,
    X: Any,
    path: PathLike,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    measurement_errors: Any = None,
    id: str | None = None,
    title: str | None = None,
    notes: Iterable[str] = (),
    command: str | None = None,
    seed: int | None = None,
    errors: StandardErrors | None = None,
    tests: Iterable[LikelihoodRatioTest] = (),
    stability: "Stability | None" = None,
    covariates: "CovariateEffects | None" = None,
    outcomes: "OutcomeMeans | None" = None,
    clusters: int | str | None = None,
    invariance: "InvarianceTest | None" = None,
    strata: Any = None,
    psu: Any = None,
) -> None:
    """Write one HTML file, which needs no network, on what a fit found and how far to trust it.

    Parameters
    ----------
    estimator : a fitted `GaussianMixture`, `MixtureModel` or other mixture of mixtura's.
    X, sample_weight, labels : what it was fitted to. A `Table` brings its weights and labels, and
        its notes.
    measurement_errors : the `errors` that `fit` was given, unless a `Table` brings them.
    path : the file to write.
    id : a column of X that was not fitted, by which to name rows. The default is their numbers.
    title : the heading.
    notes : sentences on what was read and left out.
    command, seed : what reproduces the fit. The defaults are the estimator and its `random_state`.
    errors : from `standard_errors`. By default they are computed, unless that would take long.
    tests : from `bootstrap_lrt` or `sequential_lrt`.
    stability, covariates, outcomes : from `stability`, `relate_covariates` and `relate_outcomes`.
    invariance : from `invariance_test`.
    strata, psu : the survey's design. Like the weights, by default that of the fit.
    clusters : a number of groups to merge the components into, or "auto" for those that gaps
        divide. The default is the estimator's own groups.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import GaussianMixture, save_report
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> save_report(GaussianMixture(2, random_state=0).fit(X), X, "report.html")
    """
    from mixtura._report import pictures  # The command line has another process load Matplotlib.

    result = required_result(estimator, "save_report")
    roles = sample_weight, labels, measurement_errors, strata, psu
    result, rows, design = Study.of(result, "save_report", X, *roles, checks=False)
    if clusters not in (None, "auto") and not (
        isinstance(clusters, int | np.integer) and clusters >= 1
    ):
        raise ValueError(f'clusters must be "auto" or a whole number from 1 up, not {clusters!r}.')
    clusters = int(clusters) if isinstance(clusters, np.integer) else clusters
    result = regrouped(result, rows, clusters)
    analysis = Analysis(
        result, rows, errors, tuple(tests), stability, covariates, outcomes, clusters
    )
    analysis = replace(
        analysis, invariance=invariance, design=design if analysis.is_of_the_fit else None
    )
    _check(analysis)
    notes = [notes] if isinstance(notes, str) else notes
    seed = result.seed if seed is None else seed
    title, command = title or "Groups in the data", command or repr(estimator)
    draw = functools.partial(pictures.draw, Subject.of(analysis))
    with atomic(path) as draft:
        write_report(analysis, X, draw, draft, title, command, seed, notes, id)


def _check(analysis: Analysis) -> None:
    check_errors(analysis.given_errors, analysis.result.mixture)
    K = analysis.model.n_components
    for name, own in ({"stability": analysis.stability} | relations.given(analysis)).items():
        if own and (n := len(own.naming.clusters or _by_group(own))) != K:
            raise ValueError(f"{name} is for {n} groups; pass that of this model.")


def _by_group(found: Any) -> Any:
    """Return an array of a result of inference that has a row for each group."""
    name = next(
        own for own in ("jaccard", "coefficients", "means", "shares") if hasattr(found, own)
    )
    return found.shares.T if name == "shares" else getattr(found, name)


def write_report(
    analysis: Analysis,
    X: Any,
    pictures: Callable[[], Pictures],
    path: Path,
    title: str,
    command: str,
    seed: int | None,
    notes: Iterable[str] = (),
    id: str | None = None,
) -> None:
    # These take a while, so they come before the wait for the pictures.
    _ = analysis.comparison, analysis.pairs
    _environment().get_template("page.html")
    confidence = [" ".join(findings.confidence(analysis)), *relations.sentences(analysis)]
    write_page(
        path,
        "page.html",
        analysis=analysis,
        title=title,
        confidence=confidence,
        notes=[*findings.rows_read(analysis), *reading_notes(X), *notes],
        ids=None if id is None else _ids(analysis, X, id),
        command=command,
        seed=seed,
        pictures=pictures(),  # Last, since they may be drawn meanwhile.
    )


def write_page(path: Path, template: str, **content: Any) -> None:
    page = _environment().get_template(template).render(content)
    # A file's name, which may be the title, can hold bytes that are not text.
    path.write_text(page, encoding="utf-8", errors="replace")


def reading_notes(X: Any) -> Iterable[str]:
    """Only a `Table` knows whether anything was left out."""
    if not is_table(X):
        return ()
    if X._declined:
        return *X.notes, f"Left out on request: {listed(map(repr, X._declined), most=30)}."
    return X.notes or ["Nothing was left out."]


def _ids(analysis: Analysis, X: Any, column: str) -> Identities:
    survey = analysis.survey
    listed_rows = np.append(survey.most_uncertain.index, survey.least_likely.index).tolist()
    return identities(X, column, analysis.model.columns, listed_rows)


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2  # Not before the pictures have been ordered, which take longest.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mixtura._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, listed=listed)
    environment.globals.update(
        doubts=doubts,
        findings=findings,
        profiles=profiles,
        relations=relations,
        tables=tables,
        column_titles=column_titles,
        sure=SURE,
        version=__version__,
    )
    for shared in ("frame.html", "parts.html", "page.css"):
        environment.get_template(shared)
    return environment
