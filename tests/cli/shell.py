"""Run commands, and make and read their files with the standard library."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from scipy.stats import multivariate_normal

from mixtura._cli.main import main

MIXTURA = [sys.executable, "-m", "mixtura"]
OUTPUT = Path("mixtura-output")
GAUSSIAN = ("--covariance", "full")  # It names the model, which spares the choice of types.
RECORD = ".mixtura.sha256"
FILES = [
    RECORD,
    "assignments.csv",
    "model.json",
    "models.csv",
    "profiles.csv",
    "profiles.png",
    "report.html",
    "three-panels.png",
]


def run(*words, stdin=None):
    return CliRunner().invoke(main, [*map(str, words)], stdin, catch_exceptions=False)


def succeed(*words, stdin=None):
    result = run(*words, stdin=stdin)
    assert result.exit_code == 0, result.stderr
    return result


def fit(*words, stdin=None):
    """What --json prints."""
    return json.loads(succeed("fit", *words, "--json", stdin=stdin).stdout)


def fit_gaussian(*words, stdin=None):
    """The same for full Gaussian components, unless the words name another family."""
    is_named = {"--covariance", "--factors"} & {*map(str, words)}
    return fit(*words, *(() if is_named else GAUSSIAN), stdin=stdin)


def refusal(*words):
    """The one line with which the command fails, having changed no file."""
    before = snapshot()
    result = run(*words)
    *notes, error = result.stderr.splitlines()
    assert result.exit_code in (1, 2)
    assert error.startswith("Error: ")
    assert all(line.startswith("Note: ") for line in notes)
    assert not result.stdout
    assert snapshot() == before
    return error


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def save(name, header, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return name


def columns(source):
    """The columns of a CSV file, or of CSV text."""
    text = source.read_bytes().decode("utf-8-sig") if isinstance(source, Path) else source
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    return {name: [row[j] for row in rows] for j, name in enumerate(header)}


def numbers(table, *names):
    return np.array([table[name] for name in names], float).T


def joint(mixture, X):
    """p(x, z) by SciPy."""
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    return np.array([w * multivariate_normal(mean, cov).pdf(X) for w, mean, cov in parts]).T
