"""The MLP as one launch of one block, from raw pixels to labels."""

from sutro_check.kernels import shared
from sutro_check.kernels.mlp.buffers import OUTPUTS, common_buffers
from sutro_check.kernels.mlp.device.persistent import learn
from sutro_check.kernels.mlp.layout import FEATURES, layout
from sutro_check.kernels.plan import INPUTS, MAX_REGISTERS, WARP, Launch, Plan, by_name
from sutro_check.reference.mlp.params import Mlp, Weights
from sutro_check.tiers import Tier

MAX_PIXELS = FEATURES - 1
# A step is unrolled and its operands are in registers. Past these, they would not fit.
MAX_WIDTH = 64
MAX_BATCH = 50


def covers(tier: Tier, mlp: Mlp) -> bool:
    """Whether the kernel takes this shape. Above width 32, the batch can be at most 40."""
    return (
        tier.pixels <= MAX_PIXELS
        and mlp.width <= MAX_WIDTH
        and mlp.batch <= MAX_BATCH
        and layout(tier.pixels, mlp.width, mlp.batch).words.value <= shared.MAX_WORDS
    )


def plan(tier: Tier, mlp: Mlp, start: Weights | None = None) -> Plan:
    """For shapes that `covers` accepts."""
    buffers = common_buffers(tier, mlp, start)
    shape = layout(tier.pixels, mlp.width, mlp.batch)
    args = by_name(
        *INPUTS,
        *buffers,
        steps=mlp.epochs * mlp.batches(tier.train_rows),
        train_rows=tier.train_rows,
        test_rows=tier.test_rows,
        step=float(mlp.step),
        L=shape,
    )
    launch = Launch(learn, args, warps=shape.threads.value // WARP, registers=MAX_REGISTERS)
    return Plan(tier, buffers, [launch], OUTPUTS)
