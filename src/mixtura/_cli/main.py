"""The commands and their flags. Each command imports its work only when it runs."""

import gc
from typing import Any

import click

from mixtura._cli.drawing import OBJECTS_PER_COLLECTION, drawing
from mixtura._cli.failures import explained, interruptible
from mixtura._cli.options import (
    READING,
    SEED,
    choice_option,
    component_range,
    errors_option,
    folder_option,
    names_option,
    number_or_auto,
    reading_options,
    relation_options,
    share,
    split_each,
    survey_options,
    unit_options,
    whole_number,
    window_options,
)
from mixtura._cli.terminal import replace_closed_streams
from mixtura._types import described_types
from mixtura._version import __version__

_WORDS = "mixtura.words"
_csv_output = click.option(
    "-o", "--output", metavar="FILE", help="The CSV file to write.  [default: standard output]"
)


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as a process of its own, with less time spent on collecting garbage."""
        gc.set_threshold(OBJECTS_PER_COLLECTION)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()  # Or Python would search every module for cycles, several times, to exit.

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        replace_closed_streams()
        with explained():
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.meta[_WORDS] = tuple(args)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with explained(), interruptible():
            return super().invoke(ctx)


@click.group("mixtura", _Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mixtura", message="%(prog)s %(version)s")
def main() -> None:
    """Find the groups in a table with a mixture model.

    \b
    mixtura fit survey.xlsx
    mixtura predict mixtura-output/model.json new.csv
    mixtura relate mixtura-output/model.json later.csv --outcomes income
    mixtura sample mixtura-output/model.json -n 1000
    """


@main.command()
@click.argument("data")
@click.option(
    "-k",
    "--components",
    "sizes",
    metavar="K|LOW:HIGH",
    type=component_range,
    help="The number of groups, or a range to search.  [default: chosen from the data]",
)
@names_option(
    "--covariance",
    "NAME",
    "full, tied, diag, spherical, factor, or EII to VVV; several, or all, to search among them. "
    "Without --types, it asks for a plain Gaussian mixture.  [default: all]",
)
@choice_option(
    "--criterion",
    *("bic", "icl", "aic", "sabic", "caic"),
    help="What a search chooses by.  [default: bic]",
)
@click.option(
    "--min-share", metavar="P", type=share, help="No model with a smaller group wins; such as 0.05."
)
@names_option(
    "--columns",
    "A,B",
    "The columns to fit. In any flag, q1:q20 is a range of columns.  [default: all measurements]",
)
@names_option("--exclude", "A,B", "Columns to leave out.")
@survey_options
@click.option("--labels", metavar="COLUMN", help="Each row's class, empty where unknown.")
@errors_option
@window_options
@click.option(
    "--id",
    metavar="COLUMN",
    help="Name rows in the report by this column, which is not fitted.  [default: by number]",
)
@click.option("--by", metavar="COLUMN", help="Fit one model for each level of this column.")
@click.option(
    "--clusters",
    metavar="N|auto",
    type=number_or_auto,
    help="Merge the components into so many groups, or into those that gaps divide.",
)
@names_option("--names", "A,B", "A name for each group, in their order.")
@names_option(
    "--order",
    "COLUMN|2,0,1",
    "Number the groups by their mean of a column, falling with --order=-COLUMN, or list them in "
    "the order wanted.  [default: largest first]",
)
@relation_options
@click.option("--one-step", is_flag=True, help="Fit the covariates together with the groups.")
@unit_options
@names_option("--predictors", "A,B", "Of the response.  [default: all other columns]")
@click.option("--degree", metavar="N", type=whole_number(0, 6), help="Of trajectories.")
@choice_option("--random-effects", "none", "intercept", "slope", help="Of a unit's own trajectory.")
@choice_option(
    "--residuals",
    *("equal", "class", "time", "both"),
    help="What the variance about it depends on. These three are by default chosen.",
)
@click.option("--chain", is_flag=True, help="Fit a hidden Markov chain to the rows in their order.")
@click.option(
    "--wave",
    "waves",
    metavar="A,B",
    multiple=True,
    callback=split_each,
    help="The columns of one time, for a chain in a wide table. Repeat it for each time.",
)
@names_option(
    "--types",
    "auto|COLUMN=TYPE",
    f"Model columns as {described_types()}.  [default: auto]",
)
@click.option(
    "--tails",
    type=click.Choice(["normal", "student", "auto"], case_sensitive=False),
    help="Student's allow for stray rows.  [default: auto]",
)
@click.option(
    "--structure",
    type=click.Choice(["auto", "plain"], case_sensitive=False),
    default="auto",
    help="plain is the textbook latent class model: every column separates the "
    "groups, every level has its own probability, and each component is a group.  [default: auto]",
)
@click.option(
    "--prior",
    type=click.Choice(["conjugate", "auto"], case_sensitive=False),
    help="Steady the covariances where rows are few.",
)
@click.option(
    "--factors",
    metavar="N|auto",
    type=number_or_auto,
    help="For wide tables: fit factor analysers with so many factors.",
)
@click.option("--noise", is_flag=True, help="Add a uniform component for stray rows.")
@click.option("--bayesian", is_flag=True, help="Variational Bayes, with -k as the upper bound.")
@click.option(
    "--bootstrap",
    metavar="N",
    type=whole_number(2),
    help="Test each K in turn, and take intervals and stability from N replicates.",
)
@click.option("--thorough", is_flag=True, help="Leave out no interval or test to save time.")
@click.option("--calibrate", is_flag=True, help="Give each row a p-value for being an outlier.")
@click.option("--seed", metavar="N", type=SEED, default=0, show_default=True, help="Random seed.")
@choice_option("--plot-format", "pdf", "svg", help="Also write the profile plot in this format.")
@folder_option("mixtura-output")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the summary.")
@reading_options
@click.option("--device", metavar="NAME", help="Fit on a PyTorch device, such as cuda.")
@click.option("--scheduler", metavar="ADDRESS", help="Fit on a running Dask cluster.")
@click.pass_context
def fit(context: click.Context, /, **options: Any) -> None:
    """Find the groups in a table, and write a report.

    DATA is CSV or other delimited text, Excel, Parquet, .npy, a file of SPSS, Stata or SAS,
    or - for standard input.
    Writes report.html, assignments.csv, profiles.csv, models.csv, model.json and two figures.
    """
    reading = {name: options.pop(name) for name in READING}
    options |= {"words": context.meta[_WORDS], "reading": reading}
    # First, so that both processes load their libraries at once. It draws only a plain mixture.
    others = "by", "response", "unit", "time", "chain", "waves", "one_step"
    with drawing(ahead=not any(map(options.get, others))) as draw:
        from mixtura._cli import fit, request

        fit.run(request.Request(**options), draw)


@main.command()
@click.argument("model")
@click.argument("data")
@_csv_output
@names_option("--columns", "A,B", "The columns that stand for the model's, if their names differ.")
@errors_option
@names_option("--response", "Y", "Where the model has one.  [default: as in the fit]")
@click.option("--unit", metavar="COLUMN", help="Likewise.")
@click.option("--time", metavar="COLUMN", help="Likewise.")
@reading_options
def predict(
    model: str, data: str, output: str | None, columns: tuple[str, ...], **reading: Any
) -> None:
    """Assign rows to the groups of a saved model.

    MODEL is a model.json. Its columns are found in DATA by name, in any order.
    DATA is read as the fitted file was, unless flags or its own cells say otherwise.
    """
    from mixtura._cli.saved import predict

    roles = {name: reading.pop(name) for name in ("response", "unit", "time")}
    predict(model, data, output, columns, roles, reading)


@main.command()
@click.argument("model")
@click.argument("data")
@relation_options
@names_option("--types", "COLUMN=TYPE", "Take a column as categorical, or as gaussian.")
@survey_options
@folder_option("mixtura-relations")
@reading_options
@click.pass_context
def relate(context: click.Context, /, model: str, **options: Any) -> None:
    """Relate the groups of a saved model to covariates and outcomes, with no refit.

    MODEL is a model.json. DATA has its columns, for the fitted rows or for new ones.
    The weights, strata and PSUs are by default the columns that the fit used.
    """
    from mixtura._cli import relate, request

    reading = {name: options.pop(name) for name in READING}
    relate.run(model, request.Request(context.meta[_WORDS], reading=reading, **options))


@main.command()
@click.argument("model")
@click.option(
    "-n", "--rows", metavar="N", type=whole_number(0), required=True, help="How many rows."
)
@click.option("--seed", metavar="N", type=SEED, help="Random seed.  [default: a new one]")
@_csv_output
def sample(model: str, rows: int, seed: int | None, output: str | None) -> None:
    """Draw rows from a saved model.

    MODEL is a model.json. Each row comes with the component and the group that produced it.
    """
    from mixtura._cli.saved import sample

    sample(model, rows, seed, output)


@main.command("compile")
def compile_ahead() -> None:
    """Compile the fast passes now, so that no later fit runs without them.

    It is for container images and servers. Otherwise a pass is compiled once a job repays that.
    """
    from mixtura._cli.terminal import progress
    from mixtura._fit import ahead

    with progress():
        is_kept = ahead.compile_ahead()
    if not is_kept:
        raise click.ClickException(
            "The compiled passes could not be kept. Set NUMBA_CACHE_DIR to a folder that can be "
            "written, and leave NUMBA_DISABLE_JIT unset."
        )
    click.echo("Compiled. Later fits load the passes from disk.")
