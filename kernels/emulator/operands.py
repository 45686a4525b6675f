"""Turn an operand into a function that gives its value for each thread of a block."""

import re
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sutro_check.base.arrays import Array
from sutro_check.kernels.emulator.arithmetic import TYPES
from sutro_check.kernels.emulator.block import Block
from sutro_check.kernels.emulator.ptx import Address, Operand

Reader: TypeAlias = Callable[[Block], Array]

_UNKNOWN_SPECIAL = re.compile(
    r"%(?!tid\.x|n?ctaid\.)(\w+\.[xyz]|clock|globaltimer|lanemask|n?smid|n?warpid)"
)


def reader(operand: Operand, kind: str, threads: int) -> Reader:
    if isinstance(operand, Address):
        return lambda block: block.registers[operand.base].astype(np.int64) + operand.offset
    dtype = TYPES[kind]
    if isinstance(operand, list):
        parts = [
            reader(part, f"b{8 * dtype.itemsize // len(operand)}", threads) for part in operand
        ]
        return lambda block: np.stack([part(block) for part in parts], 1).view(dtype).ravel()
    if operand.startswith("!"):
        positive = reader(operand[1:], kind, threads)
        return lambda block: ~positive(block)
    raw = f"u{dtype.itemsize}"
    if operand[0] in "-0123456789":
        is_float = operand[:2] in ("0f", "0d")
        bits = int(operand[2:], 16) if is_float else int(operand.rstrip("U"), 0)
        constant = np.full(threads, bits % 2**64, np.uint64).astype(raw)
        constant = constant != 0 if kind == "pred" else constant.view(dtype)
        return lambda block: constant
    if _UNKNOWN_SPECIAL.match(operand):
        raise KeyError(operand)
    # The compiler leaves a register unset where its value should not matter. If it does, NaN shows.
    unset = np.full(threads, -1).astype(bool if kind == "pred" else raw).view(dtype)

    def read(block: Block) -> Array:
        value = block.registers.get(operand, unset)
        if value.dtype is dtype:
            return value
        if value.itemsize != dtype.itemsize:
            value = value.astype(raw)
        return value.view(dtype)

    return read


def names(operand: Operand) -> list[str]:
    """The registers that an operand lists."""
    if isinstance(operand, Address):
        raise KeyError(operand)
    return operand if isinstance(operand, list) else [operand]
