"""A data set with the logarithms of some columns in their place."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource, Result, Source, block_scores, total
from mixtura._engine import passes
from mixtura._engine.results import Totals
from mixtura._parts.logarithm import Logged, log_jacobian
from mixtura._parts.lognormal import with_logarithms
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block

_MOST_CELLS_KEPT = 1 << 24  # A larger table is not copied, and each pass takes the logarithms anew.


@dataclass(frozen=True)
class _Logarithms:
    source: Source
    columns: Logged

    @property
    def is_local(self) -> bool:
        return self.source.is_local

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return self.source.map(functools.partial(_logged, function, self.columns), *arguments)

    def mapped(self, function: Callable[..., Block], *arguments: Sequence[Any]) -> Source:
        return self.source.mapped(functools.partial(_logged, function, self.columns), *arguments)

    def expect(self, model: Model, estimate: Estimate, statistics: bool = True) -> Totals:
        own = functools.partial(
            passes.expect, model=model, estimate=estimate, statistics=statistics
        )
        return total(self.map(own), model)

    def scores(self, model: Model, estimate: Estimate, field: str) -> Any:
        own = functools.partial(block_scores, model=model, estimate=estimate, field=field)
        return np.concatenate(self.map(own))


def in_logarithms(data: Dataset, columns: Logged) -> tuple[Dataset, float]:
    """Return that data set, and what takes its log-likelihood to the data's own units."""
    if not columns:
        return data, 0.0
    source: Source = _Logarithms(data.source, columns)
    if data.is_local and data.n_rows * data.n_columns <= _MOST_CELLS_KEPT:
        source = LocalSource(tuple(source.map(lambda block: block)))
    jacobian = sum(source.map(functools.partial(_log_jacobian, columns=columns)))
    return data.over(source), jacobian


def _logged(
    function: Callable[..., Result], columns: Logged, block: Block, *arguments: Any
) -> Result:
    return function(with_logarithms(block, columns), *arguments)


def _log_jacobian(block: Block, columns: Logged) -> float:
    weights = block.row_weights
    return float(log_jacobian(block.X, columns)[weights > 0] @ weights[weights > 0])
