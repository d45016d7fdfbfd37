"""Tables for notebooks."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from mixtura._model.latent import Proportions
from mixtura._model.marginals import Marginal
from mixtura._wording import to_precision

_MOST_COLUMNS, _MOST_FIGURES = 30, 12  # The second are of one column.


def html_table(caption: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    return (
        # The classes keep a notebook from reading $…$ in a name as mathematics.
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>'
        f"<thead>{line(header, 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
    )


def mean_and_spread(mean: float, spread: float) -> str:
    return f"{to_precision(mean, spread)} ± {to_precision(spread, spread)}"


def components_html(
    latent: Proportions,
    marginals: Sequence[Marginal],
    columns: Sequence[str] | None,
    classes: Sequence[object] | None,
) -> str:
    """Return a table with a row for each component, and a column for each figure."""
    shown = list(enumerate(marginals[:_MOST_COLUMNS]))
    figures = [
        line
        for j, marginal in shown
        for line in [*_figures(columns[j] if columns else f"column {j}", marginal)][:_MOST_FIGURES]
    ]
    rows = [
        [
            k if not classes or classes[k] is None else f"{k} ({classes[k]})",
            f"{weight:.1%}",
            *(texts[k] for _, texts in figures),
        ]
        for k, weight in enumerate(latent.weights)
    ]
    if latent.noise:
        rows.append(["noise", f"{latent.noise.weight:.1%}", *["uniform"] * len(figures)])
    cut = f", first {len(shown)} of {len(marginals)} columns" * (len(marginals) > len(shown))
    caption = f"Mixture: {legend_of([marginal for _, marginal in shown])}{cut}"
    return html_table(caption, ["component", "weight", *(title for title, _ in figures)], rows)


def legend_of(marginals: Iterable[Marginal]) -> str:
    """Return the words for the figures that describe these columns."""
    return ", or ".join(dict.fromkeys(own.variable.caption(own.parameters) for own in marginals))


def _figures(name: str, marginal: Marginal) -> Iterator[tuple[str, list[str]]]:
    summaries = marginal.summaries()
    if [own.statistic for own in summaries] == ["mean", "standard deviation"]:
        yield name, [*map(mean_and_spread, *(own.values for own in summaries))]
        return
    for statistic, level, values in summaries:
        is_share = statistic.startswith("share")
        texts = [f"{v:.1%}" if is_share else to_precision(v, abs(v)) for v in values]
        yield f"{name}, {statistic}" if level is None else f"{name} = {level}", texts
