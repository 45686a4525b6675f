"""Which instruction gave a word of a run's results its value."""

import numpy as np

from sutro_check.gridmodel.machine import OPCODES
from sutro_check.gridmodel.serial import sweeps
from sutro_check.gridmodel.serial.table import DST, ProgramTable


def last_writer(table: ProgramTable, region: str, word: int) -> int | None:
    """The instruction's number, or None if there is no such word or nothing writes it."""
    if region == "labels":
        return _sender(table, word) if 0 <= word < table.counts["send"] else None
    for declared, start in zip(table.listing.regions, table.starts.tolist(), strict=False):
        if declared.name == region and 0 <= word < declared.words:
            return _last_writer(table, start + word)
    return None


def _last_writer(table: ProgramTable, address: int) -> int | None:
    """The last instruction to write the address. It finds first visits with the sweeps reversed."""
    operands, outline = table.operands, table.outline
    region = table.region_at(address)
    writes = operands.where((operands.slots == DST) & (operands.regions == region))
    repeating = [0]  # for each scope: the time from an instruction's first execution to its last
    for scope in outline.scopes[1:]:
        repeating.append(repeating[scope.parent] + (scope.passes - 1) * scope.period)

    visits = []
    for number, rows in writes.by_sweep():
        sweep = table.sweeps[number]
        # Of operands that sweep the same words in step, only the one written last can matter.
        firsts, at = np.unique(writes.addresses[rows[::-1]], return_index=True)
        instructions = writes.instructions[rows[::-1][at]]
        lasts = firsts + sum(axis.reach for axis in sweep)
        backward = tuple(axis._replace(stride=-axis.stride) for axis in sweep)
        for block in sweeps.blocks(backward, lasts):
            for row, column in np.argwhere(block.addresses == address):
                n = int(instructions[block.owners[row]])
                early = int(block.rows.delays[row] + block.pattern.delays[column])
                visits.append((outline.times[n] + repeating[outline.scope_of[n]] - early, n))
    return max(visits)[1] if visits else None


def _sender(table: ProgramTable, word: int) -> int:
    """The instruction that sends that word of the output tape. It searches loop by loop."""
    scopes = table.outline.scopes
    sends = np.flatnonzero((table.opcodes == OPCODES["send"]) & (table.executions > 0))
    around = 0
    while True:
        # What one pass of `around` sends, instruction by instruction.
        counts = table.executions[sends] // scopes[around].executions
        word %= int(counts.sum())
        found = int(sends[np.searchsorted(np.cumsum(counts), word, side="right")])
        inner = int(table.scope_of[found])
        if inner == around:
            return found
        while scopes[inner].parent != around:
            inner = scopes[inner].parent
        # That instruction need not be the sender, but it stands in the same inner loop.
        word -= int(counts[sends < scopes[inner].first].sum())
        sends = sends[(sends >= scopes[inner].first) & (sends < scopes[inner].end)]
        around = inner
