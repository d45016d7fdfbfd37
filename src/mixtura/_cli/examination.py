"""What is asked of each fitted model: bootstraps, relations to other columns, and its tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

from mixtura import _progress
from mixtura._cli.reading import Input, rows_of
from mixtura._cli.request import Request
from mixtura._data.dataset import Dataset
from mixtura._fit.borrowing import FEWEST_ROWS_OF_A_GROUP
from mixtura._fit.conformal import calibrate
from mixtura._fit.result import Result
from mixtura._inference.covariates import relate_covariates
from mixtura._inference.errors import standard_errors
from mixtura._inference.frames import Naming
from mixtura._inference.invariance import invariance_test
from mixtura._inference.likelihood_ratio import each_in_turn
from mixtura._inference.outcomes import relate_outcomes
from mixtura._inference.stability import stability
from mixtura._io.saved import SURVEY, SavedModel
from mixtura._model.mixture import only, variables_of
from mixtura._model.support import marked
from mixtura._model.training import Training
from mixtura._report import relations
from mixtura._report.analysis import Analysis, regrouped
from mixtura._report.frames import Row, profile_rows
from mixtura._schema.names import expand_pairs
from mixtura._sources.fitted import as_in_the_fit
from mixtura._wording import counted, listed, named_columns

Warn: TypeAlias = Callable[[str], None]

_MOST_FRESH_FITS = 100  # For stability. Each costs a whole fit, and a mean needs no more.
_MOST_ROWS_MEASURED = 20_000  # For what the fitted rows looked like.


@dataclass(frozen=True, eq=False)
class Outcome:
    """One model, with all that the flags asked of it."""

    analysis: Analysis
    data: Input
    request: Request

    @cached_property
    def saved(self) -> SavedModel:
        """The content of its file, without the components that variational Bayes emptied."""
        analysis, result, request = self.analysis, self.analysis.result, self.request
        mixture = only(result.mixture, result.used) if result.is_bayesian else result.mixture
        sample = analysis.scene.head(_MOST_ROWS_MEASURED).table_rows
        training = Training.of(mixture, sample, result.n_parameters / result.n_rows)
        clusters = result.clusters and result.clusters[: mixture.n_components]
        calibration = None
        if request.calibrate:
            _progress.report("Calibrating", 0)
            calibration = calibrate(result, Dataset.in_memory(analysis.rows), request.seed)
        table, survey = self.data.table, {name: getattr(request, name) for name in SURVEY}
        survey["weight_type"] = result.weighting.type
        return SavedModel(
            mixture,
            table._read_options,
            clusters,
            training,
            calibration,
            expand_pairs(request.errors, table._grid.names),
            result.cluster_names and result.cluster_names[: max(clusters or ()) + 1],
            {name: own for name, own in survey.items() if own},
        )

    @property
    def tables(self) -> dict[str, list[Row]]:
        """The rows of each CSV table but the assignments, by its name."""
        analysis, result, saved = self.analysis, self.analysis.result, self.saved
        naming = Naming(saved.clusters, saved.names)
        profiles = profile_rows(saved.mixture, result.used, analysis.errors, naming)
        return {"models": analysis.comparison.rows, "profiles": [*profiles]} | relations.rows(
            analysis
        )


def examine(
    result: Result | Exception, data: Input, request: Request, warn: Warn, n_models: int = 1
) -> Outcome:
    """Run the analyses that the flags ask for, or raise the reason why there is no model."""
    if isinstance(result, Exception):
        raise result
    _refuse_lone_rows(result)
    advice = " Try fewer components, a simpler --covariance, or --noise." * request.names_model
    for caution in result.cautions:
        warn(f"{caution}{advice}")
    if not result.converged:
        warn(f"The fit did not converge.{advice}")

    result = replace(result, strays=result.strays._replace(numbers=data.places))
    rows = marked(rows_of(data.table, result.schema), variables_of(result.mixture))
    result, rows = as_in_the_fit(result, rows)
    result = regrouped(result, rows, request.clusters)
    if request.names or request.order:
        result = result.arranged(request.names or None, request.group_order)
    design = data.design_of(rows, result.weighting.are_counts)
    analysis = Analysis(
        result,
        rows,
        n_clusters=request.clusters,
        by_command=True,
        design=design,
        effort=request.effort / n_models,
    )
    analysis = with_relations(_with_bootstraps(analysis, request, warn), data, request, warn)
    if isinstance(request.clusters, int) and request.clusters > analysis.n_used:
        found = counted(analysis.n_used, "component")
        warn(f"The model has only {found}, so --clusters {request.clusters} merges none.")
    return Outcome(analysis, data, request)


def _refuse_lone_rows(result: Result) -> None:
    """Raise if the model's parameters would give single rows away."""
    if result.n_rows < FEWEST_ROWS_OF_A_GROUP:
        raise ValueError(f"A model of {counted(result.n_rows, 'row')} would be a copy of the data.")
    if result.sparse:
        raise ValueError(
            f"No component has three values in {named_columns(result.sparse, result.columns)}, so "
            "the files would give single rows away; leave it out with --exclude."
        )
    if not result.lone:
        return
    if (k := result.lone[0]) < len(classes := result.classes or ()):
        raise ValueError(
            f"The class {classes[k]!r} holds only a row or two, which the files "
            "would give away; leave such rows without a label, or name another column as --labels."
        )
    raise ValueError(
        f"With {counted(result.cell.n_components, 'component')}, one holds only a row or two. "
        "That is no group, and the files would give those rows away; give a smaller -k."
    )


