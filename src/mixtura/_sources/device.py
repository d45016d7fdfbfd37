"""The pass in PyTorch. Rows stay on the device in their own type; arithmetic is in float64."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mixtura._arrays import Floats
from mixtura._data.source import LocalSource, Result
from mixtura._inputs import check_finite
from mixtura._kernel.block import Block
from mixtura._kernel.layout import Terms
from mixtura._model.statistics import Statistics
from mixtura._model.terms import LOG_2PI

# Entries of the (K, rows, d) residuals of one block: within a CPU's cache, or enough to fill a GPU.
_CPU_ENTRIES, _GPU_ENTRIES = 1 << 19, 1 << 25
_FARTHEST = 1e300


class _Rows(NamedTuple):
    X: Tensor
    weights: Tensor | None
    labels: Tensor | None
    most_gaps: int  # In any one row.


class _Expectation(NamedTuple):
    joint: Tensor  # (states, rows)
    residuals: Tensor  # (K, rows, d), with the gaps filled in.
    gaps: Tensor | None  # (rows, m): the missing columns, padded with observed ones.
    uncertainty: (
        Tensor | None
    )  # Their conditional covariance (K, rows, m, m), or variances (K, rows, d).


@dataclass(frozen=True)
class TorchSource:
    host: LocalSource  # For the survey and the sample, which the CPU handles.
    parts: Sequence[_Rows]
    gives_tensors: bool

    @staticmethod
    def of(rows: Block, device: Any, tensor: Tensor | None) -> "TorchSource":
        """`tensor` holds the same rows, if they came as one."""
        device = _checked(tensor.device if device is None and tensor is not None else device)
        host, parts, start = LocalSource.of(rows), [], 0
        for block in host.blocks:
            if tensor is None:
                X = torch.asarray(
                    block.X.copy() if min(block.X.strides) < 0 else block.X,
                    device=device,
                    copy=None if block.X.flags.writeable else True,
                )
            else:
                X = tensor.detach()[start : start + len(block)].to(device)
            extras = (
                None if part is None else torch.tensor(part.copy(), device=device)
                for part in (block.weights, block.labels)
            )
            most_gaps = int(X.isnan().count_nonzero(dim=1).max()) if block.has_gaps else 0
            parts.append(_Rows(X, *extras, most_gaps))  # type: ignore[arg-type, call-arg]
            start += len(block)
        return TorchSource(host, parts, tensor is not None)

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return self.host.map(function, *arguments)

    def statistics(self, terms: Terms, centres: Floats, height: int) -> Statistics:
        model, (K, d) = self._on_device(terms), centres.shape
        (shift,) = self._on_device([terms.means[:K] - centres])
        scalars = shift.new_zeros(len(terms.constants) + 2)
        first, second = shift.new_zeros(K, d), shift.new_zeros(K, height, d)
        for rows in self._blocks(terms):
            weights = shift.new_ones(len(rows.X)) if rows.weights is None else rows.weights
            X = torch.where(weights[:, None] > 0, rows.X, 0)  # A masked row may hold anything.
            found = _expect(rows._replace(X=X), *model)
            log_density, responsibilities = found.joint.logsumexp(dim=0), found.joint.softmax(dim=0)
            gamma = weights * responsibilities
            scalars[:-2] += gamma.sum(dim=1)
            scalars[-2] += weights @ log_density
            scalars[-1] -= torch.xlogy(gamma, responsibilities).sum()
            if K:
                r = found.residuals + shift[:, None]
                weighted = gamma[:K, :, None] * r
                first += weighted.sum(dim=1)
                second += (
                    (weighted * r).sum(dim=1, keepdim=True) if height == 1 else weighted.mT @ r
                )
                _add_uncertainty(second, gamma[:K], found)
        return Statistics(*(field.cpu().numpy() for field in (scalars, first, second)))

    def scores(self, terms: Terms, field: str) -> Any:
        for block in self.host.blocks:
            check_finite(block.extent.extremes, None)
        model, score = self._on_device(terms), _SCORES[field]
        scores = torch.cat([score(_expect(rows, *model).joint) for rows in self._blocks(terms)])
        return scores if self.gives_tensors else scores.cpu().numpy()

    def _on_device(self, arrays: Sequence[Floats]) -> list[Tensor]:
        return [torch.tensor(array, device=self.parts[0].X.device) for array in arrays]

    def _blocks(self, terms: Terms) -> Iterator[_Rows]:
        for part in self.parts:
            entries = _CPU_ENTRIES if part.X.device.type == "cpu" else _GPU_ENTRIES
            width = max(part.X.shape[1], part.most_gaps**2 if terms.whiteners.shape[1] > 1 else 0)
            size = max(entries // (len(terms.means) * width), 16)
            for start in range(0, max(len(part.X), 1), size):
                X, weights, labels = (
                    None if t is None else t[start : start + size] for t in part[:3]
                )
                yield _Rows(X.to(torch.float64), weights, labels, part.most_gaps)  # type: ignore[union-attr]


_SCORES: dict[str, Callable[[Tensor], Tensor]] = {
    "log_density": lambda joint: joint.logsumexp(dim=0),
    "responsibilities": lambda joint: joint.softmax(dim=0).T,
    "most_likely": lambda joint: joint.argmax(dim=0),
}


def _checked(device: Any) -> torch.device:
    try:
        torch.zeros(1, dtype=torch.float64, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise ValueError(
            f"PyTorch cannot compute in float64 on the device {str(device)!r} ({cause}); choose another, or none."
        ) from None
    return torch.device(device)


def _expect(
    rows: _Rows, constants: Tensor, means: Tensor, W: Tensor, noise_log_widths: Tensor
) -> _Expectation:
    """The log joint. Gaps are handled as in the compiled pass: see `_kernel.gaps`."""
    r, missing, diagonal = rows.X - means[:, None], rows.X.isnan(), W.shape[1] == 1
    joint, gaps, uncertainty = constants[:, None].repeat(1, len(rows.X)), None, None
    if rows.most_gaps:
        r = r.masked_fill(missing, 0)
        if diagonal:
            uncertainty, log_determinants = missing / W**2, -2 * (missing * W.log()).sum(dim=2)
        else:
            gaps = missing.to(torch.int8).argsort(dim=1, descending=True)[:, : rows.most_gaps]
            uncertainty, log_determinants = _fill(r, W.mT @ W, gaps, missing.gather(1, gaps))
        joint[: len(means)] += (log_determinants + LOG_2PI * missing.to(r.dtype).sum(dim=1)) / 2
        if len(noise_log_widths):
            joint[-1] += (missing * noise_log_widths).sum(dim=1)
    whitened = r * W if diagonal else r @ W.mT
    joint[: len(means)] -= (
        whitened.square().sum(dim=2).nan_to_num(_FARTHEST).clamp(max=_FARTHEST) / 2
    )
    if rows.labels is not None:
        states = torch.arange(len(joint), device=joint.device)[:, None]
        joint.masked_fill_((rows.labels >= 0) & (rows.labels != states), -math.inf)
    return _Expectation(joint, r, gaps, uncertainty)


def _fill(r: Tensor, precisions: Tensor, gaps: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Put the conditional means into r. Returns the conditional covariances C and log |C|."""
    both = real[:, :, None] & real[:, None, :]
    identity = torch.eye(gaps.shape[1], dtype=r.dtype, device=r.device)
    factor = torch.linalg.cholesky(
        torch.where(both, precisions[:, gaps[:, :, None], gaps[:, None, :]], identity)
    )
    C, places = torch.cholesky_inverse(factor) * both, gaps.expand(len(r), -1, -1)
    pull = (r @ precisions).gather(2, places)
    r.scatter_add_(2, places, -(C @ pull[..., None])[..., 0])
    return C, -2 * factor.diagonal(dim1=2, dim2=3).log().sum(dim=2)


def _add_uncertainty(second: Tensor, gamma: Tensor, found: _Expectation) -> None:
    if found.uncertainty is None:
        return
    if found.gaps is None:
        variances = second[:, 0] if second.shape[1] == 1 else second.diagonal(dim1=1, dim2=2)
        variances += (gamma[..., None] * found.uncertainty).sum(dim=1)
    else:
        cells = found.gaps[:, :, None] * second.shape[2] + found.gaps[:, None, :]
        weighted = gamma[..., None, None] * found.uncertainty
        second.view(len(second), -1).index_add_(1, cells.flatten(), weighted.flatten(1))
