"""PyTorch's paddings in the words of an architecture file, and back."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

#: The cells before and after each spatial axis.
Pads = list[tuple[int, int]]


@dataclass(frozen=True)
class Window:
    """A box that slides over a map with these ``lengths``. Each field has an entry for each spatial axis."""

    lengths: Sequence[int]
    size: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int]

    def _extents(self) -> list[int]:
        return [(size - 1) * step + 1 for size, step in zip(self.size, self.dilation, strict=True)]

    def sites(self, pads: Pads) -> list[int]:
        """The output's length on each axis."""
        axes = zip(self.lengths, pads, self._extents(), self.stride, strict=True)
        return [(length + sum(pad) - extent) // stride + 1 for length, pad, extent, stride in axes]

    def pads_from(self, starts: Sequence[int]) -> Pads:
        """The pads for ⌈length / stride⌉ sites, if the first window starts at these positions, which are 0 or less."""
        axes = zip(self.lengths, starts, self._extents(), self.stride, strict=True)
        return [
            (-start, max(0, (length - 1) // stride * stride + start + extent - length))
            for length, start, extent, stride in axes
        ]

    def same_pads(self) -> Pads:
        """Those of ``"same"`` and ``"circular"``."""
        totals = [after for _, after in self.pads_from([0] * len(self.lengths))]
        return [(total // 2, total - total // 2) for total in totals]

    def padding(self, pads: Pads, is_circular: bool) -> Any:
        """The value of ``padding`` that reads the same cells as ``pads`` do, or ``None``."""
        before = [before for before, _ in pads]
        if min(before) < 0:
            return None
        if not is_circular and self.sites(pads) == self.sites([(pad, pad) for pad in before]):
            return before if any(before) else "valid"
        same = self.same_pads()
        if before == [before for before, _ in same] and self.sites(pads) == self.sites(same):
            return "circular" if is_circular else "same"
        return None

    def offsets(self, pads: Pads) -> list[list[int]] | None:
        """The same cells as a list of taps, which can be anywhere, but give ⌈length / stride⌉ sites."""
        if self.sites(pads) != self.sites(self.same_pads()):
            return None
        axes = zip(self.size, self.dilation, pads, strict=True)
        along = [[tap * step - before for tap in range(size)] for size, step, (before, _) in axes]
        return [list(offset) for offset in itertools.product(*along)]
