"""The folder of `mixtura fit`: a run replaces the results of the last one, and nothing else."""

import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from mixtura._cli.failures import ignore_interrupts
from mixtura._cli.outputs import check_target, is_one_of, output_folder
from mixtura._cli.record import (
    RECORD,
    WrittenFile,
    is_linked,
    is_plain_file,
    outputs_in,
    read_record,
    recognised_in,
    write_record,
)
from mixtura._cli.terminal import note, warn
from mixtura._files import atomic
from mixtura._wording import folded, listed


class _Earlier(NamedTuple):
    """What earlier runs left in the folder, by name."""

    record: set[WrittenFile]
    intact: list[str]
    changed: list[str]
    unrecorded: list[str]

    @staticmethod
    def inside(folder: Path) -> "_Earlier":
        record = read_record(folder)
        names = {entry.name for entry in record}
        recorded = [name for name in outputs_in(folder) if folded(name) in names]
        changed = [name for name in recorded if WrittenFile.of(name, folder / name) not in record]
        intact = sorted({*recorded} - {*changed})
        return _Earlier(record, intact, changed, [] if record else recognised_in(folder))


def check_folder(folder: Path, targets: Iterable[Path], source: str) -> None:
    """Refuse if writing the targets would fail, or would replace a file of the user's."""
    _checked(folder, _names(folder, targets), source)


@contextmanager
def replacing(folder: Path, files: Mapping[str, Path], source: str) -> Iterator[dict[str, Path]]:
    """Yield a draft for each file. They replace the files, in order, once all are complete.

    The other files of earlier runs are then removed, unless they were edited or are the source.
    """
    targets = [*files.values()]
    names = _names(folder, targets)
    with ExitStack() as renames:
        for parent in sorted({target.parent for target in targets}):
            renames.enter_context(output_folder(parent))
        drafts = [renames.enter_context(atomic(target)) for target in reversed(targets)][::-1]
        yield dict(zip(files, drafts, strict=True))
        new = {*map(WrittenFile.of, names, drafts)}
        earlier = _checked(folder, names, source)  # Again, since the fit may have taken hours.
        ignore_interrupts()  # Half of the renames would leave files that disagree.
        old = earlier.record | _backed_up(folder, earlier.unrecorded)
        write_record(folder, old | new)  # After a kill, each file is in one of the two.
        try:
            renames.close()
        except OSError:
            present = {WrittenFile.of(name, folder / name) for name in outputs_in(folder)}
            write_record(folder, old | (new & present))
            raise
    stale = _others(folder, [*earlier.intact, *earlier.unrecorded], names)
    left = [*earlier.changed, *_remove(folder, stale, source)]
    kept = {*map(folded, left)}
    write_record(folder, new | {entry for entry in old if entry.name in kept})
    if left:
        warn(
            f"Left {listed(left)} in {folder}, from an earlier run. A file that was edited, is "
            "in use or is the input is not removed."
        )


def _checked(folder: Path, names: Collection[str], source: str) -> _Earlier:
    if linked := [name for name in (*names, RECORD) if is_linked(folder, name)]:
        raise ValueError(
            f"{folder / linked[0]} goes through a link; remove the link, or choose another -o."
        )
    present = [name for name in names if (folder / name).exists()]
    for name in (*present, RECORD):
        check_target(folder / name, [source])
    earlier = _Earlier.inside(folder)
    if theirs := _others(folder, present, [*earlier.intact, *earlier.unrecorded]):
        it = "it" if len(theirs) == 1 else "them"
        edited = not _others(folder, theirs, earlier.changed)
        why = "someone has edited" if edited else "mixtura fit did not write"
        raise ValueError(
            f"This run would replace {listed(theirs)} in {folder}, which {why}; "
            f"move or delete {it}, or choose another -o."
        )
    return earlier


def _backed_up(folder: Path, names: Collection[str]) -> set[WrittenFile]:
    """Copy files of which we cannot tell whether they were edited, so that they may be replaced."""
    if not names:
        return set()
    backup = Path(tempfile.mkdtemp(prefix="earlier-", dir=folder))
    try:
        for name in names:
            (backup / name).parent.mkdir(exist_ok=True)
            shutil.copy2(folder / name, backup / name)
    except OSError:
        shutil.rmtree(backup)
        raise
    note(
        "The earlier results have no record that shows whether they were edited, so a copy is "
        f"in {folder / backup.name}. Delete it if you do not need it."
    )
    return {WrittenFile.of(name, backup / name) for name in names}


def _remove(folder: Path, names: Collection[str], source: str) -> list[str]:
    """Remove the files, and any subfolder that this empties. Return those that had to stay."""
    for path in (folder / name for name in names):
        with suppress(OSError):
            if not is_one_of(path, [source]):
                path.unlink()
                path.parent.rmdir()  # It fails unless this was the last of the levels' models.
    return [name for name in names if is_plain_file(folder, name)]


def _names(folder: Path, targets: Iterable[Path]) -> list[str]:
    return [target.relative_to(folder).as_posix() for target in targets]


def _others(folder: Path, names: Iterable[str], known: Collection[str]) -> list[str]:
    """Return the names that are not known. A.json and a.json are one file on some systems."""
    exact, spellings = {*known}, {folded(name): name for name in known}

    def is_known(name: str) -> bool:
        twin = spellings.get(folded(name))
        return name in exact or (twin is not None and (folder / name).samefile(folder / twin))

    return [name for name in names if not is_known(name)]
