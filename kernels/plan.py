"""A GPU task as data, so that one description can be launched, interpreted, audited or emulated."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sutro_check.base.arrays import Array
from sutro_check.errors import InputError
from sutro_check.tiers import Tier

WARP = 32
INPUTS = ("train_images", "train_labels", "test_images")
MAX_REGISTERS = 255
"""The most registers that a thread can have, in a block of up to 8 warps."""


@dataclass(frozen=True)
class Blank:
    """A buffer whose contents mean nothing until a kernel writes them."""

    shape: tuple[int, ...]
    dtype: DTypeLike = np.float32


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Any
    """A `triton.jit` function at the top level of its module."""
    args: Mapping[str, object]
    """Every argument, by name. A string names a buffer or an input, unless it is a `constexpr`."""
    blocks: tuple[int, ...] = (1,)
    warps: int = 4
    fuse: bool = False
    """Whether the compiler may fuse a multiply with an add, which changes bits."""
    registers: int | None = None
    """The most registers for a thread. By default ptxas uses few, so that several blocks fit."""
    stages: int = 1
    """Triton's `num_stages`: how deeply it pipelines the loads of a loop."""

    @cached_property
    def buffers(self) -> dict[str, str]:
        """The name of the buffer or input that each pointer argument gets."""
        annotations = inspect.get_annotations(self.kernel.fn)
        return {
            name: value
            for name, value in self.args.items()
            if isinstance(value, str) and "constexpr" not in str(annotations.get(name))
        }

    def keywords(self, pointers: Mapping[str, object]) -> dict[str, object]:
        """What Triton is called with, given something to stand for each buffer."""
        bound = dict(self.args)
        for name, buffer in self.buffers.items():
            if buffer not in pointers:
                raise InputError(
                    f"the argument {name} is {buffer!r}, which is not one of the plan's buffers "
                    f"({', '.join(pointers)}), and {name} is not a `tl.constexpr`"
                )
            bound[name] = pointers[buffer]
        return bound | {
            "num_warps": self.warps,
            "num_stages": self.stages,
            "enable_fp_fusion": self.fuse,
            "maxnreg": self.registers,
        }


@dataclass(frozen=True)
class Repeat:
    times: int
    launches: Sequence[Launch]


@dataclass(frozen=True, eq=False)
class Plan:
    """Launches that run in order, on the three inputs and on buffers of their own."""

    tier: Tier
    buffers: Mapping[str, Array | Blank]
    """An array is copied to the device once, at set-up, and never restored."""
    steps: Sequence[Launch | Repeat]
    outputs: Sequence[str]
    """The buffers that the task returns."""

    @property
    def inputs(self) -> dict[str, Blank]:
        """The arrays that the task is called with, in order."""
        image = (1, self.tier.side, self.tier.side)
        train, test = self.tier.train_rows, self.tier.test_rows
        blanks = Blank((train, *image)), Blank((train,), np.int64), Blank((test, *image))
        return dict(zip(INPUTS, blanks, strict=True))

    def launches(self, most_repeats: float = np.inf) -> Iterator[Launch]:
        for step in self.steps:
            if isinstance(step, Repeat):
                for _ in range(int(min(step.times, most_repeats))):
                    yield from step.launches
            else:
                yield step


def by_name(*buffers: str, **numbers: object) -> dict[str, object]:
    """The arguments of a kernel that calls each buffer what the plan calls it."""
    return {name: name for name in buffers} | numbers


def contents(buffer: Array | Blank) -> Array:
    """A copy of what a buffer starts with. A blank holds NaN or -1, so that its use shows."""
    if isinstance(buffer, Blank):
        all_ones = np.full(8, 0xFF, np.uint8).view(buffer.dtype)[0]
        return np.full(buffer.shape, all_ones)
    return np.array(buffer, order="C")
