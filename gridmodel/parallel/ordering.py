"""Forward-backward improvement: finding an order of the instructions that schedules well.

The scheduler books instructions in the order listed, and can't see which are urgent. Scheduling the
program backwards, last instruction first, shows how long before the end each has to start. That is
the order for the next try. A backward schedule is possible because a write waits for earlier reads
just as a read waits for earlier writes.
"""

import numpy as np

from sutro_check.base.arrays import Array, Ints, Uint32s
from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.listing import DESTINATION, SEND
from sutro_check.gridmodel.parallel.scheduler import schedule


def improved(homes: Ints, processors: Ints, ops: Array, operands: Uint32s, rounds: int) -> Ints:
    """An order of the instructions with the same results. Its schedule is usually shorter."""
    operands = np.ascontiguousarray(operands)
    row, column = np.divmod(processors, COLUMNS)
    to_row, to_column = np.divmod(homes[operands[:, DESTINATION]], COLUMNS)
    flight = np.where(ops == SEND, row, abs(to_row - row) + abs(to_column - column))
    order = np.arange(len(ops))
    for _ in range(2 * rounds):
        starts = schedule(homes, processors[order], ops[order], operands[order])
        # Sorting by when each result arrives keeps every dependency, and each port's order.
        order = order[np.argsort(starts.max(axis=1) + flight[order], kind="stable")[::-1]]
    return order
