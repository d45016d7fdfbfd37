"""From a table that may hold names, such as "yes" and "no", to a source of floats."""

import functools
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixtura._data.labels import Classes
from mixtura._inputs import column_names, is_frame, library_of, require_columns
from mixtura._io.requests import Types, asked_types, numbers_as
from mixtura._model.levels import Levels, as_cells, columns_of, in_numbers, tally
from mixtura._model.mixture import Mixture
from mixtura._model.typed import variables_of
from mixtura._model.variables import AUTO, Strays, Variable, check_strays
from mixtura._sources.declared import declared, left_out_notes
from mixtura._sources.opening import Opened, is_lazy_frame, is_path, is_table, open_rows, take_roles
from mixtura._wording import counted


class Described(NamedTuple):
    opened: Opened
    variables: tuple[Variable, ...]  # As far as the user and the table's own types settle them.
    kept: tuple[int, ...] | None  # Of a table without names, if some columns were left out.
    notes: tuple[str, ...]


def open_to_fit(X: Any, weights: Any, labels: Any, types: Types) -> Described:
    if _is_file(X):
        from mixtura._io.recoding import read_to_fit

        X, weights, labels = (
            read_to_fit(X, types, **_roles(weights, labels)),
            *_rest(weights, labels),
        )
    if is_table(X):
        from mixtura._io.recoding import described

        table, variables = described(X, types)
        return Described(open_rows(table, weights, labels), variables, None, table.notes)

    X, weights, labels, cells = _split(X, weights, labels)
    if cells is None:  # Numbers alone, in any kind of array.
        opened = open_rows(X, weights, labels, keep=True)
        asked = asked_types(types, opened.columns, opened.n_columns)
        return Described(opened, tuple(numbers_as(name, None, None) for name in asked), None, ())

    names, columns = column_names(cells), columns_of(cells)
    asked, is_dask = asked_types(types, names, len(columns)), library_of(X) == "dask"
    found = list[Variable | str]()
    for j, column in enumerate(columns):
        name, counts = (
            names[j] if names else None,
            functools.cache(lambda j=j: _tally(X, j, columns[j])),
        )
        own = declared(column, name, AUTO, counts)
        # One type for all does not bring back an identifier, as naming the column does.
        if asked[j] != AUTO and (isinstance(own, Variable) or not isinstance(types, str)):
            own = declared(column, name, asked[j], counts)
        found.append(own)
    kept = [j for j, own in enumerate(found) if isinstance(own, Variable)]
    notes = left_out_notes(found, names)
    if not kept:
        raise ValueError(" ".join(["The data has no columns to fit.", *notes]))
    variables = tuple(own for own in found if isinstance(own, Variable))
    names = names and tuple(names[j] for j in kept)
    numbers = _in_numbers(_taken(X if is_dask else cells, kept), _words(variables), names)
    opened = open_rows(numbers, weights, labels, keep=True)._replace(columns=names)
    some = tuple(kept) if names is None and len(kept) < len(columns) else None
    return Described(opened, variables, some, notes)


def open_for(
    mixture: Mixture,
    X: Any,
    weights: Any = None,
    labels: Any = None,
    classes: Classes = None,
    kept: Sequence[int] | None = None,
) -> Opened:
    """The mixture's columns of X, which may have others."""
    variables, names = variables_of(mixture), mixture.columns
    if _is_file(X):
        from mixtura._io.recoding import read_for

        X, weights, labels = (
            read_for(mixture, X, **_roles(weights, labels)),
            *_rest(weights, labels),
        )
        for note in X.notes:
            warnings.warn(note, stacklevel=2)
    if is_table(X):
        from mixtura._io.recoding import recoded

        X = recoded(X, mixture)
    else:
        X, weights, labels, cells = _split(X, weights, labels)
        if cells is not None:
            X = X if library_of(X) == "dask" else cells
            if names and (present := column_names(cells)):
                require_columns(names, present)
                kept = [present.index(name) for name in names]
            elif kept is None or cells.shape[1] <= max(kept) or cells.shape[1] == len(kept):
                kept = range(cells.shape[1])
            _require_count(len(kept), mixture)
            X = _in_numbers(_taken(X, kept), _words(variables), names)
    opened = open_rows(X, weights, labels, classes=classes)
    _require_count(opened.n_columns, mixture)
    if any(variable.type != "gaussian" for variable in variables):
        found = opened.source.map(functools.partial(Strays.of, variables=variables))
        check_strays(found, variables, names)
    return opened._replace(columns=names)


def _require_count(n_columns: int, mixture: Mixture) -> None:
    if n_columns != mixture.n_columns:
        raise ValueError(
            f"X has {n_columns} features, but MixtureModel is expecting {mixture.n_columns} "
            f"features as input; pass the {counted(mixture.n_columns, 'column')} that were fitted."
        )


def _is_file(X: Any) -> bool:
    return (is_path(X) and not str(X).lower().endswith(".npy")) or is_lazy_frame(X)


def _roles(weights: Any, labels: Any) -> Mapping[str, str]:
    return {k: v for k, v in (("weights", weights), ("labels", labels)) if isinstance(v, str)}


def _rest(*roles: Any) -> list[Any]:
    return [None if isinstance(role, str) else role for role in roles]


def _split(X: Any, weights: Any, labels: Any) -> tuple[Any, Any, Any, Any]:
    """Without the columns of weights and labels. Last come cells in memory that show the columns'
    types: all of them, or Dask's first partition; or None where there can be only numbers."""
    is_dask = library_of(X) == "dask"
    if not is_frame(X._meta if is_dask else X):
        return X, weights, labels, as_cells(X)
    if _roles(weights, labels):
        X, weights, labels = take_roles(X, column_names(X._meta if is_dask else X), weights, labels)
    return X, weights, labels, X.partitions[0].compute() if is_dask else X


def _tally(X: Any, j: int, column: Any) -> Counter[Any]:
    if library_of(X) != "dask":
        return tally(column)
    import dask

    return sum(dask.compute(*map(dask.delayed(tally), X.iloc[:, j].to_delayed())), Counter())


def _words(variables: Sequence[Variable]) -> list[Levels]:
    return [variable.levels if variable.has_names else () for variable in variables]


def _taken(X: Any, columns: Sequence[int]) -> Any:
    return X.iloc[:, list(columns)] if hasattr(X, "iloc") else X[:, list(columns)]


def _in_numbers(X: Any, words: Sequence[Levels], names: Sequence[str] | None) -> Any:
    if library_of(X) != "dask":
        return in_numbers(X, words, names)
    meta = _partition_in_numbers(X._meta, words, names)
    return X.map_partitions(_partition_in_numbers, words=words, names=names, meta=meta)


def _partition_in_numbers(frame: Any, words: Sequence[Levels], names: Sequence[str] | None) -> Any:
    numbers = in_numbers(frame, words, names).astype(np.float64, copy=False)
    return type(frame)(numbers, frame.index, frame.columns)