def _with_bootstraps(analysis: Analysis, request: Request, warn: Warn) -> Analysis:
    """Add standard errors, the test of each K in turn, and stability."""
    if (n_boot := request.bootstrap) is None:
        return analysis
    study, seed, attempt = analysis.study, request.seed, partial(_attempt, warn)
    errors = attempt("No intervals come from refits.", standard_errors, study, None, n_boot, seed)
    last = request.sizes and request.sizes[-1]
    tests = attempt("K is not tested.", each_in_turn, study, n_boot, seed, last)
    refit = partial(stability, study, None, min(n_boot, _MOST_FRESH_FITS), seed)
    stable = attempt("Stability is not measured.", refit) if analysis.n_used > 1 else None
    return replace(analysis, given_errors=errors, tests=tuple(tests or ()), stability=stable)


def with_relations(analysis: Analysis, data: Input, request: Request, warn: Warn) -> Analysis:
    """Add the effects of covariates, the means of outcomes, and the test of known groups."""
    if not data.related:
        return analysis
    if analysis.n_used == 1:
        warn("The model has one group, so there is nothing to relate to other columns.")
        return analysis
    found = {}
    rule: dict[str, Any] = {"assignment": request.assignment} if request.assignment else {}
    for role, (columns, categorical) in data.related.items():
        method: Any = invariance_test
        if role == "covariates":
            first = _reference(analysis, request.reference)
            method = partial(relate_covariates, categorical=categorical, reference=first, **rule)
        elif role == "outcomes":
            held, codes = data.related["covariates"] if request.adjust else (None, [])
            method = partial(
                relate_outcomes, covariates=held, categorical=categorical + codes, **rule
            )
        lack = f"{role.capitalize()} {'is not tested' if role == 'invariance' else 'are left out'}."
        found[role] = _attempt(warn, lack, method, analysis.study, data.table, columns)
    return replace(analysis, **found)


def _reference(analysis: Analysis, asked: str | None) -> int:
    """Return the group of this name, or else of this number."""
    used, naming = analysis.scene.used.tolist(), analysis.study.naming
    known = {str(k): k for k in used} | {naming.names[k]: k for k in used if naming.names}
    if asked is not None and asked not in known:
        groups = listed(map(naming.title, used), 12)
        raise ValueError(f"--reference names no group; the groups are {groups}.")
    return used[0] if asked is None else known[asked]


def _attempt(warn: Warn, consequence: str, compute: Callable[..., Any], *arguments: Any) -> Any:
    """Return the answer, or warn and return None, since the fit is worth having without it."""
    try:
        return compute(*arguments)
    except ValueError as error:
        warn(f"{consequence} {error}")
        return None
