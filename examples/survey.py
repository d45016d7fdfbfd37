"""Write survey.csv: a simulated school survey, with weights, strata and schools."""

from pathlib import Path

import numpy as np
import polars as pl

rng = np.random.default_rng(0)
school = np.repeat(np.arange(60), 20)
stratum, n = school // 15, len(school)
age, tutor = rng.integers(13, 19, n), rng.random(n) < 0.3

# Log odds of the anxious and of the detached, against the engaged. Schools differ in both.
odds = np.column_stack([np.zeros(n), -0.5 + 0.3 * (age - 15.5), -0.7 - 1.0 * tutor])
odds[:, 1:] += rng.normal(0, 0.5, (60, 2))[school]
group = (odds + rng.gumbel(size=(n, 3))).argmax(axis=1)

items = ("enjoys", "asks", "persists", "revises", "worries", "freezes")
chances = np.array(
    [
        [0.9, 0.8, 0.9, 0.8, 0.15, 0.1],
        [0.6, 0.2, 0.8, 0.9, 0.9, 0.8],
        [0.1, 0.1, 0.2, 0.1, 0.3, 0.2],
    ]
)
answers = np.where(rng.random((n, 6)) < chances[group], "yes", "no")
answers[rng.random((n, 6)) < 0.01] = ""

pl.DataFrame(
    {
        "region": np.array(["north", "east", "south", "west"])[stratum],
        "school": school + 101,
        "weight": (np.array([40, 60, 90, 140])[stratum] * rng.uniform(0.8, 1.25, n)).round(1),
        **dict(zip(items, answers.T, strict=True)),
        "age": age,
        "tutor": np.where(tutor, "yes", "no"),
        "grade": rng.normal(np.array([72, 66, 58])[group], 9).round(),
    }
).write_csv(Path(__file__).with_suffix(".csv"), quote_style="never")
