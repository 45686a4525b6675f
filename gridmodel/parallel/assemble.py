"""From instructions on words in tiles to a full listing: each word's cell, and the schedule."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sutro_check.base.arrays import Array, Ints, Uint32s
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import COLUMNS, TILE_WORDS, cells
from sutro_check.gridmodel.parallel.listing import USES_SLOT, Listing
from sutro_check.gridmodel.parallel.scheduler import schedule


def assemble(
    homes: Ints,
    processors: Ints,
    ops: Array,
    operands: Uint32s,
    regions: Mapping[str, Array],
    metadata: dict[str, Any],
) -> Listing:
    """Places and schedules the instructions. Words that nothing uses are left out.

    `homes` is the number of each word's tile, and `processors` that of each instruction's.
    """
    used = USES_SLOT.take(ops, axis=0)
    operands = np.array(operands, order="C")
    accessed = operands[used]
    exposed = np.concatenate([np.empty(0, np.uint32), *regions.values()])
    heat = np.bincount(accessed, minlength=len(homes))
    kept = heat > 0
    kept[exposed] = True
    numbers = (np.cumsum(kept) - 1).astype(np.uint32)
    operands[used] = numbers[accessed]
    homes = homes[kept]
    return Listing(
        tiles=_pairs(homes),
        cells=_hottest_nearest(homes, heat[kept]),
        processors=_pairs(processors),
        ops=ops,
        operands=operands,
        starts=schedule(homes, processors, ops, operands),
        exposed=numbers[exposed],
        regions={name: len(words) for name, words in regions.items()},
        metadata=metadata,
    )


def _pairs(tiles: Ints) -> Array:
    row, column = np.divmod(tiles.astype(np.uint16), COLUMNS)
    return np.stack([column, row], axis=1).astype(np.uint8)


def _hottest_nearest(homes: Ints, heat: Ints) -> Array:
    """Each word's `(u, v)`. A tile's most accessed words get its nearest cells, to save energy."""
    counts = np.bincount(homes, minlength=1)
    if counts.max() > TILE_WORDS:
        row, column = divmod(int(counts.argmax()), COLUMNS)
        raise InputError(
            f"tile {(column, row)} has {counts.max():,} words, and room for {TILE_WORDS:,}"
        )
    order = np.argsort((homes << 32) - heat, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    return cells()[:, 1:].astype(np.uint8)[ranks]
