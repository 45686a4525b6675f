"""The host memory that stands for a card's global memory."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.kernels.emulator.layout import MAX_ACCESS_BYTES


class Memory:
    """The ranges `(address, size_bytes)` that a kernel may touch. Overlapping ones are merged."""

    def __init__(self, ranges: Iterable[tuple[int, int]]) -> None:
        self.regions: list[list[int]] = []
        for start, size_bytes in sorted(ranges):
            if start < 0 or size_bytes < 0:
                raise ValueError(f"a buffer cannot have {size_bytes} bytes at address {start}")
            if self.regions and start < sum(last := self.regions[-1]):
                last[1] = max(last[1], start + size_bytes - last[0])
            elif size_bytes:
                self.regions.append([start, size_bytes])

    @cached_property
    def rows(self) -> Array:
        """A row for each region: its start, its end, and where it starts in `unwritten`."""
        rows, used = [], 0
        for start, size_bytes in self.regions:
            used += (start - used) % MAX_ACCESS_BYTES
            rows.append((start, start + size_bytes, used))
            used += size_bytes
        return np.array([(0, 0, 0), *rows], np.int64)

    @cached_property
    def unwritten(self) -> Array:
        """1 for each byte that a kernel must not read yet. A checked launch keeps it up to date."""
        start, end, first = self.rows[-1]
        return np.zeros(first + end - start, np.uint8)

    def mark_unwritten(self, address: int, size_bytes: int) -> None:
        start, _, first = self.rows[np.searchsorted(self.rows[:, 0], address, "right") - 1]
        self.unwritten[first + address - start :][:size_bytes] = 1


def aligned_bytes(size_bytes: int, fill: int) -> Array:
    """Aligned to 256 bytes, as a card's allocations are."""
    padded = np.full(size_bytes + 256, fill, np.uint8)
    return padded[-padded.ctypes.data % 256 :][:size_bytes]


def aligned_copy(array: Array) -> Array:
    aligned = aligned_bytes(array.nbytes, 0).view(array.dtype).reshape(array.shape)
    aligned[...] = array
    return aligned
