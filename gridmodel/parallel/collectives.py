"""Moving words along rows of processors in little more than the time of flight.

A remote write travels a link a cycle, twice as fast as a read, but holds its processor all the
way. So both trees here only write, and words that share a row use different processors as relays.
"""

import numpy as np

from sutro_check.base.arrays import Ints
from sutro_check.errors import InputError
from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words

_LEAP = 64


def pushed(p: ParallelBuilder, words: Words, column: Ints | int, row: Ints | int) -> Words:
    """Copies in those tiles, written by the processors that hold the words."""
    with p.beside(words):
        return p.copy(p.words_at(column, row), words)


def broadcast(p: ParallelBuilder, words: Words) -> Words:
    """Words of one column, copied to every column of their rows: `(*words.shape, COLUMNS)`.

    A word leaps to the middle of each side, and from there a binomial tree runs each way: whoever
    has the word sends it 32 columns on, then 16, and so on. The leap frees the processors at the
    start sooner. Senders work in pairs, so words that share a row should start two columns apart.
    """
    root = int(words.column.flat[0])
    copies = p.words_at(np.arange(COLUMNS), words.row[..., np.newaxis])
    _relay(p, words, copies[..., root])
    for side in _fork(p, copies, root):
        if not (leap := min(_LEAP, side.shape[-1] - 1)):
            continue
        _relay(p, side[..., 0], side[..., leap])
        for line in _fork(p, side[..., 1:], leap - 1):
            for stride in 2 ** np.arange(COLUMNS.bit_length())[::-1]:
                targets = np.arange(stride, line.shape[-1], 2 * stride)
                _relay(p, line[..., targets - stride], line[..., targets])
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


def _fork(p: ParallelBuilder, line: Words, start: int) -> list[Words]:
    """The line cut in two at `start`, which has the word. Each part then begins with a copy."""
    if not start:
        return [line]
    _relay(p, line[..., start], line[..., start - 1])
    return [line[..., start:], line[..., start - 1 :: -1]]


def _relay(p: ParallelBuilder, source: Words, target: Words) -> None:
    with p.beside(source):
        p.copy(target, source)
