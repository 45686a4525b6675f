"""The order and sizes of the launches, and the buffers that pass between them."""

import numpy as np
import triton

from sutro_check.kernels.lean_medium.device import classifier
from sutro_check.kernels.plan import MAX_REGISTERS, WARP, Blank, Launch, Plan, by_name
from sutro_check.reference.lean_medium import params
from sutro_check.reference.lean_medium.params import SIZE, TERMS
from sutro_check.tiers import CLASSES, Tier

IMAGE_WARPS = 4
"""A thread takes an image, so 10,000 make 79 blocks: at most one for each multiprocessor."""
MATRIX_WARPS = SIZE * SIZE // WARP
"""A thread takes an entry of a class's matrix."""


def plan(tier: Tier) -> Plan:
    """Train and predict. The task returns "labels", "scores" and "forms"."""
    blocks = params.blocks(tier.train_rows, tier.side)
    slots, queries, threads = blocks * CLASSES, tier.test_rows, IMAGE_WARPS * WARP
    buffers = {
        "slots": Blank((blocks, CLASSES, SIZE)),
        "sums": Blank((CLASSES, SIZE, SIZE)),
        "forms": Blank((CLASSES - 1, TERMS)),
        "scores": Blank((queries, CLASSES)),
        "labels": Blank((queries,), np.int64),
    }
    route = Launch(
        classifier.route,
        by_name("train_images", "train_labels", "slots", slot_count=slots, THREADS=threads),
        blocks=(triton.cdiv(slots, threads),),
        warps=IMAGE_WARPS,
    )
    # An ordered sum is a long chain of loads, so each warp gets a multiprocessor to itself. Given
    # the registers, the assembler issues all of a loop's loads before it waits for the first.
    accumulate = Launch(
        classifier.accumulate,
        by_name("slots", "sums", BLOCKS=blocks, THREADS=WARP),
        blocks=(CLASSES * MATRIX_WARPS,),
        warps=1,
        registers=MAX_REGISTERS,
    )
    fit = Launch(
        classifier.fit, by_name("sums", "forms"), blocks=(CLASSES - 1,), warps=MATRIX_WARPS
    )
    predict = Launch(
        classifier.predict,
        by_name("test_images", "forms", "scores", "labels", queries=queries, THREADS=threads),
        blocks=(triton.cdiv(queries, threads),),
        warps=IMAGE_WARPS,
        registers=MAX_REGISTERS,
    )
    return Plan(tier, buffers, [route, accumulate, fit, predict], ("labels", "scores", "forms"))
