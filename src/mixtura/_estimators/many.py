"""One mixture for each of many tables."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.base import clone

from mixtura._data.dataset import Dataset
from mixtura._estimators.base import MixtureEstimator
from mixtura._fit.entry import fit_each
from mixtura._fit.specification import Procedure
from mixtura._inputs import is_frame
from mixtura._sources.opening import is_path
from mixtura._wording import listed


def fit_many(
    estimator: MixtureEstimator,
    tables: Iterable[Any],
    *,
    sample_weight: Any = None,
    labels: Any = None,
) -> list[Any]:
    """Return a list with a fitted clone of the estimator for each table, as if fitted alone.

    Small tables run as one batch, which is many times faster than a loop. They may differ in rows.
    A table that cannot be fitted has its exception in its place, and a warning names it.

    Parameters
    ----------
    estimator : any of mixtura's that clusters rows, such as `GaussianMixture(2)`.
    tables : anything that `fit` takes as X, for each table. A (T, n, d) array will do.
    sample_weight, labels : one for each table, or the name of a column that all of them have.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import GaussianMixture, fit_many
    >>> X = load_iris().data
    >>> models = fit_many(GaussianMixture(1), [X[:50], X[50:100], X[100:]])
    >>> [round(float(model.means_[0, 0]), 1) for model in models]
    [5.0, 5.9, 6.6]
    """
    if not isinstance(estimator, MixtureEstimator):
        raise TypeError("fit_many takes an estimator of mixtura's, such as GaussianMixture(2).")
    if estimator.checkpoint is not None:
        raise ValueError("One checkpoint cannot serve many fits; leave it at None.")
    if is_frame(tables) or is_path(tables) or isinstance(tables, Mapping):
        raise TypeError("fit_many takes a list of tables, such as [rows for _, rows in groups].")
    tables = list(tables)
    roles = (
        _for_each(name, role, len(tables))
        for name, role in (("sample_weight", sample_weight), ("labels", labels))
    )
    outcomes = _fitted_clones(estimator, zip(tables, *roles, strict=True))

    remarks: dict[type[Warning], dict[int, str]] = {}
    for place, (outcome, own) in enumerate(outcomes):
        if isinstance(outcome, Exception):
            own = [UserWarning(f"It was not fitted, and this error is in its place. {outcome}")]
        for warning in own:
            remarks.setdefault(type(warning), {})[place] = str(warning)
    for kind, by_place in remarks.items():
        (first, text), *others = by_place.items()
        alike = f" Likewise for {listed(place for place, _ in others)}." if others else ""
        warnings.warn(f"Table {first}: {text}{alike}", kind, stacklevel=2)
    return [outcome for outcome, _ in outcomes]


def _fitted_clones(
    estimator: MixtureEstimator, jobs: Iterable[tuple[Any, Any, Any]]
) -> list[tuple[Any, list[Warning]]]:
    """Fit each table with its weights and labels. Return each clone or error, with its warnings."""
    template = clone(estimator)
    template._validate_params()
    outcomes: list[tuple[Any, list[Warning]]] = []
    alike: dict[tuple[int, Any], dict[int, Dataset]] = {}
    for place, (X, sample_weight, labels) in enumerate(jobs):
        own = object.__new__(type(template))
        vars(own).update(vars(template))
        try:
            opened = own._open(X, sample_weight, labels)
            data = Dataset.of(
                opened.source, opened.schema, opened.classes, weight_type=own.weight_type
            )
            if getattr(own, "start", None) is not None:  # Each is fitted from there, alone.
                first = own._procedure(data.n_columns, copy.deepcopy(own.random_state))
                outcomes.append((own, own._conclude(own._fitted(data, first))))
                continue
            alike.setdefault((data.n_columns, own._variables), {})[place] = data
            outcomes.append((own, []))
        except (ValueError, TypeError, OSError) as error:
            outcomes.append((error, []))

    for (d, _), tables in alike.items():

        def procedure(d: int = d) -> Procedure:
            return template._procedure(d, copy.deepcopy(template.random_state))

        specification = outcomes[next(iter(tables))][0]._placed(d)
        results = fit_each([*tables.values()], specification, procedure)
        for place, result in zip(tables, results, strict=True):
            if isinstance(result, Exception):
                outcomes[place] = result, []
            else:
                own = outcomes[place][0]
                outcomes[place] = own, own._conclude(result)
    return outcomes


def _for_each(name: str, role: Any, n_tables: int) -> list[Any]:
    if role is None or isinstance(role, str):
        return [role] * n_tables
    if len(each := list(role)) != n_tables:
        raise ValueError(
            f"{name} must have one entry for each of the {n_tables:,} tables, not {len(each):,}."
        )
    return each
