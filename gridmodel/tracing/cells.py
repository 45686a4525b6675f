"""Giving each value a cell.

The lasting values of one array operation form a *block* of consecutive words. Blocks are placed
hottest first, each at the lowest address that is free from its first use to its last.
"""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple, TypeAlias

import numpy as np

from sutro_check.gridmodel.tracing import statements
from sutro_check.gridmodel.tracing.graph import Node, Subscript

FAMILY_WORDS = 2048
"""The most words in a family. A larger one would not fit the gaps between hotter blocks."""


@dataclass(eq=False)
class Span:
    """When a statement or a loop runs, counted in statements of the text."""

    start: int
    end: int


@dataclass(eq=False)
class Block:
    depth: int
    """Its words are written anew in each pass of the loop at this depth."""
    first: Span
    last: Span
    words: int = 0
    accesses: int = 0
    address: int = 0
    region: str | None = None
    """The name of the returned array that it holds."""
    kind: Hashable = None
    """Equal for the results of one operation on one line, in one stretch of code."""


class Word(NamedTuple):
    block: Block
    place: Subscript


class Instruction(NamedTuple):
    node: Node
    words: tuple[Word, ...]
    """The destination, unless it is a `send`, and then the sources."""


class Loop(NamedTuple):
    passes: int
    body: "Body"


Body: TypeAlias = list[list[Instruction] | Loop]


def with_cells(body: statements.Body, returned: dict[Node, str]) -> tuple[Body, int]:
    """The instructions, and how many words of scratch memory they use."""
    allocator = _Allocator(returned)
    found = allocator.body(body, 1)
    return found, _place([block for block in allocator.blocks.values() if block.region is None])


@dataclass
class _Allocator:
    returned: dict[Node, str]
    blocks: dict[Hashable, Block] = field(default_factory=dict)
    word_of: dict[Node, Word] = field(default_factory=dict)
    in_place: dict[Node, Node] = field(default_factory=dict)
    """Values that are written straight over the carry whose next value they are."""
    open: list[Span] = field(default_factory=list)
    clock: int = 0
    run: int = 0
    """Numbers the stretches of straight-line code."""

    def body(self, body: statements.Body, passes: int) -> Body:
        return [
            self._loop(item, passes)
            if isinstance(item, statements.Loop)
            else self._statement(item, passes)
            for item in body
        ]

    def _loop(self, loop: statements.Loop, passes: int) -> Loop:
        self.run += 1
        self.open.append(Span(self.clock, self.clock))
        self.in_place |= _in_place(loop)
        body = self.body(loop.body, passes * loop.count)
        for carry in loop.carries:
            value = carry.args[1]
            if value is not carry and self.in_place.get(value) is not carry:
                put = Node("put", (value,), carry.scope, value.origin, 0, target=carry)
                body.append(self._statement([put], passes * loop.count))
        self.open.pop().end = self.clock - 1
        self.run += 1
        return Loop(loop.count, body)

    def _statement(self, statement: statements.Statement, passes: int) -> list[Instruction]:
        now, last = Span(self.clock, self.clock), statement[-1]
        self.clock += 1
        # What only a `put` uses is computed straight into the put's target.
        nodes = statement[:-1] if last.op == "put" and len(statement) > 1 else statement
        reads_left = Counter(arg for node in nodes for arg in node.args)
        free = list(range(len(nodes)))
        held: dict[Node, int] = {}
        found = []
        for node in nodes:
            words = [self._word(arg) for arg in node.args]
            for arg in node.args:
                reads_left[arg] -= 1
                if arg in held and not reads_left[arg]:
                    heapq.heappush(free, held.pop(arg))
            if node is not nodes[-1]:
                held[node] = heapq.heappop(free)
                self.word_of[node] = self._temporary(held[node], now)
                words.insert(0, self.word_of[node])
            elif node.op != "send":
                words.insert(0, self._lasting(last, now))
            for block, _ in words:
                span = self.open[block.depth] if block.depth < len(self.open) else now
                block.first = span if span.start < block.first.start else block.first
                block.last, block.accesses = span, block.accesses + passes
            found.append(Instruction(node, tuple(words)))
        return found

    def _word(self, node: Node) -> Word:
        if node.op == "get":
            block, start = self.word_of[node.args[0]]
            return Word(block, node.index.plus(start) if start.offset else node.index)
        return self.word_of[node.args[0] if node.op == "last" else node]

    def _block(self, key: Hashable, depth: int, now: Span) -> Block:
        if key not in self.blocks:
            self.blocks[key] = Block(depth, now, now)
        return self.blocks[key]

    def _temporary(self, number: int, now: Span) -> Word:
        block = self._block((self.run, number), len(self.open), now)
        block.words = 1
        return Word(block, Subscript())

    def _lasting(self, node: Node, now: Span) -> Word:
        """Where a statement's result goes."""
        if node in self.in_place:
            self.word_of[node] = self.word_of[self.in_place[node]]
        elif node.op == "skip":
            return self._temporary(0, now)
        owner = node.target or node
        if owner not in self.word_of:
            depth = owner.scope.depth - (owner.op == "carry")
            run = None if node.target else self.run
            block = self._block(
                owner if owner in self.returned else (owner.origin, depth, run), depth, now
            )
            block.region = self.returned.get(owner)
            block.kind = None if node.target else (owner.origin.line, owner.op, run)
            self.word_of[owner] = Word(block, Subscript(block.words))
            block.words += owner.number if owner.op == "column" else 1
        block, start = self.word_of[owner]
        return Word(block, start.plus(node.index) if node.op == "put" else start)


