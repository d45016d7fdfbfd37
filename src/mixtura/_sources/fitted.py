"""Rows for a fitted model: new ones to score, or those of its fit for inference and the report."""

import functools
from typing import Any

from mixtura._data.dataset import Dataset
from mixtura._data.labels import check_labels
from mixtura._data.source import LocalSource
from mixtura._data.weights import AUTO
from mixtura._fit.result import Result
from mixtura._inputs import check_finite
from mixtura._model.mixture import Mixture, is_gaussian, schema_of, variables_of
from mixtura._model.support import Misfits, marked
from mixtura._refusals import Feature, refuse
from mixtura._rows import STRAY, Block
from mixtura._sources.opening import Opened, as_column_if_flat, open_rows
from mixtura._wording import counted


def open_for_mixture(
    mixture: Mixture,
    X: Any,
    sample_weight: Any = None,
    labels: Any = None,
    errors: Any = None,
    device: Any = None,
    classes: Any = None,
    to_fit: bool = False,
) -> Opened:
    """Open the mixture's columns of anything that a fit takes, and mark what it cannot hold."""
    if errors is not None and not is_gaussian(mixture):
        refuse(Feature.ERRORS, Feature.STUDENT if mixture.degrees_of_freedom else Feature.TYPES)
    opened = open_rows(
        as_column_if_flat(X, mixture.columns) if mixture.n_columns == 1 else X,
        sample_weight,
        labels,
        errors=errors,
        classes=tuple(name for name in mixture.classes or () if name is not None) or classes,
        schema=schema_of(mixture),
        device=device,
        keep=to_fit,
    )
    opened.warn()
    if opened.n_columns != mixture.n_columns:
        raise ValueError(
            f"X has {opened.n_columns} features, but Mixture is expecting {mixture.n_columns} "
            f"features as input; pass the {counted(mixture.n_columns, 'column')} that were fitted."
        )
    if opened.schema is None and opened.rows is not None:  # In an array, infinity is a mistake.
        check_finite(opened.rows.extent.extremes, mixture.columns)
    if opened.schema is None and is_gaussian(mixture):
        return opened
    variables = variables_of(mixture)
    found = Misfits.joined(opened.source.map(functools.partial(Misfits.of, variables=variables)))
    if to_fit:
        found.refuse(variables, mixture.columns)
    found.warn(variables, mixture.columns)
    opened = opened._replace(n_impossible=found.n_impossible)
    return opened.mapped(functools.partial(marked, variables=variables))


def open_to_continue(
    mixture: Mixture, X: Any, sample_weight: Any, labels: Any, errors: Any, classes: Any = None
) -> Opened:
    """Open rows for a fit that starts at the mixture. A value that it cannot hold is an error."""
    opened = open_for_mixture(mixture, X, sample_weight, labels, errors, None, classes, to_fit=True)
    return opened._replace(schema=schema_of(mixture))


def rows_for(
    mixture: Mixture, X: Any, sample_weight: Any = None, labels: Any = None, errors: Any = None
) -> Block | None:
    """The same as one block, or None if the rows are in a cluster."""
    if (rows := open_for_mixture(mixture, X, sample_weight, labels, errors).rows) is None:
        return None
    if rows.labels is not None:
        check_labels(rows.labels.max(initial=0) + 1, mixture.n_components)
    return rows


def as_in_the_fit(result: Result, rows: Block) -> tuple[Result, Block]:
    """Return the rows without weight where the fit gave them none, and with its scale of weights.

    The result comes back with the meaning of these weights, if its own rows had none.
    """
    rows = rows.set_aside(result.strays.among(rows.X), STRAY)
    data = Dataset.of(LocalSource((rows,)), partial=True, weight_type=result.weighting.type or AUTO)
    if result.weighting.type is None:
        result = result.annotated(weighting=data.weighting)
    return result, data.source.map(lambda block: block)[0]
