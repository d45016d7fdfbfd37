"""Reasons not to take the number of groups at face value, each with what to try."""

from collections.abc import Iterator
from typing import NamedTuple

from mixtura._report.analysis import Analysis
from mixtura._report.shapes import Faults
from mixtura._wording import counted, named_columns

# For each field of `Faults`: what is said of one column, and of several.
_FAULTS = (
    ("has only a few different values", "have only a few different values"),
    ("piles up at one end", "pile up at one end"),
    ("is skewed", "are skewed"),
    ("has heavy tails", "have heavy tails"),
    ("does not follow its type", "do not follow their types"),
)
_UNSTABLE = 0.6  # Below this Jaccard index, a group should not be trusted (Hennig 2007).
_HIGHER = "a higher -k", "more n_components"


class Doubt(NamedTuple):
    clause: str
    flag: str = ""  # What to try on the command line.
    call: str = ""  # The same in Python.


def doubts(analysis: Analysis) -> list[Doubt]:
    return [
        *_of_shape(analysis),
        *_of_range(analysis),
        *_of_overlap(analysis),
        *_of_refits(analysis),
    ]


def advice(analysis: Analysis, found: list[Doubt]) -> list[str]:
    remedies = [*filter(None, (own.flag if analysis.by_command else own.call for own in found))]
    return [f"Try {', or '.join(remedies)}."] if remedies else []


def shape_details(analysis: Analysis) -> list[str]:
    """A sentence on the columns that do not have the model's shape."""
    faults = [
        f"{named_columns(columns, analysis.mixture.columns)} {verbs[len(columns) > 1]}"
        for columns, verbs in zip(analysis.faults, _FAULTS, strict=True)
        if len(columns)
    ]
    if not faults:
        return []
    text = "; ".join(faults)
    return [f"{text[0].upper()}{text[1:]}. A mixture spends components on tracing such shapes."]


def shape_warning(analysis: Analysis) -> list[str]:
    """The same with its remedy, for where no headline is shown."""
    found = [*_of_shape(analysis)]
    opening = [f"{own.clause[0].upper()}{own.clause[1:]}." for own in found]
    return [" ".join([*opening, *shape_details(analysis), *advice(analysis, found)])] * len(found)


def _of_shape(analysis: Analysis) -> Iterator[Doubt]:
    if not (faults := analysis.faults):
        return
    subject = "the groups" if analysis.n_used > 1 else "the rows"
    if analysis.scene.typed:
        clause = f"{subject} do not have the shapes that the column types give them"
    else:
        clause = f"{subject} are not Gaussian"
    yield Doubt(clause, *_remedy(faults, analysis))


def _remedy(faults: Faults, analysis: Analysis) -> tuple[str, str]:
    if analysis.result.specification.variables is None:
        if sum(map(len, faults)) > len(faults.heavy_tailed):
            return "--types auto", "MixtureModel"
    elif sum(map(len, faults)) > len(faults.heavy_tailed):
        return "other --types for those columns", "other types for those columns"
    return "--tails student", 'MixtureModel(tails="student")'


def _of_range(analysis: Analysis) -> Iterator[Doubt]:
    K = analysis.mixture.n_components
    edge = analysis.search and analysis.search.edge
    if edge == "upper" or (analysis.is_bayesian and analysis.n_used == K > 1):
        # With the wrong shape, more components would only trace it more closely.
        remedy = ("", "") if analysis.faults and not analysis.scene.typed else _HIGHER
        yield Doubt(f"no more than {K:,} groups were tried", *remedy)
    elif edge == "lower":
        yield Doubt(f"no fewer than {K:,} groups were tried", "a lower -k", "fewer n_components")


def _of_overlap(analysis: Analysis) -> Iterator[Doubt]:
    levels = analysis.levels
    if not levels or (n := levels.suggested_n_clusters) == analysis.n_used:
        return
    if n == 1:
        yield Doubt("the groups overlap so much that they may be slices of one cluster")
    else:
        remedy = ("", "") if analysis.clusters else ("--clusters auto", "merge_components")
        yield Doubt(f"overlap suggests only {n:,} clusters", *remedy)


def _of_refits(analysis: Analysis) -> Iterator[Doubt]:
    if analysis.stability and (n := int((analysis.stability.jaccard < _UNSTABLE).sum())):
        yield Doubt(f"{counted(n, 'group')} {'does' if n == 1 else 'do'} not come back in refits")


def clauses(found: list[Doubt]) -> str:
    *first, last = (own.clause for own in found)
    return ", ".join([*first, f"and {last}"]) if first else last
