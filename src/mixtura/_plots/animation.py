"""EM as a moving picture."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from mixtura._files import PathLike, atomic
from mixtura._plots.densities import draw_density
from mixtura._plots.diagnostics import draw_trace
from mixtura._plots.palette import FAINT, INK
from mixtura._plots.scatter import draw_plane
from mixtura._plots.scene import MOST_POINTS, Columns, Scene
from mixtura._plots.views import best_view
from mixtura._steps import EMStep

_MOST_FRAMES = 60
_LAST_FRAME_MS = 2_000


def save_animation(
    steps: Iterable[EMStep],
    X: Any,
    path: PathLike,
    *,
    columns: Columns = None,
    sample_weight: Any = None,
    fps: float = 5.0,
) -> None:
    """Write the steps of EM as a GIF: the model over the rows, and its log-likelihood.

    Parameters
    ----------
    steps : from `em_steps`. A long run is thinned to 60 frames, closest together at the start.
    X, sample_weight : the rows to draw, and their weights.
    path : the file to write.
    columns : the one or two to draw. By default, the two in which the last components differ most.
    fps : frames per second.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from mixtura import em_steps, save_animation
    >>> X, _ = make_blobs([140, 60], random_state=1)
    >>> save_animation(em_steps(X, 2, max_iter=2, random_state=0), X, "em.gif")
    """
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"The animation is a GIF, so its name must end in .gif, not {path}.")
    if not 0 < fps <= 50:
        raise ValueError(f"fps must be above 0 and at most 50, not {fps!r}.")
    if not (steps := list(steps)):
        raise ValueError("There are no steps to show; pass a fresh em_steps(X, start).")
    last = Scene.of(steps[-1].mixture, X, sample_weight).head(MOST_POINTS)
    view = best_view(last, last.columns(2, columns))

    figure = Figure((8.0, 3.8), dpi=90, layout="constrained")
    canvas, (model, climb) = FigureCanvasAgg(figure), figure.subplots(1, 2, width_ratios=(4, 3))
    trace = [step.log_likelihood for step in steps]
    draw_trace(climb, trace, "log-likelihood")
    climb.lines[0].set_color(FAINT)
    (done,) = climb.plot([], [], color=INK, marker="o", markersize=5, markevery=[-1])

    frames: list[Image.Image] = []
    for place in reversed(_shown(steps)):  # The last model sets the limits and the layout.
        scene = last.of_model(steps[place].mixture)
        limits = {"xlim": model.get_xlim(), "ylim": model.get_ylim()} if frames else {}
        model.clear()
        if len(view.columns) == 1:
            draw_density(model, scene, view.columns[0])
        else:
            draw_plane(model, best_view(scene, view.columns))
        model.set(**limits, title=f"iteration {steps[place].iteration}")
        done.set_data(range(place + 1), trace[: place + 1])
        canvas.draw()
        figure.set_layout_engine("none")
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    _write_gif(frames[::-1], path, fps)


def _shown(steps: Sequence[EMStep]) -> list[int]:
    """Every step, or gaps that widen from 1 and end at the last."""
    n = min(len(steps), _MOST_FRAMES)
    skipped = (len(steps) - n) * np.linspace(0, 1, n) ** 3
    return (np.arange(n) + skipped.round().astype(int)).tolist()


def _write_gif(frames: Sequence[Image.Image], path: PathLike, fps: float) -> None:
    """One palette serves all frames, so that colours do not flicker and only changes are stored."""
    samples = np.vstack([np.asarray(frame) for frame in frames[:: max(len(frames) // 6, 1)]])
    palette = Image.fromarray(samples).quantize(128, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [round(1000 / fps)] * len(rest) + [_LAST_FRAME_MS]
    with atomic(path) as draft:
        first.save(draft, save_all=True, append_images=rest, duration=durations, loop=0)
