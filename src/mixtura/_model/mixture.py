"""The distribution itself."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mixtura._arrays import Floats, Integers, read_only
from mixtura._batch import take
from mixtura._covariance.forms import Matrices
from mixtura._covariance.low_rank import LowRank
from mixtura._files import PathLike
from mixtura._inputs import (
    as_errors,
    as_floats,
    check_finite,
    column_names,
    is_frame,
)
from mixtura._model import document, exchange, imputation
from mixtura._model.conditioning import conditioned
from mixtura._model.denoising import denoised
from mixtura._model.density import Density
from mixtura._model.display import components_html
from mixtura._model.error_columns import ErrorColumns
from mixtura._model.noise import Noise, log_widths, restricted
from mixtura._model.parameters import (
    ClassName,
    checked_classes,
    checked_columns,
    checked_covariances,
    checked_parameters,
    covariance_arguments,
)
from mixtura._model.support import checked, impossible_cells, with_misfits_as_gaps
from mixtura._model.variables import Variable
from mixtura._parts.factor import Factor
from mixtura._parts.gaussian import Gaussian
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block
from mixtura._schema.cells import as_cells
from mixtura._schema.schema import Schema
from mixtura._wording import counted

Column: TypeAlias = int | str
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

NOISE = -1  # The value of z for noise.


class Mixture:
    """A Gaussian mixture: p(x, z) = p(z) p(x | z), with p(z_k = 1) = π_k and x | z_k ~ N(μ_k, Σ_k).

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
    """

    _weights: Floats
    _means: Floats
    _matrices: Matrices
    _density: Density
    _schema: Schema
    columns: tuple[str, ...] | None
    classes: tuple[ClassName | None, ...] | None
    noise: Noise | None

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike | None = None,
        *,
        loadings: ArrayLike | None = None,
        uniquenesses: ArrayLike | None = None,
        columns: Iterable[str] | None = None,
        classes: Iterable[ClassName | None] | None = None,
        noise: Noise | None = None,
        schema: Mapping[str, Any] | None = None,
    ) -> None:
        weights, means = checked_parameters(weights, means, noise)
        matrices = checked_covariances(
            len(means), means.shape[1], covariances, loadings, uniquenesses
        )
        vars(self).update(
            _weights=weights,
            _means=means,
            _matrices=matrices,
            columns=checked_columns(columns, means.shape[1]),
            classes=checked_classes(classes, len(means)),
            noise=noise,
        )
        vars(self).update(
            _density=_gaussian_density(self._prior, means, matrices, noise),
            _schema=Schema.of_numbers(self.columns or range(means.shape[1])).with_json(schema),
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A Mixture is immutable; make a new one.")

    @property
    def weights(self) -> Floats:
        """π, of shape (K,)."""
        return read_only(self._weights)

    @property
    def means(self) -> Floats:
        """μ, of shape (K, d)."""
        return read_only(self._means)

    @property
    def covariances(self) -> Floats:
        """Σ, of shape (K, d, d)."""
        return read_only(self._expanded)

    @property
    def loadings(self) -> Floats | None:
        """W, of shape (K, d, q), for a mixture of factor analysers. Else None."""
        return read_only(S.loadings) if isinstance(S := self._matrices, LowRank) else None

    @property
    def uniquenesses(self) -> Floats | None:
        """ψ, of shape (K, d): the variances that the factors leave. Else None."""
        return read_only(S.uniquenesses) if isinstance(S := self._matrices, LowRank) else None

    @property
    def n_components(self) -> int:
        return len(self._means)

    @property
    def n_columns(self) -> int:
        return self._means.shape[1]

    def sample(self, n: int, rng: Seed = None) -> tuple[Floats, Integers]:
        """Draw z from the prior, then x given z. Returns X (n, d) and z (n,), in random order."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise ValueError(f"The number of rows must be a whole number, 0 or more, not {n!r}.")
        rng = np.random.default_rng(rng)
        z = rng.choice(len(self._prior), size=n, p=self._prior)
        return self._density.draw(z, self.noise, rng), as_z(self, z)

    def joint_logpdf(self, X: ArrayLike, errors: Any = None) -> Floats:
        """log p(x, z_k = 1) = log π_k + log N(x | μ_k, Σ_k), of shape (n, K)."""
        return self._density.scores(block_of(self, X, errors), "joint").joint

    def logpdf(self, X: ArrayLike, errors: Any = None) -> Floats:
        """log p(x) = log Σ_k p(x, z_k = 1), of shape (n,)."""
        return self._density.scores(block_of(self, X, errors), "log_density").log_density

    def pdf(self, X: ArrayLike, errors: Any = None) -> Floats:
        """p(x), of shape (n,)."""
        return np.exp(self.logpdf(X, errors))

    def responsibilities(self, X: ArrayLike, errors: Any = None) -> Floats:
        """γ_k = p(z_k = 1 | x), of shape (n, K). Each row sums to 1."""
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
        return self._over(kept, self._prior, self._means[:, kept], self._matrices.restricted(kept))

    def condition(self, values: Mapping[Column, float]) -> "Mixture":
        """The mixture over the other columns, given the values of these."""
        if not values:
            return self
        given, x = indices_of(self, values), as_floats(list(values.values()))
        rest = np.setdiff1d(np.arange(self.n_columns), given)
        if not len(rest):
            raise ValueError("Every column is given; leave at least one to have a distribution.")
        if x.shape != given.shape or not np.isfinite(x).all():
            raise ValueError("Give one finite number for each column to condition on.")
        shifts, matrices = conditioned(self._matrices, given, rest, x - self._means[:, given])
        prior = self.marginal(given).responsibilities(x[None])[0]
        return self._over(rest, prior, self._means[:, rest] + shifts, matrices)

    def impute(self, X: ArrayLike) -> Floats:
        """A copy of X with each NaN replaced by its mean given the row's observed cells."""
        return self._filled(X, lambda rows: imputation.expected(self._density, self.noise, rows))

    def sample_missing(self, X: ArrayLike, rng: Seed = None) -> Floats:
        """A copy of X with each row's NaN drawn given its observed cells: first z, then x.

        Call it several times with one generator for multiple imputation.
        """
        rng = np.random.default_rng(rng)
        return self._filled(X, lambda rows: imputation.drawn(self._density, self.noise, rows, rng))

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
        mine, theirs = self._arguments(), other._arguments()
        alike = mine.keys() == theirs.keys()
        return alike and all(np.array_equal(mine[name], theirs[name]) for name in mine)

    def __hash__(self) -> int:
        return hash((tuple(self._weights), self.columns))

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments()

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        Mixture.__init__(self, **arguments)

    def __repr__(self) -> str:
        components = counted(self.n_components, "component") + (" and noise" if self.noise else "")
        return f"<Mixture of {components} over {counted(self.n_columns, 'column')}>"

    def _repr_html_(self) -> str:
        return components_html(
            self._weights, self._means, self._matrices, self.columns, self.classes, self.noise
        )

    def _arguments(self) -> dict[str, Any]:
        parameters = {"weights": self._weights, "means": self._means}
        parameters |= covariance_arguments(self._matrices)
        names = {"columns": self.columns, "classes": self.classes}
        return parameters | names | {"noise": self.noise, "schema": self._schema.as_json()}

    @cached_property
    def _variables(self) -> tuple[Variable, ...]:
        return (Variable("gaussian", "normal"),) * self.n_columns

    def _filled(self, X: Any, fill: Callable[[Floats], Floats]) -> Any:
        """A number that the mixture cannot hold stays as it is, and says nothing of the gaps."""
        given = block_of(self, X).X
        filled = fill(with_misfits_as_gaps(given, self._variables))
        kept = np.isfinite(given) & impossible_cells(given, self._variables)
        return self._shaped_like(X, np.where(kept, given, filled))

    def _schema_of(self, kept: Integers) -> dict[str, Any]:
        schema = self._schema.only(kept)
        return (schema if self.columns else schema.renamed(range(len(kept)))).as_json()

    @property
    def _prior(self) -> Floats:
        """p(z), over all its states."""
        return np.append(self._weights, self.noise.weight) if self.noise else self._weights

    @cached_property
    def _expanded(self) -> Floats:
        return self._matrices.dense

    def _over(self, kept: Integers, prior: Floats, means: Floats, matrices: Matrices) -> "Mixture":
        return Mixture(
            prior[: self.n_components],
            means,
            **covariance_arguments(matrices),
            columns=self.columns and [self.columns[j] for j in kept],
            classes=self.classes,
            noise=restricted(self.noise, kept, prior[-1]),
            schema=self._schema_of(kept),
        )

    def _shaped_like(self, X: Any, rows: Floats) -> Floats:
        """Flat if X was, and with a data frame's columns in its own order."""
        if self.columns and (names := column_names(X)):
            return rows[:, np.argsort([names.index(name) for name in self.columns])]
        return rows if is_frame(X) else rows.reshape(np.shape(X))


