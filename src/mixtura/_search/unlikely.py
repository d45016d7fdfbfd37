"""A small, distant cluster in a large table is missing from its sample. Its rows are unlikely."""

from dataclasses import replace
from functools import partial

import numpy as np

from mixtura._arrays import Floats
from mixtura._batch import slices
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._data.sampling import distinct
from mixtura._engine import passes
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block
from mixtura._search import policy

_ROWS_AT_ONCE = 1 << 17


def with_unlikely_rows(
    data: Dataset, sample: Sample, model: Model, estimate: Estimate
) -> Sample | None:
    """The sample, with the data's least likely rows in place of its own. None if they are ordinary.

    They keep their true share of the weight, so the sample stays fair.
    """
    model = replace(model, rough=True)
    found = data.source.map(partial(_least_likely, model=model, estimate=estimate))
    rows, log_density = _lowest([part for parts in found for part in parts])
    own = passes.scores(sample.rows, model, estimate, ["log_density"]).log_density[0]
    percentile = np.partition(own, len(own) // 100)[len(own) // 100]
    if not percentile - log_density[0] > policy.surprising_depth(data.n_weighted):
        return None

    scale = sample.weight[0] / data.weight
    ordinary = sample.rows.table(0)[np.flatnonzero(own > log_density[-1] + 1e-6)]
    joined = distinct(Block.joined([ordinary, replace(rows, weights=rows.row_weights * scale)]))
    return replace(
        sample, rows=replace(joined.stack, reused=True), unit=np.array([scale * data.unit])
    )


def _least_likely(block: Block, model: Model, estimate: Estimate) -> list[tuple[Block, Floats]]:
    found = []
    for some in slices(len(block), _ROWS_AT_ONCE):
        rows = block if len(block) <= _ROWS_AT_ONCE else block.part(some)
        log_density = passes.scores(rows, model, estimate, ["log_density"]).log_density[0]
        if rows.weights is not None:
            log_density[rows.weights == 0] = np.inf
        found.append(_lowest([(rows, log_density)]))
    return found


def _lowest(parts: list[tuple[Block, Floats]]) -> tuple[Block, Floats]:
    rows, values = Block.joined([rows for rows, _ in parts]), np.concatenate([v for _, v in parts])
    places = np.flatnonzero(values < np.inf)
    if len(places) > policy.N_UNLIKELY:
        places = np.argpartition(values, policy.N_UNLIKELY)[: policy.N_UNLIKELY]
    places = places[np.argsort(values[places])]
    return rows[places], values[places]
