"""What the three-step methods share: how assignments err, and the variance of the third step.

Step 1 fits the mixture. Step 2 assigns each row to its likeliest group, or to all in proportion to
its responsibilities γ. Step 3 relates the groups to other variables, and allows for the errors of
step 2.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mixtura import _equations
from mixtura._arrays import Floats, Integers
from mixtura._inference.information import Information
from mixtura._inference.refits import Refitter
from mixtura._inference.study import Study
from mixtura._parts.model import Estimate, Model

# From some rows' places, their assignments and the matrix D to (rows, equations): each row's terms
# in the sums that step 3 brings to 0.
Equations: TypeAlias = Callable[[Integers, Floats, Floats], Floats]

MODAL, PROPORTIONAL = "modal", "proportional"

_MOST_ROWS_FOR_SLOPES = 20_000
_MOST_CONDITION = 1e8  # Of D. Beyond it, two groups have the same responsibilities.
# Of D's singular values. Below it, the likeliest group says too little of some group's rows.
_LEAST_SIGNAL = 0.05
_CERTAIN = 1e-6  # With so few rows in doubt, the mixture's own errors move no assignment.
_AT_A_MAXIMUM = 0.02  # The most that a step of EM gains there. On new rows, it gains about p / 2.


def classification_errors(joint: Floats) -> Floats:
    """D_ts = p(assigned to s | in group t), from the sums Σ_n w_n γ_nt a_ns."""
    return joint / np.maximum(joint.sum(axis=-1, keepdims=True), np.finfo(float).tiny)


def reweighed(gamma: Floats, prior: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return the (n, states) γ under these shares for the prior's, and the factors on p(x)."""
    joint = gamma * (shares / np.maximum(prior, 1e-300))
    ratios = np.maximum(joint.sum(axis=1), 1e-300)
    return joint / ratios[:, None], ratios


def shares_of(gamma: Floats, weights: Floats, prior: Floats) -> Floats:
    """Return the likeliest shares of the states in these rows, by EM with the profiles held."""
    gamma, weights, shares = gamma[weights > 0], weights[weights > 0], prior
    for _ in range(1000):
        counts = weights @ reweighed(gamma, prior, shares)[0]
        before, shares = shares, _equations.mixing_weights(counts)
        if abs(shares - before).max() < 1e-8:
            break
    return shares


