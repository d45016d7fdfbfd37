"""The cost of one iteration, in float64, on overlapping clusters."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measuring import (
    in_new_process,
    memory_watched,
    milliseconds,
    print_table,
    seconds_per_iteration,
)
from benchmarks.peers import pomegranate_iteration, scikit_learn_iteration
from benchmarks.synthetic import overlapping, start_at, textbook
from mixtura import BayesianGaussianMixture, Mixture

# Each headline shape, then an odd neighbour.
SHAPES = [
    *((1_000_000, 2, 8, "full"), (999_983, 3, 7, "full")),
    *((200_000, 16, 16, "full"), (200_003, 17, 15, "full")),
    *((50_000, 64, 16, "full"), (50_021, 61, 17, "full")),
    *((200_000, 32, 64, "diag"), (199_999, 33, 61, "diag")),
]
PLOT = Path("mixtura-output", "benchmark.png")


def mixtura_iteration(start: Mixture, X: np.ndarray, family: str) -> float:
    return seconds_per_iteration(textbook(start.n_components, 40, **start_at(start, family)), X)


LIBRARIES: dict[str, Callable[[Mixture, np.ndarray, str], float]] = {
    "mixtura": mixtura_iteration,
    "scikit-learn": scikit_learn_iteration,
    "pomegranate": pomegranate_iteration,
}


def title(n: int, d: int, K: int, family: str) -> str:
    return f"{n:,} × {d}, {K} {family}"


def time_and_memory(library: str, n: int, d: int, K: int, family: str) -> tuple[float, int]:
    start = overlapping(d, K)
    X = start.sample(n, 0)[0]
    LIBRARIES[library](overlapping(2, 2), overlapping(2, 2).sample(999, 0)[0], family)  # Loads it.
    with memory_watched() as gained:
        seconds = LIBRARIES[library](start, X, family)
    return seconds, max(gained)


def iteration(divisor: int) -> None:
    shapes = [(n // divisor, *rest) for n, *rest in SHAPES]
    titles = [title(*shape) for shape in shapes]
    found = [[in_new_process(time_and_memory, name, *s) for name in LIBRARIES] for s in shapes]
    seconds, megabytes = np.array(found)[..., 0], np.array(found)[..., 1] / 1e6
    print_table(
        ["rows × columns, K", *LIBRARIES, "peak MB, in that order"],
        (
            [
                name,
                milliseconds(ours),
                *(f"{milliseconds(peer)} ({peer / ours:.1f}×)" for peer in peers),
                " / ".join(f"{peak:,.0f}" for peak in peaks),
            ]
            for name, (ours, *peers), peaks in zip(titles, seconds, megabytes, strict=True)
        ),
    )
    plot(titles, {"one iteration, ms": 1e3 * seconds, "peak memory beyond the data, MB": megabytes})


def plot(titles: list[str], panels: dict[str, np.ndarray]) -> None:
    figure, rows = Figure((9.5, 3.8), layout="constrained"), np.arange(len(titles))
    styles = {"o": "#0072b2", "s": "#e69f00", "^": "#882255"}
    for ax, (label, values) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for column, (marker, colour) in zip(values.T, styles.items(), strict=True):
            ax.plot(column.clip(1), rows, marker, color=colour)
        ax.set(xscale="log", xlabel=label, yticks=rows, yticklabels=titles, ylim=(len(rows), -1))
        ax.grid(color="#e5e8eb")
    figure.legend(LIBRARIES, loc="outside upper center", ncols=3, frameon=False)
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT, dpi=110)
    print(f"Plotted in {PLOT}\n")


def growth(divisor: int) -> None:
    rows = []
    for n, d, K, family in SHAPES[::2]:
        start, n = overlapping(d, K), n // divisor
        X = start.sample(10 * n, 0)[0]
        small, large = (mixtura_iteration(start, part, family) for part in (X[:n], X))
        times = milliseconds(small), milliseconds(large), f"{large / small:.1f}×"
        rows.append([title(n, d, K, family), *times])
    print_table(["rows × columns, K", "n rows", "10 n rows", "ratio"], rows)


def time_with_gaps(n: int, d: int, K: int) -> tuple[float, float, int]:
    start = overlapping(d, K)
    X = start.sample(n, 0)[0]
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    mixtura_iteration(start, holed[:999], "full")
    with memory_watched() as gained:
        mixtura_iteration(start, holed, "full")
    return mixtura_iteration(start, X, "full"), mixtura_iteration(start, holed, "full"), max(gained)


def gaps(divisor: int) -> None:
    rows = []
    for n, d, K in [(200_000 // divisor, 8, 8), (50_000 // divisor, 40, 8)]:
        complete, holed, peak = in_new_process(time_with_gaps, n, d, K)
        times = milliseconds(complete), milliseconds(holed), f"{holed / complete:.1f}×"
        rows.append([title(n, d, K, "full"), *times, f"{peak / 1e6:.0f} MB"])
    print_table(["rows × columns, K", "complete", "10% missing", "ratio", "peak memory"], rows)


def variational(divisor: int) -> None:
    rows = []
    for n, d, K, family in SHAPES[::2]:
        X = overlapping(d, K).sample(n // divisor, 0)[0]
        em = textbook(K, 20, covariance_type=family, init_params="kmeans")
        bayes = BayesianGaussianMixture()
        bayes.set_params(**{k: v for k, v in em.get_params().items() if k in bayes.get_params()})
        by_turns = [[seconds_per_iteration(fit, X) for fit in (em, bayes)] for _ in range(7)]
        plain, bayesian = np.median(by_turns, axis=0)
        times = milliseconds(plain), milliseconds(bayesian), f"{bayesian / plain:.2f}×"
        rows.append([title(len(X), d, K, family), *times])
    print_table(["rows × columns, K", "EM", "variational Bayes", "ratio"], rows)


PARTS = (iteration, growth, gaps, variational)
