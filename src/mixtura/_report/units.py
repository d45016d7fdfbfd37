"""What the report says of regressions, trajectories, chains and one-step covariates."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mixtura._fit.curves import EFFECTS
from mixtura._fit.latent_errors import Figure
from mixtura._fit.result import Result
from mixtura._inference.comparison import comparison_of
from mixtura._inference.frames import Naming
from mixtura._io.layout import Found, SavedUnits
from mixtura._model.document import CHAIN, GROWTH, LOGIT
from mixtura._model.regression import Visits
from mixtura._parts.regression import BINARY, COUNT, GAUSSIAN
from mixtura._plots import units as plots
from mixtura._plots.palette import colour
from mixtura._plots.profiles import draw_profiles, profile_height, profiled
from mixtura._report import findings, profiles, tables
from mixtura._report.analysis import LEVEL, Analysis
from mixtura._report.frames import Row, profile_rows
from mixtura._report.gallery import Picture
from mixtura._report.pictures import of_figure
from mixtura._report.tables import Grid, TableCell, p_value
from mixtura._search.criteria import OK
from mixtura._search.policy import CLOSE
from mixtura._wording import counted, listed, percent, to_precision

_SCALES = {GAUSSIAN: "the mean", COUNT: "the logarithm of the mean", BINARY: "the log odds"}
_LONG = 30  # Steps. A shorter series shows no regimes.
_MOST_PANELS = 3
_MOST_EFFECTS = 4


class Section(NamedTuple):
    title: str
    lead: str = ""
    grids: Sequence[Grid] = ()
    picture: Picture | None = None
    caption: str = ""
    is_summary: bool = False  # Whether the terminal shows its first table too.


class Story(NamedTuple):
    headline: str
    portraits: list[TableCell]  # Each group's name, with the rest of its sentence as the detail.
    sections: list[Section]
    tables: dict[str, list[Row]]  # The rows of each CSV file.
    image: bytes
    technical: str
    sentences: Sequence[str] = ()
    cautions: Sequence[str] = ()


def story_of(saved: SavedUnits, result: Result, found: Found, errors: Sequence[Figure]) -> Story:
    tell = {CHAIN: _of_states, LOGIT: _of_covariates}.get(saved.kind)
    story = tell(saved, result, found, errors) if tell else _of_lines(saved, result, found)
    word = "state" if saved.kind == CHAIN else "group"
    models, K = comparison_of(result).rows, len(found.gamma.T)
    (chosen,) = (row for row in models if row["chosen"])
    technical = (
        f"{story.technical} Its log-likelihood is {chosen['log_likelihood']:,.2f} with "
        f"{counted(chosen['n_parameters'], 'parameter')}, and its BIC {chosen['bic']:,.2f}."
    )
    sentences, cautions = _on_the_number(result, word)
    cautions += [*result.cautions, *["The fit did not converge."] * (not result.converged)]
    if K > 1:
        seen = np.flatnonzero(found.labels >= 0)
        wrong = 1 - found.gamma[seen, found.labels[seen]].mean()
        verdict = findings.overlap(wrong, findings.IF_EXACT, f"the {_whole(saved)}s")
        sentences.append(f"The {word}s {verdict} {word}.")
    return story._replace(
        tables=story.tables | {"models": models},
        technical=technical,
        sentences=[*story.sentences, *sentences],
        cautions=cautions,
    )


def _whole(saved: SavedUnits) -> str:
    """Return the word for what has a group."""
    if saved.kind == CHAIN:
        return "visit" if saved.layout.waves else "row"
    return "unit" if saved.layout.unit and saved.layout.n_in_a_row == 1 else "row"


def _on_the_number(result: Result, word: str) -> tuple[list[str], list[str]]:
    """Return the sentence on the evidence for K, or else the doubts about it."""
    choice, K = result.choice, result.cell.n_components
    best, *others = choice.ranking()
    if all(row["n_components"] == K for row in others):
        return [f"The number of {word}s was given, and not chosen from the data."], []
    more = f"There may be more {word}s, since no more than {K} were tried; widen -k."
    doubts = [more] * (choice.edge == "upper")
    for row in (own for own in others if own["status"] == OK and own["n_components"] != K):
        lag, other = row[choice.key] - best[choice.key], counted(row["n_components"], word)
        if lag < CLOSE:
            doubts.append(
                f"The number is uncertain: {other} would describe the rows about as well."
            )
        if doubts or not choice.key.endswith("bic"):
            break
        strength, how = findings.evidence(lag)
        rival = f"{other} would describe the rows {how} less well"
        return [f"The evidence for this number of {word}s is {strength}: {rival}."], []
    return [f"This number of {word}s is the best by {choice.title}."] * (not doubts), doubts


def _of_lines(saved: SavedUnits, result: Result, found: Found) -> Story:
    """Tell of regressions, or of trajectories."""
    (_, model, layout, *_), visits, is_growth = saved, found.visits, saved.kind == GROWTH
    assert visits
    y = (
        layout.response[0]
        if layout.n_in_a_row == 1
        else " to ".join(layout.response[:: len(layout.response) - 1])
    )
    K, whole, rows = len(model.weights), _whole(saved), model.to_frame().to_dicts()
    what = f"the chance of {y} = {(model.outcome.levels or (0, 1))[1]}" * (model.response == BINARY)
    what = what or (y if layout.n_in_a_row == 1 else "the response")
    told = _courses(saved, visits, what) if is_growth else _slopes(rows, K, what)
    portraits = [
        TableCell(f"Group {k}", f"holds {percent(share)} of the {whole}s. In it, {own}.", colour(k))
        for k, (share, own) in enumerate(zip(model.weights, told, strict=True))
    ]
    n = min(len(visits.schema), plots.MOST_PREDICTORS)
    paint: Any = partial(plots.draw_trajectories, are_dates=layout.are_dates)
    paint = paint if is_growth else plots.draw_lines
    picture, image = of_figure(
        partial(paint, model=model, visits=visits, labels=found.labels, response=y),
        (6.0, 3.8) if n == 1 else (7.2, 3.0 * math.ceil(n / 2)),
        "Each group's fitted curve over the rows",
    )
    caption = (
        "Each line is a group's mean, and each dot a row in the colour of its likeliest group."
    )
    caption += " Along a line, the other predictors change as they do in the rows." * (n > 1)
    caption += f" These are the first {n} predictors." * (n < len(visits.schema))
    if is_growth:
        caption = (
            "Each thick line is a group's mean. Each thin one is a unit in the colour of its "
            f"likeliest group, for a random sample of at most {plots.MOST_PEOPLE}."
        )
    counts = np.bincount(found.labels[found.labels >= 0], minlength=K)
    lines = [
        [TableCell("share"), *(TableCell(percent(own)) for own in model.weights)],
        [TableCell(f"{whole}s assigned"), *(TableCell(f"{own:,}", kind="ruled") for own in counts)],
        *_coefficients(rows, range(K)),
        *_spreads(model),
    ]
    lead = (
        f"A coefficient is the change in {_SCALES[model.response]} for one more unit of its term, "
        "or against a predictor's first category. Beneath is its 95% interval, and it is shaded "
        "if that leaves out 0."
    )
    lead += " The intercept is at time 0." * is_growth
    lead += " Dates count as days from 1970." * layout.are_dates
    noun = "trajectory" if is_growth else "regression"
    nouns = (
        f"{K} different {'trajectories' if is_growth else 'regressions'}"
        if K > 1
        else f"one {noun}"
    )
    response = model.response.replace(GAUSSIAN, "Gaussian")
    technical = f"Each group has its own {noun}, with a {response} response."
    if is_growth:
        effects = ("no random effects", "a random intercept", "a random intercept and slope")
        technical += (
            f" It has the degree {model.design.degree}, and {effects[model.effects.shape[1]]}."
        )
    return Story(
        f"The {counted(int(counts.sum()), whole)} follow {nouns}.",
        portraits,
        [
            Section(
                "The trajectories" if is_growth else "The fitted lines",
                picture=picture,
                caption=caption,
            ),
            Section("The coefficients", lead, _across(range(K), lines), is_summary=True),
        ],
        {"coefficients": rows},
        image,
        technical,
    )


def _slopes(rows: Sequence[Row], K: int, what: str) -> Iterator[str]:
    for k in range(K):
        own = [r for r in rows if r["component"] == k and r["term"] != "intercept"]
        clear = sorted((r for r in own if r["p_value"] <= LEVEL), key=lambda r: r["p_value"])
        ways = (
            (way, listed(r["term"] for r in clear[:_MOST_EFFECTS] if sign * r["coefficient"] > 0))
            for way, sign in (("rises", 1), ("falls", -1))
        )
        said = ", and ".join(f"{way} with {terms}" for way, terms in ways if terms)
        yield f"{what} {said or 'does not clearly depend on any predictor'}"


def _courses(saved: SavedUnits, visits: Visits, what: str) -> Iterator[str]:
    t = visits.X[visits.is_complete & ~np.isnan(visits.y), 0]
    ends, name = np.array([t.min(), t.max()]), saved.layout.time or "time"
    start, end = f"at {name} {ends[0]:g}", f"at {ends[1]:g}"
    if saved.layout.are_dates:
        start, end = (f"on {np.datetime64(int(own), 'D')}" for own in ends)
    for means in saved.model.means(ends[:, None]).T:
        first, last = (to_precision(own, float(np.nanstd(visits.y))) for own in means)
        yield f"{what} goes from {first} {start} to {last} {end}"


def _coefficients(rows: Sequence[Row], groups: Sequence[int], as_ratios: bool = False) -> Grid:
    def cell(row: Row) -> TableCell:
        value, low, high = (row[name] for name in ("coefficient", "low", "high"))
        if not math.isfinite(high - low) or (as_ratios and high - low > 30):
            return TableCell("not bounded", kind="faint")
        shown = np.exp([value, low, high]) if as_ratios else np.array([value, low, high])
        size = min(2 * (shown[2] - shown[1]), 2 * shown[0] if as_ratios else math.inf)
        text, *ends = (to_precision(own, size) for own in shown)
        return TableCell(text, " to ".join(ends), kind="" if low <= 0 <= high else "strong")

    cells = {(row["term"], row["component"]): cell(row) for row in rows}
    terms = dict.fromkeys(term for term, _ in cells)
    return [[TableCell(term), *(cells[term, k] for k in groups)] for term in terms]


def _spreads(model: Any) -> Iterator[list[TableCell]]:
    """Yield the standard deviations of the random effects and of the residuals."""
    times = [""] if model.times is None else [f" at {t:g}" for t in model.times]
    names = [f"SD of units' {own}s" for own in EFFECTS[1 : 1 + model.effects.shape[1]]]
    variances = np.hstack([model.effects.diagonal(0, 1, 2), model.variances]).T
    for name, own in zip([*names, *(f"residual SD{t}" for t in times)], variances, strict=False):
        yield [TableCell(name), *(TableCell(to_precision(sigma, sigma)) for sigma in np.sqrt(own))]


def _across(groups: Sequence[int], lines: Grid, word: str = "group") -> list[Grid]:
    """Return the lines under the groups' names, in parts that fit a page."""
    grid = [[TableCell(word), *(TableCell(str(k), swatch=colour(k)) for k in groups)], *lines]
    parts = tables.in_parts(range(1, len(groups) + 1), tables.GROUPS_ACROSS)
    return [[[line[place] for place in (0, *part)] for line in grid] for part in parts]


