"""A fitted mixture whose weights depend on covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._equations import responsibilities
from mixtura._files import PathLike
from mixtura._inputs import as_floats
from mixtura._model import document
from mixtura._model.design import Design, coefficient_table, errors_as_json, errors_from_json
from mixtura._model.mixture import Mixture, Seed, arguments_of, density_of, schema_of
from mixtura._parts.nodes import drawn_places
from mixtura._schema.cells import as_cells


@dataclass(frozen=True, eq=False)
class ConditionalMixture:
    """A mixture whose weights depend on covariates u, as p(z_k = 1 | u) ∝ exp(β_kᵀ u).

    It comes from `MixtureModel.fit(X, covariates=...)` as `conditional_`, or from `load`.
    Covariates are an array or a frame, with the columns that were fitted. A row that lacks one, or
    has a category that the fit never saw, gets the mixture's own weights.

    Attributes
    ----------
    mixture : the components, with their shares of the fitted rows as weights.
    design : how the covariates become terms.
    names : the terms: "intercept", each number, and "covariate=category" for all but the first.
    coefficients, standard_errors : (K, terms), in log odds against component 0.

    Examples
    --------
    >>> from mixtura import Mixture, MixtureModel
    >>> x, z = Mixture([0.7, 0.3], [0, 3], [1, 1]).sample(300, rng=0)
    >>> model = MixtureModel(2, "gaussian", random_state=0).fit(x, covariates=z + [0, 1, 2] * 100)
    >>> model.conditional_.prior([0, 3]).argmax(axis=1)
    array([0, 1])
    """

    mixture: Mixture
    design: Design
    coefficients: Floats
    standard_errors: Floats

    @property
    def names(self) -> tuple[str, ...]:
        return self.design.names

    def to_frame(self) -> Any:
        """Return a Polars table of the coefficients of each component but the first."""
        table = coefficient_table(self.names, self.coefficients, self.standard_errors)
        return table[len(self.names) :]

    def prior(self, covariates: Any) -> Floats:
        """The components' probabilities given the covariates alone, p(z | u), of shape (n, K)."""
        schema, cells = self.design.schema, as_cells(covariates)
        if cells is None:
            cells = as_floats(covariates) if len(schema) > 1 else np.asarray(covariates)
            cells = cells.reshape(len(cells), -1)
        beta = np.linalg.solve(self.design.to_own_units, self.coefficients.T).T
        prior = responsibilities(beta @ self.design.terms(schema.encode(cells)))[0].T
        return np.where(np.isnan(prior), self.mixture.weights, prior)

    def responsibilities(self, X: Any, covariates: Any) -> Floats:
        """The components' probabilities given the rows too, p(z | x, u), of shape (n, K)."""
        return self.updated(self.mixture.responsibilities(X), covariates)[0]

    def logpdf(self, X: Any, covariates: Any) -> Floats:
        """The log density of each row given its covariates, log p(x | u), of shape (n,)."""
        gain = self.updated(self.mixture.responsibilities(X), covariates)[1]
        return self.mixture.logpdf(X) + np.nan_to_num(gain)

    def updated(self, gamma: Floats, covariates: Any) -> tuple[Floats, Floats]:
        """From the mixture's own responsibilities, return p(z | x, u) and log p(x | u) / p(x)."""
        if len(prior := self.prior(covariates)) != len(gamma):
            raise ValueError(f"The covariates have {len(prior):,} rows, and X {len(gamma):,}.")
        joint = gamma * prior / (self.mixture.weights + 1e-300)
        total = joint.sum(axis=1)
        return joint / total[:, None], np.log(total)

    def sample(self, covariates: Any, rng: Seed = None) -> tuple[Any, Integers]:
        """Draw z and then x for each row of covariates. Returns X (n, d) and z (n,)."""
        rng = np.random.default_rng(rng)
        z = drawn_places(self.prior(covariates), rng)
        X = density_of(self.mixture).draw(z, None, rng)
        return schema_of(self.mixture).decode(X, "polars"), z

    def save(self, path: PathLike) -> None:
        """Write a JSON file from which `ConditionalMixture.load` gives back this model."""
        own = {
            "coefficients": self.coefficients,
            "standard_errors": errors_as_json(self.standard_errors),
        }
        section = self.design.as_json() | own
        document.write(path, arguments_of(self.mixture), document.LOGIT, covariates=section)

    @staticmethod
    def load(path: PathLike) -> "ConditionalMixture":
        """Read a model written by `save`."""
        with document.opened(path, document.LOGIT) as (arguments, sections):
            mixture, fields = Mixture(**arguments), dict(sections.get("covariates", {}))
            design = Design.from_json(fields)
            shape = mixture.n_components, len(design.names)
            coefficients = document.numbers(fields, "coefficients", *shape)
            return ConditionalMixture(
                mixture, design, coefficients, errors_from_json(fields, *shape)
            )
