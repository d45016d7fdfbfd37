"""Which files in an output folder `mixtura fit` wrote, and whether they are still as it left them.

The record has a line for each file, with its digest and its name. Files are found in the folder and
looked up in the record, never the other way round, so no line of it can lead to another file.
"""

import hashlib
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from mixtura._files import atomic
from mixtura._wording import folded

RECORD = ".mixtura.sha256"

# Every file that a run may write, with text that marks it as ours where the record is missing.
_MARKS = {
    "model.json": rb'"format": "mixtura\.index"|\n  "(training|layout)": ',
    "models/*.json": rb'\n  "training": ',
    "assignments.csv": rb"uncertainty,log_density",
    "summary.csv": rb"n_rows,n_components,",
    "models.csv": rb"sabic,(caic,)?relative_entropy,",
    "profiles.csv": rb"component,.*share,.*column,",
    "covariates.csv": rb"term,coefficient,",
    "outcomes.csv": rb"outcome,mean,",
    "pairwise.csv": rb"role,variable,first,",
    "invariance.csv": rb"group,share,n_rows,",
    "coefficients.csv": rb"component,term,coefficient,",
    "transitions.csv": rb"from,to,probability",
    "groups.png": rb"Software\0Matplotlib",
    "report.html": rb"<pre><code>mixtura fit ",
    "three-panels.png": rb"Software\0Matplotlib",
    "profiles.png": rb"Software\0Matplotlib",
    "profiles.pdf": rb"Matplotlib",
    "profiles.svg": rb"Matplotlib",
}


class WrittenFile(NamedTuple):
    name: str  # Inside the folder. It is folded, since some file systems ignore letter case.
    digest: str

    @staticmethod
    def of(name: str, file: Path) -> "WrittenFile":
        with file.open("rb") as stream:
            return WrittenFile(folded(name), hashlib.file_digest(stream, "sha256").hexdigest())


def read_record(folder: Path) -> set[WrittenFile]:
    if not is_plain_file(folder, RECORD):
        return set()
    text = (folder / RECORD).read_text("utf-8", errors="replace")
    return {WrittenFile(name, digest) for digest, name in re.findall(r"(?m)^(\w{64})  (.+)$", text)}


def write_record(folder: Path, entries: Collection[WrittenFile]) -> None:
    if not entries:
        (folder / RECORD).unlink(missing_ok=True)
        return
    with atomic(folder / RECORD) as draft:
        draft.write_text("".join(f"{e.digest}  {e.name}\n" for e in sorted(entries)), "utf-8")


def outputs_in(folder: Path, patterns: Iterable[str] = _MARKS) -> list[str]:
    """Return the names of the files that are called as ours are, whoever wrote them."""
    names = (path.relative_to(folder).as_posix() for own in patterns for path in folder.glob(own))
    return [name for name in sorted(names) if is_plain_file(folder, name)]


def recognised_in(folder: Path) -> list[str]:
    """Return the files that are ours by their content, in a folder that has no record."""
    found = [
        name
        for pattern, mark in _MARKS.items()
        for name in outputs_in(folder, [pattern])
        if re.search(mark, _telling_part(folder / name))
    ]
    if "model.json" not in found:
        return []
    return [name for name in found if "/" not in name or "summary.csv" in found]


def is_linked(folder: Path, name: str) -> bool:
    """Whether the way from the folder to this file goes through a link, which may lead anywhere."""
    path = folder / name
    return path.is_symlink() or (path.parent != folder and path.parent.is_symlink())


def is_plain_file(folder: Path, name: str) -> bool:
    return not is_linked(folder, name) and (folder / name).is_file()


def _telling_part(file: Path) -> bytes:
    """Return the file, or a table's header without the prefix that sets our names apart."""
    with file.open("rb") as stream:
        return (
            stream.readline().replace(b"mixtura_", b"") if file.suffix == ".csv" else stream.read()
        )
