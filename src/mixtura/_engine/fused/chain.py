"""The recursions of a Markov chain (Rabiner 1989). Rows are in time order, along the last axis."""

from mixtura._arrays import Flags, Floats, Integers
from mixtura._engine.fused.compiler import compiled


@compiled
def forward_backward(
    b: Floats,
    starts: Flags,
    weights: Floats,
    initial: Floats,
    A: Floats,
    gamma: Floats,
    c: Floats,
    xi: Floats,
    beta: Floats,
    ahead: Floats,
) -> None:
    """Fill γ, c_t = p(x_t | x_<t) and ξ_jk = Σ_t w_t p(z_t = j, z_t+1 = k | x), from b = p(x | z).

    α is scaled to sum to 1 at every step, and β by the same c, so no length of series underflows.
    """
    K, n = len(initial), len(starts)
    for t in range(n):
        total = 0.0
        for k in range(K):
            prior = initial[k]
            if not starts[t]:
                prior = 0.0
                for j in range(K):
                    prior += gamma[j, t - 1] * A[j, k]
            gamma[k, t] = prior * b[k, t]
            total += gamma[k, t]
        c[t], inverse = total, 1 / total
        for k in range(K):
            gamma[k, t] *= inverse
    for t in range(n - 1, -1, -1):
        if t == n - 1 or starts[t + 1]:
            for k in range(K):
                beta[k] = 1.0
            continue
        inverse = 1 / c[t + 1]
        for k in range(K):
            ahead[k] = b[k, t + 1] * inverse * beta[k]
        for j in range(K):
            total, share = 0.0, weights[t] * gamma[j, t]
            for k in range(K):
                onward = A[j, k] * ahead[k]
                total += onward
                xi[j, k] += share * onward
            beta[j] = total
            gamma[j, t] *= total


@compiled
def viterbi(
    delta: Floats, starts: Flags, log_initial: Floats, log_A: Floats, path: Integers
) -> None:
    """Fill the likeliest path. `delta` comes as log p(x | z), and leaves as the best log joints."""
    K, n = delta.shape
    for t in range(n):
        highest = -1e308
        for k in range(K):
            best = log_initial[k] if starts[t] else delta[0, t - 1] + log_A[0, k]
            for j in range(1, 1 if starts[t] else K):
                best = max(best, delta[j, t - 1] + log_A[j, k])
            delta[k, t] += best
            highest = max(highest, delta[k, t])
        for k in range(K):
            delta[k, t] -= highest  # So that a long series loses no digits.
    for t in range(n - 1, -1, -1):
        best, path[t] = -1e308, 0
        for j in range(K):
            own = delta[j, t] + (0.0 if t == n - 1 or starts[t + 1] else log_A[j, path[t + 1]])
            if own > best:
                best, path[t] = own, j


@compiled
def walk(draws: Floats, starts: Flags, bounds: Floats, path: Integers) -> None:
    """Fill a random path. `bounds` are the cumulated transitions, and then the initial ones."""
    K = bounds.shape[1]
    for t in range(len(path)):
        j, k = K if starts[t] else path[t - 1], 0
        while k < K - 1 and draws[t] >= bounds[j, k]:
            k += 1
        path[t] = k
