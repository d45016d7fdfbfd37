"""From a request to its table, and to the columns that go beside the fit."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Integers
from mixtura._batch import slices
from mixtura._cli.request import Request
from mixtura._cli.terminal import note
from mixtura._data.dataset import recoded
from mixtura._data.design import SurveyDesign
from mixtura._data.weights import SAMPLING
from mixtura._fit.borrowing import FEWEST_ROWS_OF_A_GROUP
from mixtura._io.columns.identifiers import words_of
from mixtura._io.levels import rows_at, rows_by_level
from mixtura._io.options import Options, as_options
from mixtura._io.spool import batch_rows
from mixtura._io.table import Table, conformed, read_beside, read_with
from mixtura._model.variables import AUTO, LEVELLED, Variable, asked_variables
from mixtura._rows import Block
from mixtura._schema.column import Column
from mixtura._schema.names import expand_keys, expand_ranges
from mixtura._schema.schema import Schema
from mixtura._sources.opening import open_rows
from mixtura._wording import folded, named_columns

_UNIT = re.compile(
    r"\b(id|uid|uuid|identifier)$|^(pid|seqn|subj|subject|person|patient|participant|respondent"
    r"|individual|user|customer|student|pupil|child|case|unit)( ?(id|no|nr|num|number|code))?$"
)
_FEWEST_UNITS = 8  # Fewer values are those of a category.


class Related(NamedTuple):
    """Covariates or outcomes."""

    table: Table
    categorical: list[str]  # The columns whose numbers are codes of categories.


class Input(NamedTuple):
    """The rows of one model: all that were read, or those of one level of --by."""

    table: Table
    variables: tuple[Variable, ...] | None  # None for a plain Gaussian mixture.
    related: dict[str, Related]  # Any of "covariates", "outcomes" and "invariance".
    design: SurveyDesign | None = None  # Of all the rows, if they have strata or PSUs.
    places: Integers | None = None  # Among all the rows, if these are only some.

    @property
    def n_classes(self) -> int:
        """The number of components that the labels tie down."""
        labels, classes = self.table.labels_among()
        return 0 if labels is None else max(len(classes or ()), int(labels.max()) + 1)

    def only(self, places: Integers) -> "Input":
        related = {
            role: own._replace(table=rows_at(own.table, places))
            for role, own in self.related.items()
        }
        return Input(rows_at(self.table, places), self.variables, related, self.design, places)

    def design_of(self, rows: Block, are_counts: bool) -> SurveyDesign:
        """Return the design of these rows, with the weights that the fit gave them."""
        if self.design is None:
            return SurveyDesign(rows.row_weights, are_counts)
        if self.places is None:
            return replace(self.design, weights=rows.row_weights, are_counts=are_counts)
        return self.design.part(self.places, rows.row_weights, are_counts)


def rows_of(table: Table, schema: Schema | None = None) -> Block:
    """Return the rows with their weights, labels and errors, and with the levels of a schema."""
    rows = open_rows(table).rows
    assert rows is not None
    return recoded(rows, schema, table._schema) if schema else rows


def with_all_levels(schemas: Sequence[Schema]) -> Schema:
    """Join the schemas of levels or of waves, each of which has only its own rows' categories."""

    def joined(columns: tuple[Column, ...]) -> Column:
        if len({not own.levels for own in columns}) > 1:
            raise ValueError(
                f"{columns[0].name!r} holds numbers at one time, and words at another."
            )
        codes = {
            level: own.codes[i : i + 1] for own in columns for i, level in enumerate(own.levels)
        }
        return replace(columns[0], levels=tuple(codes), codes=sum(codes.values(), ()))

    return replace(schemas[0], columns=tuple(map(joined, zip(*schemas, strict=True))))


def read(request: Request) -> Input:
    options = as_options(
        columns=request.columns or None,
        exclude=(*request.exclude, *request.set_aside),
        weights=request.weights,
        labels=request.labels,
        errors=request.errors,
        types=(types := request.fitted_types),
        **request.reading,
    )
    table = _without_sparse_columns(_fitted_columns(request, options))
    if not request.kind and (unit := repeated_identifier(table, request.set_aside)):
        advice = (
            f"The values of {unit!r} repeat, so some rows may belong together, but this fit takes "
            "them as independent. --unit, with --time or --response, fits repeated measurements."
        )
        table = replace(table, notes=(*table.notes, advice))
    data = with_other_columns(table, request)
    return data._replace(variables=None if types is None else asked_variables(types, table._schema))


def repeated_identifier(table: Table, roles: Mapping[str, str]) -> str | None:
    """Return a column that seems to name people or the like, most of whom have several rows."""
    names, taken = (
        table._grid.names,
        {folded(name) for name, flag in roles.items() if flag != "--id"},
    )
    suspects = [
        j
        for j, name in enumerate(names)
        if folded(name) not in taken and (_UNIT.search(words_of(name)) or name in roles)
    ]
    for batch in itertools.islice(table._grid.batches(suspects), 1) if suspects else ():
        for j, cells in zip(suspects, batch.cells, strict=True):
            given = cells.drop_nulls()
            if _FEWEST_UNITS <= given.n_unique() <= len(given) / 1.5:
                return names[j]
    return None


