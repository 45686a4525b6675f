"""An interpreter for serialized programs. numba compiles it once, so any program starts at once.

`assemble` turns a program into rows of code: one for each instruction, and one at the end of each
loop that jumps back to the loop's start.

No address is computed from loop variables. An operand's address is its first address plus the
current *shift* of its sweep, and the row that ends a loop adds the loop's stride to the shift of
each sweep that the loop moves. After the last pass it takes all those strides away again.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from sutro_check.base.arrays import Array, Ints, Uint32s
from sutro_check.base.jit import jit
from sutro_check.gridmodel.alu import result
from sutro_check.gridmodel.machine import NAN, OPCODES
from sutro_check.gridmodel.serial.table import DST, ProgramTable

_SET, _RECV, _SEND = (OPCODES[op] for op in ("set", "recv", "send"))
_ADD, _SUB, _MUL = (OPCODES[op] for op in ("add", "sub", "mul"))
_SELECT, _COPY = OPCODES["select"], OPCODES["copy"]
_END_OF_LOOP = len(OPCODES)
_PAUSE = _END_OF_LOOP + 1

# Every index is unsigned, which spares it numba's test for a negative one.
_ROW = np.dtype(
    [
        ("op", np.uint32),
        ("argument", np.uint32),  # a `set`'s literal, or the scope of the loop that ends
        ("addresses", np.uint32, (DST + 1,)),  # for each slot; 0 if the instruction lacks it
        ("sweeps", np.uint32, (DST + 1,)),
    ],
    align=True,
)
_LOOP = np.dtype(
    [
        *[(name, np.int64) for name in ("first_row", "end_row", "passes")],
        *[(name, np.uint64) for name in ("first_move", "end_move")],
    ],
    align=True,
)
_MOVE = np.dtype([("sweep", np.uint32), ("stride", np.uint32)], align=True)
"""What one pass of a loop does to one sweep. Strides and shifts wrap around, modulo 2**32."""


class Code(NamedTuple):
    rows: Array
    loops: Array
    """A `_LOOP` for each scope."""
    moves: Array

    def pause_at(self, scope: int) -> range:
        """Makes `interpret` stop at a loop, so that its caller can run it. Returns its rows."""
        loop = self.loops[scope]
        self.rows["op"][loop["first_row"]] = _PAUSE
        return range(loop["first_row"], loop["end_row"])


class State(NamedTuple):
    """The input tape, and all that a run changes."""

    memory: Uint32s
    tape: Uint32s
    output: Uint32s
    heads: Ints
    """How many words have been received, and how many sent."""
    passes: Ints
    """For each scope, how many passes it has finished. It is 0 unless the loop is running."""
    shifts: Uint32s
    """For each sweep, how far those passes have moved it."""


def assemble(table: ProgramTable) -> Code:
    """Instructions and loops that never run are left out."""
    scopes, running = table.outline.scopes, np.flatnonzero(table.executions)
    # The loops in the order that they end: an inner one before the loop around it.
    ending = [n for n, scope in enumerate(scopes) if n and scope.executions and scope.period]
    ending.sort(key=lambda n: (scopes[n].end, -n))
    firsts = np.searchsorted(running, [scopes[n].first for n in ending])
    ends = np.searchsorted(running, [scopes[n].end for n in ending])
    end_rows = np.zeros(len(ending), _ROW)
    end_rows["op"], end_rows["argument"] = _END_OF_LOOP, ending
    rows = np.insert(_instruction_rows(table)[running], ends, end_rows)

    loops = np.zeros(len(scopes), _LOOP)
    # Each loop that has already ended pushes the later rows down by one.
    loops["first_row"][ending] = firsts + np.searchsorted(ends, firsts, side="right")
    loops["end_row"][ending] = ends + np.arange(len(ending)) + 1
    loops["passes"][ending] = [scopes[n].passes for n in ending]

    strides = _strides(table)
    moves = [(sweep, stride % 2**32) for n in ending for sweep, stride in strides[n].items()]
    edges = np.cumsum([0, *(len(strides[n]) for n in ending)])
    loops["first_move"][ending], loops["end_move"][ending] = edges[:-1], edges[1:]
    return Code(rows, loops, np.array(moves, _MOVE))


def _instruction_rows(table: ProgramTable) -> Array:
    operands = table.operands
    rows = np.zeros(len(table.opcodes), _ROW)
    rows["op"] = table.opcodes
    rows["argument"] = [instruction.imm or 0 for instruction in table.outline.instructions]
    rows["addresses"][operands.instructions, operands.slots] = operands.addresses
    rows["sweeps"][operands.instructions, operands.slots] = operands.sweeps
    return rows


def _strides(table: ProgramTable) -> dict[int, dict[int, int]]:
    """For each scope, how far one pass moves each sweep that is used inside it."""
    moving = table.operands.where(table.operands.sweeps > 0)
    # Each (scope, sweep) is packed into one integer, so that `np.unique` finds the distinct pairs.
    pairs = np.unique(table.scope_of[moving.instructions] * len(table.sweeps) + moving.sweeps)
    by_depth = [{axis.depth: axis.stride for axis in sweep} for sweep in table.sweeps]
    strides: dict[int, dict[int, int]] = defaultdict(dict)
    for pair in pairs.tolist():
        around, sweep = divmod(pair, len(table.sweeps))
        while around:
            scope = table.outline.scopes[around]
            if stride := by_depth[sweep].get(len(scope.variables)):
                strides[around][sweep] = stride
            around = scope.parent
    return strides


def interpret(code: Code, state: State, first_row: int, budget: int) -> int:
    """Runs to the end, to a pause, or for about `budget` rows. Returns the next row to run."""
    return _interpret(code.rows, code.loops, code.moves, *state, first_row, budget)


@jit
def _interpret(
    rows: Array,
    loops: Array,
    moves: Array,
    words: Uint32s,
    tape: Uint32s,
    output: Uint32s,
    heads: Ints,
    passes: Ints,
    shifts: Uint32s,
    at: int,
    budget: int,
) -> int:
    floats = words.view(np.float32)

    def address(row: Any, slot: int) -> np.uint32:
        return np.uint32(row["addresses"][slot] + shifts[row["sweeps"][slot]])

    def store(row: Any, value: np.float32) -> None:
        floats[address(row, DST)] = value
        if np.isnan(value):
            words[address(row, DST)] = NAN

    while at < len(rows):
        row = rows[np.uint64(at)]
        op = row["op"]
        # The commonest operations come first. They bypass `result`, which would read a third
        # source and move every float through an integer register.
        if op == _ADD:
            store(row, floats[address(row, 0)] + floats[address(row, 1)])
        elif op == _MUL:
            store(row, floats[address(row, 0)] * floats[address(row, 1)])
        elif op == _END_OF_LOOP:
            scope = row["argument"]
            loop = loops[scope]
            # Each sweep moves on by one pass or, after the last, back to where the loop began.
            passes_moved, finished = 1, passes[scope] + 1
            if finished == loop["passes"]:
                passes_moved, finished = 1 - finished, 0
            passes[scope] = finished
            for move in range(loop["first_move"], loop["end_move"]):
                shifts[moves[move]["sweep"]] += passes_moved * moves[move]["stride"]
            if finished:
                budget -= at - loop["first_row"]
                at = loop["first_row"]
                if budget < 0:
                    break
                continue
        elif op == _SELECT:
            chosen = 1 if words[address(row, 0)] else 2
            words[address(row, DST)] = words[address(row, chosen)]
        elif op == _COPY:
            words[address(row, DST)] = words[address(row, 0)]
        elif op == _SUB:
            store(row, floats[address(row, 0)] - floats[address(row, 1)])
        elif op == _SET:
            words[address(row, DST)] = row["argument"]
        elif op == _RECV:
            words[address(row, DST)] = tape[heads[0]]
            heads[0] += 1
        elif op == _SEND:
            output[heads[1]] = words[address(row, 0)]
            heads[1] += 1
        elif op == _PAUSE:
            break
        else:
            a, b, c = words[address(row, 0)], words[address(row, 1)], words[address(row, 2)]
            words[address(row, DST)] = result(int(op), a, b, c)
        at += 1
    return at
