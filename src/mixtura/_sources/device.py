"""Rows on a PyTorch device. They are moved there once, and stay in their own type."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mixtura._arrays import Floats
from mixtura._batch import joined, take
from mixtura._data.source import LocalSource, Result
from mixtura._engine.results import Totals
from mixtura._engine.tensors import TensorRows, TensorTerms, expect, sums
from mixtura._engine.terms import Terms, is_gaussian, totals_from
from mixtura._inputs import check_finite
from mixtura._parts.model import Estimate, Model
from mixtura._rows import Block

# Entries of one block's largest tensor: within a CPU's cache, or enough to fill a GPU.
_CPU_ENTRIES, _GPU_ENTRIES = 1 << 18, 1 << 25


@dataclass(frozen=True)
class TorchSource:
    host: LocalSource  # For the survey and the sample, which the CPU handles.
    parts: Sequence[TensorRows]
    device: torch.device
    home: torch.device | None  # Where the rows came from, if as a tensor. Scores go there.
    is_local = False

    @staticmethod
    def of(rows: Block, device: Any, tensor: Tensor | None) -> "TorchSource":
        """`tensor` holds the same rows, if they came as one."""
        home = None if tensor is None else tensor.device
        device, host = _checked(home if device is None else device), LocalSource.of(rows)
        if tensor is None:
            tables: Sequence[Tensor] = [_as_tensor(block.X) for block in host.blocks]
        else:
            tables = tensor.detach().split([len(block) for block in host.blocks])
        parts = [_moved(X, block, device) for X, block in zip(tables, host.blocks, strict=True)]
        return TorchSource(host, parts, device, home)

    def map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return self.host.map(function, *arguments)

    def mapped(self, function: Callable[..., Block], *arguments: Sequence[Any]) -> "TorchSource":
        """The function may change the rows' weights, but not their values."""
        host = self.host.mapped(function, *arguments)
        pairs = zip(self.parts, host.blocks, strict=True)
        parts = [_moved(part.X, block, self.device) for part, block in pairs]
        return TorchSource(host, parts, self.device, self.home)

    def expect(self, model: Model, estimate: Estimate, statistics: bool = True) -> Totals:
        if not self._can_run(model):
            return self.host.expect(model, estimate, statistics)
        return totals_from(self._sums, model, estimate, statistics)

    def _sums(self, batch: Terms, centres: Floats) -> tuple[Floats, Floats, Floats]:
        found = []
        for b, own in enumerate(centres):
            terms, about = self._moved_terms(take(batch, b)), torch.tensor(own, device=self.device)
            parts = (
                sums(rows, terms, about, terms.whiteners.shape[1]) for rows in self._blocks(terms)
            )
            totals = next(parts)
            for part in parts:
                totals = list(map(torch.add, totals, part))
            found.append(tuple(total.contiguous().cpu().numpy()[None] for total in totals))
        return joined(found)

    def _can_run(self, model: Model) -> bool:
        """Other models, such as the factor analysers of a search, have their passes on the CPU."""
        return is_gaussian(model, self.parts[0].X.shape[1])

    def scores(self, model: Model, estimate: Estimate, field: str) -> Any:
        if not self._can_run(model) or any(own.faults is not None for own in self.host.blocks):
            found = self.host.scores(model, estimate, field)
            return _sent(torch.from_numpy(found), self.home) if self.home else found
        for block in self.host.blocks:
            check_finite(block.extent.extremes, None)
        terms = self._moved_terms(take(Terms.of(model, estimate), 0))
        home = self.home or torch.device("cpu")
        # A block at a time, so that a table for the host is never whole on the device.
        parts = [_sent(getattr(expect(rows, terms), field), home) for rows in self._blocks(terms)]
        table = torch.cat(parts)
        if field == "most_likely":
            table[torch.from_numpy(np.concatenate([own.empty for own in self.host.blocks]))] = -1
        return table if self.home else table.numpy()

    def _moved_terms(self, terms: Terms) -> TensorTerms:
        return TensorTerms(*(torch.tensor(array, device=self.device) for array in terms[:4]))

    def _blocks(self, terms: TensorTerms) -> Iterator[TensorRows]:
        entries = _CPU_ENTRIES if self.device.type == "cpu" else _GPU_ENTRIES
        for part in self.parts:
            per_row = terms.means.numel() * (1 if terms.diagonal else max(part.most_gaps, 1))
            size = max(entries // per_row, 16)
            for start in range(0, max(len(part.X), 1), size):
                yield part.cut(slice(start, start + size))


def _as_tensor(array: np.ndarray) -> Tensor:
    """On the CPU, with no copy if PyTorch can follow the array's strides."""
    if any(step < 0 or step % array.itemsize for step in array.strides):
        array = array.copy()
    with warnings.catch_warnings():  # The pass only reads it.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def _moved(X: Tensor, block: Block, device: torch.device) -> TensorRows:
    weights, labels = (
        None if values is None else _as_tensor(values).to(device)
        for values in (block.weights, block.labels)
    )
    # Rows of no weight count too, since they are still given scores.
    most_gaps = np.isnan(block.X).sum(axis=1).max() if block.unweighted.has_gaps else 0
    return TensorRows(X.to(device), weights, labels, int(most_gaps))


def _checked(device: Any) -> torch.device:
    try:
        torch.zeros(1, dtype=torch.float64, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(
            f"PyTorch cannot compute in float64 on the device {str(device)!r} ({cause}); "
            "choose another, or none."
        ) from None
    return torch.device(device)


def _sent(scores: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return the scores on a device. Apple's has no float64."""
    if device.type == "mps" and scores.is_floating_point():
        scores = scores.float()
    return scores.to(device)
