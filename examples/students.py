"""Write students.csv: a simulated questionnaire, whose true profiles are therefore known."""

from pathlib import Path

import numpy as np
import polars as pl

SCALES = ("interest", "effort", "confidence", "anxiety")
# Engaged, anxious and detached students.
MEANS = np.array([[4.0, 3.9, 3.8, 2.1], [3.4, 3.9, 2.3, 3.8], [2.2, 2.3, 3.1, 2.4]])
SPREAD = 0.5
BASE_ODDS = np.array([1.0, 0.6, 0.5])
TUTOR_ODDS_RATIOS = np.array([1.0, 1.0, 0.3])
AGE_ODDS_RATIOS = np.array([1.0, 1.4, 1.0])  # For each year.
GRADES = np.array([72, 66, 58])

if __name__ == "__main__":
    n, rng = 500, np.random.default_rng(0)
    age, tutor = rng.integers(13, 19, n), rng.random(n) < 0.4
    odds = BASE_ODDS * TUTOR_ODDS_RATIOS ** tutor[:, None] * AGE_ODDS_RATIOS ** (age[:, None] - 16)
    z = rng.multinomial(1, odds / odds.sum(axis=1, keepdims=True)).argmax(axis=1)
    scores = rng.normal(MEANS[z], SPREAD).round(2)
    scores[rng.random(scores.shape) < 0.02] = np.nan
    columns = {
        "id": [f"S{row + 1:03}" for row in range(n)],
        **dict(zip(SCALES, scores.T, strict=True)),
        "age": age,
        "tutor": np.where(tutor, "yes", "no"),
        "grade": rng.normal(GRADES[z], 9).round().astype(int),
    }
    pl.DataFrame(columns).fill_nan(None).write_csv(Path(__file__).with_suffix(".csv"))
