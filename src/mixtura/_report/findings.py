"""The finding, in plain sentences."""

import math

import numpy as np

from mixtura._covariance.families import NO_COVARIANCE, describe
from mixtura._inference.likelihood_ratio import LikelihoodRatioTest
from mixtura._model.mixture import Mixture, variables_of
from mixtura._plots.palette import column_titles
from mixtura._plots.scene import SURE
from mixtura._report import doubts
from mixtura._report.analysis import Analysis, Rival
from mixtura._report.traits import distinction
from mixtura._wording import counted, listed, named_columns, percent

_MOST_PORTRAITS = 20
_LEVEL = 0.05
# The least margin of BIC for each strength of evidence (Kass and Raftery 1995).
_EVIDENCE = ((10, "very strong"), (6, "strong"), (2, "moderate"), (-math.inf, "weak"))


def headline(analysis: Analysis) -> str:
    """Return the finding in a sentence, after any doubt about the number of groups."""
    rows, noise = counted(analysis.survey.n_rows, "row"), analysis.mixture.noise
    finding = f"The model divides the {rows} into {analysis.n_used:,} groups"
    if analysis.n_used == 1:
        finding = f"The model describes the {rows} as one group"
    elif analysis.clusters and (n := max(analysis.clusters) + 1) < analysis.n_used:
        finding += f", merged into {counted(n, 'cluster')}"
    if noise:
        finding += f", apart from {percent(noise.weight)} that are scattered noise"
    if not (found := doubts.doubts(analysis)):
        return f"{finding}."
    finding += ", but that number may mislead." if analysis.n_used > 1 else "."
    return " ".join(
        [f"Take care: {doubts.clauses(found)}.", finding, *doubts.advice(analysis, found)]
    )


def origin(analysis: Analysis) -> str:
    """Where the number of groups came from."""
    if analysis.is_bayesian:
        K = analysis.mixture.n_components
        n_emptied = K - analysis.n_used
        outcome = f"emptied {n_emptied:,}, which are left out" if n_emptied else "kept all"
        advice = "" if n_emptied else " A higher limit might find more."
        return f"Variational Bayes was allowed {counted(K, 'component')} and {outcome}.{advice}"
    sizes = {row["n_components"] for row in analysis.ranking}
    if len(sizes) < 2:
        return "The number of groups was given, and not chosen from the data."
    name, n_models = analysis.criterion_title, len(analysis.ranking)
    return (
        f"The number of groups was chosen by {name}, among {n_models:,} models of {min(sizes)} to "
        f"{max(sizes)} groups."
    )


def margin(analysis: Analysis) -> list[str]:
    """A sentence on how clearly the chosen number of groups beat the next."""
    K = analysis.mixture.n_components
    if not (others := [rival for rival in analysis.rivals if rival.n_components != K]):
        return []
    rival, name = others[0], analysis.criterion_title
    sentence = (
        f"The best with another number, {counted(rival.n_components, 'group')}, is "
        f"{rival.lag:,.1f} behind"
    )
    strength = next(word for least, word in _EVIDENCE if round(rival.lag, 1) >= least)
    if "strong" in strength and doubts.doubts(analysis):
        return [f"{sentence}. That compares how well they fit, and is no proof of distinct groups."]
    if not name.endswith("BIC"):
        return [f"{sentence}."]
    return [f"{sentence}, so the evidence for {counted(K, 'group')} is {strength}."]


def portraits(analysis: Analysis) -> dict[int, str]:
    """For each of the largest components, the end of a sentence that starts with its name."""
    if analysis.n_used == 1:
        return {}
    mixture = analysis.mixture
    return {
        k: f"holds {percent(mixture.weights[k])} of {_whole(analysis)}, "
        f"and {distinction(analysis.scene, k)}."
        for k in analysis.largest(_MOST_PORTRAITS).tolist()
    }


def _whole(analysis: Analysis) -> str:
    return "the weighted rows" if analysis.result.weighting.type else "the rows"


def confidence(analysis: Analysis) -> list[str]:
    """How sure the assignments are, and how sure the number of groups."""
    sentences, survey = [], analysis.survey
    if analysis.n_states > 1:
        sure = survey.sure_weight / survey.weight
        verdict = (
            "are well separated" if sure >= 0.9 else "overlap in part" if sure >= 0.6 else "overlap"
        )
        subject = "The groups" if analysis.n_used > 1 else "The group and the noise"
        known = " Rows with a known label count as certain." * bool(survey.n_labelled)
        sentences.append(
            f"{subject} {verdict}: {percent(sure)} of {_whole(analysis)} are assigned with a "
            f"probability of at least {SURE:.0%}. {_error_rate(analysis)}{known}"
        )
    tests = sorted(analysis.tests, key=lambda test: test.n_components)
    return [*sentences, *merging(analysis), *filter(None, [" ".join(map(_test_outcome, tests))])]


def _error_rate(analysis: Analysis) -> str:
    exact = percent(max(analysis.survey.doubt / analysis.survey.weight, 1e-9))
    if (share := analysis.misassigned) is None:
        return (
            f"At least {exact} are expected to be assigned wrongly, a figure that takes the fitted "
            "parameters as exact."
        ).replace("At least under", "Under")
    rough = "Under 1%" if share < 0.005 else f"About {share:.0%}"
    alone = f" (with exact parameters it would be {exact})" * (share >= 0.005)
    return (
        f"{rough} are expected to be assigned wrongly, allowing for the uncertainty of the fitted "
        f"parameters{alone}."
    )


