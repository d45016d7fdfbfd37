"""The classifier, the outlier detector and the regressor, beside their usual rivals."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import peers
from benchmarks.measuring import print_table, timed
from mixtura import MixtureClassifier, MixtureOutlierDetector, MixtureRegressor

Table = tuple[np.ndarray, np.ndarray]
N_NEW = 5_000
LEAST_PROBABILITY = 1e-15  # In the log loss, so that one sure mistake leaves it finite.

MCLUST_DA = """
y <- X[, 1]; fold <- X[, 2]; X <- X[, -(1:2)]; P <- matrix(0, nrow(X), max(y) + 1); seconds <- 0
# On wide tables, the families with shared axes or shapes would take many minutes.
families <- if (ncol(X) > 20) c('EII', 'VII', 'EEI', 'VVI', 'EEE', 'VVV')
for (f in unique(fold)) {
  seconds <- seconds + system.time(
    fit <- MclustDA(X[fold != f, ], y[fold != f], modelNames = families, verbose = FALSE)
  )[['elapsed']]
  P[fold == f, ] <- predict(fit, X[fold == f, ])$z
}
cat(seconds, t(P))
"""


def chessboard(n_noise: int) -> Table:
    """Nine modes on a grid, which belong to two classes in turn."""
    rng = np.random.default_rng(0)
    squares = rng.integers(3, size=(900, 2))
    X = np.hstack([5 * squares, np.zeros((900, n_noise))])
    return X + rng.normal(size=X.shape), squares.sum(axis=1) % 2


def held_out(model: Any, X: np.ndarray, y: np.ndarray, folds: np.ndarray) -> tuple[float, Any]:
    """The seconds of all fits, and each row's probabilities from the fit that lacked it."""
    seconds, P = 0.0, np.empty((len(y), y.max() + 1))
    for fold in np.unique(folds):
        seconds += timed(model.fit, X[folds != fold], y[folds != fold])[0]
        P[folds == fold] = model.predict_proba(X[folds == fold])
    return seconds, P


def quadratic(X: np.ndarray, y: np.ndarray, folds: np.ndarray) -> tuple[float, Any]:
    """With the ridge that suits the held-out rows best, since a class may have a flat column."""
    found = []
    for ridge in (0, 0.01, 0.1, 0.5):
        try:
            found.append(
                held_out(QuadraticDiscriminantAnalysis(reg_param=ridge, tol=1e-12), X, y, folds)
            )
        except np.linalg.LinAlgError:
            continue
    return max(found, key=lambda own: np.mean(own[1].argmax(axis=1) == y))


def mclust_da(X: np.ndarray, y: np.ndarray, folds: np.ndarray) -> tuple[float, Any] | None:
    if (printed := peers.mclust_output(np.column_stack([y, folds, X]), MCLUST_DA)) is None:
        return None
    seconds, *P = map(float, printed.replace("NA", "nan").split())
    return seconds, np.nan_to_num(P).reshape(len(y), -1)


def classify(divisor: int) -> None:
    """By five-fold cross-validation. The time is that of one fit.

    Beyond 20 columns, MclustDA tries six of its 14 families.
    """
    names = ("iris", "wine", "breast_cancer", "digits")[: 4 if divisor == 1 else 2]
    tables = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in names}
    tables |= {"chessboard": chessboard(0), "chessboard and 8 noise columns": chessboard(8)}
    MixtureClassifier(0).fit(*tables["iris"])  # Loads the compiled code.
    rows = []
    for name, (X, y) in tables.items():
        folds = np.empty(len(y), int)
        for fold, (_, own) in enumerate(StratifiedKFold(shuffle=True, random_state=0).split(X, y)):
            folds[own] = fold
        found = {
            "mixtura": held_out(MixtureClassifier(0), X, y, folds),
            "LDA": held_out(LinearDiscriminantAnalysis(), X, y, folds),
            "QDA": quadratic(X, y, folds),
            "MclustDA": mclust_da(X, y, folds),
        }
        for method, (seconds, P) in ((key, own) for key, own in found.items() if own):
            loss = -np.log(np.maximum(P[np.arange(len(y)), y], LEAST_PROBABILITY)).mean()
            accuracy = np.mean(P.argmax(axis=1) == y)
            rows.append([name, method, f"{accuracy:.1%}", f"{loss:.3f}", f"{seconds / 5:.3f} s"])
    print_table(["set", "method", "accuracy", "log loss", "time"], rows)


