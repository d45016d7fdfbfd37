"""The pass in PyTorch, over one block. Nothing here waits for the device or reads a value from it.

Arithmetic is in float64. Rows run along the last axis, as they do in the compiled pass.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mixtura._parts.normal import FARTHEST, LOG_2PI

_STRIP = 1 << 13


class TensorRows(NamedTuple):
    X: Tensor  # (rows, d), in the type that the user gave.
    weights: Tensor | None
    labels: Tensor | None
    most_gaps: int  # In any one row.

    def cut(self, rows: slice) -> "TensorRows":
        weights, labels = (None if t is None else t[rows] for t in (self.weights, self.labels))
        return TensorRows(self.X[rows], weights, labels, self.most_gaps)


class TensorTerms(NamedTuple):
    """The fields of Gaussian `Terms`, on the device."""

    constants: Tensor
    means: Tensor
    whiteners: Tensor
    noise_log_widths: Tensor

    @property
    def diagonal(self) -> bool:
        return self.whiteners.shape[1] == 1


class _Gaps(NamedTuple):
    """What is left unknown of the missing values, given each component."""

    # Covariances (K, rows, m, m), or variances (K, d, rows) where the model is diagonal.
    uncertainty: Tensor
    columns: Tensor | None  # (rows, m): the missing ones, padded with observed ones.
    log_determinants: Tensor  # (K, rows)


class Expectation(NamedTuple):
    joint: Tensor  # (states, rows)
    residuals: Tensor  # (K, d, rows), with the gaps filled in.
    gaps: _Gaps | None

    @property
    def log_density(self) -> Tensor:
        return self.joint.logsumexp(dim=0).clamp(min=-FARTHEST)

    @property
    def responsibilities(self) -> Tensor:
        """(rows, states). A row whose label names an impossible state has none."""
        return self.joint.softmax(dim=0).nan_to_num(0).T

    @property
    def most_likely(self) -> Tensor:
        return self.joint.argmax(dim=0)


def expect(rows: TensorRows, terms: TensorTerms) -> Expectation:
    """The log joint. Gaps are handled by the formulas of `_parts.gaps`."""
    X, W, K = rows.X.T.contiguous().to(torch.float64), terms.whiteners, len(terms.means)
    r, gaps = X - terms.means[..., None], None
    joint = terms.constants[:, None].repeat(1, len(rows.X))
    if rows.most_gaps:
        missing = X.isnan()
        gaps = _fill(r, missing, terms, rows.most_gaps)
        joint[:K] += (gaps.log_determinants + LOG_2PI * missing.sum(dim=0, dtype=X.dtype)) / 2
        if len(terms.noise_log_widths):
            joint[K] += terms.noise_log_widths @ missing.to(X.dtype)
    distances = (W.mT * r if terms.diagonal else W @ r).square_().sum(dim=1)
    joint[:K] -= distances.nan_to_num_(FARTHEST).clamp_(max=FARTHEST) / 2
    if rows.labels is not None:
        states = torch.arange(len(joint), device=joint.device)[:, None]
        joint.masked_fill_((rows.labels >= 0) & (rows.labels != states), -math.inf)
    return Expectation(joint, r, gaps)


def sums(rows: TensorRows, terms: TensorTerms, centres: Tensor, height: int) -> list[Tensor]:
    """See `terms.Sums`, with second moments of shape (K, height, d)."""
    if rows.weights is None:
        weights = centres.new_ones(len(rows.X))
    else:  # A masked row may hold anything, and 0 × ∞ is NaN.
        weights, rows = rows.weights, rows._replace(X=rows.X.where(rows.weights[:, None] > 0, 0))
    found, K = expect(rows, terms), len(centres)
    responsibilities = found.responsibilities.T
    gamma = weights * responsibilities
    entropy = -(gamma * responsibilities.clamp(min=1 / FARTHEST).log()).sum()
    scalars = torch.cat([gamma.sum(dim=1), torch.stack([weights @ found.log_density, entropy])])

    r = found.residuals[:K].add_((terms.means[:K] - centres)[..., None])
    weighted = gamma[:K, None] * r
    second = (weighted * r).sum(dim=2)[:, None] if height == 1 else _summed_products(weighted, r)
    if found.gaps is not None and K:
        second += _summed_uncertainty(found.gaps, gamma[:K], height, r.shape[1])
    return [scalars, weighted.sum(dim=2), second]


def _summed_products(a: Tensor, b: Tensor) -> Tensor:
    """a bᵀ. Many rows go in strips, since K long, thin products would leave most of a GPU idle."""
    if a.shape[2] <= _STRIP:
        return a @ b.mT
    end = a.shape[2] // _STRIP * _STRIP
    left, right = (t.unfold(2, _STRIP, _STRIP).transpose(1, 2) for t in (a, b))
    return (left @ right.mT).sum(dim=1) + a[..., end:] @ b[..., end:].mT


def _fill(r: Tensor, missing: Tensor, terms: TensorTerms, most_gaps: int) -> _Gaps:
    """Put the conditional means into the residuals r."""
    W = terms.whiteners
    r.masked_fill_(missing, 0)
    if terms.diagonal:
        return _Gaps(missing / W.mT**2, None, -2 * W[:, 0].log() @ missing.to(r.dtype))

    real, columns = (t[:, :most_gaps] for t in missing.T.byte().sort(dim=1, descending=True))
    both, precisions = (real[:, :, None] & real[:, None, :]).bool(), W.mT @ W
    identity = torch.eye(most_gaps, dtype=r.dtype, device=r.device)
    among_gaps = precisions[:, columns[:, :, None], columns[:, None, :]].where(both, identity)
    # `cholesky` and `cholesky_inverse` would wait for the device, to check for errors.
    factor = torch.linalg.cholesky_ex(among_gaps).L
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    C, places = inverse.mT @ inverse * both, columns.expand(len(r), -1, -1)
    pull = (precisions @ r).mT.gather(2, places)
    r.mT.scatter_add_(2, places, -(C * pull[:, :, None]).sum(dim=3))
    return _Gaps(C, columns, -2 * factor.diagonal(dim1=2, dim2=3).log().sum(dim=2))


def _summed_uncertainty(gaps: _Gaps, gamma: Tensor, height: int, d: int) -> Tensor:
    """What the gaps add to the second moments."""
    if gaps.columns is None:
        variances = (gamma[:, None] * gaps.uncertainty).sum(dim=2)
        return variances[:, None] if height == 1 else variances.diag_embed()
    # By products with a selection: a GPU's `index_add` sums in a different order each time.
    selection = (gaps.columns[..., None] == torch.arange(d, device=gamma.device)).to(gamma.dtype)
    spread = (gamma[..., None, None] * gaps.uncertainty) @ selection
    total = selection.flatten(0, 1).T @ spread.flatten(1, 2)
    return total.diagonal(dim1=1, dim2=2)[:, None] if height == 1 else total
