"""One mixture with its parameters, in the form that the engine takes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mixtura._arrays import Floats, Integers
from mixtura._batch import mapped, take
from mixtura._engine import passes
from mixtura._engine.results import Scores
from mixtura._model.noise import Noise
from mixtura._parts.deconvolution import for_errors
from mixtura._parts.model import Estimate, Model
from mixtura._parts.uniform import Uniform
from mixtura._rows import Block


class Density(NamedTuple):
    """A batch of one candidate."""

    model: Model
    estimate: Estimate

    @property
    def n_states(self) -> int:
        return self.model.K + self.model.has_noise

    @property
    def used(self) -> Integers:
        """The components that have any weight."""
        weights = self.estimate.weights[0, : self.model.K]
        return np.flatnonzero(weights >= 1e-12 * weights.max())

    def for_errors(self, has_errors: bool) -> "Density":
        """Return the density for rows that come with measurement errors, or without."""
        return self._replace(model=for_errors(self.model, has_errors))

    def only(self, kept: Integers) -> "Density":
        """Return these components without the noise, with their weights unchanged."""
        model = replace(self.model, sizes=np.array([len(kept)]), K=len(kept), noise=None)
        return Density(model, self.estimate.components(kept[None], noise=False))

    def scores(self, rows: Block, *wanted: str) -> Scores:
        """Return the rows' scores, with no batch axis and the rows first."""
        found = passes.scores(rows, *self.for_errors(rows.errors is not None), wanted)
        return mapped(lambda table: np.ascontiguousarray(table[0].T), found)

    @property
    def joint(self) -> tuple[Any, Any]:
        """The part of the correlated columns, and its parameters. There must be one."""
        return self.model.parts[self.model.joint], self.estimate.parts[self.model.joint]

    def uniforms(self, box: Noise | None) -> list[Uniform]:
        """Return each column's distribution in the noise, or nothing without a box."""
        found = {
            j: part.noise(i, box.low[j], box.high[j])
            for part in self.model.parts
            for i, j in enumerate(part.columns)
            if box
        }
        return [found[j] for j in sorted(found)]

    def draw(self, z: Integers, box: Noise | None, rng: np.random.Generator) -> Floats:
        """Draw a row from each of the states z. With a box, the last state is the noise."""
        components = np.minimum(z, self.model.K - 1)
        X = np.empty((len(z), sum(len(part.columns) for part in self.model.parts)))
        for part, parameters in zip(self.model.parts, take(self.estimate.parts, 0), strict=True):
            X[:, part.columns] = part.sample(parameters, components, rng)
        stray = np.flatnonzero(z == self.model.K)
        for j, uniform in enumerate(self.uniforms(box)):
            X[stray, j] = uniform.sample(len(stray), rng)
        return X
