"""Memory that checks each access: bounds, alignment, unwritten words and races.

Two accesses to a word race if different threads make them, one of them writes, and nothing orders
them. For each word and each kind of access there is one record, which covers all such accesses
that are not yet known to be ordered: one thread, how widely the others are spread around it, and
the time of the latest. So the verdict does not hang on the order in which threads happen to run.

A word here has 16 bits, as two threads may each own a float16 of the same 32.
"""

from collections.abc import Sequence

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.base.jit import jit
from sutro_check.kernels.plan import WARP

READ, WRITE, ATOMIC_READ, ATOMIC_WRITE, RELEASE = range(5)
"""Kinds of access. A release is an atomic write that orders others, and is not recorded itself."""

WORD = np.dtype(np.uint16)
_WORD_BYTES = WORD.itemsize

_THREAD, _WARP, _BLOCK, _GRID = range(4)
_PROBLEMS = (
    "out of bounds",
    "misaligned",
    "read of a word that nothing has written",
    "race with an earlier read",
    "race with an earlier write",
    "race with an earlier atomic read",
    "race with an earlier atomic write",
)
_BOUNDS, _ALIGNMENT, _UNWRITTEN, _RACE = range(4)


class Fault(Exception):
    """The kernel did something whose result on a card is undefined."""


class Order:
    """What one block knows to have happened. An access is ordered if it is older than a limit."""

    def __init__(self, block: int, threads: int, touched: Ints, now: int) -> None:
        self.block = block
        self.launched = now
        self.touched = touched
        """When each block last reached global memory. All blocks share this array."""
        self.blocks = np.full(len(touched), now)
        """The limit for each block's accesses. This block's own is its last barrier."""
        self.warps = np.full(threads // WARP, now)
        """The limit for accesses within each of this block's warps."""
        self.acquired = self.blocks.copy()
        """What single threads have learnt from atomics. The rest learn it at the next barrier."""


class Memory:
    """Several arrays, far apart in one address space, so that no overrun reaches a neighbour."""

    def __init__(self, sizes_bytes: Sequence[int], address_bits: int) -> None:
        self._address_bits = address_bits
        self._sizes = np.array([0, *sizes_bytes])  # nothing lives at address 0
        self._starts = np.cumsum([0, *-(-self._sizes // _WORD_BYTES)])
        self._words = np.zeros(self._starts[-1], WORD)
        self._written = np.zeros(len(self._words), bool)
        self._records = np.zeros((len(self._words), RELEASE, 3), np.int64)
        self.changes = 0
        """How often a word has taken a new value, which tells waiting from deadlock."""

    def address(self, index: int) -> int:
        return (index + 1) << self._address_bits

    def view(self, index: int) -> Array:
        """An array's bytes, to use between launches."""
        return self._words[self._starts[index + 1] :].view(np.uint8)[: self._sizes[index + 1]]

    def fill(self, index: int, array: Array, written: bool) -> None:
        self.view(index)[:] = np.frombuffer(array.tobytes(), np.uint8)
        self._written[self._starts[index + 1] : self._starts[index + 2]] = written

    def last_write(self, index: int, offsets_bytes: Ints) -> int:
        """When any of these words of an array was last written."""
        words = self._starts[index + 1] + offsets_bytes // _WORD_BYTES
        return int(self._records[words, WRITE, 2].max())

    def access(
        self,
        kind: int,
        addresses: Ints,
        data: Array,
        active: Array,
        order: Order,
        now: int,
    ) -> None:
        """Move `data`, which has a row for each thread, to or from memory for the active ones."""
        problem, thread, changes = _access(
            kind,
            addresses,
            data.view(WORD),
            active,
            (self._address_bits, self._starts, self._sizes),
            (self._words, self._written, self._records),
            (order.block, order.launched, order.blocks, order.warps, order.touched),
            now,
        )
        self.changes += changes
        if problem >= 0:
            raise Fault(f"{_PROBLEMS[problem]}, by thread {thread} of block {order.block}")


@jit
def _access(
    kind: int,
    addresses: Ints,
    data: Array,
    active: Array,
    layout: tuple[int, Ints, Ints],
    state: tuple[Array, Array, Ints],
    order: tuple[int, int, Ints, Ints, Ints],
    now: int,
) -> tuple[int, int, int]:
    """The first problem (-1 for none), the thread that met it, and how many words changed."""
    address_bits, starts, sizes = layout
    words, written, records = state
    block, launched, block_limits, warp_limits, touched = order
    threads, size_bytes, changes = len(active), _WORD_BYTES * data.shape[1], 0
    writes = kind not in (READ, ATOMIC_READ)

    def spread_to(word: int, earlier: int, thread: int) -> int:
        """How far apart this thread and a record's accesses are; -1 if they are ordered."""
        who, spread = records[word, earlier, 0] - block * threads, records[word, earlier, 1]
        when = records[word, earlier, 2]
        if spread == _GRID:
            for other in range(len(touched)):
                if min(when, touched[other]) >= block_limits[other]:
                    return _GRID
            return -1
        if not 0 <= who < threads:
            return -1 if when < block_limits[block + who // threads] else _GRID
        if when < block_limits[block]:
            return -1
        if spread == _BLOCK or who // WARP != thread // WARP:
            return _BLOCK
        if when < warp_limits[thread // WARP] or (spread == _THREAD and who == thread):
            return -1
        return _WARP

    for thread in range(threads):
        if not active[thread]:
            continue
        array = addresses[thread] >> address_bits
        offset = addresses[thread] - (array << address_bits)
        if not 0 <= array < len(sizes) or offset + size_bytes > sizes[array]:
            return _BOUNDS, thread, changes
        if offset & (size_bytes - 1):
            return _ALIGNMENT, thread, changes
        for index in range(data.shape[1]):
            word = starts[array] + offset // _WORD_BYTES + index
            if not writes and not written[word]:
                return _UNWRITTEN, thread, changes
            # Triton has several threads store one value where a tensor is smaller than the block.
            repeats = kind == WRITE and words[word] == data[thread, index]
            for earlier in range(RELEASE):
                harmless = (
                    records[word, earlier, 2] < launched
                    or (not writes and earlier in (READ, ATOMIC_READ))
                    or (kind >= ATOMIC_READ and earlier >= ATOMIC_READ)
                    or (repeats and earlier == WRITE)
                )
                if not harmless and spread_to(word, earlier, thread) >= 0:
                    return _RACE + earlier, thread, changes
            if kind != RELEASE:
                seen = records[word, kind, 2] >= launched
                spread = max(spread_to(word, kind, thread), _THREAD) if seen else _THREAD
                records[word, kind, 0] = block * threads + thread
                records[word, kind, 1] = spread
                records[word, kind, 2] = now
            if writes:
                changes += words[word] != data[thread, index]
                words[word], written[word] = data[thread, index], True
            else:
                data[thread, index] = words[word]
    return -1, -1, changes
