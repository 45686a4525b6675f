"""Running a checked program, access by access in the order of the schedule.

That order defines the results, because accesses that overlap in time never conflict. Another
processor may write a word between two accesses of one instruction, so each processor keeps the
sources that it has read in *latches* until it writes the result.
"""

import numpy as np

from sutro_check.base.arrays import Array, Outputs, Uint32s
from sutro_check.base.jit import jit
from sutro_check.gridmodel.alu import result
from sutro_check.gridmodel.machine import COLUMNS, ROWS
from sutro_check.gridmodel.parallel.listing import (
    DESTINATION,
    RECV,
    SEND,
    SET,
    SLOTS,
    Listing,
    tile_numbers,
)
from sutro_check.gridmodel.tapes import require_tape

_LATCH = 255
"""A step has this in place of an opcode if it only reads a source."""
_STEP = np.dtype([("word", np.uint32), ("latch", np.uint32), ("op", np.uint8)])
"""One access. `latch` indexes the sources that the processors hold.

For a `set` it is the literal instead, and for a `recv` or a `send` the position on the tape.
"""


class ParallelExecutor:
    def __init__(self, listing: Listing, order: Uint32s) -> None:
        self._listing = listing
        self._input_words, self._output_words = (
            int(np.count_nonzero(listing.ops == op)) for op in (RECV, SEND)
        )
        latches = (SLOTS * tile_numbers(listing.processors)).astype(np.uint32)
        np.copyto(latches, listing.operands[:, 0], where=listing.ops == SET)
        for op in (RECV, SEND):
            instructions = np.flatnonzero(listing.ops == op)
            by_port = np.argsort(listing.processors[instructions, 0], kind="stable")
            places = np.argsort(np.arange(len(instructions)) % COLUMNS, kind="stable")
            latches[instructions[by_port]] = places
        self._steps = np.empty(len(order), _STEP)
        _lay_out(self._steps, order, listing.ops, listing.operands.ravel(), latches)

    def __call__(self, tape: Uint32s) -> Outputs:
        """The output tape as "labels", and each region's words; 0 where never written."""
        require_tape(tape, self._input_words)
        listing = self._listing
        memory = np.zeros(len(listing.tiles), np.uint32)
        output = np.zeros(self._output_words, np.uint32)
        _run(self._steps, memory, tape.copy(), output)
        arrays = np.split(
            memory[listing.exposed], np.cumsum(list(listing.regions.values()), 0, int)
        )
        return dict(zip(listing.regions, arrays, strict=False)) | {"labels": output}


@jit
def _lay_out(steps: Array, order: Uint32s, ops: Array, operands: Uint32s, latches: Uint32s) -> None:
    for index, access in enumerate(order):
        n, slot, step = access // SLOTS, access % SLOTS, steps[index]
        step["word"] = operands[access]
        if slot == DESTINATION or ops[n] == SEND:
            step["op"], step["latch"] = ops[n], latches[n]
        else:
            step["op"], step["latch"] = _LATCH, latches[n] + slot


@jit
def _run(steps: Array, memory: Uint32s, tape: Uint32s, output: Uint32s) -> None:
    held = np.zeros(SLOTS * ROWS * COLUMNS, np.uint32)
    for step in steps:
        op, word, at = step["op"], step["word"], step["latch"]
        if op == _LATCH:
            held[at] = memory[word]
        elif op == SET:
            memory[word] = at
        elif op == RECV:
            memory[word] = tape[at]
        elif op == SEND:
            output[at] = memory[word]
        else:
            memory[word] = result(op, held[at], held[at + 1], held[at + 2])
