"""The plan for QDA with the reference's bits: two launches."""

import numpy as np
import triton

from sutro_check.errors import InputError
from sutro_check.kernels.plan import WARP, Blank, Launch, Plan, by_name
from sutro_check.kernels.qda.device import ordered
from sutro_check.tiers import CLASSES, Tier

MAX_SIDE = 3
"""The largest side of an image, since a block has a thread for each entry of a covariance."""
MAX_TRAIN_ROWS = 4_096
"""The most training rows, since a block holds all their labels at once."""

_QUERIES_IN_A_BLOCK = 16


def plan(tier: Tier) -> Plan:
    """Its outputs are the reference's "labels", "scores" and "constant"."""
    if tier.side > MAX_SIDE or tier.train_rows > MAX_TRAIN_ROWS:
        raise InputError(
            f"the QDA kernel takes at most {MAX_TRAIN_ROWS:,} training images of "
            f"{MAX_SIDE}×{MAX_SIDE} pixels, not {tier.train_rows:,} of {tier.side}×{tier.side}"
        )
    size, tile = tier.pixels, triton.next_power_of_2(tier.train_rows)
    model = by_name("mean", "upper", "constant", D=size)
    fit = dict(
        model,
        images="train_images",
        labels="train_labels",
        members="members",
        rows=tier.train_rows,
        TILE=tile,
    )
    predict = dict(
        model,
        images="test_images",
        scores="scores",
        labels="labels",
        rows=tier.test_rows,
        TILE=_QUERIES_IN_A_BLOCK,
    )
    return Plan(
        tier,
        buffers={
            "members": Blank((CLASSES, tile + ordered.BURST.value, size)),
            "mean": Blank((size, CLASSES)),
            "upper": Blank((size, size, CLASSES)),
            "constant": Blank((CLASSES,)),
            "scores": Blank((tier.test_rows, CLASSES)),
            "labels": Blank((tier.test_rows,), np.int64),
        },
        steps=[
            Launch(ordered.fit, fit, (CLASSES,), warps=ordered.LANES.value // WARP),
            Launch(ordered.predict, predict, (triton.cdiv(tier.test_rows, _QUERIES_IN_A_BLOCK),)),
        ],
        outputs=("labels", "scores", "constant"),
    )
