"""The distribution itself."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mixtura._arrays import Floats, Integers, read_only
from mixtura._covariance.forms import Matrices
from mixtura._covariance.low_rank import LowRank
from mixtura._files import PathLike
from mixtura._inputs import (
    as_floats,
    check_finite,
    column_names,
    is_frame,
    library_of,
)
from mixtura._model import document, entries, exchange, imputation
from mixtura._model.denoising import denoised
from mixtura._model.density import Density
from mixtura._model.display import components_html
from mixtura._model.emissions import Emissions, Loan, in_own_units
from mixtura._model.error_columns import ErrorColumns, errors_in_order
from mixtura._model.latent import Proportions
from mixtura._model.likeness import Likeness
from mixtura._model.noise import Noise, restricted
from mixtura._model.one_column import Univariate
from mixtura._model.parameters import ClassName, checked_classes, checked_columns, checked_weights
from mixtura._model.support import checked, impossible_cells, with_misfits_as_gaps
from mixtura._parts.model import Estimate, Model
from mixtura._parts.nodes import drawn_places
from mixtura._rows import Block
from mixtura._schema.cells import as_cells
from mixtura._schema.column import Column as SchemaColumn
from mixtura._schema.schema import Schema
from mixtura._schema.spelling import Level
from mixtura._types.variable import Variable
from mixtura._wording import counted

Column: TypeAlias = int | str
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

NOISE = -1  # The value of z for noise.


class Mixture:
    """A mixture distribution, which scores, samples, conditions and imputes rows.

    p(x, z) = p(z) p(x | z), with p(z_k = 1) = π_k and x | z_k ~ N(μ_k, Σ_k).

    With `variables`, columns may be of any type. Densities, `means` and `covariances` are in the
    data's own units, and in an array of floats a named level is given by its place in `levels`.

    It is immutable. Data is an (n, d) array or a data frame, whose columns are matched by name if
    the mixture has names. NaN is a missing value: a row's density is that of its observed columns.
    `errors` are the rows' known measurement errors, as standard deviations (n, d) or covariances
    (n, d, d), or as a dict from a frame's columns to those of their standard deviations. The
    density is then that of the measurements, with Σ_k widened by each row's errors.

    Parameters
    ----------
    weights : (K,). With the weight of the noise, they sum to 1.
    means : (K, d), or (K,) for one column.
    covariances : (K, d, d); (K, 1, d) for diagonal ones; or (K,) variances for one column.
    loadings, uniquenesses : (K, d, q) and (K, d), in the place of the covariances. Then
        Σ_k = W_k W_kᵀ + diag(ψ_k), and only `covariances` ever forms a d × d matrix.
    columns : the names of the d columns.
    classes : the name of each component's class, or None for a component that has none.
    noise : a uniform component. It is the last column of (n, K + 1) results, and z = −1.
    schema : how a frame's cells become numbers, as a fit finds it and the model file holds it.
    variables : each column's type and parameters, as the model file holds them. The means and the
        covariances are then those of the Gaussian columns, and of the logarithms of the lognormal
        and skewed ones.
    degrees_of_freedom : gives those columns Student's tails, with the covariances as their scales.
    likeness : what a `MixtureModel` learned to make drawn rows look like its own, as the model file
        holds it. It changes no density, and `marginal` and `condition` leave it behind.

    Examples
    --------
    >>> from mixtura import Mixture
    >>> mixture = Mixture(weights=[0.5, 0.5], means=[0, 4], covariances=[1, 1])
    >>> mixture.responsibilities([0, 2]).round(2)
    array([[1. , 0. ],
           [0.5, 0.5]])
    """

    _schema: Schema
    _latent: Proportions
    _emissions: Emissions
    _density: Density
    _likeness: Likeness | None = None
    classes: tuple[ClassName | None, ...] | None

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        *,
        loadings: ArrayLike | None = None,
        uniquenesses: ArrayLike | None = None,
        columns: Iterable[str] | None = None,
        classes: Iterable[ClassName | None] | None = None,
        noise: Noise | None = None,
        schema: Mapping[str, Any] | None = None,
        variables: Sequence[Mapping[str, Any]] | None = None,
        degrees_of_freedom: float | None = None,
        likeness: Mapping[str, Any] | None = None,
    ) -> None:
        if noise is not None and not isinstance(noise, Noise):
            raise ValueError(f"The noise must be a mixtura.Noise, not {noise!r}.")
        latent = Proportions(checked_weights(weights, noise), noise)
        matrices = {"covariances": covariances, "loadings": loadings, "uniquenesses": uniquenesses}
        emissions = entries.read(
            len(latent.weights), variables, means, degrees_of_freedom, **matrices
        )
        d = len(emissions.variables)
        words = (own.levels if own.has_names else () for own in emissions.variables)
        plain = Schema(tuple(map(SchemaColumn, checked_columns(columns, d) or range(d), words)))
        self._hold(plain.with_json(schema), latent, emissions, classes)
        vars(self)["_likeness"] = None if likeness is None else Likeness.from_json(likeness, d)

    def _hold(
        self, schema: Schema, latent: Proportions, emissions: Emissions, classes: Any
    ) -> None:
        vars(self).update(
            _schema=schema,
            _latent=latent,
            _emissions=emissions,
            _density=_density(latent, emissions),
            classes=checked_classes(classes, len(latent.weights)),
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A Mixture is immutable; make a new one.")

    @property
    def weights(self) -> Floats:
        """The components' shares π, of shape (K,)."""
        return read_only(self._latent.weights)

    @property
    def noise(self) -> Noise | None:
        """The uniform component, or None."""
        return self._latent.noise

    @property
    def means(self) -> Floats:
        """The components' means μ, of shape (K, d)."""
        return read_only(self._emissions.means)

    @cached_property
    def covariances(self) -> Floats:
        """The components' covariances Σ, of shape (K, d, d)."""
        return read_only(self._emissions.covariances.dense)

    @property
    def loadings(self) -> Floats | None:
        """The loadings W of factor analysers, of shape (K, correlated columns, q). Else None."""
        return self._factors and read_only(self._factors.loadings)

    @property
    def uniquenesses(self) -> Floats | None:
        """The variances ψ that the factors leave, of shape (K, correlated columns). Else None."""
        return self._factors and read_only(self._factors.uniquenesses)

    @property
    def degrees_of_freedom(self) -> float | None:
        """The degrees of freedom ν, if the tails are Student's. Else None."""
        return self._emissions.correlated.nu if self._emissions.correlated else None

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the columns, or None."""
        return self._schema.names

    @property
    def types(self) -> dict[Column, str]:
        """The type of each column."""
        return self._by_name(variable.type for variable in self._emissions.variables)

    @property
    def levels(self) -> dict[Column, tuple[Level, ...]]:
        """The levels of each categorical or ordinal column."""
        levels = self._by_name(variable.levels for variable in self._emissions.variables)
        return {name: own for name, own in levels.items() if own}

    @property
    def parameters(self) -> dict[Column, dict[str, Floats]]:
        """For each column, its parameters by name: (K,) each, and `probabilities` (K, levels)."""
        return self._by_name(
            {name: read_only(values) for name, values in marginal.parameters.items()}
            for marginal in self._emissions.marginals
        )

    @property
    def joined_columns(self) -> list[tuple[Column, ...]]:
        """The sets of columns that depend on each other within a component, each on its first."""
        variables: Any = self._emissions.variables
        joined = (own for own in self._emissions.links if not variables[own[0]].is_on_trait)
        ordered = (sorted(own, key=lambda j: not variables[j].is_question) for own in joined)
        return [tuple(self.columns[j] if self.columns else j for j in own) for own in ordered]

    @property
    def trait_columns(self) -> list[Column]:
        """The items that measure one continuous trait, on which the rows of a component vary."""
        flags = self._by_name(own.is_on_trait for own in self._emissions.variables)
        return [name for name, is_on_trait in flags.items() if is_on_trait]

    @property
    def n_components(self) -> int:
        """K, which does not count the noise."""
        return len(self._latent.weights)

    @property
    def n_columns(self) -> int:
        """The number of columns, d."""
        return len(self._schema)

    def sample(self, n: int, rng: Seed = None, *, exact: bool = False) -> tuple[Any, Integers]:
        """Draw z from the prior, then x given z. Returns X (n, d) and z (n,), in random order.

        Rows with named levels come as a Polars frame, or without column names as objects.
        The mixture of a `MixtureModel` gives rows with the steps, bounds and correlations of the
        fitted ones. With `exact`, they follow just its own density.
        """
        X, z = sample_rows(self, n, rng, exact)
        return self._schema.decode(X, "polars"), z

    def joint_logpdf(self, X: ArrayLike, errors: Any = None) -> Floats:
        """The joint log density of rows and components, log π_k + log p(x | z_k = 1): (n, K)."""
        return self._density.scores(block_of(self, X, errors), "joint").joint

    def logpdf(self, X: ArrayLike, errors: Any = None) -> Floats:
        """The log density of each row, log p(x) = log Σ_k p(x, z_k = 1), of shape (n,)."""
        return self._density.scores(block_of(self, X, errors), "log_density").log_density

    def pdf(self, X: ArrayLike, errors: Any = None) -> Floats:
        """The density of each row, of shape (n,)."""
        return np.exp(self.logpdf(X, errors))

    def responsibilities(self, X: ArrayLike, errors: Any = None) -> Floats:
        """The probability of each component for each row, γ_k = p(z_k = 1 | x): (n, K)."""
        return self._density.scores(block_of(self, X, errors), "responsibilities").responsibilities

    def predict(self, X: ArrayLike, errors: Any = None) -> Integers:
        """The most likely component of each row, of shape (n,). −1 is noise, or no group."""
        rows = block_of(self, X, errors)
        z = as_z(self, self._density.scores(rows, "most_likely").most_likely)
        return np.where(rows.ungrouped, NOISE, z)

    def denoise(self, X: ArrayLike, errors: Any) -> Floats:
        """The mean of each true row, given its measurement and its errors. Gaps are filled in."""
        if errors is None:
            raise ValueError("denoise needs the errors of the rows; to fill gaps, use impute.")
        rows = block_of(self, X, errors)
        return self._shaped_like(X, denoised(self._density, self.noise, rows))

    def marginal(self, columns: Column | Iterable[Column]) -> "Mixture":
        """The mixture over these columns, in this order."""
        kept = indices_of(self, columns)
        return self._over(kept, self._latent.prior, self._emissions.marginal(kept))

    def condition(self, values: Mapping[Column, Any]) -> "Mixture":
        """The mixture over the other columns, given the values of these."""
        if not values:
            return self
        given, x = indices_of(self, values), np.full(self.n_columns, np.nan)
        if len(given) == self.n_columns:
            raise ValueError("Every column is given; leave at least one to have a distribution.")
        known = self.marginal(given)
        if not any(map(np.ndim, values.values())):
            cells = np.array([[np.asarray(value).item() for value in values.values()]], object)
            x[given] = with_misfits_as_gaps(known._schema.encode(cells), variables_of(known))[0]
        if np.isnan(x[given]).any():
            raise ValueError(
                "Give one finite number or one known value for each column to condition on."
            )
        prior = known.responsibilities(x[None, given])[0]
        return self._over(np.flatnonzero(np.isnan(x)), prior, self._emissions.given(x))

    def impute(self, X: ArrayLike) -> Any:
        """A copy of X with each gap filled in from the row's observed cells.

        An amount gets its mean, a count that mean rounded, an ordinal cell its median level and a
        categorical one its likeliest.
        """
        return self._shaped_like(X, filled(self, block_of(self, X).X))

    def sample_missing(self, X: ArrayLike, rng: Seed = None, *, exact: bool = False) -> Any:
        """A copy of X with each row's gaps drawn given its observed cells: first z, then x.

        Call it several times with one generator for multiple imputation. `exact` is as in `sample`.
        """
        return self._shaped_like(
            X, filled(self, block_of(self, X).X, np.random.default_rng(rng), exact)
        )

    def cdf(self, x: ArrayLike) -> Any:
        """P(X ≤ x) for a mixture of one ordered column, in the shape of x. Levels go by name.

        >>> Mixture([0.5, 0.5], [0, 4], [1, 1]).cdf(2)
        0.5
        """
        column, cells = univariate_of(self, "cdf"), np.asarray(x)
        if cells.dtype.kind in "OUSb":
            values = self._schema.encode(cells.astype(object).reshape(-1, 1))[:, 0]
            values = np.where(self._schema.has_levels & (values < 0), np.nan, values)
        else:
            values = cells.astype(np.float64).ravel()
        found = column.cdf(values).reshape(cells.shape)
        return found if found.ndim else found.item()

    def ppf(self, q: ArrayLike) -> Any:
        """The quantiles of a mixture of one ordered column: the least x with P(X ≤ x) ≥ q.

        >>> low, high = Mixture([0.5, 0.5], [0, 4], [1, 1]).ppf([0.025, 0.975])
        """
        column, levels = univariate_of(self, "ppf"), np.asarray(q, np.float64)
        if ((levels < 0) | (levels > 1)).any():
            raise ValueError("ppf takes probabilities from 0 to 1, such as 0.95 for 95%.")
        found = self._schema.columns[0].decode(column.ppf(levels.ravel())).reshape(levels.shape)
        return found if found.ndim else found.item()

    def modes(self) -> Any:
        """The peaks of a mixture of one ordered column, rising. A pile of equal values is one.

        >>> len(Mixture([0.5, 0.5], [0, 1], [1, 1]).modes())
        1
        """
        return self._schema.columns[0].decode(univariate_of(self, "modes").modes())

    def thresholds(self) -> Floats:
        """The values of one ordered column at which the likeliest component changes, rising.

        Between whole numbers or levels they lie midway, and named levels count from 0. Those beyond
        which no component has a billionth of its rows are left out. For intervals, see `cut_offs`.

        >>> Mixture([0.5, 0.5], [0, 4], [1, 1]).thresholds()
        array([2.])
        """
        return univariate_of(self, "thresholds").thresholds(np.arange(self.n_components))[0]

    def save(self, path: PathLike) -> None:
        """Write a JSON file from which `mixtura.load` gives back exactly this mixture."""
        document.write(path, self._arguments())

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.mixture.GaussianMixture` with the same density."""
        return exchange.to_sklearn(self._arguments())

    @staticmethod
    def from_sklearn(estimator: Any) -> "Mixture":
        """The mixture of a fitted estimator from `sklearn.mixture`."""
        return Mixture(**exchange.from_sklearn(estimator))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mixture):
            return NotImplemented
        mine, theirs = (own._arguments() | {"likeness": 0} for own in (self, other))
        alike = mine.keys() == theirs.keys()
        return alike and all(np.array_equal(mine[name], theirs[name]) for name in mine)

    def __hash__(self) -> int:
        return hash((tuple(self.weights), self.columns))

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments()

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        Mixture.__init__(self, **arguments)

    def __repr__(self) -> str:
        components = counted(self.n_components, "component") + (" and noise" if self.noise else "")
        return f"<Mixture of {components} over {counted(self.n_columns, 'column')}>"

    def _repr_html_(self) -> str:
        return components_html(self._latent, self._emissions.marginals, self.columns, self.classes)

    def _arguments(self) -> dict[str, Any]:
        names = {"columns": self.columns, "classes": self.classes, "schema": self._schema.as_json()}
        latent = {"weights": self._latent.weights, "noise": self.noise}
        likeness = {"likeness": self._likeness.as_json()} if self._likeness else {}
        return latent | entries.written(self._emissions) | names | likeness

    @property
    def _factors(self) -> Any:
        joint = self._emissions.correlated
        return joint.matrices if joint and isinstance(joint.matrices, LowRank) else None

    def _by_name(self, values: Iterable[Any]) -> dict[Column, Any]:
        return dict(zip(self.columns or range(self.n_columns), values, strict=True))

    def _over(self, kept: Integers, prior: Floats, emissions: Emissions) -> "Mixture":
        schema = self._schema.only(kept)
        schema = schema if self.columns else schema.renamed(range(len(kept)))
        latent = Proportions.of(prior, restricted(self.noise, kept))
        return assembled(schema, latent, emissions, self.classes)

    def _shaped_like(self, X: Any, rows: Floats) -> Any:
        """Return the rows in X's order of columns: flat if X was, and with its kind of names."""
        order = np.arange(self.n_columns)
        if self.columns and (names := column_names(X)):
            names += tuple(name for name in self.columns if name not in names)  # These come last.
            order = np.argsort([names.index(name) for name in self.columns])
            rows = rows[:, order]
        if not self._schema.has_levels or as_cells(X) is None:
            return rows if is_frame(X) or column_names(X) else rows.reshape(np.shape(X))
        library = library_of(X) if is_frame(X) else None
        table = self._schema.only(order).decode(rows, library)
        return table.set_axis(X.index) if library == "pandas" else table


