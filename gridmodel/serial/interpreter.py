"""A compiled interpreter: it starts at once however long the program is."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Ints, Words
from sutro_check.base.jit import jit
from sutro_check.gridmodel.alu import result
from sutro_check.gridmodel.machine import NAN, OPCODES
from sutro_check.gridmodel.serial.table import DST, Table

_SET, _RECV, _SEND = (OPCODES[op] for op in ("set", "recv", "send"))
_ADD, _SUB, _MUL = (OPCODES[op] for op in ("add", "sub", "mul"))
_REPEAT = len(OPCODES)
"""Closes a loop."""
_PAUSE = _REPEAT + 1

# A row of code: an opcode, a literal or a loop's scope, then each slot's address and sweep.
# A slot that the instruction lacks holds address 0.
_ADDRESS, _SWEEP, _WIDTH = 2, 6, 10


class Code(NamedTuple):
    rows: Words
    loops: Ints
    """For each scope: its first and end rows, its passes, and its first and end `moves`."""
    moves: Words
    """A sweep, and its stride in a loop."""

    def pause_at(self, scope: int) -> range:
        """Leave a loop to the caller of `interpret`. Returns the rows that it must skip."""
        first, end = self.loops[scope, :2].tolist()
        self.rows[first, 0] = _PAUSE
        return range(first, end)


class State(NamedTuple):
    """All that a run changes."""

    memory: Words
    tape: Words
    output: Words
    heads: Ints
    """The places on the two tapes."""
    passes: Ints
    """For each scope, the passes that it has finished; 0 unless it is running."""
    shifts: Words
    """For each sweep, how far those passes have moved it, modulo 2**32."""


def assemble(table: Table) -> Code:
    outline, operands = table.outline, table.operands
    running = np.flatnonzero(table.executions)
    rows = np.zeros((len(outline.instructions), _WIDTH), np.uint32)
    rows[:, 0] = table.opcodes
    rows[:, 1] = [instruction.imm or 0 for instruction in outline.instructions]
    rows[operands.instructions, _ADDRESS + operands.slots] = operands.addresses
    rows[operands.instructions, _SWEEP + operands.slots] = operands.sweeps

    # A loop closes after its last instruction, and after the loops inside it.
    live = [n for n, scope in enumerate(outline.scopes) if n and scope.executions and scope.period]
    closing = sorted(live, key=lambda n: (outline.scopes[n].end, -n))
    firsts = np.searchsorted(running, [outline.scopes[n].first for n in closing])
    ends = np.searchsorted(running, [outline.scopes[n].end for n in closing])
    repeats = np.zeros((len(closing), _WIDTH), np.uint32)
    repeats[:, 0], repeats[:, 1] = _REPEAT, closing

    strides = _strides(table)
    moves = [move for n in closing for move in strides[n].items()]
    edges = np.cumsum([0, *(len(strides[n]) for n in closing)])
    loops = np.zeros((len(outline.scopes), 5), np.int64)
    loops[closing, 0] = firsts + np.searchsorted(ends, firsts, side="right")
    loops[closing, 1] = ends + np.arange(len(closing)) + 1
    loops[closing, 2] = [outline.scopes[n].passes for n in closing]
    loops[closing, 3], loops[closing, 4] = edges[:-1], edges[1:]
    return Code(
        np.insert(rows[running], ends, repeats, axis=0),
        loops,
        np.array(moves, np.int64).reshape(-1, 2).astype(np.uint32),
    )


def _strides(table: Table) -> dict[int, dict[int, int]]:
    """For each scope, how far one pass moves each sweep that is used inside it."""
    moving = table.operands.where(table.operands.sweeps > 0)
    pairs = np.unique(table.homes[moving.instructions] * len(table.sweeps) + moving.sweeps)
    by_depth = [{axis.depth: axis.stride for axis in sweep} for sweep in table.sweeps]
    strides: dict[int, dict[int, int]] = defaultdict(dict)
    for pair in pairs.tolist():
        home, sweep = divmod(pair, len(table.sweeps))
        while home:
            scope = table.outline.scopes[home]
            if stride := by_depth[sweep].get(len(scope.variables)):
                strides[home][sweep] = stride
            home = scope.parent
    return strides


def interpret(code: Code, state: State, row: int, fuel: int) -> int:
    """Run from a row to the end or a pause, or for about `fuel` rows. Returns the next row."""
    return _interpret(code.rows.ravel(), code.loops.ravel(), code.moves.ravel(), *state, row, fuel)


@jit
def _interpret(
    rows: Words,
    loops: Ints,
    moves: Words,
    words: Words,
    tape: Words,
    output: Words,
    heads: Ints,
    passes: Ints,
    shifts: Words,
    row: int,
    fuel: int,
) -> int:
    floats = words.view(np.float32)

    # Tables are flat, so that their strides are constants; and every index is unsigned, which
    # spares it numba's test for a negative one.
    def field(at: int, number: int) -> np.uint32:
        return np.uint32(rows[np.uint64(at + number)])

    def address(at: int, slot: int) -> np.uint32:
        return np.uint32(field(at, _ADDRESS + slot) + shifts[field(at, _SWEEP + slot)])

    def store(at: int, value: np.float32) -> None:
        floats[address(at, DST)] = value
        if np.isnan(value):
            words[address(at, DST)] = NAN

    at = row * _WIDTH
    while at < len(rows):
        op = field(at, 0)
        # The commonest three bypass `result`, which would read a third source and move
        # every float through an integer register.
        if op == _ADD:
            store(at, floats[address(at, 0)] + floats[address(at, 1)])
        elif op == _MUL:
            store(at, floats[address(at, 0)] * floats[address(at, 1)])
        elif op == _REPEAT:
            scope = field(at, 1)
            loop = 5 * np.int64(scope)
            forward, done = 1, passes[scope] + 1
            if done == loops[np.uint64(loop + 2)]:
                forward, done = 1 - done, 0
            passes[scope] = done
            for move in range(loops[np.uint64(loop + 3)], loops[np.uint64(loop + 4)]):
                shifts[moves[np.uint64(2 * move)]] += forward * moves[np.uint64(2 * move + 1)]
            if done:
                first = loops[np.uint64(loop)] * _WIDTH
                fuel -= at - first
                at = first
                if fuel < 0:
                    break
                continue
        elif op == _SUB:
            store(at, floats[address(at, 0)] - floats[address(at, 1)])
        elif op == _SET:
            words[address(at, DST)] = field(at, 1)
        elif op == _RECV:
            words[address(at, DST)] = tape[heads[0]]
            heads[0] += 1
        elif op == _SEND:
            output[heads[1]] = words[address(at, 0)]
            heads[1] += 1
        elif op == _PAUSE:
            break
        else:
            a, b, c = words[address(at, 0)], words[address(at, 1)], words[address(at, 2)]
            words[address(at, DST)] = result(int(op), a, b, c)
        at += _WIDTH
    return at // _WIDTH