@dataclass(frozen=True, eq=False)
class Assignments:
    """The states are the groups that have rows, and then the noise if it has any."""

    study: Study
    states: Integers
    gamma: Floats  # (n, states)
    assigned: Floats  # a, of the same shape.
    joint: Floats  # Σ_n w_n γ_n a_nᵀ
    notes: tuple[str, ...]
    are_new: bool  # Whether the mixture was fitted to other rows.

    @staticmethod
    def of(study: Study, rule: str) -> "Assignments":
        if rule not in (MODAL, PROPORTIONAL):
            raise ValueError(f"assignment must be {MODAL!r} or {PROPORTIONAL!r}, not {rule!r}.")
        result, rows, _ = study
        scores = result.density.scores(rows.unweighted, "responsibilities", "log_density")
        gamma, weights = np.nan_to_num(scores.responsibilities.astype(float)), rows.row_weights
        log_likelihood = float(weights[weights > 0] @ scores.log_density[weights > 0])
        if are_new := _are_new(study, log_likelihood):
            (prior,) = result.density.estimate.weights
            gamma, _ = reweighed(gamma, prior, shares_of(gamma, weights, prior))
        gamma = study.of_groups(gamma)
        states = np.flatnonzero((weights > 0) @ gamma >= 0.5)
        gamma, notes = gamma[:, states], list[str]()
        assigned, weighted = gamma, gamma.T * weights
        if rule == MODAL:
            modal = np.eye(len(states))[gamma.argmax(axis=1)] * gamma.any(axis=1, keepdims=True)
            if np.linalg.norm(classification_errors(weighted @ modal), -2) > _LEAST_SIGNAL:
                assigned = modal
            else:
                notes.append("A group is seldom the likeliest, so rows are assigned in proportion.")
        joint = weighted @ assigned
        if np.linalg.cond(classification_errors(joint)) > _MOST_CONDITION:
            raise ValueError("These rows cannot tell some components apart; fit fewer.")
        return Assignments(study, states, gamma, assigned, joint, tuple(notes), are_new)

    @property
    def D(self) -> Floats:
        return classification_errors(self.joint)

    @property
    def n_groups(self) -> int:
        """All the model's groups, with rows or without."""
        return int(self.study.result.groups.max()) + 1

    @property
    def groups(self) -> Integers:
        """The states but the noise."""
        return self.states[self.states < self.n_groups]

    def by_group(self, values: Floats, axis: int = 0) -> Floats:
        """Return values for the states as those for the groups, with NaN for one without rows."""
        values = np.moveaxis(values, axis, 0)
        placed = np.full((self.n_groups, *values.shape[1:]), np.nan)
        placed[self.groups] = values[: len(self.groups)]
        return np.moveaxis(placed, 0, axis)

    def variance(self, equations: Equations, takes_as_known: bool) -> tuple[Floats, list[str]]:
        """Return the covariance of the sums of the equations, and notes on it.

        A row adds its own terms. It also moves D and the mixture's parameters, and through them
        the terms of all other rows (Bakk, Oberski and Vermunt 2014).
        """
        design, D = self.study.design, self.D
        places, notes = np.arange(len(self.gamma)), [*self.notes, *design.notes]
        indirect = list[Callable[[slice], Floats]]()
        in_doubt = self.joint.sum() - self.joint.trace() > _CERTAIN
        if in_doubt and not takes_as_known:
            some, weights = self._sample()
            indirect.append(self._through_errors(equations, some, weights))
            try:
                if self.are_new:
                    raise ValueError("The model was fitted to other rows.")
                information = Information.of(self.study.result, self.study.rows)
                indirect.append(self._through_mixture(information, equations, some, weights))
                notes += information.notes
            except ValueError as error:
                notes.append(f"{error} The errors take the groups' profiles as known.")

        def terms(rows: slice) -> Floats:
            direct = equations(places[rows], self.assigned[rows], D)
            return sum((own(rows) for own in indirect), direct)

        return design.variance(terms), notes

    def _sample(self) -> tuple[Integers, Floats]:
        """Return the places of enough rows to show the slopes of a sum, and weights for them."""
        weights = self.study.design.weights
        places = np.flatnonzero(weights)
        size = min(len(places), _MOST_ROWS_FOR_SLOPES)
        places = np.sort(np.random.default_rng(0).choice(places, size, replace=False))
        return places, weights[places] * weights.sum() / weights[places].sum()

    def _through_errors(
        self, equations: Equations, some: Integers, weights: Floats
    ) -> Callable[[slice], Floats]:
        """Return what rows add to the sums by their part in D."""

        def total(joint: Floats) -> Floats:
            return weights @ equations(some, self.assigned[some], classification_errors(joint))

        (first, second), slopes = np.indices(self.joint.shape).reshape(2, -1), []
        centre, step = total(self.joint), 1e-6 * self.joint.diagonal().min()
        for pair in zip(first, second, strict=True):
            moved = self.joint.copy()
            moved[pair] += step
            slopes.append((total(moved) - centre) / step)
        return lambda rows: (self.gamma[rows, first] * self.assigned[rows, second]) @ slopes

    def _through_mixture(
        self, information: Information, equations: Equations, some: Integers, weights: Floats
    ) -> Callable[[slice], Floats]:
        """Return what rows add to the sums by their pull on the mixture's parameters."""
        responsibilities = information.of_rows(information.rows[some], "responsibilities")

        def total(gamma: Floats) -> Floats:
            gamma = self.study.of_groups(gamma.T)[:, self.states]
            # Any rule is unbiased under its own D, so the likeliest groups may stay as they are.
            assigned = gamma if self.assigned is self.gamma else self.assigned[some]
            D = classification_errors((gamma.T * weights) @ assigned)
            return weights @ equations(some, assigned, D)

        def totals(batch: Model, estimates: Estimate) -> Floats:
            return np.array([*map(total, responsibilities(batch, estimates))])

        size = len(some) * self.study.result.density.n_states
        pull = information.inverse.T @ information.slopes(totals, size).values
        return lambda rows: information.scores(rows) @ pull


def _are_new(study: Study, log_likelihood: float) -> bool:
    """Return whether the model is neither a fit to these rows nor at a maximum on them."""
    result, rows, _ = study
    if math.isclose(log_likelihood, result.log_likelihood, rel_tol=1e-6):
        return False
    refitter = Refitter.of(result.specification, result.density.estimate, rows)
    return not abs(refitter.original.objective - refitter.first.objective)[0] < _AT_A_MAXIMUM
