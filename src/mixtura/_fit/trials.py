"""Structural EM: score a choice of types by a pilot, and let each column propose a better one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.families import FACTOR
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._fit.pilot import Pilot, pilot
from mixtura._fit.specification import Specification
from mixtura._model.variables import ASKED
from mixtura._search import policy, types
from mixtura._search.columns import Partition
from mixtura._search.criteria import charge, design_effect_of_a_sample
from mixtura._search.dependence import unrelated_columns
from mixtura._types import AUTO
from mixtura._types.variable import Variable

_ROUNDS = 3  # Of proposals from each start. The second seldom changes anything.
# They end once the last has gained little for each row, or on many cells if the start lags badly.
_SLIGHT, _HOPELESS, MANY_CELLS = 0.03, 0.25, 12_000
_FEW_INCOMPLETE = (
    0.1  # Up to this share, pilots do without the rows that have gaps, which are slow.
)
# Two weak classes and a trait fit alike, and the trait has one parameter less. That is no win.
_MARGINS_OF_A_TRAIT = 1.5

Variables = tuple[Variable, ...]
Options = Sequence[Sequence[Variable]]  # For each column.


class Trial(NamedTuple):
    variables: Variables
    tails: str
    pilot: Pilot
    score: float  # Comparable between types, and with a handicap for each that is not the plainest.


class Trials:
    """The options of each column, and the choices among them that have been tried."""

    def __init__(self, data: Dataset, sample: Sample, asked: Specification, seed: int) -> None:
        assert asked.variables is not None
        self.data, self._sample, self.asked, self._seed = data, sample, asked, seed
        self.columns = types.profiles_of(data, sample, asked.variables)
        pairs = enumerate(asked.variables)
        free = {j for j, own in pairs if own.reason != ASKED and not own.distribution}
        self.free = free if asked.structure == AUTO and max(asked.sizes) > 1 else set()
        self.unrelated = self._unrelated_columns(asked.variables)
        self.options = [
            types.candidates(own, self.columns[j], asked.structure != AUTO, j in self.unrelated)
            for j, own in enumerate(asked.variables)
        ]
        # The types are found first, with no column shared but those that are so by default.
        self.offered = [[v for v in own if v.is_shared <= own[0].is_shared] for own in self.options]
        self._sample = _without_few_gaps(
            sample, [any(v.is_joint for v in own) for own in self.options]
        )
        self.plainest = tuple(options[0] for options in self.options)
        self.tails = "student" if asked.tails == "student" else "normal"
        self.done: dict[tuple[Variables, str], Trial] = {}
        self._proposals: dict[tuple[Pilot, Variables], list[dict[Variable, float]]] = {}

    def refine(self, start: Variables, known: Pilot | None = None) -> None:
        """Try the start, and then what its groups propose, for as long as that gains."""
        if (start, self.tails) in self.done:
            return
        known = known or (self.leader.pilot if self.done else Pilot())
        trial = self.tried(start, self.tails, known, afresh=True)
        for _ in range(_ROUNDS):
            lag = (trial.score - self.leader.score) / self.weights.sum()
            if lag > _HOPELESS and self.X.size > MANY_CELLS:
                return
            proposal = self.proposal(trial)
            rival = self.done.get((proposal, self.tails))
            if proposal == trial.variables or (rival and rival.score < trial.score):
                return
            before, trial = trial, self.tried(proposal, self.tails, trial.pilot)
            if not trial.score < before.score - _SLIGHT * self.weights.sum():
                return

    def tried(
        self,
        variables: Variables,
        tails: str,
        known: Pilot,
        afresh: bool = False,
        families: tuple[str, ...] = (),
    ) -> Trial:
        """Run a pilot of this choice, and return its best trial so far."""
        specification = replace(self.asked, variables=variables, tails=tails)
        if families and known.best:
            sizes = known.best.cell[:1]
            specification = replace(specification, covariance_types=families, sizes=sizes)
        if FACTOR in (specification.covariance_types or ()):  # Their rank is not known yet.
            specification = replace(specification, covariance_types=None)
        if tails != self.tails and known.best:  # Heavy tails never need more components.
            fewer = tuple(K for K in specification.sizes if known.best.cell.n_components >= K)
            specification = replace(specification, sizes=fewer)
        found = pilot(self.data, self._sample, specification, self._seed, known, afresh)
        score = found.score + self.handicaps(variables) + policy.DECISIVE * (tails != self.tails)
        score += self.charge * sum(own.n_fitted_settings for own in variables)
        trial, rival = Trial(variables, tails, found, score), self.done.get((variables, tails))
        self.done[variables, tails] = rival if rival and rival.score < score else trial
        return self.done[variables, tails]

    def proposal(self, trial: Trial) -> Variables:
        """Return the best candidate of each column, given the trial's groups."""
        if not trial.pilot.best:
            return trial.variables
        best = best_options(self.scores_in(trial))
        leaves_no_groups = self.unrelated and all(own.is_shared for own in best)
        return trial.variables if leaves_no_groups else best

    def scores_in(self, trial: Trial) -> list[dict[Variable, float]]:
        assert trial.pilot.best
        key = trial.pilot, tuple(own[-1] for own in self.offered)
        if key not in self._proposals:
            pairs = zip(trial.variables, self.offered, strict=True)
            options = [[now] if now.link else own for now, own in pairs]
            self._proposals[key] = self.scores(trial.pilot.best.gamma, trial.variables, options)
        return self._proposals[key]

    def scores(
        self, gamma: Floats | None, now: Variables | None, options: Options
    ) -> list[dict[Variable, float]]:
        """Return the score of each column's options within these groups, or within one."""
        joint = [
            now and next((v for v in (now[j], *own) if v.is_joint), None)
            for j, own in enumerate(options)
        ]
        weights = self.weights * (np.ones((1, 1)) if gamma is None else gamma)
        partition = Partition(
            self.X, self.columns, weights, self.charge, [v or None for v in joint]
        )

        def scores(j: int, own: Sequence[Variable]) -> dict[Variable, float]:
            if len(own) == 1 and not own[0].n_fitted_settings:
                return {own[0]: 0.0}
            found = {}
            for variable in (partition.fitted(j, v) for v in own):
                if now and variable.n_fitted_settings and variable.type == now[j].type:
                    # Settings that are nearly the same are not worth another pilot.
                    gain = partition.score(j, now[j]) - partition.score(j, variable)
                    variable = variable if gain > policy.DECISIVE else now[j]
                found[variable] = partition.score(j, variable) + self._handicap(j, variable)
            return found

        return [scores(j, own) for j, own in enumerate(options)]

    def handicaps(self, variables: Variables) -> float:
        """Add one margin for all thresholds and one for all sharing, which save little in a column.

        But each column that leaves the correlated ones has its own, so Gaussian rows stay so.
        So has each follow-up of a question.
        """
        pairs = zip(variables, self.plainest, strict=True)
        joined = [own.link for own in variables if own.link and not own.is_on_trait]
        shares = any(own.is_shared > plain.is_shared for own, plain in pairs)
        n_margins = max(shares, self.n_uncorrelated(variables)) + (
            any(own.is_frugal for own in variables)
            + len(joined)
            - len(set(joined))
            + _MARGINS_OF_A_TRAIT * any(own.is_on_trait for own in variables)
        )
        return (
            sum(self._handicap(*own) for own in enumerate(variables)) + policy.DECISIVE * n_margins
        )

    def _handicap(self, j: int, variable: Variable) -> float:
        column, is_other = self.columns[j], variable.type != self.plainest[j].type
        n_margins = (is_other and not variable.is_on_trait) + variable.is_far_fetched(column)
        return variable.handicap(column) + policy.DECISIVE * n_margins

    def n_uncorrelated(self, variables: Variables) -> int:
        """Return how many Gaussian and lognormal columns have left the correlated ones."""
        return sum(own.is_shared and replace(own, is_shared=False).is_joint for own in variables)

    def _unrelated_columns(self, asked: Variables) -> set[int]:
        """Return the columns that may get one distribution for all components."""
        specification = self.asked
        # A number of factors, or a density of noise, is given for all the Gaussian columns.
        has_factors = specification.n_factors or FACTOR in (specification.covariance_types or ())
        if has_factors or not isinstance(specification.noise, bool) or not self.free:
            return set()
        is_nominal = [not own.is_ordered for own in asked]
        return self.free & unrelated_columns(self._sample, is_nominal, self._design_effect)

    @property
    def leader(self) -> Trial:
        return min(self.done.values(), key=lambda trial: trial.score)

    @property
    def criterion(self) -> str:
        return (self.asked.criterion or "bic").upper()

    @cached_property
    def X(self) -> Floats:
        return self._sample.rows.X[0].astype(np.float64)

    @cached_property
    def weights(self) -> Floats:
        return self._sample.weights[0] / self._sample.unit[0]

    @property
    def _design_effect(self) -> float:
        return float(design_effect_of_a_sample(self.data, self._sample.weight[0]))

    @cached_property
    def charge(self) -> float:
        n = self.weights.sum()
        return float(charge(self.asked.criterion or "bic", n, self._design_effect))


def _without_few_gaps(sample: Sample, may_be_joint: Sequence[bool]) -> Sample:
    incomplete = np.isnan(sample.rows.X[0][:, may_be_joint]).any(axis=1)
    if (
        sample.n_labelled
        or not 0 < sample.weights[0] @ incomplete < _FEW_INCOMPLETE * sample.weight[0]
    ):
        return sample
    rows = sample.rows.table(0)[np.flatnonzero(~incomplete)].stack
    return sample.with_rows(replace(rows, reused=True), ())


def best_options(scores: Sequence[Mapping[Variable, float]]) -> Variables:
    return tuple(min(own, key=own.__getitem__) for own in scores)
