"""Covariates, outcomes, known groups and stability, as tables and sentences."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mixtura._report.analysis import LEVEL, Analysis
from mixtura._report.tables import (
    GROUPS_ACROSS,
    MOST_GROUPS,
    Grid,
    TableCell,
    in_parts,
    p_value,
    state,
)
from mixtura._wording import counted, listed, percent, to_precision

_MOST_PAIRS = 60
_MOST_DIRECTIONS = 6


def given(analysis: Analysis) -> dict[str, Any]:
    """Return the results that relate the groups to other columns, by the names of their files."""
    found = {name: getattr(analysis, name) for name in ("covariates", "outcomes", "invariance")}
    return {name: own for name, own in found.items() if own}


def notes(analysis: Analysis) -> list[str]:
    """Return what qualifies those results and the survey's design, each sentence once."""
    each = (own.notes for own in (analysis.design, *given(analysis).values()) if own)
    return [*dict.fromkeys(sentence for own in each for sentence in own)]


def are_from_before_a_merge(analysis: Analysis) -> bool:
    return any(analysis.grouped_as(own.naming) is not analysis for own in given(analysis).values())


def rows(analysis: Analysis) -> dict[str, list[dict[str, Any]]]:
    """Return the rows of their CSV files."""
    tables = {name: own.to_frame().to_dicts() for name, own in given(analysis).items()}
    found = {"covariate": analysis.covariates, "outcome": analysis.outcomes}
    pairs = [
        {"role": role, "variable": row.pop(role)} | row
        for role, own in found.items()
        for row in (own.pairwise().to_dicts() if own else ())
    ]
    return tables | ({"pairwise": pairs} if pairs else {})


def pairwise(analysis: Analysis, role: str) -> Grid:
    """The Wald tests of each pair of groups. With two groups, they say nothing new."""
    own = getattr(analysis, f"{role}s")
    rows, analysis = own.pairwise().to_dicts(), analysis.grouped_as(own.naming)
    if len({(row["first"], row["second"]) for row in rows}) < 2 or len(rows) > _MOST_PAIRS:
        return []

    def line(row: dict[str, Any]) -> Iterator[TableCell]:
        error, p = row["standard_error"] or math.inf, row["p_value"]
        yield TableCell(row[role])
        yield from (state(analysis, row[own]) for own in ("second", "first"))
        yield TableCell(to_precision(row["difference"], 10 * error) if error < math.inf else "–")
        yield from map(
            TableCell, ["–"] * 2 if p is None else [f"{row['statistic']:,.1f}", f"{row['df']}"]
        )
        yield TableCell("–") if p is None else TableCell(p_value(p), kind="strong" * (p <= LEVEL))

    difference = "log odds" if role == "covariate" else "difference"
    header = [TableCell(role), TableCell("group"), TableCell("against")]
    return [
        [*header, *map(TableCell, (difference, "Wald", "df", "p-value"))],
        *([*line(r)] for r in rows),
    ]


def known_shares(analysis: Analysis) -> list[Grid]:
    """Each group's share in each of the known groups."""
    test = analysis.invariance
    assert test
    analysis = analysis.grouped_as(test.naming)
    return [
        [[TableCell(test.column), TableCell("rows"), *(state(analysis, k) for k in part)]]
        + [
            [
                TableCell(name),
                TableCell(f"{n:,}"),
                *(TableCell(percent(round(shares[k], 4))) for k in part),
            ]
            for name, n, shares in zip(test.names, test.n_rows, test.shares, strict=True)
        ]
        for part in in_parts(analysis.largest(MOST_GROUPS).tolist(), GROUPS_ACROSS - 1)
    ]


def odds_ratios(analysis: Analysis) -> list[Grid]:
    if not (effects := analysis.covariates):
        return []
    analysis = analysis.grouped_as(effects.naming)
    ratios, ends = effects.odds_ratios, effects.odds_ratios_interval

    def cell(k: int, j: int) -> TableCell:
        if not math.isfinite(effects.standard_errors[k, j]):
            return TableCell("–" if math.isnan(ratios[k, j]) else "not bounded", kind="faint")
        (low, high), width = ends[:, k, j], 2 * float(np.ptp(ends[:, k, j]))
        ratio, *interval = (_ratio(value, width) for value in (ratios[k, j], low, high))
        return TableCell(ratio, " to ".join(interval), kind="" if low <= 1 <= high else "strong")

    tests = [
        *zip(effects.overall_statistic, effects.overall_df, effects.overall_p_value, strict=True)
    ]
    compared = [k for k in analysis.largest(MOST_GROUPS).tolist() if k != effects.reference]
    return [
        [[TableCell("covariate"), *(state(analysis, k) for k in part), TableCell("p-value")]]
        + [
            [TableCell(name), *(cell(k, j) for k in part), _wald(*tests[j])]
            for j, name in enumerate(effects.names)
            if j
        ]
        for part in (in_parts(compared, GROUPS_ACROSS - 1) if compared else [])
    ]


