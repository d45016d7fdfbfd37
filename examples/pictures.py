"""Remake the pictures in docs/images. It needs the extra [dev], and `chromium` on the PATH."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import demo
import numpy as np
from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

import mixtura

EXAMPLES = Path(__file__).resolve().parent
IMAGES = EXAMPLES.parent / "docs" / "images"


def three_panels(path: Path) -> None:
    demo.draw(path, dpi=120)
    save_small(Image.open(path), path)


def animation(table: mixtura.Table, path: Path) -> None:
    """From a poor start, so that there is something to watch."""
    mean, sigma = table.X.mean(axis=0), table.X.std(axis=0)
    start = mixtura.Mixture(
        weights=[0.5, 0.5],
        means=mean + sigma * np.array([[-0.5, 1.2], [0.3, -1.0]]),
        covariances=[np.diag(0.5 * sigma**2)] * 2,
        columns=table.columns,
    )
    mixtura.save_animation(mixtura.em_steps(table, start), table, path, fps=3)


def report(table: Path, path: Path) -> None:
    """The start of the page that the command writes, as two sheets side by side."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        subprocess.run([sys.executable, "-m", "mixtura", "fit", table], cwd=folder, check=True)
        file = Path(folder, "mixtura-output", "report.html")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 800, "height": 600})
        page.goto(file.as_uri())
        whole = Image.open(io.BytesIO(page.screenshot(full_page=True)))
        fold = round(page.locator("#rows").bounding_box()["y"])
        end = page.locator("#separation").bounding_box()

    parts = (0, fold), (fold + 2, round(end["y"]))
    height = max(bottom - top for top, bottom in parts)
    picture = Image.new("RGB", (2 * whole.width + 24, height), "white")
    for place, (top, bottom) in enumerate(parts):
        picture.paste(whole.crop((0, top, whole.width, bottom)), (place * (whole.width + 24), 0))
    save_small(ImageOps.expand(picture, 1, "#d5dade"), path)


def save_small(image: Image.Image, path: Path) -> None:
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    faithful = mixtura.read_table(EXAMPLES / "faithful.csv")
    three_panels(IMAGES / "three-panels.png")
    animation(faithful, IMAGES / "faithful-em.gif")
    report(EXAMPLES / "faithful.csv", IMAGES / "report.png")
