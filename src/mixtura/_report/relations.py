"""Covariates, outcomes and stability, as tables and sentences."""

import math

import numpy as np

from mixtura._report.analysis import Analysis
from mixtura._report.tables import GROUPS_ACROSS, MOST_GROUPS, Cell, Grid, in_parts, state
from mixtura._wording import counted, listed, to_precision

_LEVEL = 0.05


def subject(analysis: Analysis, n_states: int) -> Analysis:
    """Return what a result is about: the groups, or the components if it came before a merge."""
    return analysis if n_states == analysis.scene.mixture.n_components else analysis.components


def odds_ratios(analysis: Analysis) -> list[Grid]:
    if not (effects := analysis.covariates):
        return []
    analysis = subject(analysis, len(effects.coefficients))
    ratios, ends = effects.odds_ratios, effects.odds_ratios_interval

    def cell(k: int, j: int) -> Cell:
        if not math.isfinite(effects.standard_errors[k, j]):
            return Cell("–" if math.isnan(ratios[k, j]) else "not bounded", kind="faint")
        (low, high), width = ends[:, k, j], 2 * float(np.ptp(ends[:, k, j]))
        ratio, *interval = (_ratio(value, width) for value in (ratios[k, j], low, high))
        return Cell(ratio, " to ".join(interval), kind="" if low <= 1 <= high else "strong")

    compared = [k for k in analysis.largest(MOST_GROUPS).tolist() if k != effects.reference]
    return [
        [[Cell("covariate"), *(state(analysis, k) for k in part), Cell("p-value")]]
        + [
            [Cell(name), *(cell(k, j) for k in part), Cell(p_value(effects.overall_p_value[j]))]
            for j, name in enumerate(effects.names)
            if j
        ]
        for part in (in_parts(compared, GROUPS_ACROSS - 1) if compared else [])
    ]


def outcome_means(analysis: Analysis) -> list[Grid]:
    if not (outcomes := analysis.outcomes):
        return []
    analysis, ends = subject(analysis, len(outcomes.means)), outcomes.means_interval

    def cell(k: int, j: int) -> Cell:
        if math.isnan(mean := outcomes.means[k, j]):
            return Cell("–", kind="faint")
        width = 10 * float(np.nanmedian(outcomes.standard_errors[:, j]))
        return Cell(
            to_precision(mean, width), " to ".join(to_precision(x, width) for x in ends[:, k, j])
        )

    return [
        [[Cell("outcome"), *(state(analysis, k) for k in part), Cell("p-value")]]
        + [
            [Cell(name), *(cell(k, j) for k in part), Cell(p_value(outcomes.p_value[j]))]
            for j, name in enumerate(outcomes.names)
        ]
        for part in in_parts(analysis.largest(MOST_GROUPS).tolist(), GROUPS_ACROSS - 1)
    ]


def baselines(analysis: Analysis) -> str:
    found = analysis.covariates.baselines if analysis.covariates else {}
    pairs = listed((f"{name}={level}" for name, level in found.items()), 12)
    return f"Categories are compared with {pairs}." if found else ""


def stability(analysis: Analysis) -> Grid:
    assert analysis.stability
    jaccard, dissolved = analysis.stability.jaccard, analysis.stability.dissolved
    analysis = subject(analysis, len(jaccard))
    return [[*map(Cell, ("group", "Jaccard index", "dissolved"))]] + [
        [
            state(analysis, k),
            *(
                Cell("–" if math.isnan(x) else f"{x:{form}}")
                for x, form in ((jaccard[k], ".2f"), (dissolved[k], ".0%"))
            ),
        ]
        for k in analysis.largest(MOST_GROUPS).tolist()
    ]


def sentences(analysis: Analysis) -> list[str]:
    """Return the finding's sentences on stability, covariates and outcomes."""
    found = []
    if (refits := analysis.stability) and not np.isnan(refits.jaccard).all():
        low, high = (f"{end(refits.jaccard):.0%}" for end in (np.nanmin, np.nanmax))
        found.append(
            f"In {counted(refits.n_boot - refits.n_failed, 'new fit')} to resampled rows, a group "
            f"and its match have {low}{f' to {high}' * (low != high)} of their rows in common."
        )
    if effects := analysis.covariates:
        names = [_owner(name, effects.baselines) for name in effects.names[1:]]
        found += _verdict(
            dict(zip(names, effects.overall_p_value[1:], strict=True)),
            "Membership depends on",
            "It does not clearly depend on",
            "Membership does not clearly depend on",
        )
    if outcomes := analysis.outcomes:
        tests = dict[str, float]()
        for name, p in zip(outcomes.names, outcomes.p_value, strict=True):
            tests.setdefault(name.partition("=")[0] or name, p)
        found += _verdict(
            tests,
            "The groups differ in",
            "They do not clearly differ in",
            "The groups do not clearly differ in",
        )
    return found


def p_value(p: float) -> str:
    return "–" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.2g}"


def _owner(term: str, categorical: dict[str, str]) -> str:
    return next((name for name in categorical if term.startswith(f"{name}=")), term)


def _verdict(tests: dict[str, float], yes: str, no: str, only_no: str) -> list[str]:
    def named(wanted: bool) -> str:
        chosen = {
            name: p for name, p in tests.items() if not math.isnan(p) and (p <= _LEVEL) == wanted
        }
        return listed(
            f"{name} (p {'' if p < 0.001 else '= '}{p_value(p)})" for name, p in chosen.items()
        )

    clear, unclear = named(True), named(False)
    both = f"{yes} {clear}. " * bool(clear) + f"{no if clear else only_no} {unclear}." * bool(
        unclear
    )
    return [both.strip()] * bool(both)


def _ratio(value: float, width: float) -> str:
    return to_precision(value, min(width, 2 * value)) if 1e-3 < value < 1e4 else f"{value:.2g}"
