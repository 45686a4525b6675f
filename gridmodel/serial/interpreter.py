"""A compiled interpreter: it starts at once however long the program is."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from sutro_check.arrays import Array, Ints, Words
from sutro_check.gridmodel.alu import result
from sutro_check.gridmodel.machine import OPCODES
from sutro_check.gridmodel.serial.table import DST, Table
from sutro_check.jit import jit

_SET, _RECV, _SEND = (OPCODES[op] for op in ("set", "recv", "send"))  # the three lowest
_REPEAT = len(OPCODES)
"""Closes a loop."""

# A row of code: an opcode, a literal or a loop's number, then each slot's address and sweep.
# A slot that the instruction lacks holds address 0.
_ADDRESS, _SWEEP = 2, 6


class Code(NamedTuple):
    rows: Words
    loops: Ints
    """For each: its first row, its passes, and its first and end rows of `moves`."""
    moves: Ints
    """A sweep, and its stride in a loop."""
    sweeps: int


def assemble(table: Table) -> tuple[Code, dict[int, range]]:
    """The code, and the rows of each scope that runs."""
    outline, operands = table.outline, table.operands
    running = np.flatnonzero(table.executions)
    rows = np.zeros((len(outline.instructions), 10), np.uint32)
    rows[:, 0] = table.opcodes
    rows[:, 1] = [instruction.imm or 0 for instruction in outline.instructions]
    rows[operands.instructions, _ADDRESS + operands.slots] = operands.addresses
    rows[operands.instructions, _SWEEP + operands.slots] = operands.sweeps

    # A loop closes after its last instruction, and after the loops inside it.
    live = [n for n, scope in enumerate(outline.scopes) if n and scope.executions and scope.period]
    closing = sorted(live, key=lambda n: (outline.scopes[n].end, -n))
    firsts = np.searchsorted(running, [outline.scopes[n].first for n in closing])
    ends = np.searchsorted(running, [outline.scopes[n].end for n in closing])
    firsts += np.searchsorted(ends, firsts, side="right")
    repeats = np.zeros((len(closing), rows.shape[1]), np.uint32)
    repeats[:, 0], repeats[:, 1] = _REPEAT, np.arange(len(closing))

    strides, loops, spans = _strides(table), [], {}
    moves: list[tuple[int, int]] = []
    for number, n in enumerate(closing):
        spans[n] = range(firsts[number], ends[number] + number + 1)
        loops.append(
            (spans[n].start, outline.scopes[n].passes, len(moves), len(moves) + len(strides[n]))
        )
        moves += strides[n].items()
    code = Code(
        np.insert(rows[running], ends, repeats, axis=0),
        np.array(loops, np.int64).reshape(-1, 4),
        np.array(moves, np.int64).reshape(-1, 2),
        len(table.sweeps),
    )
    return code, spans


def _strides(table: Table) -> dict[int, dict[int, int]]:
    """For each scope, how far one pass moves each sweep that is used inside it."""
    moving = table.operands.where(table.operands.sweeps > 0)
    homes = (table.outline.homes[instruction] for instruction in moving.instructions.tolist())
    strides: dict[int, dict[int, int]] = defaultdict(dict)
    for home, sweep in set(zip(homes, moving.sweeps.tolist(), strict=True)):
        by_depth = {axis.depth: axis.stride for axis in table.sweeps[sweep]}
        while home:
            scope = table.outline.scopes[home]
            if stride := by_depth.get(len(scope.variables)):
                strides[home][sweep] = stride
            home = scope.parent
    return strides


def interpret(
    code: Code, rows: range, memory: Words, tape: Words, output: Words, heads: Ints
) -> None:
    """Run whole top-level nodes. `heads` holds the places on the two tapes, and is advanced."""
    _interpret(*code, rows.start, rows.stop, memory, tape, output, heads)


@jit
def _interpret(
    rows: Array,
    loops: Ints,
    moves: Ints,
    sweeps: int,
    at: int,
    end: int,
    words: Words,
    tape: Words,
    output: Words,
    heads: Ints,
) -> None:
    # Unsigned, which spares every access numba's test for a negative index. Sums wrap around.
    shifts = np.zeros(sweeps, np.uint32)
    passes = np.zeros(len(loops), np.int64)
    while at < end:
        row = np.uint64(at)
        at += 1
        op = rows[row, 0]
        if op == _REPEAT:
            loop = rows[row, 1]
            passes[loop] += 1
            forward = 1
            if passes[loop] < loops[loop, 1]:
                at = loops[loop, 0]
            else:
                forward, passes[loop] = 1 - passes[loop], 0
            for move in range(loops[loop, 2], loops[loop, 3]):
                shifts[np.uint64(moves[move, 0])] += forward * moves[move, 1]
            continue
        a = np.uint32(rows[row, _ADDRESS] + shifts[rows[row, _SWEEP]])
        b = np.uint32(rows[row, _ADDRESS + 1] + shifts[rows[row, _SWEEP + 1]])
        c = np.uint32(rows[row, _ADDRESS + 2] + shifts[rows[row, _SWEEP + 2]])
        dst = np.uint32(rows[row, _ADDRESS + DST] + shifts[rows[row, _SWEEP + DST]])
        if op > _SEND:
            words[dst] = result(op, words[a], words[b], words[c])
        elif op == _SET:
            words[dst] = rows[row, 1]
        elif op == _RECV:
            words[dst] = tape[heads[0]]
            heads[0] += 1
        else:
            output[heads[1]] = words[a]
            heads[1] += 1
