"""What the tests of several kernels share: inputs, and deliberate bugs that they must catch."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sutro_check.data.draws import Inputs
from sutro_check.kernels.plan import Launch, Plan, Repeat
from sutro_check.tiers import CLASSES, Tier

BARRIER = r"\bbar(rier|\.warp)?\.sync\b.*;"


def random_inputs(tier: Tier, seed: int = 0) -> Inputs:
    generator = np.random.default_rng(seed)
    train, test = (
        generator.random((rows, 1, tier.side, tier.side), np.float32)
        for rows in (tier.train_rows, tier.test_rows)
    )
    return Inputs(train, generator.integers(0, CLASSES, tier.train_rows), test)


def with_fusion(plan: Plan) -> Plan:
    def fused(step: Launch | Repeat) -> Launch | Repeat:
        if isinstance(step, Repeat):
            return replace(step, launches=[replace(each, fuse=True) for each in step.launches])
        return replace(step, fuse=True)

    return replace(plan, steps=list(map(fused, plan.steps)))


def without_each_barrier(ptx: str) -> list[Callable[[str], str]]:
    """For each barrier in a kernel, an `edit` for `emulate` that takes that one out."""

    def without(barrier: re.Match[str]) -> Callable[[str], str]:
        return lambda _: ptx[: barrier.start()] + ptx[barrier.end() :]

    return list(map(without, re.finditer(BARRIER, ptx)))
