"""Running a verified program: its hot loops compiled, and the rest interpreted.

Neither path checks a bound as it runs. Verification has shown that every address is inside the
memory, and the tapes' lengths are checked here.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from sutro_check.arrays import Ints, Outputs, Words
from sutro_check.errors import InputError
from sutro_check.gridmodel.serial import interpreter
from sutro_check.gridmodel.serial.compiler import compile_loop
from sutro_check.gridmodel.serial.outline import Scope
from sutro_check.gridmodel.serial.table import Table
from sutro_check.gridmodel.tapes import require_tape

HOT = 100_000
"""The interpreter runs about this many instructions while LLVM compiles one of a short loop."""
MAX_OUTPUT_WORDS = 2**30


class SerialExecutor:
    def __init__(self, table: Table, hot: int = HOT) -> None:
        self._table = table
        self._input_words, self._output_words = table.counts["recv"], table.counts["send"]
        if table.duration >= 2**63:
            raise InputError(f"a run of {table.duration:.1e} instructions would never end")
        if self._output_words > MAX_OUTPUT_WORDS:
            raise InputError(
                f"the program sends {self._output_words:,} words, and a run may send "
                f"{MAX_OUTPUT_WORDS:,}"
            )
        code, spans = interpreter.assemble(table)
        self._steps: list[Callable[[Words, Words, Words, Ints], None]] = []
        done = 0
        for number, rows in spans.items():
            scope = table.outline.scopes[number]
            if scope.parent == 0 and _repays_compiling(scope, hot):
                self._steps.append(partial(interpreter.interpret, code, range(done, rows.start)))
                self._steps.append(compile_loop(table, number))
                done = rows.stop
        self._steps.append(partial(interpreter.interpret, code, range(done, len(code.rows))))

    def __call__(self, tape: Words) -> Outputs:
        """The output tape as "labels", and each other region's words; 0 where never written."""
        require_tape(tape, self._input_words)
        tape = tape.copy()  # contiguous, aligned and writable: the one type that is compiled for
        memory = np.zeros(self._table.words, np.uint32)
        output, heads = np.zeros(self._output_words, np.uint32), np.zeros(2, np.int64)
        for step in self._steps:
            step(memory, tape, output, heads)
        regions = zip(self._table.listing.regions, self._table.starts.tolist(), strict=False)
        arrays = {region.name: memory[start : start + region.words] for region, start in regions}
        return arrays | {"labels": output}


def _repays_compiling(loop: Scope, hot: int) -> bool:
    """Fitted to timings: LLVM has a fixed cost, and its time grows as the length to the 1.5."""
    length = loop.end - loop.first
    return loop.passes * loop.period >= hot * (length + 10) * math.sqrt(1 + length / 250)
