"""Quasi-Newton acceleration of EM (after Jamshidian and Jennrich 1997), with limited memory.

An EM step is the gradient of the likelihood, scaled by the inverse of the complete-data
information. L-BFGS learns the curvature that this scaling misses. It works on the statistics,
before the M step, so a leap keeps to the model's constraints and serves any part.
"""

from typing import NamedTuple

import numpy as np

from mixtura._arrays import Flags, Floats
from mixtura._batch import along, flat, leaves, shaped
from mixtura._parts.model import Model, Statistics

_MOST_PAIRS, _MOST_ROUGH_PAIRS = 8, 3  # More than three pay only close to the optimum.
_MOST_NUMBERS = 1 << 22  # In a candidate's pairs; a very large model gets fewer.
RADIUS = 0.3  # The furthest leap past the EM step, in a typical component's standard deviations.


class _Pair(NamedTuple):
    """What one iteration changed. Each is (B, statistics), and ρ is (B,)."""

    s: Floats  # The change of the point.
    y: Floats  # The change of the EM step.
    dual_s: Floats  # Those times the information.
    dual_y: Floats
    rho: Floats  # One over the curvature, or zero if the pair is not to be used.


class Memory(NamedTuple):
    point: Floats  # The statistics that the last estimate was made from.
    step: Floats  # From there to those of its E step.
    pairs: tuple[_Pair, ...]  # The newest first.

    def forgotten(self, failed: Flags) -> "Memory":
        if failed.all():
            return self._replace(pairs=())
        pairs = (pair._replace(rho=pair.rho * ~failed) for pair in self.pairs)
        return self._replace(pairs=tuple(pairs))


def n_pairs(model: Model, n_statistics: int) -> int:
    return min(_MOST_ROUGH_PAIRS if model.rough else _MOST_PAIRS, _MOST_NUMBERS // n_statistics + 1)


def propose(
    model: Model, origin: Statistics, found: Statistics, memory: Memory | None
) -> tuple[Statistics, Flags, Memory]:
    """Statistics likely to beat those that the E step found, and which candidates have any."""
    point, target = flat(origin), flat(found)
    step = target - point
    if memory is None:
        return found, np.zeros(len(point), bool), Memory(point, step, ())

    information = _information(model, origin)
    s, y = point - memory.point, step - memory.step
    weighted_s = information * s
    curvature = -np.vecdot(weighted_s, y)
    concave = curvature > 0
    rho = np.where(concave, 1 / curvature, 0)
    most = n_pairs(model, s.shape[1])
    pairs = (_Pair(s, y, weighted_s, information * y, rho), *memory.pairs)[:most]

    leap = _two_loops(step, pairs) - step
    if not concave.all():  # On a plateau, keep going, and faster.
        leap += 2 * (~concave & (np.vecdot(weighted_s, step) > 0))[:, None] * s
    length = np.sqrt(np.vecdot(information * leap, leap) * model.sizes / found.counts.sum(axis=1))
    leaps = (length > 0) & (length < np.inf)
    leap *= np.minimum(RADIUS / length, 1)[:, None]
    if not leaps.all():
        leap[~leaps] = 0
    return (
        _restrained(model, shaped(target + leap, found), found),
        leaps,
        Memory(point, step, pairs),
    )


def _two_loops(step: Floats, pairs: tuple[_Pair, ...]) -> Floats:
    """The L-BFGS step (Nocedal 1980), whose first guess at the inverse Hessian is EM's."""
    alphas = []
    for pair in pairs:
        alphas.append(pair.rho * np.vecdot(pair.dual_s, step))
        step = step + alphas[-1][:, None] * pair.y
    for pair, alpha in zip(pairs[::-1], alphas[::-1], strict=True):
        step += (alpha + pair.rho * np.vecdot(pair.dual_y, step))[:, None] * pair.s
    return step


def _information(model: Model, at: Statistics) -> Floats:
    """The diagonal of the complete-data information: 1 / N for a count, N / scale² otherwise."""
    N = at.counts[:, : model.K]
    scales = leaves(
        tuple(part.scales(own) for part, own in zip(model.parts, at.parts, strict=True))
    )
    return flat((1 / (at.counts + 1e-9), *(along(N, scale) / np.square(scale) for scale in scales)))


def _restrained(model: Model, leap: Statistics, step: Statistics) -> Statistics:
    parts = map(lambda part, *own: part.restrained(*own), model.parts, leap.parts, step.parts)
    return Statistics(np.maximum(leap.counts, step.counts / 10), tuple(parts))
