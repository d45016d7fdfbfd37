"""How well gradient boosting tells drawn rows from real ones. An area of 0.5 is chance."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.measuring import print_table
from benchmarks.peers import SHARED
from mixtura import MixtureModel

_TABLES = ("penguins", "bfi", "fluorescence", "cards", "credit")


def area(real: pd.DataFrame, drawn: pd.DataFrame) -> float:
    """Return the area under the ROC curve on held-out rows, of as many drawn rows as real ones."""
    both = pd.concat([real, drawn[: len(real)]], ignore_index=True)
    X, y = pd.get_dummies(both).to_numpy(float), np.arange(len(both)) < len(real)
    X, X_new, y, y_new = train_test_split(X, y, test_size=0.3, random_state=0, stratify=y)
    judge = HistGradientBoostingClassifier(early_stopping=False, random_state=0).fit(X, y)
    return float(roc_auc_score(y_new, judge.predict_proba(X_new)[:, 1]))


def samples(divisor: int) -> None:
    """Each model is fitted to a table's complete rows, with the default call."""

    def lines() -> Iterator[list[str]]:
        for name in _TABLES:
            real = pd.read_csv(SHARED / "tables" / f"{name}.csv").dropna()[::divisor]
            start = time.process_time()
            model = MixtureModel(random_state=0).fit(real)
            seconds, real = time.process_time() - start, real[[*model.types_]]
            exact = model.mixture_.sample(len(real), 0, exact=True)[0]
            exact = pd.DataFrame(exact.rows() if hasattr(exact, "rows") else exact, columns=[*real])
            areas = area(real, exact), area(real, model.sample(len(real))[0])
            yield [
                name,
                "{:,} × {}".format(*real.shape),
                *map("{:.2f}".format, areas),
                f"{seconds:.1f} s",
            ]

    if (SHARED / "tables").is_dir():
        print_table(
            ["table", "shape", "the density alone", "sample", "CPU time of the fit"], lines()
        )


PARTS = [samples]
