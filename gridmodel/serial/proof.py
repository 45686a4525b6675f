"""The exact proof that a program writes each word before it reads it.

Addresses never depend on data, so it is enough to compare two times for each word: of its first
write, and of its first read. An operand first meets a word in the first pass of every loop that
doesn't move it, so those loops cost nothing here.
"""

from collections.abc import Iterator

import numpy as np

from sutro_check.arrays import Array, Ints
from sutro_check.errors import InputError
from sutro_check.gridmodel.serial import sweeps
from sutro_check.gridmodel.serial.table import DST, Operands, Table

MAX_EFFORT = 20_000_000_000
"""Words, summed over all distinct operands: fifty times the whole chip."""


def require_tractable(table: Table) -> None:
    """Refuse, before any of it is done, work that would take more than some minutes."""
    operands = table.operands.where(table.operands.sweeps > 0)
    distinct = np.unique(operands.sweeps * table.words + operands.addresses) // max(table.words, 1)
    counts = np.bincount(distinct, minlength=len(table.sweeps)).tolist()
    effort = sum(map(sweeps.effort, table.sweeps, counts))
    if effort > MAX_EFFORT:
        raise InputError(
            f"body: the distinct operands sweep {effort:.1e} words in all, and the limit is "
            f"{MAX_EFFORT:.0e}"
        )


def require_initialised(table: Table) -> None:
    """Raises `InputError` for the first read, in the order of execution, of an unwritten word."""
    operands = table.operands
    countdown = table.countdown
    written = np.zeros(table.words, countdown.dtype)
    writes = operands.where(operands.slots == DST)
    for _, addresses, when in _first_visits(table, writes):
        np.maximum.at(written, addresses.ravel(), when.ravel())

    complete = np.minimum.reduceat(written, table.starts[:-1])
    early = countdown[operands.instructions] >= complete[operands.regions]
    reads = operands.where(early & (operands.slots != DST))
    faults = []
    for rows, addresses, when in _first_visits(table, reads):
        if (unwritten := when >= written[addresses]).any():
            row, column = np.unravel_index(np.where(unwritten, when, 0).argmax(), when.shape)
            faults.append((-when[row, column], rows[row], addresses[row, column]))
    if faults:
        _, row, address = min(faults)
        region = reads.regions[row]
        raise InputError(
            f"{table.place(reads.instructions[row], reads.slots[row])}: reads word "
            f"{address - table.starts[region]:,} of {table.listing.regions[region].name!r} "
            "before anything has written it"
        )


def _first_visits(table: Table, operands: Operands) -> Iterator[tuple[Ints, Ints, Array]]:
    """Blocks of addresses: the operand of each row, the addresses, and the countdown at each."""
    for sweep, rows in operands.by_sweep():
        # Of operands that sweep the same words in step, the first one written is always first.
        rows = rows[np.sort(np.unique(operands.addresses[rows], return_index=True)[1])]
        starts = table.countdown[operands.instructions[rows]]
        for block in sweeps.blocks(table.sweeps[sweep], operands.addresses[rows]):
            yield rows[block.owners], block.addresses, block.countdown(starts)