def load(path: PathLike) -> Mixture:
    """Return the `Mixture` in the file at `path`, which `Mixture.save` or `mixtura fit` wrote.

    Examples
    --------
    >>> from mixtura import Mixture, load
    >>> Mixture([0.5, 0.5], [0, 4], [1, 1]).save("model.json")
    >>> load("model.json")
    <Mixture of 2 components over 1 column>
    """
    with document.opened(path) as (arguments, _):
        return Mixture(**arguments)


# For the rest of the package. These are no methods, since all of a Mixture's are public.


def assembled(
    schema: Schema,
    latent: Proportions,
    emissions: Emissions,
    classes: Any,
    likeness: Likeness | None = None,
) -> Mixture:
    """Return the mixture of these pieces."""
    mixture = object.__new__(Mixture)
    mixture._hold(schema, latent, emissions, classes)
    vars(mixture)["_likeness"] = likeness
    return mixture


def only(mixture: Mixture, components: Integers) -> Mixture:
    """Return the mixture of just these components, without noise or classes."""
    weights = mixture.weights[components] + np.finfo(float).tiny
    emissions = mixture._emissions.components(components)
    return assembled(mixture._schema, Proportions(weights / weights.sum()), emissions, None)


def with_loans(mixture: Mixture, loans: Iterable[Loan]) -> Mixture:
    """Return the mixture in which these components take a column's distribution from others."""
    emissions = functools.reduce(Emissions.with_loan, loans, mixture._emissions)
    return assembled(mixture._schema, mixture._latent, emissions, mixture.classes)


