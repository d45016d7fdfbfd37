"""Choose each column's type, the links between columns and the tails, by structural EM.

A skewed column may be one lognormal group or two Gaussian ones, so no histogram can tell. Given the
groups that a brief search has found, each column proposes the type that fits them best. EM goes on
from those groups, and the proposal stands if the whole model gains (Friedman 1997).

Groups can hide what bought them: skew, an unrelated column, a pair of columns or a trait. So each
of those is also tried from a start of its own.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mixtura import _progress
from mixtura._data.dataset import Dataset
from mixtura._data.sample import Sample
from mixtura._fit.pilot import NO_JOINT_COLUMN, Pilot, pilot_sample_size, tries_tails
from mixtura._fit.reasons import explained
from mixtura._fit.specification import Specification
from mixtura._fit.trials import MANY_CELLS, Trials, Variables, best_options
from mixtura._model.support import Misfits
from mixtura._refusals import Feature, conflict
from mixtura._search import links, policy, types
from mixtura._search.columns import joint_deviance
from mixtura._types import AUTO
from mixtura._types.variable import Variable

_ROWS_FOR_SCALES = 2_500
# Pilots leave these families out. In them, a column that separates nothing costs very little.
_FRUGAL_FAMILIES = ("EII", "VII", "EEI")
_SIZES_PAST_A_TRAIT = 2
_NEARLY_NORMAL = 60  # With more degrees of freedom, a pilot has gained only by running longer.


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
    return _chosen(Trials(data, sample, specification, seed))


def scaled(data: Dataset, variables: Variables) -> Variables:
    """Return the variables of a given mixture, with the scales by which to fit them to the data."""
    if all(variable.is_joint for variable in variables):
        return variables
    columns = types.profiles_of(data, Sample.of([data], _ROWS_FOR_SCALES), variables)
    return tuple(types.candidates(*own)[0] for own in zip(variables, columns, strict=True))


def _chosen(trials: Trials) -> Specification:
    """Try each kind of start in turn, and return the specification of the best trial."""
    if any(len(own) > 1 or own[0].n_fitted_settings for own in trials.options):
        for start in _starts(trials):
            trials.refine(start)
        if not _is_beyond_help(trials):
            _within_clear_groups(trials)
            _spread(trials)
        _share(trials)
    _link(trials)
    variables, tails = (trials.leader[:2]) if trials.done else (trials.plainest, trials.tails)
    reason = "they were asked for"
    if trials.asked.tails == AUTO:
        variables, tails, reason = _with_tails(trials, variables)
    if not any(variable.is_joint for variable in variables):
        tails, reason = "normal", NO_JOINT_COLUMN
    asked, variables = trials.asked, explained(trials, variables, tails)
    if asked.is_open_ended and any(own.is_on_trait for own in variables):
        # Its passes are slow, so the range stops soon after the pilot's best, unless that wins.
        most = (best.cell[0] if (best := trials.leader.pilot.best) else 1) + _SIZES_PAST_A_TRAIT
        asked = replace(asked, sizes=tuple(K for K in asked.sizes if most >= K))
    return replace(asked, variables=variables, tails=tails, tails_reason=reason)


def _starts(trials: Trials) -> list[Variables]:
    """Return the first choices to refine, which come from the columns as a whole."""
    whole = best_options(trials.scores(None, None, trials.offered))
    # One group cannot show what a frugal distribution saves.
    frugal = tuple(
        next((own for own in options if own.is_frugal and own.type == best.type), best)
        for options, best in zip(trials.offered, whole, strict=True)
    )
    joining = tuple(
        next((own for own in options if own.joins_groups), best)
        for options, best in zip(trials.offered, frugal, strict=True)
    )
    pairs = zip(trials.plainest, whole, strict=True)
    plainest = tuple(best if own.n_fitted_settings else own for own, best in pairs)
    starts = [*dict.fromkeys([frugal, plainest, joining])]
    # A power law is straight only in the logarithms of all its columns, and no one shows that.
    logged = tuple(
        next((v for v in options if now.is_joint and v.is_logged and not v.n_fitted_settings), now)
        for options, now in zip(trials.offered, frugal, strict=True)
    )
    if sum(own.is_joint for own in frugal) > 1 and logged not in starts:
        one = trials.weights[None]
        gain = joint_deviance(trials.X, one, frugal) - joint_deviance(trials.X, one, logged)
        starts += [logged] * bool(gain > policy.DECISIVE)
    return starts


def _within_clear_groups(trials: Trials) -> None:
    """Try each correlated column on the scale that suits the groups which lie clearly apart.

    Slices of those groups hide their skew, and correlated columns hold each other to a scale.
    """
    if not (best := (leader := trials.leader).pilot.best):
        return
    most = best.cell.n_components - (not any(own.n_fitted_settings for own in leader.variables))
    fits = (own for trial in trials.done.values() for own in trial.pilot.fits.values())
    clear = (own for own in fits if 1 < own.cell[0] <= most and own.is_clear)
    found = min(clear, key=lambda own: (-own.cell[0], own.score), default=None)
    if found and (found.cell[0] == best.cell[0] or not best.is_clear):
        pairs = zip(leader.variables, trials.offered, strict=True)
        options = [[v for v in own if v.is_joint] if now.is_joint else [now] for now, own in pairs]
        trials.refine(
            best_options(trials.scores(found.gamma, None, options)), Pilot({found.cell[0]: found})
        )


def _spread(trials: Trials) -> None:
    """Try a far-fetched distribution that has won on all columns that could have it.

    Where a column lacks it, as one with extra zeros may, a group of its own hides the need.
    """
    leader = trials.leader
    pairs = zip(leader.variables, trials.columns, strict=True)
    won = {v.kind for v, column in pairs if v.is_far_fetched(column) and not v.is_joint}
    start = tuple(
        now
        if now.kind in won or now.is_joint or now.levels
        else next((own for own in options if own.kind in won), now)
        for options, now in zip(trials.offered, leader.variables, strict=True)
    )
    trials.refine(start)


def _share(trials: Trials) -> None:
    """Try the leader with one distribution for each column that is unrelated to the others."""
    if not trials.unrelated or not (before := trials.leader).pilot.best:
        return
    trials.offered = trials.options
    options = [
        [own for own in trials.options[j] if own.is_shared]
        if j in trials.unrelated and not trials.columns[j].has_valley
        else [now]
        for j, now in enumerate(before.variables)
    ]
    start = best_options(trials.scores(None, None, options))
    if all(own.is_shared for own in start) or start == before.variables:
        start = trials.proposal(before)
    trials.refine(start)
    if trials.n_uncorrelated(trials.leader.variables) and not trials.asked.covariance_types:
        trials.tried(before.variables, trials.tails, trials.leader.pilot, families=_FRUGAL_FAMILIES)


def _link(trials: Trials) -> None:
    """Try joining the pairs that depend on each other in few groups or in all, and a trait."""
    if not (answers := _answers(trials)):
        return
    leader = trials.leader if trials.done else trials.tried(trials.plainest, trials.tails, Pilot())
    if not (best := leader.pilot.best):
        return
    if joined := answers.joined(best.gamma, trials.charge):
        trials.tried(_linked(trials, leader.variables, joined), trials.tails, leader.pilot)
    # A pair that has bought a component shows with fewer, and gains there what that one costs.
    cost = trials.charge * best.n_parameters_of_a_component
    fewer = [own.gamma for own in leader.pilot.smaller[:1] if len(own.gamma) > 1]
    for gamma in [np.ones_like(best.gamma[:1]), *fewer] * (len(best.gamma) > 1):
        joined, now = answers.joined(gamma, trials.charge, cost), trials.leader.variables
        if not all(now[j].link for j in joined):
            trials.refine(_linked(trials, now, joined))
    # A pair may have stood in for a class, for which another pair had left no room.
    found = {own.link: j for j, own in enumerate(trials.leader.variables) if own.link}
    for j in found.values() if len(found) > 1 and trials.X.size <= MANY_CELLS else ():
        trials.refine(_linked(trials, trials.leader.variables, {j: trials.plainest[j]}))
    # The trait stands in for groups, so it needs a search that may find there are none.
    if min(trials.asked.sizes) == 1 and (items := answers.on_trait()):
        trials.refine(_linked(trials, trials.leader.variables, items), known=Pilot())
    # Within real groups, it cuts each into a high and a low one at least.
    best = trials.leader.pilot.best
    is_many = best and best.cell[0] >= 2 * max(min(trials.asked.sizes), 2)
    if is_many and (items := answers.on_trait_within_groups()):
        trials.refine(_linked(trials, trials.leader.variables, items), known=Pilot())


def _linked(trials: Trials, variables: Variables, linked: Mapping[int, Variable]) -> Variables:
    """Return the variables with these, and without the links that they break."""
    broken = {variables[j].link for j in linked} - {None}
    return tuple(
        linked.get(j, trials.plainest[j] if own.link in broken else own)
        for j, own in enumerate(variables)
    )


def _with_tails(trials: Trials, variables: Variables) -> tuple[Variables, str, str]:
    """Return the variables, the tails that suit them, and the reason for those."""
    features = [*trials.asked.features, *[Feature.ERRORS] * trials.data.has_errors]
    if other := next((own for own in features if conflict(Feature.STUDENT, own)), None):
        return variables, "normal", f"Student's do not go with {other}"
    if obstacle := tries_tails(sum(variable.is_joint for variable in variables)):
        return variables, "normal", obstacle
    normal = trials.leader if trials.done else trials.tried(variables, "normal", Pilot())
    # Components may stand in for a heavy tail, which then shows in a smaller model.
    if not any(own and own.is_kurtotic for own in (normal.pilot.best, *normal.pilot.smaller)):
        return variables, "normal", "the groups show no heavy tails"
    # Heavy tails can pass for skew, so the columns also try the plainest types.
    plain = tuple(
        p if v.is_joint and p.type != v.type else v
        for v, p in zip(variables, trials.plainest, strict=True)
    )
    student = trials.tried(variables, "student", normal.pilot)
    if plain != variables and student.score < normal.score + trials.handicaps(variables):
        plainer = trials.tried(plain, "student", student.pilot)
        student = plainer if plainer.score < student.score else student
    if student.pilot.best and student.pilot.best.degrees > _NEARLY_NORMAL:
        return variables, "normal", "the groups show no heavy tails"
    if not student.score < normal.score:
        return variables, "normal", f"Student's are not decisively better by {trials.criterion}"
    gain = normal.score - student.score + policy.DECISIVE
    return (
        student.variables,
        "student",
        f"they lower the {trials.criterion} by about {gain:,.0f}",
    )


def _answers(trials: Trials) -> links.Answers | None:
    """The columns of levels that may be linked, if there are enough and not too many."""
    each = {j: [v for v in trials.options[j] if v.levels] for j in trials.free - trials.unrelated}
    found = {
        j: own[0]
        for j, own in sorted(each.items())
        if own and 1 < len(own[0].levels) <= links.MOST_LEVELS
    }
    n_levels = sum(len(own.levels) for own in found.values())
    is_possible = len(found) > 1 and n_levels <= links.MOST_LEVELS_IN_ALL
    return links.Answers(trials.X, trials.weights, found) if is_possible else None


def _is_beyond_help(trials: Trials) -> bool:
    """Whether many cells take all the components there are. More starts then cost much."""
    best = trials.leader.pilot.best
    return trials.X.size > MANY_CELLS and bool(best and best.cell[0] == max(trials.asked.sizes))
