"""Turn each parsed instruction into a function of a block, once for each kernel."""

from collections.abc import Callable

import numpy as np

from sutro_check.arrays import Array
from sutro_check.kernels.emulator import accesses
from sutro_check.kernels.emulator.accesses import Execute
from sutro_check.kernels.emulator.arithmetic import operation
from sutro_check.kernels.emulator.block import Block, Flow, Step
from sutro_check.kernels.emulator.memory import Fault
from sutro_check.kernels.emulator.operands import names, reader
from sutro_check.kernels.emulator.ptx import Instruction, Kernel
from sutro_check.kernels.plan import WARP


def decode(kernel: Kernel, threads: int) -> list[Step]:
    steps = []
    for instruction in kernel.instructions:
        try:
            steps.append(_step(instruction, kernel, threads))
        except KeyError:
            raise NotImplementedError(f"the emulator does not know `{instruction.text}`") from None
    return steps


def _step(instruction: Instruction, kernel: Kernel, threads: int) -> Step:
    text = instruction.text
    guard = reader(instruction.guard, "pred", threads) if instruction.guard else None
    match instruction.opcode, instruction.operands:
        case ("bra", *_), (str(label),):
            return Step(text, guard, None, Flow.JUMP, kernel.labels[label])
        case ("ret" | "exit",), ():
            return Step(text, guard, None, Flow.EXIT)
        case ("bar", "warp", "sync"), ("-1" | "0xffffffff",):
            return Step(text, guard, _sync_warps)
        case ("bar" | "barrier", *modifiers), ("0",) if "sync" in modifiers:
            return Step(text, guard, None, Flow.BARRIER)
    execute = _DECODERS.get(instruction.opcode[0], _arithmetic)(instruction, threads)
    polls = accesses.is_atomic(instruction) and "global" in instruction.opcode
    return Step(text, guard, execute, Flow.POLL if polls else Flow.NEXT)


def _arithmetic(instruction: Instruction, threads: int) -> Execute:
    compute, kinds = operation(instruction.opcode)
    targets = names(instruction.operands[0])
    operands = zip(instruction.operands[1:], kinds, strict=True)
    sources = [reader(operand, kind, threads) for operand, kind in operands]
    if len(targets) > 1:
        if instruction.opcode[0] != "mov":
            raise KeyError(instruction.opcode)

        def unpack(block: Block, active: Array) -> None:
            whole = np.ascontiguousarray(sources[0](block))
            parts = whole.view(f"u{whole.itemsize // len(targets)}").reshape(threads, -1)
            for target, part in zip(targets, parts.T, strict=True):
                block.assign(target, part.copy(), active)

        return unpack
    (target,) = targets
    if len(sources) == 2:  # most of any kernel, and a third quicker without the list
        a, b = sources
        return lambda block, active: block.assign(target, compute(a(block), b(block)), active)
    return lambda block, active: block.assign(
        target, compute(*[source(block) for source in sources]), active
    )


def _whole_warps(block: Block, active: Array) -> Array:
    """Which warps are active. One that is only partly so would wait for ever."""
    lanes = active.reshape(-1, WARP).sum(axis=1)
    if (lanes % WARP).any():
        raise Fault(f"part of a warp of block {block.order.block} is missing")
    warps: Array = lanes > 0
    return warps


def _sync_warps(block: Block, active: Array) -> None:
    block.order.warps[_whole_warps(block, active)] = next(block.device.clock)


def _shuffle(instruction: Instruction, threads: int) -> Execute:
    mode, targets = instruction.opcode[2], names(instruction.operands[0])
    value, by, control = (reader(operand, "s32", threads) for operand in instruction.operands[1:4])
    thread = np.arange(threads)
    lane = thread % WARP

    def execute(block: Block, active: Array) -> None:
        _whole_warps(block, active)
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


def _vote(instruction: Instruction, threads: int) -> Execute:
    """`vote` and `redux`: one result from all the lanes of a warp."""
    _, _, mode, kind = instruction.opcode
    (target,) = names(instruction.operands[0])
    is_vote = instruction.opcode[0] == "vote"
    value = reader(instruction.operands[1], "pred" if is_vote else kind, threads)
    reduce = _REDUCTIONS[mode]

    def execute(block: Block, active: Array) -> None:
        _whole_warps(block, active)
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

_DECODERS: dict[str, Callable[[Instruction, int], Execute]] = {
    "ld": accesses.load,
    "st": accesses.store,
    "atom": accesses.atomic,
    "red": accesses.atomic,
    "ldmatrix": accesses.matrix,
    "stmatrix": accesses.matrix,
    "shfl": _shuffle,
    "vote": _vote,
    "redux": _vote,
}