def sample_rows(
    mixture: Mixture, n: int, rng: Seed = None, exact: bool = False
) -> tuple[Floats, Integers]:
    """Draw rows as `Mixture.sample` does, but always as floats."""
    if not isinstance(n, int | np.integer) or n < 0:
        raise ValueError(f"The number of rows must be a whole number, 0 or more, not {n!r}.")
    rng = np.random.default_rng(rng)
    z, density = mixture._latent.sample(n, rng), mixture._density
    if exact or not n or not (likeness := mixture._likeness):
        return density.draw(z, mixture.noise, rng), as_z(mixture, z)
    if not likeness.copula:
        return likeness.recorded(density.draw(z, mixture.noise, rng)), as_z(mixture, z)
    X = filled(mixture, np.full((n, mixture.n_columns), np.nan), rng)  # Then z follows, given x.
    gamma = density.scores(Block(X), "responsibilities").responsibilities
    return X, as_z(mixture, drawn_places(gamma, rng))


def filled(
    mixture: Mixture, X: Floats, rng: np.random.Generator | None = None, exact: bool = False
) -> Floats:
    """Return rows of floats with their gaps at their means, or with a generator, drawn.

    A number that the mixture cannot hold stays, and says nothing of them.
    """
    variables, own = variables_of(mixture), (mixture._emissions, mixture._density, mixture.noise)
    known = with_misfits_as_gaps(X, variables)
    if rng is None:
        found = imputation.expected(*own, known)
    elif exact or not (likeness := mixture._likeness):
        found = imputation.drawn(*own, known, rng)
    elif likeness.copula:
        found = likeness.recorded(likeness.copula.completed(known, likeness.grids, rng), known)
    else:
        found = likeness.recorded(imputation.drawn(*own, known, rng), known)
    return np.where(np.isfinite(X) & impossible_cells(X, variables), X, found)