def _of_profiles(result: Result, found: Found, errors: Sequence[Figure], word: str) -> Story:
    """Tell of the components as of a plain mixture's, with each row in its likeliest."""
    assert found.rows
    analysis = Analysis(
        result, replace(found.rows.set_aside(found.rows.empty), labels=found.labels)
    )
    scene, mixture = analysis.scene, result.mixture
    columns = profiled(scene)
    picture, image = of_figure(
        lambda figure: draw_profiles(figure.add_subplot(), scene, columns, None),
        (5.5, max(profile_height(scene, columns), 2.0)),
        f"Each {word}'s profile",
    )
    portraits = findings.portraits(analysis).items()
    grids = [[[TableCell(word), *own[0][1:]], *own[1:]] for own in tables.groups(analysis)]
    caption = f"Each colour is a {word}."
    shown = picture if mixture.n_columns > 1 else None
    section = Section(f"The {word}s", f"{profiles.legend(analysis)}.", grids, shown, caption)
    rows = [*profile_rows(mixture, range(mixture.n_components), None, Naming())]
    places = {(row["component"], row["column"], row.get("level")): row for row in rows}
    for own in (own for own in errors if own.column):
        name = own.statistic.replace(" ", "_") if own.level is None else "probability"
        places.get((own.component, own.column, own.level), {}).update(_spread(own, f"{name}_"))
    types = listed(dict.fromkeys(mixture.types.values()))
    return Story(
        f"The {counted(analysis.survey.n_rows, 'row')}",
        [TableCell(f"{word.capitalize()} {k}", own, colour(k)) for k, own in portraits],
        [section],
        {"profiles": rows},
        image,
        f"The columns are {types}.",
    )


