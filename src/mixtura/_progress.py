"""Progress of long jobs, for whoever is listening."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

Item = TypeVar("Item")
Listener: TypeAlias = Callable[[str, int, int | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(task: str, done: int, total: int | None = None) -> None:
    if (listener := _listener.get()) is not None:
        listener(task, done, total)


def tracked(task: str, items: Iterable[Item], total: int | None = None) -> Iterator[Item]:
    report(task, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        report(task, done, total)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[None]:
    """Draw progress on standard error, if that is a terminal or a notebook."""
    if not shown or _listener.get() is not None:
        yield
        return
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}"),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    row = bar.add_task("Starting", total=None, count="")

    def draw(task: str, done: int, total: int | None) -> None:
        bar.tasks[0].total = total  # `update` cannot go back to an unknown total.
        count = f"{done:,} of {total:,}" if total else f"{done:,}"
        bar.update(row, description=task, completed=done, count=count)

    with bar, listening(draw):
        yield
