"""Choose each column's type, and the tails, by the criterion.

A skewed column may be one lognormal group or two Gaussian ones, so no histogram can tell. Brief
searches on a sample decide: one from the plainest types, and one from those that suit each column
as a whole. Given the groups that a search has found, each column proposes the type that fits them
best, and the next search shows whether the whole model gains by it.

A column that is unrelated to the others can buy groups of its own, within which it looks telling.
So one more search starts with one distribution for each such column.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats
from mixtura._covariance.families import FACTOR
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._fit.pilot import Pilot, pilot, pilot_sample_size, tries_tails
from mixtura._fit.specification import Specification
from mixtura._model.support import Misfits
from mixtura._model.variables import ASKED
from mixtura._refusals import Feature, conflict
from mixtura._search import policy, types
from mixtura._search.columns import column_scores
from mixtura._search.criteria import charge, design_effect_of_a_sample
from mixtura._search.dependence import unrelated_columns
from mixtura._types import AUTO
from mixtura._types.variable import Variable

_ROUNDS = 3  # Of proposals from each start. The second seldom changes anything.
_ROWS_FOR_SCALES = 2_500
# Pilots leave these families out. In them, a column that separates nothing costs very little.
_FRUGAL_FAMILIES = ("EII", "VII", "EEI")
_SHARED = "it does not separate the groups, so all have one distribution"

Variables = tuple[Variable, ...]
Options = Sequence[Sequence[Variable]]  # For each column.


class _Trial(NamedTuple):
    variables: Variables
    tails: str
    pilot: Pilot
    score: float  # Comparable between types, and with a handicap for each that is not the plainest.


def settled(data: Dataset, specification: Specification, seed: int) -> Specification:
    """Return the specification with a distribution for every column, and with its tails."""
    asked = specification.variables
    assert asked is not None
    if data.schema:  # Its levels are those that the rows with weight have.
        asked = tuple(replace(v, levels=c.levels) for v, c in zip(asked, data.schema, strict=True))
        specification = replace(specification, variables=asked)
    if any(variable.support for variable in asked):
        found = data.source.map(lambda rows: Misfits.of(rows, asked))
        Misfits.joined(found).refuse(asked, data.columns)
    _progress.report("Choosing the column types", 0)
    sample = Sample.of([data], pilot_sample_size(specification))
    return _Choice(data, sample, specification, seed).best()


def scaled(data: Dataset, variables: Variables) -> Variables:
    """Return the variables of a given mixture, with the scales by which to fit them to the data."""
    if all(variable.is_joint for variable in variables):
        return variables
    columns = types.profiles_of(data, Sample.of([data], _ROWS_FOR_SCALES), variables)
    return tuple(types.candidates(*own)[0] for own in zip(variables, columns, strict=True))


class _Choice:
    def __init__(self, data: Dataset, sample: Sample, asked: Specification, seed: int) -> None:
        assert asked.variables is not None
        self._data, self._sample, self._asked, self._seed = data, sample, asked, seed
        self._columns = types.profiles_of(data, sample, asked.variables)
        self._unrelated = self._unrelated_columns(asked.variables)
        self._options = [
            types.candidates(own, self._columns[j], asked.structure != AUTO, j in self._unrelated)
            for j, own in enumerate(asked.variables)
        ]
        # The types are found first, with no column shared but those that are so by default.
        self._offered = [
            [v for v in own if v.is_shared <= own[0].is_shared] for own in self._options
        ]
        self._plainest = tuple(options[0] for options in self._options)
        self._tails = "student" if asked.tails == "student" else "normal"
        self._trials: dict[tuple[Variables, str], _Trial] = {}

    def best(self) -> Specification:
        if any(len(options) > 1 for options in self._options):
            for start in self._starts():
                self._refine(start)
            self._spread()
            self._share()
        variables, tails = (self._leader[:2]) if self._trials else (self._plainest, self._tails)
        reason = "they were asked for"
        if self._asked.tails == AUTO:
            variables, tails, reason = self._with_tails(variables)
        if not any(variable.is_joint for variable in variables):
            tails, reason = "normal", "no column is Gaussian or lognormal"
        variables = tuple(
            replace(
                own,
                reason="; ".join(filter(None, [own.reason, own.detail, _SHARED * own.is_shared])),
            )
            for own in self._explained(variables, tails)
        )
        return replace(self._asked, variables=variables, tails=tails, tails_reason=reason)

    def _unrelated_columns(self, asked: Variables) -> set[int]:
        """Return the columns that may get one distribution for all components."""
        specification = self._asked
        free = {j for j, own in enumerate(asked) if own.reason != ASKED and not own.distribution}
        # A number of factors, or a density of noise, is given for all the Gaussian columns.
        has_factors = specification.n_factors or FACTOR in (specification.covariance_types or ())
        is_bound = has_factors or not isinstance(specification.noise, bool)
        if specification.structure != AUTO or max(specification.sizes) == 1 or is_bound or not free:
            return set()
        is_nominal = [not own.is_ordered for own in asked]
        return free & unrelated_columns(self._sample, is_nominal, self._design_effect)

    def _starts(self) -> list[Variables]:
        whole, _ = self._proposal(self._one_group, None)
        # One group cannot show what a frugal distribution saves.
        frugal = tuple(
            next((own for own in options if own.is_frugal and own.type == best.type), best)
            for options, best in zip(self._offered, whole, strict=True)
        )
        joining = tuple(
            next((own for own in options if own.joins_groups), best)
            for options, best in zip(self._offered, frugal, strict=True)
        )
        return [*dict.fromkeys([frugal, self._plainest, joining])]

    def _spread(self) -> None:
        """Try a far-fetched distribution that has won on all columns of its type.

        Where a column lacks it, as one with extra zeros may, a group of its own hides the need.
        """
        leader = self._leader
        pairs = zip(leader.variables, self._columns, strict=True)
        won = {own.kind for own, column in pairs if own.is_far_fetched(column)}
        start = tuple(
            next((own for own in options if own.kind in won and own.type == now.type), now)
            if now.kind not in won
            else now
            for options, now in zip(self._offered, leader.variables, strict=True)
        )
        if (start, self._tails) not in self._trials:
            self._refine(start)

    def _share(self) -> None:
        """Try the leader with one distribution for each column that is unrelated to the others."""
        if not self._unrelated or (before := self._leader).pilot.gamma is None:
            return
        self._offered = self._options
        options = [
            [own for own in self._options[j] if own.is_shared]
            if j in self._unrelated and not self._columns[j].has_valley
            else [now]
            for j, now in enumerate(before.variables)
        ]
        start = _best(options, self._scores(self._one_group, None, options))
        if all(own.is_shared for own in start) or start == before.variables:
            start, _ = self._proposal(before.pilot.gamma, before.variables)
        if start != before.variables:
            self._refine(start)
        if self._n_uncorrelated(self._leader.variables) and not self._asked.covariance_types:
            self._tried(before.variables, self._tails, self._leader.pilot.gamma, _FRUGAL_FAMILIES)

    def _refine(self, start: Variables) -> None:
        trial = self._tried(start, self._tails, self._leader.pilot.gamma if self._trials else None)
        for _ in range(_ROUNDS):
            if (gamma := trial.pilot.gamma) is None:
                return
            proposal, _ = self._proposal(gamma, trial.variables)
            known = self._trials.get((proposal, self._tails))
            if proposal == trial.variables or (known and known.score < trial.score):
                return
            before, trial = trial, self._tried(proposal, self._tails, gamma)
            if not trial.score < before.score:
                return

    def _with_tails(self, variables: Variables) -> tuple[Variables, str, str]:
        n_joint = sum(variable.is_joint for variable in variables)
        features = [*self._asked.features, *[Feature.ERRORS] * self._data.has_errors]
        if other := next((own for own in features if conflict(Feature.STUDENT, own)), None):
            return variables, "normal", f"Student's do not go with {other}"
        if obstacle := tries_tails(self._asked, n_joint):
            return variables, "normal", obstacle
        normal = self._leader if self._trials else self._tried(variables, "normal", None)
        if normal.pilot.gamma is None or not normal.pilot.may_have_tails:
            return variables, "normal", "the groups show no heavy tails"
        # Heavy tails can pass for skew, so the columns also try the plainest types.
        plain = tuple(
            p if v.is_joint else v for v, p in zip(variables, self._plainest, strict=True)
        )
        student = self._tried(variables, "student", normal.pilot.gamma)
        if plain != variables and student.score < normal.score + policy.DECISIVE:
            plainer = self._tried(plain, "student", student.pilot.gamma)
            student = plainer if plainer.score < student.score else student
        if not student.score < normal.score:
            return variables, "normal", f"Student's are not decisively better by {self._criterion}"
        gain = normal.score - student.score + policy.DECISIVE
        return (
            student.variables,
            "student",
            f"they lower the {self._criterion} by about {gain:,.0f}",
        )

    def _tried(
        self, variables: Variables, tails: str, gamma: Floats | None, families: tuple[str, ...] = ()
    ) -> _Trial:
        specification = replace(self._asked, variables=variables, tails=tails)
        if families and gamma is not None:
            specification = replace(specification, covariance_types=families, sizes=(len(gamma),))
        if FACTOR in (specification.covariance_types or ()):  # Their rank is not known yet.
            specification = replace(specification, covariance_types=None)
        if tails != self._tails and gamma is not None:  # Heavy tails never need more components.
            fewer = tuple(K for K in specification.sizes if len(gamma) >= K)
            specification = replace(specification, sizes=fewer)
        found = pilot(self._data, self._sample, specification, self._seed, gamma)
        handicaps = sum(map(self._handicap, range(len(variables)), variables))
        n_margins = (tails != self._tails) + self._n_structural_margins(variables)
        score = found.score + handicaps + policy.DECISIVE * n_margins
        trial, known = _Trial(variables, tails, found, score), self._trials.get((variables, tails))
        self._trials[variables, tails] = known if known and known.score < score else trial
        return self._trials[variables, tails]

    def _n_structural_margins(self, variables: Variables) -> int:
        """Count one for all thresholds and one for all sharing, which save little in each column.

        But each column that leaves the correlated ones has its own, so Gaussian rows stay so.
        """
        pairs = zip(variables, self._plainest, strict=True)
        shares = any(own.is_shared > plain.is_shared for own, plain in pairs)
        return any(own.is_frugal for own in variables) + max(
            shares, self._n_uncorrelated(variables)
        )

    def _n_uncorrelated(self, variables: Variables) -> int:
        """Return how many Gaussian and lognormal columns have left the correlated ones."""
        return sum(own.is_shared and replace(own, is_shared=False).is_joint for own in variables)

    def _handicap(self, j: int, variable: Variable) -> float:
        column, is_other = self._columns[j], variable.type != self._plainest[j].type
        n_margins = is_other + variable.is_far_fetched(column)
        return variable.handicap(column) + policy.DECISIVE * n_margins

    def _proposal(self, gamma: Floats, now: Variables | None) -> tuple[Variables, list[Floats]]:
        """Return the best candidate of each column given these groups, and the scores of all."""
        scores = self._scores(gamma, now, self._offered)
        best = _best(self._offered, scores)
        if self._unrelated and all(own.is_shared for own in best):  # They would leave no groups.
            return now or self._plainest, scores
        return best, scores

    def _scores(self, gamma: Floats, now: Variables | None, options: Options) -> list[Floats]:
        scores = column_scores(self._sample, gamma, options, now, self._charge)
        return [s + [self._handicap(j, own) for own in options[j]] for j, s in enumerate(scores)]

    def _explained(self, variables: Variables, tails: str) -> Variables:
        trial = self._trials.get((variables, tails))
        if trial is None or trial.pilot.gamma is None:
            return variables
        scores = self._proposal(trial.pilot.gamma, variables)[1]
        return tuple(
            replace(variable, reason=self._reason(variable, options, own))
            for variable, options, own in zip(variables, self._offered, scores, strict=True)
        )

    def _reason(self, chosen: Variable, options: Sequence[Variable], scores: Floats) -> str:
        first, name = options[0], self._criterion
        if chosen.type != first.type:
            lead = scores[0] - scores[options.index(chosen)] + policy.DECISIVE
            by = f"by {lead:,.0f} in {name}" if lead >= 1 else f"by the whole model's {name}"
            reason = f"within the groups it fits better than {first.type}, {by}"
        elif rivals := list(dict.fromkeys(v.type for v in options if v.type != chosen.type)):
            verdict = f"{' or '.join(rivals)} is not decisively better by {name}"
            reason = ", and ".join(filter(None, [chosen.reason, verdict]))
        else:
            reason = chosen.reason
        return reason

    @property
    def _leader(self) -> _Trial:
        return min(self._trials.values(), key=lambda trial: trial.score)

    @property
    def _criterion(self) -> str:
        return (self._asked.criterion or "bic").upper()

    @property
    def _one_group(self) -> Floats:
        return np.ones((1, len(self._sample.rows)))

    @property
    def _design_effect(self) -> float:
        return float(design_effect_of_a_sample(self._data, self._sample.weight[0]))

    @cached_property
    def _charge(self) -> float:
        n = self._sample.weight[0] / self._sample.unit[0]
        return float(charge(self._asked.criterion or "bic", n, self._design_effect))


def _best(options: Options, scores: Sequence[Floats]) -> Variables:
    return tuple(own[int(s.argmin())] for own, s in zip(options, scores, strict=True))
