"""The MLP in Triton, with the bits of `reference.mlp.plain`.

`persistent` is the default: one launch, for shapes near H32's. `phased` takes every other shape.
"""

from typing import TYPE_CHECKING

from sutro_check.kernels.plan import Plan
from sutro_check.reference.mlp.params import Mlp
from sutro_check.tiers import Tier

if TYPE_CHECKING:
    from sutro_check.kernels.launcher import Task


def prepare(tier: Tier, mlp: Mlp) -> "Task":
    """Set up on the card, with no data. The result takes the three inputs as CUDA tensors.

    It returns "labels", "scores" and the four arrays of `Weights`. Each call starts afresh.
    """
    from sutro_check.kernels.launcher import Task

    return Task(plan(tier, mlp))


def plan(tier: Tier, mlp: Mlp) -> Plan:
    """The faster of the plans that can take this shape."""
    from sutro_check.kernels.mlp import persistent, phased

    make = persistent.plan if persistent.covers(tier, mlp) else phased.plan
    return make(tier, mlp)
