"""For each kind of model beyond a plain mixture: its rows, its fit, its verdicts and its draws.

A table's columns are the predictors and then the response; the fitted columns and then any
covariates; or those of each wave in turn.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mixtura._arrays import Floats, Integers
from mixtura._cli.estimation import specification_of
from mixtura._cli.reading import Input, rows_of, with_all_levels
from mixtura._cli.request import Request
from mixtura._cli.terminal import note
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource
from mixtura._fit.curves import fit_growth, fit_regressions
from mixtura._fit.latent import fit_chain, fit_with_covariates
from mixtura._fit.latent_errors import Figure
from mixtura._fit.result import Result
from mixtura._fit.specification import Specification
from mixtura._io.layout import Found, Layout, SavedUnits, Series
from mixtura._io.results import own_values, verdicts_of
from mixtura._io.table import Table, conformed
from mixtura._model.design import Design
from mixtura._model.document import CHAIN, GROWTH, LOGIT, REGRESSION
from mixtura._model.mixture import Mixture, density_of, schema_of, variables_of
from mixtura._model.posterior import posterior
from mixtura._model.regression import Visits
from mixtura._model.support import checked
from mixtura._model.units import Steps, Units
from mixtura._model.variables import AUTO, asked_variables
from mixtura._plots.palette import column_titles
from mixtura._rows import Block
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import text_of
from mixtura._sources.units import open_growth, open_visits, times_of, units_of, with_roles
from mixtura._wording import counted

_SIZES = range(1, 7)
_RESPONSES = {AUTO: AUTO, "gaussian": "gaussian", "count": "count", "categorical": "binary"}
_MOST_TIMES = 12  # So many are the waves of a study. More are the rows' own values.


class FittedKind(NamedTuple):
    model: Any
    result: Result
    layout: Layout
    notes: Sequence[str]
    errors: Sequence[Figure] = ()


class Regressions:
    """A regression in each group."""

    kind = REGRESSION

    def fit(self, table: Table, layout: Layout, request: Request) -> FittedKind:
        if not (response := _RESPONSES.get(request.type_of(request.response[0]))):
            raise ValueError("A response is gaussian, count, or categorical with two values.")
        visits = self.visits(table, layout, response)
        asked = Specification(tuple(request.sizes or _SIZES), None, request.criterion or "bic")
        found = self.fitted(visits, response, asked, request)
        coding = [f"The response is the chance of {yes!r}." for yes in visits.outcome.levels[1:]]
        layout, notes = replace(layout, n_visits=_typical(visits.units)), [*found.left_out, *coding]
        if layout.time:
            times = np.unique(visits.X[visits.is_complete, 0])
            given = times_of(with_roles(table, None, layout.time)[2], len(table.X), complete=False)
            waves = times.tolist() * (len(times) <= _MOST_TIMES)
            layout = replace(layout, times=waves, are_dates=given.dtype.kind == "M")
        if n := int((np.bincount(visits.units.of_rows, ~np.isnan(visits.y)) == 0).sum()):
            whole = counted(n, "unit" if layout.unit else "row")
            notes.append(f"Left {whole} without a group, for lack of any response.")
        return FittedKind(found.model, found.result, layout, notes)

    def fitted(self, visits: Visits, response: str, asked: Specification, request: Request) -> Any:
        return fit_regressions(visits, response, asked, request.seed, request.weight_type)

    def visits(self, table: Table, layout: Layout, response: str, model: Any = None) -> Visits:
        schema, p = table._schema, len(table.columns) - len(layout.response)
        y = schema.columns[-1].decode(table.X[:, -1]) if layout.response else None
        X, units = conformed(table, schema.only(range(p))), with_roles(table, layout.unit)[1]
        return open_visits(X, y, units, None, response, model)[0]

    def apply(self, saved: SavedUnits, table: Table) -> tuple[pl.DataFrame, Found]:
        model, T = saved.model, saved.layout.n_in_a_row
        visits = self.visits(table, saved.layout, model.response, model)
        found, unit = model.memberships(visits), visits.units.of_rows[::T]
        ours = verdicts_of(found.labels[unit], found.probabilities[unit], found.log_density[unit])
        names = [f"predicted_{own}" for own in saved.layout.response] if T > 1 else ["predicted"]
        expected = map(pl.Series, names, model.expected(visits).reshape(-1, T).T)
        return ours.hstack([*expected]), Found(found.labels, found.probabilities, visits=visits)

    def schema(self, saved: SavedUnits) -> Schema:
        """Return the columns to read, for a model that Python saved."""
        model, response = saved.model, saved.layout.response
        predictors = model.design.schema.columns * (self.kind == REGRESSION)
        return Schema((*predictors, *(replace(model.outcome, name=name) for name in response)))

    def draw(self, saved: SavedUnits, n: int, rng: np.random.Generator) -> list[pl.Series]:
        (_, model, layout, *_), unit = saved, np.arange(n) // max(saved.layout.n_visits, 1)
        X = _predictors(model.design, n, rng)
        y, z = model.sample(X, units_of(unit, n), rng)
        return [
            *_roles(layout.unit, unit),
            *_decoded(model.design.schema, X),
            _response(model, next(iter(layout.response), "y"), y),
            *_groups(z),
        ]


class Growth(Regressions):
    """A trajectory in each group."""

    kind = GROWTH

    def fitted(self, visits: Visits, response: str, asked: Specification, request: Request) -> Any:
        form = request.degree, request.random_effects, request.residuals
        form_or_auto: Any = [AUTO if own is None else own for own in form]
        return fit_growth(visits, response, asked, request.seed, request.weight_type, *form_or_auto)

    def visits(self, table: Table, layout: Layout, response: str, model: Any = None) -> Visits:
        is_wide, y = len(layout.response) > 1, table._schema.decode(table.X)
        if not is_wide and None in (layout.unit, layout.time):
            raise ValueError("A long table of trajectories needs --unit and --time.")
        _, units, time = with_roles(table, layout.unit, layout.time)
        time, y = (layout.times, y) if is_wide else (time, y[:, 0])
        visits, _ = open_growth(time, y, units, table.weights, None, response, model)
        return visits._replace(schema=Schema.of_numbers([layout.time or "time"]))

    def draw(self, saved: SavedUnits, n: int, rng: np.random.Generator) -> list[pl.Series]:
        _, model, layout, *_ = saved
        spread = np.linspace(-1.5, 1.5, max(layout.n_visits, 3)) / model.design.whitener[0, 0]
        times = np.array(layout.times or model.design.centre[0] + spread)
        unit, visit = np.divmod(np.arange(n * (T := layout.n_in_a_row)), len(times))
        y, z = model.sample(times[visit, None], units_of(unit, len(unit)), rng)
        names = layout.response or ["y"]
        responses = [_response(model, name, y[t::T]) for t, name in enumerate(names)]
        if T > 1:
            return [*_roles(layout.unit, unit[::T]), *responses, *_groups(z[::T])]
        time = pl.Series(layout.time or "time", times[visit])
        time = time.round().cast(pl.Int32).cast(pl.Date) if layout.are_dates else time
        return [*_roles(layout.unit or "unit", unit), time, *responses, *_groups(z)]


class ChainKind:
    """States that rows enter and leave."""

    kind = CHAIN

    def fit(self, table: Table, layout: Layout, request: Request) -> FittedKind:
        rows, schema, units, time = self._long(table, layout)
        steps, asked = Steps.of(units, time), _specification(request, table, schema, _SIZES)
        result, model, errors = fit_chain(
            rows, schema, units, steps, asked, request.seed, request.weight_type
        )
        n_skipped = len(steps.starts) - len(rows)
        skipped = f"The times skip {counted(n_skipped, 'visit')}, each of which is a step."
        layout = replace(layout, n_visits=_typical(units) * (len(units.names) > 1))
        return FittedKind(model, result, layout, [skipped] * bool(n_skipped), errors())

    def apply(self, saved: SavedUnits, table: Table) -> tuple[pl.DataFrame, Found]:
        model, T = saved.model, saved.layout.n_in_a_row
        rows, schema, units, time = self._long(table, saved.layout)
        rows = _for_mixture(model.mixture, rows, schema)
        steps = Steps.of(units, time, model.interval or np.inf)
        path, (gamma, log_p, _) = model.path(rows, steps), model.smoothed(rows, steps)
        ours = verdicts_of(path, gamma, log_p)
        if T > 1:
            waves = (ours[t::T].select(pl.all().name.prefix(f"wave_{t + 1}_")) for t in range(T))
            ours = pl.DataFrame([column for wave in waves for column in wave])
        return ours, Found(path, gamma, rows, series=Series(units, steps, time))

    def schema(self, saved: SavedUnits) -> Schema:
        return schema_of(saved.model.mixture)

    def draw(self, saved: SavedUnits, n: int, rng: np.random.Generator) -> list[pl.Series]:
        (_, model, layout, *_), T = saved, saved.layout.n_in_a_row
        unit, step = np.divmod(np.arange(n * T), layout.n_visits or max(n, 1))
        X, z = model.sample(step == 0, rng)
        if T > 1:
            waves = (_values(model.mixture, X[t::T], own) for t, own in enumerate(layout.waves))
            states = (pl.Series(f"wave_{t + 1}_cluster", z[t::T]) for t in range(T))
            return [*_roles(layout.unit, unit[::T]), *(c for own in waves for c in own), *states]
        time = [pl.Series(layout.time, (step + 1) * (model.interval or 1))] if layout.time else []
        return [*_roles(layout.unit, unit), *time, *_values(model.mixture, X), *_groups(z)]

    def _long(self, table: Table, layout: Layout) -> tuple[Block, Schema, Units, Any]:
        """Return a row for each visit, with their schema, their units and their times."""
        (_, units, time), rows, n = (
            with_roles(table, layout.unit, layout.time),
            rows_of(table),
            len(table.X),
        )
        if not (T := len(layout.waves)):
            found = units_of(units, n, are_rows=False)
            return rows, table._schema, found, None if time is None else times_of(time, n)
        places = np.arange(len(table.columns)).reshape(T, -1)
        each = [table._schema.only(own).renamed(layout.waves[0]) for own in places.tolist()]
        schema, found = with_all_levels(each), units_of(units, n)
        X = np.stack(
            [schema.recode(rows.X[:, j], own) for j, own in zip(places, each, strict=True)], 1
        )
        weights = None if rows.weights is None else rows.weights.repeat(T)
        found = found._replace(of_rows=found.of_rows.repeat(T))
        return (
            Block(X.reshape(n * T, -1), weights),
            schema,
            found,
            np.tile(np.arange(1.0, T + 1), n),
        )


class OneStep:
    """A mixture whose weights depend on covariates."""

    kind = LOGIT

    def fit(self, table: Table, layout: Layout, request: Request) -> FittedKind:
        d, rows = len(table.columns) - len(request.covariates), rows_of(table)
        schema, others = table._schema.only(range(d)), table._schema.only(range(d, rows.X.shape[1]))
        source = LocalSource.of(Block(np.ascontiguousarray(rows.X[:, :d]), rows.weights))
        data = Dataset.of(source, schema, weight_type=request.weight_type)
        asked = _specification(request, table, schema, _SIZES)
        result, errors, notes = fit_with_covariates(
            data, rows.X[:, d:], others, asked, request.seed
        )
        return FittedKind(result.conditional, result, layout, notes, errors)

    def apply(self, saved: SavedUnits, table: Table) -> tuple[pl.DataFrame, Found]:
        model, d, whole = saved.model, saved.model.mixture.n_columns, rows_of(table)
        schema, others = (
            table._schema.only(range(d)),
            table._schema.only(range(d, len(table.columns))),
        )
        rows = _for_mixture(model.mixture, Block(whole.X[:, :d], whole.weights), schema)
        gamma, log_p = posterior(rows, density_of(model.mixture))
        gamma, gain = model.updated(gamma, others.decode(whole.X[:, d:], "polars"))
        labels = np.where(rows.ungrouped, -1, np.nan_to_num(gamma).argmax(axis=1))
        return verdicts_of(labels, gamma, log_p + np.nan_to_num(gain)), Found(labels, gamma, rows)

    def schema(self, saved: SavedUnits) -> Schema:
        return Schema((*schema_of(saved.model.mixture), *saved.model.design.schema))

    def draw(self, saved: SavedUnits, n: int, rng: np.random.Generator) -> list[pl.Series]:
        model = saved.model
        U = _decoded(model.design.schema, _predictors(model.design, n, rng))
        bounds = model.prior(pl.DataFrame(U)).cumsum(axis=1)[:, :-1]
        z = (rng.random((n, 1)) > bounds).sum(axis=1)
        X = density_of(model.mixture).draw(z, None, rng)
        return [*_values(model.mixture, X), *U, *_groups(z)]


KINDS: dict[str, Regressions | ChainKind | OneStep] = {
    REGRESSION: Regressions(),
    GROWTH: Growth(),
    CHAIN: ChainKind(),
    LOGIT: OneStep(),
}


def _specification(request: Request, table: Table, schema: Schema, sizes: range) -> Specification:
    types = request.fitted_types or "gaussian"
    request = replace(request, sizes=request.sizes or sizes[: len(table.X)])
    asked = specification_of(request, Input(table, asked_variables(types, schema), {}))
    return replace(asked, criterion=request.criterion or "bic")


def _for_mixture(mixture: Mixture, rows: Block, schema: Schema) -> Block:
    own = schema_of(mixture)
    rows = replace(rows, X=own.recode(rows.X, schema))
    return checked(rows, variables_of(mixture), own.names)


def _typical(units: Units) -> int:
    return int(np.median(np.bincount(units.of_rows)))


def _predictors(design: Design, n: int, rng: np.random.Generator) -> Floats:
    """Draw numbers with the fitted means and covariances, and categories by their shares."""
    note("The model holds no rows, so the predictors are drawn around their fitted means.")
    E = design.centre + rng.normal(size=(n, len(design.centre))) @ np.linalg.inv(design.whitener)
    X, start = np.empty((n, len(design.schema))), 0
    for j, column in enumerate(design.schema):
        shares = design.centre[start : start + len(column.levels) - 1]
        if column.levels:
            chances = np.append(max(1 - shares.sum(), 0), shares)
            X[:, j], start = rng.choice(len(chances), n, p=chances), start + len(shares)
        else:
            X[:, j], start = E[:, start], start + 1
    return X


def _decoded(schema: Schema, X: Floats) -> list[pl.Series]:
    return [
        pl.Series(str(own.name), [*map(text_of, own.decode(x))] if own.levels else x)
        for own, x in zip(schema, X.T, strict=True)
    ]


def _response(model: Any, name: str, y: Any) -> pl.Series:
    if model.outcome.levels:
        return pl.Series(name, [*map(text_of, y)])
    return pl.Series(name, y if model.response == "gaussian" else y.astype(np.int64))


def _values(mixture: Mixture, X: Floats, names: Sequence[str] = ()) -> list[pl.Series]:
    pairs = zip(names or column_titles(mixture), own_values(mixture, X), strict=True)
    return [column.alias(name) for name, column in pairs]


def _roles(name: str | None, unit: Integers) -> list[pl.Series]:
    return [pl.Series(name, unit + 1)] if name else []


def _groups(z: Integers) -> list[pl.Series]:
    return [pl.Series("component", z), pl.Series("cluster", z)]
