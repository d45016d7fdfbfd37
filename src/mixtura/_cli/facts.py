"""The object that --json prints. docs/command-line.md lists its fields, which are promised."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mixtura._cli.request import Request
from mixtura._fit.result import Result
from mixtura._io.saved import SavedModel
from mixtura._io.table import Table
from mixtura._plots.palette import column_titles
from mixtura._report import findings, relations
from mixtura._report.analysis import Analysis
from mixtura._report.doubts import doubts
from mixtura._report.frames import filled
from mixtura._search.criteria import CRITERIA, Criteria
from mixtura._version import __version__

if TYPE_CHECKING:
    from mixtura._io.layout import SavedUnits
    from mixtura._report.units import Story

_MOST_PAIRS = 20
_TEST_FIELDS = ("n_components", "statistic", "p_value", "is_bound", "n_boot", "n_failed")
_STABILITY_FIELDS = ("jaccard", "dissolved", "n_boot", "n_failed")


def as_json(
    analysis: Analysis,
    model: SavedModel,
    request: Request,
    notes: Sequence[str],
    files: Mapping[str, Path],
) -> str:
    fit, saved, K = analysis.result, model.mixture, model.mixture.n_components
    facts = {
        "n_rows": len(analysis.rows),
        "columns": saved.columns,
        "n_clusters": analysis.n_used,
        "n_components": K,
        "covariance_type": fit.cell.covariance_type,
        "n_factors": fit.specification.n_factors,
        "types": _types(fit),
        "shared_columns": findings.shared_columns(fit.mixture),
        "tails": fit.specification.tails,
        "log_likelihood": fit.log_likelihood,
        **_criteria(analysis),
        "weights": saved.weights,
        "means": saved.means,
        "classes": saved.classes,
        "clusters": model.clusters,
        "cluster_names": model.names,
        "noise": saved.noise and asdict(saved.noise),
        "converged": fit.converged,
        "degenerate": fit.degenerate[:K],
        "search": analysis.search
        and {"criterion": analysis.search.criterion, "models": analysis.ranking},
        **_inferences(analysis, K),
        "misassigned": analysis.misassigned,
        "headline": findings.headline(analysis),
        "notes": notes,
        "warnings": [
            *findings.cautions(analysis),
            *doubts(analysis),
            *findings.set_aside(analysis),
        ],
    }
    return _signed(facts, request, files)


def of_level(analysis: Analysis, model: SavedModel) -> dict[str, Any]:
    """Return the fields that a level has beside its row of summary.csv."""
    mixture = model.mixture
    found = _inferences(analysis, mixture.n_components)
    return {"weights": mixture.weights, "means": mixture.means} | found


def levels_as_json(
    by: str,
    rows: Mapping[str, dict[str, Any]],
    table: Table,
    request: Request,
    files: Mapping[str, Path],
) -> str:
    levels = filled([{"level": name} | row for name, row in rows.items()])
    facts = {"n_rows": len(table.X), "columns": table.columns, "by": by, "levels": levels}
    return _signed(facts | {"notes": table.notes}, request, files)


def story_as_json(
    story: "Story",
    saved: "SavedUnits",
    table: Table,
    request: Request,
    notes: Sequence[str],
    files: Mapping[str, Path],
) -> str:
    """Return the object for a model that is more than a plain mixture."""
    (chosen,) = (row for row in story.tables["models"] if row["chosen"])
    facts = {
        "n_rows": len(table.X),
        "columns": table.columns,
        "format": saved.kind,
        "n_clusters": chosen["n_components"],
        **{
            name: chosen[name]
            for name in ("n_components", "log_likelihood", "n_parameters", *CRITERIA)
        },
        "weights": getattr(saved.model, "mixture", saved.model).weights,
        **story.tables,
        "headline": story.headline,
        "notes": notes,
        "warnings": story.cautions,
    }
    return _signed(facts, request, files)


def _inferences(analysis: Analysis, K: int) -> dict[str, Any]:
    return {
        "standard_errors": _errors(analysis, K),
        "tests": [{name: getattr(test, name) for name in _TEST_FIELDS} for test in analysis.tests],
        "stability": analysis.stability
        and {name: getattr(analysis.stability, name) for name in _STABILITY_FIELDS},
        "cut_offs": analysis.cut_offs and analysis.cut_offs.to_frame().to_dicts(),
        "bivariate_residuals": analysis.pairs[:_MOST_PAIRS],
        **dict.fromkeys(("covariates", "outcomes", "invariance", "pairwise")),
        **relations.rows(analysis),
    }


def _signed(facts: dict[str, Any], request: Request, files: Mapping[str, Path]) -> str:
    paths = {name: str(path) for name, path in files.items()}
    whole = facts | {"files": paths, "seed": request.seed, "version": __version__}
    return json.dumps(_plain(whole), allow_nan=False)


def _types(fit: Result) -> dict[str, str]:
    names, variables = column_titles(fit.mixture), fit.specification.variables
    return {name: variables[j].type if variables else "gaussian" for j, name in enumerate(names)}


def _criteria(analysis: Analysis) -> dict[str, float]:
    fit, survey = analysis.result, analysis.components.survey
    criteria = Criteria(fit.log_likelihood, survey.entropy, fit.n_parameters, survey.weight)
    return {name: getattr(criteria, name) for name in ("n_parameters", *CRITERIA)}


def _errors(analysis: Analysis, K: int) -> dict[str, Any] | None:
    if (errors := analysis.errors) is None:
        return None
    return {
        "weights": errors.weights[:K],
        "means": errors.means[:K],
        "weights_interval": errors.weights_interval[:, :K],
        "means_interval": errors.means_interval[:, :K],
        **{name: getattr(errors, name) for name in ("level", "n_boot", "n_failed")},
    }


def _plain(value: Any) -> Any:
    """Convert to Python's own types, with None for the numbers that JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value
