"""The exact proof that a program writes each word before it reads it.

Addresses never depend on data, so it is enough to compare two times for each word: of its first
write, and of its first read. An operand first meets a word in the first pass of every loop that
doesn't move it, so those loops cost nothing here.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.errors import InputError
from sutro_check.gridmodel.serial import effort, sweeps
from sutro_check.gridmodel.serial.table import DST, Operands, ProgramTable


def require_initialised(table: ProgramTable) -> None:
    """Raises `InputError` for the first read, in the order of execution, of an unwritten word."""
    operands, countdown = table.operands, table.countdown
    require_tractable = partial(
        effort.require, "proving that no word is read unwritten", effort.MAX_TO_VERIFY, table
    )
    require_tractable(operands.slots == DST)
    written = first_writes(table)

    # A read needs no check if it starts after the last word of its region was first written.
    complete = np.minimum.reduceat(written, table.starts)
    early = countdown[operands.instructions] >= complete[operands.regions]
    reads = operands.where(early & (operands.slots != DST))
    require_tractable(early | (operands.slots == DST))
    faults = []
    for rows, addresses, when in first_visits(table, reads):
        if (unwritten := when >= written[addresses]).any():
            row, column = np.unravel_index(np.where(unwritten, when, 0).argmax(), when.shape)
            faults.append((-when[row, column], rows[row], addresses[row, column]))
    if faults:
        _, row, address = min(faults)
        raise InputError(
            f"{table.place(reads.instructions[row], reads.slots[row])}: reads "
            f"{table.word_name(address)} before anything has written it"
        )


def first_writes(table: ProgramTable) -> Array:
    """The countdown at each word's first write, or 0 if it has none."""
    # One word more, so that even the last of `starts` is an index.
    written = np.zeros(table.words + 1, table.countdown.dtype)
    for _, addresses, when in first_visits(
        table, table.operands.where(table.operands.slots == DST)
    ):
        np.maximum.at(written, addresses.ravel(), when.ravel())
    return written


def first_visits(table: ProgramTable, operands: Operands) -> Iterator[tuple[Ints, Ints, Array]]:
    """Blocks of addresses: the operand of each row, the addresses, and the countdown at each."""
    for sweep, rows in operands.by_sweep():
        # Of operands that sweep the same words in step, the first one written is always first.
        rows = rows[np.sort(np.unique(operands.addresses[rows], return_index=True)[1])]
        starts = table.countdown[operands.instructions[rows]]
        for block in sweeps.blocks(table.sweeps[sweep], operands.addresses[rows]):
            yield rows[block.owners], block.addresses, block.countdown(starts)
