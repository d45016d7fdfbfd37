"""Latent class studies: drawn ones, and published ones."""

import json

import numpy as np
import polars as pl

from mixtura import MixtureModel
from tests.support import SHARED

YES = np.array([[0.2, 0.3, 0.2, 0.35, 0.15, 0.25], [0.8, 0.7, 0.75, 0.85, 0.6, 0.7]])


def answers(rng, n, share=0.35):
    z = (rng.random(n) < share).astype(int)
    return 1.0 * (rng.random((n, 6)) < YES[z]), z


def classes(X, K=2, seed=0, **roles):
    return MixtureModel(K, "categorical", structure="plain", random_state=seed).fit(X, **roles)


def read(name):
    return pl.read_csv(SHARED / "studies" / f"{name}.csv", null_values="NA")


def published(name):
    return json.loads((SHARED / "studies" / "answers.json").read_text())[f"{name}.csv"]
