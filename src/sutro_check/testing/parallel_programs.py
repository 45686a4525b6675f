"""Parallel programs for tests: ones written out by hand, and small crowded random ones."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Outputs, Uint32s
from sutro_check.gridmodel import machine
from sutro_check.gridmodel.instructions import Raw
from sutro_check.gridmodel.machine import COLUMNS, OPCODES, OPS, PREDICATES
from sutro_check.gridmodel.parallel.builder import ParallelBuilder
from sutro_check.gridmodel.parallel.listing import SLOTS, Listing
from sutro_check.gridmodel.parallel.program import ParallelProgram
from sutro_check.testing.grid_programs import CORNERS, corner_tape

Tile = tuple[int, int]


class Word(NamedTuple):
    tile: Tile
    cell: tuple[int, int] = (0, 63)
    """At d = 64, like the cells in the model's own examples."""


class Instruction(NamedTuple):
    """One instruction. `words` and `starts` list its sources, and then its destination."""

    processor: Tile
    op: str
    words: Sequence[Word]
    starts: Sequence[int]
    literal: int = 0


def by_hand(*instructions: Instruction) -> Listing:
    """A listing of these instructions. Words are numbered in order of first appearance."""
    numbers: dict[Word, int] = {}
    operands, starts = np.zeros((2, len(instructions), SLOTS), np.uint32)
    for n, each in enumerate(instructions):
        op = OPS["cmp" if each.op in PREDICATES else each.op]
        slots = [*range(op.sources), *[SLOTS - 1] * op.writes]
        operands[n, 0] = each.literal
        operands[n, slots] = [numbers.setdefault(word, len(numbers)) for word in each.words]
        starts[n, slots] = each.starts
    return Listing(
        tiles=np.array([word.tile for word in numbers], np.uint8).reshape(-1, 2),
        cells=np.array([word.cell for word in numbers], np.uint8).reshape(-1, 2),
        processors=np.array([each.processor for each in instructions], np.uint8).reshape(-1, 2),
        ops=np.array([OPCODES[each.op] for each in instructions], np.uint8),
        operands=operands,
        starts=starts,
        exposed=np.zeros(0, np.uint32),
    )


@np.errstate(all="ignore")
def crowded(seed: int, length: int = 40) -> tuple[ParallelProgram, Uint32s, Outputs]:
    """A random program in which nine processors contend for a few words.

    Also returns an input tape, and the outputs of running the instructions one by one in order.
    """
    chance, p = random.Random(seed), ParallelBuilder()
    tape = corner_tape(COLUMNS + 3)
    ports = np.arange(len(tape)) % COLUMNS
    with p.on(ports, [chance.randrange(3) for _ in ports]):
        words = p.recv(p.words())[[0, 1, 2, -3, -2, -1]]
    values = tape[[0, 1, 2, -3, -2, -1]]
    for _ in range(length):
        op = chance.choice([name for name in OPS if name not in ("recv", "send")])
        dst, *sources = (chance.randrange(len(values)) for _ in range(1 + OPS[op].sources))
        predicate, bits = chance.choice(list(PREDICATES)), chance.choice(CORNERS)
        with p.on(chance.randrange(3), chance.randrange(3)):
            if op == "set":
                p.set(words[dst], Raw(bits))
                values[dst] = bits
            elif result := OPS[op].result:
                p.emit(op, words[dst], tuple(words[sources]))
                values[dst] = result(*values[sources])
            else:
                p.cmp(words[dst], words[sources[0]], words[sources[1]], predicate)
                values[dst] = machine.compare(predicate, *values[sources])
    sent = np.arange(len(tape)) % len(values)
    with p.on(ports, [chance.randrange(3) for _ in ports]):
        p.send(p.copy(p.words(), words[sent]))
    p.expose("words", words)
    return p.build(seed=seed), tape, {"labels": values[sent], "words": values}
