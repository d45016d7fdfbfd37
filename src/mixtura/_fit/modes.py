"""Ways to divide classes into components, from which a discriminant fit starts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Integers
from mixtura._data.sample import Sample
from mixtura._fit.folds import partial_table, rough_fits, without_few_gaps
from mixtura._fit.result import Result
from mixtura._fit.specification import Specification
from mixtura._model.variables import Variable, separate_parts
from mixtura._rows import UNKNOWN, Block
from mixtura._search import policy, prediction
from mixtura._search.coordinates import coordinates, standardised


class Modes(NamedTuple):
    rows: Block  # Enough of them to place each component.
    z: Integers  # Each row's component.
    owners: Integers  # Each component's class, rising.

    @property
    def are_several(self) -> bool:
        return len(self.owners) > self.owners[-1] + 1

    @staticmethod
    def of(rows: Block, classes: Integers, z: Integers) -> "Modes":
        """Numbered class by class. A component that has no row is left out."""
        pairs, places = np.unique(np.column_stack([classes, z]), axis=0, return_inverse=True)
        return Modes(rows.unlabelled, places.ravel(), pairs[:, 0])


def modes_of_classes(
    labelled: Block, sizes: tuple[int, ...], variables: Sequence[Variable], seed: int
) -> list[Modes]:
    """Return one mode for each class, and then each class divided by mixtures of its own rows.

    The correlated columns and the others each give their own, which is far quicker than together.
    """
    labels = labelled.row_labels
    samples = [
        _sample(labelled[np.flatnonzero(labels == c)].unlabelled) for c in range(labels.max() + 1)
    ]
    classes = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    views = _views(samples, sizes, variables)
    each = (np.concatenate(_partitions(*view, seed)) for view in views)
    return [Modes.of(Block.joined(samples), classes, z) for z in (0 * classes, *each)]


def modes_of_all_rows(rows: Block, variables: Sequence[Variable], seed: int) -> Modes | None:
    """The best mixture of all rows, where each component goes to the class of most of its labels.

    It shows modes that a few labels cannot. None if it leaves a class without a component.
    """
    known = rows.row_labels != UNKNOWN
    both = Block.joined([_sample(rows[np.flatnonzero(own)]) for own in (known, ~known)])
    view = next(_views([both.unlabelled], prediction.SIZES, variables))
    (z,), labels = _partitions(*view, seed), both.row_labels
    votes = np.zeros((z.max() + 1, labels.max() + 2))
    np.add.at(votes, (z, labels), both.row_weights)
    votes = votes[:, :-1]  # The last column has those of the unlabelled rows.
    kept = np.flatnonzero(votes.sum(axis=1)[z])
    classes = votes.argmax(axis=1)[z[kept]]
    if len(np.unique(classes)) < votes.shape[1]:
        return None
    return Modes.of(both[kept], classes, z[kept])


def _sample(rows: Block) -> Block:
    return partial_table(rows).sample(prediction.ROWS_OF_A_CLASS)


def _views(
    samples: list[Block], sizes: tuple[int, ...], variables: Sequence[Variable]
) -> Iterator[tuple[list[Block], Specification, float]]:
    """Yield the correlated columns and then the others, with a model and the rows of a mode."""
    is_joint = np.array([own.is_joint for own in variables])
    d = int(is_joint.sum())
    each = np.clip(d / 2, prediction.ROWS_PER_COMPONENT, prediction.ROWS_OF_A_WIDE_MODE)
    if d:
        views = [replace(rows, X=rows.X.compress(is_joint, axis=1)) for rows in samples]
        is_wide = d > policy.MOST_PLAIN_COLUMNS
        yield [*map(_narrowed, views)] if is_wide else views, Specification(sizes), each
    if len(others := [own for own in variables if not own.is_joint]) > bool(d):
        views = [replace(rows, X=rows.X.compress(~is_joint, axis=1)) for rows in samples]
        yield views, Specification(sizes, parts=separate_parts(others)), each


def _partitions(
    samples: list[Block], asked: Specification, each: float, seed: int
) -> list[Integers]:
    """Return each table's partition by the mixture of the lowest BIC."""
    partitions, lowest = [np.zeros(len(rows), int) for rows in samples], [np.inf] * len(samples)
    if max(asked.sizes) == 1:
        return partitions
    views = samples if asked.parts else [without_few_gaps(rows, asked) for rows in samples]
    for family in prediction.FAMILIES[: 1 if asked.parts else None]:
        model = replace(asked, covariance_types=(family,))
        for t, bic, fit in _improvements(views, model, each, seed):
            if bic < lowest[t]:
                scores = fit.density.scores(samples[t], "most_likely")
                partitions[t], lowest[t] = scores.most_likely, bic
    return partitions


def _improvements(
    samples: list[Block], model: Specification, each: float, seed: int
) -> Iterator[tuple[int, float, Result]]:
    """The fits that lower their table's BIC. The sizes rise, and are tried only while they pay."""
    n_columns, lengths = samples[0].X.shape[1], np.array([len(rows) for rows in samples])
    lowest, failures = np.full(len(samples), np.inf), np.zeros(len(samples), int)
    weights = np.array([rows.row_weights.sum() for rows in samples])
    d = len(model.gaussian_columns(n_columns))
    rules = model.family(model.cells(n_columns)[0], n_columns)
    for K in model.sizes:
        needed = max(K * rules.rows_needed(d), K + d * (not rules.is_diagonal))
        needed = max(needed, K * each) if model.sizes[0] < K else needed
        enough = (lengths >= K) & (weights >= needed) if model.parts else lengths >= needed
        if not len(tried := np.flatnonzero(enough & (failures < prediction.PATIENCE))):
            return
        failures += 1
        for t, fit in zip(
            tried, rough_fits([samples[t] for t in tried], K, model, seed), strict=True
        ):
            charge = fit.n_parameters * np.log(weights[t])
            if (bic := charge - 2 * fit.penalised_log_likelihood) < lowest[t]:
                lowest[t], failures[t] = bic, 0
                yield int(t), bic, fit


def _narrowed(rows: Block) -> Block:
    """Wide rows as their leading principal components, and the columns that look most bimodal."""
    sample = Sample.of_rows(rows)
    Z = standardised(sample, np.float64)[0]
    centred = Z - np.average(Z, 0, rows.weights)
    m2, m3, m4 = (np.average(centred**power, 0, rows.weights) for power in (2, 3, 4))
    # Sarle's coefficient, (skewness² + 1) / kurtosis. A few tied values say nothing by it.
    bimodality = (m3**2 + m2**3) / (m4 * m2 + 1e-300)
    bimodality *= (np.diff(sample.resolution.ordered[0]) > 0).sum(axis=1) > policy.FEW_ROWS
    columns = np.argsort(-bimodality, kind="stable")[: prediction.N_BIMODAL_COLUMNS]
    return replace(rows, X=np.hstack([coordinates(sample, 1)[0].T, Z[:, columns]]))
