"""Collective operations among processors: copies, broadcasts and sums.

A remote write travels one link a cycle, twice as fast as a read, but its processor is busy until it
arrives. So these functions only write, and words that share a row use different processors as
relays.
"""

import numpy as np

from sutro_check.base.arrays import Ints
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words

_HOP_SHARE = 1 / 3


def pushed(p: ParallelBuilder, words: Words, column: Ints | int, row: Ints | int) -> Words:
    """Copies the words to those tiles. The processors that hold them do the writing."""
    with p.beside(words):
        return p.copy(p.words_at(column, row), words)


def passed_on(p: ParallelBuilder, words: Words, floors: Ints) -> Words:
    """Copies `(n, m)` words from one block of rows to every block. Returns `(n, blocks, m)`.

    `floors` are the blocks' lowest rows, rising. Each block hands the words to the next, up and
    down, because a short write finds a gap in busy links sooner than a long one.
    """
    start = int(np.searchsorted(floors, words.row.flat[0], "right")) - 1
    if len(words.shape) != 2 or start < 0:
        raise InputError(f"passed_on needs (n, m) words from row {floors[0]} up")
    copies = {start: words}
    for step, end in ((1, len(floors)), (-1, -1)):
        order = np.argsort(-step * words.row[:, 0], kind="stable")  # the word in front goes first
        for block in range(start + step, end, step):
            near = copies[block - step][order]
            rows = near.row + floors[block] - floors[block - step]
            copies[block] = pushed(p, near, near.column, rows)[order.argsort()]
    return Words.stack([copies[block] for block in range(len(floors))], axis=1)


def broadcast(p: ParallelBuilder, words: Words) -> Words:
    """Copies words of one column to every column of their rows: `(*words.shape, COLUMNS)`.

    A processor that has the word sends it a third of the way along the columns that it must serve,
    and the receiver serves those from there on. Words that share a row should start a few columns
    apart, so that they have different relays.
    """
    root = int(words.column.flat[0])
    copies = p.words_at(np.arange(COLUMNS), words.row[..., np.newaxis])

    def serve(columns: range) -> None:
        """Copies the word from the first of the columns to the others."""
        if len(columns) > 1:
            hop = max(1, round(len(columns) * _HOP_SHARE))
            _relay(p, copies[..., columns[0]], copies[..., columns[hop]])
            serve(columns[hop:])
            serve(columns[:hop])

    _relay(p, words, copies[..., root])
    if root:
        _relay(p, words, copies[..., root - 1])
    serve(range(root, COLUMNS))
    serve(range(root)[::-1])
    return copies


def gather_sum(p: ParallelBuilder, words: Words, column: int, lane: int) -> Words:
    """Sums over the last axis, whose words share a row. Each sum ends in `column` of its row.

    The terms on each side of `column` are added as a binary tree, so their columns decide the order
    of the additions. Each addition runs on the processor of its group's `lane`-th nearest term,
    modulo the group's size. Give sums in one row different lanes, so that they use different
    processors.
    """
    if not words.shape or not words.keys.size:
        raise InputError(f"gather_sum needs terms along a last axis, not shape {words.shape}")
    row, columns = words.row[..., 0], words.column.reshape(-1, words.shape[-1])[0]

    def deliver(members: Ints, to: int) -> Words:
        if len(members) == 1:
            word = words[..., members[0]]
            return word if columns[members[0]] == to else pushed(p, word, to, row)
        left = columns[members] < column
        if left.any() and not left.all():
            adder, halves = column, [members[left], members[~left]]
        else:
            adder, halves = columns[members[lane % len(members)]], np.array_split(members, 2)
        terms = [deliver(half, adder) for half in halves]
        with p.on(adder, row):
            return p.add(p.words_at(to, row), *terms)

    return deliver(np.argsort(abs(columns - column), kind="stable"), column)


def _relay(p: ParallelBuilder, source: Words, target: Words) -> None:
    with p.beside(source):
        p.copy(target, source)
