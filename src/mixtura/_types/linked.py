"""Ratings and categories that depend on each other within a group: joined, or on one trait.

Each column holds the `nodes` of its link, and says how its answers depend on them. So any of the
columns are a link again, and knowing some answers only changes the weights of the nodes.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from mixtura._arrays import Floats
from mixtura._parts.nodes import Joined, Nested, Tables
from mixtura._parts.trait import NODES, Trait, items_of, responses
from mixtura._types import AUTO
from mixtura._types.levels import Levelled
from mixtura._types.variable import Parameters, Variable

JOINED, GRADED, SHIFTED = "joined levels", "graded response", "shifted graded response"


@dataclass(frozen=True)
class Linked(Levelled):
    number: int = 0  # Of its link.
    n_nodes: int = 0
    is_question: bool = False  # Whether its own levels are the nodes.

    signed = ("slope", "thresholds")
    distributions: ClassVar[Mapping[str, Any]] = dict.fromkeys([JOINED, GRADED, SHIFTED])

    @property
    def link(self) -> Hashable:
        return self.distribution, self.number

    @property
    def kind(self) -> Hashable:
        return self.link

    @property
    def is_on_trait(self) -> bool:
        return self.distribution != JOINED

    @property
    def request(self) -> str:
        return AUTO  # A column whose type is named is never linked.

    def part(self, columns: tuple[int, ...], alike: Sequence[Any]) -> Nested:
        common = columns, super().part(columns, alike), tuple(own.values for own in alike)
        if self.is_on_trait:
            return Trait(*common, self.n_nodes, self._has_shifts)
        return Joined(*common, self.n_nodes, int(np.argmax([own.is_question for own in alike])))

    def split(self, parameters: Any, alike: Sequence[Any]) -> list[Parameters]:
        if self.is_on_trait:
            _, a, tau = parameters
            each = [
                {"slope": a[..., j], "thresholds": tau[..., j, : len(own.levels) - 1]}
                for j, own in enumerate(alike)
            ]
        else:
            tables = super().split(parameters.conditional, alike)
            each = [{"conditional": own["probabilities"]} for own in tables]
        return [{**self._at(parameters.nodes, own), **own} for own in each]

    def joined(self, each: Sequence[Parameters]) -> Any:
        nodes = each[0]["nodes"]
        if self.is_on_trait:
            return items_of(nodes, [p["slope"] for p in each], [p["thresholds"] for p in each])
        return Tables(nodes, np.concatenate([p["conditional"] for p in each], axis=-1))

    def given(
        self, alike: Sequence["Linked"], each: Sequence[Parameters], X: Floats
    ) -> list[Parameters]:
        """Return each column's `nodes` and `probabilities`, (n, K, …), given each row's answers."""
        w = each[0]["nodes"][None].repeat(len(X), axis=0)
        for own, p, x in zip(alike, each, X.T, strict=True):
            rows, places = np.nonzero(x[:, None] == own.values)
            w[rows] *= np.moveaxis(self._conditional(p), -1, 0)[places]
            w = np.maximum(w / w.sum(axis=-1, keepdims=True), 1e-200)
        return [self._at(w, p) for p in each]

    @property
    def parameter_names(self) -> tuple[str, ...]:
        own = ("slope", "thresholds") if self.is_on_trait else ("conditional",)
        return "probabilities", "nodes", *own

    def shape_of(self, name: str) -> tuple[int, ...]:
        Q, L = self.n_nodes, len(self.levels)
        shapes = {"nodes": (Q,), "conditional": (Q, L), "slope": (), "thresholds": (L - 1,)}
        return shapes.get(name, (L,))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"link": self.number, "question": self.is_question}

    def with_settings(self, entry: Mapping[str, Any]) -> Self:
        if self.is_shared:
            raise ValueError("a linked column cannot be shared")
        return replace(
            super().with_settings(entry),
            number=int(entry["link"]),
            n_nodes=len(self._t) if self.is_on_trait else np.atleast_1d(entry["nodes"]).shape[-1],
            is_question=bool(entry.get("question")),
        )

    def check_together(self, p: Parameters) -> None:
        theta = self._conditional(p)
        if self.is_on_trait and theta.min() <= 0:
            raise ValueError("its thresholds must rise")
        if self.distribution == GRADED and (theta != theta[0]).any():
            raise ValueError("its thresholds and its slope must be the same throughout")
        if np.abs(theta.sum(axis=-1) - 1).max() > 1e-6:
            raise ValueError("its probabilities at each node must sum to 1")
        if np.abs(self._at(p["nodes"], p)["probabilities"] - p["probabilities"]).max() > 1e-6:
            raise ValueError("its probabilities must be the mean of those at its nodes")

    def _conditional(self, p: Parameters) -> Floats:
        if self.is_on_trait:
            return responses(p["slope"], p["thresholds"], self._t)
        return p["conditional"]

    @property
    def _has_shifts(self) -> bool:
        return self.distribution == SHIFTED

    @property
    def _t(self) -> Floats:
        return NODES[self._has_shifts]

    def _at(self, nodes: Floats, p: Parameters) -> Parameters:
        mean = (nodes[..., None, :] @ self._conditional(p))[..., 0, :]
        return {"probabilities": mean, "nodes": nodes}


class LinkedOrdinal(Linked):
    type = "ordinal"


class LinkedCategorical(Linked):
    type, is_ordered = "categorical", False


LINKED = {own.type: own for own in (LinkedOrdinal, LinkedCategorical)}


def on_trait(item: Variable, has_shifts: bool) -> Linked:
    """Return the column of levels as an item of the trait."""
    kind, n_nodes = SHIFTED if has_shifts else GRADED, len(NODES[has_shifts])
    return LINKED[item.type](kind, item.levels, reason=item.reason, n_nodes=n_nodes)


def joined_to(column: Variable, question: Variable, number: int, is_question: bool) -> Linked:
    """Return the column of levels as a follow-up of the question, or as the question itself."""
    settings = number, len(question.levels), is_question
    return LINKED[column.type](JOINED, column.levels, False, column.reason, column.scale, *settings)
