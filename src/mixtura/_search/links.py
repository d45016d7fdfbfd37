"""Which columns of levels might be joined, or lie on one trait. The criterion then decides."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from mixtura._arrays import Floats, Integers
from mixtura._search import policy
from mixtura._types.linked import joined_to, on_trait
from mixtura._types.variable import Variable

MOST_LEVELS, MOST_LEVELS_IN_ALL = 20, 600  # The tables of all pairs are held at once.
# A pair stands out if it depends so many times as much as its columns do on a typical third one.
# Groups that are merged make many pairs depend alike.
_STANDS_OUT = 3
_FEWEST_ITEMS, _LEAST_LOADING, _CLEAR_LOADING = 3, 0.25, 0.5


@dataclass(frozen=True, eq=False)
class Answers:
    X: Floats
    weights: Floats
    variables: Mapping[int, Variable]  # Of the columns that may be linked, with free levels.

    def joined(self, gamma: Floats, charge: float, least: float = 0.0) -> dict[int, Variable]:
        """Return the joined variables of the pairs whose dependence within these groups pays.

        If a pair must gain some `least` amount, it must also gain half of what the best one does.
        """
        columns, sizes = [*self.variables], np.bincount(self._owners)
        G2, df = self._dependence(gamma * self.weights), np.outer(sizes - 1, sizes - 1)
        gains, excess = np.triu(G2 - charge * df - policy.DECISIVE, 1), np.maximum(G2 - df, 0)
        found, questions = dict[int, Variable](), dict[int, int]()
        pairs = np.argwhere(gains > (least and max(least, gains.max() / 2))).tolist()
        for a, b in sorted(pairs, key=lambda pair: -gains[*pair]):
            others = np.delete(np.maximum(excess[a], excess[b]), [a, b])
            if len(others) and excess[a, b] < _STANDS_OUT * np.median(others):
                continue
            if b in questions or (a not in questions and sizes[b] < sizes[a]):
                a, b = b, a
            if b in questions:
                continue
            if questions.get(a, a) != a:  # A further follow-up goes with the question.
                a = questions[a]
            questions[a] = questions[b] = a
            question = self.variables[columns[a]]
            for j in (columns[a], columns[b]):
                found[j] = joined_to(self.variables[j], question, columns[a], j == columns[a])
        return found

    def on_trait_within_groups(self) -> dict[int, Variable]:
        """Return the variables of all ordered items, on a trait with a shift for each group."""
        items = self._items if len(self._items) > _FEWEST_ITEMS else []
        return {j: on_trait(self.variables[j], has_shifts=True) for j in items}

    def on_trait(self) -> dict[int, Variable]:
        """Return the variables of the ordered items that share a first principal component."""
        if len(items := self._items) < _FEWEST_ITEMS:
            return {}
        X = self.X[:, items]
        w = self.weights[:, None] * ~np.isnan(X)
        Z = np.sqrt(w) * np.nan_to_num(X - np.nansum(w * X, axis=0) / (w.sum(axis=0) + 1e-300))
        Z /= np.linalg.norm(Z, axis=0) + 1e-300
        variances, axes = np.linalg.eigh(Z.T @ Z)
        loadings = np.abs(axes[:, -1]) * np.sqrt(variances[-1])
        if (loadings > _CLEAR_LOADING).sum() < _FEWEST_ITEMS:
            return {}
        chosen = np.array(items)[loadings > _LEAST_LOADING].tolist()
        return {j: on_trait(self.variables[j], has_shifts=False) for j in chosen}

    @property
    def _items(self) -> list[int]:
        return [j for j, own in self.variables.items() if own.is_ordered or len(own.levels) == 2]

    def _dependence(self, gamma: Floats) -> Floats:
        """Return each pair's G², against the table that independence within the groups expects."""
        cells, owners = self._cells, self._owners
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        seen, expected = np.add.reduceat(cells, starts), np.full((len(cells),) * 2, 1e-300)
        for own in gamma:  # A level's margin is over the rows that have the other column.
            margins = cells @ (own * seen).T
            totals = np.add.reduceat(margins, starts)[owners][:, owners]
            expected += margins[:, owners] * margins[:, owners].T / (totals + 1e-300)
        terms = 2 * xlogy(self._observed, self._observed / expected)
        return np.add.reduceat(np.add.reduceat(terms, starts), starts, axis=1)

    @cached_property
    def _cells(self) -> Floats:
        """(levels, n): whether each row holds each level."""
        each = [own.values[:, None] == self.X[:, j] for j, own in self.variables.items()]
        return np.concatenate(each, dtype=np.float64)

    @cached_property
    def _observed(self) -> Floats:
        return (self._cells * self.weights) @ self._cells.T

    @cached_property
    def _owners(self) -> Integers:
        sizes = [len(own.levels) for own in self.variables.values()]
        return np.arange(len(sizes)).repeat(sizes)