def _spread(figure: Figure, prefix: str = "") -> Row:
    return {prefix + name: getattr(figure, name) for name in ("standard_error", "low", "high")}


def _of_covariates(
    saved: SavedUnits, result: Result, found: Found, errors: Sequence[Figure]
) -> Story:
    story, K = _of_profiles(result, found, errors, "group"), len(saved.model.coefficients)
    rows = saved.model.to_frame().to_dicts()
    effects = [row for row in rows if row["term"] != "intercept"]
    lead = (
        "Odds ratios of each group against group 0, for one more unit of a measurement or against "
        "a first category. Beneath is the 95% interval, and a ratio is shaded if that leaves out "
        "1. The covariates were fitted with the groups, so they help to assign the rows."
    )
    grids = _across(range(1, K), _coefficients(effects, range(1, K), True)) if K > 1 else []
    clear = [row for row in effects if row["p_value"] <= LEVEL][:_MOST_EFFECTS]
    sentences = [
        f"{'Having' if '=' in row['term'] else 'Higher'} {row['term']} makes group "
        f"{row['component']} {'more' if row['coefficient'] > 0 else 'less'} likely, against "
        f"group 0 (p {'= ' * (row['p_value'] >= 0.001)}{p_value(row['p_value'])})."
        for row in clear
    ]
    with np.errstate(over="ignore"):
        rows = [row | {"odds_ratio": float(np.exp(row["coefficient"]))} for row in rows]
    return story._replace(
        headline=f"{story.headline} {f'fall into {K} groups' if K > 1 else 'form one group'}.",
        sections=story.sections + [Section("Odds ratios", lead, grids, is_summary=True)] * (K > 1),
        tables=story.tables | {"covariates": rows},
        technical=f"The shares are a multinomial logit of the covariates. {story.technical}",
        sentences=sentences or ["Membership does not clearly depend on any covariate."] * (K > 1),
    )


