"""From predictors to the terms of a linear predictor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura._arrays import Floats
from mixtura._model.document import numbers
from mixtura._schema.column import Column
from mixtura._schema.schema import Schema
from mixtura._wording import listed

_COLLINEAR = 1e-7  # The share of a term's standard deviation that the others must leave.
_MOST_TERMS = 200


@dataclass(frozen=True, eq=False)
class Design:
    """A 1, each number, and each category but the first; or the powers of a single number.

    Fits see the terms centred and whitened, so that no predictor's unit costs them digits.
    """

    schema: Schema
    centre: Floats
    whitener: Floats
    degree: int = 1

    @staticmethod
    def of(schema: Schema, X: Floats) -> "Design":
        """Return the design of these complete rows, or refuse predictors that are collinear."""
        if len(names := term_names(schema)) > _MOST_TERMS:
            widest = max(schema, key=lambda column: len(column.levels))
            raise ValueError(
                f"The predictors make {len(names):,} terms, more than the limit of {_MOST_TERMS}; "
                "use fewer" + f", or join categories of {widest.name!r}" * bool(widest.levels) + "."
            )
        E = expanded(schema, X)
        if len(E) <= len(names):
            raise ValueError(f"{len(E)} samples are too few for {len(names) + 1} coefficients.")
        if (flat := np.ptp(E, axis=0) == 0).any():
            raise ValueError(
                f"The predictor {names[flat.argmax()]!r} is constant in the fitted rows, and so "
                "collinear with the intercept; leave it out."
            )
        centre, scale = E.mean(axis=0), E.std(axis=0)
        R: Any = np.linalg.qr((E - centre) / (scale * math.sqrt(len(E))), mode="r")
        for j in np.flatnonzero(np.abs(R.diagonal()) < _COLLINEAR)[:1]:
            others = np.flatnonzero(np.abs(np.linalg.solve(R[:j, :j], R[:j, j])) > 1e-5)
            named = listed(repr(names[i]) for i in (*others, j))
            raise ValueError(f"The predictors {named} are collinear; leave one of them out.")
        return Design(schema, centre, np.linalg.inv(R) * np.sign(R.diagonal()) / scale[:, None])

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the terms, from "intercept" on."""
        powers = ("", *(f"^{power}" for power in range(2, self.degree + 1)))[: self.degree]
        return "intercept", *(name + power for power in powers for name in term_names(self.schema))

    def terms(self, X: Floats) -> Floats:
        """Return the whitened terms, (p, n). A row with a gap or an unseen category has NaN."""
        Z = ((expanded(self.schema, X) - self.centre) @ self.whitener).T
        return np.vstack([np.ones(len(X)), *(Z**power for power in range(1, self.degree + 1))])

    @property
    def to_own_units(self) -> Floats:
        """The matrix that takes coefficients of the whitened terms to those of the named ones."""
        shift = -self.centre @ self.whitener
        if self.degree == 1:
            return np.block([[np.ones(1), shift], [np.zeros((len(shift), 1)), self.whitener]])
        T = np.zeros((self.degree + 1,) * 2)
        for j in range(len(T)):
            T[: j + 1, j] = np.polynomial.polynomial.polypow([shift[0], self.whitener[0, 0]], j)
        return T

    def as_json(self) -> dict[str, Any]:
        arrays = {"centre": self.centre, "whitener": self.whitener, "degree": self.degree}
        return {"predictors": schema_as_json(self.schema), **arrays}

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Design":
        schema = schema_from_json(fields.get("predictors"))
        c = len(term_names(schema))
        whitener = numbers(fields, "whitener", c, c) if c else np.empty((0, 0))
        degree = int(numbers(fields, "degree", least=0).clip(max=_MOST_TERMS))
        return Design(schema, numbers(fields, "centre", c), whitener, degree)


def schema_as_json(schema: Schema) -> dict[str, Any]:
    names, levels = [own.name for own in schema], [own.levels for own in schema]
    return {"names": names, "levels": levels, "schema": schema.as_json()}


def schema_from_json(fields: Any) -> Schema:
    try:
        pairs = zip(fields["names"], fields["levels"], strict=True)
        plain = Schema(tuple(Column(name, tuple(levels)) for name, levels in pairs))
        return plain.with_json(fields["schema"])
    except (KeyError, TypeError):
        raise ValueError("its columns are missing or damaged.") from None


def term_names(schema: Schema) -> list[str]:
    """Return the names of the `expanded` columns."""

    def of(column: Column) -> list[str]:
        name = column.name if isinstance(column.name, str) else f"x{column.name}"
        return [f"{name}={level}" for level in column.levels[1:]] if column.levels else [name]

    return [name for column in schema for name in of(column)]


def expanded(schema: Schema, X: Floats) -> Floats:
    """Return the rows with an indicator for each level but the first. An unseen one is a gap."""

    def of(column: Column, x: Floats) -> Floats:
        if not column.levels:
            return np.where(np.isfinite(x), x, np.nan)
        return np.where(x >= 0, x == np.arange(1, len(column.levels)), np.nan)

    return np.hstack([np.empty((len(X), 0)), *map(of, schema, X.T[..., None])])


def coefficient_table(names: tuple[str, ...], values: Floats, errors: Floats) -> Any:
    """Return a Polars frame of the (K, terms) coefficients, with Wald's tests and intervals."""
    import polars
    from scipy.special import ndtr, ndtri

    K, value, error = len(values), values.ravel(), errors.ravel()
    return polars.DataFrame(
        {
            "component": np.repeat(np.arange(K), len(names)),
            "term": list(names) * K,
            "coefficient": value,
            "standard_error": error,
            "low": value - ndtri(0.975) * error,
            "high": value + ndtri(0.975) * error,
            "p_value": 2 * ndtr(-np.abs(value) / np.where(error > 0, error, np.nan)),
        }
    )


def errors_as_json(errors: Floats) -> Any:
    """JSON has no infinity, so the error of a coefficient that the rows do not bound is −1."""
    return np.where(np.isfinite(errors), errors, -1).tolist()


def errors_from_json(fields: dict[str, Any], *shape: int) -> Floats:
    errors = numbers(fields, "standard_errors", *shape)
    return np.where(errors < 0, np.inf, errors)
