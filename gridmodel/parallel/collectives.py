"""Moving words among processors in little more than the time of flight.

A remote write travels a link a cycle, twice as fast as a read, but holds its processor all the
way. So these functions only write, and words that share a row use different processors as relays.
"""

import numpy as np

from sutro_check.base.arrays import Ints
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words

_HOP_SHARE = 1 / 3


def pushed(p: ParallelBuilder, words: Words, column: Ints | int, row: Ints | int) -> Words:
    """Copies in those tiles, written by the processors that hold the words."""
    with p.beside(words):
        return p.copy(p.words_at(column, row), words)


def passed_on(p: ParallelBuilder, words: Words, floors: Ints) -> Words:
    """`(n, m)` words of one block of rows, copied to the same places in all: `(n, blocks, m)`.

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
    """Words of one column, copied to every column of their rows: `(*words.shape, COLUMNS)`.

    Whoever has the word sends it a third of the way along the columns that it must serve, and the
    receiver serves the rest. Words that share a row should start a few columns apart, so that they
    have different relays.
    """
    root = int(words.column.flat[0])
    copies = p.words_at(np.arange(COLUMNS), words.row[..., np.newaxis])

    def serve(columns: range) -> None:
        """From the first of the columns, which has the word."""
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
    """The sums over the last axis, whose words share a row, delivered to that column of the row.

    Each side adds up by halves, on the way in. A half's adder is its member `lane` places from
    the nearest, so give sums that share a row lanes that differ. The columns decide the order
    of the terms.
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