def _of_states(saved: SavedUnits, result: Result, found: Found, errors: Sequence[Figure]) -> Story:
    story, model, series = _of_profiles(result, found, errors, "state"), saved.model, found.series
    assert series and found.rows  # noqa: PT018
    K, n_units = len(model.initial), len(np.unique(series.units.of_rows[~found.rows.empty]))
    along, image = _along(saved, found)
    chances = [own for own in errors if own.column is None]
    labels = ["at the first step", *(f"after state {j}" for j in range(K))]
    lines = [
        *([TableCell(own), *map(_chance, chances[j * K :][:K])] for j, own in enumerate(labels)),
        [TableCell("steps in a stay"), *(TableCell(_duration(own)) for own in model.durations)],
    ]
    side = 1.6 + 0.5 * min(K, 10)
    paint = partial(plots.draw_transitions, transitions=model.transitions)
    picture, _ = of_figure(paint, (side + 0.4, side), "The chance of each move")
    lead = "The chance of each state with its 95% interval, and the expected length of a stay."
    caption = "From the state of one step, the chance of each state at the next."
    moves = Section(
        "The transitions", lead, _across(range(K), lines, "state"), picture, caption, True
    )
    rows = [
        {"from": i // K - 1 if i >= K else None, "to": i % K, "probability": own.estimate}
        | _spread(own)
        for i, own in enumerate(chances)
    ]
    path = series.steps.spread(found.labels.astype(float), np.nan)
    unit = np.cumsum(series.steps.starts)[seen := ~np.isnan(path)]
    changes = unit[1:][(np.diff(path[seen]) != 0) & (np.diff(unit) == 0)]
    subject = (
        f"The {counted(n_units, 'unit')}" if n_units > 1 else f"The {len(found.labels):,} rows"
    )
    sentence = f"On its likeliest path, the series changes state {counted(len(changes), 'time')}."
    sentence = sentence.replace("state 1 time", "state once")
    if n_units > 1:
        share = percent(len(np.unique(changes)) / n_units)
        sentence = f"On their likeliest paths, {share} of the units change state."
    return story._replace(
        headline=f"{subject} {f'move between {K} states' if K > 1 else 'stay in one state'}.",
        sections=[along, *story.sections, *[moves] * (K > 1)],
        tables=story.tables | {"transitions": rows},
        image=image,
        technical=f"The states follow a Markov chain, the same at all times. {story.technical}",
        sentences=[sentence] * (K > 1),
    )


def _chance(figure: Figure) -> TableCell:
    p, low, high = figure.estimate, figure.low, figure.high
    if math.isnan(low):  # It is on its boundary.
        return TableCell(percent(round(p, 4)))
    return TableCell(percent(p), f"{percent(low)} to {percent(high)}")


def _duration(steps: float) -> str:
    return f"{steps:,.1f}" if steps < 1e6 else "no end"


def _along(saved: SavedUnits, found: Found) -> tuple[Section, bytes]:
    """Draw the longest series if it is long and measured, and else the states of many units."""
    assert found.series and found.rows  # noqa: PT018
    (units, steps, time), mixture = found.series, saved.model.mixture
    lengths, columns = np.bincount(units.of_rows), plots.measured(mixture)[:_MOST_PANELS]
    if columns and (lengths.max() >= _LONG or len(lengths) == 1):
        own = np.flatnonzero(units.of_rows == lengths.argmax())
        own = own[steps.of_rows[own].argsort()][: plots.MOST_STEPS]
        t = np.arange(1, len(own) + 1) if time is None else time[own]
        given = (
            mixture,
            columns,
            t,
            found.rows.X[own],
            found.labels[own],
            saved.layout.time or "row",
        )
        size = 7.0, 1.2 + 1.6 * len(columns)
        picture, image = of_figure(lambda f: plots.draw_series(f, *given), size, "The series")
        caption = (
            "Each dot is a row in the colour of its state, and the dark line that state's mean."
        )
        caption += " This is the unit with the most rows." * (len(lengths) > 1)
    else:
        states = np.split(
            steps.spread(found.labels.astype(float), np.nan), np.flatnonzero(steps.starts)[1:]
        )
        some = np.random.default_rng(0).permutation(len(states))[: plots.MOST_SERIES]
        paths = np.full(
            (len(some), min(max(len(states[u]) for u in some), plots.MOST_STEPS)), np.nan
        )
        for line, u in zip(paths, some, strict=True):
            line[: len(states[u])] = states[u][: plots.MOST_STEPS]
        paint = partial(
            plots.draw_paths, paths=paths, K=mixture.n_components, word=counted(len(some), "unit")
        )
        size = 6.0, min(1.4 + 0.05 * len(some), 3.6)
        picture, image = of_figure(paint, size, "Each unit's states")
        caption = "Each line is a unit's likeliest path, and the lines are sorted."
        caption += " They are a random sample." * (len(some) < len(states))
    caption += f" These are the first {plots.MOST_STEPS:,} steps." * int(
        lengths.max() > plots.MOST_STEPS
    )
    return Section("The states over time", picture=picture, caption=caption), image
