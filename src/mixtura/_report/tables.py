"""The report's tables, as rows of text."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.families import NO_COVARIANCE
from mixtura._model.posterior import posterior
from mixtura._plots.palette import NOISE_COLOUR, colour, column_titles, group_name
from mixtura._report import profiles
from mixtura._report.analysis import MOST_COMPARED, Analysis
from mixtura._report.identities import Identities
from mixtura._report.profiles import MOST_COLUMNS
from mixtura._report.survey import Leaders
from mixtura._search.criteria import OK
from mixtura._wording import counted, percent

Item = TypeVar("Item")
_Figure = tuple[str, Callable[[Any], str]]  # A column of the table of models, and its spelling.

MOST_GROUPS = 48
MOST_OF_MANY_COLUMNS = 30  # Of a wider table, only those that differ most are worth reading.

# So that no table is wider than a printed page.
GROUPS_ACROSS = 6
_TYPED_ACROSS = 4
_SIZES_ACROSS = 12
_MOST_PAIRS = 5


class TableCell(NamedTuple):
    text: str
    detail: str = ""  # A second, smaller line.
    swatch: str = ""  # The colour of the group that the cell names.
    kind: str = ""  # A class in the style sheet.


Grid = list[list[TableCell]]  # The first row and the first column are headings.


def state(analysis: Analysis, k: int) -> TableCell:
    if k == analysis.scene.mixture.n_components:
        return TableCell("noise", swatch=NOISE_COLOUR)
    return TableCell(group_name(analysis.scene.mixture, k), swatch=colour(k))


def legend(analysis: Analysis) -> list[TableCell]:
    if analysis.n_used > MOST_GROUPS:  # No reader could tell so many colours apart.
        return []
    return [state(analysis, k) for k in analysis.states(MOST_GROUPS)]


def groups(analysis: Analysis) -> list[Grid]:
    names = [TableCell("group"), *(state(analysis, k) for k in analysis.states(MOST_GROUPS))]
    return _described(analysis, [names])


def components(analysis: Analysis) -> list[Grid]:
    """The same table for the components, each under its group."""
    states, groups = analysis.components.states(MOST_GROUPS), analysis.result.groups
    names = [state(analysis.components, k)._replace(swatch="") for k in states]
    owners = (state(analysis, g) for g in np.append(groups, groups.max() + 1)[states])
    return _described(
        analysis.components, [[TableCell("component"), *names], [TableCell("group"), *owners]]
    )


def _described(analysis: Analysis, headings: Grid) -> list[Grid]:
    """Return each state's size and figures under the headings, in parts that fit a page."""
    most = MOST_COLUMNS if analysis.model.n_columns <= MOST_COLUMNS else MOST_OF_MANY_COLUMNS
    states, ends = analysis.states(MOST_GROUPS), profiles.share_intervals(analysis)

    def figure(line: profiles.Line, k: int) -> TableCell:
        if k == len(line.texts):  # The noise.
            return TableCell("–")
        return TableCell(line.texts[k], line.intervals[k], kind="faint" * line.is_constant)

    counts = (TableCell(f"{n:,}", kind="ruled") for n in analysis.survey.assigned_rows[states])
    lines = profiles.lines(analysis, analysis.scene.table_columns(most))
    grid = [
        *headings,
        [TableCell("share"), *(TableCell(percent(analysis.shares[k]), ends[k]) for k in states)],
        [TableCell("rows assigned"), *counts],
        *([TableCell(line.title), *(figure(line, k) for k in states)] for line in lines),
    ]
    across = _TYPED_ACROSS if analysis.scene.typed else GROUPS_ACROSS
    parts = in_parts(range(1, len(states) + 1), across)
    return [[[line[place] for place in (0, *part)] for line in grid] for part in parts]


def types(analysis: Analysis) -> Grid:
    """Empty unless types were asked for."""
    if not (variables := analysis.result.specification.variables):
        return []
    titles, shown = column_titles(analysis.model), analysis.scene.table_columns(MOST_COLUMNS)
    return [
        [TableCell("column"), TableCell("type", kind="prose"), TableCell("why", kind="prose")]
    ] + [
        [
            TableCell(titles[j]),
            *(TableCell(text, kind="prose") for text in (variables[j].type, variables[j].reason)),
        ]
        for j in shown
    ]


def by_size(models: Sequence[Mapping[str, Any]]) -> Grid:
    """The usual table of a paper: the chosen family, for each number of components."""
    criteria = ("aic", "bic", "sabic", "caic", "icl")
    return _of_each_size(
        models,
        {
            "log-likelihood": ("log_likelihood", "{:,.1f}".format),
            "parameters": ("n_parameters", "{:,}".format),
            **{name.upper(): (name, "{:,.1f}".format) for name in criteria},
            "entropy": ("relative_entropy", "{:.2f}".format),
            "smallest": ("smallest_share", percent),
        },
    )


def tests_by_size(analysis: Analysis) -> Grid:
    """The rest of that table. It is empty if no test was made."""
    bounds = {own.p_value: own.p_text.removeprefix("= ") for own in analysis.tests}
    grid = _of_each_size(
        analysis.comparison.rows,
        {
            "G²": ("g_squared", "{:,.1f}".format),
            "χ²": ("chi_squared", "{:,.1f}".format),
            "df": ("df", "{:,}".format),
            "VLMR p": ("vlmr_p_value", p_value),
            "bootstrap p": ("p_value", bounds.__getitem__),
            "replicated": ("n_replicated", "{:,}".format),
        },
    )
    return grid if {cell.text for cell in grid[0]} - {"K", "replicated"} else []


