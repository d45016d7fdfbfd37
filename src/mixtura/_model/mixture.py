"""The distribution itself."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mixtura._arrays import Floats, Integers, Stack, read_only
from mixtura._files import PathLike
from mixtura._inputs import as_floats, check_finite, column_names, require_columns
from mixtura._kernel.block import Block
from mixtura._kernel.layout import Terms
from mixtura._kernel.passes import precisions_of
from mixtura._model import document
from mixtura._model.display import components_html
from mixtura._model.imputation import batches_with_gaps, conditional
from mixtura._model.noise import Noise, log_widths, restricted
from mixtura._model.parameters import (
    ClassName,
    checked_classes,
    checked_columns,
    checked_parameters,
)
from mixtura._model.stacks import expanded, is_diagonal
from mixtura._model.terms import gaussian_terms
from mixtura._wording import counted

Column: TypeAlias = int | str
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

NOISE = -1  # The value of z for noise.


class Mixture:
    """A Gaussian mixture: p(x, z) = p(z) p(x | z), with p(z_k = 1) = π_k and x | z_k ~ N(μ_k, Σ_k).

    It is immutable. Data is an (n, d) array or a data frame, whose columns are matched by name if
    the mixture has names. NaN is a missing value: a row's density is that of its observed columns.

    Parameters
    ----------
    weights : (K,). With the weight of the noise, they sum to 1.
    means : (K, d), or (K,) for one column.
    covariances : (K, d, d); (K, 1, d) for diagonal ones; or (K,) variances for one column.
    columns : the names of the d columns.
    classes : the name of each component's class, or None for a component that has none.
    noise : a uniform component. It is the last column of (n, K + 1) results, and z = −1.
    """

    _weights: Floats
    _means: Floats
    _stack: Stack
    _terms: Terms
    columns: tuple[str, ...] | None
    classes: tuple[ClassName | None, ...] | None
    noise: Noise | None

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        *,
        columns: Iterable[str] | None = None,
        classes: Iterable[ClassName | None] | None = None,
        noise: Noise | None = None,
    ) -> None:
        weights, means, stack = checked_parameters(weights, means, covariances, noise)
        vars(self).update(
            _weights=weights,
            _means=means,
            _stack=stack,
            columns=checked_columns(columns, means.shape[1]),
            classes=checked_classes(classes, len(means)),
            noise=noise,
        )
        with np.errstate(divide="ignore"):
            terms, _ = gaussian_terms(np.log(self._prior), means, stack, log_widths(noise))
        vars(self).update(_terms=terms)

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
        X = rng.standard_normal((n, self.n_columns))
        for k, (mean, covariance) in enumerate(zip(self._means, self._stack, strict=True)):
            rows = np.flatnonzero(z == k)
            if is_diagonal(self._stack):
                X[rows] = mean + X[rows] * np.sqrt(covariance)
            else:
                X[rows] = mean + X[rows] @ np.linalg.cholesky(covariance).T
        if self.noise:
            rows = np.flatnonzero(z == self.n_components)
            X[rows] = rng.uniform(self.noise.low, self.noise.high, (len(rows), self.n_columns))
        return X, self._as_z(z)

    def joint_logpdf(self, X: ArrayLike) -> Floats:
        """log p(x, z_k = 1) = log π_k + log N(x | μ_k, Σ_k), of shape (n, K)."""
        return self._block(X).scores(self._terms, ["joint"]).joint

    def logpdf(self, X: ArrayLike) -> Floats:
        """log p(x) = log Σ_k p(x, z_k = 1), of shape (n,)."""
        return self._block(X).scores(self._terms, ["log_density"]).log_density

    def pdf(self, X: ArrayLike) -> Floats:
        """p(x), of shape (n,)."""
        return np.exp(self.logpdf(X))

    def responsibilities(self, X: ArrayLike) -> Floats:
        """γ_k = p(z_k = 1 | x), of shape (n, K). Each row sums to 1."""
        return self._block(X).scores(self._terms, ["responsibilities"]).responsibilities

    def predict(self, X: ArrayLike) -> Integers:
        """The most likely component of each row, of shape (n,)."""
        return self._as_z(self._block(X).scores(self._terms, ["most_likely"]).most_likely)

    def marginal(self, columns: Column | Iterable[Column]) -> "Mixture":
        """The mixture over these columns, in this order."""
        kept = self._indices(columns)
        rows = np.zeros(1, int) if is_diagonal(self._stack) else kept
        stack = self._stack[:, rows[:, None], kept]
        return self._over(kept, self._prior, self._means[:, kept], stack)

    def condition(self, values: Mapping[Column, float]) -> "Mixture":
        """The mixture over the other columns, given the values of these."""
        if not values:
            return self
        given, x = self._indices(values), as_floats(list(values.values()))
        rest = np.setdiff1d(np.arange(self.n_columns), given)
        if not len(rest):
            raise ValueError("Every column is given; leave at least one to have a distribution.")
        if x.shape != given.shape or not np.isfinite(x).all():
            raise ValueError("Give one finite number for each column to condition on.")

        def part(rows: Integers, columns: Integers) -> Floats:
            return self._expanded[:, rows[:, None], columns]

        slopes = np.linalg.solve(part(given, given), part(given, rest)).mT
        means = self._means[:, rest] + (slopes @ (x - self._means[:, given])[..., None])[..., 0]
        covariances = part(rest, rest) - slopes @ part(given, rest)
        prior = self.marginal(given).responsibilities(x[None])[0]
        return self._over(rest, prior, means, (covariances + covariances.mT) / 2)

    def impute(self, X: ArrayLike) -> Floats:
        """A copy of X with each NaN replaced by its mean given the row's observed cells."""
        rows = self._block(X).X
        filled = rows.astype(np.float64)
        for batch, gaps in batches_with_gaps(rows):
            gamma, expected = self.responsibilities(rows[batch]), np.zeros(gaps.shape)
            for k, precision in enumerate(self._precisions):
                mean, _ = conditional(rows[batch], gaps, self._means[k], precision)
                expected += gamma[:, [k]] * mean
            if self.noise:
                expected += gamma[:, [-1]] * np.add(self.noise.low, self.noise.high)[gaps] / 2
            filled[batch[:, None], gaps] = expected
        return self._shaped_like(X, filled)

    def sample_missing(self, X: ArrayLike, rng: Seed = None) -> Floats:
        """A copy of X with each row's NaN drawn given its observed cells: first z, then x.

        Call it several times with one generator for multiple imputation.
        """
        rng, rows = np.random.default_rng(rng), self._block(X).X
        filled = rows.astype(np.float64)
        for batch, gaps in batches_with_gaps(rows):
            gamma = self.responsibilities(rows[batch])
            z = (np.cumsum(gamma[:, :-1], axis=1) <= rng.random((len(batch), 1))).sum(axis=1)
            draws = rng.standard_normal(gaps.shape)
            for k, precision in enumerate(self._precisions):
                own = z == k
                mean, covariance = conditional(
                    rows[batch[own]], gaps[own], self._means[k], precision
                )
                draws[own] = mean + (np.linalg.cholesky(covariance) @ draws[own, :, None])[..., 0]
            if self.noise:
                own = z == self.n_components
                box = np.take(self.noise.low, gaps[own]), np.take(self.noise.high, gaps[own])
                draws[own] = rng.uniform(*box)
            filled[batch[:, None], gaps] = draws
        return self._shaped_like(X, filled)

    def save(self, path: PathLike) -> None:
        """Write a JSON file from which `mixtura.load` gives back exactly this mixture."""
        document.write(path, self._arguments())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mixture):
            return NotImplemented
        mine, theirs = self._arguments(), other._arguments()
        return all(np.array_equal(mine[name], theirs[name]) for name in mine)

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
        return components_html(**self._arguments())

    def _arguments(self) -> dict[str, Any]:
        parameters = {"weights": self._weights, "means": self._means, "covariances": self._stack}
        return parameters | {"columns": self.columns, "classes": self.classes, "noise": self.noise}

    @property
    def _prior(self) -> Floats:
        """p(z), over all its states."""
        return np.append(self._weights, self.noise.weight) if self.noise else self._weights

    @cached_property
    def _expanded(self) -> Floats:
        return expanded(self._stack)

    @cached_property
    def _precisions(self) -> Floats:
        return expanded(precisions_of(self._terms.whiteners))

    def _as_z(self, states: Integers) -> Integers:
        if self.noise:
            states[states == self.n_components] = NOISE
        return states

    def _over(self, kept: Integers, prior: Floats, means: Floats, stack: Stack) -> "Mixture":
        return Mixture(
            prior[: self.n_components],
            means,
            stack,
            columns=self.columns and [self.columns[j] for j in kept],
            classes=self.classes,
            noise=restricted(self.noise, kept, prior[-1]),
        )

    def _indices(self, columns: Column | Iterable[Column]) -> Integers:
        names: Sequence[str] = self.columns or ()
        indices = []
        for column in (
            columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
        ):
            if isinstance(column, str) and column in names:
                indices.append(names.index(column))
            elif isinstance(column, int | np.integer) and abs(column + 0.5) < self.n_columns:
                indices.append(int(column) % self.n_columns)
            else:
                choices = f"0 to {self.n_columns - 1}" + (f", or one of {names}" if names else "")
                raise ValueError(f"The mixture has no column {column!r}; use {choices}.")
        if not indices or len(set(indices)) < len(indices):
            raise ValueError("Choose at least one column, and none twice.")
        return np.array(indices)

    def _block(self, X: Any) -> Block:
        if self.columns and (names := column_names(X)):
            require_columns(self.columns, names)
            X = X[list(self.columns)]
        rows = as_floats(X)
        if rows.ndim < 2 and self.n_columns == 1:
            rows = rows.reshape(-1, 1)
        if rows.ndim != 2 or rows.shape[1] != self.n_columns:
            raise ValueError(
                f"The mixture has {counted(self.n_columns, 'column')}, so the data must have "
                f"shape (n, {self.n_columns}), but it has shape {rows.shape}."
            )
        block = Block(rows)
        check_finite(block.extent.extremes, self.columns)
        return block

    def _shaped_like(self, X: Any, rows: Floats) -> Floats:
        """Flat if X was, and with a data frame's columns in its own order."""
        if self.columns and (names := column_names(X)):
            return rows[:, np.argsort([names.index(name) for name in self.columns])]
        return rows.reshape(np.shape(X))


def load(path: PathLike) -> Mixture:
    """Read a mixture written by `Mixture.save` or `mixtura fit`."""
    with document.opened(path) as (arguments, _):
        return Mixture(**arguments)
