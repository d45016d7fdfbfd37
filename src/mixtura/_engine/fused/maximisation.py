"""The M step of one candidate's covariances: `_covariance.constraints` in compiled form."""

import math
from typing import NamedTuple

from mixtura._arrays import Flags, Floats, Integers
from mixtura._covariance.constraints import COLD_CYCLES, NUDGE, Rule
from mixtura._covariance.floor import RELATIVE_FLOOR
from mixtura._covariance.shared import SMALL_GAIN
from mixtura._engine.fused.compiler import compiled, inlined, stage
from mixtura._engine.fused.matrices import (
    add_outer_products,
    add_to_diagonal,
    assign,
    clear,
    diagonal,
    drop_correlations,
    inner_products,
    principal_axes,
    rotate_columns,
    whiten,
)
from mixtura._engine.fused.vector import (
    LANES,
    keep_loops_rolled,
    lanes,
    lanes_of,
    store,
    take_ticket,
    total,
)

OWN_SHAPE, COLUMNS_AS_AXES, OWN_AXES, SHARED_AXES, SPHERICAL, POOLED, PROPORTIONAL, EQUAL_VOLUME = (
    map(int, Rule)
)


class Constraints(NamedTuple):
    rules: Flags  # Whether each `Rule` applies.
    floor: Floats  # (d,); zero if there is none.
    ridge: float
    cycles: int


class Covariances(NamedTuple):
    """The fields of `Factored`, with matrices of shape (K, height, d)."""

    matrices: Floats
    whiteners: Floats
    log_determinants: Floats
    n_raised: Integers


class Scratch(NamedTuple):
    axes: Floats  # (K, height, d)
    matrices: Floats  # (4, height, d)
    vectors: Floats  # (2, d)
    volumes: Floats  # (K,)
    entries: Floats  # (d² + d, padded K): each entry of the matrices, and each axis's cost.


@inlined
def _of_candidate(batch: Covariances, b: int) -> Covariances:
    return Covariances(batch[0][b], batch[1][b], batch[2][b], batch[3][b])


@stage
def _floored(A: Floats, W: Floats, floor: Floats, scratch: Scratch) -> tuple[float, int]:
    """Raise A to the floor, and whiten it. Returns log |A| and the directions that were raised."""
    keep_loops_rolled()
    (height, d), floors, shortfalls = A.shape, scratch.vectors[0], scratch.vectors[1]
    n_raised, bound = 0, 0.0
    for j in range(d if height == 1 else 0):
        n_raised += A[0, j] < floor[j]
        A[0, j] = max(A[0, j], floor[j])
    log_determinant = whiten(A, W)
    for j in range(d if height > 1 and floor[0] else 0):
        floors[j] = floor[j] + RELATIVE_FLOOR * A[j, j]
        for i in range(j, d):
            bound += W[i, j] * W[i, j] * floors[j]
    if height == 1 or not floor[0] or (bound < 1 and not math.isnan(log_determinant)):
        return log_determinant, n_raised

    both, share, axes, lift = (
        scratch.matrices[0],
        scratch.matrices[1],
        scratch.matrices[2],
        scratch.matrices[3],
    )
    assign(both, 1.0, A)
    add_to_diagonal(both, floors, 1.0, 0.0)
    if math.isnan(whiten(both, W)):
        return math.nan, n_raised
    clear(share)
    add_outer_products(share, W, floors)
    trace = 0.0
    for j in range(d):
        trace += share[j, j]
    principal_axes(share, axes)
    for j in range(d):
        shortfalls[j] = max(2 * trace * share[j, j] - 1, 0.0)
        n_raised += shortfalls[j] > 0
    inner_products(W, axes, share)
    inner_products(both, share, lift)
    add_outer_products(A, lift, shortfalls)
    return whiten(A, W), n_raised


@stage
def _pool(S: Floats, N: Floats, volumes: Floats, pooled: Floats) -> None:
    """pooled ← Σ_k π_k S_k / λ_k"""
    keep_loops_rolled()
    n = 0.0
    for k in range(len(S)):
        n += N[k]
    clear(pooled)
    for k in range(len(S)):
        share = N[k] / n / volumes[k]
        for i in range(S.shape[1]):
            for j in range(S.shape[2]):
                pooled[i, j] += share * S[k, i, j]


