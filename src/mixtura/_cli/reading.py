"""From a request to its table."""

from mixtura._cli.request import Request
from mixtura._cli.terminal import note
from mixtura._io.table import Table, read_table


def table_for(request: Request) -> Table:
    table = read_table(
        request.data,
        columns=request.columns or None,
        exclude=(*request.exclude, *request.set_aside),
        weights=request.weights,
        labels=request.labels,
        **request.reading,
    )
    for sentence in table.notes:
        note(sentence)
    return table
