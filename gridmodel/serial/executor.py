"""Running a verified program: its hot loops compiled, and the rest interpreted.

Neither path checks a bound as it runs. Verification has shown that every address is inside the
memory, and the tapes' lengths are checked here. Both hand control back after each slice of work,
so that a run can be timed out or interrupted.
"""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Outputs, Uint32s
from sutro_check.errors import InputError
from sutro_check.gridmodel.serial import interpreter
from sutro_check.gridmodel.serial.compiler import CompiledLoop, compile_loop
from sutro_check.gridmodel.serial.hot_loops import HOT, hot_loops
from sutro_check.gridmodel.serial.interpreter import State
from sutro_check.gridmodel.serial.outline import Scope
from sutro_check.gridmodel.serial.table import ProgramTable
from sutro_check.gridmodel.tapes import require_tape

SLICE = 2**26
"""The most instructions between two looks at the clock."""
MAX_COMPILING_S = 20
"""After this long, the loops that remain are left to the interpreter."""
MAX_OUTPUT_WORDS = 2**30


class _Hot(NamedTuple):
    scope: Scope
    code: CompiledLoop
    next_row: int


class SerialExecutor:
    def __init__(self, table: ProgramTable, hot: int = HOT, time_s: float = math.inf) -> None:
        self._table, self._time_s = table, time_s
        self._input_words, self._output_words = table.counts["recv"], table.counts["send"]
        if self._output_words > MAX_OUTPUT_WORDS:
            raise InputError(
                f"the program sends {self._output_words:,} words, and a run may send "
                f"{MAX_OUTPUT_WORDS:,}"
            )
        self._code = interpreter.assemble(table)
        self._hot: dict[int, _Hot] = {}
        deadline = time.monotonic() + MAX_COMPILING_S
        for number, optimise in hot_loops(table.outline.scopes, hot, SLICE).items():
            if time.monotonic() > deadline:
                break
            rows, scope = self._code.pause_at(number), table.outline.scopes[number]
            self._hot[rows.start] = _Hot(scope, compile_loop(table, number, optimise), rows.stop)

    def __call__(self, tape: Uint32s) -> Outputs:
        """The output tape as "labels", and each other region's words; 0 where never written."""
        require_tape(tape, self._input_words)
        table, deadline = self._table, time.monotonic() + self._time_s
        state = State(
            memory=np.zeros(table.words, np.uint32),
            tape=np.require(tape, requirements=("C", "A", "W")),  # the type that is compiled for
            output=np.zeros(self._output_words, np.uint32),
            heads=np.zeros(2, np.int64),
            passes=np.zeros(len(table.outline.scopes), np.int64),
            shifts=np.zeros(len(table.sweeps), np.uint32),
        )
        for _ in self._slices(state):
            if time.monotonic() > deadline:
                raise InputError(f"a run of the grid program passed its limit, {self._time_s:g} s")
        regions = zip(table.listing.regions, table.starts.tolist(), strict=False)
        arrays = {each.name: state.memory[start : start + each.words] for each, start in regions}
        return arrays | {"labels": state.output}

    def _slices(self, state: State) -> Iterator[None]:
        """Runs the program, and yields after each slice."""
        shared = state.memory, state.tape, state.output, state.heads, state.passes
        row, pointers = 0, [array.ctypes.data for array in shared]
        while row < len(self._code.rows):
            if hot := self._hot.get(row):
                passes, step = hot.scope.passes, SLICE // hot.scope.period
                for first in range(0, passes, step):
                    hot.code.run(pointers, first, min(first + step, passes))
                    yield
                row = hot.next_row
            else:
                row = interpreter.interpret(self._code, state, row, SLICE)
                yield
