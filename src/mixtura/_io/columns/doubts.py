"""Notes on numbers that are fitted, though they may be no measurements."""

from collections.abc import Mapping, Sequence

import numpy as np

from mixtura._arrays import Floats
from mixtura._io.columns.categories import find_categories, find_days, find_years
from mixtura._io.columns.sentinels import find_sentinels, spelled
from mixtura._io.columns.tally import Tally, tallies_of
from mixtura._wording import listed, named_columns


def doubts(
    X: Floats,
    extremes: Floats,
    names: Sequence[str],
    worded: Sequence[int],
    *,
    chosen_by_us: bool,
    typed: bool,
) -> list[str]:
    """`extremes` has each column's lowest and highest value. The `worded` columns are categories,
    and if the fit is `typed`, codes of categories are no fault."""
    tallies = tallies_of(X, extremes)
    for j in worded:
        tallies[j] = tallies[j].part(np.zeros(len(tallies[j].values), bool))
    codes = {j: found for j, tally in enumerate(tallies) if len(found := find_sentinels(tally))}
    for j, found in codes.items():
        tallies[j] = tallies[j].part(~np.isin(tallies[j].values, found))
    notes = [_on_sentinels(codes, tallies, names)] if codes else []
    if chosen_by_us:
        every = dict(enumerate(tallies))
        years = find_years(every, names)
        others = {j: tally for j, tally in every.items() if j not in years and not typed}
        kinds = {
            "years": years,
            "a spreadsheet's dates": find_days(every),
            "codes of categories": find_categories(others, names),
        }
        notes += [
            f"Kept {named_columns(columns, names)}, whose whole numbers look like {kind} rather "
            "than measurements; --exclude leaves a column out."
            for kind, columns in kinds.items()
            if columns
        ]
    return notes


def _on_sentinels(codes: Mapping[int, Floats], rest: Sequence[Tally], names: Sequence[str]) -> str:
    found = np.unique(np.concatenate(list(codes.values())))
    texts = list(map(spelled, found))
    what, they = ("a number", "it marks") if len(texts) == 1 else ("numbers", "they mark")
    note = (
        f"Read {listed(texts, most=12)} as {what} in {named_columns(codes, names)}, apart from "
        f"the other values; if {they} no answer, give "
        + " ".join(f"--missing={text}" for text in texts[:12])
    )
    if real := [j for j, tally in enumerate(rest) if np.isin(found, tally.values).any()]:
        note += f", but mind that this also makes gaps in {named_columns(real, names)}"
    return note + "."
