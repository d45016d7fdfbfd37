"""One column's distribution in each component, in the data's own units."""

from dataclasses import dataclass

from mixtura._arrays import Floats
from mixtura._types.variable import Parameters, Summary, Variable


@dataclass(frozen=True, eq=False)
class Marginal:
    """A variable together with its parameters. See `Variable` for the methods."""

    variable: Variable
    parameters: Parameters

    def __getitem__(self, name: str) -> Floats:
        return self.parameters[name]

    def moments(self) -> tuple[Floats, Floats]:
        return self.variable.moments(self.parameters)

    def summaries(self) -> list[Summary]:
        return self.variable.summaries(self.parameters)

    def cdf(self, x: Floats) -> Floats:
        """Return the (n, K) probabilities of a value up to each of the (n,) x."""
        return self.variable.cdf(self.parameters, x[:, None])

    def near(self, reference: "Marginal") -> "Marginal":
        return Marginal(self.variable, self.variable.near(self.parameters, reference.parameters))
