"""One mixture for each of many tables."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from mixtura._estimators.base import MixtureEstimator, fitted_clones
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
    outcomes = fitted_clones(estimator, zip(tables, *roles, strict=True))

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


def _for_each(name: str, role: Any, n_tables: int) -> list[Any]:
    if role is None or isinstance(role, str):
        return [role] * n_tables
    if len(each := list(role)) != n_tables:
        raise ValueError(
            f"{name} must have one entry for each of the {n_tables:,} tables, not {len(each):,}."
        )
    return each
