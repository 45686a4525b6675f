"""Products of float16 matrices: a warp's `mma` on an A100, and four warps' `wgmma` on an H100.

Both add `A @ B` to an accumulator, where each warp has 16 rows of A and the sums are 16 long. Here
a sum is exact until it is rounded once. A card's may differ from that in its last bits.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.kernels.emulator import memory
from sutro_check.kernels.emulator.arithmetic import TYPES
from sutro_check.kernels.emulator.block import Block, Execute
from sutro_check.kernels.emulator.operands import names, reader
from sutro_check.kernels.emulator.ptx import Instruction, Operand
from sutro_check.kernels.plan import WARP

_ROWS = _DEPTH = 16
_GROUP_WARPS = 4
_DYNAMIC = 0
"""Triton's own array of shared memory, which it declares first."""

_Matrices = Callable[[Block], Array]
"""Gives `(warps, rows, columns)`."""


def warp_product(instruction: Instruction, threads: int) -> Execute:
    (kind,) = _fields(r"mma.sync.aligned.m16n8k16.row.col.(f16|f32).f16.f16.\1", instruction)
    target, a, b, c = instruction.operands
    left, right = _in_registers(a, "f16", _ROWS, threads), _in_registers(b, "f16", 8, threads)
    start = _in_registers(c, kind, _ROWS, threads)

    def execute(block: Block, active: Array) -> None:
        block.whole_warps(active)
        _spread(block, target, kind, left(block) @ right(block).mT + start(block), active)

    return execute


def group_product(instruction: Instruction, threads: int) -> Execute:
    """It may read shared memory at any time until it is waited for, so it reads at both ends."""
    columns, kind = _fields(
        r"wgmma.mma_async.sync.aligned.m64n(\d+)k16.(f16|f32).f16.f16", instruction
    )
    target, a, b, accumulate, *options = instruction.operands
    if options not in (["1", "1", "0"], ["1", "1", "0", "0"]):  # negated or transposed
        raise KeyError(options)
    warp = np.arange(threads // WARP)[:, np.newaxis]
    right = _in_shared(b, 0 * warp + np.arange(int(columns)), threads)
    if isinstance(a, list):
        left = _in_registers(a, "f16", _ROWS, threads)
    else:
        left = _in_shared(a, warp % _GROUP_WARPS * _ROWS + np.arange(_ROWS), threads)
    start, adds = _in_registers(target, kind, _ROWS, threads), reader(accumulate, "pred", threads)

    def execute(block: Block, active: Array) -> None:
        _require_everyone(block, active)
        issued = replace(block, registers=block.registers.copy())  # descriptors may be reused

        def finish() -> None:
            total = left(issued) @ right(issued).mT
            _spread(block, target, kind, total + start(block) if adds(issued)[0] else total, active)

        left(issued)
        right(issued)
        block.in_flight.append(finish)

    return execute


def wait(block: Block, active: Array) -> None:
    _require_everyone(block, active)
    while block.in_flight:
        block.in_flight.pop(0)()


def fence(block: Block, active: Array) -> None:
    _require_everyone(block, active)
    block.fenced = next(block.device.clock)


def _require_everyone(block: Block, active: Array) -> None:
    if not active.all():
        raise NotImplementedError("the emulator knows `wgmma` and its fence only for a whole block")


def _fields(pattern: str, instruction: Instruction) -> tuple[str, ...]:
    if match := re.fullmatch(pattern, ".".join(instruction.opcode)):
        return match.groups()
    raise KeyError(instruction.opcode)


def _in_registers(operand: Operand, kind: str, rows: int, threads: int) -> _Matrices:
    """A matrix is in tiles of 8×8, down and then across. Four lanes hold a tile's row, in pairs."""
    sources = [reader(name, "b32", threads) for name in names(operand)]

    def read(block: Block) -> Array:
        elements = np.stack([source(block) for source in sources], 1).view(TYPES[kind])
        tiles = elements.reshape(threads // WARP, 8, 4, -1, rows // 8, 2)
        return tiles.transpose(0, 4, 1, 3, 2, 5).reshape(threads // WARP, rows, -1).astype(float)

    return read


def _spread(block: Block, operand: Operand, kind: str, matrices: Array, active: Array) -> None:
    """The inverse of `_in_registers`."""
    tiles = matrices.astype(TYPES[kind]).reshape(len(matrices), _ROWS // 8, 8, -1, 4, 2)
    elements = tiles.transpose(0, 2, 4, 3, 1, 5).reshape(len(active), -1)
    for name, value in zip(names(operand), elements.view(np.uint32).T.copy(), strict=True):
        block.assign(name, value, active)


def _in_shared(operand: Operand, rows: Ints, threads: int) -> _Matrices:
    """Each warp's `rows` of the matrix that a descriptor gives. Its lanes read 16 bytes each."""
    descriptors = reader(operand, "u64", threads)
    warps, count = rows.shape
    turns = -(-2 * count // WARP)
    piece = np.arange(turns * WARP) % (2 * count)  # spare lanes read the first pieces again

    def read(block: Block) -> Array:
        offsets = _offsets(descriptors(block)[::WARP, np.newaxis], rows[:, piece // 2], piece % 2)
        addresses = block.shared.address(_DYNAMIC) + offsets.reshape(warps, turns, WARP)
        pieces = np.zeros((turns, threads, _DEPTH // 2), np.float16)
        for turn, values in enumerate(pieces):
            now, places = next(block.device.clock), addresses[:, turn].ravel()
            block.shared.access(memory.READ, places, values, block.everyone, block.order, now)
        if block.shared.last_write(_DYNAMIC, offsets[..., np.newaxis] + range(16)) > block.fenced:
            raise memory.Fault(f"race with a write of block {block.order.block} that has no fence")
        by_warp = pieces.reshape(turns, warps, -1).swapaxes(0, 1).reshape(warps, -1, _DEPTH)
        return by_warp[:, :count].astype(float)

    return read


def _offsets(descriptors: Array, row: Ints, half: Ints) -> Ints:
    """Where half a row starts. Rows come in eights, and higher address bits permute the halves."""
    start, stride = ((descriptors >> at & 0x3FFF).astype(np.int64) * 16 for at in (0, 32))
    swizzle = (descriptors >> 62).astype(np.int64)
    if not swizzle.all() or (descriptors >> 49 & 7).any():
        raise NotImplementedError("the emulator knows only swizzled matrices with no base offset")
    row_bytes = 256 >> swizzle
    offsets: Ints = start + row // 8 * stride + row % 8 * row_bytes + 16 * half
    offsets ^= (offsets >> 3) & (row_bytes - 16)
    return offsets
