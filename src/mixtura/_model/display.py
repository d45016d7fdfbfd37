"""Tables for notebooks."""

import math
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from mixtura._arrays import Floats
from mixtura._covariance.forms import Matrices
from mixtura._model.noise import Noise

_MOST_COLUMNS = 30


def html_table(caption: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    return (
        # The classes keep a notebook from reading $…$ in a name as mathematics.
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>'
        f"<thead>{line(header, 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
    )


def to_precision(value: float, spread: float) -> str:
    """The value, with as many decimals as show two or three digits of the spread."""
    if not (spread > 0 and math.isfinite(value)):
        return f"{value:.6g}"
    decimals = max(2 - math.floor(math.log10(spread) + 0.5), 0)
    if decimals <= 6 and abs(value) < 1e13:
        return f"{value:z,.{decimals}f}"
    return f"{value:,.{min(3 + max(round(math.log10(abs(value) / spread + 1)), 0), 15)}g}"


def mean_and_spread(mean: float, spread: float) -> str:
    return f"{to_precision(mean, spread)} ± {to_precision(spread, spread)}"


def components_html(
    weights: Floats,
    means: Floats,
    covariances: Matrices,
    columns: Sequence[str] | None,
    classes: Sequence[object] | None,
    noise: Noise | None,
) -> str:
    d, spreads = means.shape[1], np.sqrt(covariances.diagonal)
    names = (columns or [f"column {j}" for j in range(d)])[:_MOST_COLUMNS]
    rows = [
        [
            k if not classes or classes[k] is None else f"{k} ({classes[k]})",
            f"{weight:.1%}",
            *map(mean_and_spread, means[k, : len(names)], spreads[k]),
        ]
        for k, weight in enumerate(weights)
    ]
    if noise:
        rows.append(["noise", f"{noise.weight:.1%}", *["uniform"] * len(names)])
    shown = f", first {len(names)} of {d} columns" if d > len(names) else ""
    caption = f"Gaussian mixture: mean ± standard deviation{shown}"
    return html_table(caption, ["component", "weight", *names], rows)
