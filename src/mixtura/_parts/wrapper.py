"""The base of parts that constrain the parameters of another."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from mixtura._arrays import Floats
from mixtura._parts.part import Part
from mixtura._parts.uniform import Uniform
from mixtura._rows import Block


@dataclass(frozen=True, eq=False)
class Wrapper(Part[Any, Any]):
    """It leaves to the inner part all that depends only on the columns' values."""

    inner: Part[Any, Any]

    def encode(self, rows: Block) -> Any:
        return self.inner.encode(rows)

    @property
    def encoding(self) -> Hashable:
        return self.inner.encoding

    def noise(self, i: int, low: float, high: float) -> Uniform:
        return self.inner.noise(i, low, high)

    def log_noise(self, X: Floats, log_widths: Floats) -> Floats:
        return self.inner.log_noise(X, log_widths)

    def coordinates(self, X: Floats) -> Floats:
        return self.inner.coordinates(X)

    @property
    def n_patterns(self) -> float:
        return self.inner.n_patterns

    def work(self) -> int:
        return self.inner.work()
