"""Serialized programs for tests: tiny random ones, valid or nearly so, and a large one."""

import random
from collections.abc import Iterator

import numpy as np
from hypothesis import strategies as st
from msgspec import UNSET

from sutro_check.base.arrays import Uint32s
from sutro_check.gridmodel.builder import Builder
from sutro_check.gridmodel.instructions import bits_of
from sutro_check.gridmodel.machine import OPS, PREDICATES, TILE_WORDS, UPSTREAM_OPS
from sutro_check.gridmodel.serial.nodes import (
    Instruction,
    Loop,
    Node,
    Operand,
    Region,
    SerialListing,
)
from sutro_check.gridmodel.serial.program import SerialProgram

CORNERS = (
    *map(bits_of, (0.0, -0.0, 1.0, -1.0, 0.1, 3.0, 3e38, 1e-30, np.inf, -np.inf)),
    *(1, 9, 0x7F80_0001, 0xFFC0_1234, 0xFFFF_FFFF),
)
"""Zeros, subnormals, values that overflow and underflow, and NaNs with signs and payloads."""

_Loops = dict[str, range]


def listings(
    zeroed: float = 1.0, strays: float = 0.0, bitwise: bool = True
) -> st.SearchStrategy[SerialListing]:
    """Random serialized listings. With the defaults, every one is valid.

    `zeroed` is the chance that a region is first written whole, and `strays` the chance that an
    operand goes outside its region.
    """
    # From one seed: drawing each operand would take most of a test's time.
    return st.integers(0, 2**32 - 1).map(
        lambda seed: _Writer(random.Random(seed), strays, bitwise).listing(zeroed)
    )


def unrolled(
    body: tuple[Node, ...], variables: dict[str, int]
) -> Iterator[tuple[Instruction, dict[str, int]]]:
    """Each instruction in the order executed, with the values of the loop variables."""
    for node in body:
        if isinstance(node, Loop):
            for step in range(node.count):
                yield from unrolled(node.body, variables | {node.loop: (node.start or 0) + step})
        else:
            yield node, variables


def corner_tape(words: int) -> Uint32s:
    generator = np.random.default_rng(words)
    ordinary = generator.standard_normal(len(CORNERS), np.float32).view(np.uint32)
    return generator.choice(np.array([*CORNERS, *ordinary], np.uint32), words)


def matrix_sum(side: int) -> SerialProgram:
    """`c = a + bᵀ` on square matrices, each word written once: as large a program as is wanted."""
    p = Builder()
    a, b, c = (p.region(name, side, side) for name in "abc")
    p.fill(a, 1.0)
    p.fill(b, 2.0)
    for i, j in p.loops(side, side):
        p.add(c[i, j], a[i, j], b[j, i])
    return p.build()


class _Writer:
    def __init__(self, generator: random.Random, strays: float, bitwise: bool) -> None:
        self.random, self.strays = generator, strays
        self.ops = [name for name in OPS if bitwise or name in UPSTREAM_OPS]
        self.ops += ["cmp", "set", "recv", "send"]
        sizes = [generator.choice([1, 1, 2, 3, 5, 9]) for _ in range(generator.randint(1, 4))]
        self.regions = [Region(f"r{number}", words) for number, words in enumerate(sizes)]

    def listing(self, zeroed: float) -> SerialListing:
        body: list[Node] = []
        for region in self.regions:
            if self.random.random() < zeroed:
                word = Operand(region.name, 0, {"i": 1})
                body.append(Loop("i", region.words, (Instruction("recv", word),)))
        regions = list(self.regions)
        if self.random.random() < 0.3:  # so that the regions after it straddle two tiles
            gap = Region("gap", self.random.choice([1, 1, 3]) * (TILE_WORDS - 2) - 2)
            regions.insert(self.random.randrange(len(regions)), gap)
        return SerialListing(tuple(regions), (*body, *self.body({})))

    def body(self, loops: _Loops) -> tuple[Node, ...]:
        nodes: list[Node] = []
        for _ in range(self.random.randint(0, 4) if loops else self.random.randint(1, 6)):
            if len(loops) < 3 and self.random.random() < 0.4:
                name, start = "ijk"[len(loops)], self.random.randint(-2, 2)
                count = self.random.choice([0, 1, 2, 2, 3, 3, 4, 5])
                inner = self.body(loops | {name: range(start, start + count)})
                nodes.append(Loop(name, count, inner, start or UNSET))
            else:
                nodes.append(self.instruction(loops))
        return tuple(nodes)

    def instruction(self, loops: _Loops) -> Instruction:
        op = self.random.choice(self.ops)
        return Instruction(
            op,
            dst=self.operand(loops) if OPS[op].writes else UNSET,
            src=tuple(self.operand(loops) for _ in range(OPS[op].sources)) or UNSET,
            imm=self.random.choice(CORNERS) if op == "set" else UNSET,
            predicate=self.random.choice(list(PREDICATES)) if op == "cmp" else UNSET,
        )

    def operand(self, loops: _Loops) -> Operand:
        region = self.random.choice(self.regions)
        while True:
            strides = {name: self.random.choice([0, 0, 1, 1, -1, 2, -3]) for name in loops}
            terms = [[strides[name] * i for i in values or [99]] for name, values in loops.items()]
            least, most = -sum(map(min, terms)), region.words - 1 - sum(map(max, terms))
            if self.random.random() < self.strays:
                return Operand(region.name, self.random.choice([least - 1, most + 1]), strides)
            if least <= most:
                offset = self.random.randint(least, most)
                return Operand(region.name, offset or UNSET, strides or UNSET)
