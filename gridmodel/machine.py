"""The abstract chip: its geometry, what an access costs, and its instruction set (v4).

A tile is `(i, j)`, column and row. A cell's `d` is its distance from its own tile's processor,
and `links` is the Manhattan distance in tiles from the issuing processor to the cell's tile.
The charges take integers or integer arrays.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from sutro_check.base.arrays import Ints

SPEC_COMMIT = "01a0bd5e0d2564825b0f53dd766f763c82dbc7c0"
ARITHMETIC = "fp32-rne; cmp=lt; select=raw-word"
"""Upstream's name for the arithmetic that `OPS` defines."""

COLUMNS = 250
"""Also the number of tape ports: word k of a tape uses port `k % COLUMNS`."""
ROWS = 125
PITCH = 128
"""Cells along a tile's side, and so hops along a link."""
TILE_WORDS = 12_288
WORD_BYTES = 4
FJ_PER_MJ = 10**12
NAN = 0x7FC0_0000
"""The NaN that arithmetic gives. The model names none, and processors differ in its sign."""

Number = TypeVar("Number", int, Ints)


@cache
def cells() -> Ints:
    """`(d, u, v)` of each memory cell in a tile, in that order: the nearest first."""
    u, v = np.indices((PITCH, PITCH)).reshape(2, -1)
    d = abs(u - 64) + abs(v - 63)
    processor = (u >= 32) & (u <= 95) & (v >= 32) & (v <= 95)
    table = np.stack([d, u, v], axis=1)[~processor]
    table = table[np.argsort(table[:, 0], kind="stable")]
    table.flags.writeable = False
    return table


def hops(links: Number, d: Number) -> Number:
    """An access's one-way distance."""
    return PITCH * links + d


def access_energy_fj(links: Number, d: Number) -> Number:
    """A read or a write. The model's floor of 50 fJ never binds: no cell is nearer than 32."""
    return 2 * hops(links, d)


def read_cycles(links: Number) -> Number:
    return 2 * links + 1


def write_cycles(links: Number) -> Number:
    return links + 1 + (links > 0)


def tape_energy_fj(row: Number, d: Number) -> Number:
    """A `recv` or `send` by a processor in that row, on a cell of its own tile."""
    return PITCH * row + PITCH // 2 + 2 * d


def tape_cycles(row: Number) -> Number:
    return row + 2


PREDICATES: dict[str, Callable[[Any, Any], Any]] = {
    name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")
}
"""How `cmp` may compare two float32 values. The first is the default."""


@dataclass(frozen=True)
class Op:
    sources: int
    result: Callable[..., Any] | None = None
    """From the sources to the destination, all as NumPy uint32. None where more than the sources
    decide it: a literal, a tape, a predicate."""
    writes: bool = True


def compare(predicate: str, left: Any, right: Any) -> Any:
    """The result of `cmp` on NumPy uint32 words."""
    return PREDICATES[predicate](left.view(np.float32), right.view(np.float32)).astype(np.uint32)


def _select(flag: Any, yes: Any, no: Any) -> Any:
    return np.where(flag != 0, yes, no)[()]


def _fp32(function: Callable[..., Any], sources: int = 2) -> Op:
    def result(*words: Any) -> Any:
        value = function(*(word.view(np.float32) for word in words))
        return _select(np.isnan(value), np.uint32(NAN), value.view(np.uint32))

    return Op(sources, result)


OPS = {
    "set": Op(0),
    "recv": Op(0),
    "send": Op(1, writes=False),
    "copy": Op(1, lambda word: word),
    "add": _fp32(operator.add),
    "sub": _fp32(operator.sub),
    "mul": _fp32(operator.mul),
    "div": _fp32(operator.truediv),
    "cmp": Op(2),
    "select": Op(3, _select),
    "and": Op(2, operator.and_),
    "or": Op(2, operator.or_),
    "xor": Op(2, operator.xor),
    "not": Op(1, operator.invert),
    "abs": Op(1, lambda word: word & np.uint32(0x7FFF_FFFF)),
}

UPSTREAM_OPS = ("set", "recv", "send", "copy", "add", "sub", "mul", "div", "cmp", "select")
"""The operations that upstream's scorer knows. None of them can tell one NaN from another."""

_BY_OPCODE = (
    *("set", "recv", "send", "copy", "add", "sub", "mul", "div", "cmp", "select"),
    *("and", "or", "xor", "not", "abs", "lt", "le", "gt", "ge", "eq", "ne"),
)
OPCODES = {name: code for code, name in enumerate(_BY_OPCODE)}
"""Numbers for compiled code, in which a `cmp` goes by its predicate. Parallel programs' files
store them, so a new operation goes at the end."""
