"""One block's threads as NumPy vectors: their registers, and how they branch and wait."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.kernels.emulator.memory import Fault, Memory, Order
from sutro_check.kernels.plan import WARP


@dataclass
class Device:
    """What all blocks share."""

    memory: Memory
    clock: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    released: dict[int, Ints] = field(default_factory=dict)
    """For each address of an atomic, the limits that an acquire there may take over."""


@dataclass
class Block:
    device: Device
    shared: Memory
    order: Order
    registers: dict[str, Array]
    everyone: Array
    """The mask with every thread in it. Code tests for this very array, as that is quick."""
    in_flight: list[Callable[[], None]] = field(default_factory=list)
    """What finishes each `wgmma` that has started and has not been waited for."""
    fenced: int = 0
    """When writes to shared memory were last made visible to `wgmma`."""

    def assign(self, name: str, value: Array, active: Array) -> None:
        if active is not self.everyone and name in self.registers:
            value = np.where(active, value, self.registers[name].view(value.dtype))
        self.registers[name] = value

    def whole_warps(self, active: Array) -> Array:
        """Which warps are active. One that is only partly so would wait for ever."""
        lanes = active.reshape(-1, WARP).sum(axis=1)
        if (lanes % WARP).any():
            raise Fault(f"part of a warp of block {self.order.block} is missing")
        warps: Array = lanes > 0
        return warps


Execute = Callable[[Block, Array], None]
"""What an instruction does, given the mask of the threads that run it."""


class Flow(Enum):
    NEXT = auto()
    POLL = auto()
    """As NEXT, but the threads may be waiting for another block, so that gets a turn."""
    JUMP = auto()
    BARRIER = auto()
    EXIT = auto()


class Step(NamedTuple):
    """An instruction, ready to run."""

    text: str
    guard: Callable[[Block], Array] | None
    execute: Execute | None
    flow: Flow = Flow.NEXT
    target: int = 0


def run(block: Block, steps: Sequence[Step]) -> Iterator[None]:
    """Run the block to its end, pausing wherever it may be waiting for another.

    Threads that part at a branch form groups. The group furthest behind always runs first, which
    brings them together again where the paths meet.
    """
    ready, waiting = {0: block.everyone}, dict[int, Array]()
    while ready:
        index = min(ready)
        group = ready.pop(index)
        if group.all():
            group = block.everyone
        while True:
            text, guard, execute, flow, target = steps[index]
            index += 1
            active = group if guard is None else group & guard(block)
            if execute is not None:
                try:
                    execute(block, active)
                except Fault as fault:
                    raise Fault(f"{fault}, at `{text}`") from None
            if flow is not Flow.NEXT or index in ready:
                break
        if flow is Flow.POLL:
            yield
        if flow in (Flow.NEXT, Flow.POLL):
            _join(ready, index, group)
        else:
            _join(ready, index, group & ~active)
        if flow is Flow.JUMP:
            _join(ready, target, active)
        elif flow is Flow.BARRIER:
            _join(waiting, index, active)
        if waiting and not ready:
            _pass_barrier(block, waiting)
            ready, waiting = waiting, {}


def _join(groups: dict[int, Array], index: int, threads: Array) -> None:
    if threads.any():
        groups[index] = groups[index] | threads if index in groups else threads


def _pass_barrier(block: Block, waiting: dict[int, Array]) -> None:
    order = block.order
    if len(waiting) > 1:
        raise Fault(f"the threads of block {order.block} wait at different barriers")
    np.maximum(order.blocks, order.acquired, out=order.blocks)
    order.blocks[order.block] = next(block.device.clock)
