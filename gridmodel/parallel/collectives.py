"""Moving words along rows of processors in little more than the time of flight.

A remote write travels a link a cycle, twice as fast as a read, but holds its processor all the
way. So both trees here only write, and words that share a row use different processors as relays.
"""

import numpy as np

from sutro_check.arrays import Ints
from sutro_check.gridmodel.machine import COLUMNS
from sutro_check.gridmodel.parallel.builder import ParallelBuilder, Words


def pushed(p: ParallelBuilder, words: Words, column: Ints | int, row: Ints | int) -> Words:
    """Copies in those tiles, written by the processors that hold the words."""
    with p.beside(words):
        return p.copy(p.words_at(column, row), words)


def broadcast(p: ParallelBuilder, words: Words, root: int) -> Words:
    """A copy of each word in every column of its row: `(*words.shape, COLUMNS)`.

    From column `root`, a binomial tree runs each way: everyone who has the word sends it 64
    columns on, then 32, and so on. Give words that share a row roots that differ.
    """
    copies = p.words_at(np.arange(COLUMNS), words.row[..., np.newaxis])
    with p.beside(words):
        p.copy(copies[..., root], words)
    if root:
        _relay(p, copies[..., root], copies[..., root - 1])
    for stride in 2 ** np.arange(COLUMNS.bit_length())[::-1]:
        for line in (copies[..., root:], copies[..., :root][..., ::-1]):
            targets = np.arange(stride, line.shape[-1], 2 * stride)
            _relay(p, line[..., targets - stride], line[..., targets])
    return copies


def gather_sum(p: ParallelBuilder, words: Words, column: int, lane: int) -> Words:
    """The sums over the last axis, whose words share a row, delivered to that column of the row.

    Each side adds up by halves, moving inward only. The adders stand `lane` columns inward of
    the words: give sums that share a row lanes that differ. The order of the terms follows from
    the columns, so results are reproducible, and exact sums don't depend on it.
    """
    row, columns = words.row[..., 0], words.column.reshape(-1, words.shape[-1])[0]

    def deliver(members: Ints, to: int) -> Words:
        if len(members) == 1:
            word = words[..., members[0]]
            return word if columns[members[0]] == to else pushed(p, word, to, row)
        left = columns[members] < column
        if left.any() and not left.all():
            adder, halves = column, [members[left], members[~left]]
        else:
            nearest = columns[members[0]]
            adder = nearest + np.clip(column - nearest, -lane, lane)
            halves = np.array_split(members, 2)
        terms = [deliver(half, adder) for half in halves]
        with p.on(adder, row):
            return p.add(p.words_at(to, row), *terms)

    return deliver(np.argsort(abs(columns - column), kind="stable"), column)


def _relay(p: ParallelBuilder, source: Words, target: Words) -> None:
    with p.beside(source):
        p.copy(target, source)