def _of_each_size(models: Sequence[Mapping[str, Any]], figures: Mapping[str, _Figure]) -> Grid:
    """Return these columns of the table of models, but for those that are empty."""
    (family,) = (row["covariance_type"] for row in models if row["chosen"])
    rows = [row for row in models if row["covariance_type"] == family]

    def has(row: Mapping[str, Any], name: str) -> bool:
        return row[name] is not None and not math.isnan(row[name])

    def line(row: Mapping[str, Any]) -> list[TableCell]:
        kind = "strong" if row["chosen"] else "" if row["status"] == OK else "excluded"
        cells = (show(row[name]) if has(row, name) else "–" for name, show in figures.values())
        mark = " ×" * (kind == "excluded")
        return [
            TableCell(f"{row['n_components']}{mark}"),
            *(TableCell(text, kind=kind) for text in cells),
        ]

    figures = {title: own for title, own in figures.items() if any(has(r, own[0]) for r in rows)}
    return [[TableCell("K"), *map(TableCell, figures)], *map(line, rows)]


def worst_pairs(analysis: Analysis) -> Grid:
    """The pairs of columns that are most related within the components."""
    pairs = analysis.pairs[:_MOST_PAIRS]
    return [[*map(TableCell, ("columns", "χ²", "df", "p-value"))]] * bool(pairs) + [
        [
            TableCell(f"{own['first']} and {own['second']}"),
            TableCell(f"{own['statistic']:,.1f}"),
            TableCell(f"{own['df']}"),
            TableCell(p_value(own["p_value"]), kind="strong" * own["is_clear"]),
        ]
        for own in pairs
    ]


def p_value(p: float) -> str:
    return "–" if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.2g}"


def criteria(analysis: Analysis) -> list[Grid]:
    """The criterion's excess over the chosen model's, by family and K."""
    if not analysis.search or analysis.result.cell.covariance_type == NO_COVARIANCE:
        return []
    name, ranking = analysis.criterion, analysis.ranking

    def cell(row: Mapping[str, Any]) -> TableCell:
        excess = row[name] - ranking[0][name]
        text = "–" if math.isnan(excess) else f"{excess:z,.{int(abs(excess) < 100)}f}"
        if row is ranking[0]:
            return TableCell(text, kind="chosen")
        if row["status"] != OK:
            return TableCell(f"× {text}".removesuffix(" –"), kind="excluded")
        return TableCell(text, kind="strong" if excess < 10 else "")

    cells = {(row["covariance_type"], row["n_components"]): cell(row) for row in ranking}
    families = dict.fromkeys(name for _, name in analysis.search.entries)
    return [
        [[TableCell("family"), *(TableCell(f"K = {K}") for K in sizes)]]
        + [[TableCell(f), *(cells.get((f, K), TableCell("")) for K in sizes)] for f in families]
        for sizes in in_parts(sorted({K for _, K in cells}), _SIZES_ACROSS)
    ]


def exclusions(analysis: Analysis) -> list[str]:
    """Why each excluded fit cannot win, from the one that came closest."""
    return [
        f"{row['covariance_type']} with " * (row["covariance_type"] != NO_COVARIANCE)
        + f"{counted(row['n_components'], 'component')}: {row['status']}."
        for row in analysis.ranking
        if row["status"] != OK
    ]


def tests(analysis: Analysis) -> Grid:
    lines = [("test", "statistic", "p-value", "replicates", "failed")] + [
        (
            f"K = {test.n_components} against {test.n_components + 1}",
            f"{test.statistic:,.1f}",
            test.p_text.removeprefix("= "),
            f"{test.n_boot:,}",
            f"{test.n_failed:,}",
        )
        for test in analysis.tests
    ]
    return [[*map(TableCell, line)] for line in lines]


def mean_responsibilities(analysis: Analysis) -> Grid:
    shown = analysis.states(MOST_COMPARED)

    def line(a: int, sums: Floats) -> list[TableCell]:
        if not sums.any():
            return [TableCell("–", kind="faint")] * len(shown)
        return [
            TableCell(f"{mean:.2f}", kind="strong" if a == b else "faint" if mean < 0.005 else "")
            for b, mean in zip(shown, sums[shown] / sums.sum(), strict=True)
        ]

    short = [state(analysis, k) for k in shown]
    short = [cell._replace(text=cell.text.partition(" ")[0]) for cell in short]
    lines = zip(shown, analysis.survey.shared, strict=True)
    return [
        [TableCell("assigned to"), *short],
        *([state(analysis, a), *line(a, s)] for a, s in lines),
    ]


def notable_rows(analysis: Analysis, leaders: Leaders, ids: Identities | None) -> Grid:
    """What the model says of these rows. Their values stay out, since the page is handed on."""
    gamma, log_density = posterior(analysis.rows[leaders.index], analysis.scene.density)
    gamma = analysis.scene.grouping.summed(gamma)
    places = ["group", "or else"] if analysis.n_states > 1 else []

    def line(t: int, index: int) -> Iterator[TableCell]:
        yield TableCell(f"{index + 1:,}")
        if ids:
            yield TableCell(ids.of_row[index], kind="words")
        for k in np.argsort(-gamma[t], kind="stable")[: len(places)].tolist():
            named = state(analysis, k)
            likely = named._replace(text=f"{named.text}: {gamma[t, k]:.0%}")
            yield likely if gamma[t, k] >= 0.005 else TableCell("–", kind="faint")
        yield TableCell(
            f"{log_density[t]:,.1f}" if log_density[t] > -1e7 else f"{log_density[t]:.2g}"
        )

    header = ["row", *([ids.column] if ids else []), *places, "log density"]
    return [[*map(TableCell, header)], *([*line(*at)] for at in enumerate(leaders.index.tolist()))]


def in_parts(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """As few parts as hold at most so many, of about equal length."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]