def univariate_of(mixture: Mixture, caller: str) -> Univariate:
    """Return the mixture's only column. Refuse several, or one without an order."""
    if mixture.n_columns > 1:
        raise ValueError(
            f"{caller} is for one column, and the mixture has {mixture.n_columns}; fit just that "
            "one, or take its marginal(column)."
        )
    if not (marginal := mixture._emissions.marginals[0]).variable.is_ordered:
        raise ValueError(f"{caller} needs an ordered column, and this is {marginal.variable.type}.")
    return Univariate(marginal, mixture._density, mixture.noise)


def density_of(mixture: Mixture) -> Density:
    return mixture._density


def arguments_of(mixture: Mixture) -> dict[str, Any]:
    return mixture._arguments()


def schema_of(mixture: Mixture) -> Schema:
    return mixture._schema


def emissions_of(mixture: Mixture) -> Emissions:
    return mixture._emissions


def variables_of(mixture: Mixture) -> tuple[Variable, ...]:
    return mixture._emissions.variables


def is_gaussian(mixture: Mixture) -> bool:
    """Return whether it has neither other column types nor Student's tails."""
    return mixture._emissions.is_gaussian


def matrices_of(mixture: Mixture) -> Matrices:
    """Return the covariances, in the diagonal form or that of factors if they have it."""
    return mixture._emissions.covariances


