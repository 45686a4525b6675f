"""The PTX instructions that the 32 threads of a warp run together."""

from collections.abc import Callable

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.kernels.emulator.block import Block, Execute
from sutro_check.kernels.emulator.operands import names, reader
from sutro_check.kernels.emulator.ptx import Instruction
from sutro_check.kernels.plan import WARP


def sync(block: Block, active: Array) -> None:
    block.order.warps[block.whole_warps(active)] = next(block.device.clock)


def shuffle(instruction: Instruction, threads: int) -> Execute:
    mode, targets = instruction.opcode[2], names(instruction.operands[0])
    value, by, control = (reader(operand, "s32", threads) for operand in instruction.operands[1:4])
    thread = np.arange(threads)
    lane = thread % WARP

    def execute(block: Block, active: Array) -> None:
        block.whole_warps(active)
        step, clamp, segment = by(block) & 31, control(block) & 31, control(block) >> 8 & 31
        limit = lane & segment | clamp & ~segment
        source = {
            "up": lane - step,
            "down": lane + step,
            "bfly": lane ^ step,
            "idx": lane & segment | step & ~segment,
        }[mode]
        inside = source >= limit if mode == "up" else source <= limit
        moved = value(block)[np.where(inside, thread - lane + source, thread)]
        for target, result in zip(targets, (moved, inside), strict=False):
            block.assign(target, result, active)

    return execute


def vote(instruction: Instruction, threads: int) -> Execute:
    """`vote` and `redux`: one result from all the lanes of a warp."""
    _, _, mode, kind = instruction.opcode
    (target,) = names(instruction.operands[0])
    is_vote = instruction.opcode[0] == "vote"
    value = reader(instruction.operands[1], "pred" if is_vote else kind, threads)
    reduce = _REDUCTIONS[mode]

    def execute(block: Block, active: Array) -> None:
        block.whole_warps(active)
        block.assign(target, reduce(value(block).reshape(-1, WARP)).repeat(WARP), active)

    return execute


_REDUCTIONS: dict[str, Callable[[Array], Array]] = {
    "ballot": lambda lanes: np.packbits(lanes, bitorder="little").view(np.uint32),
    "any": lambda lanes: np.logical_or.reduce(lanes, 1),
    "all": lambda lanes: np.logical_and.reduce(lanes, 1),
    "add": lambda lanes: np.add.reduce(lanes, 1, lanes.dtype),
    "min": lambda lanes: np.minimum.reduce(lanes, 1),
    "max": lambda lanes: np.maximum.reduce(lanes, 1),
    "and": lambda lanes: np.bitwise_and.reduce(lanes, 1),
    "or": lambda lanes: np.bitwise_or.reduce(lanes, 1),
}
