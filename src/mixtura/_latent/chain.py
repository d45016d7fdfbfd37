"""z as a Markov chain over the rows of each unit, fitted as by Baum and Welch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura._arrays import Flags, Floats, Integers
from mixtura._equations import mixing_weights
from mixtura._parts.latent import Latent, Links, Posterior
from mixtura._rows import Block

# Without any knowledge of the transitions, a state is kept so often, and otherwise drawn anew.
_PERSISTENCE = 0.7
_LEAST_FACTOR = 1e-10  # A probability of zero would stay zero under EM.
# Together these keep every product of the recursions within a float's range.
_LEAST_PROBABILITY, _LEAST_LOG_RATIO = 1e-100, -350.0


@dataclass(frozen=True, eq=False)
class Chain(Latent[Links, Links]):
    """p(z_t = k | z_t−1 = j) ∝ π_k × following_jk, and p(z_1 = k) ∝ π_k × first_k.

    Its one column numbers the steps: a row follows the one before it if its number is the next.
    The statistics are the shares of a state's rows that come first, last, and before each state.
    """

    n_places: int  # The most states that a candidate or a move may have.

    is_conditional = True

    def encode(self, rows: Block) -> Any:
        return np.diff(rows.X[..., self.columns[0]], prepend=-np.inf) != 1

    def posterior(
        self, parameters: Links, pi: Floats, log_densities: Floats, x: Any, weights: Floats
    ) -> Posterior:
        (B, K), (starts,) = pi.shape, x
        initial, A = self.probabilities(parameters, pi)
        sizes = K - (pi[:, ::-1] > 0).argmax(axis=1)
        gamma, log_p, xi = smoothed(log_densities, starts, weights, initial, A, sizes)
        following = np.zeros((B, K, self.n_places))
        following[..., :K] = xi
        firsts = np.flatnonzero(starts)
        first, last = (gamma[..., own] @ weights[own] for own in (firsts, firsts - 1))
        return Posterior(gamma, log_p, Links(first, last, following))

    @staticmethod
    def probabilities(parameters: Links, pi: Floats) -> tuple[Floats, Floats]:
        """Return the (B, K) initial probabilities and the (B, K, K) transitions."""
        following = parameters.following[..., : pi.shape[1]]
        return mixing_weights(pi * parameters.first), mixing_weights(pi[:, None] * following)

    def statistics(self, given: Any, x: Any, gamma: Floats, N: Floats) -> Links:
        return Links(np.zeros(N.shape), np.zeros(N.shape), np.zeros((*N.shape, self.n_places)))

    def maximise(self, averages: Links, N: Floats, previous: Any) -> Links:
        """Shares that do not sum to 1 come from a partition or a move, and are not used."""
        K, pi = N.shape[1], mixing_weights(N)
        shares = averages.following[..., :K] * (N > 0)[:, None]
        is_known = np.vecdot(pi, np.abs(shares.sum(axis=2) + averages.last - 1)) < 1e-6
        guess = _PERSISTENCE * np.eye(K) + (1 - _PERSISTENCE) * pi[:, None]
        shares = np.where(is_known[:, None, None], shares, guess)
        following = np.zeros_like(averages.following)
        following[..., :K] = shares / (pi[:, None] + 1e-200) + _LEAST_FACTOR
        first = mixing_weights(np.where(is_known[:, None], averages.first, 1) + 1e-200)
        return Links(first + _LEAST_FACTOR, np.zeros(N.shape), following)

    def restrained(self, leap: Links, step: Links) -> Links:
        first, last, following = super().restrained(leap, step)
        total = last + following.sum(axis=2) + 1e-200
        return Links(first, last / total, following / total[..., None])

    def loosened(self, parameters: Links, n_rows: int) -> Links:
        first, last, following = parameters
        return Links(first + 0.01, last, following + 0.1 / n_rows)

    def n_parameters(self, K: Integers) -> Integers:
        return K * (K - 1)  # The weights count for the initial probabilities.

    def work(self) -> int:
        return 10 * self.n_places


def smoothed(
    log_densities: Floats,
    starts: Flags,
    weights: Floats,
    initial: Floats,
    A: Floats,
    sizes: Integers,
) -> tuple[Floats, Floats, Floats]:
    """Return γ, log p(x_t | x_<t) and ξ for a batch. The (B, K, n) densities are overwritten."""
    from mixtura._engine.fused.chain import forward_backward  # Numba is slow to load.

    B, K, n = log_densities.shape
    largest = log_densities.max(axis=1)
    log_densities -= largest[:, None]
    b = np.exp(np.maximum(log_densities, _LEAST_LOG_RATIO, out=log_densities), out=log_densities)
    initial, A = (
        np.maximum(initial, _LEAST_PROBABILITY),
        np.maximum(A, _LEAST_PROBABILITY, order="C"),
    )
    gamma, c, xi, scratch = (
        np.zeros((B, K, n)),
        np.empty((B, n)),
        np.zeros(A.shape),
        np.empty((2, K)),
    )
    weights = np.array(weights, np.float64)
    for i, size in enumerate(sizes.tolist()):
        first = initial[i, :size].copy()
        forward_backward(b[i], starts, weights, first, A[i], gamma[i], c[i], xi[i], *scratch)
    return gamma, np.log(c) + largest, xi


def likeliest_path(log_densities: Floats, starts: Flags, initial: Floats, A: Floats) -> Integers:
    """Return the likeliest states for the (K, n) densities, which are overwritten."""
    from mixtura._engine.fused.chain import viterbi

    path = np.empty(len(starts), np.int64)
    log_initial, log_A = (np.log(np.maximum(own, _LEAST_PROBABILITY)) for own in (initial, A))
    viterbi(log_densities, starts, log_initial, log_A, path)
    return path


def random_path(starts: Flags, initial: Floats, A: Floats, rng: np.random.Generator) -> Integers:
    from mixtura._engine.fused.chain import walk

    path = np.empty(len(starts), np.int64)
    walk(rng.random(len(path)), starts, np.vstack([A, initial]).cumsum(axis=1), path)
    return path