def outcome_means(analysis: Analysis) -> list[Grid]:
    if not (outcomes := analysis.outcomes):
        return []
    analysis, ends = analysis.grouped_as(outcomes.naming), outcomes.means_interval

    def cell(k: int, j: int) -> TableCell:
        if math.isnan(mean := outcomes.means[k, j]):
            return TableCell("–", kind="faint")
        width = 10 * float(np.nanmedian(outcomes.standard_errors[:, j]))
        return TableCell(
            to_precision(mean, width), " to ".join(to_precision(x, width) for x in ends[:, k, j])
        )

    tests = [*zip(outcomes.statistic, outcomes.df, outcomes.p_value, strict=True)]
    return [
        [[TableCell("outcome"), *(state(analysis, k) for k in part), TableCell("p-value")]]
        + [
            [TableCell(name), *(cell(k, j) for k in part), _wald(*tests[j])]
            for j, name in enumerate(outcomes.names)
        ]
        for part in in_parts(analysis.largest(MOST_GROUPS).tolist(), GROUPS_ACROSS - 1)
    ]


def _wald(statistic: float, df: int, p: float) -> TableCell:
    return TableCell(p_value(p), "" if math.isnan(p) else f"Wald {statistic:,.1f}, df {df}")


def baselines(analysis: Analysis) -> str:
    found = analysis.covariates.baselines if analysis.covariates else {}
    pairs = listed((f"{name}={level}" for name, level in found.items()), 12)
    return f"Categories are compared with {pairs}." if found else ""


def stability(analysis: Analysis) -> Grid:
    assert analysis.stability
    jaccard, dissolved = analysis.stability.jaccard, analysis.stability.dissolved
    analysis = analysis.grouped_as(analysis.stability.naming)
    return [[*map(TableCell, ("group", "Jaccard index", "dissolved"))]] + [
        [
            state(analysis, k),
            *(
                TableCell("–" if math.isnan(x) else f"{x:{form}}")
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
        tests = {name: effects.overall_p_value[own[0]] for name, own in effects.terms.items()}
        verdict = _verdict(tests, "Membership", "It", "depends on", "does not clearly depend on")
        found.append(" ".join([*verdict, *[*_effects(analysis)][:_MOST_DIRECTIONS]]))
    if outcomes := analysis.outcomes:
        tests = {name: outcomes.p_value[own[0]] for name, own in outcomes.terms.items()}
        held = listed(outcomes.adjusted_for)
        whole = f"At the same {held}, the groups" if held else "The groups"
        verdict = _verdict(tests, whole, "They", "differ in", "do not clearly differ in")
        found.append(" ".join([*verdict, *[*_extremes(analysis)][:_MOST_DIRECTIONS]]))
    if (test := analysis.invariance) and not math.isnan(test.p_value):
        how = "are not the same" if test.p_value <= LEVEL else "do not clearly differ"
        care = " So compare their shares there with care." * (test.p_value <= LEVEL)
        found.append(f"The groups' profiles {how} across {test.column} ({_p(test.p_value)}).{care}")
    return [*filter(None, found)]


def _effects(analysis: Analysis) -> Iterator[str]:
    """Say which way each clear effect goes."""
    effects = analysis.covariates
    assert effects
    title, is_clear = effects.naming.title, effects.p_values <= LEVEL
    for j in np.flatnonzero(effects.overall_p_value <= LEVEL):
        name, ways = effects.names[j], list[str]()
        for way, sign in (("more", 1), ("less", -1)):
            if len(own := np.flatnonzero(is_clear[:, j] & (sign * effects.coefficients[:, j] > 0))):
                ways.append(
                    f"group{'s' * (len(own) > 1)} {listed(map(title, own.tolist()))} {way} likely"
                )
        cause = f"Higher {name}" if name in effects.terms else f"Having {name}"
        if ways:
            yield f"{cause} makes {' and '.join(ways)}, against group {title(effects.reference)}."


def _extremes(analysis: Analysis) -> Iterator[str]:
    """Name the groups with the most and the least of each outcome in which they differ."""
    outcomes = analysis.outcomes
    assert outcomes
    for name, places in outcomes.terms.items():
        if outcomes.p_value[places[0]] <= LEVEL:
            means = outcomes.means[:, places]
            j = places[np.argmax(np.nanmax(means, axis=0) - np.nanmin(means, axis=0))]
            high, low = (
                outcomes.naming.title(int(f(outcomes.means[:, j])))
                for f in (np.nanargmax, np.nanargmin)
            )
            what = (
                f"The mean of {name}"
                if outcomes.names[j] == name
                else f"The share of {outcomes.names[j]}"
            )
            yield f"{what} is highest in group {high} and lowest in group {low}."


def _p(p: float) -> str:
    return f"p {'' if p < 0.001 else '= '}{p_value(p)}"


def _verdict(tests: dict[str, float], subject: str, pronoun: str, yes: str, no: str) -> list[str]:
    clear = listed(f"{name} ({_p(p)})" for name, p in tests.items() if p <= LEVEL)
    unclear = listed(f"{name} ({_p(p)})" for name, p in tests.items() if p > LEVEL)
    first = [f"{subject} {yes} {clear}."] * bool(clear)
    return first + [f"{pronoun if clear else subject} {no} {unclear}."] * bool(unclear)


def _ratio(value: float, width: float) -> str:
    return to_precision(value, min(width, 2 * value)) if 1e-3 < value < 1e4 else f"{value:.2g}"
