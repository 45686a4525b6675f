"""Register allocation for parallel programs: words that are never needed together share a cell."""

from collections.abc import Mapping

import numpy as np

from sutro_check.base.arrays import Array, Ints, Uint32s
from sutro_check.base.jit import jit
from sutro_check.gridmodel.parallel.listing import DESTINATION, USES_SLOT


def shared(
    homes: Ints, ops: Array, operands: Uint32s, regions: Mapping[str, Array]
) -> tuple[Uint32s, dict[str, Array]]:
    """The operands and regions, renumbered so that words that share a cell have one number.

    A word is needed from its first access to its last, in the order of the listing. One that is
    read before it is written keeps its own cell, so that the checker still finds that fault.
    """
    used = USES_SLOT.take(ops, axis=0)
    accessed, times = operands[used], np.flatnonzero(used)
    first, last = np.full(len(homes), used.size), np.full(len(homes), used.size)
    words, at = np.unique(accessed, return_index=True)
    first[words] = times[at]
    last[words] = 0
    np.maximum.at(last, accessed, times)
    for exposed in regions.values():
        last[exposed] = used.size

    words = words[first[words] % used.shape[1] == DESTINATION]
    names = np.arange(len(homes), dtype=np.uint32)
    _rename(names, words[np.lexsort((last[words], homes[words]))], homes, first, last)
    renamed = operands.copy()
    renamed[used] = names[accessed]
    return renamed, {name: names[exposed] for name, exposed in regions.items()}


@jit
def _rename(names: Uint32s, order: Uint32s, homes: Ints, first: Ints, last: Ints) -> None:
    """Each word takes its tile's first free cell. `order` is by tile, and then by last access.

    Taking the earliest end first is greedy interval scheduling: the first cell gets as many words
    as a cell can, then the second, and so on. So a few cells get most of the accesses.
    """
    holders, cells = np.empty(len(order), np.int64), 0
    for word in order:
        if cells and homes[holders[0]] != homes[word]:
            cells = 0
        cell = 0
        while cell < cells and last[holders[cell]] >= first[word]:
            cell += 1
        if cell < cells:
            names[word] = names[holders[cell]]
        holders[cell], cells = word, max(cells, cell + 1)
