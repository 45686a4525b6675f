"""The PTX instructions that reach memory."""

from collections.abc import Callable

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.kernels.emulator import memory
from sutro_check.kernels.emulator.arithmetic import TYPES, operation
from sutro_check.kernels.emulator.block import Block, Execute
from sutro_check.kernels.emulator.operands import names, reader
from sutro_check.kernels.emulator.ptx import Address, Instruction
from sutro_check.kernels.plan import WARP


def is_atomic(instruction: Instruction) -> bool:
    markers = {"atom", "red", "volatile", "relaxed", "acquire", "release"}
    return not markers.isdisjoint(instruction.opcode)


def load(instruction: Instruction, threads: int) -> Execute:
    targets, source = names(instruction.operands[0]), instruction.operands[1]
    if "param" in instruction.opcode and isinstance(source, Address):
        parameter = reader(source.base, instruction.opcode[-1], threads)
        return lambda block, active: block.assign(targets[0], parameter(block), active)
    access, address = _Access(instruction), reader(source, "s64", threads)
    kind = memory.ATOMIC_READ if is_atomic(instruction) else memory.READ

    def execute(block: Block, active: Array) -> None:
        values = np.zeros((threads, len(targets)), access.dtype)
        access(block, kind, address(block), values, active)
        for target, value in zip(targets, values.T.copy(), strict=True):
            block.assign(target, value, active)

    return execute


def store(instruction: Instruction, threads: int) -> Execute:
    access, address = _Access(instruction), reader(instruction.operands[0], "s64", threads)
    sources = [reader(name, access.kind, threads) for name in names(instruction.operands[1])]

    def execute(block: Block, active: Array) -> None:
        values = np.stack([source(block) for source in sources], 1)
        access(block, access.write, address(block), values, active)

    return execute


def atomic(instruction: Instruction, threads: int) -> Execute:
    """Threads that share an address take turns in ascending order, one order of many on a card."""
    operands = instruction.operands
    if instruction.opcode[0] == "red":
        operands = ("_", *operands)
    (target,), access = names(operands[0]), _Access(instruction)
    address, *sources = (reader(operand, access.kind, threads) for operand in operands[1:])
    combine = _combination(instruction)

    def execute(block: Block, active: Array) -> None:
        addresses, arguments = address(block), [source(block) for source in sources]
        old, left = np.zeros((threads, 1), access.dtype), active.copy()
        while left.any():
            turn = np.zeros(threads, bool)
            turn[np.flatnonzero(left)[np.unique(addresses[left], return_index=True)[1]]] = True
            access(block, memory.ATOMIC_READ, addresses, old, turn)
            new = combine(old.ravel(), *arguments)
            access(block, access.write, addresses, new.reshape(threads, 1), turn)
            left &= ~turn
        block.assign(target, old.ravel(), active)

    return execute


def _combination(instruction: Instruction) -> Callable[..., Array]:
    if "exch" in instruction.opcode:
        return lambda old, new: new
    if "cas" in instruction.opcode:
        return _compare_and_swap
    name = {"add", "min", "max", "and", "or", "xor"}.intersection(instruction.opcode).pop()
    return operation((name, instruction.opcode[-1])).compute


def _compare_and_swap(old: Array, expected: Array, new: Array) -> Array:
    return np.where(old == expected, new, old)


def matrix(instruction: Instruction, threads: int) -> Execute:
    """`ldmatrix` and `stmatrix`, which Triton changes layouts with: eight rows of four words."""
    if "trans" in instruction.opcode:
        raise KeyError("trans")
    loads = instruction.opcode[0] == "ldmatrix"
    registers, place = instruction.operands[:: 1 if loads else -1]
    access, rows = _Access(instruction, "b32"), reader(place, "s64", threads)
    parts = [(name, reader(name, "b32", threads)) for name in names(registers)]
    warp, lane = np.divmod(np.arange(threads), WARP)

    def execute(block: Block, active: Array) -> None:
        starts = rows(block)
        for index, (name, source) in enumerate(parts):
            addresses = starts[warp * WARP + 8 * index + lane // 4] + 4 * (lane % 4)
            kind = memory.READ if loads else memory.WRITE
            value = source(block).copy()
            access(block, kind, addresses, value.reshape(threads, 1), active)
            if loads:
                block.assign(name, value, active)

    return execute


class _Access:
    """How one instruction reaches memory: the space, the type, and what it orders."""

    def __init__(self, instruction: Instruction, kind: str | None = None) -> None:
        opcode = {part.split("::")[0] for part in instruction.opcode}
        self.kind = kind or instruction.opcode[-1]
        self.dtype = TYPES[self.kind]
        if self.dtype.itemsize < memory.WORD.itemsize or opcode.isdisjoint({"shared", "global"}):
            raise KeyError(instruction.opcode)
        self._shared = "shared" in opcode
        across_blocks = not self._shared and "cta" not in opcode
        self._acquires = across_blocks and not opcode.isdisjoint({"acquire", "acq_rel"})
        self._releases = across_blocks and not opcode.isdisjoint({"release", "acq_rel"})
        unordered = memory.ATOMIC_WRITE if is_atomic(instruction) else memory.WRITE
        self.write = memory.RELEASE if self._releases else unordered

    def __call__(
        self, block: Block, kind: int, addresses: Ints, values: Array, active: Array
    ) -> None:
        """Write `values`, which is `(threads, elements)`, or read into them."""
        device, order, now = block.device, block.order, next(block.device.clock)
        space = block.shared if self._shared else device.memory
        space.access(kind, addresses, values, active, order, now)
        if self._acquires or self._releases:
            for address in np.unique(addresses[active]).tolist():
                limits = device.released.setdefault(address, np.zeros_like(order.blocks))
                if kind == memory.RELEASE:
                    np.maximum(limits, np.maximum(order.blocks, order.acquired), out=limits)
                elif self._acquires:
                    np.maximum(order.acquired, limits, out=order.acquired)
        elif not self._shared:
            order.touched[order.block] = now