def load(path: PathLike) -> Mixture:
    """Read a mixture written by `Mixture.save` or `mixtura fit`."""
    with document.opened(path) as (arguments, _):
        return mixture_from(arguments)


# For the rest of the package. These are no methods, since all of a Mixture's are public.


def mixture_from(arguments: Mapping[str, Any]) -> Mixture:
    if "variables" not in arguments:
        return Mixture(**arguments)
    from mixtura._model.typed import TypedMixture  # It builds on this module.

    return TypedMixture(**arguments)


def density_of(mixture: Mixture) -> Density:
    return mixture._density


def arguments_of(mixture: Mixture) -> dict[str, Any]:
    return mixture._arguments()


def schema_of(mixture: Mixture) -> Schema:
    return mixture._schema


def variables_of(mixture: Mixture) -> tuple[Variable, ...]:
    return mixture._variables


def matrices_of(mixture: Mixture) -> Matrices:
    """The covariances, in the diagonal form if they have it."""
    return mixture._matrices


def as_z(mixture: Mixture, states: Any) -> Any:
    """From places among the states, in any kind of array, to values of z."""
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
    is_plain = cells is None and type(mixture) is Mixture
    return block if is_plain else checked(block, mixture._variables, mixture.columns)


def errors_in_order(
    errors: Any, X: Floats, columns: Sequence[str] | None, present: Sequence[str] | None
) -> Floats | None:
    """For the rows X, whose `columns` were picked by name from those `present` in a table."""
    by_name = columns and set(columns) <= set(column_names(errors) or ())
    if errors is None or by_name or not columns or not present:
        return as_errors(errors, X, columns)
    own = np.argsort([present.index(name) for name in columns])
    if (own == np.arange(len(own))).all():
        return as_errors(errors, X, columns)
    checked, back = as_errors(errors, X[:, own], [columns[j] for j in own]), np.argsort(own)
    assert checked is not None
    return checked[:, back] if checked.ndim == 2 else checked[:, back[:, None], back]


def _gaussian_density(
    prior: Floats, means: Floats, matrices: Matrices, noise: Noise | None
) -> Density:
    (K, d), one = means.shape, np.zeros(1, int)
    part: Gaussian | Factor = (
        Factor(tuple(range(d)), matrices.rank)
        if isinstance(matrices, LowRank)
        else Gaussian(tuple(range(d)), type(matrices))
    )
    normal = part.given(means[None], take(matrices, None))
    if not (positive := np.isfinite(normal.covariances.log_determinants[0])).all():
        raise ValueError(
            f"The covariance of component {positive.argmin()} is not positive definite."
        )
    model = Model((part,), one + K, K, one, None if noise is None else log_widths(noise)[None])
    return Density(model, Estimate.of(prior[None], (normal,)))
