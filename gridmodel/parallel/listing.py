"""A parallel program as arrays: placement, instructions and schedule. Nothing here is checked."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sutro_check.base.arrays import Array, Ints, Uint32s
from sutro_check.gridmodel.machine import COLUMNS, OPCODES, OPS, PREDICATES, cells

MAX_INSTRUCTIONS = 30_000_000
MAX_WORDS = 30_000_000
MAX_EXPOSED_WORDS = 2_000_000
"""The most words in all regions. Every run returns them, and the gate keeps dozens of runs."""
CHUNK = 2**16
"""Elements worked on at a time, so that temporary arrays are small and stay in the cache."""

SLOTS = 4
"""An instruction's accesses, in the order it makes them: three sources, then the destination.
Access `SLOTS * n + slot` belongs to instruction n."""
DESTINATION = 3
SET, RECV, SEND = OPCODES["set"], OPCODES["recv"], OPCODES["send"]

OP_NAMES = {
    code: "cmp" if name in PREDICATES else name for name, code in OPCODES.items() if name != "cmp"
}
"""The name of each legal opcode. A `cmp` has one opcode for each predicate."""

USES_SLOT = np.zeros((256, SLOTS), np.bool_)
"""By opcode and slot: whether that access happens."""
for _code, _name in OP_NAMES.items():
    USES_SLOT[_code, : OPS[_name].sources] = True
    USES_SLOT[_code, DESTINATION] = OPS[_name].writes

CELL_DISTANCES = np.zeros((256, 256), np.uint8)
"""By `(u, v)`: the cell's d, or 0 where there is no memory."""
CELL_DISTANCES[cells()[:, 1], cells()[:, 2]] = cells()[:, 0]

LAYOUT: dict[str, tuple[type[np.unsignedinteger[Any]], tuple[int, ...], int]] = {
    "tiles": (np.uint8, (2,), MAX_WORDS),
    "cells": (np.uint8, (2,), MAX_WORDS),
    "processors": (np.uint8, (2,), MAX_INSTRUCTIONS),
    "ops": (np.uint8, (), MAX_INSTRUCTIONS),
    "operands": (np.uint32, (SLOTS,), MAX_INSTRUCTIONS),
    "starts": (np.uint32, (SLOTS,), MAX_INSTRUCTIONS),
    "exposed": (np.uint32, (), MAX_EXPOSED_WORDS),
}
"""Each array's type, the shape of one of its rows, and the most rows that it may have."""


@dataclass(frozen=True, eq=False)
class Listing:
    """A parallel program. `starts` says when its instructions run.

    Their order here matters only for tapes: a port's m-th `recv` or `send` takes that port's m-th
    word.
    """

    tiles: Array
    """Each word's `(i, j)`."""
    cells: Array
    """Each word's `(u, v)`."""
    processors: Array
    """Each instruction's `(i, j)`."""
    ops: Array
    operands: Uint32s
    """The word in each slot, and 0 in a slot not used. A `set` keeps its literal in slot 0."""
    starts: Uint32s
    """The cycle at which each access starts, and 0 in a slot not used."""
    exposed: Uint32s
    """The words of all the regions, one region after another."""
    regions: dict[str, int] = field(default_factory=dict)
    """The arrays that a run returns beside its labels, with their sizes."""
    metadata: dict[str, Any] = field(default_factory=dict)

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in LAYOUT}


def tile_numbers(pairs: Array) -> Ints:
    """`(i, j)` pairs as numbers, row by row from the bottom."""
    return pairs[:, 1].astype(np.int64) * COLUMNS + pairs[:, 0]


def in_time_order(listing: Listing) -> Uint32s:
    """The numbers of all the accesses, by start cycle."""
    # Sorting packed keys is several times faster than an argsort.
    keys = np.flatnonzero(USES_SLOT.take(listing.ops, axis=0)).view(np.uint64)
    starts = listing.starts.ravel()
    for first in range(0, len(keys), CHUNK):
        accesses = keys[first : first + CHUNK]
        accesses |= starts[accesses].astype(np.uint64) << 32
    keys.sort()
    return keys.astype(np.uint32)
