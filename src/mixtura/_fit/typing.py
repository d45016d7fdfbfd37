"""Choose each column's type, and the tails, by the criterion.

A skewed column may be one lognormal group or two Gaussian ones, so no histogram can tell. Brief
searches on a sample decide: one from the plainest types, and one from those that suit each column
as a whole. Given the groups that a search has found, each column proposes the type that fits them
best, and the next search shows whether the whole model gains by it.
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
from mixtura._refusals import Feature, conflict
from mixtura._search import policy, types
from mixtura._search.columns import column_scores
from mixtura._search.criteria import charge, design_effect_of_a_sample
from mixtura._types import AUTO
from mixtura._types.variable import Variable

_ROUNDS = 3  # Of proposals from each start. The second seldom changes anything.
_ROWS_FOR_SCALES = 2_500

Variables = tuple[Variable, ...]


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
        self._options = list(map(types.candidates, asked.variables, self._columns))
        self._plainest = tuple(options[0] for options in self._options)
        self._tails = "student" if asked.tails == "student" else "normal"
        self._trials: dict[tuple[Variables, str], _Trial] = {}

    def best(self) -> Specification:
        if any(len(options) > 1 for options in self._options):
            whole, _ = self._proposal(np.ones((1, len(self._sample.rows))), None)
            joining = tuple(
                next((own for own in options if own.joins_groups), otherwise)
                for options, otherwise in zip(self._options, whole, strict=True)
            )
            for start in dict.fromkeys([whole, self._plainest, joining]):
                self._refine(start)
        variables, tails = (self._leader[:2]) if self._trials else (self._plainest, self._tails)
        reason = "they were asked for"
        if self._asked.tails == AUTO:
            variables, tails, reason = self._with_tails(variables)
        if not any(variable.is_joint for variable in variables):
            tails, reason = "normal", "no column is Gaussian or lognormal"
        variables = tuple(
            replace(own, reason="; ".join(filter(None, [own.reason, own.detail])))
            for own in self._explained(variables, tails)
        )
        return replace(self._asked, variables=variables, tails=tails, tails_reason=reason)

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

    def _tried(self, variables: Variables, tails: str, gamma: Floats | None) -> _Trial:
        specification = replace(self._asked, variables=variables, tails=tails)
        if FACTOR in (specification.covariance_types or ()):  # Their rank is not known yet.
            specification = replace(specification, covariance_types=None)
        if tails != self._tails and gamma is not None:  # Heavy tails never need more components.
            fewer = tuple(K for K in specification.sizes if len(gamma) >= K)
            specification = replace(specification, sizes=fewer)
        found = pilot(self._data, self._sample, specification, self._seed, gamma)
        handicaps = sum(map(self._handicap, range(len(variables)), variables))
        score = found.score + handicaps + policy.DECISIVE * (tails != self._tails)
        trial, known = _Trial(variables, tails, found, score), self._trials.get((variables, tails))
        self._trials[variables, tails] = known if known and known.score < score else trial
        return self._trials[variables, tails]

    def _handicap(self, j: int, variable: Variable) -> float:
        column, is_other = self._columns[j], variable.type != self._plainest[j].type
        n_margins = is_other + variable.is_far_fetched(column)
        return variable.handicap(column) + policy.DECISIVE * n_margins

    def _proposal(self, gamma: Floats, now: Variables | None) -> tuple[Variables, list[Floats]]:
        """Return the best candidate of each column given these groups, and the scores of all."""
        scores = column_scores(self._sample, gamma, self._options, now, self._charge)
        for j, own in enumerate(self._options):
            scores[j] += [self._handicap(j, variable) for variable in own]
        return tuple(own[s.argmin()] for own, s in zip(self._options, scores, strict=True)), scores

    def _explained(self, variables: Variables, tails: str) -> Variables:
        trial = self._trials.get((variables, tails))
        if trial is None or trial.pilot.gamma is None:
            return variables
        scores = self._proposal(trial.pilot.gamma, variables)[1]
        return tuple(
            replace(variable, reason=self._reason(variable, options, own))
            for variable, options, own in zip(variables, self._options, scores, strict=True)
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

    @cached_property
    def _charge(self) -> float:
        n = self._sample.weight[0] / self._sample.unit[0]
        effect = design_effect_of_a_sample(self._data, self._sample.weight[0])
        return float(charge(self._asked.criterion or "bic", n, effect))
