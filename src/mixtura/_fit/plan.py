"""Which cells of a search are worth fitting, and which run together."""

from typing import NamedTuple

from mixtura._covariance.families import FACTOR, Family
from mixtura._data.dataset import Dataset
from mixtura._fit.specification import Specification
from mixtura._limits import check_size
from mixtura._search import policy
from mixtura._search.criteria import Cell
from mixtura._wording import listed


class Plan(NamedTuple):
    groups: tuple[tuple[Cell, ...], ...]  # Each runs as one batch.
    obstacles: tuple[tuple[Cell, str], ...]  # Why the other cells are not fitted.
    sample_size: int
    notes: tuple[str, ...]


def plan_of(specification: Specification, data: Dataset) -> Plan:
    n_columns, most = data.n_columns, max(specification.sizes)
    check_size(most, n_columns, diagonal=True)
    d, cells = len(specification.gaussian_columns(n_columns)), specification.cells(n_columns)
    families = {cell: specification.family(cell, n_columns) for cell in cells}
    size = policy.search_sample_size(data.n_weighted, n_columns, most)

    impossible, starved = {}, {}
    for cell, family in families.items():
        try:
            specification.check(cell, data)
        except ValueError as error:
            impossible[cell] = str(error)
        needed = cell.n_components * specification.rows_needed(cell, n_columns)
        if not family.is_diagonal and d > 1:  # A shared covariance needs its rows too.
            needed = max(needed, cell.n_components + d)
        if not specification.prior and needed > data.weight / data.unit + 1e-6:
            starved[cell] = f"too few rows: its covariances need {needed:g}"
    obstacles = impossible if len(starved | impossible) == len(cells) else starved | impossible
    if len(obstacles) == len(cells):
        raise ValueError(next(iter(obstacles.values())))

    notes = []
    if unsupported := _whole_families(cells, obstacles):
        notes.append(
            f"The rows are too few, or the columns too many, for {listed(unsupported, 14)}."
        )
    if refusal := specification.why_no_factors(n_columns):
        notes.append(f"The search left out factors, which may suit {d:,} columns. {refusal}")
    if specification.covariance_types is None:
        possible = {
            cell: family
            for cell, family in families.items()
            if cell not in obstacles and cell.covariance_type != FACTOR
        }
        if costly := _beyond_budget(
            possible, data.n_weighted if data.fits_in(size) else size, d, data.has_errors
        ):
            obstacles |= {
                cell: "too costly for a default search" for cell in possible if cell[1] in costly
            }
            notes.append(
                f"The search skipped {listed(costly, 14)}, which would take long on {d:,} columns; "
                "name a family to try it."
            )

    factors = tuple(c for c in cells if c not in obstacles and c.covariance_type == FACTOR)
    fitted = [cell for cell in cells if cell not in obstacles and cell not in factors]
    apart = d > policy.MOST_COLUMNS_OF_ONE_BATCH
    groups = [
        tuple(cell for cell in fitted if (apart and families[cell].is_diagonal) == diagonal)
        for diagonal in (False, True)
    ]
    return Plan(
        tuple(filter(None, [*groups, factors])), tuple(obstacles.items()), size, tuple(notes)
    )


def _whole_families(cells: list[Cell], obstacles: dict[Cell, str]) -> list[str]:
    fitted = {cell.covariance_type for cell in cells if cell not in obstacles}
    return [name for name in dict.fromkeys(name for _, name in cells) if name not in fitted]


def _beyond_budget(
    families: dict[Cell, Family], n_rows: int, d: int, has_errors: bool
) -> list[str]:
    """The names of the families that the budget does not reach. The most general come first."""
    costs = dict.fromkeys((name for _, name in families), 0.0)
    for (K, name), family in families.items():
        costs[name] += K * policy.work_of_component(family, n_rows, d)
        if has_errors and not family.is_diagonal:  # Each row has its own matrix to invert.
            costs[name] += K * n_rows * d**3
    spent, skipped = 0.0, set()
    for name in sorted(costs, key=policy.priority):
        if spent and spent + costs[name] > policy.SEARCH_BUDGET:
            skipped.add(name)
        else:
            spent += costs[name]
    return [name for name in costs if name in skipped]
