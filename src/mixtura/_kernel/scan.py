"""One look at every cell."""

from mixtura._arrays import Floats, Integers
from mixtura._kernel.compiler import compiled
from mixtura._kernel.layout import Rows
from mixtura._kernel.vector import keep_loops_rolled


@compiled
def scan(rows: Rows, extremes: Floats, extreme_rows: Integers, n_missing: Integers) -> None:
    """Per column: lower extremes[0], raise extremes[1], note their rows, and count the NaN.

    Rows of zero weight are passed over.
    """
    keep_loops_rolled()
    for t in range(rows.n_rows):
        if len(rows.weights) and rows.weights[t] == 0:
            continue
        for j in range(len(n_missing)):
            cell = rows.cells[t * rows.row_step + j * rows.column_step]
            n_missing[j] += cell != cell
            if cell < extremes[0, j]:
                extremes[0, j], extreme_rows[0, j] = cell, t
            if cell > extremes[1, j]:
                extremes[1, j], extreme_rows[1, j] = cell, t