def _in_place(loop: statements.Loop) -> dict[Node, Node]:
    """Maps a carry's next value to the carry, if the body doesn't read the old value afterwards.

    The new value can then overwrite the old one, with no copy.
    """
    carries = {carry.args[1]: carry for carry in loop.carries}
    found, read_later = {}, set[Node]()
    for item in reversed(loop.body if carries else []):
        if isinstance(item, list) and (carry := carries.get(item[-1])) and carry not in read_later:
            found[item[-1]] = carry
        read_later.update(_sources(item))
    return found


def _sources(item: statements.Statement | statements.Loop) -> Iterator[Node]:
    if isinstance(item, statements.Loop):
        yield from (carry.args[1] for carry in item.carries)
        yield from (source for inner in item.body for source in _sources(inner))
    else:
        yield from (arg for node in item for arg in node.args)


def _families(blocks: list[Block]) -> list[list[Block]]:
    """Blocks of one kind that are all in use at once, such as the rows that a Python loop makes.

    Side by side they take no more room, and a loop can step from each to the next.
    """
    families: list[list[Block]] = []
    latest: dict[Hashable, tuple[list[Block], int]] = {}
    for block in blocks:
        key = block.kind, block.words
        family, end = latest.get(key, ([], -1))
        full = block.words * len(family) >= FAMILY_WORDS
        if block.kind is None or end < block.first.start or full:
            family, end = [], block.last.end
            families.append(family)
        family.append(block)
        latest[key] = family, min(end, block.last.end)
    return families


def _place(blocks: list[Block]) -> int:
    """Sets each block's address, and returns the end of the highest."""
    families = _families(blocks)
    families.sort(key=lambda all_: -fmean(block.accesses / block.words for block in all_))
    starts = np.array([min(block.first.start for block in family) for family in families])
    ends = np.array([max(block.last.end for block in family) for family in families])
    lows, highs = np.zeros((2, len(families)), np.int64)
    for n, family in enumerate(families):
        words = family[0].words
        others = np.flatnonzero((starts[:n] <= ends[n]) & (ends[:n] >= starts[n]))
        others = others[np.argsort(lows[others], kind="stable")]
        gaps = np.maximum.accumulate(np.append(0, highs[others]))
        fits = np.append(gaps[:-1] + words * len(family) <= lows[others], True)
        lows[n] = gaps[fits.argmax()]
        highs[n] = lows[n] + words * len(family)
        for place, block in enumerate(family):
            block.address = int(lows[n]) + place * words
    return int(highs.max())
