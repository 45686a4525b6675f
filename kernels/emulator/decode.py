"""Turn each parsed instruction into a function of a block, once for each kernel."""

from collections.abc import Callable

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.kernels.emulator import accesses, tensor_cores, warps
from sutro_check.kernels.emulator.arithmetic import operation
from sutro_check.kernels.emulator.block import Block, Execute, Flow, Step
from sutro_check.kernels.emulator.operands import names, reader
from sutro_check.kernels.emulator.ptx import Instruction, Kernel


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
            return Step(text, guard, warps.sync)
        case ("bar" | "barrier", *modifiers), ("0",) if "sync" in modifiers:
            return Step(text, guard, None, Flow.BARRIER)
        case ("fence", "proxy", "async", "shared::cta"), ():
            return Step(text, guard, tensor_cores.fence)
        case ("wgmma", "fence" | "commit_group", *_), ():
            return Step(text, guard, None)  # the only wait is for everything, so groups are moot
        case ("wgmma", "wait_group", *_), ("0",):
            return Step(text, guard, tensor_cores.wait)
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


_DECODERS: dict[str, Callable[[Instruction, int], Execute]] = {
    "ld": accesses.load,
    "st": accesses.store,
    "atom": accesses.atomic,
    "red": accesses.atomic,
    "ldmatrix": accesses.matrix,
    "stmatrix": accesses.matrix,
    "shfl": warps.shuffle,
    "vote": warps.vote,
    "redux": warps.vote,
    "mma": tensor_cores.warp_product,
    "wgmma": tensor_cores.group_product,
}
