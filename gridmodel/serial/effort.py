"""Refusing work before it is done: a small file can ask for hours of it.

Effort is counted in words listed, and not in seconds, so that every machine gives the same answer.
"""

from collections.abc import Callable

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.errors import InputError
from sutro_check.gridmodel.serial import sweeps
from sutro_check.gridmodel.serial.sweeps import Sweep
from sutro_check.gridmodel.serial.table import ProgramTable

MAX_TO_VERIFY = 10**10
"""The proof may list this many words, and so may the price. It is 26 times the whole chip."""
MAX_TO_EXPLAIN = 10**11
"""Plots and tuning may list more, since a judge needs neither."""


def require(
    task: str,
    limit: int,
    table: ProgramTable,
    chosen: Array | bool = True,
    effort: Callable[[Sweep, int], int] = sweeps.effort,
) -> None:
    """Raises `InputError` if the task would list more than `limit` words.

    `chosen` marks the operands that the task lists. `effort` gives the work for one sweep from so
    many distinct addresses.
    """
    moving = table.operands.where(chosen & (table.operands.sweeps > 0))
    distinct = np.unique(moving.sweeps * table.words + moving.addresses) // max(table.words, 1)
    used, counts = (column.tolist() for column in np.unique(distinct, return_counts=True))
    efforts = {n: effort(table.sweeps[n], count) for n, count in zip(used, counts, strict=True)}
    if (total := sum(efforts.values())) > limit:
        row = (moving.sweeps == max(efforts, key=efforts.__getitem__)).argmax()
        raise InputError(
            f"{table.place(moving.instructions[row], moving.slots[row])}: {task} would take "
            f"{total:.1e} steps, and the limit is {limit:.0e}; operands that move like this one "
            "take the most"
        )
