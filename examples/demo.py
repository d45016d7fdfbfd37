"""Sample 500 points from three overlapping Gaussians, and draw them in three panels."""

from pathlib import Path

import mixtura

MIXTURE = mixtura.Mixture(
    weights=[0.4, 0.3, 0.3],
    means=[[-2.5, -0.8], [0.0, 0.0], [2.5, 0.8]],
    covariances=[
        [[1.4, 1.0], [1.0, 1.2]],
        [[1.2, -0.95], [-0.95, 1.3]],
        [[1.4, 1.0], [1.0, 1.2]],
    ],
    columns=["x₁", "x₂"],
)


def draw(path: Path, dpi: int = 150) -> None:
    X, z = MIXTURE.sample(500, rng=0)  # First each point's hidden z, then its x.
    mixtura.plot_three_panels(MIXTURE, X, z).savefig(path, dpi=dpi)


if __name__ == "__main__":
    picture = Path("mixtura-output", "sampled-three-panels.png")
    picture.parent.mkdir(exist_ok=True)
    draw(picture)
    print(f"Drew 500 points from three overlapping components in {picture}")
