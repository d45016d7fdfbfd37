"""The values that flags take, and the flags that several commands share."""

import csv
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]

AUTO = "auto"


def whole_number(least: int, most: int | None = None) -> Callable[[str], int]:
    def parse(text: str) -> int:
        number = int(text) if re.fullmatch(r"\s*\d{1,15}\s*", str(text)) else -1
        if number < least or (most is not None and number > most):
            limits = f"from {least} up" if most is None else f"from {least} to {most:,}"
            raise click.BadParameter(f"{text!r} is not a whole number {limits}.")
        return number

    return parse


SEED = whole_number(0, 2**32 - 1)


def component_range(text: str) -> range:
    """'3', or '1:9' with both ends included."""
    if match := re.fullmatch(r"\s*(\d{1,15})(?::(\d{1,15}))?\s*", text):
        low, high = int(match[1]), int(match[2] or match[1])
        if 1 <= low <= high:
            return range(low, high + 1)
    raise click.BadParameter(
        f"{text!r} is neither a number from 1 up, such as 3, nor a rising range, such as 1:9."
    )


def number_or_auto(text: str) -> int | str:
    if text.strip().casefold() == AUTO:
        return AUTO
    try:
        return whole_number(1)(text)
    except click.BadParameter:
        raise click.BadParameter(f"{text!r} is neither {AUTO} nor a number from 1 up.") from None


def share(text: str) -> float:
    """'0.05' or '5%'."""
    try:
        value = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        value = -1
    if not 0 <= value < 1:
        raise click.BadParameter(f"{text!r} is not a share below 1, such as 0.05 or 5%.")
    return value


def _by_column(parse: Callable[[str], Any], example: str) -> Callable[..., dict[str, Any]]:
    """A value for all columns, which goes under the empty name, or COLUMN=VALUE for some."""

    def split(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
        pairs = (text.rpartition("=") for text in _split_names(context, option, texts))
        try:
            found = {name.strip(): parse(value) for name, _, value in pairs}
        except ValueError:
            found = None
        if found is None or ("" in found and len(found) > 1):
            raise click.BadParameter(f"give {example} for all columns, or x={example} for each.")
        return found

    return split


def _limits(text: str) -> tuple[float | None, float | None]:
    low, high = (float(end) if end.strip() else None for end in text.split(":"))
    return low, high


def _split_pairs(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    pairs = [text.partition("=") for text in _split_names(context, option, texts)]
    if not all(name.strip() and other.strip() for name, _, other in pairs):
        raise click.BadParameter("give each column with that of its errors, as in x=x_err,y=y_err.")
    return {name.strip(): other.strip() for name, _, other in pairs}


def _split_names(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> tuple[str, ...]:
    """Each text is a line of CSV, so that a name in double quotes may hold a comma."""
    names = [name.strip() for line in csv.reader(texts, skipinitialspace=True) for name in line]
    if texts and not any(names):
        raise click.BadParameter("give at least one name.")
    return tuple(filter(None, names))


def split_each(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> tuple[tuple[str, ...], ...]:
    """Each use of the flag gives a list of its own."""
    return tuple(_split_names(context, option, (text,)) for text in texts)


def _split_spellings(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> tuple[str, ...]:
    """A spelling in double quotes may hold a comma, as "-9,9" does."""
    return tuple(cell.strip() for line in csv.reader(texts, skipinitialspace=True) for cell in line)


def names_option(flag: str, metavar: str, help: str) -> Callable[[Command], Command]:
    """A list that is separated by commas, or given by repeating the flag."""
    return click.option(flag, metavar=metavar, multiple=True, callback=_split_names, help=help)


errors_option = click.option(
    "--errors",
    metavar="COLUMN=ERROR",
    multiple=True,
    callback=_split_pairs,
    help="The columns that hold each measurement's standard error.",
)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda own, add: add(own), options[::-1], command)


def choice_option(flag: str, *choices: str, help: str, **more: Any) -> Callable[[Command], Command]:
    return click.option(flag, type=click.Choice(choices, case_sensitive=False), help=help, **more)


def folder_option(default: str) -> Callable[[Command], Command]:
    help = f"The folder.  [default: {default}]"
    return click.option(
        "-o", "--output", "folder", metavar="DIR", type=Path, default=default, help=help
    )


survey_options = together(
    click.option(
        "--weights", metavar="COLUMN", help="Each row's count, or its weight in a survey."
    ),
    choice_option(
        "--weight-type",
        *(AUTO, "frequency", "sampling"),
        default=AUTO,
        help="Which of the two the weights are.  [default: auto]",
    ),
    click.option("--strata", metavar="COLUMN", help="A survey's strata, for all errors and tests."),
    click.option("--psu", metavar="COLUMN", help="Its primary sampling units, such as schools."),
)

relation_options = together(
    names_option("--covariates", "A,B", "Columns that may predict the group. They are not fitted."),
    names_option("--outcomes", "A,B", "Columns to compare the groups on. They are not fitted."),
    click.option(
        "--reference",
        metavar="GROUP",
        help="The number or name of the group that odds ratios compare with.  [default: 0]",
    ),
    click.option("--adjust", is_flag=True, help="Compare the outcomes at equal covariates."),
    choice_option(
        "--assignment",
        *("proportional", "modal"),
        help="How rows enter those analyses; Mplus's is modal.  [default: proportional]",
    ),
    click.option(
        "--invariance",
        metavar="COLUMN",
        help="Test that the groups are the same at each level of this column, such as a country.",
    ),
)

window_options = together(
    click.option(
        "--bin-width",
        metavar="W|COLUMN=W",
        multiple=True,
        callback=_by_column(float, "0.5"),
        help="The values are the centres of bins so wide, whose counts may be the --weights.",
    ),
    click.option(
        "--truncate",
        metavar="LOW:HIGH",
        multiple=True,
        callback=_by_column(_limits, "0:100"),
        help="Rows were seen only within these limits, of which one may be empty. Fit the "
        "distribution before the cut. COLUMN=LOW:HIGH is for one column.",
    ),
)

unit_options = together(
    names_option(
        "--response",
        "Y|Y1:Y6",
        "Fit a regression of this column in each group, or with --time a trajectory. Several "
        "columns are the times of a wide table.",
    ),
    click.option("--unit", metavar="COLUMN", help="The person or thing that has several rows."),
    click.option(
        "--time",
        metavar="COLUMN",
        help="Each row's time, or a number for each column of --response. Without --response, "
        "rows move between states as a hidden Markov chain.",
    ),
)

# Their names are the keywords of `read_table`.
READING: dict[str, dict[str, Any]] = {
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
    "encoding": {"metavar": "NAME", "help": "The encoding of a text file, such as cp949."},
    "separator": {"metavar": "CHAR", "help": "What stands between the cells of a text file."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "header_row": {
        "metavar": "N",
        "type": whole_number(0),
        "help": "The line that holds the names, from 1; 0 if there is none.",
    },
    "missing": {
        "metavar": "TEXT",
        "multiple": True,
        "callback": _split_spellings,
        "help": "More spellings of a missing value, such as -9,-8 or n.d.",
    },
    "keep_rows": {"is_flag": True, "help": "Keep rows that look like totals."},
    "keep_codes": {"is_flag": True, "help": "Fit codes for no answer, such as 99, as numbers."},
}


reading_options = together(
    *(click.option(f"--{name.replace('_', '-')}", **own) for name, own in READING.items())
)
