"""The finding, in plain sentences."""

import math

from mixtura._covariance.families import describe
from mixtura._model.mixture import Mixture, variables_of
from mixtura._plots.palette import column_titles
from mixtura._report.analysis import Analysis
from mixtura._report.doubts import can_decide, doubts, rival_name
from mixtura._report.traits import MOST_TRAITS, alike_columns, distinction
from mixtura._wording import counted, listed, named_columns, percent, to_precision

IF_EXACT = "if the fit is exact, about"  # For a share that no refits have checked.

_MOST_PORTRAITS = 20
# The least margin of BIC for each strength of evidence (Kass and Raftery 1995).
_EVIDENCE = ((10, "very strong", "far"), (6, "strong", "clearly"), (0, "moderate", "somewhat"))
# The least share of wrong assignments for each verdict.
_OVERLAP = ((0.155, "overlap a good deal"), (0.055, "overlap in part"), (0, "are well separated"))


def headline(analysis: Analysis) -> str:
    rows, n, noise = counted(analysis.survey.n_rows, "row"), analysis.n_used, analysis.model.noise
    finding = f"fall into {n:,} groups" if n > 1 else "form one group"
    apart = f", apart from {percent(noise.weight)} that are scattered noise" if noise else ""
    return f"The {rows} {finding}{apart}."


def portraits(
    analysis: Analysis, most: int = _MOST_PORTRAITS, n_traits: int = MOST_TRAITS
) -> dict[int, str]:
    """For each of the largest groups, the end of a sentence that starts with its name."""
    if analysis.n_used == 1:
        return {}
    return {
        k: f"holds {percent(analysis.shares[k])} of {_whole(analysis)}, "
        f"and {distinction(analysis.scene, k, n_traits)}."
        for k in analysis.largest(most).tolist()
    }


def sharing(analysis: Analysis) -> list[str]:
    """The sentences on the columns that do not separate the groups."""
    if analysis.n_used < 2:
        return []
    shared, titles = shared_columns(analysis.model), column_titles(analysis.model)
    alike = [titles[j] for j in alike_columns(analysis.scene) if titles[j] not in shared]
    found = {"do not": shared, "hardly": alike}
    return [f"The groups {how} differ in {listed(own, 12)}." for how, own in found.items() if own]


def confidence(analysis: Analysis) -> list[str]:
    """How sure the number of groups is, unless a doubt says so, and how sure the assignments."""
    return [*_number(analysis), *_assignments(analysis)]


def _number(analysis: Analysis) -> list[str]:
    is_joined, rival = analysis.result.is_joined, analysis.rival
    if analysis.is_bayesian and not analysis.n_clusters:
        K = analysis.model.n_components
        return [f"The fit was allowed up to {counted(K, 'group')}, and kept {analysis.n_used:,}."]
    if isinstance(analysis.n_clusters, int) or (len(analysis.sizes) == 1 and not is_joined):
        return ["The number of groups was given, and not chosen from the data."]
    if doubts(analysis):
        return []
    no_gap = "no gap sets a further group apart"
    if not rival:
        return [f"{no_gap.capitalize()}." if is_joined else "No other number could be fitted."]
    strength, how = evidence(rival.lag)
    if is_joined:
        return [f"Fewer groups would describe the rows {how} less well, and {no_gap}."]
    other = f"{rival_name(analysis, rival)} would describe the rows {how} less well"
    found = [f"The evidence for this number of groups is {strength}: {other}."]
    if not analysis.criterion.endswith("bic"):
        found = [f"This number of groups is the best by {analysis.result.choice.title}."]
    if analysis.result.specification.variables is None:
        found.append("That takes each group to be bell-shaped.")
    tests = [own for own in analysis.tests if can_decide(own)]
    return found + ["The bootstrap tests agree."] * (0 < len(tests) == len(analysis.tests))


def _assignments(analysis: Analysis) -> list[str]:
    """One figure, and the verdict that follows from it."""
    if analysis.n_states == 1:
        return []
    survey, share, about = analysis.survey, analysis.misassigned, "about"
    if share is None:
        share, about = survey.doubt / survey.weight, IF_EXACT
    subject = "The groups" if analysis.n_used > 1 else "The group and the noise"
    labelled = " Rows with a known label count as certain." * bool(survey.n_labelled)
    return [f"{subject} {overlap(share, about, _whole(analysis))} group.{labelled}"]


def evidence(lag: float) -> list[str]:
    """Return how strong the evidence of this margin is, and by how much the rival is worse."""
    return next(words for least, *words in _EVIDENCE if round(lag, 1) >= least)


def overlap(share: float, about: str, whole: str) -> str:
    """Return the verdict on so many wrong assignments, without its last word."""
    verdict = next(words for least, words in _OVERLAP if share >= least)
    figure = "under 1%" if share < 0.01 else f"{about} {share:.0%}"
    return f"{verdict}: {figure} of {whole} are likely to be in the wrong"


