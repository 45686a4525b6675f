"""The plan for fast QDA: one launch."""

import numpy as np
import triton

from sutro_check.base.arrays import Array
from sutro_check.errors import InputError
from sutro_check.kernels.plan import INPUTS, Blank, Launch, Plan, by_name
from sutro_check.kernels.qda.device import fast
from sutro_check.reference.qda.params import FAST_FIT_ROWS
from sutro_check.tiers import Tier


def plan(tier: Tier) -> Plan:
    """Its one output is "labels". It rounds products to float16, so it is not bit for bit."""
    if tier.pixels != fast.D.value or tier.train_rows < FAST_FIT_ROWS:
        raise InputError(
            f"the fast QDA kernel takes at least {FAST_FIT_ROWS} training images of 3×3 pixels, "
            f"not {tier.train_rows:,} of {tier.side}×{tier.side}"
        )
    blocks = triton.cdiv(tier.test_rows, fast.QUERIES.value)
    buffers: dict[str, Array | Blank] = {
        "pickers": _pickers(),
        "sums": Blank((blocks, fast.PAIRS.value, fast.WIDE.value)),
        "labels": Blank((tier.test_rows,), np.int64),
    }
    args = by_name(*INPUTS, *buffers, test_rows=tier.test_rows)
    launch = Launch(fast.learn, args, (blocks,), fuse=True)
    return Plan(tier, buffers, steps=[launch], outputs=("labels",))


def _pickers() -> Array:
    """One-hot rows that pick the first factor of each pair, and rows that pick the second."""
    pickers = np.zeros((2, fast.PAIRS.value, fast.WIDE.value), np.float16)
    for picker, factors in zip(pickers, np.tril_indices(fast.D.value + 1), strict=True):
        picker[np.arange(len(factors)), factors] = 1
    return pickers
