"""A fitted mixture of regressions, or of growth curves."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._batch import slices, take
from mixtura._equations import responsibilities
from mixtura._files import PathLike
from mixtura._model import document
from mixtura._model.design import (
    Design,
    coefficient_table,
    errors_as_json,
    errors_from_json,
    schema_as_json,
    schema_from_json,
)
from mixtura._model.units import Units
from mixtura._parts.regression import (
    BINARY,
    COUNT,
    GAUSSIAN,
    RESPONSES,
    Generalised,
    Linear,
    Lines,
    Panel,
    mean_of,
)
from mixtura._rows import Block
from mixtura._schema.column import Column
from mixtura._schema.schema import Schema
from mixtura._wording import listed, named_row

_UNITS_AT_ONCE = 1 << 12


class Visits(NamedTuple):
    """A long table, in the user's order. NaN is a gap."""

    X: Floats  # (n, predictors)
    schema: Schema
    y: Floats
    outcome: Column  # That of y. A yes or no in words has levels.
    units: Units
    weights: Floats | None = None  # Of each unit.

    @property
    def is_complete(self) -> Flags:
        """For each row, whether it has all its predictors."""
        unseen = (self.X < 0) & np.array([bool(own.levels) for own in self.schema], bool)
        return (unseen | ~np.isfinite(self.X)).sum(axis=1) == 0

    def panel(self, design: Design, times: Floats | None, kept: Flags) -> tuple[Panel, Integers]:
        """Return these rows as a panel, and the units in it."""
        rows = np.flatnonzero(kept)
        rows = rows[np.argsort(self.units.of_rows[rows], kind="stable")]
        units, firsts = np.unique(self.units.of_rows[rows], return_index=True)
        X, bounds = self.X[rows], np.append(firsts, len(rows))
        return Panel(design.terms(X), self.y[rows], _waves(X, times), bounds), units

    def check(self, response: str) -> None:
        """Refuse a value that the response cannot take."""
        y, levels = self.y, listed(map(repr, self.outcome.levels or (0, 1)))
        wrong, wanted = np.isinf(y), "finite numbers"
        if response == COUNT:
            wrong, wanted = wrong | (y < 0) | (np.floor(y) < y), "whole numbers from 0 up"
        if response == BINARY:
            wrong, wanted = ~np.isnan(y) & (y != 0) & (y != 1), f"two values, such as {levels}"
        if wrong.any():
            raise ValueError(
                f"The response cannot be {response} in {named_row(int(wrong.argmax()))}, since "
                f"that takes {wanted}; correct it, mark it as missing, or choose another response."
            )


class Memberships(NamedTuple):
    """What its responses show of each unit. One that has none keeps the prior."""

    probabilities: Floats  # (units, K)
    log_density: Floats  # (units,)
    effects: Floats  # (units, K, 2): E[b] in each class, on the whitened terms.
    is_seen: Flags

    @property
    def labels(self) -> Integers:
        return np.where(self.is_seen, self.probabilities.argmax(axis=1), -1)