def ordinary_rows(kind: str, n: int, rng: np.random.Generator) -> np.ndarray:
    """20 columns with five common factors."""
    loadings, centres = rng.normal(size=(5, 20)), 4 * rng.normal(size=(3, 20))
    X = rng.normal(size=(n, 5)) @ loadings + rng.normal(size=(n, 20))
    return {
        "Gaussian": X,
        "three clusters": X + centres[rng.integers(3, size=n)],
        "10% gaps": np.where(rng.random(X.shape) < 0.1, np.nan, X),
        "lognormal": np.exp(X / 3),
        "Student, 3 degrees": X / np.sqrt(rng.chisquare(3, (n, 1)) / 3),
    }[kind]


def detect(divisor: int) -> None:
    """Each is fitted to 500 rows and asked for 1%. An outlier has five cells of another row's."""
    rivals = {
        "mixtura": MixtureOutlierDetector(0.01, 0),
        "IsolationForest": IsolationForest(contamination=0.01, random_state=0),
        "LocalOutlierFactor": make_pipeline(
            SimpleImputer(), StandardScaler(), LocalOutlierFactor(novelty=True, contamination=0.01)
        ),
    }
    rows = []
    for kind in ("Gaussian", "three clusters", "10% gaps", "lognormal", "Student, 3 degrees"):
        found: dict[str, list[list[float]]] = {name: [] for name in rivals}
        for seed in range(20 // divisor):
            rng = np.random.default_rng(seed)
            X, new = np.split(ordinary_rows(kind, 500 + N_NEW, rng), [500])
            new = np.vstack([new, np.hstack([new[:500, :5], new[500:1_000, 5:]])])
            is_outlier = np.arange(len(new)) >= N_NEW
            for name, model in rivals.items():
                seconds, _ = timed(model.fit, X)
                margins = model.decision_function(new)
                rates = [np.mean(margins[own] < 0) for own in (~is_outlier, is_outlier)]
                found[name].append([*rates, roc_auc_score(is_outlier, -margins), seconds])
        for name, figures in found.items():
            false, caught, area, seconds = np.array(figures).T
            rates = f"{false.mean():.2%} ± {false.std():.2%}", f"{caught.mean():.0%}"
            rows.append([kind, name, *rates, f"{area.mean():.3f}", f"{np.median(seconds):.2f} s"])
    print_table(["ordinary rows", "method", "false alarms", "caught", "ROC area", "time"], rows)


def customers(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Three kinds of people, with words, counts, skewed amounts, zeros and gaps."""
    z, wealth = rng.choice(3, n, p=[0.5, 0.3, 0.2]), rng.normal(size=n)
    frame = pd.DataFrame(
        {
            "age": rng.normal(30 + 12 * z, 6).round(),
            "income": rng.lognormal(7 + 0.4 * z + 0.6 * wealth, 0.3),
            "home": np.array(["parents", "rent", "loan", "own"])[rng.binomial(3, 0.15 + 0.35 * z)],
            "price": rng.lognormal(6 + 0.8 * wealth, 0.4),
            "visits": rng.poisson(8 - 3 * z),
            "debt": rng.lognormal(5 + z, 1) * (rng.random(n) < 0.6),
            "job": np.array(["none", "part", "full"])[rng.binomial(2, 0.9 - 0.35 * z)],
        }
    )
    frame[["income", "job"]] = frame[["income", "job"]].mask(rng.random((n, 2)) < 0.05)
    return frame


def as_terms(frame: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """Numbers and indicators for the rivals, with the medians of `like` in the gaps."""
    known = pd.get_dummies(like, dtype=float)
    terms = pd.get_dummies(frame, dtype=float).reindex(columns=known.columns, fill_value=0)
    return terms.fillna(known.median())


def classify_mixed(divisor: int) -> None:
    """The ROC area on new rows. The class follows a logistic model, with some logarithms in it."""
    rows = []
    for n in (200, 2_000):
        figures = []
        for seed in range(max(5 // divisor, 1)):
            X = customers(n + N_NEW, rng := np.random.default_rng(seed))
            odds = np.log(X.price / X.income.fillna(1_500)) + (X.home == "rent") + X.visits / 6
            y, T = odds + rng.logistic(size=len(X)) > 0.5, as_terms(X, X[:n])
            rival = make_pipeline(StandardScaler(), LogisticRegression())
            for model, table in ((MixtureClassifier(0), X), (rival, T)):
                seconds, _ = timed(model.fit, table[:n], y[:n])
                figures.append(
                    [roc_auc_score(y[n:], model.predict_proba(table[n:])[:, 1]), seconds]
                )
        (ours, seconds), (theirs, _) = np.reshape(figures, (-1, 2, 2)).mean(axis=0)
        rows.append([f"{n:,}", f"{ours:.3f}", f"{theirs:.3f}", f"{seconds:.2f} s"])
    print_table(["rows", "mixtura", "logistic regression", "mixtura's time"], rows)


def detect_mixed(divisor: int) -> None:
    """ROC areas for three faults, ours and then IsolationForest's. Both are asked for 1%."""
    draws: dict[str, Callable[[int, np.random.Generator], pd.DataFrame]] = {
        "mixed": customers,
        "skewed": lambda n, rng: customers(n, rng)[["income", "price"]].dropna(),
    }
    MixtureOutlierDetector(0.1, 0).fit(ordinary_rows("Gaussian", 100, np.random.default_rng(0)))
    rows = []
    for (name, draw), n in itertools.product(draws.items(), (500, 5_000)):
        figures = []
        for seed in range(max(5 // divisor, 1)):
            rng = np.random.default_rng(seed)
            X, new = draw(n, rng), draw(N_NEW, rng)
            swapped = {column: np.roll(new[column], 1) for column in new.columns[1::2]}
            faults = [new.assign(**swapped), *(new.assign(price=new.price * f) for f in (1e-3, 30))]
            ours = MixtureOutlierDetector(0.01, 0)
            theirs = IsolationForest(contamination=0.01, random_state=0)
            terms = [as_terms(own, X) for own in (X, new, *faults)]
            for model, tables in ((ours, [X, new, *faults]), (theirs, terms)):
                seconds, _ = timed(model.fit, tables[0])
                usual, *others = map(model.decision_function, tables[1:])
                is_usual = np.arange(2 * len(new)) < len(new)
                areas = [roc_auc_score(is_usual, np.append(usual, own)) for own in others]
                figures.append([np.mean(usual < 0), *areas, seconds])
        a, b = np.reshape(figures, (-1, 2, 5)).mean(axis=0)
        areas = [f"{a[j]:.3f}, {b[j]:.3f}" for j in (1, 2, 3)]
        rows.append([name, f"{n:,}", f"{a[0]:.2%}, {b[0]:.2%}", *areas, f"{a[4] / b[4]:.1f} ×"])
    heads = ["another row's cells", "price ÷ 1,000", "price × 30"]
    print_table(["table", "rows", "false alarms", *heads, "time"], rows)


def noisy(shape: Callable[..., np.ndarray], d: int, n: int, rng: np.random.Generator) -> Table:
    X = rng.uniform(0, 4, (n, d))
    return X, shape(X[:, 0], rng.normal(size=n), rng) + X[:, 1:].sum(axis=1)


SHAPES: dict[str, tuple[Callable[..., np.ndarray], int]] = {
    "spread grows with x": (lambda x, e, _: 2 * np.sin(x) + (0.1 + 0.4 * x) * e, 1),
    "the same, 5 columns": (lambda x, e, _: 2 * np.sin(x) + (0.1 + 0.4 * x) * e, 5),
    "two branches": (lambda x, e, rng: rng.choice([-1, 1], len(x)) * (1 + x) + 0.3 * e, 1),
    "lognormal": (lambda x, e, _: np.exp(x / 2 + 0.7 * e), 1),
    "Student, 2 degrees": (lambda x, _, rng: x + rng.standard_t(2, len(x)), 2),
}


def intervals(divisor: int) -> None:
    """90% intervals on new rows, beside two quantile regressions by gradient boosting."""

    def ours(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        return MixtureRegressor(0).fit(X, y).predict_quantiles(new, [0.05, 0.95]).T

    def boosted(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        models = (HistGradientBoostingRegressor(loss="quantile", quantile=q) for q in (0.05, 0.95))
        return np.array([model.fit(X, y).predict(new) for model in models])

    rows = []
    for name, (shape, d) in SHAPES.items():
        for n, (method, bounds) in itertools.product(
            (200, 2_000), {"mixtura": ours, "boosting": boosted}.items()
        ):
            figures = []
            for seed in range(10 // divisor):
                rng = np.random.default_rng(seed)
                (X, y), (new, truth) = (noisy(shape, d, size, rng) for size in (n, N_NEW))
                seconds, (low, high) = timed(bounds, X, y, new)
                # The interval score of Gneiting and Raftery (2007): its width, and 20 times a miss.
                missed = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
                figures.append([np.mean(missed == 0), np.mean(high - low + 20 * missed), seconds])
            covered, score, seconds = np.array(figures).T
            span = f"{covered.mean():.1%} ({covered.min():.1%} to {covered.max():.1%})"
            rows.append(
                [name, f"{n:,}", method, span, f"{score.mean():.2f}", f"{np.median(seconds):.2f} s"]
            )
    print_table(["y given x", "rows", "method", "covered", "interval score", "time"], rows)


PARTS = (classify, classify_mixed, detect, detect_mixed, intervals)
