"""Mixture discriminant analysis (Hastie and Tibshirani 1996): each class has its own components.

All components are fitted as one mixture, so that they can lend each other their shapes, and rows
without a label can help.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from mixtura._arrays import Floats, Integers
from mixtura._batch import joined
from mixtura._data.dataset import Dataset
from mixtura._data.source import LocalSource, total
from mixtura._em.run import run
from mixtura._em.stopping import Stop
from mixtura._engine.arrays import statistics_of_partition
from mixtura._engine.results import Totals
from mixtura._fit.folds import Fold, Folds
from mixtura._fit.modes import Modes, modes_of_all_rows, modes_of_classes
from mixtura._fit.problem import Problem
from mixtura._fit.scales import Scaled
from mixtura._fit.specification import Specification
from mixtura._fit.validation import (
    HeldOut,
    Trial,
    are_lone,
    first_weights,
    log_loss,
    row_weights,
    shrinking,
    tuned,
    without,
)
from mixtura._model.density import Density
from mixtura._parts.model import Estimate, Model, Statistics
from mixtura._rows import UNKNOWN, Block
from mixtura._search import prediction


class Discriminant(NamedTuple):
    density: Density
    owners: Integers  # (K,): the class of each component.
    temperature: float
    reveals_rows: bool  # Whether a class has only a row or two.


def log_probabilities(density: Density, owners: Integers, temperature: float, X: Floats) -> Floats:
    """(n, classes): log p(c | x), where p(c | x) ∝ π_c p(x | c)^(1/T)."""
    return _tempered(*_factors(density, owners, X), temperature)


def _factors(density: Density, owners: Integers, X: Floats) -> tuple[Floats, Floats]:
    """log π_c and log p(x | c), each (n, classes)."""
    joint = density.scores(Block(X), "joint").joint
    log_priors = np.log(np.bincount(owners, density.estimate.weights[0]))
    by_class = np.logaddexp.reduceat(joint, np.unique(owners, return_index=True)[1], axis=1)
    return np.broadcast_to(log_priors, by_class.shape), by_class - log_priors


def fit_discriminant(
    scaled: Scaled, asked: Specification, is_automatic: bool, seed: int
) -> Discriminant:
    """Fit a mixture to each class, of one of the sizes. Every class must have a row."""
    data, variables = scaled.data, scaled.variables
    whole = Folds.of(data, data.n_weighted)
    rows, known = whole.rows, whole.rows.row_labels != UNKNOWN
    labelled = Folds(rows[np.flatnonzero(known)], whole.piles[known], whole.is_whole)
    folds = labelled.split(prediction.FOLDS_TO_CHOOSE, prediction.ENOUGH_TO_CHOOSE, seed)
    table = Dataset.in_memory(rows.unlabelled)

    def candidate(modes: Modes, unlabelled: Sequence[Block] = ()) -> _Candidate:
        model = Problem.of([table], replace(asked, sizes=(len(modes.owners),))).model
        return _Candidate.of(model, modes, labelled.rows, unlabelled, folds)

    # From the plainest on. A later one must do clearly better.
    single, *found = modes_of_classes(labelled.rows, asked.sizes, variables, seed)
    options = [single] * is_automatic + [own for own in found if own.are_several] or [single]
    best = _first_unbeaten([candidate(modes) for modes in options])
    if not known.all():
        if is_automatic and (of_all := modes_of_all_rows(rows, variables, seed)):
            options.append(of_all)
        unlabelled = [rows[np.flatnonzero(~known)]]
        helped = _first_unbeaten([candidate(modes, unlabelled) for modes in options])
        best = _first_unbeaten([helped, best])
    return best.finished(rows.unlabelled, data.weight_of_one / data.weight)


@dataclass(frozen=True)
class _ByClass:
    """A source in which a labelled row can belong only to the components of its class."""

    classes: Sequence[LocalSource]
    unlabelled: Sequence[LocalSource]  # One, or none.
    owners: Integers
    n_rows: int
    is_local = True

    @staticmethod
    def of(labelled: Block, unlabelled: Sequence[Block], owners: Integers) -> "_ByClass":
        absent = Block(labelled.X[:1], np.zeros(1))  # A fold may lack a tiny class.
        members = (np.flatnonzero(labelled.row_labels == c) for c in range(owners[-1] + 1))
        classes = [
            LocalSource.of(labelled[own].unlabelled if len(own) else absent) for own in members
        ]
        others = [LocalSource.of(rows.unlabelled) for rows in unlabelled]
        return _ByClass(classes, others, owners, len(labelled) + sum(map(len, unlabelled)))

    def expect(self, model: Model, estimate: Estimate, statistics: bool = True) -> Totals:
        mixture = Density(model, estimate._replace(origin=None))
        each = [
            rows.expect(*mixture.only(np.flatnonzero(self.owners == c)), statistics)
            for c, rows in enumerate(self.classes)
        ]
        found, *sums = zip(*each, strict=True)
        labelled = Totals(joined(found, axis=1), *(np.sum(own, axis=0) for own in sums))
        return total(
            [labelled, *(rows.expect(*mixture, statistics) for rows in self.unlabelled)], model
        )


class _Candidate(NamedTuple):
    model: Model
    source: _ByClass
    estimate: Estimate
    trial: Trial | None  # None if the rows are too few for folds.

    @staticmethod
    def of(
        model: Model,
        modes: Modes,
        labelled: Block,
        unlabelled: Sequence[Block],
        folds: Sequence[Fold],
    ) -> "_Candidate":
        source = _ByClass.of(labelled, unlabelled, modes.owners)
        start = statistics_of_partition(modes.rows.stack, model, modes.z[None])
        estimate = _converged(source, shrinking(model, first_weights(model)), start)

        def statistics(kept: Block) -> Statistics:
            return _ByClass.of(kept, unlabelled, modes.owners).expect(model, estimate).statistics

        fits = [(model, statistics(kept), held_out) for kept, held_out in folds]
        return _Candidate(model, source, estimate, _tuned(fits, modes.owners) if fits else None)

    def finished(self, rows: Block, one_row: float) -> Discriminant:
        """Converge at the best shrinkage. A mode of one or two rows would give them away."""
        estimate, owners, temperature = self.estimate, self.source.owners, 1.0
        if self.trial:
            model = shrinking(self.model, self.trial.shrinkage)
            estimate = _converged(self.source, model, estimate)
            temperature, _ = _best_temperature(owners, self.trial.held_out)
        assert estimate.origin is not None
        lone = are_lone(density := Density(self.model, estimate), estimate.origin, rows, one_row)
        dropped = lone & np.isin(owners, owners[~lone])
        reveals_rows = bool((lone & ~dropped).any())
        return Discriminant(without(density, dropped), owners[~dropped], temperature, reveals_rows)


def _converged(source: Any, model: Model, start: Estimate | Statistics) -> Estimate:
    n_rows = source.n_rows
    stop = Stop(prediction.TOLERANCE * n_rows, prediction.MOST_ITERATIONS)
    step = run(source, model, start, stop, n_rows=n_rows, plain_iterations=stop.max_iter).step
    return model.maximise(step.statistics)


def _first_unbeaten(candidates: Sequence[_Candidate]) -> _Candidate:
    """Return the first candidate, unless a later one is clearly better."""
    best, *others = candidates
    for other in others:
        if other.trial and best.trial and other.trial.beats(best.trial, prediction.LEAD_OF_MODES):
            best = other
    return best


def _tuned(fits: Sequence[tuple[Model, Statistics, Block]], owners: Integers) -> Trial:
    """Choose the shrinkage of the best density or of the linear rule, unless another clearly wins.

    Only the few rows near a border tell how well a model classifies, so that is the noisier guide.
    """

    def loss(held_out: HeldOut) -> Floats:
        return _best_temperature(owners, held_out)[1]

    def density_loss(held_out: HeldOut) -> Floats:
        """Levels that are pooled over the classes may fit p(x) well, and tell no class apart."""
        return log_loss(held_out) + (0 if fits[0][0].parts[-1].is_joint else loss(held_out))

    first = first_weights(fits[0][0])
    by_density = tuned(fits, density_loss, [first]).shrinkage
    # Under the linear rule the pooled correlations do all the work, so they are shrunk no further.
    linear = np.minimum(by_density, first)
    linear[3] = by_density[3]
    linear[:2] = prediction.NEARLY_TIED * fits[0][1].counts.sum()
    plain = tuned(fits, loss, [by_density, linear], steps=())
    moved = tuned(fits, loss, [plain.shrinkage], prediction.SHRINKAGE_STEPS[-1:])
    return moved if moved.beats(plain) else plain


def _best_temperature(owners: Integers, held_out: HeldOut) -> tuple[float, Floats]:
    """Return the temperature of the least log loss, and each row's loss at it."""
    factors = [_factors(density, owners, rows.X) for density, rows in held_out]
    log_priors, log_likelihoods = (np.concatenate(own) for own in zip(*factors, strict=True))
    labels = np.concatenate([rows.row_labels for _, rows in held_out])
    weights, best = row_weights(held_out), (1.0, np.full(len(labels), np.inf))
    for temperature in prediction.TEMPERATURES:
        own = _tempered(log_priors, log_likelihoods, temperature)[np.arange(len(labels)), labels]
        losses = -np.logaddexp(own, np.log(prediction.LABEL_NOISE))
        if not weights @ losses < weights @ best[1]:
            break
        best = temperature, losses
    return best


def _tempered(log_priors: Floats, log_likelihoods: Floats, temperature: float) -> Floats:
    return log_softmax(log_priors + log_likelihoods / temperature, axis=1)