def as_z(mixture: Mixture, states: Any) -> Any:
    """Return the values of z for places among the states, in any kind of array."""
    K = mixture.n_components
    return states - (K - NOISE) * (states == K) if mixture.noise else states


def indices_of(mixture: Mixture, columns: Column | Iterable[Column]) -> Integers:
    names: Sequence[str] = mixture.columns or ()
    indices, d = [], mixture.n_columns
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    for column in columns if several else [columns]:  # type: ignore[union-attr]
        if isinstance(column, str) and column in names:
            indices.append(names.index(column))
        elif isinstance(column, int | np.integer) and -d <= column < d:
            indices.append(int(column) % d)
        else:
            choices = f"0 to {d - 1}" + (f", or one of {names}" if names else "")
            raise ValueError(f"The mixture has no column {column!r}; use {choices}.")
    if not indices or len(set(indices)) < len(indices):
        raise ValueError("Choose at least one column, and none twice.")
    return np.array(indices)


def block_of(mixture: Mixture, X: Any, errors: Any = None) -> Block:
    """The mixture's columns of an array or a data frame, whose errors are in its own order."""
    names = column_names(X)
    if isinstance(errors, Mapping):
        own = ErrorColumns.of(errors)
        X, values = own.split(X, names)
        names, columns = column_names(X) or (), mixture.columns
        errors = own.arranged(values, [name for name in names if not columns or name in columns])
    cells, d = as_cells(X), mixture.n_columns
    rows = as_floats(X) if cells is None else mixture._schema.encode(cells)
    if rows.ndim < 2 and d == 1:
        rows = rows.reshape(-1, 1)
    if rows.ndim != 2 or rows.shape[1] != d:
        raise ValueError(
            f"The mixture has {counted(d, 'column')}, so the data must have "
            f"shape (n, {d}), but it has shape {rows.shape}."
        )
    block = Block(rows, errors=errors_in_order(errors, rows, mixture.columns, names))
    if cells is None:
        check_finite(block.extent.extremes, mixture.columns)
    is_plain = cells is None and is_gaussian(mixture)
    return block if is_plain else checked(block, variables_of(mixture), mixture.columns)


def _density(latent: Proportions, emissions: Emissions) -> Density:
    K, one, log_widths = len(latent.weights), np.zeros(1, int), None
    if noise := latent.noise:
        if len(noise.low) != (d := len(emissions.variables)):
            raise ValueError(f"The noise must be a mixtura.Noise whose box has {d} columns.")
        low, high = emissions.in_logarithms(np.array([noise.low, noise.high]))
        if not np.isfinite(low).all():
            raise ValueError("The noise box must lie above 0 in every lognormal column.")
        log_widths = np.log(high - low)[None]
    model = in_own_units(Model(emissions.parts(), one + K, K, one, log_widths), emissions.variables)
    return Density(model, Estimate.of(latent.prior[None], emissions.as_batch()))
