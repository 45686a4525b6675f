"""The buffers that both of the MLP's plans have."""

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.errors import InputError
from sutro_check.kernels.plan import Blank
from sutro_check.reference.mlp.params import Mlp, Weights
from sutro_check.tiers import CLASSES, Tier

OUTPUTS = ("labels", "scores", *Weights._fields)


def common_buffers(tier: Tier, mlp: Mlp, start: Weights | None) -> dict[str, Array | Blank]:
    """The outputs, and the start weights as "start_w1" and so on, which no kernel writes."""
    seeded = mlp.start_weights(tier.pixels)
    buffers: dict[str, Array | Blank] = {
        "labels": Blank((tier.test_rows,), np.int64),
        "scores": Blank((tier.test_rows, CLASSES)),
    }
    for name, given, wanted in zip(Weights._fields, start or seeded, seeded, strict=True):
        if (given.dtype, given.shape) != (wanted.dtype, wanted.shape):
            raise InputError(
                f"start's {name} must be float32 {wanted.shape}, not {given.dtype} {given.shape}"
            )
        buffers |= {name: Blank(given.shape), f"start_{name}": given}
    return buffers