@inlined
def _turn(S: Floats, axes: Floats, scratch: Scratch) -> None:
    """S ← Dᵀ S D"""
    inner_products(S, axes, scratch.matrices[0])
    inner_products(axes, scratch.matrices[0], S)


@inlined
def _rotate_all(entries: Floats, d: int, K: int, p: int, q: int, cos: float, sin: float) -> None:
    """`rotate`, with vector lanes that run over the matrices. Only the lower halves are kept."""
    for k in range(0, K, LANES):
        pp, pq = lanes(entries, p * d + p, k), lanes(entries, max(p, q) * d + min(p, q), k)
        qq = lanes(entries, q * d + q, k)
        for i in range(d):
            ip, iq = max(i, p) * d + min(i, p), max(i, q) * d + min(i, q)
            a, b = lanes(entries, ip, k), lanes(entries, iq, k)
            store(entries, ip, k, cos * a + sin * b)
            store(entries, iq, k, cos * b - sin * a)
        store(entries, p * d + p, k, cos * cos * pp + 2 * cos * sin * pq + sin * sin * qq)
        store(entries, q * d + q, k, sin * sin * pp - 2 * cos * sin * pq + cos * cos * qq)
        between = cos * sin * (qq - pp) + (cos * cos - sin * sin) * pq
        store(entries, max(p, q) * d + min(p, q), k, between)