def with_other_columns(table: Table, request: Request) -> Input:
    """Read the design and the columns to relate the groups to, and show the reader's notes."""
    related, notes = {}, [*table.notes]
    for role, names in {"covariates": request.covariates, "outcomes": request.outcomes}.items():
        if names:
            related[role], more = _related(table, names, request)
            notes += more
    if request.invariance:
        known = read_beside(table, [request.invariance], {request.invariance: "categorical"})
        related["invariance"], notes = Related(replace(known, notes=()), []), [*notes, *known.notes]
    used = {*map(folded, expand_ranges(request.set_aside, table._grid.names))}
    declined = tuple(name for name in table._declined if folded(name) not in used)
    table = replace(table, notes=tuple(dict.fromkeys(notes)), _declined=declined)
    for sentence in table.notes:
        note(sentence)
    return Input(table, None, related, _design(table, request) if request.has_design else None)


def _design(table: Table, request: Request) -> SurveyDesign:
    def codes(column: str | None) -> Integers | None:
        if column is None:
            return None
        found, levels = np.full(len(table.X), -1), rows_by_level(table, column)[1]
        for code, level in enumerate(sorted(levels)):
            found[levels[level]] = code
        return found

    weights = np.ones(len(table.X)) if table.weights is None else table.weights
    are_counts = table.weights is None or request.kind_of_weights != SAMPLING
    return SurveyDesign.of(weights, are_counts, codes(request.strata), codes(request.psu))


def _fitted_columns(request: Request, options: Options) -> Table:
    try:
        table = read_with(request.data, options)
    except ValueError as error:
        are_words = re.search(
            "no column of numbers.*(text|categories|true)|nor are [0-9]", str(error)
        )
        if options.types or not are_words:
            raise
        raise ValueError(f"{error} To fit words as categories, add --types auto.") from None
    types = options.types if isinstance(options.types, Mapping) else {}
    for name in expand_keys(types, table.columns):
        if folded(name) not in map(folded, table.columns):
            raise ValueError(f"--types names {name!r}, but that column is not fitted.")
    return table


def _without_sparse_columns(table: Table) -> Table:
    """Leave out each column of numbers with one or two values, which its mean would give away."""
    n_values, n_rows = np.zeros(len(table.columns), int), len(table.X)
    for some in slices(n_rows, batch_rows(len(n_values))):
        n_values += (~np.isnan(table.X[some])).sum(axis=0)
        if n_values.min() >= FEWEST_ROWS_OF_A_GROUP:
            return table
    is_sparse = (n_values > 0) & (n_values < FEWEST_ROWS_OF_A_GROUP)
    is_sparse &= [not column.levels for column in table._schema]
    if not is_sparse.any() or is_sparse.all() or table.weights is not None:  # Rows may be counts.
        return table
    kept, where = (
        np.flatnonzero(~is_sparse),
        named_columns(np.flatnonzero(is_sparse), table.columns),
    )
    return replace(
        conformed(table, table._schema.only(kept.tolist())),
        errors=None if table.errors is None else table.errors[:, kept],
        notes=(
            *table.notes,
            f"Left out {where}: a mean of under three values gives them away.",
        ),
    )


def _related(table: Table, names: Sequence[str], request: Request) -> tuple[Related, list[str]]:
    """Read covariates or outcomes, and return them with the notes on their reading.

    Words are categories. So are numbers, if --types or their name says that they are codes.
    """
    names = expand_ranges(names, table._grid.names)
    more = read_beside(table, names, {name: _type_of(name, table, request) for name in names})
    categorical, notes = coded_columns(more, more.columns, request)
    return Related(replace(more, notes=()), categorical), [*more.notes, *notes]


def coded_columns(
    table: Table, names: Sequence[str], request: Request
) -> tuple[list[str], list[str]]:
    """Return those of the columns whose numbers stand for categories, and a note on any guess."""
    asked = {name: _type_of(name, table, request) for name in names}
    own = enumerate(table._schema)
    codes = [
        j for j, column in own if column.scale == "codes" and asked.get(str(column.name)) == AUTO
    ]
    notes = [
        f"Took the numbers in {named_columns(codes, table.columns)} for codes of categories; "
        f"--types {table.columns[j]}=gaussian takes them as measurements."
        for j in codes[:1]
    ]
    return [table.columns[j] for j in codes] + [
        own for own in names if asked[own] in LEVELLED
    ], notes


def _type_of(name: str, table: Table, request: Request) -> str:
    types = expand_keys(request.types_by_column, table._grid.names)
    return next((kind for own, kind in types.items() if folded(own) == folded(name)), AUTO)
