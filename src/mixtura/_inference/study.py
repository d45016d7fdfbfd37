"""What all inference starts from: a fitted model, its rows, and how they were sampled."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._batch import take
from mixtura._covariance.constraints import Constraints
from mixtura._covariance.families import (
    FACTOR,
    FAMILIES,
    MCLUST_NAMES,
    NO_COVARIANCE,
    ONE_COLUMN_NAMES,
)
from mixtura._covariance.forms import Dense, Diagonal
from mixtura._data.dataset import Dataset
from mixtura._data.design import SurveyDesign
from mixtura._data.weights import SAMPLING, Weighting
from mixtura._fit.result import Result, required_result
from mixtura._fit.specification import Specification
from mixtura._inference.frames import Naming
from mixtura._inputs import column_names
from mixtura._model.mixture import Mixture, emissions_of, schema_of
from mixtura._model.posterior import cluster_responsibilities
from mixtura._rows import Block
from mixtura._sources.fitted import as_in_the_fit, rows_for
from mixtura._sources.opening import is_path, is_table
from mixtura._sources.strata import Surveyed, surveyed

_MOST_COLUMNS_TO_TELL = 100  # The family of a wider saved model is taken to be the freest.


class Study(NamedTuple):
    result: Result
    rows: Block  # With the weights that the fit gave them.
    design: SurveyDesign

    @staticmethod
    def of(
        model: Any,
        caller: str,
        X: Any,
        sample_weight: Any = None,
        labels: Any = None,
        errors: Any = None,
        strata: Any = None,
        psu: Any = None,
        checks: bool = True,  # That the model could be fitted to these rows.
    ) -> "Study":
        """Open the rows for a fitted estimator, a `Result`, a `Mixture` or a model file.

        Weights, strata and PSUs that are not given are those of the fit: by the names of their
        columns if X has these, and otherwise if X holds the rows of the fit.
        """
        if isinstance(model, Study):
            return model
        result, mixture, naming = _opened(model, caller)
        known, roles = result and result.sampling, [sample_weight, strata, psu]
        if known:
            present = column_names(X) or (X._grid.names if is_table(X) else ())
            named = [name if name in present else None for name in known.names]
            named[0] = None if is_table(X) else named[0]
            roles = [name if own is None else own for own, name in zip(roles, named, strict=True)]
        given = surveyed(
            Surveyed(X, roles[0], labels, errors), roles[1], roles[2], schema_of(mixture)
        )
        if (rows := rows_for(mixture, *given[:4])) is None:
            raise ValueError(f"{caller} runs in one process; pass an array or a file, not Dask.")
        found: list[Any] = [rows.weights, given.strata, given.psu]
        if known and known.is_of(rows.X):
            pairs = zip(found, known.given, strict=True)
            found = [fitted if own is None else own for own, fitted in pairs]
            if roles[0] is None and rows.faults is not None:  # Its weights only mask those.
                found[0] = _masked(known.given[0], rows)
        elif known and any(a is None and b is not None for a, b in zip(found, known.given)):  # noqa: B905
            warnings.warn(
                "The model was fitted with weights, strata or PSUs that these other rows lack; "
                "pass sample_weight, strata and psu if they have a design too.",
                stacklevel=3,
            )
        rows = replace(rows, weights=found[0])
        if result is None:
            result, rows = as_result(mixture, naming, rows)
        elif checks and _absent(rows).any():
            weighting, (result, rows) = (
                result.weighting,
                as_result(mixture, naming_of(result), rows),
            )
            result = result.annotated(weighting=weighting)
        if checks:
            result.specification.in_logarithms().check(result.cell, Dataset.in_memory(rows))
        is_survey = any(own is not None for own in found[1:])
        if is_survey and roles[0] is not None and not result.weighting.type:
            result = result.annotated(weighting=Weighting(SAMPLING))
        result, rows = as_in_the_fit(result, rows)
        design = SurveyDesign.of(rows.row_weights, result.weighting.are_counts, *found[1:])
        return Study(result, rows, design)

    @property
    def naming(self) -> Naming:
        return naming_of(self.result)

    def of_groups(self, gamma: Floats) -> Floats:
        """Return the (…, n, states) responsibilities summed within groups. A gap becomes 0."""
        gamma = np.nan_to_num(gamma.astype(np.float64, copy=False))
        found = cluster_responsibilities(gamma.reshape(-1, gamma.shape[-1]), self.result.groups)
        return found.reshape(*gamma.shape[:-1], -1)


def naming_of(result: Result) -> Naming:
    return Naming(result.clusters if result.is_regrouped else None, result.cluster_names)


def _masked(weights: Floats | None, rows: Block) -> Floats | None:
    return rows.weights if weights is None else weights * (rows.row_weights > 0)


def _opened(model: Any, caller: str) -> tuple[Result | None, Mixture, Naming]:
    """Return the result of a fit, or else a saved mixture with the groups of its components."""
    if isinstance(model, Mixture):
        return None, model, Naming()
    if is_path(model):
        from mixtura._io.saved import SavedModel

        saved = SavedModel.read(model)
        return None, saved.mixture, Naming(saved.clusters, saved.names)
    result = required_result(model, caller)
    return result, result.mixture, Naming()


def as_result(mixture: Mixture, naming: Naming, rows: Block) -> tuple[Result, Block]:
    """Return a saved mixture with the model that would be fitted to these rows, and the rows.

    A later wave may lack some columns. Both are then of the others.
    """
    from mixtura._fit.given import starting_at  # It needs SciPy, which is slow to load.

    if (absent := _absent(rows)).any() and not absent.all():
        kept = np.flatnonzero(~absent)
        errors = (
            rows.errors
            if rows.errors is None
            else rows.errors[np.ix_(np.arange(len(rows)), *[kept] * (rows.errors.ndim - 1))]
        )
        mixture, rows = (
            mixture.marginal(kept.tolist()),
            replace(rows, X=rows.X[:, kept], errors=errors),
        )
    asked = Specification((), (_family_of(mixture),))
    specification, _ = starting_at(mixture, Dataset.in_memory(rows), asked)
    return Result.given(mixture, specification).with_clusters(*naming), rows


def _absent(rows: Block) -> Flags:
    return np.asarray(rows.has_gaps and np.isnan(rows.X).all(axis=0))


def _family_of(mixture: Mixture) -> str:
    """Return the simplest covariance family whose M step leaves the covariances as they are."""
    if (joint := emissions_of(mixture).correlated) is None or mixture.loadings is not None:
        return FACTOR if joint else NO_COVARIANCE
    K, d = joint.means.shape
    if d > _MOST_COLUMNS_TO_TELL:
        return "VVI" if isinstance(joint.matrices, Diagonal) else "VVV"
    families = [FAMILIES[name] for name in (MCLUST_NAMES if d > 1 else ONE_COLUMN_NAMES)]
    copies = np.zeros(len(families), int)
    S, N = take((Dense(joint.matrices.dense[None]), mixture.weights[None]), copies)
    found = Constraints(families, np.arange(len(copies)), 50).maximise(S, N, None, None)
    scales = Dense.outer(np.sqrt(S.diagonal)).values
    holds = (abs(found.matrices.values - S.values) < 1e-5 * scales).all(axis=(1, 2, 3))
    held = (family for family, own in zip(families, np.ravel(holds), strict=True) if own)
    return min(held, key=lambda family: family.n_parameters(K, d)).name