@stage
def _turn_to_shared_axes(
    S: Floats, N: Floats, equal_volumes: bool, cycles: int, scratch: Scratch
) -> None:
    """From the axes in scratch.axes[0], which end as the best. S ends along them."""
    keep_loops_rolled()
    (K, d, _), axes, entries = S.shape, scratch.axes[0], scratch.entries
    seats, costs = d + d % 2 - 1, entries[d * d :]
    for i in range(len(entries)):
        store(entries, i, (K - 1) // LANES * LANES, lanes_of(0.0))
    for k in range(K):
        _turn(S[k], axes, scratch)
        for i in range(d):
            for j in range(i + 1):
                entries[i * d + j, k] = S[k, i, j]
    for _ in range(cycles):
        largest = 0.0
        for k in range(K):
            log_volume = 0.0
            for j in range(d if equal_volumes else 0):
                log_volume += math.log(entries[j * d + j, k]) / d
            for j in range(d):
                costs[j, k] = N[k] * math.exp(log_volume) / entries[j * d + j, k]
        for pair in range(seats * (seats + 1) // 2):  # In the order of `shared._disjoint_pairs`.
            turn, i = divmod(pair, (seats + 1) // 2)
            p, q = (i - turn) % seats, (-i - turn) % seats if i else seats
            if q == d:
                continue
            a = b = 0.0
            for k in range(0, K, LANES):
                contrast = lanes(costs, p, k) - lanes(costs, q, k)
                a += total(contrast * (lanes(entries, p * d + p, k) - lanes(entries, q * d + q, k)))
                b += total(contrast * lanes(entries, max(p, q) * d + min(p, q), k))
            angle = math.atan2(-b, -a / 2) / 2 if b else 0.0
            cos, sin, largest = math.cos(angle), math.sin(angle), max(largest, angle * angle)
            rotate_columns(axes, p, q, cos, sin)
            _rotate_all(entries, d, K, p, q, cos, sin)
        if largest < SMALL_GAIN:
            break
    for k in range(K):
        clear(S[k])
        for j in range(d):
            S[k, j, j] = entries[j * d + j, k]


@stage
def _share_shape(S: Floats, N: Floats, cycles: int, scratch: Scratch) -> None:
    """Σ_k = λ_k C, from the λ in scratch.volumes. With no cycles they stay as they are."""
    keep_loops_rolled()
    (K, height, d), volumes = S.shape, scratch.volumes
    C, W, precision = scratch.matrices[0], scratch.matrices[1], scratch.matrices[2]
    _pool(S, N, volumes, C)
    for cycle in range(cycles):
        if math.isnan(whiten(C, W)):
            break  # C stays singular, for the floor to mend or the likelihood to refuse.
        largest = 0.0
        inner_products(W, W, precision)
        for k in range(K):
            trace = 0.0
            for i in range(height):
                for j in range(d):
                    trace += precision[i, j] * S[k, i, j] / d
            largest, volumes[k] = max(largest, (trace / volumes[k] - 1) ** 2), trace
        if cycle == cycles - 1 or largest < SMALL_GAIN:
            break
        _pool(S, N, volumes, C)
    for k in range(K):
        assign(S[k], volumes[k], C)


@stage
def _equalise_volumes(S: Floats, N: Floats, scratch: Scratch) -> None:
    keep_loops_rolled()
    weighted = n = 0.0
    for k in range(len(S)):
        scratch.volumes[k] = math.exp(whiten(S[k], scratch.matrices[0]) / S.shape[2])
        weighted, n = weighted + N[k] * scratch.volumes[k], n + N[k]
    for k in range(len(S)):
        assign(S[k], weighted / n / scratch.volumes[k], S[k])


@stage
def maximise(
    N: Floats,
    constraints: Constraints,
    previous: Covariances,
    warm: bool,
    found: Covariances,
    scratch: Scratch,
) -> None:
    """The first len(N) of `found.matrices` hold the scatters, and end as the covariances."""
    keep_loops_rolled()
    K, rules, floor = len(N), constraints.rules, constraints.floor
    S, W, axes, variances = found.matrices[:K], found.whiteners, scratch.axes, scratch.vectors[0]
    _, height, d = S.shape
    cycles = constraints.cycles if warm else max(constraints.cycles, COLD_CYCLES)
    for k in range(K):
        add_to_diagonal(S[k], floor, NUDGE * rules[PROPORTIONAL], constraints.ridge)
        if rules[COLUMNS_AS_AXES]:
            drop_correlations(S[k])
        if rules[OWN_SHAPE]:
            _, found.n_raised[k] = _floored(S[k], W[k], floor, scratch)
        if rules[OWN_AXES] and height > 1:
            assign(scratch.matrices[0], 1.0, S[k])
            principal_axes(scratch.matrices[0], axes[k])
            _turn(S[k], axes[k], scratch)  # This keeps the digits of the small variances.
            drop_correlations(S[k])
        if rules[SPHERICAL]:
            mean = 0.0
            for j in range(d):
                mean += diagonal(S[k], j) / d
            clear(S[k])
            add_to_diagonal(S[k], floor, 0.0, mean)
        scratch.volumes[k] = 1

    if rules[SHARED_AXES] and height > 1:
        _pool(previous.matrices[:K] if warm else S, N, scratch.volumes, scratch.matrices[0])
        principal_axes(scratch.matrices[0], axes[0])
        _turn_to_shared_axes(S, N, rules[EQUAL_VOLUME], cycles, scratch)
    for k in range(K if warm and rules[PROPORTIONAL] else 0):
        scratch.volumes[k] = math.exp(previous.log_determinants[k] / d)
    if rules[POOLED] or rules[PROPORTIONAL]:
        _share_shape(S, N, cycles * rules[PROPORTIONAL], scratch)
    if rules[EQUAL_VOLUME]:
        _equalise_volumes(S, N, scratch)

    for k in range(K):
        if (rules[OWN_AXES] or rules[SHARED_AXES]) and height > 1:
            for j in range(d):
                variances[j], S[k, j, j] = S[k, j, j], 0
            add_outer_products(S[k], axes[k * rules[OWN_AXES]], variances)
        if rules[OWN_SHAPE]:
            found.log_determinants[k] = whiten(S[k], W[k])
        else:
            found.log_determinants[k], found.n_raised[k] = _floored(S[k], W[k], floor, scratch)


@compiled
def maximise_each(
    counts: Floats,
    rules: Flags,
    floors: Floats,
    cycles: int,
    previous: Covariances,
    warm: bool,
    batch: Covariances,
    tickets: Integers,
    scratch: Scratch,
) -> None:
    """Take candidates until none is left. Their last places mirror the first if they are unused."""
    keep_loops_rolled()
    while True:
        b = take_ticket(tickets)
        if b >= len(counts):
            return
        K, found = counts.shape[1], _of_candidate(batch, b)
        while K > 1 and counts[b, K - 1] == 0:
            K -= 1
        constraints = Constraints(rules[b], floors[b], 0.0, cycles)
        maximise(counts[b][:K], constraints, _of_candidate(previous, b), warm, found, scratch)
        for k in range(K, counts.shape[1]):
            assign(found.matrices[k], 1.0, found.matrices[0])
            assign(found.whiteners[k], 1.0, found.whiteners[0])
            found.log_determinants[k] = found.log_determinants[0]
            found.n_raised[k] = found.n_raised[0]