def on_cut_offs(analysis: Analysis) -> list[str]:
    """The sentences on where a single column passes from one group to the next."""
    if not (found := analysis.cut_offs):
        return []
    spread = math.sqrt(
        analysis.scene.grouping.moments(analysis.scene.features[0].marginal)[1].min()
    )

    def spelled(x: float, low: float, high: float) -> str:
        scale = min(spread, 10 * (high - low) or spread, 10 * abs(x) or spread)
        x_, *ends = (to_precision(own, scale) for own in (x, low, high))
        interval = f"95% interval {' to '.join(ends)}" if high - low < math.inf else "not settled"
        return f"{x_} ({interval})"

    title, groups = analysis.study.naming.title, found.groups.tolist()
    steps = (
        f"from group {title(below)} to group {title(above)} at {spelled(*own)}"
        for below, above, *own in zip(
            groups, groups[1:], found.thresholds, *found.interval, strict=False
        )
    )
    rates = (f"{percent(found.error_rates[k])} of group {title(k)}" for k in dict.fromkeys(groups))
    cut_off = "That cut-off puts" if len(groups) == 2 else "Those cut-offs put"
    return [
        f"As {column_titles(analysis.model)[0]} rises, the likeliest group changes "
        f"{listed(steps, 8)}. {cut_off} {listed(rates, 8)} on the wrong side."
    ]


def on_pairs(analysis: Analysis) -> str:
    """The verdict on the pairs of columns that the model takes as unrelated within a group."""
    n, clear = len(analysis.pairs), sum(own["is_clear"] for own in analysis.pairs)
    start = f"Within a group, the model takes {counted(n, 'pair')} of columns as unrelated."
    if not clear:
        return f"{start} The rows agree: no pair is more related than chance explains."
    return (
        f"{start} In the rows, {clear:,} {'is' if clear == 1 else 'are'} more related than chance "
        "explains. There may be a further group, or two columns may measure the same thing."
    )


def _whole(analysis: Analysis) -> str:
    return "the weighted rows" if analysis.result.weighting.type else "the rows"


def set_aside(analysis: Analysis) -> list[str]:
    """The sentences on strays, and on figures that were withheld."""
    return [own for own in analysis.result.notes if own not in analysis.result.choice.notes]


def cautions(analysis: Analysis) -> list[str]:
    """What went wrong in the fit itself."""
    found = [*analysis.result.cautions]
    here, fitted = analysis.log_likelihood, analysis.result.log_likelihood
    if not math.isnan(fitted) and not analysis.is_of_the_fit:
        found.append(
            "These are not the rows, weights and labels of the fit: their log-likelihood is "
            f"{here:,.2f}, and that of the fit was {fitted:,.2f}."
        )
    if not analysis.result.converged:
        found.append("The fit stopped before it converged; allow more iterations.")
    if (errors := analysis.errors) and errors.n_failed:
        found.append(
            f"{errors.n_failed:,} of {errors.n_boot:,} resamples collapsed or did "
            "not converge. The intervals leave them out, and may be too narrow."
        )
    return found


def model(analysis: Analysis) -> str:
    """The technical description."""
    fit, K = analysis.result, len(analysis.result.used)
    family = f"“{fit.cell.covariance_type}”: {describe(fit.cell.covariance_type)}"
    if rank := fit.specification.n_factors:
        family += f", here {rank:,}"
    components = f"{counted(K, 'Gaussian component')} of the family {family}"
    if analysis.scene.typed:
        components = f"{counted(K, 'component')}{_dependence(analysis.model, family)}"
    sentence = f"The model has {components}. Its log-likelihood is {analysis.log_likelihood:,.2f}"
    if analysis.is_bayesian:
        return f"{sentence}."
    parameters = counted(fit.n_parameters, "parameter")
    return f"{sentence} with {parameters}, and its BIC {analysis.criteria.bic:,.2f}."


def shared_columns(mixture: Mixture) -> list[str]:
    """Return the titles of the columns that have one distribution for all components."""
    pairs = zip(column_titles(mixture), variables_of(mixture), strict=True)
    return [title for title, variable in pairs if variable.is_shared]


def _dependence(mixture: Mixture, family: str) -> str:
    joint = [variable.is_joint for variable in variables_of(mixture)]
    if not any(joint):
        return ", within which the columns are independent"
    degrees = mixture.degrees_of_freedom
    tails = f", with Student's tails of {degrees:.3g} degrees of freedom" if degrees else ""
    others = ". The others are independent within a component" * (not all(joint))
    which = " that separate the groups" * bool(shared_columns(mixture))
    return f". Its correlated columns{which} are of the family {family}{tails}{others}"


def convergence(analysis: Analysis) -> str:
    outcome = "converged" if analysis.result.converged else "stopped without converging"
    return f"The last run {outcome} after {counted(len(analysis.result.trace) - 1, 'iteration')}."


def rows_read(analysis: Analysis) -> list[str]:
    survey, facts = analysis.survey, analysis.result.remarks
    if idle := survey.n_rows - analysis.scene.n_rows:
        facts.append(f"Rows of weight 0, which do not count: {idle:,}.")
    if constants := analysis.constants:
        names = named_columns(constants, analysis.model.columns)
        facts.append(f"Every row has the same value in {names}, which sets no group apart.")
    if analysis.has_measurement_errors:
        facts.append(
            "The rows have measurement errors. The groups describe the true values beneath "
            "them, so they are narrower than the rows."
        )
    if (window := analysis.result.specification.window) and window.is_cut.any():
        facts.append(
            "The rows were seen only within limits. The groups and their shares describe all "
            "values, with those beyond the limits."
        )
    if survey.n_labelled:
        facts.append(f"Rows with a known label, which they keep: {survey.n_labelled:,}.")
    if survey.n_incomplete:
        facts.append(
            f"Rows with missing values: {survey.n_incomplete:,}. They are kept, and judged by the "
            "values that they have."
        )
    return facts
