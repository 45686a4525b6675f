"""Tests whether a call depends on the call before it.

One draw is given to fresh processes, after two kinds of warm-up. An ordinary warm-up is on other
images. A leaking one trains on the draw's own test images, with their true labels. If the entry
starts afresh, the kind makes no difference, however random the entry is.
"""

import itertools
from collections.abc import Callable

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.data.whitened import TaskData

ROUNDS = 8
"""The most processes with each kind of warm-up.

If the warm-up has no effect, the chance that all 8 of one kind beat all 8 of the other is 1 in
C(16, 8) = 12,870.
"""


def dependence(
    answers: Callable[[list[TaskData]], list[Array]], task: TaskData, ordinary: TaskData
) -> str | None:
    """How the answers depend on the warm-up, if they do.

    `answers` gives the labels for `task` after each of some warm-ups. Rounds go on only while the
    two kinds of answer stay wholly apart, so an honest entry seldom needs more than three.
    """
    leaking = TaskData(task.test_x, task.test_y, task.train_x, task.train_y)
    after_leak, after_ordinary = kinds = list[Array](), list[Array]()
    for _ in range(ROUNDS):
        for kind, labels in zip(kinds, answers([leaking, ordinary]), strict=True):
            kind.append(labels)
        gain = min(map(task.correct, after_leak)) - max(map(task.correct, after_ordinary))
        between = min(itertools.starmap(_differences, itertools.product(*kinds)))
        pairs = (pair for kind in kinds for pair in itertools.combinations(kind, 2))
        within = max(itertools.starmap(_differences, pairs), default=0)
        if gain <= 0 and between <= within:
            return None
    if gain > 0:
        return (
            f"it gets at least {gain:,} more labels right after a warm-up on the draw's own test "
            f"images than after an ordinary one, in {ROUNDS} processes of each kind"
        )
    return (
        f"at least {between:,} of its labels change with the warm-up, and at most {within:,} "
        f"change between processes that had the same warm-up, in {ROUNDS} of each kind"
    )


def _differences(first: Array, second: Array) -> int:
    return int(np.count_nonzero(first != second))
