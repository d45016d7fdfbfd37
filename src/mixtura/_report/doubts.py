"""Reasons not to take the groups at face value. Most fits have none."""

from collections.abc import Iterator

from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._model.mixture import emissions_of
from mixtura._report.analysis import LEVEL, Analysis, Rival
from mixtura._search.policy import CLOSE
from mixtura._wording import counted, listed

_UNSTABLE = 0.6  # Below this Jaccard index, a group should not be trusted (Hennig 2007).


def doubts(analysis: Analysis) -> list[str]:
    """Return a sentence or two for each doubt."""
    return [*_of_the_search(analysis), *_of_gaps(analysis), *_of_refits(analysis)]


def rival_name(analysis: Analysis, rival: Rival) -> str:
    """Return its number of groups, unless its further components might have been joined."""
    may_join = analysis.result.clusters and emissions_of(analysis.model).correlated
    is_finer = may_join and rival.n_components > analysis.n_used
    return "a finer division" if is_finer else counted(rival.n_components, "group")


def can_decide(test: LikelihoodRatioTest) -> bool:
    """Return whether the test has enough replicates to reach significance."""
    return 1 / (1 + test.n_boot - test.n_failed) <= LEVEL


def _of_the_search(analysis: Analysis) -> Iterator[str]:
    result, n, choice = analysis.result, analysis.n_used, analysis.result.choice
    if not choice.entries[choice.winner].is_identified:
        yield f"The columns are too few to determine {counted(n, 'group')}; ask for fewer."
    if isinstance(analysis.n_clusters, int):
        return
    wider = f"; widen {'-k' if analysis.by_command else 'n_components'}"
    wider *= not result.specification.is_open_ended
    is_full = analysis.is_bayesian and n == analysis.model.n_components > 1
    if (choice.edge == "upper" or is_full) and not result.is_joined:
        yield f"There may be more groups, since no more than {n:,} were tried{wider}."
    elif choice.edge == "lower" and not result.is_joined:
        yield f"There may be fewer groups, since no fewer than {n:,} were tried{wider}."
    if (rival := analysis.rival) and rival.lag < CLOSE:
        other = rival_name(analysis, rival)
        yield f"The number is uncertain: {other} would describe the rows about as well."


def _of_gaps(analysis: Analysis) -> Iterator[str]:
    if sets := analysis.inseparable:
        which = ", nor ".join(f"groups {listed(own, 9)}" for own in sets)
        remedy = "--clusters auto" if analysis.by_command else 'clusters="auto"'
        yield f"No gap divides {which}, so there may be fewer real groups; {remedy} joins them."


def _of_refits(analysis: Analysis) -> Iterator[str]:
    if analysis.stability and (n := int((analysis.stability.jaccard < _UNSTABLE).sum())):
        verb = "does" if n == 1 else "do"
        yield f"{counted(n, 'group')} {verb} not come back when the rows are resampled."
    # The tests count components, so they speak of groups only where none are joined.
    for test in () if analysis.result.is_joined else filter(can_decide, analysis.tests):
        K, p = test.n_components, f"p {test.p_text}"
        if analysis.n_used == K and test.p_value <= LEVEL:
            yield f"There may be more groups: a bootstrap test favours {K + 1} over {K} ({p})."
        elif analysis.n_used > K and test.p_value > LEVEL:
            yield f"There may be fewer groups: a bootstrap test finds {K} as good as {K + 1} ({p})."
