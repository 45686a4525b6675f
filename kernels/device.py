"""What the Triton source of several learners shares."""

import triton
import triton.language as tl

from sutro_check import tiers

CLASSES = tl.constexpr(tiers.CLASSES)


@triton.jit
def scaled(pixel):
    return pixel * 4.0 - 0.5