def merging(analysis: Analysis) -> list[str]:
    """A sentence if the entropy suggests fewer clusters than there are components."""
    levels = analysis.levels
    if levels is None or levels.suggested_n_clusters == analysis.n_used:
        return []
    n_clusters, used = levels.suggested_n_clusters, analysis.scene.used
    clusters = levels.at(n_clusters).cluster_of_component
    groups = (used[clusters == cluster] for cluster in range(n_clusters))
    joined = "; ".join(listed(group, most=12) for group in groups if len(group) > 1)
    return [
        f"The entropy curve suggests {counted(n_clusters, 'cluster')}, fewer than the "
        f"{analysis.n_used} components. These overlap enough to be parts of one cluster"
        f"{' that is not Gaussian' * (not analysis.scene.typed)}: components {joined}."
    ]


def _test_outcome(test: LikelihoodRatioTest) -> str:
    K, p = test.n_components, f"p = {test.p_value:.2g}"
    if 1 / (1 + test.n_boot - test.n_failed) > _LEVEL:
        return f"The bootstrap test of {K} against {K + 1} has too few replicates to decide ({p})."
    if test.p_value <= _LEVEL:
        return f"The bootstrap test favours {K + 1} groups over {K} ({p})."
    return f"The bootstrap test finds no clear gain from {K + 1} groups over {K} ({p})."


def cautions(analysis: Analysis) -> list[str]:
    found = [*analysis.result.cautions, *analysis.result.notes]
    here, fitted = analysis.log_likelihood, analysis.result.log_likelihood
    if not math.isnan(fitted) and not math.isclose(
        here, fitted, rel_tol=1e-4, abs_tol=1e-4 * analysis.survey.weight
    ):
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
    fit = analysis.result
    family = f"“{fit.cell.covariance_type}”: {describe(fit.cell.covariance_type)}"
    if rank := fit.specification.n_factors:
        family += f", here {rank:,}"
    components = f"{counted(analysis.n_used, 'Gaussian component')} of the family {family}"
    if analysis.scene.typed:
        components = (
            f"{counted(analysis.n_used, 'component')}{_dependence(analysis.mixture, family)}"
        )
    sentence = f"The model has {components}. Its log-likelihood is {analysis.log_likelihood:,.2f}"
    if analysis.is_bayesian:
        return f"{sentence}."
    parameters = counted(fit.n_parameters, "parameter")
    return f"{sentence} with {parameters}, and its BIC {analysis.criteria.bic:,.2f}."


def shared_columns(mixture: Mixture) -> list[str]:
    """Return the titles of the columns that have one distribution for all components."""
    pairs = zip(column_titles(mixture), variables_of(mixture), strict=True)
    return [title for title, variable in pairs if variable.is_shared]


def sharing(analysis: Analysis) -> list[str]:
    """A sentence on the columns that do not separate the groups, if there are both."""
    if analysis.n_used < 2 or not (titles := shared_columns(analysis.mixture)):
        return []
    return [f"The groups do not differ in {listed(titles, 12)}."]


def _dependence(mixture: Mixture, family: str) -> str:
    joint = [variable.is_joint for variable in variables_of(mixture)]
    if not any(joint):
        return ", within which the columns are independent"
    degrees = mixture.degrees_of_freedom
    tails = f", with Student's tails of {degrees:.3g} degrees of freedom" if degrees else ""
    others = ". The others are independent within a component" * (not all(joint))
    which = " that separate the groups" * bool(shared_columns(mixture))
    return f". Its Gaussian and lognormal columns{which} are of the family {family}{tails}{others}"


def rivalry(analysis: Analysis) -> list[str]:
    """A sentence on the best other models with fewer, as many and more components."""
    K, nearest = analysis.mixture.n_components, dict[int, Rival]()
    for rival in analysis.rivals:
        nearest.setdefault(np.sign(rival.n_components - K), rival)
    if not nearest:
        return []
    lags = (
        f"{_family(rival)}{counted(rival.n_components, 'component')} ({rival.lag:,.1f} behind)"
        for rival in nearest.values()
    )
    rivals = "rival is" if len(nearest) == 1 else "rivals are"
    return [f"By {analysis.criterion_title}, its nearest {rivals} {listed(lags)}."]


def _family(rival: Rival) -> str:
    return "" if rival.covariance_type == NO_COVARIANCE else f"{rival.covariance_type} with "


def convergence(analysis: Analysis) -> str:
    outcome = "converged" if analysis.result.converged else "stopped without converging"
    return f"The last run {outcome} after {counted(len(analysis.result.trace) - 1, 'iteration')}."


def rows_read(analysis: Analysis) -> list[str]:
    survey, facts = analysis.survey, analysis.result.remarks
    if idle := survey.n_rows - analysis.scene.n_rows:
        facts.append(f"Rows of weight 0, which do not count: {idle:,}.")
    if constants := analysis.constants:
        names = named_columns(constants, analysis.mixture.columns)
        facts.append(f"Every row has the same value in {names}, which sets no group apart.")
    if analysis.has_measurement_errors:
        facts.append(
            "The rows have measurement errors. The components describe the true values beneath "
            "them, so they are narrower than the rows."
        )
    if survey.n_labelled:
        facts.append(f"Rows with a known label, which they keep: {survey.n_labelled:,}.")
    if survey.n_incomplete:
        facts.append(
            f"Rows with missing values: {survey.n_incomplete:,}. They are kept, and judged by the "
            "values that they have."
        )
    return facts