@dataclass(frozen=True, eq=False)
class RegressionMixture:
    """Each unit has one class k, in which its responses have the mean link⁻¹(β_kᵀx + bᵀx).

    All is in the data's own units. Only a Gaussian response has variances and random effects b.
    It is the `model_` of a `LatentClassRegression` or a `GrowthMixture`.

    Attributes
    ----------
    design, response, outcome : how predictors become terms, the kind of y, and its levels.
    weights, coefficients, standard_errors : (K,), and (K, terms) each.
    variances, times : (K, 1) residual variances and None, or (K, times) and those times.
    effects : (K, q, q), the covariance of a unit's own intercept and slope.

    Examples
    --------
    >>> from mixtura import LatentClassRegression
    >>> model = LatentClassRegression(1).fit([0.0, 1.0, 2.0, 3.0], [1.1, 2.9, 4.9, 7.1]).model_
    >>> model.means(np.array([[10.0]])).round(1).tolist()
    [[21.0]]
    """

    design: Design
    response: str
    outcome: Column
    weights: Floats  # (K,)
    coefficients: Floats  # (K, terms)
    standard_errors: Floats
    variances: Floats  # (K, 1) residual variances, or (K, times); or (K, 0).
    effects: Floats  # (K, q, q): the covariance of a unit's own intercept and slope.
    times: Floats | None = None  # Those that have a variance each. Others take the nearest one's.

    def to_frame(self) -> Any:
        """Return a Polars table of the coefficients, with errors, 95% intervals and p-values."""
        return coefficient_table(self.design.names, self.coefficients, self.standard_errors)

    def means(self, X: Floats) -> Floats:
        """(n, K): each class's mean response at these predictors."""
        return mean_of(self.response, (self._lines.beta @ self.design.terms(X)).T)

    def memberships(self, visits: Visits) -> Memberships:
        visits.check(self.response)
        n, (K, q, _), lines = len(visits.units.names), self.effects.shape, self._lines
        panel, seen = visits.panel(
            self.design, self.times, visits.is_complete & ~np.isnan(visits.y)
        )
        log_densities, b = np.zeros((K, n)), np.zeros((n, K, 2))
        centre = self.weights @ lines.beta[:, 0]  # Squares about it keep their digits.
        linear = Linear((0,), panel._replace(y=panel.y - centre), q, lines.variances.shape[1])
        centred = take(lines._replace(beta=lines.beta - centre * np.eye(1, len(panel.X))), None)
        for some in slices(len(seen), _UNITS_AT_ONCE) if len(seen) else ():
            rows = Block(np.arange(len(seen), dtype=float)[None, some, None])
            if self.response == GAUSSIAN:
                found, own, _ = linear.posterior(centred, linear.encode(rows))
                b[seen[some]] = np.concatenate(own).T if own else 0
            else:
                part = Generalised((0,), panel, self.response)
                found = part.log_density(lines.beta[None], part.encode(rows))
            log_densities[:, seen[some]] = found[0]
        gamma, log_p = responsibilities(log_densities + np.log(self.weights + 1e-300)[:, None])
        return Memberships(gamma.T, log_p, b, np.isin(np.arange(n), seen))

    def expected(self, visits: Visits) -> Floats:
        """(n,): each row's mean response, given those responses of its unit that are known."""
        found, unit = self.memberships(visits), visits.units.of_rows
        own = self._of_effects(found.effects[unit], visits.X)
        return np.vecdot(found.probabilities[unit], self.means(visits.X) + own)

    def sample(self, X: Floats, units: Units, rng: np.random.Generator) -> tuple[Any, Integers]:
        """Draw each unit's class, and then each row's response. Returns both for every row."""
        z = rng.choice(len(self.weights), len(units.names), p=self.weights)
        k, lines = z[units.of_rows], self._lines
        y = self.means(X)[np.arange(len(X)), k]
        if self.response == GAUSSIAN:
            variances, axes = np.linalg.eigh(lines.effects)
            b = rng.normal(size=(len(z), 1, 2)) * np.sqrt(variances.clip(0))[z, None] @ axes[z].mT
            noise = np.sqrt(lines.variances[k, _waves(X, self.times)]) * rng.normal(size=len(X))
            return y + self._of_effects(b[units.of_rows], X)[:, 0] + noise, k
        mu = np.nan_to_num(y)
        drawn = rng.poisson(mu) if self.response == COUNT else rng.binomial(1, mu)
        return self.outcome.decode(np.where(np.isnan(y), np.nan, drawn)), k

    def save(self, path: PathLike, kind: str) -> None:
        names = "response", "weights", "coefficients", "variances", "effects", "times"
        fields = {name: getattr(self, name) for name in names} | {
            "standard_errors": errors_as_json(self.standard_errors),
            "outcome": schema_as_json(Schema((self.outcome,))),
        }
        document.write_fields(path, kind, fields | self.design.as_json())

    @staticmethod
    def load(path: PathLike, *kinds: str) -> "RegressionMixture":
        with document.fields_of(path, *kinds) as fields:
            if (response := fields.get("response")) not in RESPONSES:
                raise ValueError(f'its "response" must be one of {listed(RESPONSES)}.')
            design, weights = (
                Design.from_json(fields),
                document.probabilities(fields, "weights", -1),
            )
            (outcome,), K, p = (
                schema_from_json(fields.get("outcome")),
                len(weights),
                len(design.names),
            )
            times = document.numbers(fields, "times", -1) if fields.get("times") else None
            n_waves = (response == GAUSSIAN) * (1 if times is None else len(times))
            q = min(np.shape(fields.get("effects", [[0]]))[-1], 2, p)
            return RegressionMixture(
                design,
                response,
                outcome,
                weights,
                document.numbers(fields, "coefficients", K, p),
                errors_from_json(fields, K, p),
                document.numbers(fields, "variances", K, n_waves, least=1e-300),
                document.numbers(fields, "effects", K, q, q) if q else np.empty((K, 0, 0)),
                times,
            )

    @property
    def _lines(self) -> Lines:
        """The parameters for the whitened terms."""
        T, (K, q, _) = np.linalg.inv(self.design.to_own_units), self.effects.shape
        G = np.zeros((K, 2, 2))
        G[:, :q, :q] = T[:q, :q] @ self.effects @ T[:q, :q].T
        return Lines(self.coefficients @ T.T, self.variances, G)

    def _of_effects(self, b: Floats, X: Floats) -> Floats:
        """Return what the (n, ·, 2) random effects add to each row's mean."""
        q = self.effects.shape[1]
        return np.vecdot(b[..., :q], self.design.terms(X)[:q].T[:, None])


def _waves(X: Floats, times: Floats | None) -> Integers:
    if times is None:
        return np.zeros(len(X), int)
    return np.searchsorted((times[1:] + times[:-1]) / 2, X[:, 0])
