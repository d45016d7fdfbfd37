"""Choose each column's type, the links between columns and the tails, by structural EM.

A skewed column may be one lognormal group or two Gaussian ones, so no histogram can tell. Given the
groups that a brief search has found, each column proposes the type that fits them best. EM goes on
from those groups, and the proposal stands if the whole model gains (Friedman 1997).

Groups can hide what bought them: skew, an unrelated column, a pair of columns or a trait. So each
of those is also tried from a start of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura import _progress
from mixtura._arrays import Floats
from mixtura._covariance.families import FACTOR
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._fit.pilot import NO_JOINT_COLUMN, Pilot, pilot, pilot_sample_size, tries_tails
from mixtura._fit.specification import Specification
from mixtura._model.support import Misfits
from mixtura._model.variables import ASKED, alike_columns
from mixtura._refusals import Feature, conflict
from mixtura._search import links, policy, types
from mixtura._search.columns import Partition, joint_deviance
from mixtura._search.criteria import charge, design_effect_of_a_sample
from mixtura._search.dependence import unrelated_columns
from mixtura._types import AUTO
from mixtura._types.variable import Variable
from mixtura._wording import listed

_ROUNDS = 3  # Of proposals from each start. The second seldom changes anything.
# They end once the last has gained little for each row, or on many cells if the start lags badly.
_SLIGHT, _HOPELESS, _MANY_CELLS = 0.03, 0.25, 12_000
_ROWS_FOR_SCALES = 2_500
_FEW_INCOMPLETE = (
    0.1  # Up to this share, pilots do without the rows that have gaps, which are slow.
)
# Pilots leave these families out. In them, a column that separates nothing costs very little.
_FRUGAL_FAMILIES = ("EII", "VII", "EEI")
# Two weak classes and a trait fit alike, and the trait has one parameter less. That is no win.
_MARGINS_OF_A_TRAIT = 1.5
_SIZES_PAST_A_TRAIT = 2
_NEARLY_NORMAL = 60  # With more degrees of freedom, a pilot has gained only by running longer.
_SHARED = "it does not separate the groups, so all have one distribution"
_ON_TRAIT = "with the other items it measures one continuous trait"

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
        pairs = enumerate(asked.variables)
        free = {j for j, own in pairs if own.reason != ASKED and not own.distribution}
        self._free = free if asked.structure == AUTO and max(asked.sizes) > 1 else set()
        self._unrelated = self._unrelated_columns(asked.variables)
        self._options = [
            types.candidates(own, self._columns[j], asked.structure != AUTO, j in self._unrelated)
            for j, own in enumerate(asked.variables)
        ]
        # The types are found first, with no column shared but those that are so by default.
        self._offered = [
            [v for v in own if v.is_shared <= own[0].is_shared] for own in self._options
        ]
        self._sample = _without_few_gaps(
            sample, [any(v.is_joint for v in own) for own in self._options]
        )
        self._plainest = tuple(options[0] for options in self._options)
        self._tails = "student" if asked.tails == "student" else "normal"
        self._trials: dict[tuple[Variables, str], _Trial] = {}
        self._proposals: dict[tuple[Pilot, Variables], list[dict[Variable, float]]] = {}

    def best(self) -> Specification:
        if any(len(own) > 1 or own[0].n_fitted_settings for own in self._options):
            for start in self._starts():
                self._refine(start)
            if not self._is_beyond_help:
                self._within_clear_groups()
                self._spread()
            self._share()
        self._link()
        variables, tails = (self._leader[:2]) if self._trials else (self._plainest, self._tails)
        reason = "they were asked for"
        if self._asked.tails == AUTO:
            variables, tails, reason = self._with_tails(variables)
        if not any(variable.is_joint for variable in variables):
            tails, reason = "normal", NO_JOINT_COLUMN
        asked, variables = self._asked, self._explained(variables, tails)
        if asked.is_open_ended and any(own.is_on_trait for own in variables):
            # Its passes are slow, so the range stops soon after the pilot's best, unless that wins.
            most = (best.cell[0] if (best := self._leader.pilot.best) else 1) + _SIZES_PAST_A_TRAIT
            asked = replace(asked, sizes=tuple(K for K in asked.sizes if most >= K))
        return replace(asked, variables=variables, tails=tails, tails_reason=reason)

    # The starts.

    def _starts(self) -> list[Variables]:
        whole = _best(self._scores(None, None, self._offered))
        # One group cannot show what a frugal distribution saves.
        frugal = tuple(
            next((own for own in options if own.is_frugal and own.type == best.type), best)
            for options, best in zip(self._offered, whole, strict=True)
        )
        joining = tuple(
            next((own for own in options if own.joins_groups), best)
            for options, best in zip(self._offered, frugal, strict=True)
        )
        pairs = zip(self._plainest, whole, strict=True)
        plainest = tuple(best if own.n_fitted_settings else own for own, best in pairs)
        starts = [*dict.fromkeys([frugal, plainest, joining])]
        # A power law is straight only in the logarithms of all its columns, and no one shows that.
        logged = tuple(
            next((v for v in options if now.is_joint and v.is_joint and v.type == "lognormal"), now)
            for options, now in zip(self._offered, frugal, strict=True)
        )
        if sum(own.is_joint for own in frugal) > 1 and logged not in starts:
            one = self._weights[None]
            gain = joint_deviance(self._X, one, frugal) - joint_deviance(self._X, one, logged)
            starts += [logged] * bool(gain > policy.DECISIVE)
        return starts

    def _within_clear_groups(self) -> None:
        """Try each correlated column on the scale that suits the groups which lie clearly apart.

        Slices of those groups hide their skew, and correlated columns hold each other to a scale.
        """
        if not (best := (leader := self._leader).pilot.best):
            return
        most = best.cell.n_components - (not any(own.n_fitted_settings for own in leader.variables))
        fits = (own for trial in self._trials.values() for own in trial.pilot.fits.values())
        clear = (own for own in fits if 1 < own.cell[0] <= most and own.is_clear)
        found = min(clear, key=lambda own: (-own.cell[0], own.score), default=None)
        if found and (found.cell[0] == best.cell[0] or not best.is_clear):
            pairs = zip(leader.variables, self._offered, strict=True)
            options = [
                [v for v in own if v.is_joint] if now.is_joint else [now] for now, own in pairs
            ]
            self._refine(
                _best(self._scores(found.gamma, None, options)), Pilot({found.cell[0]: found})
            )

    def _spread(self) -> None:
        """Try a far-fetched distribution that has won on all columns that could have it.

        Where a column lacks it, as one with extra zeros may, a group of its own hides the need.
        """
        leader = self._leader
        pairs = zip(leader.variables, self._columns, strict=True)
        won = {v.kind for v, column in pairs if v.is_far_fetched(column) and not v.is_joint}
        start = tuple(
            now
            if now.kind in won or now.is_joint or now.levels
            else next((own for own in options if own.kind in won), now)
            for options, now in zip(self._offered, leader.variables, strict=True)
        )
        self._refine(start)

    def _share(self) -> None:
        """Try the leader with one distribution for each column that is unrelated to the others."""
        if not self._unrelated or not (before := self._leader).pilot.best:
            return
        self._offered = self._options
        options = [
            [own for own in self._options[j] if own.is_shared]
            if j in self._unrelated and not self._columns[j].has_valley
            else [now]
            for j, now in enumerate(before.variables)
        ]
        start = _best(self._scores(None, None, options))
        if all(own.is_shared for own in start) or start == before.variables:
            start = self._proposal(before)
        self._refine(start)
        if self._n_uncorrelated(self._leader.variables) and not self._asked.covariance_types:
            self._tried(
                before.variables, self._tails, self._leader.pilot, families=_FRUGAL_FAMILIES
            )

    def _link(self) -> None:
        """Try joining the pairs that depend on each other in few groups or in all, and a trait."""
        if not (answers := self._answers):
            return
        leader = self._leader if self._trials else self._tried(self._plainest, self._tails, Pilot())
        if not (best := leader.pilot.best):
            return
        if joined := answers.joined(best.gamma, self._charge):
            self._tried(self._linked(leader.variables, joined), self._tails, leader.pilot)
        # A pair that has bought a component shows with fewer, and gains there what that one costs.
        cost = self._charge * best.n_parameters_of_a_component
        fewer = [own.gamma for own in leader.pilot.smaller[:1] if len(own.gamma) > 1]
        for gamma in [np.ones_like(best.gamma[:1]), *fewer] * (len(best.gamma) > 1):
            joined, now = answers.joined(gamma, self._charge, cost), self._leader.variables
            if not all(now[j].link for j in joined):
                self._refine(self._linked(now, joined))
        # A pair may have stood in for a class, for which another pair had left no room.
        found = {own.link: j for j, own in enumerate(self._leader.variables) if own.link}
        for j in found.values() if len(found) > 1 and self._X.size <= _MANY_CELLS else ():
            self._refine(self._linked(self._leader.variables, {j: self._plainest[j]}))
        # The trait stands in for groups, so it needs a search that may find there are none.
        if min(self._asked.sizes) == 1 and (items := answers.on_trait()):
            self._refine(self._linked(self._leader.variables, items), known=Pilot())
        # Within real groups, it cuts each into a high and a low one at least.
        best = self._leader.pilot.best
        is_many = best and best.cell[0] >= 2 * max(min(self._asked.sizes), 2)
        if is_many and (items := answers.on_trait_within_groups()):
            self._refine(self._linked(self._leader.variables, items), known=Pilot())

    def _linked(self, variables: Variables, linked: Mapping[int, Variable]) -> Variables:
        """Return the variables with these, and without the links that they break."""
        broken = {variables[j].link for j in linked} - {None}
        return tuple(
            linked.get(j, self._plainest[j] if own.link in broken else own)
            for j, own in enumerate(variables)
        )

    def _with_tails(self, variables: Variables) -> tuple[Variables, str, str]:
        features = [*self._asked.features, *[Feature.ERRORS] * self._data.has_errors]
        if other := next((own for own in features if conflict(Feature.STUDENT, own)), None):
            return variables, "normal", f"Student's do not go with {other}"
        if obstacle := tries_tails(sum(variable.is_joint for variable in variables)):
            return variables, "normal", obstacle
        normal = self._leader if self._trials else self._tried(variables, "normal", Pilot())
        # Components may stand in for a heavy tail, which then shows in a smaller model.
        if not any(own and own.is_kurtotic for own in (normal.pilot.best, *normal.pilot.smaller)):
            return variables, "normal", "the groups show no heavy tails"
        # Heavy tails can pass for skew, so the columns also try the plainest types.
        plain = tuple(
            p if v.is_joint and p.type != v.type else v
            for v, p in zip(variables, self._plainest, strict=True)
        )
        student = self._tried(variables, "student", normal.pilot)
        if plain != variables and student.score < normal.score + self._handicaps(variables):
            plainer = self._tried(plain, "student", student.pilot)
            student = plainer if plainer.score < student.score else student
        if student.pilot.best and student.pilot.best.degrees > _NEARLY_NORMAL:
            return variables, "normal", "the groups show no heavy tails"
        if not student.score < normal.score:
            return variables, "normal", f"Student's are not decisively better by {self._criterion}"
        gain = normal.score - student.score + policy.DECISIVE
        return (
            student.variables,
            "student",
            f"they lower the {self._criterion} by about {gain:,.0f}",
        )

    # Structural EM.

    def _refine(self, start: Variables, known: Pilot | None = None) -> None:
        if (start, self._tails) in self._trials:
            return
        known = known or (self._leader.pilot if self._trials else Pilot())
        trial = self._tried(start, self._tails, known, afresh=True)
        for _ in range(_ROUNDS):
            lag = (trial.score - self._leader.score) / self._weights.sum()
            if lag > _HOPELESS and self._X.size > _MANY_CELLS:
                return
            proposal = self._proposal(trial)
            rival = self._trials.get((proposal, self._tails))
            if proposal == trial.variables or (rival and rival.score < trial.score):
                return
            before, trial = trial, self._tried(proposal, self._tails, trial.pilot)
            if not trial.score < before.score - _SLIGHT * self._weights.sum():
                return

    def _tried(
        self,
        variables: Variables,
        tails: str,
        known: Pilot,
        afresh: bool = False,
        families: tuple[str, ...] = (),
    ) -> _Trial:
        specification = replace(self._asked, variables=variables, tails=tails)
        if families and known.best:
            sizes = known.best.cell[:1]
            specification = replace(specification, covariance_types=families, sizes=sizes)
        if FACTOR in (specification.covariance_types or ()):  # Their rank is not known yet.
            specification = replace(specification, covariance_types=None)
        if tails != self._tails and known.best:  # Heavy tails never need more components.
            fewer = tuple(K for K in specification.sizes if known.best.cell.n_components >= K)
            specification = replace(specification, sizes=fewer)
        found = pilot(self._data, self._sample, specification, self._seed, known, afresh)
        score = found.score + self._handicaps(variables) + policy.DECISIVE * (tails != self._tails)
        score += self._charge * sum(own.n_fitted_settings for own in variables)
        trial, rival = _Trial(variables, tails, found, score), self._trials.get((variables, tails))
        self._trials[variables, tails] = rival if rival and rival.score < score else trial
        return self._trials[variables, tails]

    def _proposal(self, trial: _Trial) -> Variables:
        """Return the best candidate of each column, given the trial's groups."""
        if not trial.pilot.best:
            return trial.variables
        best = _best(self._scores_in(trial))
        leaves_no_groups = self._unrelated and all(own.is_shared for own in best)
        return trial.variables if leaves_no_groups else best

    def _scores_in(self, trial: _Trial) -> list[dict[Variable, float]]:
        assert trial.pilot.best
        key = trial.pilot, tuple(own[-1] for own in self._offered)
        if key not in self._proposals:
            pairs = zip(trial.variables, self._offered, strict=True)
            options = [[now] if now.link else own for now, own in pairs]
            self._proposals[key] = self._scores(trial.pilot.best.gamma, trial.variables, options)
        return self._proposals[key]

    def _scores(
        self, gamma: Floats | None, now: Variables | None, options: Options
    ) -> list[dict[Variable, float]]:
        """Return the score of each column's options within these groups, or within one."""
        joint = [
            now and next((v for v in (now[j], *own) if v.is_joint), None)
            for j, own in enumerate(options)
        ]
        weights = self._weights * (np.ones((1, 1)) if gamma is None else gamma)
        partition = Partition(
            self._X, self._columns, weights, self._charge, [v or None for v in joint]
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

    # What a choice must gain.

    def _handicaps(self, variables: Variables) -> float:
        """Add one margin for all thresholds and one for all sharing, which save little in a column.

        But each column that leaves the correlated ones has its own, so Gaussian rows stay so.
        So has each follow-up of a question.
        """
        pairs = zip(variables, self._plainest, strict=True)
        joined = [own.link for own in variables if own.link and not own.is_on_trait]
        shares = any(own.is_shared > plain.is_shared for own, plain in pairs)
        n_margins = max(shares, self._n_uncorrelated(variables)) + (
            any(own.is_frugal for own in variables)
            + len(joined)
            - len(set(joined))
            + _MARGINS_OF_A_TRAIT * any(own.is_on_trait for own in variables)
        )
        return (
            sum(self._handicap(*own) for own in enumerate(variables)) + policy.DECISIVE * n_margins
        )

    def _handicap(self, j: int, variable: Variable) -> float:
        column, is_other = self._columns[j], variable.type != self._plainest[j].type
        n_margins = (is_other and not variable.is_on_trait) + variable.is_far_fetched(column)
        return variable.handicap(column) + policy.DECISIVE * n_margins

    def _n_uncorrelated(self, variables: Variables) -> int:
        """Return how many Gaussian and lognormal columns have left the correlated ones."""
        return sum(own.is_shared and replace(own, is_shared=False).is_joint for own in variables)

    # The reasons.

    def _explained(self, variables: Variables, tails: str) -> Variables:
        trial = self._trials.get((variables, tails))
        scores = self._scores_in(trial) if trial and trial.pilot.best else [{}] * len(variables)
        partners = {j: own for own in alike_columns(variables) for j in own}

        def reason(j: int, own: Variable) -> str:
            clauses = [self._reason(own, scores[j]), own.detail, _SHARED * own.is_shared]
            if own.is_on_trait:
                clauses.append(_ON_TRAIT)
            elif own.link:
                others = listed(repr(self._columns[i].name) for i in partners[j] if i != j)
                clauses.append(f"it is joined to {others}, on which it depends within the groups")
            return "; ".join(filter(None, clauses))

        return tuple(replace(own, reason=reason(j, own)) for j, own in enumerate(variables))

    def _reason(self, chosen: Variable, scores: Mapping[Variable, float]) -> str:
        first, name = next(iter(scores), chosen), self._criterion
        if chosen.type != first.type:
            own = min(score for v, score in scores.items() if v.type == chosen.type)
            lead = scores[first] - scores.get(chosen, own) + policy.DECISIVE
            by = f"by {lead:,.0f} in {name}" if lead >= 1 else f"by the whole model's {name}"
            return f"within the groups it fits better than {first.type}, {by}"
        if rivals := list(dict.fromkeys(v.type for v in scores if v.type != chosen.type)):
            verdict = f"{' or '.join(rivals)} is not decisively better by {name}"
            return ", and ".join(filter(None, [chosen.reason, verdict]))
        return chosen.reason

    # What the table allows.

    def _unrelated_columns(self, asked: Variables) -> set[int]:
        """Return the columns that may get one distribution for all components."""
        specification = self._asked
        # A number of factors, or a density of noise, is given for all the Gaussian columns.
        has_factors = specification.n_factors or FACTOR in (specification.covariance_types or ())
        if has_factors or not isinstance(specification.noise, bool) or not self._free:
            return set()
        is_nominal = [not own.is_ordered for own in asked]
        return self._free & unrelated_columns(self._sample, is_nominal, self._design_effect)

    @cached_property
    def _answers(self) -> links.Answers | None:
        """The columns of levels that may be linked, if there are enough and not too many."""
        each = {j: [v for v in self._options[j] if v.levels] for j in self._free - self._unrelated}
        found = {
            j: own[0]
            for j, own in sorted(each.items())
            if own and 1 < len(own[0].levels) <= links.MOST_LEVELS
        }
        n_levels = sum(len(own.levels) for own in found.values())
        is_possible = len(found) > 1 and n_levels <= links.MOST_LEVELS_IN_ALL
        return links.Answers(self._X, self._weights, found) if is_possible else None

    @property
    def _leader(self) -> _Trial:
        return min(self._trials.values(), key=lambda trial: trial.score)

    @property
    def _is_beyond_help(self) -> bool:
        """Whether many cells take all the components there are. More starts then cost much."""
        best = self._leader.pilot.best
        return self._X.size > _MANY_CELLS and bool(best and best.cell[0] == max(self._asked.sizes))

    @property
    def _criterion(self) -> str:
        return (self._asked.criterion or "bic").upper()

    @cached_property
    def _X(self) -> Floats:
        return self._sample.rows.X[0].astype(np.float64)

    @cached_property
    def _weights(self) -> Floats:
        return self._sample.weights[0] / self._sample.unit[0]

    @property
    def _design_effect(self) -> float:
        return float(design_effect_of_a_sample(self._data, self._sample.weight[0]))

    @cached_property
    def _charge(self) -> float:
        n = self._weights.sum()
        return float(charge(self._asked.criterion or "bic", n, self._design_effect))


def _without_few_gaps(sample: Sample, may_be_joint: Sequence[bool]) -> Sample:
    incomplete = np.isnan(sample.rows.X[0][:, may_be_joint]).any(axis=1)
    if (
        sample.n_labelled
        or not 0 < sample.weights[0] @ incomplete < _FEW_INCOMPLETE * sample.weight[0]
    ):
        return sample
    rows = sample.rows.table(0)[np.flatnonzero(~incomplete)].stack
    return sample.with_rows(replace(rows, reused=True), ())


def _best(scores: Sequence[Mapping[Variable, float]]) -> Variables:
    return tuple(min(own, key=own.__getitem__) for own in scores)
