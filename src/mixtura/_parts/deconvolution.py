"""Gaussian rows that were measured with known errors (Bovy, Hogg and Roweis 2011).

What is seen is x = v + ε, with v | z_k ~ N(μ_k, Σ_k) and ε ~ N(0, E) for the row's own E. With
P = (Σ + E)⁻¹ and u = P (x − μ), the true row given x is N(μ + Σ u, Σ − Σ P Σ). A missing cell is
one of infinite error, so its row and column of P are zero.
"""

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._batch import mapped, take
from mixtura._covariance.forms import Dense, Diagonal, Matrices
from mixtura._parts.factor import Factor
from mixtura._parts.gaussian import Encoded, Gaussian
from mixtura._parts.model import Model
from mixtura._parts.normal import FARTHEST, LOG_2PI, Moments, Normal
from mixtura._refusals import Feature, refuse
from mixtura._rows import Block


class Measured(NamedTuple):
    plain: Encoded
    errors: Matrices | None  # (T, 1, n): each row's E.


class _Whitened(NamedTuple):
    """For each component and row, with Wᵀ W = P."""

    W: Matrices
    residuals: Floats  # (B, K, n, d, 1): W (x − μ)
    log_determinants: Floats  # Of 2π (Σ + E), over the observed cells.

    @property
    def u(self) -> Floats:
        return self.W.transposed().times(self.residuals)[..., 0]


@dataclass(frozen=True, eq=False)
class Deconvolved(Gaussian):
    """Its statistics are those of the true rows, so the M step is the plain one."""

    def encode(self, rows: Block) -> Any:
        variances = None if rows.errors is None else error_covariances(rows)
        return Measured(super().encode(rows), take(variances, np.s_[:, None]))

    @property
    def encoding(self) -> Hashable:
        return "measured", super().encoding

    def log_density(self, parameters: Normal, x: Any) -> Floats:
        """log N(x | μ, Σ + E)"""
        if x.errors is None:
            return super().log_density(parameters, x.plain)
        _, y, log_determinants = _whitened(parameters, x)
        distances = np.fmin(np.vecdot(y[..., 0], y[..., 0]), FARTHEST)
        return unless_impossible(parameters)[..., None] - (log_determinants + distances) / 2

    def statistics(self, given: Normal | None, x: Any, gamma: Floats, N: Floats) -> Moments:
        if given is None or x.errors is None:  # A start takes the rows as they were measured.
            return super().statistics(given, x.plain, gamma, N)
        found, shares = _whitened(given, x), gamma / N[..., None]
        form, u = type(found.W), found.u

        def average(values: Floats) -> Floats:
            return np.einsum("bkn,bkn...->bk...", shares, values)

        excess = average(form.outer(u).values - found.W.gram().values)
        return true_moments(given, average(u), form(excess))

    def expected(self, parameters: Normal, x: Measured) -> Floats:
        """(B, K, n, d): E[v | x, z_k = 1] = μ + Σ u"""
        shifts = parameters.covariances.matrices.times(_whitened(parameters, x).u.mT)
        return parameters.means[:, :, None] + shifts.mT

    def work(self) -> int:
        d = len(self.columns)
        return 30 * d + (0 if self.form is Diagonal else d * (d + 1) * (d + 2))

    def room(self) -> int:
        d = len(self.columns)
        return 4 * (d if self.form is Diagonal else d * d)


def true_moments(normal: Normal, u: Floats, excess: Matrices) -> Moments:
    """From each component's averages of u and of u uᵀ − P."""
    S = normal.covariances.matrices
    G = type(S).like(type(excess)(excess.values - excess.outer(u).values))
    change = S.values * (G.values * S.values) if isinstance(S, Diagonal) else S.times(G.times(*S))
    change = (change + type(S)(change).transposed().values) / 2
    return Moments(normal.means + S.times(u[..., None])[..., 0], S.plus(type(S)(change)))


def unless_impossible(normal: Normal) -> Floats:
    """0, or NaN where Σ is not positive definite, which adding E could hide."""
    return np.where(np.isfinite(normal.log_peak), 0.0, np.nan)


def error_covariances(rows: Block) -> Matrices:
    """Each row's E. The error of a missing cell may be NaN."""
    assert rows.errors is not None
    errors = np.nan_to_num(rows.errors.astype(np.float64), copy=False)
    return Dense(errors) if rows.has_correlated_errors else Diagonal(errors * errors)


def drawn_errors(rows: Block, rng: np.random.Generator) -> Floats:
    """(n, d): an ε for each row. Its E may be singular."""
    E, normal = error_covariances(rows), rng.standard_normal(rows.X.shape)
    if isinstance(E, Diagonal):
        return np.sqrt(E.values) * normal
    variances, axes = np.linalg.eigh(_only(E, ~np.isnan(rows.X)).values)
    return np.vecdot(axes, (np.sqrt(variances.clip(0)) * normal)[:, None])


def for_errors(model: Model, has_errors: bool) -> Model:
    """The same model, for rows that come with errors or without."""
    (part, *others), kind = model.parts, Deconvolved if has_errors else Gaussian
    if isinstance(part, Factor) and not others:
        return model
    if type(part) not in (Gaussian, Deconvolved) or others or model.is_bayesian:
        if has_errors:
            refuse(Feature.ERRORS, Feature.VARIATIONAL if model.is_bayesian else Feature.TYPES)
        return model
    if type(part) is kind:
        return model
    return replace(model, parts=(kind(*(getattr(part, own.name) for own in fields(part))),))


def _whitened(normal: Normal, x: Measured) -> _Whitened:
    assert x.errors is not None
    S, X = take(normal.covariances.matrices, np.s_[:, :, None]), x.plain.X.mT
    form = type(S) if isinstance(x.errors, Diagonal) else Dense
    seen, total = ~np.isnan(X), form.like(S).plus(form.like(x.errors))
    W, log_determinants = _only(total, seen).plus(form.of_diagonal(1.0 * ~seen)).whitener()
    W, residuals = _only(W, seen), np.where(seen, X - normal.means[:, :, None], 0)
    return _Whitened(W, W.times(residuals[..., None]), log_determinants + seen.sum(-1) * LOG_2PI)


def _only(matrices: Matrices, seen: Flags) -> Any:
    """With zeros in the rows and columns of the missing cells."""
    return matrices if seen.all() else mapped(np.multiply, matrices, matrices.outer(1.0 * seen))
