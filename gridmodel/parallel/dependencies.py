"""Whether a legal schedule also obeys the strict reading of dependencies.

A legal schedule orders the *accesses* to a word. On the strict reading an *instruction* starts
only after the end of every earlier one that writes a word that it uses, or reads the word that it
writes.
"""

import numpy as np

from sutro_check.base.arrays import Array, Ints, Uint32s
from sutro_check.base.jit import jit
from sutro_check.gridmodel.parallel import pricing
from sutro_check.gridmodel.parallel.listing import DESTINATION, SLOTS, USES_SLOT, Listing


def is_strict(listing: Listing, order: Uint32s) -> bool:
    """Whether the schedule obeys the strict reading. `order` is the accesses by start cycle."""
    ends = np.zeros(len(listing.ops), np.int64)
    for group in pricing.accesses(listing):  # an instruction's last access comes last
        ends[group.instructions] = listing.starts[group.instructions, group.slot] + group.cycles
    written, read = np.zeros((2, len(listing.tiles)), np.int64)
    return _is_strict(order, listing.ops, listing.operands, listing.starts, ends, written, read)


@jit
def _is_strict(
    order: Uint32s,
    ops: Array,
    operands: Uint32s,
    starts: Uint32s,
    ends: Ints,
    written: Ints,
    read: Ints,
) -> bool:
    """`written` and `read` hold when each word's latest writing and reading instructions end."""
    for access in order:
        n, first = access // SLOTS, access % SLOTS
        if first != (0 if USES_SLOT[ops[n], 0] else DESTINATION):
            continue
        for slot in range(SLOTS):
            if USES_SLOT[ops[n], slot]:
                word = operands[n, slot]
                if starts[n, first] < max(written[word], read[word] if slot == DESTINATION else 0):
                    return False
        for slot in range(SLOTS):
            if USES_SLOT[ops[n], slot]:
                last = written if slot == DESTINATION else read
                last[operands[n, slot]] = max(last[operands[n, slot]], ends[n])
    return True
